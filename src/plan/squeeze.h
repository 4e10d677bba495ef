// Local search for tight problems: push every block under a ceiling, then move blocks until none overlap.
//
// A block moves to where it overlaps least. Each pair has a weight that grows while the two overlap, so a
// pair that is stuck ends up pushing others away. It needs the conflict graph, which must be sparse.
#pragma once

#include "plan/packing.h"
#include "plan/planner.h"

/// The bottom or the top of a neighbour.
typedef struct border {
    uint32_t side; ///< Twice the neighbour's index, plus one for its top.
    uint32_t pair;
} border;

/// A border, ready for a sweep. The weight of a top is negative.
typedef struct marker {
    int64_t position;
    int64_t weight;
} marker;

typedef struct squeeze {
    const packing *problem;
    uint32_t *first_border; ///< For each block, where its list in `borders` starts.
    border *borders;        ///< Each block's are in the order of its latest move, which is nearly sorted.
    int32_t *weights;       ///< For each pair.
    uint32_t pair_count;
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
yard_status squeeze_suits(scratch *memory, const packing *problem, uint64_t height, bool *out);

yard_status squeeze_open(planner *self, const packing *problem, squeeze *out);

/// Starts again from a plan. The weights stay.
void squeeze_load(squeeze *state, const uint64_t *offsets);

/// `ceiling` is at least the packing's lower bound.
void squeeze_set_ceiling(planner *self, squeeze *state, uint64_t ceiling);

/// Moves blocks until the planner's work reaches `work_limit`. If none overlap, gives their offsets and true.
bool squeeze_run(planner *self, squeeze *state, uint64_t work_limit, uint64_t *offsets);
