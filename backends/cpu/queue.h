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
    _Atomic uint64_t failed_at; ///< The position of the first failure that is not yet reported, or 0.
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
    uint64_t nanoseconds;
    atomic_uint references; ///< One for the event's owner, and one for each operation that uses it.
};

/// Whether the work up to `position` is complete, which it always is if `block` is set.
bool cpu_queue_reach(yard_backend_queue *queue, uint64_t position, bool block);

/// Gives the failure of the work up to `position`. If `forget` is set, nobody will get it again.
yard_status cpu_queue_failure(yard_backend_queue *queue, uint64_t position, bool forget);

void cpu_queue_unreference(yard_backend_queue *queue);
