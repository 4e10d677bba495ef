// Settling stamps, with events that are recorded only when someone asks.
#include "device/timeline.h"

#include <string.h>

#include "device/queue.h"

void timeline_init(timeline *line) {
    line->now = 1;
    lock_init(&line->guard);
    condition_init(&line->visit_ended);
    list_init(&line->queues);
}

void timeline_destroy(timeline *line) {
    condition_destroy(&line->visit_ended);
    lock_destroy(&line->guard);
}

void timeline_join(timeline *line, yard_queue *queue) {
    const uint64_t shared_bit = (uint64_t)1 << SHARED_QUEUE_INDEX;
    lock_acquire(&line->guard);
    queue->index = (uint8_t)__builtin_ctzll(~line->taken | shared_bit);
    queue->bit = (uint64_t)1 << queue->index;
    queue->own_bit = queue->bit & ~shared_bit;
    line->taken |= queue->own_bit;
    line->sharing += queue->own_bit == 0;
    list_append(&line->queues, &queue->in_timeline);
    lock_release(&line->guard);
}

void timeline_leave(timeline *line, yard_queue *queue) {
    lock_acquire(&line->guard);
    while (queue->visitors > 0) {
        condition_wait(&line->visit_ended, &line->guard);
    }
    list_remove(&queue->in_timeline);
    if (queue->own_bit != 0 || --line->sharing == 0) {
        atomic_raise(&line->settled[queue->index], line->now++);
        line->busy &= ~queue->bit;
        line->taken &= ~queue->bit;
    }
    line->progress++;
    lock_release(&line->guard);

    for (size_t i = 0; i < queue->marker_count; i++) {
        yard_event_destroy(queue->markers[i]);
    }
}

/// The oldest marker that settles `time`, with a reference for the caller, or null.
static yard_event *find_marker(yard_queue *queue, uint64_t time) {
    yard_event *found = nullptr;
    latch_acquire(&queue->guard);
    for (size_t i = 0; i < queue->marker_count && found == nullptr; i++) {
        if (queue->markers[i]->point.time >= time) {
            found = queue->markers[i];
            found->references++;
        }
    }
    latch_release(&queue->guard);
    return found;
}

/// Keeps `marker`, in place of one that has served. If all are pending it replaces the newest, which leaves
/// the oldest, and so the soonest, news of progress.
static void keep_marker(yard_queue *queue, yard_event *marker) {
    yard_event *dropped = nullptr;
    marker->references++;
    latch_acquire(&queue->guard);
    if (queue->marker_count == QUEUE_MARKERS) {
        dropped = queue->markers[--queue->marker_count];
        if (queue->markers[0]->point.time <= queue->settled) {
            yard_event *newest = dropped;
            dropped = queue->markers[0];
            memmove(queue->markers, queue->markers + 1, (QUEUE_MARKERS - 2) * sizeof(yard_event *));
            queue->markers[QUEUE_MARKERS - 2] = newest;
        }
    }
    queue->markers[queue->marker_count++] = marker;
    latch_release(&queue->guard);
    yard_event_destroy(dropped);
}

static yard_status get_marker(yard_queue *queue, uint64_t time, yard_event **out) {
    *out = find_marker(queue, time);
    if (*out != nullptr) {
        return YARD_OK;
    }
    if (queue_is_capturing(queue)) {
        return yard_fail(YARD_NOT_READY, "%s: cannot wait for a queue that is capturing a graph",
                         queue->device->info.id);
    }
    YARD_TRY(yard_event_record(queue, 0, out));
    keep_marker(queue, *out);
    return YARD_OK;
}

static void poll_markers(yard_queue *queue, uint64_t time) {
    bool advanced = true;
    while (advanced && queue->settled < time) {
        yard_event *oldest = find_marker(queue, queue->settled + 1);
        advanced = oldest != nullptr && event_finish(oldest, false) != YARD_NOT_READY;
        yard_event_destroy(oldest);
    }
}

typedef yard_status (*queue_visitor)(yard_queue *queue, uint64_t time, yard_queue *follower);

static yard_status poll_queue(yard_queue *queue, uint64_t time, yard_queue *) {
    poll_markers(queue, time);
    yard_event *marker;
    if (queue->settled < time && !queue_finish(queue, false) && get_marker(queue, time, &marker) == YARD_OK) {
        yard_event_destroy(marker);
    }
    return YARD_OK;
}

static yard_status wait_for_queue(yard_queue *queue, uint64_t time, yard_queue *) {
    yard_event *marker = find_marker(queue, time);
    if (marker == nullptr) {
        queue_finish(queue, true);
    } else {
        event_finish(marker, true);
        yard_event_destroy(marker);
    }
    return YARD_OK;
}

static yard_status follow_queue(yard_queue *queue, uint64_t time, yard_queue *follower) {
    if (queue == follower) {
        return YARD_OK;
    }
    yard_event *marker;
    YARD_TRY(get_marker(queue, time, &marker));
    yard_status status = yard_queue_await(follower, marker);
    yard_event_destroy(marker);
    return status;
}

/// Visits each queue that may still have a part of `work`. The visitor runs with no lock held.
static yard_status visit_queues(timeline *line, stamp work, queue_visitor visit, yard_queue *follower) {
    work = stamp_remainder(line, work);
    if (work.queues == 0) {
        return YARD_OK;
    }
    yard_status status = YARD_OK;
    uint64_t unsettled = 0;
    lock_acquire(&line->guard);
    for (list *link = line->queues.next; link != &line->queues && status == YARD_OK; link = link->next) {
        yard_queue *queue = CONTAINER_OF(link, yard_queue, in_timeline);
        if ((queue->bit & work.queues) != 0 && queue->settled < work.time) {
            queue->visitors++;
            lock_release(&line->guard);
            status = visit(queue, work.time, follower);
            lock_acquire(&line->guard);
            queue->visitors--;
            condition_wake_all(&line->visit_ended);
            unsettled |= queue->settled < work.time ? queue->bit : 0;
        }
    }
    // Only here are all the queues that share a bit seen together.
    if (status == YARD_OK && (work.queues & ~unsettled) >> SHARED_QUEUE_INDEX != 0) {
        atomic_raise(&line->now, work.time + 1);
        atomic_raise(&line->settled[SHARED_QUEUE_INDEX], work.time);
        line->progress++;
    }
    lock_release(&line->guard);
    return status;
}

bool stamp_poll(timeline *line, stamp work) {
    visit_queues(line, work, poll_queue, nullptr);
    return stamp_is_settled(line, work);
}

bool stamp_wait(timeline *line, stamp work) {
    visit_queues(line, work, wait_for_queue, nullptr);
    return stamp_is_settled(line, work);
}

yard_status timeline_finish(timeline *line, uint64_t queues) {
    return stamp_wait(line, stamp_now(line, queues))
               ? YARD_OK
               : yard_fail(YARD_INVALID_ARGUMENT,
                           "the memory is in use by a queue that is capturing a graph");
}

yard_status stamp_precede(timeline *line, stamp work, yard_queue *follower) {
    return visit_queues(line, work, follow_queue, follower);
}
