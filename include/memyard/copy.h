// Copies and fills, between any two kinds of memory on any devices.
//
// All of them happen in queue order: a copy reads its source after the queue's earlier work has written it.
// Keep host memory alive and unchanged until the copy is complete. Source and target must not overlap.
//
// As with CUDA, a call that involves ordinary host memory is done with that memory when it returns, and may
// wait for the queue's kernels and copies to get there. It never waits for work that might not end by itself:
// a host function, another device's event, or what others put on a native queue. Behind such work, the whole
// copy is queued, for as long as the driver has pinned memory to stage it in.
//
// Where `done` is not NULL it receives an event for the end of the work. If a call fails halfway, the
// target's contents are undefined, and part of the work may be pending until the queue has been waited for.
#ifndef MEMYARD_COPY_H
#define MEMYARD_COPY_H

#include "memyard/queue.h"
#include "memyard/span.h"

#define YARD_MAX_RANK 8

/// Copies all of `from` to the start of `to`. Returns YARD_OUT_OF_RANGE if `to` is shorter.
YARD_API yard_status yard_copy(yard_queue *queue, yard_span to, yard_span from, yard_event **done);

/// Copies after the pending work of the queues that use either span, and returns when the copy is complete.
///
/// `device` does the work unless a span is in another's device memory.
YARD_API yard_status yard_copy_now(yard_device *device, yard_span to, yard_span from);

typedef struct yard_copy_piece {
    yard_span to, from;
} yard_copy_piece;

/// Copies many pieces, in no order among themselves. For small pieces this is far faster than a call each.
///
/// If any piece is invalid, none is copied.
YARD_API yard_status yard_copy_batch(yard_queue *queue, const yard_copy_piece *pieces, size_t count,
                                     yard_event **done);

/// An N-dimensional array as it lies in two spans. Offsets and strides are in bytes.
typedef struct yard_copy_shape {
    size_t element_size;
    size_t rank;
    size_t extents[YARD_MAX_RANK];
    size_t to_offset, from_offset; ///< Of the element at index 0.
    ptrdiff_t to_strides[YARD_MAX_RANK];
    ptrdiff_t from_strides[YARD_MAX_RANK]; ///< 0 repeats the source along that dimension.
} yard_copy_shape;

/// Copies an array between two layouts. Dimensions may come in any order, and strides may be negative.
YARD_API yard_status yard_copy_strided(yard_queue *queue, yard_span to, yard_span from,
                                       const yard_copy_shape *layout, yard_event **done);

/// Repeats a pattern of any length over `to`, whose size must be a multiple of it. The pattern is copied
/// before the call returns.
YARD_API yard_status yard_fill(yard_queue *queue, yard_span to, const void *pattern, size_t pattern_size,
                               yard_event **done);

typedef enum yard_access {
    YARD_READ = 1 << 0,
    YARD_WRITE = 1 << 1, ///< Alone, it means that the host will write every byte.
} yard_access;

/// A span as the host sees it. Only `pointer` is for the caller.
typedef struct yard_mapping {
    void *pointer;
    yard_span span;
    unsigned access;
    yard_device *driver;
    bool is_copy;
} yard_mapping;

/// Gives the host access to a span, after the pending work of the queues that use it.
///
/// This is a copy where the device has no other way. No queue may use the span until yard_unmap().
/// Protected memory is refused.
YARD_API yard_status yard_map(yard_span span, unsigned access, yard_mapping *out);

/// Makes the host's writes visible to the device, and ends the mapping even if that fails.
YARD_API yard_status yard_unmap(yard_mapping *mapping);

#endif
