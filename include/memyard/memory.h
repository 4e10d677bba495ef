// Allocating and freeing, in queue order.
//
//     yard_span span;
//     YARD_TRY(yard_alloc(queue, YARD_MEMORY_DEVICE, size, &span));
//     YARD_TRY(yard_copy(queue, span, yard_span_at(data, size), NULL));
//     YARD_TRY(yard_free(queue, span)); // No need to wait: the memory is reused only after the copy.
#ifndef MEMYARD_MEMORY_H
#define MEMYARD_MEMORY_H

#include "memyard/queue.h"
#include "memyard/span.h"

typedef struct yard_pool yard_pool;

/// Allocates `size` bytes, aligned to 256, from the device's default pool.
///
/// Device memory is for work submitted to `queue` from now on: another queue must wait for `queue` before it
/// uses the span. Host and managed memory can be used anywhere at once. The contents are undefined.
/// A queue that is capturing a graph is refused: only a stable pool serves it.
/// Returns YARD_OUT_OF_MEMORY if the request does not fit even after waiting and trimming.
YARD_API yard_status yard_alloc(yard_queue *queue, yard_memory_kind kind, size_t size, yard_span *out);

/// Gives the pool behind yard_alloc(). It lives as long as the runtime.
YARD_API yard_status yard_device_pool(yard_device *device, yard_memory_kind kind, yard_pool **out);

typedef enum yard_alloc_flags {
    /// For yard_export() as a descriptor. The allocation owns whole pages, outside the pool and its limit.
    YARD_ALLOC_EXPORTABLE = 1 << 0,
} yard_alloc_flags;

typedef struct yard_alloc_options {
    size_t alignment;  ///< Any power of two.
    const char *label; ///< Copied. It shows in lookups, lists of allocations and leaks.
    /// Makes the span resizable, up to this size. Only addresses are taken for the part beyond `size`.
    size_t max_size;
    unsigned flags;
    uint64_t reserved[4];
} yard_alloc_options;

/// Allocates from `pool`. If `queue` is NULL, the memory can be used anywhere at once.
YARD_API yard_status yard_pool_alloc(yard_pool *pool, yard_queue *queue, size_t size,
                                     const yard_alloc_options *options, yard_span *out);

/// Frees an allocation, or ends an import, after the work submitted so far to `queue`, to the queue that it
/// was allocated for, and to those that have used it. If `queue` is NULL, that is all pending work.
///
/// Pooled memory is freed without waiting. Imports and exportable allocations wait for that work.
/// A second free, and a span that is not a whole allocation, give YARD_INVALID_ARGUMENT.
YARD_API yard_status yard_free(yard_queue *queue, yard_span span);

/// Frees on the queue that the span was allocated for, as PyTorch and CuPy expect of an allocator.
YARD_API yard_status yard_free_in_order(yard_span span);

/// Says that `queue` uses the span's region, so that a free comes after that queue's work as well.
///
/// Copies, fills and launches do this themselves. It is for work that gets the span's raw pointer.
YARD_API yard_status yard_span_use(yard_span span, yard_queue *queue);

/// Grows or shrinks an allocation that was made with `max_size`, and updates `span`.
///
/// The address and the bytes that remain do not change. Size 0 gives all backing back. Memory is given up
/// as by yard_free(). Growing may wait for the work before an earlier shrink. Not thread-safe for one span.
YARD_API yard_status yard_span_resize(yard_queue *queue, yard_span *span, size_t size);

#endif
