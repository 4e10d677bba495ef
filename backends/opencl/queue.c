// Makes, adopts and destroys queues.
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
