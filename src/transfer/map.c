// Host access to a span: in place, by the driver's mapping, or through a copy.
#include "base/status.h"
#include "transfer/transfer.h"

static yard_status map_by_copy(yard_mapping *mapping) {
    yard_span span = mapping->span;
    mapping->pointer = aligned_alloc(CACHE_LINE, align_up(span.size, CACHE_LINE));
    if (mapping->pointer == nullptr) {
        return out_of_host_memory();
    }
    yard_status status =
        (mapping->access & YARD_READ) == 0
            ? YARD_OK
            : yard_copy_now(span.region->device, yard_span_at(mapping->pointer, span.size), span);
    if (status != YARD_OK) {
        free(mapping->pointer);
    }
    return status;
}

static yard_status map_region(yard_mapping *mapping) {
    const yard_span *span = &mapping->span;
    const yard_region *region = span->region;
    yard_device *device = region->device;
    YARD_TRY(runtime_check(device->runtime));
    if (region_is(region, REGION_PROTECTED)) {
        return yard_fail(YARD_UNSUPPORTED, "%s: protected memory cannot be mapped", device->info.id);
    }
    YARD_TRY((mapping->access & YARD_WRITE) == 0 ? YARD_OK : region_check_writable(region));
    YARD_TRY(timeline_finish(&device->runtime->timeline, region->users));
    YARD_TRY(
        failure_among(&device->runtime->timeline, (mapping->access & YARD_READ) == 0 ? 0 : region->users));
    if (region->host_accessible || span->size == 0) {
        mapping->pointer = region->host_accessible ? span_address(span).pointer : nullptr;
        return YARD_OK;
    }
    if (device->transfers.map != nullptr) {
        yard_status status = device->transfers.map(device->native, span_address(span), span->size,
                                                   mapping->access, &mapping->pointer);
        if (status != YARD_UNSUPPORTED) {
            mapping->driver = device;
            return device_result(device, status);
        }
    }
    mapping->is_copy = true;
    return map_by_copy(mapping);
}

yard_status yard_map(yard_span span, unsigned access, yard_mapping *out) {
    REQUIRE(out);
    if (access == 0 || (access & ~(unsigned)(YARD_READ | YARD_WRITE)) != 0) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the access (%u) must be YARD_READ, YARD_WRITE or both",
                         access);
    }
    yard_mapping mapping = {.span = span, .access = access};
    YARD_TRY(span_check(&span, nullptr));
    YARD_TRY(map_region(&mapping));
    *out = mapping;
    return YARD_OK;
}

yard_status yard_unmap(yard_mapping *mapping) {
    REQUIRE(mapping);
    if (mapping->access == 0) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the span is not mapped");
    }
    yard_mapping ended = *mapping;
    *mapping = (yard_mapping){};
    yard_status status = span_check(&ended.span, nullptr);
    if (status == YARD_OK && ended.driver != nullptr) {
        yard_device *device = ended.driver;
        return device_result(
            device, device->transfers.unmap(device->native, span_address(&ended.span), ended.pointer));
    }
    if (status == YARD_OK && ended.is_copy && (ended.access & YARD_WRITE) != 0) {
        status = yard_copy_now(ended.span.region->device, ended.span,
                               yard_span_at(ended.pointer, ended.span.size));
    }
    free(ended.is_copy ? ended.pointer : nullptr);
    return status;
}
