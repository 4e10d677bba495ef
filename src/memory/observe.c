// Those who watch allocations come and go: labels, the trace and memory checkers.
#include "base/poison.h"
#include "memory/pool.h"
#include "memory/trace.h"

static bool is_checked(const yard_pool *pool, const block *item) {
    return pool->checked && item->region.host_accessible;
}

/// Staging memory is ours, and would only distort the program's trace.
static bool is_traced(const yard_pool *pool) {
    return pool->memory->traced && pool != pool->device->pools[POOL_STAGING];
}

/// The pool's lock keeps a label from going away under yard_pool_list().
static void set_label(yard_pool *pool, block *item, char *label) {
    lock_acquire(&pool->guard);
    region_set_label(&item->region, label);
    lock_release(&pool->guard);
}

void pardon(memory *shared, char *bytes, size_t size) {
    latch_acquire(&shared->doomed_guard);
    for (doomed *entry = shared->doomed; entry < shared->doomed + DOOMED_KEPT; entry++) {
        uintptr_t start = (uintptr_t)entry->bytes;
        if (start < (uintptr_t)bytes + size && (uintptr_t)bytes < start + entry->size) {
            entry->size = 0;
        }
    }
    latch_release(&shared->doomed_guard);
    unpoison(bytes, size);
}

void poison_settled(memory *shared) {
    latch_acquire(&shared->doomed_guard);
    for (doomed *entry = shared->doomed; entry < shared->doomed + DOOMED_KEPT; entry++) {
        if (entry->size > 0 && stamp_is_settled(shared->timeline, entry->work)) {
            poison(entry->bytes, entry->size);
            entry->size = 0;
        }
    }
    latch_release(&shared->doomed_guard);
}

/// Pending work may still use the bytes, and a checker cannot tell that from a mistake.
static void doom(memory *shared, doomed freed) {
    latch_acquire(&shared->doomed_guard);
    shared->doomed[shared->next_doomed++ % DOOMED_KEPT] = freed;
    latch_release(&shared->doomed_guard);
    poison_settled(shared);
}

void observe_alloc(yard_pool *pool, block *item, size_t size, char *label) {
    if (label != nullptr) {
        set_label(pool, item, label);
    }
    if (is_traced(pool)) {
        item->trace_row = trace_alloc(size);
    }
    if (is_checked(pool, item)) {
        // Earlier work of the queue may have yet to touch the bytes beyond the new size.
        bool settled = stamp_now(pool->timeline, pool->lanes[item->lane]->bit).queues == 0;
        char *bytes = item->region.pointer;
        pardon(pool->memory, bytes, item->backed);
        poison(bytes + size, settled ? item->backed - size : 0);
    }
}

void observe_resize(yard_pool *pool, block *item, size_t size) {
    if (is_traced(pool)) {
        trace_free(item->trace_row);
        item->trace_row = trace_alloc(size);
    }
    if (is_checked(pool, item)) {
        pardon(pool->memory, item->region.pointer, size);
    }
}

void observe_free(yard_pool *pool, block *item, stamp work) {
    if (region_is(&item->region, REGION_LABELLED)) {
        set_label(pool, item, nullptr);
    }
    if (is_traced(pool)) {
        trace_free(item->trace_row);
    }
    if (is_checked(pool, item)) {
        doom(pool->memory, (doomed){item->region.pointer, item->backed, work});
    }
}
