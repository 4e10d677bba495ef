// Sticking failures to queues, and reporting them to each thread that they concern.
#include "device/failure.h"

#include <stdio.h>

#include "base/checked.h"
#include "base/status.h"
#include "device/queue.h"

constexpr uint64_t NOTHING_OWED = UINT64_MAX;
constexpr uint64_t NEVER_SUBMITTED = UINT64_MAX;

thread_local uint64_t thread_serial = NEVER_SUBMITTED;

static submitter *find_this_thread(const failures *state) {
    for (size_t i = 0; i < state->submitters.count; i++) {
        if (state->submitters.items[i].serial == thread_serial) {
            return &state->submitters.items[i];
        }
    }
    return nullptr;
}

static yard_status add_this_thread(failures *state) {
    submitter self = {thread_serial, pthread_self(), NOTHING_OWED};
    for (size_t i = 0; i < state->submitters.count; i++) {
        if (state->submitters.items[i].thread == self.thread) {
            state->submitters.items[i] = self;
            return YARD_OK;
        }
    }
    return VECTOR_PUSH(&state->submitters, self);
}

yard_status queue_add_submitter(yard_queue *queue) {
    static _Atomic uint64_t last_serial;
    if (thread_serial == NEVER_SUBMITTED) {
        thread_serial = ++last_serial;
    }
    failures *state = &queue->failures;
    latch_acquire(&queue->guard);
    yard_status status = find_this_thread(state) == nullptr ? add_this_thread(state) : YARD_OK;
    if (status == YARD_OK) {
        SET_RELAXED(state->a_submitter, thread_serial);
    }
    latch_release(&queue->guard);
    return status;
}

static void stick(yard_queue *queue, yard_status status, uint64_t after) {
    failures *state = &queue->failures;
    if (!state->is_stuck) {
        state->stuck.status = status;
        state->stuck.after = after;
        snprintf(state->stuck.message, sizeof state->stuck.message, "%s", yard_error_message());
        state->is_stuck = true;
        queue->timeline->failed |= queue->bit;
    }
}

void queue_stick_failure(yard_queue *queue, yard_status status, uint64_t after) {
    latch_acquire(&queue->guard);
    stick(queue, status, after);
    latch_release(&queue->guard);
}

void event_stick_failure(const yard_event *event, yard_status status) {
    yard_queue *queue = event->queue;
    latch_acquire(&queue->guard);
    if (queue->settled < event->point.time) {
        stick(queue, status, queue->completed);
    }
    latch_release(&queue->guard);
}

static yard_status report(const failures *state, const submitter *self, uint64_t count) {
    bool is_owed = self != nullptr && self->owed_after < count;
    if (!is_owed && !(state->is_stuck && state->stuck.after < count)) {
        return YARD_OK;
    }
    const work_failure *heard = is_owed ? &state->taken : &state->stuck;
    return yard_fail(heard->status, "%s", heard->message);
}

static bool has_nothing_to_report(const failures *state) {
    return !state->is_stuck && state->a_submitter == 0;
}

yard_status queue_failure_before(yard_queue *queue, uint64_t count) {
    const failures *state = &queue->failures;
    if (has_nothing_to_report(state)) {
        return YARD_OK;
    }
    latch_acquire(&queue->guard);
    yard_status status = report(state, find_this_thread(state), count);
    latch_release(&queue->guard);
    return status;
}

yard_status failure_among(timeline *line, uint64_t queues) {
    if ((line->failed & queues) == 0) {
        return YARD_OK;
    }
    yard_status status = YARD_OK;
    lock_acquire(&line->guard);
    LIST_EACH(link, &line->queues) {
        yard_queue *queue = CONTAINER_OF(link, yard_queue, in_timeline);
        // A spare's failure goes to its borrower.
        if (status == YARD_OK && (queue->bit & queues) != 0 && !queue->is_spare) {
            status = queue_failure_before(queue, UINT64_MAX);
        }
    }
    lock_release(&line->guard);
    return status;
}

yard_status queue_take_failure(yard_queue *queue) {
    failures *state = &queue->failures;
    if (has_nothing_to_report(state)) {
        return YARD_OK;
    }
    latch_acquire(&queue->guard);
    submitter *all = state->submitters.items, *self = find_this_thread(state);
    yard_status status = report(state, self, UINT64_MAX);
    if (self != nullptr) {
        *self = all[--state->submitters.count];
        SET_RELAXED(state->a_submitter, state->submitters.count == 0 ? 0 : all[0].serial);
    }
    if (state->is_stuck) {
        state->taken = state->stuck;
        state->is_stuck = false;
        for (size_t i = 0; i < state->submitters.count; i++) {
            all[i].owed_after = MIN(all[i].owed_after, state->taken.after);
        }
    }
    latch_release(&queue->guard);
    return status;
}

bool queue_shed_failure(yard_queue *spare) {
    failures *state = &spare->failures;
    latch_acquire(&spare->guard);
    bool has_only_markers = spare->references == 1 + spare->marker_count;
    bool sheds = !state->is_stuck || (queue_is_idle(spare) && has_only_markers);
    if (sheds) {
        state->is_stuck = false;
        state->submitters.count = 0;
        SET_RELAXED(state->a_submitter, 0);
    }
    latch_release(&spare->guard);
    return sheds;
}
