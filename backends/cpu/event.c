// Events. One is a position in a queue, so only a timed one gives the queue's thread anything to do.
#include "base/os.h"
#include "base/status.h"
#include "queue.h"

static yard_backend_event *make_event(yard_backend_queue *queue) {
    yard_backend_event *event = spares_take(&queue->spare_events, sizeof *event);
    if (event != nullptr) {
        event->queue = queue;
        event->reported_at = queue->reported_at;
        atomic_init(&event->references, 1);
        queue->references++;
    }
    return event;
}

void cpu_event_destroy(yard_backend_event *event) {
    if (--event->references > 0) {
        return;
    }
    yard_backend_queue *queue = event->queue;
    spares_give(&queue->spare_events, event);
    cpu_queue_unreference(queue);
}

/// Queues work on an event, which the work must destroy.
static yard_status submit_with(yard_backend_queue *queue, cpu_work work, yard_backend_event *event) {
    event->references++;
    yard_status status = cpu_submit(queue, work, &event, sizeof event, nullptr, 0);
    if (status != YARD_OK) {
        event->references--;
    }
    return status;
}

static yard_status note_time(const yard_backend_host *, const void *task, const void *) {
    yard_backend_event *event = *(yard_backend_event *const *)task;
    event->nanoseconds = os_nanoseconds();
    cpu_event_destroy(event);
    return YARD_OK;
}

yard_status cpu_event_record(yard_backend_queue *queue, bool timed, yard_backend_event **out) {
    yard_backend_event *event = make_event(queue);
    if (event == nullptr) {
        return out_of_host_memory();
    }
    yard_status status = timed ? submit_with(queue, note_time, event) : YARD_OK;
    if (status != YARD_OK) {
        cpu_event_destroy(event);
        return status;
    }
    event->position = queue->submitted;
    *out = event;
    return YARD_OK;
}

static yard_status wait_for_event(const yard_backend_host *, const void *task, const void *) {
    yard_backend_event *event = *(yard_backend_event *const *)task;
    cpu_queue_reach(event->queue, event->position, true);
    cpu_event_destroy(event);
    return YARD_OK;
}

yard_status cpu_queue_await(yard_backend_queue *queue, yard_backend_event *event) {
    if (event->queue == queue || cpu_queue_reach(event->queue, event->position, false)) {
        return YARD_OK;
    }
    return submit_with(queue, wait_for_event, event);
}

yard_status cpu_event_wait(yard_backend_event *event, bool block) {
    if (!cpu_queue_reach(event->queue, event->position, block)) {
        return YARD_NOT_READY;
    }
    return cpu_queue_failure(event->queue, event->reported_at, event->position, false);
}

yard_status cpu_event_elapsed(yard_backend_event *start, yard_backend_event *end, double *seconds) {
    *seconds = (double)(int64_t)(end->nanoseconds - start->nanoseconds) / 1e9;
    return YARD_OK;
}
