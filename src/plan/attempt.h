// One attempt to lower a plan, or part of one. Attempts only read the plan, so many can run at once.
#pragma once

#include "plan/incumbent.h"
#include "plan/passes.h"
#include "plan/squeeze.h"

typedef enum method {
    METHOD_FUSED,   ///< The same as the next, after fusing blocks.
    METHOD_SEARCH,  ///< The exact search, on the independent part that has the peak.
    METHOD_PASSES,  ///< More passes of the skyline over everything.
    METHOD_WINDOW,  ///< Passes of the skyline over the sections around a peak.
    METHOD_SQUEEZE, ///< Local search over everything.
    METHOD_COUNT
} method;

static inline bool is_search(method kind) {
    return kind == METHOD_FUSED || kind == METHOD_SEARCH;
}

typedef struct attempt {
    planner self;
    method method;
    range sections;
    uint64_t target; ///< It stops at this height.
    uint64_t work_limit;
    passes *sky; ///< These two last from one attempt to the next.
    squeeze *press;

    /// The results are in the attempt's own memory.
    yard_status status;
    uint64_t height;         ///< Of the blocks that it placed, or UINT64_MAX. No more than they had before.
    const uint32_t *members; ///< Those blocks, or null for all.
    uint32_t count;
    uint64_t *offsets;
    uint64_t lower_bound; ///< That it proved, or 0.
    bool is_futile;       ///< The method does not suit these blocks, as when there are too many.
} attempt;

yard_status attempt_run(attempt *task, const incumbent *plan);
