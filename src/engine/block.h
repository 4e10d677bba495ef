// Blocks: single allocations from a heap, which several devices may see.
#pragma once

#include "memyard/arena.h"

constexpr int MAX_PORTS = 16;
constexpr unsigned ANY_SOURCE =
    YARD_SOURCE_HOST | YARD_SOURCE_DESCRIPTOR | YARD_SOURCE_PROTECTED | YARD_SOURCE_NATIVE;

/// A device that uses a heap's memory, and how it imports it.
typedef struct port {
    yard_device *device;
    yard_source source;
} port;

/// A heap with the devices that use it. Port 0 is the heap's own device.
typedef struct supply {
    yard_heap heap;
    port ports[MAX_PORTS];
    size_t port_count;
} supply;

/// All-zero is an empty block.
typedef struct block {
    void *handle; ///< A custom allocator's. It may be null.
    bool has_handle;
    size_t span_count;
    yard_span spans[MAX_PORTS]; ///< One for each port.
} block;

/// The CPU device of the same runtime.
static inline yard_status device_find_host(const yard_device *device, yard_device **out) {
    return yard_device_find(yard_device_runtime(device), "cpu", out);
}

/// Whether the host reaches the device's memory, so that copies to and from it are plain ones.
static inline bool device_is_like_host(const yard_device *device) {
    return (yard_device_describe(device)->capabilities & YARD_HAS_HOST_ACCESS) != 0;
}

static inline bool heap_is_custom(const yard_heap *heap) {
    return heap->allocator.allocate != nullptr;
}

/// Where tensors start by default, so that a kernel can take them whether or not their memory is imported.
size_t tensor_alignment_on(const yard_device *device);

bool heaps_are_same(const yard_heap *first, const yard_heap *second);

/// The sources as which another device could import the heap's memory.
unsigned heap_export_sources(const yard_heap *heap);

/// Refuses a heap that cannot work.
yard_status supply_init(supply *source, const yard_heap *heap);

/// Finds the port of `device`, or opens one for the best of `sources`.
yard_status supply_port(supply *source, yard_device *device, unsigned sources, size_t *out);

yard_status block_create(const supply *source, size_t size, size_t alignment, block *out);
void block_destroy(const yard_heap *heap, block *memory);

/// Asks a custom allocator where some bytes of a block are. If they are not simply that part of the block,
/// `*out` is an import of them, which the caller frees. Otherwise it has no region.
yard_status block_import_part(const yard_heap *heap, const block *memory, size_t offset, size_t size,
                              yard_span *out);

/// Refuses memory that is of none of `sources`, shorter than `size`, or known to be misaligned.
yard_status external_check(const yard_external *external, unsigned sources, size_t size, size_t alignment);
