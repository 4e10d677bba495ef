// Arenas: the memory behind plans, for one run or many at once.
//
//     yard_arena *arena;
//     yard_group *group;
//     yard_backing *backing;
//     YARD_TRY(yard_arena_create(&(yard_heap){.device = device}, 1, &arena));
//     YARD_TRY(yard_arena_add_plan(arena, &problem, &plan->placement, &group));
//     YARD_TRY(yard_arena_add_backings(arena, 1));
//     YARD_TRY(yard_arena_acquire(arena, YARD_FOREVER, &backing));
//     yard_span third = yard_backing_span(backing, group, 2);
//     ...
//     YARD_TRY(yard_backing_release(backing, queue));
//     yard_arena_destroy(arena);
#ifndef MEMYARD_ARENA_H
#define MEMYARD_ARENA_H

#include "memyard/plan.h"
#include "memyard/pool.h"

#define YARD_FOREVER (-1.0) ///< A timeout that never ends.

/// A set of plans that never run together, and any number of backings that each fit all of them.
typedef struct yard_arena yard_arena;

/// One plan of an arena.
typedef struct yard_group yard_group;

/// The memory for one run of any of an arena's groups.
typedef struct yard_backing yard_backing;

/// Where memory comes from. Only the device is required.
typedef struct yard_heap {
    yard_device *device;
    yard_memory_kind kind; ///< Which of the device's default pools to use.
    yard_pool *pool;       ///< Instead of a default pool.
    /// Instead of any pool, if `allocate` is set. It is called once for each block, with the exact size.
    yard_allocator allocator;
    bool bins; ///< The memory cannot be subdivided, so a block holds one buffer at a time.
    uint64_t reserved[4];
} yard_heap;

/// Makes an arena with no groups and no backings. A plan's memory `i` comes from `heaps[i]`.
///
/// Recorders and graphs add the heaps that their tensors need, so `count` may be 0.
/// Returns YARD_UNSUPPORTED if a device cannot import what its heap's allocator gives.
YARD_API yard_status yard_arena_create(const yard_heap *heaps, size_t count, yard_arena **out);

/// Waits for releases that are still queued, and frees the backings and groups. NULL is ignored.
YARD_API void yard_arena_destroy(yard_arena *arena);

/// Checks a placement and adds it as a group. Neither argument is kept.
///
/// Backings that exist already are made again, to fit, when they are next acquired.
/// Returns YARD_INVALID_PLAN as yard_plan_check() does.
YARD_API yard_status yard_arena_add_plan(yard_arena *arena, const yard_problem *problem,
                                         const yard_placement *placement, yard_group **out);

/// Takes a group out of its arena and frees it. Backings shrink when next acquired. NULL is ignored.
YARD_API void yard_group_withdraw(yard_group *group);

/// The plan, to inspect or to store. Its memories are the arena's heaps. It lives as long as the group.
YARD_API const yard_plan *yard_group_plan(const yard_group *group);

/// One allocation of a backing.
typedef struct yard_block {
    size_t heap; ///< Its index in the arena.
    yard_device *device;
    size_t size, alignment;
} yard_block;

/// Counts the blocks that a backing needs, and describes the first `capacity`. It allocates none of them.
///
/// They are listed by heap and then largest first. Each is the largest that any group needs at that rank.
YARD_API size_t yard_arena_blocks(yard_arena *arena, yard_block *blocks, size_t capacity);

/// Allocates `count` more backings: all of them, or none.
YARD_API yard_status yard_arena_add_backings(yard_arena *arena, size_t count);

/// Frees `count` backings, after which calls refuse their spans. It waits for releases that are queued.
///
/// Returns YARD_NOT_READY if too many are still held.
YARD_API yard_status yard_arena_remove_backings(yard_arena *arena, size_t count);

/// Counts the backings, held or not.
YARD_API size_t yard_arena_backing_count(yard_arena *arena);

/// Takes a backing, whose contents are undefined and which any queue may use at once.
///
/// It waits up to `timeout` seconds for one, then returns YARD_NOT_READY: 0 only tries, and YARD_FOREVER
/// blocks. An arena with no backings at all gives YARD_INVALID_ARGUMENT.
YARD_API yard_status yard_arena_acquire(yard_arena *arena, double timeout, yard_backing **out);

/// Gives a backing back once `queue` has done the work submitted so far, or at once if `queue` is NULL.
///
/// No other work may still use it then.
YARD_API yard_status yard_backing_release(yard_backing *backing, yard_queue *queue);

/// Where one of a group's buffers is, in constant time.
///
/// Calls refuse the result, with YARD_OUT_OF_RANGE, if there is no such buffer, or if the group is another
/// arena's or was added after the backing was acquired.
YARD_API yard_span yard_backing_span(const yard_backing *backing, const yard_group *group, size_t buffer);

#endif
