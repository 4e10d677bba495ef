// Local search for tight problems: push every block under a ceiling, then move blocks until none overlap.
//
// A block moves to where it overlaps least. Each pair has a weight that grows while the two overlap, so a
// pair that is stuck ends up pushing others away. A block's neighbours are listed when it first has to move,
// so on a long problem the work stays around the peaks.
#pragma once

#include "plan/crowd.h"
#include "plan/finder.h"
#include "plan/planner.h"

/// The bottom or the top of a neighbour.
typedef struct border {
    uint32_t side;  ///< Twice the neighbour's index, plus one for its top.
    int32_t weight; ///< Of the pair.
} border;

/// Where a block's borders are. They are in the order of its latest move, so nearly sorted.
typedef struct border_list {
    uint32_t first, count;
    bool exists;
} border_list;

/// A border, ready for a sweep. The weight of a top is negative.
typedef struct marker {
    int64_t position;
    int64_t weight;
} marker;

typedef struct squeeze {
    const packing *problem;
    const finder *boxes; ///< All blocks, by overlap.
    border_list *lists;  ///< For each block. All are forgotten when `borders` is full.
    border *borders;
    uint32_t border_count, border_room;
    uint32_t *neighbours; ///< Scratch, as are the next three.
    keyed *order, *spare;
    marker *markers;
    int64_t *sides; ///< The bottom and top of each block.
    uint64_t ceiling;
    int64_t contact; ///< What any overlap costs, beside its depth in bytes.
    uint32_t *queue; ///< A ring of the blocks that may overlap another.
    bool *is_queued;
    uint32_t head, waiting;
    uint64_t moves;
} squeeze;

/// Whether a packing is sparse and small enough, given a plan of this height.
bool squeeze_suits(const packing *problem, const crowd *density, uint64_t height);

/// `boxes` finds every block by overlap, and must last.
yard_status squeeze_open(scratch *memory, const packing *problem, const crowd *density, const finder *boxes,
                         squeeze *out);

/// Starts again from a plan. The weights stay.
void squeeze_load(squeeze *state, const uint64_t *offsets);

/// `ceiling` is at least the packing's lower bound.
void squeeze_set_ceiling(planner *self, squeeze *state, uint64_t ceiling);

/// Moves blocks until the planner's work reaches `work_limit`. If none overlap, gives their offsets and true.
bool squeeze_run(planner *self, squeeze *state, uint64_t work_limit, uint64_t *offsets);
