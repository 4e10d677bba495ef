// Queues, events and host calls, as the layers below see them.
#pragma once

#include "device/failure.h"

/// A place in a queue's order.
typedef struct queue_point {
    uint64_t count; ///< Of our submissions before it.
    uint64_t time;  ///< The latest time whose stamps it settles.
} queue_point;

struct yard_queue {
    yard_device *device;
    timeline *timeline;
    yard_backend_queue *native;
    uint64_t bit;
    uint64_t own_bit; ///< 0 if `bit` is shared.
    uint8_t index;    ///< Of the bit.
    bool caller_tracks_capture;
    atomic_bool exposed; ///< Others may submit to it without our count moving.

    _Atomic uint64_t submitted, completed, settled;
    atomic_size_t stalls_pending;   ///< Host functions that might never end.
    _Atomic uint64_t stalled_until; ///< The count after the last wait for work that might never end.
    /// The count after the last copy by a host function, or wait for one.
    _Atomic uint64_t host_copies_until;

    latch guard;
    failures failures;
    list markers; ///< The timeline's events, oldest first.
    size_t marker_count;
    lock asking; ///< Over asking the driver about the queue, and noting the answer.

    atomic_size_t references; ///< The user's, and one for each event.
    size_t visitors;          ///< Under the timeline's lock.
    list in_timeline, in_spares;
    atomic_bool is_spare;
    const yard_queue *borrower; ///< If it is a spare: the queue for which it last worked, or null.
};

struct yard_event {
    yard_queue *queue;
    yard_backend_event *native;
    queue_point point;
    bool timed;
    bool may_stall; ///< It comes after work that might never end.
    bool follows_host_copy;
    bool precedes_stall; ///< A marker that no later one can stand in for.
    atomic_bool succeeded;
    atomic_size_t references;
    list in_markers;
};

typedef enum call_kind {
    CALL_USER,  ///< It might never end, and CUDA holds back the device's other host functions meanwhile.
    CALL_AWAIT, ///< It waits for another device, and holds back only its own queue.
    CALL_COPY,  ///< It ends by itself.
} call_kind;

typedef struct host_call {
    yard_queue *queue;
    call_kind kind;
    yard_host_function function;
    void *context;
    uint64_t after; ///< The queue's count before it.
} host_call;

/// What every public call on a queue starts with.
#define REQUIRE_QUEUE(queue)                                                                                 \
    do {                                                                                                     \
        REQUIRE(queue);                                                                                      \
        YARD_TRY(runtime_check((queue)->device->runtime));                                                   \
    } while (0)

/// Comes before each submission, so that this thread hears if the work fails.
static inline yard_status queue_enlist(yard_queue *queue) {
    return RELAXED(queue->failures.a_submitter) == thread_serial ? YARD_OK : queue_add_submitter(queue);
}

/// Comes before work that might never end, so that nobody has to wait for that to get freed memory.
static inline yard_status queue_mark_frees(yard_queue *queue) {
    return (RELAXED(queue->timeline->unmarked) & queue->bit) == 0 ? YARD_OK : timeline_mark(queue);
}

/// Counts a submission, and passes on the backend's result of it.
yard_status queue_submitted(yard_queue *queue, yard_status status);

/// The point after all that has been submitted. Take it before asking the driver about the queue.
queue_point queue_point_now(yard_queue *queue);

/// Notes that the work up to `point` is complete.
void queue_reached(yard_queue *queue, queue_point point);

/// Whether the queue is known to have nothing pending. This asks no driver.
static inline bool queue_is_idle(const yard_queue *queue) {
    return !queue->exposed && queue->completed == queue->submitted;
}

/// Whether a host function may have yet to write ordinary memory.
static inline bool queue_copies_on_host(const yard_queue *queue) {
    return queue->host_copies_until > queue->completed;
}

/// Whether pending work might not end by itself, as far as is known without asking the driver.
static inline bool queue_may_stall(const yard_queue *queue) {
    return queue->exposed || queue->stalls_pending > 0 || queue->stalled_until > queue->completed ||
           (queue_copies_on_host(queue) && queue->device->user_calls_pending > 0);
}

static inline bool queue_is_capturing(const yard_queue *queue) {
    const yard_backend_natives *natives = &queue->device->natives;
    return queue->exposed && natives->is_capturing != nullptr && natives->is_capturing(queue->native);
}

/// Returns whether the work submitted so far has ended. A failure sticks to the queue.
bool queue_finish(yard_queue *queue, bool block);

/// Whether the host can wait for the queue with no risk of waiting for itself.
static inline bool queue_can_drain(yard_queue *queue) {
    return !queue_may_stall(queue) || (queue->stalls_pending == 0 && queue_finish(queue, false));
}

/// Drops a reference.
void queue_release(yard_queue *queue);

/// Lends a queue for work that has none of the caller's. It may be handed back while still busy.
///
/// It is idle, or busy only with work for `borrower`, which may be null.
yard_status queue_borrow(yard_device *device, const yard_queue *borrower, yard_queue **out);
void queue_hand_back(yard_queue *queue);

yard_status queue_call(yard_queue *queue, yard_host_function function, void *context, call_kind kind);

/// The backend's result of waiting for the event, or of asking about it.
yard_status event_finish(yard_event *event, bool block);
