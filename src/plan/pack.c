// The strategies for one address space.
#include "plan/pack.h"

#include <string.h>

#include "plan/bins.h"
#include "plan/greedy.h"
#include "plan/hints.h"
#include "plan/improve.h"

constexpr int OPENING_PASSES = 16; ///< Most real networks reach their lower bound within these.
constexpr int OPENING_WORK = 40000000;
constexpr int ROW_PASSES = 48; ///< For a row of arenas, which the other methods do not know.
constexpr int GREEDY_MAX_BLOCKS = 2000;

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

static yard_status pack_greedily(planner *self, const packing *problem, const goal *target, uint64_t deadline,
                                 uint64_t *offsets, solution *best) {
    if (!planner_may_begin(self, problem->rectangle_count)) {
        return YARD_OK;
    }
    keyed *order;
    YARD_TRY(order_by_size(&self->memory, problem, &order));
    memset(offsets, 0xff, problem->count * sizeof *offsets);
    YARD_TRY(greedy_place(self, problem, order, UINT64_MAX, deadline, offsets));
    scratch_drop(&self->memory, order);
    solution_offer(self, problem, target, offsets, best);
    return YARD_OK;
}

/// Any method could come out ahead, so the quick ones each have a turn before the budget goes to improving.
static yard_status pack_by_default(planner *self, const packing *problem, const goal *target,
                                   uint64_t *offsets, solution *best) {
    if (target->hint != nullptr) {
        YARD_TRY(follow_hints(self, problem, target->hint, offsets));
        solution_offer(self, problem, target, offsets, best);
    }
    if (is_settled(best, target) || !planner_may_begin(self, problem->rectangle_count)) {
        return YARD_OK;
    }
    passes sky;
    YARD_TRY(passes_open(&self->memory, problem, &sky));
    uint64_t work_before = self->work;
    uint32_t most_passes = problem->stride != 0 ? ROW_PASSES : OPENING_PASSES;
    do {
        if (passes_next(self, &sky, best->lower_bound) != UINT64_MAX) {
            solution_offer(self, problem, target, sky.offsets, best);
        }
    } while (!is_settled(best, target) && sky.count < most_passes &&
             planner_has_time(self, target->deadline) &&
             (self->work - work_before < OPENING_WORK || problem->stride != 0));
    uint64_t pass_work = (self->work - work_before) / sky.count;
    // Greedy sometimes wins on few blocks. It is also best at filling holes under overhangs and obstacles.
    bool has_holes = problem->rectangle_count != problem->count || sky.sky.obstacle_count != 0;
    if (!is_settled(best, target) && (has_holes || problem->count <= GREEDY_MAX_BLOCKS)) {
        uint64_t deadline = planner_share(self, target->deadline, 1, has_holes ? 3 : 64);
        YARD_TRY(pack_greedily(self, problem, target, deadline, offsets, best));
    }
    return problem->stride != 0 ? YARD_OK : improve(self, &sky, pass_work, target, best);
}

static yard_status pack_in_bins(planner *self, const packing *problem, const goal *target, uint64_t *offsets,
                                solution *best) {
    uint32_t *bin_of = nullptr;
    if (self->shared->options.strategy == YARD_STRATEGY_BINS) {
        TAKE(&self->memory, bin_of, problem->count);
        YARD_TRY(bins_assign(self, problem, 0, target->deadline, bin_of));
    }
    YARD_TRY(bins_lay_out(&self->memory, problem, bin_of, offsets));
    solution_offer(self, problem, target, offsets, best);
    return YARD_OK;
}

static yard_status pack_hastily(planner *self, const packing *problem, const goal *target, uint64_t *offsets,
                                solution *best) {
    uint32_t *bin_of;
    TAKE(&self->memory, bin_of, problem->count);
    YARD_TRY(bins_assign_hastily(&self->memory, problem, bin_of));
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
        YARD_TRY(pack_by_default(self, problem, &target, offsets, out));
    }
    if (out->height == UINT64_MAX) { // Halted before the first plan.
        YARD_TRY(pack_hastily(self, problem, &target, offsets, out));
    }
    scratch_rewind(&self->memory, mark);
    return YARD_OK;
}
