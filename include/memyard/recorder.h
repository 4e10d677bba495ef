// Recording lifetimes, for engines that walk their own graph.
//
//     YARD_TRY(yard_recorder_create(arena, &recorder));
//     YARD_TRY(yard_recorder_begin(recorder, 0, &first));
//     YARD_TRY(yard_recorder_begin(recorder, 0, &second));
//     YARD_TRY(yard_recorder_end(recorder, first, 4096, 0));
//     YARD_TRY(yard_recorder_end(recorder, second, 1024, 0));
//     YARD_TRY(yard_recorder_seal(recorder, NULL, &group));
//     yard_recorder_destroy(recorder);
//
// Any number of recorders may be open on an arena. Each is for one thread at a time.
#ifndef MEMYARD_RECORDER_H
#define MEMYARD_RECORDER_H

#include "memyard/arena.h"

typedef struct yard_recorder yard_recorder;

/// How to plan the memory of one device.
typedef struct yard_planner {
    yard_device *device;  ///< NULL stands for every device that has no planner of its own.
    const char *strategy; ///< As for yard_strategy_from_name(). NULL leaves it to `options`.
    yard_plan_options options;
} yard_planner;

typedef struct yard_planning {
    const yard_planner *planners;
    size_t planner_count;
    /// Used instead of any planner, once checked: what yard_group_plan() gave for the same buffers. Only its
    /// count, offsets and arena indices are read.
    const yard_plan *stored;
    uint64_t reserved[4];
} yard_planning;

YARD_API yard_status yard_recorder_create(yard_arena *arena, yard_recorder **out);

/// A sealed recorder's group stays in the arena. NULL is ignored.
YARD_API void yard_recorder_destroy(yard_recorder *recorder);

/// Starts the life of a buffer in one of the arena's heaps. Buffers are numbered from 0 as they begin.
YARD_API yard_status yard_recorder_begin(yard_recorder *recorder, size_t heap, size_t *buffer);

/// Ends a buffer's life. `alignment` is a power of two, or 0 for what the device's kernels need.
YARD_API yard_status yard_recorder_end(yard_recorder *recorder, size_t buffer, size_t size, size_t alignment);

/// Plans what was recorded and adds it to the arena as a group. It allocates no backing.
///
/// Returns YARD_INVALID_ARGUMENT if a buffer has not ended, and YARD_INVALID_PLAN if a callback or a stored
/// plan overlaps buffers that live together. After a failure it can be called again.
YARD_API yard_status yard_recorder_seal(yard_recorder *recorder, const yard_planning *planning,
                                        yard_group **out);

#endif
