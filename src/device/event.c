// Events, and making a queue wait for one.
#include "base/status.h"
#include "device/queue.h"

/// An event of an idle queue is complete from the start, and needs the driver only to be timed.
static yard_status place_event(yard_queue *queue, yard_event *event) {
    bool is_complete = !event->timed && queue_is_idle(queue);
    event->native = nullptr;
    SET_RELAXED(event->succeeded, is_complete);
    if (is_complete) {
        queue_reached(queue, event->point);
        return YARD_OK;
    }
    return queue->device->table->event_record(queue->native, event->timed, &event->native);
}

yard_status yard_event_record(yard_queue *queue, unsigned flags, yard_event **out) {
    REQUIRE_QUEUE(queue);
    REQUIRE(out);
    yard_device *device = queue->device;
    yard_event *event = records_take(&device->runtime->events);
    if (event == nullptr) {
        return out_of_host_memory();
    }
    event->queue = queue;
    event->timed = (flags & YARD_EVENT_TIMED) != 0;
    event->point = queue_point_now(queue);
    event->may_stall = queue_may_stall(queue);
    event->follows_host_copy = queue_copies_on_host(queue);
    yard_status status = place_event(queue, event);
    if (status != YARD_OK) {
        records_give(&device->runtime->events, event);
        return device_result(device, status);
    }
    event->references = 1;
    queue->references++;
    *out = event;
    return YARD_OK;
}

void yard_event_destroy(yard_event *event) {
    if (event == nullptr || runtime_is_inherited(event->queue->device->runtime) || --event->references > 0) {
        return;
    }
    yard_device *device = event->queue->device;
    if (event->native != nullptr) {
        device->table->event_destroy(event->native);
    }
    queue_release(event->queue);
    records_give(&device->runtime->events, event);
}

yard_status event_finish(yard_event *event, bool block) {
    if (event->succeeded) {
        return YARD_OK;
    }
    yard_queue *queue = event->queue;
    yard_status status = queue->device->table->event_wait(event->native, block);
    if (status == YARD_NOT_READY) {
        return status;
    }
    if (status != YARD_OK) {
        event_stick_failure(event, device_result(queue->device, status));
        // The queue stays busy. A driver may keep the failure for the next wait, which must then collect it.
        queue_reached(queue, (queue_point){.time = event->point.time});
        return status;
    }
    queue_reached(queue, event->point);
    event->succeeded = true;
    return YARD_OK;
}

static yard_status event_result(yard_event *event, bool block) {
    YARD_TRY(runtime_check(event->queue->device->runtime));
    YARD_TRY(event_finish(event, block));
    return queue_failure_before(event->queue, event->point.count);
}

yard_status yard_event_wait(yard_event *event) {
    REQUIRE(event);
    return event_result(event, true);
}

yard_status yard_event_query(yard_event *event) {
    REQUIRE(event);
    return event_result(event, false);
}

yard_status yard_event_elapsed(yard_event *start, yard_event *end, double *seconds) {
    REQUIRE(start);
    REQUIRE(end);
    REQUIRE(seconds);
    yard_device *device = start->queue->device;
    if (!start->timed || !end->timed) {
        return yard_fail(YARD_INVALID_ARGUMENT, "both events must have been recorded as timed");
    }
    if (end->queue->device != device) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the events are of different devices, %s and %s",
                         device->info.id, end->queue->device->info.id);
    }
    YARD_TRY(yard_event_wait(start));
    YARD_TRY(yard_event_wait(end));
    return device_result(device, device->table->event_elapsed(start->native, end->native, seconds));
}

static yard_status wait_and_let_go(void *event) {
    yard_status status = yard_event_wait(event);
    yard_event_destroy(event);
    return status;
}

/// No driver knows another's events, so a host call stands in the queue until the event completes.
static yard_status await_other_device(yard_queue *queue, yard_event *event) {
    if (yard_event_query(event) == YARD_OK) {
        return YARD_OK;
    }
    event->references++;
    yard_status status = queue_call(queue, wait_and_let_go, event, CALL_AWAIT);
    if (status != YARD_OK) {
        yard_event_destroy(event);
    }
    return status;
}

yard_status yard_queue_await(yard_queue *queue, yard_event *event) {
    REQUIRE_QUEUE(queue);
    REQUIRE(event);
    if (event->queue->device != queue->device) {
        return await_other_device(queue, event);
    }
    if (event->queue == queue || event->succeeded) {
        return YARD_OK;
    }
    YARD_TRY(queue_enlist(queue));
    YARD_TRY(event->may_stall ? queue_mark_frees(queue) : YARD_OK);
    YARD_TRY(queue_submitted(queue, queue->device->table->queue_await(queue->native, event->native)));
    if (event->may_stall) {
        atomic_raise(&queue->stalled_until, queue->submitted);
    }
    if (event->follows_host_copy) {
        atomic_raise(&queue->host_copies_until, queue->submitted);
    }
    return YARD_OK;
}
