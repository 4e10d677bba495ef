// The inside of a queue, which its events share.
#pragma once

#include <stdatomic.h>

#include "base/list.h"
#include "common/spares.h"
#include "cpu.h"

constexpr int CPU_MESSAGE_CAPACITY = 256;

struct yard_backend_queue {
    const yard_backend_host *host;
    /// Counts of operations. A position in the queue is a value of `submitted`.
    _Atomic uint64_t submitted, completed;
    /// The positions of the failure that is kept, and of the last one that a wait for the queue reported.
    _Atomic uint64_t failed_at, reported_at;
    atomic_uint sleeping_waiters;
    atomic_size_t references; ///< One for the queue's owner, and one for each event.
    spares spare_events;

    lock guard; ///< Of what follows.
    condition work_arrived, work_completed;
    list pending, spare_operations;
    size_t spare_operation_count;
    bool started, sleeping, stopping;
    pthread_t thread;
    yard_status failure;
    char message[CPU_MESSAGE_CAPACITY];
};

struct yard_backend_event {
    yard_backend_queue *queue;
    uint64_t position;
    uint64_t reported_at; ///< The queue's, when it was recorded.
    uint64_t nanoseconds;
    atomic_uint references; ///< One for the event's owner, and one for each operation that uses it.
};

/// Whether the work up to `position` is complete, which it always is if `block` is set.
bool cpu_queue_reach(yard_backend_queue *queue, uint64_t position, bool block);

/// Gives a failure of the work after `since` and up to `position`. With `reports`, it moves `reported_at`.
yard_status cpu_queue_failure(yard_backend_queue *queue, uint64_t since, uint64_t position, bool reports);

void cpu_queue_unreference(yard_backend_queue *queue);
