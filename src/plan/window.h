// A window: the blocks inside a range of sections, to be placed again around those that cross its edges.
#pragma once

#include "plan/packing.h"

typedef struct window {
    packing problem;   ///< The blocks that may move come first. The rest are obstacles, which take no extent.
    uint32_t *members; ///< For each block that may move, its index in the whole.
    uint32_t member_count;
    uint64_t *offsets;
} window;

/// `neighbours` are all the blocks of `whole` that overlap the sections, and `offsets` is a plan of `whole`.
yard_status window_open(scratch *memory, const packing *whole, const uint64_t *offsets, range sections,
                        const uint32_t *neighbours, uint32_t neighbour_count, window *out);
