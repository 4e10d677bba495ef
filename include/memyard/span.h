// Spans: how memory is named.
#ifndef MEMYARD_SPAN_H
#define MEMYARD_SPAN_H

#include "memyard/device.h"

typedef enum yard_memory_kind {
    YARD_MEMORY_DEVICE,   ///< The device's own.
    YARD_MEMORY_HOST,     ///< Host memory that is pinned, so that the device reaches it directly.
    YARD_MEMORY_MANAGED,  ///< Both sides use it through one pointer, and the driver moves it.
    YARD_MEMORY_ORDINARY, ///< Host memory that the device does not know, such as malloc's. Never allocated.
} yard_memory_kind;

/// One allocation, import or global variable.
typedef struct yard_region yard_region;

/// A range of bytes. It is a plain value and owns nothing. Once its region is freed, every call refuses it.
///
/// Read the fields freely, and make spans only with the functions of this library.
typedef struct yard_span {
    yard_region *region; ///< NULL in a span made by yard_span_at().
    void *pointer;       ///< The first byte, or NULL for memory without addresses, such as a `cl_mem`.
    size_t offset;       ///< From the start of the region.
    size_t size;
    uint32_t generation;
} yard_span;

/// The span at a raw pointer: host memory, or a device's from any library.
///
/// If the pointer lies in one of the runtime's allocations, copies check the span against that allocation.
static inline yard_span yard_span_at(const void *pointer, size_t size) {
    yard_span span = {NULL, (void *)pointer, 0, size, 0};
    return span;
}

/// Part of a span. If the part does not lie within it, calls refuse the result with YARD_OUT_OF_RANGE.
static inline yard_span yard_span_slice(yard_span span, size_t offset, size_t size) {
    if (span.offset == SIZE_MAX || offset > span.size || size > span.size - offset) {
        span.pointer = NULL;
        span.offset = SIZE_MAX;
    } else {
        span.pointer = span.pointer == NULL ? NULL : (char *)span.pointer + offset;
        span.offset += offset;
    }
    span.size = size;
    return span;
}

/// What is known of a region.
typedef struct yard_allocation {
    yard_span span; ///< All of it, with the size that was asked for.
    yard_device *device;
    yard_memory_kind kind;
    bool host_accessible; ///< The host may use `span.pointer`.
    bool is_protected;
    bool read_only;    ///< It was imported so.
    const char *label; ///< NULL if it has none. Valid until the allocation is freed.
} yard_allocation;

/// Finds the allocation that holds the byte at `pointer`. It takes no lock.
///
/// Returns YARD_NOT_FOUND for any other pointer, which includes imports and global variables.
YARD_API yard_status yard_pointer_lookup(yard_runtime *runtime, const void *pointer, yard_allocation *out);

/// Whether `pointer` is in the runtime's allocations, or in what its pools keep for later ones.
///
/// It takes no lock and sets no message, so it is the quick way to tell other people's memory.
YARD_API bool yard_pointer_is_held(const yard_runtime *runtime, const void *pointer);

/// Describes the region that `span` is part of. Fails if the span has none, or if it was freed.
YARD_API yard_status yard_span_describe(yard_span span, yard_allocation *out);

#endif
