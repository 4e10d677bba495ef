// Failures of queued work: how they stick to a queue, and who hears of them.
//
// The first wait takes a failure off its queue. Nobody knows whose work it was, so every other thread that
// has submitted since its own last wait is then owed it too.
#pragma once

#include "device/runtime.h"

typedef struct work_failure {
    yard_status status;
    uint64_t after; ///< The queue's count before the work that failed.
    char message[512];
} work_failure;

/// A thread that has submitted to a queue since it last waited for it.
typedef struct submitter {
    uint64_t serial;
    pthread_t thread;    ///< A new thread with the same one takes this entry over, which bounds their number.
    uint64_t owed_after; ///< The `after` of the first failure that others have taken meanwhile.
} submitter;

/// Under the queue's latch.
typedef struct failures {
    atomic_bool is_stuck;
    _Atomic uint64_t a_submitter; ///< The serial of one, or 0 if there is none.
    VECTOR(submitter) submitters;
    work_failure stuck, taken;
} failures;

/// Never 0, and unlike a pthread_t never that of an ended submitter.
[[gnu::visibility("hidden")]] extern thread_local uint64_t thread_serial;

yard_status queue_add_submitter(yard_queue *queue);

/// Sticks this thread's message to the queue, unless an earlier failure is still unreported.
void queue_stick_failure(yard_queue *queue, yard_status status, uint64_t after);

/// The same for what the driver said of an event, unless the queue has heard of that work already.
void event_stick_failure(const yard_event *event, yard_status status);

/// Returns a failure from before `count` that this thread has yet to hear of from queue_take_failure().
yard_status queue_failure_before(yard_queue *queue, uint64_t count);

/// The same, for all the work of any of `queues`.
yard_status failure_among(timeline *line, uint64_t queues);

/// The result of a wait for the whole queue.
yard_status queue_take_failure(yard_queue *queue);

/// Readies a spare queue for its next borrower, unless an event of the last one may have yet to report its
/// failure.
bool queue_shed_failure(yard_queue *spare);
