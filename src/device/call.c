// Host functions in queue order.
#include "base/status.h"
#include "device/queue.h"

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
    call.queue->device->calls_pending--;
    call.queue->calls_pending--;
}

yard_status queue_call(yard_queue *queue, yard_host_function function, void *context, bool blocks) {
    yard_device *device = queue->device;
    host_call *call = records_take(&device->runtime->calls);
    if (call == NULL) {
        return out_of_host_memory();
    }
    *call = (host_call){queue, function, context, queue->submitted};
    queue->calls_pending++;
    device->calls_pending++;
    yard_status status = device->table->call(queue->native, run_call, call, blocks);
    if (status != YARD_OK) {
        queue->calls_pending--;
        device->calls_pending--;
        records_give(&device->runtime->calls, call);
    }
    return queue_submitted(queue, status);
}

yard_status yard_queue_call(yard_queue *queue, yard_host_function function, void *context) {
    REQUIRE_QUEUE(queue);
    REQUIRE(function);
    return queue_call(queue, function, context, false);
}
