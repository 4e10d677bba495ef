// Regions: filling them in, describing them, and explaining why a span is refused.
#include "device/region.h"

#include <string.h>

#include "base/checked.h"
#include "base/status.h"

void region_place(yard_region *region, yard_device *device, region_role role,
                  const yard_backend_memory *memory, size_t offset) {
    SET_RELAXED(region->role, role);
    SET_RELAXED(region->kind, (uint8_t)memory->kind);
    SET_RELAXED(region->host_accessible, memory->host_accessible);
    SET_RELAXED(region->flags, 0);
    SET_RELAXED(region->pointer, memory->pointer == nullptr ? nullptr : (char *)memory->pointer + offset);
    SET_RELAXED(region->device, device);
    region->handle = memory->handle;
    region->handle_offset = offset;
}

yard_status label_copy(const char *label, char **out) {
    *out = label == nullptr ? nullptr : strdup(label);
    return label != nullptr && *out == nullptr ? out_of_host_memory() : YARD_OK;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the region takes the label over.
void region_set_label(yard_region *region, char *label) {
    free(atomic_exchange(&region->label, label));
    region->flags = (region->flags & ~REGION_LABELLED) | (label != nullptr ? REGION_LABELLED : 0);
}

yard_status span_refuse(yard_span span, const yard_runtime *runtime) {
    const yard_region *region = span.region;
    if (span.offset == SIZE_MAX) {
        return yard_fail(YARD_OUT_OF_RANGE, "a slice of %zu bytes reaches past the end of its span",
                         span.size);
    }
    if (region == nullptr && span.pointer == nullptr) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the span's pointer is NULL");
    }
    if (region == nullptr && span.size > UINTPTR_MAX - (uintptr_t)span.pointer) {
        return yard_fail(YARD_OUT_OF_RANGE, "%zu bytes at %p reach past the end of memory", span.size,
                         span.pointer);
    }
    if (region == nullptr) {
        return yard_fail(YARD_INVALID_ARGUMENT,
                         "the span at %p is a raw pointer, not an allocation or import", span.pointer);
    }
    if (region->generation != span.generation) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the span's memory has already been freed");
    }
    if (runtime != nullptr && region->device->runtime != runtime) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the span belongs to another runtime");
    }
    return yard_fail(YARD_OUT_OF_RANGE, "%zu bytes at offset %zu reach past the end of an allocation of %zu",
                     span.size, span.offset, RELAXED(region->size));
}

yard_status yard_span_describe(yard_span span, yard_allocation *out) {
    REQUIRE(out);
    YARD_TRY(span_check(&span, nullptr));
    *out = region_describe(region_span(span.region));
    return YARD_OK;
}
