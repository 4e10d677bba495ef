// A device's queues that no handle names.
//
// Destroying a queue may not wait for its work, and making one is costly. So destroyed queues are kept here
// until they are idle, and then used again: by olCreateQueue(), and for the calls that take no queue.
#pragma once

#include <pthread.h>

#include "memyard/queue.h"
#include "results.h"

/// Each holds a driver's stream or a thread.
constexpr size_t MAX_IDLE_QUEUES = 32;

typedef struct spare_queues {
    pthread_mutex_t lock;
    yard_queue *idle[MAX_IDLE_QUEUES];
    size_t idle_count;
    struct busy_queue *busy;
} spare_queues;

#define SPARE_QUEUES_INITIALIZER {.lock = PTHREAD_MUTEX_INITIALIZER}

/// Gives an idle queue of `device`, which is new if there is no spare one.
ol_result_t spare_queues_take(spare_queues *spares, yard_device *device, yard_queue **out);

/// Takes over a queue, whose work may be pending. Returns the failure of work that has ended.
///
/// A queue that has failed is not used again, since it may owe that failure to other threads.
ol_result_t spare_queues_put(spare_queues *spares, yard_queue *queue, bool has_failed);

/// Waits for a taken queue and puts it back. `submitted` is what submitting its work returned.
ol_result_t spare_queues_finish(spare_queues *spares, yard_queue *queue, ol_result_t submitted);

/// Waits for all the queues and destroys them. Returns the first failure of their work.
ol_result_t spare_queues_clear(spare_queues *spares);
