// Host functions in queue order.
#include "base/status.h"
#include "device/queue.h"

static void count_call(yard_queue *queue, call_kind kind, int change) {
    queue->device->calls_pending += (size_t)change;
    queue->device->user_calls_pending += kind == CALL_USER ? (size_t)change : 0;
    queue->stalls_pending += kind == CALL_COPY ? 0 : (size_t)change;
}

static void run_call(void *context) {
    host_call call = *(host_call *)context;
    records_give(&call.queue->device->runtime->calls, context);
    yard_fail(YARD_OK, "it set no message"); // Or a bare status would report an older failure's cause.
    yard_status status = call.function(call.context);
    if (status != YARD_OK) {
        yard_fail(status, "%s: a host function failed: %s", call.queue->device->info.id,
                  yard_error_message());
        // A wait that returned YARD_NOT_READY would look as if it had not ended.
        queue_stick_failure(call.queue, status == YARD_NOT_READY ? YARD_DEVICE_ERROR : status, call.after);
    }
    count_call(call.queue, call.kind, -1);
}

yard_status queue_call(yard_queue *queue, yard_host_function function, void *context, call_kind kind) {
    yard_device *device = queue->device;
    YARD_TRY(queue_enlist(queue));
    YARD_TRY(kind == CALL_COPY ? YARD_OK : queue_mark_frees(queue));
    host_call *call = records_take(&device->runtime->calls);
    if (call == nullptr) {
        return out_of_host_memory();
    }
    *call = (host_call){queue, kind, function, context, queue->submitted};
    count_call(queue, kind, 1);
    yard_status status = device->table->call(queue->native, run_call, call, kind == CALL_AWAIT);
    if (status != YARD_OK) {
        count_call(queue, kind, -1);
        records_give(&device->runtime->calls, call);
    }
    YARD_TRY(queue_submitted(queue, status));
    if (kind == CALL_COPY) {
        atomic_raise(&queue->host_copies_until, queue->submitted);
    }
    return YARD_OK;
}

yard_status yard_queue_call(yard_queue *queue, yard_host_function function, void *context) {
    REQUIRE_QUEUE(queue);
    REQUIRE(function);
    return queue_call(queue, function, context, CALL_USER);
}
