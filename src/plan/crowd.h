// How crowded a packing is, which foretells the cost of the methods that look at each block's neighbours.
#pragma once

#include "plan/packing.h"

typedef struct crowd {
    uint64_t pairs;           ///< Of rectangles that live together.
    uint32_t most_neighbours; ///< No block lives together with more others.
    /// Whether a skyline leaves holes that other methods can fill: under overhangs, obstacles and alignment.
    bool has_holes;
} crowd;

yard_status crowd_measure(scratch *memory, const packing *problem, crowd *out);
