// The plan that is being improved, with what it takes to find its peaks and the blocks around them.
#pragma once

#include "plan/finder.h"
#include "plan/pack.h"

typedef struct incumbent {
    const packing *problem;
    solution *best;
    finder blocks;  ///< By overlap, highest first.
    uint64_t base;  ///< Ranks count from this height,
    unsigned shift; ///< in units of this power of two.
    range *parts;   ///< The ranges of sections that share no block.
    uint32_t part_count;
    uint32_t mean_length; ///< Of a block, in sections.
} incumbent;

yard_status incumbent_open(scratch *memory, const packing *problem, solution *best, incumbent *out);

/// Moves one block. Call incumbent_measure() after the last.
void incumbent_move(incumbent *plan, uint32_t index, uint64_t offset);

/// Brings the solution's height up to date.
void incumbent_measure(incumbent *plan);

/// The highest block in some sections, which must not be empty.
uint32_t incumbent_peak(const incumbent *plan, range sections);

range incumbent_part_around(const incumbent *plan, uint32_t section);

static inline uint64_t incumbent_top(const incumbent *plan, uint32_t index) {
    return plan->best->offsets[index] + plan->problem->blocks[index].extent;
}
