// Queues and host functions.
#include <stdlib.h>

#include "library.h"
#include "objects.h"

static ol_result_t queue_dispose(object *self) {
    return spare_queues_put(&self->device->spares, self->queue, self->queue_has_failed);
}

static yard_status note_failure(object *self, yard_status waited) {
    if (waited != YARD_OK && waited != YARD_NOT_READY) {
        self->queue_has_failed = true;
    }
    return waited;
}

ol_result_t olCreateQueue(ol_device_handle_t device, ol_queue_handle_t *out) {
    TRY(device_check(device));
    REQUIRE_POINTER(out, "the output");
    object queue = {.dispose = queue_dispose, .device = device};
    TRY(spare_queues_take(&device->spares, device->native, &queue.queue));
    void *handle = nullptr;
    TRY(object_open(OBJECT_QUEUE, queue, &handle));
    *out = handle;
    return OL_SUCCESS;
}

ol_result_t olDestroyQueue(ol_queue_handle_t queue) {
    return object_close(OBJECT_QUEUE, queue);
}

ol_result_t olSyncQueue(ol_queue_handle_t queue) {
    HELD *held = nullptr;
    TRY(object_hold(OBJECT_QUEUE, queue, &held));
    return result_of(note_failure(held, yard_queue_wait(held->queue)));
}

static ol_result_t describe_queue(ol_queue_handle_t queue, ol_queue_info_t property, answer to) {
    HELD *held = nullptr;
    TRY(object_hold(OBJECT_QUEUE, queue, &held));
    switch (property) {
    case OL_QUEUE_INFO_DEVICE:
        return ANSWER(to, ol_device_handle_t, held->device);
    case OL_QUEUE_INFO_EMPTY:
        return answer_completion(to, note_failure(held, yard_queue_query(held->queue)));
    default:
        REFUSE(INVALID_ENUMERATION, "queues have no such property");
    }
}

ol_result_t olGetQueueInfo(ol_queue_handle_t queue, ol_queue_info_t property, size_t size, void *value) {
    return describe_queue(queue, property, answer_to(value, size));
}

ol_result_t olGetQueueInfoSize(ol_queue_handle_t queue, ol_queue_info_t property, size_t *size) {
    return describe_queue(queue, property, answer_size_to(size));
}

typedef struct host_call {
    ol_host_function_cb_t function;
    void *context;
} host_call;

static yard_status host_call_run(void *context) {
    host_call *call = context;
    call->function(call->context);
    free(call);
    return YARD_OK;
}

ol_result_t olLaunchHostFunction(ol_queue_handle_t queue, ol_host_function_cb_t function, void *context) {
    HELD *held = nullptr;
    TRY(object_hold(OBJECT_QUEUE, queue, &held));
    REQUIRE_POINTER(function, "the function");
    host_call *call = malloc(sizeof *call);
    REQUIRE_MEMORY(call);
    *call = (host_call){function, context};
    yard_status status = yard_queue_call(held->queue, host_call_run, call);
    if (status != YARD_OK) {
        free(call);
    }
    return result_of(status);
}
