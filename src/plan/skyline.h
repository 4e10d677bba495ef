// The skyline method: fill each valley with the best block that lies inside it, or else raise the valley.
#pragma once

#include "plan/finder.h"
#include "plan/packing.h"
#include "plan/planner.h"

/// A level stretch of the skyline, stored at its first section.
typedef struct stretch {
    uint64_t height;
    uint32_t previous, next;
} stretch;

/// A rectangle of a fixed block. The skyline grows up to it and then takes it in.
typedef struct obstacle {
    piece area;
    bool is_taken_in;
    uint32_t waiting; ///< The first of the blocks that do not fit below it.
} obstacle;

/// What is built once for a packing, and serves any number of passes.
typedef struct skyline {
    const packing *problem;
    finder blocks, obstacle_index;
    uint32_t *slots; ///< See finder_map_sections().
    stretch *stretches;
    obstacle *obstacles; ///< Lowest first.
    uint32_t obstacle_count;
    uint32_t *next_waiting; ///< For each block, as is the next.
    uint8_t *waits;
    unsigned size_shift; ///< Makes any extent fit the finder's 31 bits.
    int32_t *ranks;      ///< The caller sets these before a pass. Lower goes first, and none is negative.
} skyline;

yard_status skyline_open(scratch *memory, const packing *problem, skyline *out);

/// Places every block and returns the height. If `may_halt`, it gives up with UINT64_MAX when planning halts.
uint64_t skyline_pass(planner *self, skyline *sky, bool may_halt, uint64_t *offsets);
