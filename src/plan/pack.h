// Places the blocks of one packing in one address space, by the strategy that the caller chose.
#pragma once

#include "plan/packing.h"
#include "plan/planner.h"

typedef struct goal {
    uint64_t capacity;    ///< The first plan within it will do. UINT64_MAX asks for the smallest.
    uint64_t deadline;    ///< On the planner's clock. Only a halt cuts the first plan short.
    const uint64_t *hint; ///< For each block, or null.
    bool is_whole;        ///< Whether this is the caller's whole problem, whose progress is to be reported.
} goal;

typedef struct solution {
    uint64_t *offsets; ///< The caller provides the array.
    uint64_t height, lower_bound;
} solution;

yard_status pack(planner *self, const packing *problem, goal target, solution *out);

/// Whether there is nothing more to ask of `best`.
static inline bool is_settled(const solution *best, const goal *target) {
    return best->height <= best->lower_bound ||
           (target->capacity != UINT64_MAX && best->height <= target->capacity);
}

/// The same, or else the capacity is proven too small.
static inline bool is_decided(const solution *best, const goal *target) {
    return is_settled(best, target) || best->lower_bound > target->capacity;
}

/// Keeps `offsets` if they are better than `best`, and tells whether they were.
bool solution_offer(planner *self, const packing *problem, const goal *target, const uint64_t *offsets,
                    solution *best);
