// Contexts, and what the rest of the layer asks of factories.
#pragma once

#include "base/list.h"
#include "memyard/factory.h"

struct yard_context {
    list link; ///< In its registry.
    yard_device *device;
    yard_queue *queue;
    bool owns_queue;
    bool is_protected; ///< One of its factories is.
    size_t alignment;  ///< Enough for the device's kernels and for each factory.
    size_t factory_count;
    const yard_factory *factories[YARD_MAX_FACTORIES];
};

/// Refuses a factory that contradicts itself, its device or its heap.
yard_status factory_check(const yard_factory *factory);

static inline bool factory_allocates(const yard_factory *factory) {
    return factory->heap.device != nullptr;
}

static inline bool factory_pads(const yard_factory *factory) {
    return factory->row_padding > 0 || factory->row_alignment > 1;
}

static inline bool factory_is_protected(const yard_factory *factory) {
    unsigned sources = factory->import_sources | factory->export_sources | factory->heap.allocator.source;
    return (sources & YARD_SOURCE_PROTECTED) != 0;
}

/// What an operator computes from protected tensors must be protected too.
static inline bool context_may_write(const yard_context *context, const yard_factory *factory) {
    return !context->is_protected || factory_is_protected(factory);
}
