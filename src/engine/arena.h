// What arenas, groups and backings know of each other.
#pragma once

#include <stdatomic.h>

#include "base/list.h"
#include "base/lock.h"
#include "base/vector.h"
#include "engine/block.h"
#include "memyard/recorder.h"

/// A heap of an arena, with the blocks that its groups need there, largest first.
typedef struct arena_heap {
    supply source;
    VECTOR(yard_block) needs;
} arena_heap;

struct yard_arena {
    /// Guards the heaps and groups, and is held while a backing is made. Taken before `guard`.
    lock layout_guard;
    arena_heap heaps[YARD_PLAN_MAX_MEMORIES];
    size_t heap_count;
    list groups;
    atomic_uint_least64_t version; ///< Moves whenever backings must be made again.

    /// Guards the rest. Host functions take it, so nothing may wait for a queue while holding it.
    lock guard;
    condition returned;
    list idle, held;
    size_t idle_count, backing_count;
    size_t returning; ///< Held backings whose release is queued.
};

struct yard_group {
    yard_arena *arena;
    list link;
    uint64_t version;         ///< The arena's, once it had this group.
    atomic_size_t references; ///< The arena's and its tensors'.
    atomic_bool withdrawn;
    yard_plan plan;
    uint64_t *sizes; ///< Of its buffers.
    uint32_t *ranks; ///< For each arena of the plan, its place by size within its heap.
};

/// A buffer to plan.
typedef struct lifetime {
    int64_t lower, upper;
    size_t size, alignment;
    size_t heap;
    const char *name; ///< May be null.
} lifetime;

/// Where a device finds a heap of an arena.
typedef struct heap_route {
    size_t heap, port;
} heap_route;

/// Finds or adds `heap`, and a port there for `device` that imports one of `sources`.
yard_status arena_route(yard_arena *arena, const yard_heap *heap, yard_device *device, unsigned sources,
                        heap_route *out);

/// A heap never changes once it is there. Returns null past the last.
const yard_heap *arena_heap_at(yard_arena *arena, size_t index);

/// Makes a group of `count` buffers that belongs to no arena yet, with its columns zeroed.
yard_status group_create(size_t count, yard_group **out);
void group_retain(yard_group *group);
void group_release(yard_group *group);

/// Copies `part` into the group's plan. Its buffer i is the group's `buffers[i]`, or i if that is null, and
/// its memory 0 is `first_heap`.
yard_status group_absorb(yard_group *group, const yard_plan *part, const uint32_t *buffers,
                         size_t first_heap);

/// Adds a group to the arena if `status` is YARD_OK. On any failure the group is freed.
yard_status arena_adopt(yard_arena *arena, yard_status status, yard_group *group, yard_group **out);

/// Plans each heap's buffers, and adds them all as one group.
yard_status arena_plan(yard_arena *arena, const lifetime *buffers, size_t count,
                       const yard_planning *planning, yard_group **out);

void arena_free_backings(yard_arena *arena);

/// Whether the backing was made for the group. Either may be null.
bool backing_holds(const yard_backing *backing, const yard_group *group);

/// A buffer of such a group, as the device of a port sees it.
yard_span backing_span_through(const yard_backing *backing, const yard_group *group, size_t buffer,
                               size_t through);
