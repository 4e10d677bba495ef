// What the pools of one runtime share, and what the memory layer offers to the layers below.
#pragma once

#include "memory/index.h"
#include "memyard/pool.h"

constexpr int DOOMED_KEPT = 64;

/// Freed bytes that a memory checker is to forbid as soon as their work is complete.
typedef struct doomed {
    char *bytes;
    size_t size; ///< 0 in an unused entry.
    stamp work;
} doomed;

typedef struct memory {
    const timeline *timeline;
    address_index allocations;
    address_index slabs; ///< Tells freed memory from memory that was never ours.
    records blocks, slab_records, shared;
    lock guard;
    list pools;
    bool traced;
    void (*on_leak)(void *context, const yard_allocation *allocation);
    void *leak_context;
    latch doomed_guard;
    size_t next_doomed;
    doomed doomed[DOOMED_KEPT]; ///< The latest ones.
} memory;

/// Gives a default pool, or the one for POOL_STAGING, creating it on first use.
yard_status device_pool(yard_device *device, size_t which, yard_pool **out);

/// Allocates pinned memory for staging. If `ordered` is set, only work in `queue` may touch it.
yard_status staging_alloc(yard_queue *queue, size_t size, bool ordered, yard_span *out);

/// Checks a span. If it is a raw pointer into an allocation, it becomes a span of that allocation.
yard_status span_resolve(yard_runtime *runtime, yard_span *span);

yard_status check_importable(const yard_device *device, yard_source source);

/// Has the backend import `external`, whose memory then starts at `*offset` within `out`.
yard_status external_import(yard_device *device, const yard_external *external, yard_backend_memory *out,
                            size_t *offset);

/// A region with memory of its own: an import or an exportable allocation.
typedef struct shared_region {
    yard_region region;
    yard_backend_memory memory;
    void (*release)(void *context);
    void *context;
} shared_region;

yard_status exportable_alloc(yard_device *device, size_t size, const yard_alloc_options *options,
                             yard_span *out);

/// Releases a closed region, once the pending work of `queues` is complete.
void shared_region_release(shared_region *shared, uint64_t queues);
