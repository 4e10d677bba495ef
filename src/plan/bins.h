// Bins, which hold one block at a time.
#pragma once

#include "plan/packing.h"
#include "plan/planner.h"

/// A size that no set of bins for these blocks can go below. It is weaker if time is short.
yard_status bins_lower_bound(planner *self, const packing *problem, uint64_t *out);

/// Numbers bins from 0, and gives one to each block that is not fixed.
///
/// It tries again with other tie-breaks until `deadline`, or until the total is at most `goal`.
yard_status bins_assign(planner *self, const packing *problem, uint64_t goal, uint64_t deadline,
                        uint32_t *bin_of);

/// The same in one sweep through time, for when planning has halted. Blocks share bins with those whose sizes
/// round up to the same power of two.
yard_status bins_assign_hastily(scratch *memory, const packing *problem, uint32_t *bin_of);

/// Lays bins end to end above the fixed blocks. If `bin_of` is null, each block has a bin of its own.
yard_status bins_lay_out(scratch *memory, const packing *problem, const uint32_t *bin_of, uint64_t *offsets);
