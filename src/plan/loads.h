// The load of each section, as blocks are added: a tree with addition to a range and the maximum of a range.
#pragma once

#include "plan/scratch.h"

constexpr uint64_t WORK_PER_LOAD = 100;

typedef struct loads {
    /// How far the greatest load under a node lies above the greatest under its parent, modulo 2^64.
    uint64_t *excess;
    size_t leaves;
} loads;

yard_status loads_open(scratch *memory, uint32_t section_count, loads *out);

/// Adds to the sections from `first` up to `end`. To subtract, pass the negated amount.
void loads_add(loads *tree, uint32_t first, uint32_t end, uint64_t amount);

static inline uint64_t loads_greatest(const loads *tree) {
    return tree->excess[1];
}
