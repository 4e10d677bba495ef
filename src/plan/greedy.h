// The greedy method: take blocks in order, and put each in the tightest hole among those placed before it.
//
// Each block costs a sort of its neighbours, but the space under overhangs gets filled.
#pragma once

#include "plan/packing.h"
#include "plan/planner.h"

/// Orders blocks largest first, and among equals longest first. The caller drops the array.
yard_status order_by_size(scratch *memory, const packing *problem, keyed **out);

/// Places the blocks whose offset is YARD_NO_OFFSET, fixed ones first and then those in `order`.
///
/// A block keeps that offset if it cannot end at or below `ceiling`, or if `deadline` comes before its turn.
yard_status greedy_place(planner *self, const packing *problem, const keyed *order, uint64_t ceiling,
                         uint64_t deadline, uint64_t *offsets);
