// Settling stamps, with events that are recorded only when someone asks.
#include "device/timeline.h"

#include "device/queue.h"

/// A queue keeps this many pending markers, and beyond them only those that precede a stall.
constexpr size_t MARKERS_KEPT = 32;

static yard_event *marker_of(list *link) {
    return CONTAINER_OF(link, yard_event, in_markers);
}

static void destroy_markers(list *markers) {
    LIST_EACH(link, markers) {
        yard_event_destroy(marker_of(link));
    }
}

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
        line->failed &= ~queue->bit;
        line->taken &= ~queue->bit;
    }
    line->progress++;
    lock_release(&line->guard);
    destroy_markers(&queue->markers);
}

/// The oldest marker that settles `time`, with a reference for the caller, or null.
static yard_event *find_marker(yard_queue *queue, uint64_t time) {
    yard_event *found = nullptr;
    latch_acquire(&queue->guard);
    LIST_EACH(link, &queue->markers) {
        if (marker_of(link)->point.time >= time) {
            found = marker_of(link);
            found->references++;
            break;
        }
    }
    latch_release(&queue->guard);
    return found;
}

static void drop_marker(yard_queue *queue, list *link, list *dropped) {
    list_remove(link);
    list_append(dropped, link);
    queue->marker_count--;
}

/// Keeps `marker`, and drops those that have served. If too many are pending it replaces the newest, which
/// leaves the oldest, and so the soonest, news of progress.
static void keep_marker(yard_queue *queue, yard_event *marker) {
    list *kept = &queue->markers, dropped;
    list_init(&dropped);
    marker->references++;
    latch_acquire(&queue->guard);
    while (!list_is_empty(kept) && marker_of(kept->next)->point.time <= queue->settled) {
        drop_marker(queue, kept->next, &dropped);
    }
    if (queue->marker_count >= MARKERS_KEPT && !marker_of(kept->previous)->precedes_stall) {
        drop_marker(queue, kept->previous, &dropped);
    }
    list_append(kept, &marker->in_markers);
    queue->marker_count++;
    latch_release(&queue->guard);
    destroy_markers(&dropped);
}

static yard_status add_marker(yard_queue *queue, bool precedes_stall, yard_event **out) {
    YARD_TRY(yard_event_record(queue, 0, out));
    (*out)->precedes_stall = precedes_stall;
    keep_marker(queue, *out);
    return YARD_OK;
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
    return add_marker(queue, false, out);
}

static void poll_markers(yard_queue *queue, uint64_t time) {
    bool advanced = true;
    while (advanced && queue->settled < time) {
        yard_event *oldest = find_marker(queue, queue->settled + 1);
        advanced = oldest != nullptr && event_finish(oldest, false) != YARD_NOT_READY;
        yard_event_destroy(oldest);
    }
}

yard_status timeline_mark(yard_queue *queue) {
    if (queue_is_capturing(queue)) {
        return YARD_OK;
    }
    poll_markers(queue, UINT64_MAX); // Or they would pile up in a program that never waits.
    queue->timeline->unmarked &= ~queue->own_bit;
    yard_event *marker = nullptr;
    yard_status status = add_marker(queue, true, &marker);
    if (status != YARD_OK) {
        queue->timeline->unmarked |= queue->bit;
    }
    yard_event_destroy(marker);
    return status;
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

/// Visits each queue that may still have a part of the work. The visitor runs with no lock held.
static yard_status visit_queues(const backlog *all, queue_visitor visit, yard_queue *follower) {
    timeline *line = all->line;
    uint64_t pending = backlog_pending(all), unsettled = 0;
    if (pending == 0) {
        return YARD_OK;
    }
    yard_status status = YARD_OK;
    lock_acquire(&line->guard);
    for (list *link = line->queues.next; link != &line->queues && status == YARD_OK; link = link->next) {
        yard_queue *queue = CONTAINER_OF(link, yard_queue, in_timeline);
        uint64_t time = all->times[queue->index];
        if ((queue->bit & pending) != 0 && queue->settled < time) {
            queue->visitors++;
            lock_release(&line->guard);
            status = visit(queue, time, follower);
            lock_acquire(&line->guard);
            queue->visitors--;
            condition_wake_all(&line->visit_ended);
            unsettled |= queue->settled < time ? queue->bit : 0;
        }
    }
    // Only here are all the queues that share a bit seen together.
    if (status == YARD_OK && (pending & ~unsettled) >> SHARED_QUEUE_INDEX != 0) {
        atomic_raise(&line->now, all->times[SHARED_QUEUE_INDEX] + 1);
        atomic_raise(&line->settled[SHARED_QUEUE_INDEX], all->times[SHARED_QUEUE_INDEX]);
        line->progress++;
    }
    lock_release(&line->guard);
    return status;
}

void backlog_merge(backlog *all, const backlog *more) {
    QUEUES_EACH(index, more->queues) {
        backlog_add(all, (stamp){(uint64_t)1 << index, more->times[index]});
    }
}

void backlog_poll(backlog *all) {
    visit_queues(all, poll_queue, nullptr);
    all->queues = backlog_pending(all);
}

bool backlog_wait(const backlog *all) {
    visit_queues(all, wait_for_queue, nullptr);
    return backlog_pending(all) == 0;
}

yard_status backlog_precede(const backlog *all, yard_queue *follower) {
    all->line->now++; // So that no later stamp passes for one of these.
    return visit_queues(all, follow_queue, follower);
}

bool stamp_wait(timeline *line, stamp work) {
    if (stamp_is_settled(line, work)) {
        return true;
    }
    backlog all = {.line = line};
    backlog_add(&all, work);
    return backlog_wait(&all);
}

yard_status timeline_finish(timeline *line, uint64_t queues) {
    return stamp_wait(line, stamp_now(line, queues))
               ? YARD_OK
               : yard_fail(YARD_INVALID_ARGUMENT,
                           "the memory is in use by a queue that is capturing a graph");
}
