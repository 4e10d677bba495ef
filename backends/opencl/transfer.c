// Picks the driver's command for each pair of memories.
#include "transfer.h"

#include <string.h>

#include "copier.h"

constexpr size_t LARGEST_SNAPSHOT = 16 << 10;

static bool is_buffer(const memory *self) {
    return self != nullptr && self->form == FORM_BUFFER;
}

static bool is_kernel_only(const memory *self) {
    return is_buffer(self) && self->is_kernel_only;
}

static yard_status check_host_access(yard_backend_queue *queue, const memory *to, const memory *from) {
    if ((memory_is_on_host(to) && is_buffer(from) && (from->denied_to_host & YARD_READ) != 0) ||
        (memory_is_on_host(from) && is_buffer(to) && (to->denied_to_host & YARD_WRITE) != 0)) {
        return queue->device->host->fail(YARD_UNSUPPORTED,
                                         "the flags of the imported buffer forbid this copy");
    }
    return YARD_OK;
}

/// The core does without whatever returns this.
static yard_status decline(yard_backend_queue *queue) {
    return queue->device->host->fail(YARD_UNSUPPORTED, "the driver has no single command for this");
}

static yard_status enqueue_copy(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                                size_t size) {
    yard_backend_device *device = queue->device;
    // The submission waits for a copy from ordinary memory, and the core at once for a copy to it.
    bool is_awaited = from.kind == YARD_MEMORY_ORDINARY || to.kind == YARD_MEMORY_ORDINARY;
    cl_event *ending = is_awaited ? &queue->ending : nullptr;
    if (is_kernel_only(to.handle) || is_kernel_only(from.handle)) {
        return copier_copy(queue, to, from, size);
    }
    cl_int error;
    if (device->traits.has_svm && !is_buffer(to.handle) && !is_buffer(from.handle)) {
        error =
            clEnqueueSVMMemcpy(queue->native, CL_FALSE, to.pointer, from.pointer, size, 0, nullptr, ending);
        return driver_check(device->host, error, "queue a copy");
    }
    cl_mem target, source;
    YARD_TRY(submission_buffer(queue, to.handle, &target));
    YARD_TRY(submission_buffer(queue, from.handle, &source));
    if (source == nullptr) {
        error = clEnqueueWriteBuffer(queue->native, target, CL_FALSE, to.offset, size, from.pointer, 0,
                                     nullptr, ending);
    } else if (target == nullptr) {
        error = clEnqueueReadBuffer(queue->native, source, CL_FALSE, from.offset, size, to.pointer, 0,
                                    nullptr, ending);
    } else {
        error = clEnqueueCopyBuffer(queue->native, source, target, from.offset, to.offset, size, 0, nullptr,
                                    nullptr);
    }
    return driver_check(device->host, error, "queue a copy");
}

/// An upload from ordinary memory waits for all the work before it. A small one reads a snapshot of its
/// source instead, for as long as there is room.
static void take_snapshot(yard_backend_queue *queue, yard_backend_address *from, size_t size) {
    if (size <= LARGEST_SNAPSHOT && size <= SNAPSHOT_CAPACITY - queue->snapshot_bytes) {
        from->pointer = memcpy(queue->snapshots + queue->snapshot_bytes, from->pointer, size);
        from->kind = YARD_MEMORY_HOST;
        queue->snapshot_bytes += size;
    }
}

yard_status transfer_copy(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                          size_t size) {
    YARD_TRY(check_host_access(queue, to.handle, from.handle));
    submission_begin(queue);
    if (from.kind == YARD_MEMORY_ORDINARY && queue->has_work_after_wait) {
        take_snapshot(queue, &from, size);
    }
    yard_status status = enqueue_copy(queue, to, from, size);
    return from.kind == YARD_MEMORY_ORDINARY ? submission_finish(queue, status)
                                             : submission_end(queue, status);
}

static yard_status enqueue_rows(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                                const yard_backend_rows *rows) {
    cl_mem target, source;
    YARD_TRY(submission_buffer(queue, to.handle, &target));
    YARD_TRY(submission_buffer(queue, from.handle, &source));
    if (target == source && (target == nullptr || rows->to_pitch != rows->from_pitch)) {
        return decline(queue);
    }
    const size_t region[] = {rows->width, rows->rows, 1};
    const size_t to_origin[] = {target == nullptr ? 0 : to.offset, 0, 0};
    const size_t from_origin[] = {source == nullptr ? 0 : from.offset, 0, 0};
    cl_int error;
    if (source == nullptr) {
        error = clEnqueueWriteBufferRect(queue->native, target, CL_FALSE, to_origin, from_origin, region,
                                         rows->to_pitch, 0, rows->from_pitch, 0, from.pointer, 0, nullptr,
                                         nullptr);
    } else if (target == nullptr) {
        error =
            clEnqueueReadBufferRect(queue->native, source, CL_FALSE, from_origin, to_origin, region,
                                    rows->from_pitch, 0, rows->to_pitch, 0, to.pointer, 0, nullptr, nullptr);
    } else {
        error = clEnqueueCopyBufferRect(queue->native, source, target, from_origin, to_origin, region,
                                        rows->from_pitch, 0, rows->to_pitch, 0, 0, nullptr, nullptr);
    }
    // Drivers differ on whether rows that interleave overlap, and on whether the last row needs a full pitch.
    if (error == CL_MEM_COPY_OVERLAP || error == CL_INVALID_VALUE) {
        return decline(queue);
    }
    return driver_check(queue->device->host, error, "queue a copy of rows");
}

yard_status transfer_rows(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                          const yard_backend_rows *rows) {
    YARD_TRY(check_host_access(queue, to.handle, from.handle));
    if (is_kernel_only(to.handle) || is_kernel_only(from.handle)) {
        return decline(queue);
    }
    submission_begin(queue);
    return submission_end(queue, enqueue_rows(queue, to, from, rows));
}

static yard_status enqueue_fill(yard_backend_queue *queue, yard_backend_address to, size_t size,
                                const void *pattern, size_t pattern_size) {
    memory *target = to.handle;
    YARD_TRY(submission_use(queue, target));
    cl_int error = is_buffer(target) ? clEnqueueFillBuffer(queue->native, target->buffer, pattern,
                                                           pattern_size, to.offset, size, 0, nullptr, nullptr)
                                     : clEnqueueSVMMemFill(queue->native, to.pointer, pattern, pattern_size,
                                                           size, 0, nullptr, nullptr);
    return driver_check(queue->device->host, error, "queue a fill");
}

yard_status transfer_fill(yard_backend_queue *queue, yard_backend_address to, size_t size,
                          const void *pattern, size_t pattern_size) {
    const memory *target = to.handle;
    bool is_fillable =
        is_buffer(target) ? !target->is_kernel_only : target != nullptr && memory_is_svm(target);
    bool is_vector =
        pattern_size <= queue->device->traits.largest_type_size && (pattern_size & (pattern_size - 1)) == 0;
    uintptr_t start = is_buffer(target) ? to.offset : (uintptr_t)to.pointer;
    if (!is_fillable || !is_vector || start % pattern_size != 0) {
        return decline(queue);
    }
    submission_begin(queue);
    return submission_end(queue, enqueue_fill(queue, to, size, pattern, pattern_size));
}
