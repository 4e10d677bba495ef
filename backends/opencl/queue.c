// Makes, adopts and destroys queues, and brackets their submissions.
#include "queue.h"

#include <stdlib.h>

/// Takes over one reference to `native`, even on failure.
static yard_status wrap(yard_backend_device *device, cl_command_queue native, yard_backend_queue **out) {
    yard_backend_queue *queue = calloc(1, sizeof *queue);
    yard_status status = queue == nullptr ? driver_fail(device->host, CL_OUT_OF_HOST_MEMORY, "create a queue")
                                          : attendant_start(&queue->attendant, device, native);
    if (queue == nullptr || status != YARD_OK) {
        clReleaseCommandQueue(native);
        free(queue);
        return status;
    }
    queue->device = device;
    queue->native = native;
    queue->references = 1;
    spares_init(&queue->spare_events);
    pthread_mutex_init(&queue->order, nullptr);
    *out = queue;
    return YARD_OK;
}

yard_status queue_create(yard_backend_device *device, yard_backend_queue **out) {
    DRIVER_SECTION(device);
    cl_int error;
    cl_command_queue native = clCreateCommandQueue(device->context, device->traits.id, 0, &error);
    YARD_TRY(driver_check(device->host, error, "create a queue"));
    return wrap(device, native, out);
}

yard_status queue_adopt(yard_backend_device *device, void *native, yard_backend_queue **out) {
    const yard_backend_host *host = device->host;
    cl_context context = nullptr;
    cl_command_queue_properties properties = 0;
    if (native == nullptr ||
        clGetCommandQueueInfo(native, CL_QUEUE_CONTEXT, sizeof context, &context, nullptr) != CL_SUCCESS ||
        clGetCommandQueueInfo(native, CL_QUEUE_PROPERTIES, sizeof properties, &properties, nullptr) !=
            CL_SUCCESS) {
        return host->fail(YARD_INVALID_ARGUMENT, "%p is not a cl_command_queue", native);
    }
    if (context != device->context) {
        return host->fail(YARD_INVALID_ARGUMENT,
                          "the queue is of a foreign context: create it in that of yard_device_native()");
    }
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) {
        return host->fail(YARD_INVALID_ARGUMENT, "only an in-order queue can be adopted");
    }
    YARD_TRY(driver_check(host, clRetainCommandQueue(native), "retain the queue"));
    YARD_TRY(wrap(device, native, out));
    (*out)->is_shared = true;
    return YARD_OK;
}

void *queue_expose(yard_backend_queue *queue) {
    queue->is_shared = true;
    return queue->native;
}

void queue_destroy(yard_backend_queue *queue) {
    attendant_stop(&queue->attendant);
    DRIVER_SECTION(queue->device);
    if (queue->tail != nullptr) {
        clReleaseEvent(queue->tail);
    }
    if (queue->clock != nullptr) {
        clReleaseCommandQueue(queue->clock);
    }
    if (queue->dial != nullptr) {
        clReleaseMemObject(queue->dial);
    }
    clReleaseCommandQueue(queue->native);
    queue_release(queue);
}

void queue_release(yard_backend_queue *queue) {
    if (--queue->references == 0) {
        attendant_destroy(&queue->attendant);
        pthread_mutex_destroy(&queue->order);
        spares_destroy(&queue->spare_events);
        free(queue);
    }
}

void queue_set_tail(yard_backend_queue *queue, cl_event tail) {
    if (queue->tail != nullptr) {
        clReleaseEvent(queue->tail);
    }
    queue->tail = tail;
    queue->has_work_after_tail = false;
}

yard_status queue_call(yard_backend_queue *queue, void (*function)(void *context), void *context,
                       [[maybe_unused]] bool blocks) {
    // Each queue has a thread of its own, so every function may block.
    submission_begin(queue, false);
    return submission_end(queue, attendant_call(&queue->attendant, function, context));
}

void submission_begin(yard_backend_queue *queue, bool blocks) {
    pthread_mutex_lock(&queue->order);
    queue->awaits_ending = blocks;
    if (blocks) {
        attendant_wait(&queue->attendant, queue->attendant.calls_queued, true);
    }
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

/// The first work after a wait or an event starts at once. What follows it is flushed in batches.
static void start_work(yard_backend_queue *queue) {
    if (!queue->has_work_after_tail || queue->device->traits.is_serial) {
        attendant_flush(&queue->attendant);
    } else {
        attendant_flush_soon(&queue->attendant);
    }
    queue->has_work_after_tail = true;
}

/// On NVIDIA's driver, a blocking command and the flush and wait after it take a fifth longer than this.
static void end_with_event(yard_backend_queue *queue) {
    if (!queue->awaits_ending) {
        attendant_flush(&queue->attendant);
    } else if (driver_event_state(queue->ending, true) == CL_COMPLETE) {
        clReleaseEvent(queue->ending);
        queue->ending = nullptr;
    }
    queue_set_tail(queue, queue->ending);
    queue->ending = nullptr;
}

yard_status submission_end(yard_backend_queue *queue, yard_status status) {
    yard_backend_device *device = queue->device;
    if (queue->ending != nullptr) {
        end_with_event(queue);
    } else {
        start_work(queue);
    }
    queue->has_work_after_wait = true;
    cl_int error = queue->acquired == nullptr ? CL_SUCCESS : release_acquired(queue);
    driver_leave(&device->traits.is_serial);
    pthread_mutex_unlock(&queue->order);
    return status == YARD_OK ? driver_check(device->host, error, "release external memory") : status;
}
