// Repeated passes of the skyline. Sections that overflow gain weight, so their blocks go earlier next time.
#pragma once

#include "plan/skyline.h"

typedef struct passes {
    skyline sky;
    uint64_t *offsets; ///< The result of the latest pass.
    uint64_t height;
    /// A block's length is the sum of its sections' weights: one for their load, one for recent overflows.
    uint32_t *base;
    uint64_t *weight;
    uint64_t mean_base;
    uint64_t *running; ///< Scratch, for each section.
    uint32_t count;    ///< Of the passes made.
} passes;

yard_status passes_open(scratch *memory, const packing *problem, passes *out);

/// Makes a pass that tries to come down to `aim`. It gives UINT64_MAX if planning halts, unless it is the
/// first and brief.
uint64_t passes_next(planner *self, passes *state, uint64_t aim);
