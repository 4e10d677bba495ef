// Queues, and what their submissions share.
//
// Locks are taken in this order: a queue's `order`, the driver's, a kernel's, the device's `external_guard`,
// and then any other.
#pragma once

#include "attendant.h"
#include "memory.h"

constexpr size_t SNAPSHOT_CAPACITY = 256 << 10;

struct yard_backend_queue {
    yard_backend_device *device;
    cl_command_queue native;
    attendant attendant;
    spares spare_events;
    atomic_size_t references; ///< The core's, and one for each event.
    atomic_bool is_shared;    ///< Others may submit to `native`.

    /// Keeps the commands of one submission together, and guards the fields below. Nobody waits for work with
    /// it held: that work may end only after another thread's submission.
    pthread_mutex_t order;
    cl_event tail; ///< The latest marker or `ending`, or null if there is none to wait for.
    bool has_work_after_tail;
    bool has_work_after_wait; ///< Something was submitted since anybody last waited for the queue.
    cl_command_queue clock;   ///< Takes the timestamps of timed events. Created on first use.
    cl_mem dial;              ///< What `clock` writes to, likewise.
    memory *acquired;         ///< The external memory of the submission in progress.
    cl_event ending;          ///< That submission may put its last command's event here, to spare a marker.
    size_t snapshot_bytes;    ///< Back at 0 when an upload finds that nothing is pending.
    char snapshots[SNAPSHOT_CAPACITY]; ///< Small uploads' sources, until the driver has read them.
};

yard_status queue_create(yard_backend_device *device, yard_backend_queue **out);
yard_status queue_adopt(yard_backend_device *device, void *native, yard_backend_queue **out);
void *queue_expose(yard_backend_queue *queue);
void queue_destroy(yard_backend_queue *queue);

/// Drops a reference. The last one frees what events need of a destroyed queue.
void queue_release(yard_backend_queue *queue);

/// Takes over the event of a flushed command that is last in the queue. Only with `order` and the driver
/// held.
void queue_set_tail(yard_backend_queue *queue, cl_event tail);
