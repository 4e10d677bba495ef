// Fuses blocks that belong together: those with one lifetime are stacked, and one that starts as another of
// its size ends takes over its place. That leaves the load as it is, and often a problem a fraction the size.
//
// It is a guess, so a plan of the fused blocks is a plan of the original, but a proof is not a proof.
#pragma once

#include "plan/packing.h"
#include "plan/planner.h"

typedef struct fusion {
    packing problem;
    uint32_t *group; ///< For each original block, its fused one,
    uint64_t *shift; ///< and how far into that it lies.
} fusion;

/// Leaves out about `skipped` in 64 of the joins, at random.
yard_status fuse(planner *self, const packing *original, uint32_t skipped, fusion *out);
