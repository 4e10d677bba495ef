// Ranks blocks for each pass of the skyline.
#include "plan/passes.h"

#include <string.h>

/// Tuned on real networks and uniform problems, where heeding the load more than halves the waste.
constexpr int WEIGHT_UNIT = 256;
constexpr int PEAK_WEIGHT_BITS = 12;
constexpr int HALVINGS = 29;
constexpr int SIZE_WEIGHT = 24;  ///< In 256ths.
constexpr int STEADY_PASSES = 8; ///< After these, a third of the passes try a rule far from the usual one.
constexpr uint64_t WORK_PER_BLOCK = 25;

/// A section's weight halves for each 3.5% that its load lies below the heaviest, down to a least weight.
static void weigh_loads(passes *state) {
    const packing *problem = state->sky.problem;
    uint64_t heaviest = 1;
    for (uint32_t section = 0; section < problem->section_count; section++) {
        heaviest = MAX(heaviest, problem->load[section]);
    }
    unsigned shift = (unsigned)subtract_or_zero(floor_log2(heaviest), 24);
    uint64_t scale = ((uint64_t)HALVINGS << 32) / (heaviest >> shift);
    uint64_t total = 0;
    for (uint32_t section = 0; section < problem->section_count; section++) {
        uint64_t halvings = ((heaviest - problem->load[section]) >> shift) * scale >> 24; // In 256ths.
        state->base[section] =
            WEIGHT_UNIT + (uint32_t)(((uint64_t)512 - halvings % 256) << PEAK_WEIGHT_BITS >> halvings / 256);
        total += state->base[section];
    }
    state->mean_base = total / MAX(problem->section_count, 1);
}

yard_status passes_open(scratch *memory, const packing *problem, passes *out) {
    *out = (passes){};
    YARD_TRY(skyline_open(memory, problem, &out->sky));
    TAKE(memory, out->offsets, problem->count);
    TAKE(memory, out->base, problem->section_count);
    TAKE_ZEROED(memory, out->weight, problem->section_count);
    TAKE(memory, out->running, (size_t)problem->section_count + 1);
    weigh_loads(out);
    return YARD_OK;
}

/// Shares `strength` 256ths of all base weight among the sections where a block ends above `threshold`.
static void weigh_overflow(passes *state, uint64_t threshold, uint32_t strength) {
    const packing *problem = state->sky.problem;
    uint64_t *overflowing =
        memset(state->running, 0, ((size_t)problem->section_count + 1) * sizeof *overflowing);
    for (uint32_t i = 0; i < problem->count; i++) {
        const block *item = &problem->blocks[i];
        uint64_t is_over = state->offsets[i] + item->extent > threshold;
        overflowing[item->first] += is_over;
        overflowing[item->end] -= is_over;
    }
    uint32_t count = 0;
    for (uint32_t section = 0; section < problem->section_count; section++) {
        overflowing[section + 1] += overflowing[section];
        count += overflowing[section] != 0;
    }
    uint64_t share = state->mean_base * strength / 256 * problem->section_count / MAX(count, 1);
    for (uint32_t section = 0; section < problem->section_count; section++) {
        state->weight[section] += (overflowing[section] != 0 ? share : 0) - state->weight[section] / 5;
    }
}

/// Longest first. Size counts for `size_weight` 256ths as much, on a scale of logarithms.
static void rank_blocks(planner *self, passes *state, bool heeds_load, int32_t size_weight, uint32_t noise) {
    const packing *problem = state->sky.problem;
    uint64_t *before = state->running;
    before[0] = 0;
    for (uint32_t section = 0; section < problem->section_count; section++) {
        before[section + 1] =
            before[section] + (heeds_load ? state->base[section] : state->mean_base) + state->weight[section];
    }
    for (uint32_t i = 0; i < problem->count; i++) {
        const block *item = &problem->blocks[i];
        state->sky.ranks[i] = 128 * LOG_ONE - fixed_log2(before[item->end] - before[item->first]) -
                              fixed_log2(item->size) / 256 * size_weight +
                              (int32_t)draw_below(&self->random, noise);
    }
}

static void rank_again(planner *self, passes *state, uint64_t aim) {
    uint64_t *random = &self->random;
    if (state->height > aim) {
        uint64_t threshold = aim + scale_down(state->height - aim, draw_below(random, 64), 64);
        weigh_overflow(state, threshold, 512 >> draw_below(random, 3));
    }
    bool strays = state->count > STEADY_PASSES && draw_below(random, 3) == 0;
    bool heeds_load = !strays || draw_below(random, 2) == 0;
    int32_t size_weight = strays ? 256 >> draw_below(random, 9) : SIZE_WEIGHT;
    rank_blocks(self, state, heeds_load, size_weight, LOG_ONE / 8 >> draw_below(random, 2));
}

uint64_t passes_next(planner *self, passes *state, uint64_t aim) {
    if (state->count == 0) {
        rank_blocks(self, state, true, SIZE_WEIGHT, 0);
    } else {
        rank_again(self, state, aim);
    }
    self->work += WORK_PER_BLOCK * state->sky.problem->count;
    bool may_halt = state->count++ != 0 || !is_brief(state->sky.problem->rectangle_count);
    state->height = skyline_pass(self, &state->sky, may_halt, state->offsets);
    return state->height;
}
