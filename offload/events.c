// Events, and waiting for them on the host or in a queue.
#include "objects.h"

static ol_result_t event_dispose(object *self) {
    yard_event_destroy(self->event.native);
    return OL_SUCCESS;
}

ol_result_t olCreateEvent(ol_queue_handle_t queue, ol_event_handle_t *out) {
    HELD *held = nullptr;
    TRY(object_hold(OBJECT_QUEUE, queue, &held));
    REQUIRE_POINTER(out, "the output");
    object event = {.dispose = event_dispose, .device = held->device, .event.queue = queue};
    TRY(result_of(yard_event_record(held->queue, 0, &event.event.native)));
    void *handle = nullptr;
    TRY(object_open(OBJECT_EVENT, event, &handle));
    *out = handle;
    return OL_SUCCESS;
}

ol_result_t olDestroyEvent(ol_event_handle_t event) {
    return object_close(OBJECT_EVENT, event);
}

ol_result_t olSyncEvent(ol_event_handle_t event) {
    HELD *held = nullptr;
    TRY(object_hold(OBJECT_EVENT, event, &held));
    return result_of(yard_event_wait(held->event.native));
}

ol_result_t olWaitEvents(ol_queue_handle_t queue, ol_event_handle_t *events, size_t count) {
    HELD *waiter = nullptr;
    TRY(object_hold(OBJECT_QUEUE, queue, &waiter));
    REQUIRE_POINTER(events, "the list of events");
    // A list with a bad event leaves the queue as it was.
    for (size_t index = 0; index < count; index++) {
        HELD *held = nullptr;
        TRY(object_hold(OBJECT_EVENT, events[index], &held));
    }
    for (size_t index = 0; index < count; index++) {
        HELD *held = nullptr;
        TRY(object_hold(OBJECT_EVENT, events[index], &held));
        if (held->event.queue != queue) {
            TRY(result_of(yard_queue_await(waiter->queue, held->event.native)));
        }
    }
    return OL_SUCCESS;
}

static ol_result_t describe_event(ol_event_handle_t event, ol_event_info_t property, answer to) {
    HELD *held = nullptr;
    TRY(object_hold(OBJECT_EVENT, event, &held));
    switch (property) {
    case OL_EVENT_INFO_QUEUE:
        return ANSWER(to, ol_queue_handle_t, held->event.queue);
    case OL_EVENT_INFO_IS_COMPLETE:
        return answer_completion(to, yard_event_query(held->event.native));
    default:
        REFUSE(INVALID_ENUMERATION, "events have no such property");
    }
}

ol_result_t olGetEventInfo(ol_event_handle_t event, ol_event_info_t property, size_t size, void *value) {
    return describe_event(event, property, answer_to(value, size));
}

ol_result_t olGetEventInfoSize(ol_event_handle_t event, ol_event_info_t property, size_t *size) {
    return describe_event(event, property, answer_size_to(size));
}
