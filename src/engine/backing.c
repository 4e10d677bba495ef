// An arena's backings: making them, and lending them to runs.
#include "base/checked.h"
#include "base/os.h"
#include "base/status.h"
#include "engine/arena.h"

/// Anything longer is for ever, and would overflow the clock.
constexpr double LONGEST_TIMEOUT = 1e9;

/// A group's buffers that a custom allocator puts elsewhere than in their block.
typedef struct strays {
    uint64_t group_version;
    size_t count;
    yard_span *spans; ///< By buffer. Those that lie in their block have no region.
} strays;

struct yard_backing {
    yard_arena *arena;
    list link;
    bool is_held;
    uint64_t version; ///< The arena's when the blocks were made, or 0 without them.
    size_t heap_count;
    size_t first_block[YARD_PLAN_MAX_MEMORIES + 1];
    block *blocks;
    VECTOR(strays) strays;
};

static const block *block_of(const yard_backing *backing, const yard_group *group, size_t buffer) {
    const yard_placement *placement = &group->plan.placement;
    return &backing->blocks[backing->first_block[placement->memory[buffer]] +
                            group->ranks[placement->arena[buffer]]];
}

static void unback(yard_backing *backing) {
    for (size_t i = 0; i < backing->strays.count; i++) {
        const strays *table = &backing->strays.items[i];
        for (size_t buffer = 0; buffer < table->count; buffer++) {
            if (table->spans[buffer].region != nullptr) {
                yard_free(nullptr, table->spans[buffer]);
            }
        }
        free(table->spans);
    }
    VECTOR_FREE(&backing->strays);
    for (size_t heap = 0; heap < backing->heap_count; heap++) {
        for (size_t i = backing->first_block[heap]; i < backing->first_block[heap + 1]; i++) {
            block_destroy(&backing->arena->heaps[heap].source.heap, &backing->blocks[i]);
        }
    }
    free(backing->blocks);
    backing->blocks = nullptr;
    backing->heap_count = 0;
    backing->version = 0;
}

static yard_status create_blocks(yard_backing *backing) {
    const yard_arena *arena = backing->arena;
    for (size_t heap = 0; heap < arena->heap_count; heap++) {
        backing->first_block[heap + 1] = backing->first_block[heap] + arena->heaps[heap].needs.count;
    }
    backing->blocks = calloc(backing->first_block[arena->heap_count] + 1, sizeof *backing->blocks);
    if (backing->blocks == nullptr) {
        return out_of_host_memory();
    }
    backing->heap_count = arena->heap_count;
    block *next = backing->blocks;
    for (const arena_heap *heap = arena->heaps; heap < arena->heaps + arena->heap_count; heap++) {
        for (size_t rank = 0; rank < heap->needs.count; rank++) {
            const yard_block *need = &heap->needs.items[rank];
            YARD_TRY(block_create(&heap->source, need->size, need->alignment, next++));
        }
    }
    return YARD_OK;
}

/// Groups are resolved one after another, so this one's table is the last if it has one.
static yard_status keep_stray(yard_backing *backing, const yard_group *group, size_t buffer, yard_span span) {
    size_t count = backing->strays.count;
    if (count == 0 || backing->strays.items[count - 1].group_version != group->version) {
        strays table = {group->version, group->plan.count, calloc(group->plan.count, sizeof span)};
        yard_status status =
            table.spans == nullptr ? out_of_host_memory() : VECTOR_PUSH(&backing->strays, table);
        if (status != YARD_OK) {
            free(table.spans);
            yard_free(nullptr, span);
            return status;
        }
    }
    backing->strays.items[backing->strays.count - 1].spans[buffer] = span;
    return YARD_OK;
}

static yard_status resolve_group(yard_backing *backing, const yard_group *group) {
    const yard_placement *placement = &group->plan.placement;
    for (size_t buffer = 0; buffer < group->plan.count; buffer++) {
        const yard_heap *heap = &backing->arena->heaps[placement->memory[buffer]].source.heap;
        if (heap->allocator.region_at == nullptr || group->sizes[buffer] == 0) {
            continue;
        }
        yard_span span;
        YARD_TRY(block_import_part(heap, block_of(backing, group, buffer), (size_t)placement->offset[buffer],
                                   (size_t)group->sizes[buffer], &span));
        if (span.region != nullptr) {
            YARD_TRY(keep_stray(backing, group, buffer, span));
        }
    }
    return YARD_OK;
}

static yard_status fill(yard_backing *backing) {
    YARD_TRY(create_blocks(backing));
    LIST_EACH(link, &backing->arena->groups) {
        YARD_TRY(resolve_group(backing, CONTAINER_OF(link, yard_group, link)));
    }
    backing->version = backing->arena->version;
    return YARD_OK;
}

/// Fits a backing to the arena's present groups. A failure leaves it empty.
static yard_status back(yard_backing *backing) {
    lock_acquire(&backing->arena->layout_guard);
    unback(backing);
    yard_status status = fill(backing);
    if (status != YARD_OK) {
        unback(backing);
    }
    lock_release(&backing->arena->layout_guard);
    return status;
}

/// This takes no lock, so that a pool's pressure function can remove backings while others are being made.
static void destroy_all(list *backings) {
    LIST_EACH(link, backings) {
        yard_backing *backing = CONTAINER_OF(link, yard_backing, link);
        unback(backing);
        free(backing);
    }
}

static void move_to(list *head, list *link) {
    list_remove(link);
    list_append(head, link);
}

static yard_status create_into(yard_arena *arena, size_t count, list *fresh) {
    for (size_t i = 0; i < count; i++) {
        yard_backing *backing = calloc(1, sizeof *backing);
        if (backing == nullptr) {
            return out_of_host_memory();
        }
        backing->arena = arena;
        list_append(fresh, &backing->link);
        YARD_TRY(back(backing));
    }
    return YARD_OK;
}

yard_status yard_arena_add_backings(yard_arena *arena, size_t count) {
    REQUIRE(arena);
    list fresh;
    list_init(&fresh);
    yard_status status = create_into(arena, count, &fresh);
    if (status != YARD_OK) {
        destroy_all(&fresh);
        return status;
    }
    lock_acquire(&arena->guard);
    LIST_EACH(link, &fresh) {
        move_to(&arena->idle, link);
    }
    arena->idle_count += count;
    arena->backing_count += count;
    condition_wake_all(&arena->returned);
    lock_release(&arena->guard);
    return YARD_OK;
}

yard_status yard_arena_remove_backings(yard_arena *arena, size_t count) {
    REQUIRE(arena);
    list doomed;
    list_init(&doomed);
    yard_status status = YARD_OK;
    lock_acquire(&arena->guard);
    while (arena->idle_count < count && arena->idle_count + arena->returning >= count) {
        condition_wait(&arena->returned, &arena->guard);
    }
    if (arena->idle_count < count) {
        status = yard_fail(count > arena->backing_count ? YARD_INVALID_ARGUMENT : YARD_NOT_READY,
                           "cannot remove %zu backings: there are %zu, and %zu are held", count,
                           arena->backing_count, arena->backing_count - arena->idle_count);
    } else {
        for (size_t i = 0; i < count; i++) {
            move_to(&doomed, arena->idle.next);
        }
        arena->idle_count -= count;
        arena->backing_count -= count;
        condition_wake_all(&arena->returned);
    }
    lock_release(&arena->guard);
    destroy_all(&doomed);
    return status;
}

void arena_free_backings(yard_arena *arena) {
    lock_acquire(&arena->guard);
    while (arena->returning > 0) {
        condition_wait(&arena->returned, &arena->guard);
    }
    lock_release(&arena->guard);
    destroy_all(&arena->idle);
    destroy_all(&arena->held);
}

size_t yard_arena_backing_count(yard_arena *arena) {
    if (arena == nullptr) {
        return 0;
    }
    lock_acquire(&arena->guard);
    size_t count = arena->backing_count;
    lock_release(&arena->guard);
    return count;
}

static yard_status wait_for_idle(yard_arena *arena, double timeout) {
    bool is_timed = timeout >= 0 && timeout < LONGEST_TIMEOUT;
    uint64_t deadline = is_timed ? os_nanoseconds() + (uint64_t)(timeout * 1e9) : 0;
    for (bool in_time = timeout != 0; arena->idle_count == 0;) {
        if (arena->backing_count == 0) {
            return yard_fail(YARD_INVALID_ARGUMENT,
                             "the arena has no backings: call yard_arena_add_backings()");
        }
        if (!in_time) {
            return yard_fail(YARD_NOT_READY, "all %zu backings are held", arena->backing_count);
        }
        if (is_timed) {
            in_time = condition_wait_until(&arena->returned, &arena->guard, deadline);
        } else {
            condition_wait(&arena->returned, &arena->guard);
        }
    }
    return YARD_OK;
}

/// The guard is held.
static void make_idle(yard_backing *backing) {
    move_to(&backing->arena->idle, &backing->link);
    backing->arena->idle_count++;
    condition_wake_all(&backing->arena->returned);
}

yard_status yard_arena_acquire(yard_arena *arena, double timeout, yard_backing **out) {
    REQUIRE(arena);
    REQUIRE(out);
    lock_acquire(&arena->guard);
    yard_status status = arena->idle_count > 0 ? YARD_OK : wait_for_idle(arena, timeout);
    if (status != YARD_OK) {
        lock_release(&arena->guard);
        return status;
    }
    // The latest to come back is the likeliest to be in a cache.
    yard_backing *backing = CONTAINER_OF(arena->idle.previous, yard_backing, link);
    move_to(&arena->held, &backing->link);
    arena->idle_count--;
    backing->is_held = true;
    lock_release(&arena->guard);

    status = backing->version == arena->version ? YARD_OK : back(backing);
    if (status != YARD_OK) {
        yard_backing_release(backing, nullptr);
        return status;
    }
    *out = backing;
    return YARD_OK;
}

static yard_status arrive(void *context) {
    yard_backing *backing = context;
    yard_arena *arena = backing->arena;
    lock_acquire(&arena->guard);
    arena->returning--;
    make_idle(backing);
    lock_release(&arena->guard);
    return YARD_OK;
}

static yard_status return_after(yard_backing *backing, yard_queue *queue) {
    yard_arena *arena = backing->arena;
    yard_status status = yard_queue_call(queue, arrive, backing);
    if (status != YARD_OK) {
        lock_acquire(&arena->guard);
        arena->returning--;
        backing->is_held = true;
        condition_wake_all(&arena->returned);
        lock_release(&arena->guard);
    }
    return status;
}

yard_status yard_backing_release(yard_backing *backing, yard_queue *queue) {
    REQUIRE(backing);
    yard_arena *arena = backing->arena;
    lock_acquire(&arena->guard);
    bool was_held = backing->is_held;
    backing->is_held = false;
    if (was_held && queue == nullptr) {
        make_idle(backing);
    } else if (was_held) {
        arena->returning++;
    }
    lock_release(&arena->guard);
    if (!was_held) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the backing was released already");
    }
    return queue == nullptr ? YARD_OK : return_after(backing, queue);
}

yard_span backing_span_through(const yard_backing *backing, const yard_group *group, size_t buffer,
                               size_t through) {
    if (group->sizes[buffer] == 0) {
        return (yard_span){};
    }
    for (size_t i = 0; through == 0 && i < backing->strays.count; i++) {
        const strays *table = &backing->strays.items[i];
        if (table->group_version == group->version && table->spans[buffer].region != nullptr) {
            return table->spans[buffer];
        }
    }
    return yard_span_slice(block_of(backing, group, buffer)->spans[through],
                           (size_t)group->plan.placement.offset[buffer], (size_t)group->sizes[buffer]);
}

bool backing_holds(const yard_backing *backing, const yard_group *group) {
    return backing != nullptr && group != nullptr && !group->withdrawn && group->arena == backing->arena &&
           group->version <= backing->version;
}

yard_span yard_backing_span(const yard_backing *backing, const yard_group *group, size_t buffer) {
    if (!backing_holds(backing, group) || buffer >= group->plan.count) {
        return yard_span_slice((yard_span){}, 0, 1); // Out of range, so that every call refuses it.
    }
    return backing_span_through(backing, group, buffer, 0);
}
