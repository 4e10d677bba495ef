// Regions: the records that spans point to.
//
// A record outlives its region and is used again, so a span is valid only while the generations match.
#pragma once

#include "device/queue.h"

typedef enum region_role : uint8_t {
    REGION_POOLED,
    REGION_IMPORTED,
    REGION_EXPORTABLE,
    REGION_GLOBAL,
} region_role;

typedef enum region_flag : uint8_t {
    REGION_PROTECTED = 1 << 0,
    REGION_READ_ONLY = 1 << 1,
    REGION_LABELLED = 1 << 2, ///< Saves a lookup the cache line of the label.
} region_flag;

/// What allocation and lookup need comes first, to share a cache line. A lookup takes no lock, so what it
/// reads is atomic.
struct yard_region {
    _Atomic uint32_t generation; ///< Odd while the region is live.
    _Atomic region_role role;
    _Atomic uint8_t kind;
    atomic_bool host_accessible;
    _Atomic uint8_t flags;
    _Atomic(char *) pointer;
    atomic_size_t size;
    _Atomic uint64_t users; ///< The bits of the queues that have used it.
    _Atomic(yard_device *) device;

    void *handle;
    size_t handle_offset;
    _Atomic(char *) label;
};

/// Points a record that is not live at `offset` within `memory`.
void region_place(yard_region *region, yard_device *device, region_role role,
                  const yard_backend_memory *memory, size_t offset);

/// Copies a label, which may be null, for region_set_label().
yard_status label_copy(const char *label, char **out);

/// Takes over `label`, which may be null, and frees the old one.
void region_set_label(yard_region *region, char *label);

static inline bool region_is_live(const yard_region *region) {
    return region->generation % 2 == 1;
}

static inline bool region_is(const yard_region *region, region_flag flag) {
    return (region->flags & flag) != 0;
}

static inline yard_span region_span(yard_region *region) {
    return (yard_span){region, RELAXED(region->pointer), 0, RELAXED(region->size),
                       RELAXED(region->generation)};
}

/// Makes the region live.
static inline yard_span region_open(yard_region *region, size_t size, uint64_t users) {
    SET_RELAXED(region->size, size);
    SET_RELAXED(region->users, users);
    atomic_store_explicit(&region->generation, RELAXED(region->generation) + 1, memory_order_release);
    return region_span(region);
}

/// Ends the region's life. Of two threads that race to do so, only one gets true.
static inline bool region_close(yard_region *region, uint32_t generation) {
    return atomic_compare_exchange_strong(&region->generation, &generation, generation + 1);
}

static inline void mark_user(_Atomic uint64_t *users, const yard_queue *queue) {
    if ((RELAXED(*users) & queue->bit) == 0) {
        *users |= queue->bit;
    }
}

/// Says why span_check() failed.
yard_status span_refuse(yard_span span, const yard_runtime *runtime);

/// Checks that a span with a region is live, in range, and of `runtime` unless that is null.
static inline yard_status span_check(const yard_span *span, const yard_runtime *runtime) {
    const yard_region *region = span->region;
    if (region != nullptr && region->generation == span->generation &&
        span->offset <= RELAXED(region->size) && span->size <= RELAXED(region->size) - span->offset &&
        (runtime == nullptr || region->device->runtime == runtime)) {
        return YARD_OK;
    }
    yard_status status = span_refuse(*span, runtime);
    return status == YARD_OK ? YARD_INVALID_ARGUMENT : status;
}

/// Checks a span that has no region, as far as can be done without looking it up.
static inline yard_status raw_span_check(const yard_span *span) {
    bool valid = span->offset != SIZE_MAX && (span->pointer != nullptr || span->size == 0) &&
                 span->size <= UINTPTR_MAX - (uintptr_t)span->pointer;
    return valid ? YARD_OK : span_refuse(*span, nullptr);
}

/// `region` is null for memory that is not ours.
static inline yard_status region_check_writable(const yard_region *region) {
    return region == nullptr || !region_is(region, REGION_READ_ONLY)
               ? YARD_OK
               : yard_fail(YARD_INVALID_ARGUMENT, "cannot write to memory that was imported as read-only");
}

/// Where a checked span starts, as its backend knows it.
static inline yard_backend_address span_address(const yard_span *span) {
    const yard_region *region = span->region;
    if (region == nullptr) {
        return (yard_backend_address){nullptr, 0, span->pointer, YARD_MEMORY_ORDINARY};
    }
    char *base = RELAXED(region->pointer);
    return (yard_backend_address){region->handle, region->handle_offset + span->offset,
                                  base == nullptr ? nullptr : base + span->offset,
                                  (yard_memory_kind)region->kind};
}

static inline yard_allocation region_describe(yard_span whole) {
    const yard_region *region = whole.region;
    uint8_t flags = region->flags;
    return (yard_allocation){.span = whole,
                             .device = region->device,
                             .kind = (yard_memory_kind)region->kind,
                             .host_accessible = region->host_accessible,
                             .is_protected = (flags & REGION_PROTECTED) != 0,
                             .read_only = (flags & REGION_READ_ONLY) != 0,
                             .label = (flags & REGION_LABELLED) != 0 ? region->label : nullptr};
}
