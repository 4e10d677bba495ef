// The strategies for one address space.
#include "plan/pack.h"

#include <string.h>

#include "plan/bins.h"
#include "plan/greedy.h"
#include "plan/skyline.h"

bool solution_offer(planner *self, const packing *problem, const goal *target, const uint64_t *offsets,
                    solution *best) {
    for (uint32_t i = 0; i < problem->count; i++) {
        if (offsets[i] == YARD_NO_OFFSET) {
            return false;
        }
    }
    uint64_t height = packing_height(problem, offsets);
    if (height >= best->height) {
        return false;
    }
    best->height = height;
    memcpy(best->offsets, offsets, problem->count * sizeof *offsets);
    if (target->is_whole) {
        planner_report(self, best->height, best->lower_bound);
    }
    return true;
}

static yard_status pack_by_skyline(planner *self, const packing *problem, const goal *target,
                                   uint64_t *offsets, solution *best) {
    static const int32_t size_weights[] = {1, 256, 64};
    skyline sky;
    YARD_TRY(skyline_open(&self->memory, problem, &sky));
    for (size_t rule = 0; rule < COUNT_OF(size_weights) && !is_settled(best, target); rule++) {
        for (uint32_t i = 0; i < problem->count; i++) {
            const block *item = &problem->blocks[i];
            sky.ranks[i] = 128 * LOG_ONE - fixed_log2(item->end - item->first) -
                           fixed_log2(item->size) / 256 * size_weights[rule];
        }
        if (skyline_pass(self, &sky, rule > 0, offsets) != UINT64_MAX) {
            solution_offer(self, problem, target, offsets, best);
        }
    }
    return YARD_OK;
}

static yard_status pack_greedily(planner *self, const packing *problem, const goal *target, uint64_t deadline,
                                 uint64_t *offsets, solution *best) {
    keyed *order;
    YARD_TRY(order_by_size(&self->memory, problem, &order));
    memset(offsets, 0xff, problem->count * sizeof *offsets);
    YARD_TRY(greedy_place(self, problem, order, UINT64_MAX, deadline, offsets));
    scratch_drop(&self->memory, order);
    solution_offer(self, problem, target, offsets, best);
    return YARD_OK;
}

static yard_status pack_in_bins(planner *self, const packing *problem, const goal *target, uint64_t *offsets,
                                solution *best) {
    uint32_t *bin_of = NULL;
    if (self->shared->options.strategy == YARD_STRATEGY_BINS) {
        TAKE(&self->memory, bin_of, problem->count);
        YARD_TRY(bins_assign(self, problem, 0, target->deadline, bin_of));
    }
    YARD_TRY(bins_lay_out(&self->memory, problem, bin_of, offsets));
    solution_offer(self, problem, target, offsets, best);
    return YARD_OK;
}

yard_status pack(planner *self, const packing *problem, goal target, solution *out) {
    size_t mark = scratch_mark(&self->memory);
    yard_strategy strategy = self->shared->options.strategy;
    uint64_t *offsets;
    TAKE(&self->memory, offsets, problem->count);
    out->height = UINT64_MAX;
    out->lower_bound = problem->lower_bound;
    if (strategy == YARD_STRATEGY_NO_REUSE || strategy == YARD_STRATEGY_BINS) {
        YARD_TRY(pack_in_bins(self, problem, &target, offsets, out));
    } else if (strategy == YARD_STRATEGY_GREEDY) {
        YARD_TRY(pack_greedily(self, problem, &target, UINT64_MAX, offsets, out));
    }
    if (out->height == UINT64_MAX) { // The default strategy, or a greedy one that was halted.
        YARD_TRY(pack_by_skyline(self, problem, &target, offsets, out));
    }
    scratch_rewind(&self->memory, mark);
    return YARD_OK;
}
