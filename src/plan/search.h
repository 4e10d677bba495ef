// The exact search: fits a packing within a capacity, or proves that nothing does.
#pragma once

#include "plan/packing.h"
#include "plan/planner.h"

constexpr int SEARCH_MAX_RECTANGLES = 1500; ///< One descent takes time and memory in the square of this.

typedef enum outcome {
    OUTCOME_UNKNOWN,
    OUTCOME_FITS,
    OUTCOME_IMPOSSIBLE,
} outcome;

/// Searches until the planner's count of work reaches `work_limit`.
///
/// `offsets` holds a valid plan, whose parts within the capacity are reused. It changes only on a fit.
yard_status search(planner *self, const packing *problem, uint64_t capacity, uint64_t work_limit,
                   uint64_t *offsets, outcome *out);

/// Term `index` of Luby's schedule of restarts, from 0: 1, 1, 2, 1, 1, 2, 4, 1 and so on.
static inline uint64_t luby(uint64_t index) {
    for (index++; !is_power_of_two(index + 1);) {
        index -= ((uint64_t)1 << floor_log2(index)) - 1;
    }
    return (index + 1) / 2;
}
