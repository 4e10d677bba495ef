// Shares blocks among memories. From the cheapest on, each takes the most valuable blocks that fit it.
#include <string.h>

#include "plan/arenas.h"
#include "plan/greedy.h"
#include "plan/layout.h"
#include "plan/loads.h"

/// Of the logarithms of a block's size and length, the quarters that count against its value.
typedef struct preference {
    int32_t size, length;
} preference;

static const preference preferences[] = {{4, 4}, {2, 4}, {4, 2}, {0, 0}, {2, 2}, {0, 4}, {4, 0}};

constexpr int ADMISSION_ROUNDS = 6;

/// Some of a memory's candidates, placed. The others have YARD_NO_OFFSET.
typedef struct filling {
    uint64_t *offsets;
    uint32_t *arenas;
    uint64_t size, value;
} filling;

/// The contest for one memory.
typedef struct contest {
    const yard_problem *rules;
    packing candidates;
    uint64_t capacity;
    uint64_t *value, *hint;
    bool *is_tied;
    keyed *order;
    uint32_t *admitted;
    filling trial, best;
} contest;

static yard_status order_by_preference(scratch *memory, contest *state, preference rule) {
    for (uint32_t i = 0; i < state->candidates.count; i++) {
        const block *item = &state->candidates.blocks[i];
        int32_t rank = 4 * (64 * LOG_ONE - fixed_log2(state->value[i])) + rule.size * fixed_log2(item->size) +
                       rule.length * fixed_log2(item->end - item->first);
        state->order[i] = (keyed){state->is_tied[i] ? 0 : (uint64_t)rank + 1, i};
    }
    return sort_keyed(memory, state->order, state->candidates.count);
}

static void add_load(loads *live, const packing *problem, const block *item, int sign) {
    for (uint32_t k = 0; k < rectangles_in(item); k++) {
        piece part = rectangle_of(problem, item, k);
        loads_add(live, part.first, part.end, (uint64_t)sign * (part.high - part.low));
    }
}

/// Lists the tied blocks, and in order each other one that keeps the load within `limit`.
static yard_status admit(planner *self, contest *state, uint64_t limit, uint32_t *count) {
    const packing *problem = &state->candidates;
    loads live;
    YARD_TRY(loads_open(&self->memory, problem->section_count, &live));
    *count = 0;
    for (uint32_t turn = 0; turn < problem->count; turn++) {
        uint32_t index = state->order[turn].item;
        const block *item = &problem->blocks[index];
        if (!state->is_tied[index] && !is_brief(problem->count) && planner_halted(self)) {
            break;
        }
        self->work += WORK_PER_LOAD;
        add_load(&live, problem, item, 1);
        if (state->is_tied[index] ||
            (loads_greatest(&live) <= limit && item->phase + item->extent <= limit)) {
            state->admitted[(*count)++] = index;
        } else {
            add_load(&live, problem, item, -1);
        }
    }
    scratch_drop(&self->memory, live.excess);
    return YARD_OK;
}

/// Makes the first `count` of `admitted` the trial. If that is all candidates, they need not be listed.
static yard_status place_admitted(planner *self, contest *state, uint32_t count, uint64_t deadline) {
    size_t mark = scratch_mark(&self->memory);
    packing chosen = state->candidates;
    solution placed;
    uint32_t *arenas;
    uint64_t *hint;
    if (count < chosen.count) {
        YARD_TRY(packing_select(&self->memory, &state->candidates, state->admitted, count, &chosen));
    }
    TAKE(&self->memory, placed.offsets, count);
    TAKE_ZEROED(&self->memory, arenas, count);
    TAKE(&self->memory, hint, count);
    for (uint32_t i = 0; i < count; i++) {
        state->admitted[i] = count < state->candidates.count ? state->admitted[i] : i;
        hint[i] = state->hint[state->admitted[i]];
    }
    goal target = {state->capacity, deadline, state->rules->hint != nullptr ? hint : nullptr, false};
    YARD_TRY(arrange(self, state->rules, &chosen, target, &placed, arenas));
    memset(state->trial.offsets, 0xff, state->candidates.count * sizeof *state->trial.offsets);
    for (uint32_t i = 0; i < count; i++) {
        state->trial.offsets[state->admitted[i]] = placed.offsets[i];
        state->trial.arenas[state->admitted[i]] = arenas[i];
    }
    state->trial.size = placed.height;
    scratch_rewind(&self->memory, mark);
    return YARD_OK;
}

static void keep_better_trial(contest *state) {
    filling *trial = &state->trial;
    trial->value = 0;
    for (uint32_t i = 0; i < state->candidates.count; i++) {
        trial->value += trial->offsets[i] != YARD_NO_OFFSET ? state->value[i] : 0;
    }
    uint64_t size = MAX(trial->size, state->capacity);
    uint64_t best_size = MAX(state->best.size, state->capacity);
    if (size < best_size || (size == best_size && trial->value > state->best.value) ||
        state->best.size == UINT64_MAX) {
        filling old = state->best;
        state->best = *trial;
        *trial = old;
    }
}

/// Puts more blocks into the holes of a trial that fits.
static yard_status top_up(planner *self, contest *state, uint64_t deadline) {
    yard_strategy strategy = self->shared->options.strategy;
    if (splits_memories(state->rules) || strategy == YARD_STRATEGY_NO_REUSE ||
        strategy == YARD_STRATEGY_BINS || state->trial.size > state->capacity ||
        !planner_may_begin(self, state->candidates.rectangle_count)) {
        return YARD_OK;
    }
    YARD_TRY(greedy_place(self, &state->candidates, state->order,
                          (greedy_limits){state->capacity, deadline, 1}, state->trial.offsets));
    for (uint32_t i = 0; i < state->candidates.count; i++) {
        if (state->trial.offsets[i] != YARD_NO_OFFSET) {
            state->trial.size =
                MAX(state->trial.size, state->trial.offsets[i] + state->candidates.blocks[i].extent);
        }
    }
    return YARD_OK;
}

/// A load within the capacity may still not pack, so the limit on the load falls until it does.
static yard_status try_preference(planner *self, contest *state, preference rule, uint64_t deadline) {
    YARD_TRY(order_by_preference(&self->memory, state, rule));
    uint64_t limit = state->capacity;
    for (unsigned round = 1;; round++) {
        uint32_t count;
        YARD_TRY(admit(self, state, limit, &count));
        YARD_TRY(place_admitted(self, state, count, planner_share(self, deadline, 1, 4)));
        if (state->trial.size <= state->capacity || limit == 0) {
            break;
        }
        limit = scale_down(limit, state->capacity, state->trial.size);
        limit = round < ADMISSION_ROUNDS && !planner_halted(self) ? limit - limit / 64 * round : 0;
    }
    YARD_TRY(top_up(self, state, MAX(deadline, self->shared->budget)));
    keep_better_trial(state);
    return YARD_OK;
}

static yard_status run_contest(planner *self, contest *state, bool takes_all, uint64_t deadline) {
    state->best.size = UINT64_MAX;
    if (takes_all || state->candidates.lower_bound <= state->capacity) {
        YARD_TRY(place_admitted(self, state, state->candidates.count,
                                planner_share(self, deadline, 1, 2 - takes_all)));
        keep_better_trial(state);
        if (takes_all || state->best.size <= state->capacity) {
            return YARD_OK;
        }
    }
    for (size_t i = 0; i < COUNT_OF(preferences) && (i == 0 || planner_has_time(self, deadline)); i++) {
        YARD_TRY(try_preference(self, state, preferences[i],
                                planner_share(self, deadline, 1, COUNT_OF(preferences) - i)));
    }
    return YARD_OK;
}

static yard_status contest_open(scratch *memory, const model *source, const uint32_t *members, uint32_t count,
                                const uint64_t *values, contest *out) {
    YARD_TRY(packing_select(memory, &source->whole, members, count, &out->candidates));
    TAKE(memory, out->value, count);
    TAKE(memory, out->hint, count);
    TAKE(memory, out->is_tied, count);
    TAKE(memory, out->order, count);
    TAKE(memory, out->admitted, count);
    TAKE(memory, out->trial.offsets, count);
    TAKE(memory, out->trial.arenas, count);
    TAKE(memory, out->best.offsets, count);
    TAKE(memory, out->best.arenas, count);
    for (uint32_t i = 0; i < count; i++) {
        out->value[i] = values[members[i]];
        out->hint[i] = source->hint != nullptr ? source->hint[members[i]] : YARD_NO_OFFSET;
        out->is_tied[i] = source->tie[members[i]] != YARD_NO_INDEX;
    }
    return YARD_OK;
}

static yard_status fill_memory(planner *self, const model *source, const uint64_t *values, uint32_t memory,
                               bool is_last, uint64_t deadline, layout *out) {
    size_t mark = scratch_mark(&self->memory);
    uint32_t *members;
    TAKE(&self->memory, members, source->whole.count);
    uint32_t count = 0;
    bool takes_all = is_last || capacity_of(source->work.problem, memory) == UINT64_MAX;
    bool is_open = takes_all || planner_may_begin(self, 2 * source->whole.rectangle_count);
    for (uint32_t i = 0; i < source->whole.count; i++) {
        if (out->memory[i] == YARD_NO_INDEX &&
            ((is_open && source->tie[i] == YARD_NO_INDEX) || source->tie[i] == memory)) {
            members[count++] = i;
        }
    }
    contest state = {.rules = source->work.problem, .capacity = capacity_of(source->work.problem, memory)};
    YARD_TRY(contest_open(&self->memory, source, members, count, values, &state));
    YARD_TRY(run_contest(self, &state, takes_all, deadline));
    for (uint32_t i = 0; i < count; i++) {
        if (state.best.offsets[i] != YARD_NO_OFFSET) {
            out->memory[members[i]] = memory;
            out->offset[members[i]] = state.best.offsets[i];
            out->cost += source->weight[members[i]] * cost_of(state.rules, memory);
        }
        if (state.best.offsets[i] != YARD_NO_OFFSET && out->arena != nullptr) {
            out->arena[members[i]] = state.best.arenas[i];
        }
    }
    out->size += state.best.size;
    out->excess += subtract_or_zero(state.best.size, state.capacity);
    scratch_rewind(&self->memory, mark);
    return YARD_OK;
}

static yard_status fill_memories(planner *self, const model *source, const uint64_t *values,
                                 const keyed *order, uint64_t deadline, layout *out) {
    uint32_t count = memory_count_of(source->work.problem);
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): there are several memories.
    memset(out->memory, 0xff, source->whole.count * sizeof *out->memory);
    for (uint32_t turn = 0; turn < count; turn++) {
        YARD_TRY(fill_memory(self, source, values, order[turn].item, turn + 1 == count,
                             planner_share(self, deadline, 1, count - turn), out));
    }
    return YARD_OK;
}

/// When the last memory overflows, fitting matters more than cost: the others take all the bytes they can.
static yard_status fill_to_fit(planner *self, const model *source, keyed *order, uint64_t deadline,
                               layout *best) {
    uint64_t *areas;
    layout trial;
    TAKE(&self->memory, areas, source->whole.count);
    YARD_TRY(layout_open(&self->memory, source, &trial));
    unsigned shift =
        (unsigned)subtract_or_zero(floor_log2(best->size | 1) + floor_log2(source->whole.section_count), 60);
    for (uint32_t i = 0; i < source->whole.count; i++) {
        const block *item = &source->whole.blocks[i];
        areas[i] = (item->size >> shift) * (item->end - item->first);
    }
    uint32_t count = memory_count_of(source->work.problem);
    for (uint32_t i = 0; i < count; i++) {
        order[i] = (keyed){capacity_of(source->work.problem, i), i};
    }
    YARD_TRY(sort_keyed(&self->memory, order, count));
    YARD_TRY(fill_memories(self, source, areas, order, deadline, &trial));
    *best = trial.excess < best->excess ? trial : *best;
    return YARD_OK;
}

/// Proves what can be proven by looking at each block alone.
static void judge_blocks(const model *source, layout *out) {
    const yard_problem *problem = source->work.problem;
    uint64_t least_cost = 0;
    for (uint32_t i = 0; i < source->whole.count; i++) {
        const block *item = &source->whole.blocks[i];
        uint64_t cheapest = UINT64_MAX;
        bool has_home = false;
        for (uint32_t memory = 0; memory < problem->memory_count; memory++) {
            if ((source->tie[i] == YARD_NO_INDEX || source->tie[i] == memory) &&
                item->phase + item->extent <= capacity_of(problem, memory)) {
                cheapest = MIN(cheapest, cost_of(problem, memory));
                has_home = true;
            }
        }
        out->cannot_fit |= !has_home;
        least_cost += has_home ? cheapest * source->weight[i] : 0;
    }
    out->is_cheapest = out->excess == 0 && out->cost == least_cost;
}

yard_status distribute(planner *self, const model *source, uint64_t deadline, layout *out) {
    keyed order[YARD_PLAN_MAX_MEMORIES];
    uint32_t count = memory_count_of(source->work.problem);
    for (uint32_t i = 0; i < count; i++) {
        order[i] = (keyed){cost_of(source->work.problem, i), i};
    }
    YARD_TRY(sort_keyed(&self->memory, order, count));
    YARD_TRY(fill_memories(self, source, source->weight, order, planner_share(self, deadline, 3, 4), out));
    if (out->excess != 0 && !planner_halted(self) &&
        planner_may_begin(self, 2 * source->whole.rectangle_count)) {
        YARD_TRY(fill_to_fit(self, source, order, deadline, out));
    }
    judge_blocks(source, out);
    return YARD_OK;
}
