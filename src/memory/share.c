// Imports, exportable allocations and exports.
#include "base/checked.h"
#include "base/status.h"
#include "memory/memory.h"
#include "memory/ranges.h"

static const char *source_name(yard_source source) {
    switch (source) {
    case YARD_SOURCE_HOST:
        return "a host pointer";
    case YARD_SOURCE_DESCRIPTOR:
        return "a descriptor";
    case YARD_SOURCE_PROTECTED:
        return "a protected descriptor";
    case YARD_SOURCE_NATIVE:
        return "a native handle";
    }
    return nullptr;
}

static yard_status check_source(yard_source source) {
    return source_name(source) != nullptr
               ? YARD_OK
               : yard_fail(YARD_INVALID_ARGUMENT, "the source (%d) must be exactly one yard_source", source);
}

yard_status check_importable(const yard_device *device, yard_source source) {
    YARD_TRY(check_source(source));
    if ((device->info.import_sources & source) == 0 || device->sharing.import == nullptr) {
        return yard_fail(YARD_UNSUPPORTED, "this device cannot import %s", source_name(source));
    }
    return YARD_OK;
}

static yard_status check_external(const yard_device *device, const yard_external *external) {
    YARD_TRY(check_importable(device, external->source));
    if (external->size == 0) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the size of an import must not be 0");
    }
    bool by_pointer = external->source == YARD_SOURCE_HOST || external->source == YARD_SOURCE_NATIVE;
    if (by_pointer && external->pointer == nullptr) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the pointer to import is NULL");
    }
    uintptr_t base = by_pointer ? (uintptr_t)external->pointer : 0;
    if (!range_fits(external->offset, external->size, UINTPTR_MAX - base)) {
        return yard_fail(YARD_OUT_OF_RANGE, "%zu bytes at offset %zu reach past the end of memory",
                         external->size, external->offset);
    }
    uint32_t alignment = device->info.import_alignment;
    if (external->source == YARD_SOURCE_HOST && alignment != 0 &&
        (base + external->offset) % alignment != 0) {
        return yard_fail(YARD_INVALID_ARGUMENT, "a host pointer must be aligned to %u bytes to be imported",
                         alignment);
    }
    return YARD_OK;
}

yard_status external_import(yard_device *device, const yard_external *external, yard_backend_memory *out,
                            size_t *offset) {
    REQUIRE_UNRESERVED(external);
    YARD_TRY(device_result(device, check_external(device, external)));
    YARD_TRY(device_open(device));
    *out = (yard_backend_memory){};
    *offset = 0;
    YARD_TRY(device_result(device, device->sharing.import(device->native, external, out, offset)));
    if (external->source == YARD_SOURCE_HOST || external->source == YARD_SOURCE_DESCRIPTOR) {
        device->has_imported_host_memory = true;
    }
    out->host_accessible = out->host_accessible && external->source != YARD_SOURCE_PROTECTED;
    return YARD_OK;
}

yard_status yard_import(yard_device *device, const yard_external *external, yard_span *out) {
    REQUIRE(device);
    REQUIRE(external);
    REQUIRE(out);
    YARD_TRY(runtime_check(device->runtime));
    records *store = &device->runtime->memory->shared;
    shared_region *shared = records_take(store);
    size_t offset;
    yard_status status = shared == nullptr ? out_of_host_memory()
                                           : external_import(device, external, &shared->memory, &offset);
    if (status != YARD_OK) {
        records_give(store, shared);
        return status;
    }
    region_place(&shared->region, device, REGION_IMPORTED, &shared->memory, offset);
    shared->region.flags = (external->source == YARD_SOURCE_PROTECTED ? REGION_PROTECTED : 0) |
                           (external->read_only ? REGION_READ_ONLY : 0);
    shared->release = external->release;
    shared->context = external->context;
    *out = region_open(&shared->region, external->size, 0);
    return YARD_OK;
}

yard_status yard_import_probe(yard_device *device, const yard_external *external) {
    REQUIRE(device);
    REQUIRE(external);
    yard_backend_memory imported;
    size_t offset;
    YARD_TRY(external_import(device, external, &imported, &offset));
    device->table->release(device->native, &imported);
    return YARD_OK;
}

static size_t indexed_size(size_t size) {
    return MAX(size, RANGE_UNIT);
}

static void withdraw_exportable(memory *indexes, yard_region *region, size_t size) {
    index_remove(&indexes->allocations, (uintptr_t)region->pointer, indexed_size(size), region);
    index_remove(&indexes->slabs, (uintptr_t)region->pointer, indexed_size(size), region);
}

/// It is its own slab, so that one lookup can tell that a pointer is in no allocation.
static yard_status enter_exportable(memory *indexes, yard_region *region, size_t size) {
    YARD_TRY(index_add(&indexes->allocations, (uintptr_t)region->pointer, indexed_size(size), region));
    yard_status status = index_add(&indexes->slabs, (uintptr_t)region->pointer, indexed_size(size), region);
    if (status != YARD_OK) {
        withdraw_exportable(indexes, region, size);
    }
    return status;
}

static yard_status fill_exportable(yard_device *device, size_t size, const yard_alloc_options *options,
                                   shared_region *shared) {
    shared->memory = (yard_backend_memory){};
    YARD_TRY(device_result(device, device->sharing.allocate_exportable(device->native, indexed_size(size),
                                                                       MAX(options->alignment, RANGE_UNIT),
                                                                       &shared->memory)));
    yard_region *region = &shared->region;
    region_place(region, device, REGION_EXPORTABLE, &shared->memory, 0);
    char *label;
    yard_status status = label_copy(options->label, &label);
    if (status == YARD_OK && region->pointer != nullptr) {
        status = enter_exportable(device->runtime->memory, region, size);
    }
    if (status != YARD_OK) {
        free(label);
        device->table->release(device->native, &shared->memory);
        return status;
    }
    region_set_label(region, label);
    shared->release = nullptr;
    return YARD_OK;
}

yard_status exportable_alloc(yard_device *device, size_t size, const yard_alloc_options *options,
                             yard_span *out) {
    YARD_TRY(
        device_require(device, YARD_HAS_DESCRIPTOR_EXPORT, "memory that can be exported as a descriptor"));
    if (size > device->info.memory_size) {
        return yard_fail(YARD_OUT_OF_MEMORY, "%s: cannot allocate %s: the device has %s", device->info.id,
                         yard_size_text_of(size).text, yard_size_text_of(device->info.memory_size).text);
    }
    records *store = &device->runtime->memory->shared;
    shared_region *shared = records_take(store);
    yard_status status =
        shared == nullptr ? out_of_host_memory() : fill_exportable(device, size, options, shared);
    if (status != YARD_OK) {
        records_give(store, shared);
        return status;
    }
    *out = region_open(&shared->region, size, 0);
    return YARD_OK;
}

void shared_region_release(shared_region *shared, uint64_t queues) {
    yard_region *region = &shared->region;
    yard_device *device = region->device;
    yard_runtime *runtime = device->runtime;
    stamp_wait(&runtime->timeline, stamp_now(&runtime->timeline, queues));
    if (region->role == REGION_EXPORTABLE && region->pointer != nullptr) {
        withdraw_exportable(runtime->memory, region, region->size);
    }
    device->table->release(device->native, &shared->memory);
    if (shared->release != nullptr) {
        shared->release(shared->context);
    }
    region_set_label(region, nullptr);
    records_give(&runtime->memory->shared, shared);
}

static yard_status name_memory(const yard_span *span, yard_external *out) {
    const yard_region *region = span->region;
    const yard_device *device = region->device;
    yard_backend_address address = span_address(span);
    if (out->source == YARD_SOURCE_HOST && region->host_accessible) {
        out->pointer = address.pointer;
        return YARD_OK;
    }
    if (out->source == YARD_SOURCE_NATIVE && device->sharing.export_native != nullptr &&
        !region_is(region, REGION_PROTECTED)) {
        return device->sharing.export_native(device->native, address, out);
    }
    if (out->source == YARD_SOURCE_DESCRIPTOR && region->role == REGION_EXPORTABLE) {
        out->offset = address.offset;
        return device->sharing.export_descriptor(device->native, address.handle, &out->descriptor);
    }
    bool could_be = out->source == YARD_SOURCE_DESCRIPTOR && device_has(device, YARD_HAS_DESCRIPTOR_EXPORT);
    return yard_fail(YARD_UNSUPPORTED, "this memory cannot be exported as %s%s", source_name(out->source),
                     could_be ? ": allocate it with YARD_ALLOC_EXPORTABLE" : "");
}

yard_status yard_export(yard_span span, yard_source source, yard_external *out) {
    REQUIRE(out);
    YARD_TRY(span_check(&span, nullptr));
    YARD_TRY(runtime_check(span.region->device->runtime));
    YARD_TRY(check_source(source));
    yard_external external = {.source = source,
                              .descriptor = -1,
                              .read_only = region_is(span.region, REGION_READ_ONLY),
                              .size = span.size};
    YARD_TRY(device_result(span.region->device, name_memory(&span, &external)));
    *out = external;
    return YARD_OK;
}
