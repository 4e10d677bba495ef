// The public copies of one array, and their checks.
#include "base/status.h"
#include "transfer/transfer.h"

static yard_status check_protection(const yard_device *device, const transfer *work) {
    const endpoint *to = &work->ends[TO], *from = &work->ends[FROM];
    if ((endpoint_is_protected(to) || endpoint_is_protected(from)) &&
        !(endpoint_is_protected(to) && endpoint_reach(to, device) == REACH_DEVICE &&
          endpoint_reach(from, device) == REACH_DEVICE)) {
        return yard_fail(YARD_UNSUPPORTED, "protected memory is copied only by its own device, from that "
                                           "device's memory, and never to memory that is not protected");
    }
    return YARD_OK;
}

static inline yard_status resolve_ends(yard_runtime *runtime, const yard_span *to, const yard_span *from,
                                       transfer *out) {
    YARD_TRY(endpoint_resolve(runtime, *to, &out->ends[TO]));
    YARD_TRY(region_check_writable(out->ends[TO].region));
    return endpoint_resolve(runtime, *from, &out->ends[FROM]);
}

/// How far apart the ends are, or SIZE_MAX if they are in different memories.
static size_t distance(const transfer *work) {
    const yard_backend_address *to = &work->ends[TO].address, *from = &work->ends[FROM].address;
    if (to->pointer != nullptr && from->pointer != nullptr) {
        uintptr_t one = (uintptr_t)to->pointer, other = (uintptr_t)from->pointer;
        return MAX(one, other) - MIN(one, other);
    }
    bool together = to->handle == from->handle && work->ends[TO].region != nullptr &&
                    work->ends[FROM].region != nullptr &&
                    work->ends[TO].region->device == work->ends[FROM].region->device;
    return together ? MAX(to->offset, from->offset) - MIN(to->offset, from->offset) : SIZE_MAX;
}

/// Gives a transfer whose ends are resolved the shape of all of `from`.
static inline yard_status cover_source(const yard_span *to, const yard_span *from, transfer *out) {
    if (from->size > to->size) {
        return yard_fail(YARD_OUT_OF_RANGE, "cannot copy %zu bytes into a span of %zu", from->size, to->size);
    }
    size_t apart = distance(out);
    if (apart != 0 && apart < from->size) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the source and the target overlap: %zu bytes, %zu apart",
                         from->size, apart);
    }
    shape_set_contiguous(&out->shape, apart == 0 ? 0 : from->size);
    return YARD_OK;
}

yard_status transfer_prepare(const yard_device *device, const yard_span *to, const yard_span *from,
                             transfer *out) {
    YARD_TRY(resolve_ends(device->runtime, to, from, out));
    YARD_TRY(check_protection(device, out));
    return cover_source(to, from, out);
}

/// A small copy of cold memory spends longer on its first miss than on our checks, so the two overlap.
static inline void prefetch_raw(const yard_span *span) {
    if (span->region == nullptr) {
        __builtin_prefetch(span->pointer);
    }
}

yard_status yard_copy(yard_queue *queue, yard_span to, yard_span from, yard_event **done) {
    prefetch_raw(&from);
    prefetch_raw(&to);
    REQUIRE_QUEUE(queue);
    transfer work;
    YARD_TRY(transfer_prepare(queue->device, &to, &from, &work));
    return finish_with_event(transfer_submit(queue, &work), queue, done);
}

yard_status yard_copy_strided(yard_queue *queue, yard_span to, yard_span from, const yard_copy_shape *layout,
                              yard_event **done) {
    REQUIRE_QUEUE(queue);
    REQUIRE(layout);
    transfer work;
    ptrdiff_t offsets[SIDES];
    YARD_TRY(resolve_ends(queue->device->runtime, &to, &from, &work));
    YARD_TRY(check_protection(queue->device, &work));
    YARD_TRY(shape_from_user(layout, (size_t[SIDES]){to.size, from.size}, &work.shape, offsets));
    endpoint_identify(&work.ends[TO], queue->device);
    endpoint_identify(&work.ends[FROM], queue->device);

    // The host is good at gathering and a device is not, so the stream follows the device's layout.
    bool download = host_reaches(endpoint_reach(&work.ends[TO], queue->device)) &&
                    !host_reaches(endpoint_reach(&work.ends[FROM], queue->device));
    shape_arrange(&work.shape, download ? FROM : TO, offsets);
    for (side end = TO; end < SIDES; end++) {
        work.ends[end].address = address_shift(work.ends[end].address, offsets[end]);
    }
    return finish_with_event(transfer_submit(queue, &work), queue, done);
}

static yard_status copy_on_spare_queue(yard_device *device, transfer *work) {
    yard_queue *queue;
    YARD_TRY(queue_borrow(device, nullptr, &queue));
    yard_status status = transfer_submit(queue, work);
    yard_status waited = yard_queue_wait(queue);
    transfer_unmark(work, queue);
    queue_hand_back(queue);
    return status != YARD_OK ? status : waited;
}

/// Prefers the owner of device memory, which can copy it without help.
static yard_device *choose_device(yard_device *device, const yard_region *to, const yard_region *from) {
    const yard_region *owned = to != nullptr && !to->host_accessible ? to : from;
    return owned != nullptr && !owned->host_accessible ? owned->device : device;
}

yard_status yard_copy_now(yard_device *device, yard_span to, yard_span from) {
    REQUIRE(device);
    yard_runtime *runtime = device->runtime;
    YARD_TRY(runtime_check(runtime));
    transfer work;
    YARD_TRY(resolve_ends(runtime, &to, &from, &work));
    const yard_region *target = work.ends[TO].region, *source = work.ends[FROM].region;
    device = choose_device(device, target, source);
    YARD_TRY(check_protection(device, &work));
    YARD_TRY(cover_source(&to, &from, &work));
    YARD_TRY(device_open(device));

    uint64_t users = (target == nullptr ? 0 : target->users) | (source == nullptr ? 0 : source->users);
    if (users != 0 && work.shape.size > 0) {
        YARD_TRY(timeline_finish(&runtime->timeline, users));
        YARD_TRY(failure_among(&runtime->timeline, source == nullptr ? 0 : source->users));
    }
    bool unknown = device->transfers.identify != nullptr && (target == nullptr || source == nullptr);
    if (!unknown && host_reaches(endpoint_reach(&work.ends[TO], device)) &&
        host_reaches(endpoint_reach(&work.ends[FROM], device))) {
        host_copy_now(runtime, &work);
        return YARD_OK;
    }
    return copy_on_spare_queue(device, &work);
}
