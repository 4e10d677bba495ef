// Keeps a submission's commands together, acquires the external memory that they use, and gets them started.
#include "submission.h"

void submission_begin(yard_backend_queue *queue) {
    pthread_mutex_lock(&queue->order);
    driver_enter(queue->device->traits.is_serial);
}

static bool is_acquired(const yard_backend_queue *queue, const memory *used) {
    const memory *acquired = queue->acquired;
    while (acquired != nullptr && acquired != used) {
        acquired = acquired->next_acquired;
    }
    return acquired != nullptr;
}

// Others may touch external memory only while it is released, and it may be acquired only once at a time. So
// each submission acquires and releases it, after the submission before it in whichever queue.
yard_status submission_use(yard_backend_queue *queue, memory *used) {
    if (used == nullptr || !used->needs_acquiring || is_acquired(queue, used)) {
        return YARD_OK;
    }
    yard_backend_device *device = queue->device;
    if (queue->acquired == nullptr) {
        pthread_mutex_lock(&device->external_guard);
    }
    const cl_event *previous = used->last_release == nullptr ? nullptr : &used->last_release;
    cl_int error =
        device->acquire_external(queue->native, 1, &used->buffer, previous != nullptr, previous, nullptr);
    if (error == CL_SUCCESS) {
        used->next_acquired = queue->acquired;
        queue->acquired = used;
    } else if (queue->acquired == nullptr) {
        pthread_mutex_unlock(&device->external_guard);
    }
    return driver_check(device->host, error, "acquire external memory");
}

yard_status submission_buffer(yard_backend_queue *queue, memory *used, cl_mem *out) {
    *out = nullptr;
    if (memory_is_on_host(used)) {
        return YARD_OK;
    }
    YARD_TRY(memory_buffer(queue->device, used, out));
    return submission_use(queue, used);
}

static cl_int release_acquired(yard_backend_queue *queue) {
    cl_int failure = CL_SUCCESS;
    for (memory *used = queue->acquired; used != nullptr; used = used->next_acquired) {
        if (used->last_release != nullptr) {
            clReleaseEvent(used->last_release);
            used->last_release = nullptr;
        }
        cl_int error =
            queue->device->release_external(queue->native, 1, &used->buffer, 0, nullptr, &used->last_release);
        failure = failure == CL_SUCCESS ? error : failure;
    }
    // Another queue may wait only for events that have been flushed.
    attendant_flush(&queue->attendant);
    queue->has_work_after_tail = true;
    queue->acquired = nullptr;
    pthread_mutex_unlock(&queue->device->external_guard);
    return failure;
}

/// The first work after a wait or an event starts at once. What follows it is flushed in batches, except on
/// a CPU: there a flush costs next to nothing, and waking the attendant takes a core from the kernels.
static void start_work(yard_backend_queue *queue) {
    const device_traits *traits = &queue->device->traits;
    if (!queue->has_work_after_tail || traits->is_host_processor || traits->is_serial) {
        attendant_flush(&queue->attendant);
    } else {
        attendant_flush_soon(&queue->attendant);
    }
    queue->has_work_after_tail = true;
}

static yard_status leave(yard_backend_queue *queue, yard_status status) {
    yard_backend_device *device = queue->device;
    if (queue->ending != nullptr) {
        queue_set_tail(queue, queue->ending);
        queue->ending = nullptr;
    }
    queue->has_work_after_wait = true;
    cl_int error = queue->acquired == nullptr ? CL_SUCCESS : release_acquired(queue);
    driver_leave(&device->traits.is_serial);
    pthread_mutex_unlock(&queue->order);
    return status == YARD_OK ? driver_check(device->host, error, "release external memory") : status;
}

yard_status submission_end(yard_backend_queue *queue, yard_status status) {
    if (queue->ending != nullptr) {
        attendant_flush(&queue->attendant);
    } else {
        start_work(queue);
    }
    return leave(queue, status);
}

static bool has_completed(yard_backend_queue *queue, cl_event event, uint64_t call_count) {
    attendant_wait(&queue->attendant, call_count, true);
    DRIVER_SECTION(queue->device);
    return driver_event_state(event, true) == CL_COMPLETE;
}

// The wait does the flushing. On NVIDIA's driver, a blocking command and the flush and wait after it take a
// fifth longer than this.
yard_status submission_finish(yard_backend_queue *queue, yard_status status) {
    cl_event ending = queue->ending;
    if (ending == nullptr) {
        return submission_end(queue, status);
    }
    uint64_t call_count = queue->attendant.calls_queued;
    clRetainEvent(ending);
    status = leave(queue, status);
    bool is_complete = has_completed(queue, ending, call_count);

    pthread_mutex_lock(&queue->order);
    DRIVER_SECTION(queue->device);
    if (is_complete && queue->tail == ending && !queue->has_work_after_tail) {
        queue_set_tail(queue, nullptr);
        queue->snapshot_bytes = 0;
    }
    pthread_mutex_unlock(&queue->order);
    clReleaseEvent(ending);
    return status;
}

yard_status submission_call(yard_backend_queue *queue, void (*function)(void *context), void *context,
                            [[maybe_unused]] bool blocks) {
    // Each queue has a thread of its own, so every function may block.
    submission_begin(queue);
    return submission_end(queue, attendant_call(&queue->attendant, function, context));
}
