// Splits a memory into arenas or bins.
#include "plan/arenas.h"

#include <string.h>

#include "plan/bins.h"

static yard_status arrange_in_bins(planner *self, const packing *problem, goal target, solution *out,
                                   uint32_t *arena_of) {
    uint64_t *sizes;
    TAKE_ZEROED(&self->memory, sizes, problem->count);
    out->lower_bound = 0; // The model has that of the whole.
    if (self->shared->options.strategy == YARD_STRATEGY_NO_REUSE) {
        for (uint32_t i = 0; i < problem->count; i++) {
            arena_of[i] = i;
        }
    } else {
        uint64_t enough = target.capacity != UINT64_MAX ? target.capacity : problem->lower_bound;
        YARD_TRY(bins_assign(self, problem, enough, target.deadline, arena_of));
    }
    out->height = 0;
    for (uint32_t i = 0; i < problem->count; i++) {
        uint64_t growth = subtract_or_zero(problem->blocks[i].extent, sizes[arena_of[i]]);
        sizes[arena_of[i]] += growth;
        out->height += growth;
        out->offsets[i] = 0;
    }
    return YARD_OK;
}

/// Packs the blocks of one arena again by themselves, starting from where they are.
static yard_status tighten(planner *self, const packing *problem, const uint32_t *members, uint32_t count,
                           uint64_t deadline, uint64_t *offsets) {
    size_t mark = scratch_mark(&self->memory);
    packing arena;
    uint64_t *current;
    solution best;
    YARD_TRY(packing_select(&self->memory, problem, members, count, &arena));
    TAKE(&self->memory, current, count);
    TAKE(&self->memory, best.offsets, count);
    for (uint32_t i = 0; i < count; i++) {
        current[i] = offsets[members[i]];
    }
    YARD_TRY(
        pack(self, &arena, (goal){.capacity = UINT64_MAX, .deadline = deadline, .hint = current}, &best));
    const uint64_t *better = best.height < packing_height(&arena, current) ? best.offsets : current;
    for (uint32_t i = 0; i < count; i++) {
        offsets[members[i]] = better[i];
    }
    scratch_rewind(&self->memory, mark);
    return YARD_OK;
}

/// Turns addresses in a row of arenas into arenas and offsets.
static yard_status cut_row(planner *self, const packing *row, goal target, solution *out,
                           uint32_t *arena_of) {
    keyed *order;
    uint32_t *members;
    TAKE(&self->memory, order, row->count);
    TAKE(&self->memory, members, row->count);
    for (uint32_t i = 0; i < row->count; i++) {
        order[i] = (keyed){out->offsets[i] / row->stride, i};
        out->offsets[i] %= row->stride;
    }
    YARD_TRY(sort_keyed(&self->memory, order, row->count));
    out->height = 0;
    for (uint32_t start = 0, count = 0, arena = 0; start < row->count; start += count, arena++) {
        for (count = 0; start + count < row->count && order[start + count].key == order[start].key; count++) {
            members[count] = order[start + count].item;
            arena_of[members[count]] = arena;
        }
        if (self->shared->options.strategy == YARD_STRATEGY_DEFAULT &&
            planner_has_time(self, target.deadline) && planner_may_begin(self, 2 * count)) {
            uint64_t deadline = planner_share(self, target.deadline, count, row->count - start);
            YARD_TRY(tighten(self, row, members, count, deadline, out->offsets));
        }
        uint64_t size = 0;
        for (uint32_t i = 0; i < count; i++) {
            size = MAX(size, out->offsets[members[i]] + row->blocks[members[i]].extent);
        }
        out->height += size;
    }
    return YARD_OK;
}

static yard_status arrange_in_row(planner *self, uint64_t limit, const packing *problem, goal target,
                                  solution *out, uint32_t *arena_of) {
    goal half = {.capacity = target.capacity, .hint = target.hint};
    out->height = UINT64_MAX;
    if (problem->lower_bound <= limit) {
        half.deadline = planner_share(self, target.deadline, 1, 2);
        half.capacity = target.capacity != UINT64_MAX ? MIN(target.capacity, limit) : UINT64_MAX;
        YARD_TRY(pack(self, problem, half, out));
        memset(arena_of, 0, problem->count * sizeof *arena_of);
    }
    if (out->height > limit) {
        packing row = *problem;
        row.arena_limit = limit;
        row.stride = round_up(limit + 1, problem->grain);
        half = (goal){.capacity = UINT64_MAX, .deadline = planner_share(self, target.deadline, 1, 2)};
        YARD_TRY(pack(self, &row, half, out));
        YARD_TRY(cut_row(self, &row, target, out, arena_of));
    }
    out->lower_bound = 0; // What holds for one arena does not for several, each of which saves some padding.
    return YARD_OK;
}

yard_status arrange(planner *self, const yard_problem *rules, const packing *problem, goal target,
                    solution *out, uint32_t *arena_of) {
    size_t mark = scratch_mark(&self->memory);
    if (rules->bins) {
        YARD_TRY(arrange_in_bins(self, problem, target, out, arena_of));
    } else if (rules->max_arena_size != 0) {
        YARD_TRY(
            arrange_in_row(self, MIN(rules->max_arena_size, ADDRESS_LIMIT), problem, target, out, arena_of));
    } else {
        YARD_TRY(pack(self, problem, target, out));
    }
    scratch_rewind(&self->memory, mark);
    return YARD_OK;
}
