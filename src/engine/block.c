// Allocating a block from a pool or a custom allocator, and importing it on other devices.
#include "engine/block.h"

#include <unistd.h>

#include "base/checked.h"
#include "base/status.h"

/// Kernels load four floats at a time, even where the driver asks for nothing.
constexpr size_t VECTOR_ALIGNMENT = 16;

size_t tensor_alignment_on(const yard_device *device) {
    const yard_device_info *info = yard_device_describe(device);
    size_t required = MAX(info->alignment, info->import_alignment);
    return MAX(required, VECTOR_ALIGNMENT);
}

bool heaps_are_same(const yard_heap *first, const yard_heap *second) {
    const yard_allocator *a = &first->allocator, *b = &second->allocator;
    return first->device == second->device && first->kind == second->kind && first->pool == second->pool &&
           first->bins == second->bins && a->context == b->context && a->source == b->source &&
           a->allocate == b->allocate && a->free == b->free && a->region_at == b->region_at;
}

unsigned heap_export_sources(const yard_heap *heap) {
    if (heap_is_custom(heap)) {
        return heap->allocator.source;
    }
    uint32_t capabilities = yard_device_describe(heap->device)->capabilities;
    bool host_reaches = device_is_like_host(heap->device) || heap->kind != YARD_MEMORY_DEVICE;
    return YARD_SOURCE_NATIVE | (host_reaches ? YARD_SOURCE_HOST : 0) |
           (capabilities & YARD_HAS_DESCRIPTOR_EXPORT ? YARD_SOURCE_DESCRIPTOR : 0);
}

static yard_status check_allocator(const yard_heap *heap) {
    const yard_allocator *allocator = &heap->allocator;
    const yard_device_info *info = yard_device_describe(heap->device);
    if (allocator->free == nullptr || !is_power_of_two(allocator->source)) {
        return yard_fail(YARD_INVALID_ARGUMENT, "%s: an allocator needs `free` and exactly one source",
                         info->id);
    }
    if (!(info->import_sources & allocator->source)) {
        return yard_fail(YARD_UNSUPPORTED, "%s: cannot import the %s that the allocator gives", info->id,
                         allocator->source == YARD_SOURCE_PROTECTED ? "protected memory" : "source");
    }
    if (allocator->region_at == nullptr &&
        (allocator->source & (YARD_SOURCE_DESCRIPTOR | YARD_SOURCE_PROTECTED))) {
        return yard_fail(YARD_INVALID_ARGUMENT, "%s: an allocator of descriptors needs `region_at`",
                         info->id);
    }
    return YARD_OK;
}

yard_status supply_init(supply *source, const yard_heap *heap) {
    REQUIRE(heap->device);
    REQUIRE_UNRESERVED(heap);
    if (heap_is_custom(heap)) {
        YARD_TRY(check_allocator(heap));
    }
    source->heap = *heap;
    source->ports[0] = (port){heap->device, heap->allocator.source};
    source->port_count = 1;
    return YARD_OK;
}

yard_status supply_port(supply *source, yard_device *device, unsigned sources, size_t *out) {
    for (*out = 0; *out < source->port_count; ++*out) {
        if (source->ports[*out].device == device) {
            return YARD_OK;
        }
    }
    // A native handle means nothing to another device.
    const yard_device_info *info = yard_device_describe(device);
    sources &= info->import_sources & heap_export_sources(&source->heap) & ~(unsigned)YARD_SOURCE_NATIVE;
    if (sources == 0) {
        return yard_fail(YARD_UNSUPPORTED, "%s: cannot import the memory of %s", info->id,
                         yard_device_describe(source->heap.device)->id);
    }
    if (source->port_count == MAX_PORTS) {
        return yard_fail(YARD_UNSUPPORTED, "%s: at most %d devices can share a heap", info->id, MAX_PORTS);
    }
    source->ports[source->port_count++] = (port){device, (yard_source)(sources & -sources)};
    return YARD_OK;
}

yard_status external_check(const yard_external *external, unsigned sources, size_t size, size_t alignment) {
    if (!is_power_of_two(external->source) || !(external->source & sources)) {
        return yard_fail(YARD_UNSUPPORTED,
                         "the memory's source is %#x, and the mask of those imported is %#x",
                         (unsigned)external->source, sources);
    }
    if (external->size < size) {
        return yard_fail(YARD_OUT_OF_RANGE, "the memory is too short: it has %zu bytes, and %zu are needed",
                         external->size, size);
    }
    // Only a host pointer is sure to be an address. Other memory starts on a boundary of the driver's.
    uintptr_t start = external->offset;
    start += external->source == YARD_SOURCE_HOST ? (uintptr_t)external->pointer : 0;
    if (start % alignment != 0) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the memory is misaligned: %#zx is not a multiple of %zu",
                         (size_t)start, alignment);
    }
    return YARD_OK;
}

/// For a description that will not be imported.
static void dismiss(const yard_external *external) {
    if (external->release != nullptr) {
        external->release(external->context);
    }
}

static yard_status describe_custom(const yard_allocator *allocator, void *handle, size_t offset, size_t size,
                                   yard_external *out) {
    *out = (yard_external){.source = allocator->source, .size = size};
    if (allocator->region_at == nullptr) {
        out->pointer = handle;
        out->offset = offset;
        return YARD_OK;
    }
    YARD_TRY(allocator->region_at(allocator->context, handle, offset, out));
    if (out->read_only) {
        dismiss(out);
        return yard_fail(YARD_INVALID_ARGUMENT, "an allocator's memory cannot be read-only");
    }
    return YARD_OK;
}

static yard_status import_custom(const yard_heap *heap, void *handle, size_t size, size_t alignment,
                                 yard_device *device, yard_span *out) {
    yard_external external;
    YARD_TRY(describe_custom(&heap->allocator, handle, 0, size, &external));
    yard_status status = external_check(&external, heap->allocator.source, size, alignment);
    if (status == YARD_OK) {
        status = yard_import(device, &external, out);
    }
    if (status != YARD_OK) {
        dismiss(&external);
    }
    return status;
}

static yard_status fill_custom(const supply *source, size_t size, size_t alignment, block *memory) {
    const yard_allocator *allocator = &source->heap.allocator;
    YARD_TRY(allocator->allocate(allocator->context, size, alignment, &memory->handle));
    memory->has_handle = true;
    for (size_t i = 0; i < source->port_count; i++) {
        YARD_TRY(import_custom(&source->heap, memory->handle, size, alignment, source->ports[i].device,
                               &memory->spans[i]));
        memory->span_count++;
    }
    return YARD_OK;
}

static yard_status import_pooled(yard_span span, port through, yard_span *out) {
    yard_external external;
    YARD_TRY(yard_export(span, through.source, &external));
    yard_status status = yard_import(through.device, &external, out);
    if (through.source == YARD_SOURCE_DESCRIPTOR) {
        close(external.descriptor);
    }
    return status;
}

static yard_status find_pool(const supply *source, unsigned flags, yard_pool **out) {
    const yard_heap *heap = &source->heap;
    *out = heap->pool;
    if (*out != nullptr) {
        return YARD_OK;
    }
    // The CPU's device memory is pages of a file, which its pool lends. A driver should pin private memory.
    unsigned like_the_cpu = YARD_HAS_HOST_ACCESS | YARD_HAS_HOST_ARGUMENTS | YARD_HAS_VIRTUAL_MEMORY;
    bool is_pinned = source->port_count > 1 && flags == 0 &&
                     (yard_device_describe(heap->device)->capabilities & like_the_cpu) == like_the_cpu;
    return yard_device_pool(heap->device, is_pinned ? YARD_MEMORY_HOST : heap->kind, out);
}

static yard_status fill_pooled(const supply *source, size_t size, size_t alignment, block *memory) {
    yard_alloc_options options = {.alignment = alignment, .label = "tensors"};
    for (size_t i = 1; i < source->port_count; i++) {
        options.flags |= source->ports[i].source == YARD_SOURCE_DESCRIPTOR ? YARD_ALLOC_EXPORTABLE : 0;
    }
    if (source->port_count > 1) {
        // Drivers pin whole pages, and refuse one that a neighbour has pinned.
        options.alignment = MAX(alignment, (size_t)getpagesize());
        size = MAX(size, align_up(size, options.alignment));
    }
    yard_pool *pool = nullptr;
    YARD_TRY(find_pool(source, options.flags, &pool));
    YARD_TRY(yard_pool_alloc(pool, nullptr, size, &options, &memory->spans[0]));
    for (memory->span_count = 1; memory->span_count < source->port_count; memory->span_count++) {
        size_t next = memory->span_count;
        YARD_TRY(import_pooled(memory->spans[0], source->ports[next], &memory->spans[next]));
    }
    return YARD_OK;
}

yard_status block_create(const supply *source, size_t size, size_t alignment, block *out) {
    *out = (block){};
    if (size == 0) {
        return YARD_OK;
    }
    alignment = MAX(alignment, 1);
    for (size_t i = 0; i < source->port_count; i++) {
        if (source->ports[i].source == YARD_SOURCE_HOST) {
            alignment = MAX(alignment, yard_device_describe(source->ports[i].device)->import_alignment);
        }
    }
    yard_status status = heap_is_custom(&source->heap) ? fill_custom(source, size, alignment, out)
                                                       : fill_pooled(source, size, alignment, out);
    if (status != YARD_OK) {
        block_destroy(&source->heap, out);
    }
    return status;
}

void block_destroy(const yard_heap *heap, block *memory) {
    // The imports go before what they borrow.
    while (memory->span_count > 0) {
        yard_free(nullptr, memory->spans[--memory->span_count]);
    }
    if (memory->has_handle) {
        heap->allocator.free(heap->allocator.context, memory->handle);
    }
    *memory = (block){};
}

static bool lies_at(const yard_external *part, const yard_external *whole, size_t offset) {
    if (part->source == YARD_SOURCE_HOST) {
        return (uintptr_t)part->pointer + part->offset == (uintptr_t)whole->pointer + whole->offset + offset;
    }
    return part->pointer == whole->pointer && part->descriptor == whole->descriptor &&
           part->offset == whole->offset + offset;
}

yard_status block_import_part(const yard_heap *heap, const block *memory, size_t offset, size_t size,
                              yard_span *out) {
    *out = (yard_span){};
    yard_external whole, part;
    YARD_TRY(describe_custom(&heap->allocator, memory->handle, 0, memory->spans[0].size, &whole));
    dismiss(&whole);
    YARD_TRY(describe_custom(&heap->allocator, memory->handle, offset, size, &part));
    bool is_slice = lies_at(&part, &whole, offset);
    yard_status status = is_slice ? YARD_OK : yard_import(heap->device, &part, out);
    if (is_slice || status != YARD_OK) {
        dismiss(&part);
    }
    return status;
}
