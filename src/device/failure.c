// Failures of queued work: how they stick to a queue, and who hears of them.
//
// The first wait takes a failure off its queue. Nobody knows whose work it was, so every other thread that
// has submitted since its own last wait is then owed it too.
#include <stdio.h>

#include "base/checked.h"
#include "base/status.h"
#include "device/queue.h"

constexpr uint64_t NOTHING_OWED = UINT64_MAX;

static submitter *find_this_thread(const failures *state) {
    for (size_t i = 0; i < state->submitters.count; i++) {
        if (state->submitters.items[i].thread == pthread_self()) {
            return &state->submitters.items[i];
        }
    }
    return nullptr;
}

yard_status queue_add_submitter(yard_queue *queue) {
    failures *state = &queue->failures;
    yard_status status = YARD_OK;
    latch_acquire(&queue->guard);
    if (find_this_thread(state) == nullptr) {
        status = VECTOR_PUSH(&state->submitters, (submitter){pthread_self(), NOTHING_OWED});
    }
    if (status == YARD_OK) {
        SET_RELAXED(state->a_submitter, pthread_self());
    }
    latch_release(&queue->guard);
    return status;
}

void queue_stick_failure(yard_queue *queue, yard_status status, uint64_t after) {
    failures *state = &queue->failures;
    latch_acquire(&queue->guard);
    if (!state->is_stuck) {
        state->stuck.status = status;
        state->stuck.after = after;
        snprintf(state->stuck.message, sizeof state->stuck.message, "%s", yard_error_message());
        state->is_stuck = true;
        queue->timeline->failed |= queue->bit;
    }
    latch_release(&queue->guard);
}

static yard_status report(const failures *state, const submitter *self, uint64_t count) {
    const work_failure *heard = self != nullptr && self->owed_after < count     ? &state->taken
                                : state->is_stuck && state->stuck.after < count ? &state->stuck
                                                                                : nullptr;
    return heard == nullptr ? YARD_OK : yard_fail(heard->status, "%s", heard->message);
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
        SET_RELAXED(state->a_submitter, state->submitters.count == 0 ? 0 : all[0].thread);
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
