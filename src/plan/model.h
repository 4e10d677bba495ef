// A problem as blocks, one for each family, with the constraints of its buffers merged.
#pragma once

#include "plan/packing.h"
#include "plan/planner.h"

typedef struct model {
    workload work;
    packing whole;
    uint32_t *block_of; ///< For each buffer. Null without aliases, when the two are the same.
    /// For each block. Each is null if the problem has no use for it.
    uint32_t *tie;
    uint64_t *weight, *hint;
    uint64_t lower_bound; ///< For all arenas together.
} model;

/// Fails, naming the buffers, if the problem is malformed or contradicts itself.
yard_status model_build(planner *self, const yard_problem *problem, model *out);

/// False if no moment's load can be above a capacity.
bool may_overload(const model *source);

static inline uint32_t block_of(const model *source, uint32_t buffer) {
    return source->block_of != nullptr ? source->block_of[buffer] : buffer;
}
