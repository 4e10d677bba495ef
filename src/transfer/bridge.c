// Copies that involve another device: a queue of that device does its share, in step with the caller's.
#include <stdio.h>

#include "base/status.h"
#include "transfer/transfer.h"

constexpr size_t BOUNCE_CHUNK = 8 * MIB;
constexpr size_t BOUNCE_SLOTS = 2;

typedef struct bridge {
    yard_queue *caller;
    yard_queue *queues[SIDES]; ///< The one that reads the source, and the one that writes the target.
    bool blocking;             ///< The host does the waiting, which is quicker where it is safe.
} bridge;

static yard_status follow_event(const bridge *state, yard_queue *follower, yard_event *event) {
    if (!state->blocking) {
        return yard_queue_await(follower, event);
    }
    if (event->queue != state->caller) {
        return yard_event_wait(event);
    }
    // A failure in the caller's queue is for its next wait, and no reason to refuse this copy.
    event_finish(event, true);
    return YARD_OK;
}

static yard_status follow_queue(const bridge *state, yard_queue *follower, yard_queue *leader) {
    if (follower == leader) {
        return YARD_OK;
    }
    yard_event *event;
    YARD_TRY(yard_event_record(leader, 0, &event));
    yard_status status = follow_event(state, follower, event);
    yard_event_destroy(event);
    return status;
}

/// Submits each rectangle of a part as a transfer of its own, to be staged if the queue's device needs that.
static yard_status part_submit(yard_queue *queue, const part *piece) {
    shape_walk walk;
    rectangle area;
    for (shape_walk_start(&walk, &piece->whole->shape, piece->begin, piece->size);
         shape_walk_next(&walk, &area);) {
        transfer work = {.shape = {.size = area.width * area.rows,
                                   .row = area.width,
                                   .rank = area.rows > 1,
                                   .extents = {area.rows}}};
        for (side end = TO; end < SIDES; end++) {
            work.ends[end] = piece->whole->ends[end];
            work.ends[end].address =
                address_shift(work.ends[end].address, piece->shifts[end] + area.offsets[end]);
            work.shape.strides[end][0] = area.pitches[end];
        }
        YARD_TRY(transfer_submit(queue, &work));
    }
    return YARD_OK;
}

static yard_status relay_chunk(const bridge *state, const transfer legs[SIDES], size_t index,
                               yard_event **emptied) {
    size_t begin = index * BOUNCE_CHUNK;
    ptrdiff_t shift = -(ptrdiff_t)((index - index % BOUNCE_SLOTS) * BOUNCE_CHUNK);
    size_t size = MIN(BOUNCE_CHUNK, legs[TO].shape.size - begin);
    if (*emptied != nullptr) {
        YARD_TRY(follow_event(state, state->queues[FROM], *emptied));
        yard_event_destroy(*emptied);
        *emptied = nullptr;
    }
    YARD_TRY(part_submit(state->queues[FROM],
                         &(part){.whole = &legs[FROM], .begin = begin, .size = size, .shifts[TO] = shift}));
    YARD_TRY(follow_queue(state, state->queues[TO], state->queues[FROM]));
    YARD_TRY(part_submit(state->queues[TO],
                         &(part){.whole = &legs[TO], .begin = begin, .size = size, .shifts[FROM] = shift}));
    return yard_event_record(state->queues[TO], 0, emptied);
}

/// One device downloads a chunk while the other uploads the one before.
static yard_status relay(const bridge *state, const transfer *work) {
    yard_span bounce;
    yard_queue *writer = state->queues[TO];
    YARD_TRY(
        staging_alloc(writer, MIN(work->shape.size, BOUNCE_SLOTS * BOUNCE_CHUNK), !state->blocking, &bounce));
    transfer legs[SIDES];
    transfer_split(work, &bounce, &legs[FROM], &legs[TO]);
    yard_event *emptied[BOUNCE_SLOTS] = {};
    // Memory that was allocated in the writer's order is the reader's only after the writer's earlier work.
    yard_status status = state->blocking ? YARD_OK : follow_queue(state, state->queues[FROM], writer);
    for (size_t i = 0; status == YARD_OK && i < divide_up(work->shape.size, BOUNCE_CHUNK); i++) {
        status = relay_chunk(state, legs, i, &emptied[i % BOUNCE_SLOTS]);
    }
    for (size_t i = 0; i < BOUNCE_SLOTS; i++) {
        yard_event_destroy(emptied[i]);
    }
    // The writer has waited for all that the reader did, unless something failed.
    if (status == YARD_OK) {
        bounce.region->users = writer->bit;
    }
    yard_free(writer, bounce);
    return status;
}

static yard_status cross(const bridge *state, transfer *work) {
    yard_queue *reader = state->queues[FROM], *writer = state->queues[TO];
    YARD_TRY(follow_queue(state, state->queues[FROM], state->caller));
    YARD_TRY(writer == reader ? YARD_OK : follow_queue(state, writer, state->caller));
    YARD_TRY(writer == reader ? transfer_submit(writer, work) : relay(state, work));
    return follow_queue(state, state->caller, writer);
}

/// The device that copies this end. An end on the host goes with the other one, which is then remote.
static yard_device *owner_of(const transfer *work, side end, yard_device *local) {
    if (endpoint_reach(&work->ends[end], local) == REACH_DEVICE) {
        return local;
    }
    side other = end == TO ? FROM : TO;
    return work->ends[endpoint_reach(&work->ends[end], local) == REACH_REMOTE ? end : other].region->device;
}

/// After a failure, the borrowed queue may still have work on the caller's memory. Once the caller has waited
/// for its own queue it will let go of that memory, so the work must end before such a wait does.
static void rein_in(const bridge *state, yard_queue *borrowed, yard_status failure) {
    char cause[MESSAGE_CAPACITY];
    snprintf(cause, sizeof cause, "%s", yard_error_message());
    if (state->blocking || follow_queue(state, state->caller, borrowed) != YARD_OK) {
        queue_finish(borrowed, true);
    }
    yard_fail(failure, "%s", cause);
}

static void hand_back(const bridge *state, yard_queue *borrowed, const transfer *work, yard_status status) {
    if (status == YARD_OK) {
        transfer_unmark(work, borrowed); // The caller's queue comes after it, and is marked.
    } else {
        rein_in(state, borrowed, status);
    }
    queue_hand_back(borrowed);
}

yard_status bridge_submit(yard_queue *queue, transfer *work) {
    yard_device *owners[SIDES];
    for (side end = TO; end < SIDES; end++) {
        owners[end] = owner_of(work, end, queue->device);
        // What the caller's driver knows of a raw host pointer means nothing to another.
        if (work->ends[end].region == nullptr && work->ends[end].address.kind == YARD_MEMORY_HOST) {
            work->ends[end].address.kind = YARD_MEMORY_ORDINARY;
        }
    }

    bridge state = {queue, {queue, queue}, queue_can_drain(queue)};
    yard_status status =
        owners[TO] == queue->device ? YARD_OK : queue_borrow(owners[TO], queue, &state.queues[TO]);
    if (owners[FROM] == owners[TO]) {
        state.queues[FROM] = state.queues[TO];
    } else if (status == YARD_OK && owners[FROM] != queue->device) {
        status = queue_borrow(owners[FROM], queue, &state.queues[FROM]);
    }
    status = status == YARD_OK ? cross(&state, work) : status;
    if (state.queues[TO] != queue) {
        hand_back(&state, state.queues[TO], work, status);
    }
    if (state.queues[FROM] != queue && state.queues[FROM] != state.queues[TO]) {
        hand_back(&state, state.queues[FROM], work, status);
    }
    return status;
}
