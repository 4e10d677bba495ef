// The strategies for one address space.
#include "plan/pack.h"

#include <string.h>

#include "plan/bins.h"
#include "plan/greedy.h"
#include "plan/hints.h"
#include "plan/improve.h"

constexpr int OPENING_PASSES = 16; ///< Most real networks reach their lower bound within these.
constexpr uint64_t OPENING_WORK = 40000000;
constexpr int ROW_PASSES = 48; ///< For a row of arenas, which the other methods do not know.
constexpr int THIN_MIN_BLOCKS = 10000;
constexpr int THIN_MAX_LIVE = 8; ///< On average.
constexpr int GREEDY_MAX_BLOCKS = 2000;
constexpr uint64_t RESCUE_WORK = 2000; ///< For each rectangle: enough for about 160 neighbours in a band.
constexpr int MAX_BANDS = 1000;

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
                                 uint32_t bands, uint64_t *offsets, solution *best) {
    if (!planner_may_begin(self, problem->rectangle_count)) {
        return YARD_OK;
    }
    keyed *order;
    YARD_TRY(order_by_size(&self->memory, problem, &order));
    memset(offsets, 0xff, problem->count * sizeof *offsets);
    YARD_TRY(greedy_place(self, problem, order, (greedy_limits){UINT64_MAX, deadline, bands}, offsets));
    scratch_drop(&self->memory, order);
    solution_offer(self, problem, target, offsets, best);
    return YARD_OK;
}

/// The skyline needs a valley as wide as a block's whole life, so it cannot interleave blocks with long gaps.
static bool has_skyline_failed(const packing *problem, const solution *best) {
    return problem->rectangle_count != problem->count && problem->stride == 0 &&
           best->height - best->lower_bound > best->lower_bound / 2;
}

/// Greedy sometimes wins on few blocks, and is best at filling holes. It only starts if it can finish.
static yard_status give_greedy_a_turn(planner *self, const packing *problem, const crowd *density,
                                      const goal *target, uint64_t *offsets, solution *best) {
    uint64_t now = planner_clock(self);
    uint64_t left = subtract_or_zero(target->deadline, now);
    uint64_t work = greedy_work(problem, density);
    if (has_skyline_failed(problem, best)) {
        // Then this is the first real plan, which gets its work whatever is left.
        uint64_t least = planner_is_timed(self) ? 1 : RESCUE_WORK * problem->rectangle_count;
        uint64_t share = MAX(planner_is_timed(self) ? left / 2 : left, least);
        uint32_t bands = (uint32_t)MIN(work / share + 1, MAX_BANDS);
        return pack_greedily(self, problem, target, now + 2 * share, bands, offsets, best);
    }
    bool is_worth_it =
        density->has_holes ? work <= left / 3 : problem->count <= GREEDY_MAX_BLOCKS && work <= left / 64;
    return is_worth_it ? pack_greedily(self, problem, target, target->deadline, 1, offsets, best) : YARD_OK;
}

/// With few blocks live at once in a long problem, a pass misses at few peaks, and windows mend those for far
/// less than another pass costs.
static bool is_thin(const packing *problem) {
    uint64_t lengths = 0;
    for (uint32_t i = 0; i < problem->count; i++) {
        lengths += problem->blocks[i].end - problem->blocks[i].first;
    }
    return problem->count > THIN_MIN_BLOCKS && lengths <= (uint64_t)THIN_MAX_LIVE * problem->section_count;
}

static uint32_t opening_passes(const packing *problem) {
    if (problem->stride != 0) {
        return ROW_PASSES;
    }
    return is_thin(problem) ? 1 : OPENING_PASSES;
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
    uint32_t most_passes = opening_passes(problem);
    do {
        if (passes_next(self, &sky, best->lower_bound) != UINT64_MAX) {
            solution_offer(self, problem, target, sky.offsets, best);
        }
    } while (!is_settled(best, target) && sky.count < most_passes &&
             planner_has_time(self, target->deadline) &&
             (self->work - work_before < OPENING_WORK || problem->stride != 0));
    uint64_t pass_work = (self->work - work_before) / sky.count;
    if (is_settled(best, target) || planner_halted(self)) {
        return YARD_OK;
    }
    crowd density;
    YARD_TRY(crowd_measure(&self->memory, problem, &density));
    YARD_TRY(give_greedy_a_turn(self, problem, &density, target, offsets, best));
    return problem->stride != 0 ? YARD_OK : improve(self, &sky, pass_work, &density, target, best);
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
        YARD_TRY(pack_greedily(self, problem, &target, UINT64_MAX, 1, offsets, out));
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
