// The greedy method: take blocks in order, and put each in the tightest hole among those placed before it.
//
// Each block costs a sort of its neighbours, but the space under overhangs gets filled.
#pragma once

#include "plan/crowd.h"
#include "plan/planner.h"

/// Orders blocks largest first, and among equals longest first. The caller drops the array.
yard_status order_by_size(scratch *memory, const packing *problem, keyed **out);

typedef struct greedy_limits {
    uint64_t ceiling, deadline;
    /// The order is cut into so many parts, each placed above those before it. That divides the work.
    uint32_t bands;
} greedy_limits;

/// The work that it takes to place all blocks in one band.
uint64_t greedy_work(const packing *problem, const crowd *density);

/// Places the blocks whose offset is YARD_NO_OFFSET, fixed ones first and then those in `order`.
///
/// A block keeps that offset if it cannot end at or below the ceiling, or if the deadline comes before its
/// turn.
yard_status greedy_place(planner *self, const packing *problem, const keyed *order, greedy_limits limits,
                         uint64_t *offsets);
