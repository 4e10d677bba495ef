// Queues, events and host functions.
//
// Work in a queue happens in the order in which it was submitted, whatever memory it touches. A failure of
// queued work sticks to the queue until yard_queue_wait() reports it.
#ifndef MEMYARD_QUEUE_H
#define MEMYARD_QUEUE_H

#include "memyard/device.h"

typedef struct yard_queue yard_queue;

/// One point in a queue's order. It may outlive the queue.
typedef struct yard_event yard_event;

YARD_API yard_status yard_queue_create(yard_device *device, yard_queue **out);

typedef enum yard_adopt_flags {
    /// The caller allocates only from stable pools while the stream captures a CUDA graph, so allocation
    /// need not ask the driver each time.
    YARD_ADOPT_CALLER_TRACKS_CAPTURE = 1 << 0,
} yard_adopt_flags;

/// Makes a queue of the driver's own: a `CUstream` (NULL is the legacy stream) or an in-order
/// `cl_command_queue`. Others may go on submitting to it. It stays theirs, and must outlive the queue.
YARD_API yard_status yard_queue_adopt(yard_device *device, void *native, unsigned flags, yard_queue **out);

/// Gives the driver's queue, on which the caller may submit work from now on.
YARD_API yard_status yard_queue_native(yard_queue *queue, void **out);

/// Waits for the queue's work and destroys the queue, even if the result is that work's failure.
/// NULL is ignored.
YARD_API yard_status yard_queue_destroy(yard_queue *queue);

YARD_API yard_device *yard_queue_device(const yard_queue *queue);

/// Blocks until all work submitted so far is complete. Returns its first failure, once.
///
/// If threads share the queue, the first to wait gets the failure, and so does each of the others that has
/// submitted since its own last wait.
YARD_API yard_status yard_queue_wait(yard_queue *queue);

/// Returns YARD_NOT_READY, and sets no message, while work is pending. Else it is yard_queue_wait().
YARD_API yard_status yard_queue_query(yard_queue *queue);

/// To fail, return yard_fail(...).
typedef yard_status (*yard_host_function)(void *context);

/// Has `function` called once, on another thread, in queue order. Later work waits for it to return.
///
/// It must not call the driver, or any function here that takes a device, queue, event, pool or span. While
/// it blocks, CUDA holds back the host functions of the device's other queues too.
YARD_API yard_status yard_queue_call(yard_queue *queue, yard_host_function function, void *context);

/// Makes the queue's later work wait for `event`, which may be from any device. The host does not block.
YARD_API yard_status yard_queue_await(yard_queue *queue, yard_event *event);

typedef enum yard_event_flags {
    YARD_EVENT_TIMED = 1 << 0, ///< For yard_event_elapsed().
} yard_event_flags;

/// Makes an event that completes when the work submitted so far has. Release it with yard_event_destroy().
YARD_API yard_status yard_event_record(yard_queue *queue, unsigned flags, yard_event **out);

/// Blocks until the event is complete. Returns a failure of the work before it, at least until
/// yard_queue_wait() has reported that to this thread.
YARD_API yard_status yard_event_wait(yard_event *event);

/// Returns YARD_NOT_READY, and sets no message, while the event is pending. Else it is yard_event_wait().
YARD_API yard_status yard_event_query(yard_event *event);

/// Waits for two timed events of one device, and gives the time from `start` to `end`.
YARD_API yard_status yard_event_elapsed(yard_event *start, yard_event *end, double *seconds);

/// The event may still be pending, and queues may be waiting for it. NULL is ignored.
YARD_API void yard_event_destroy(yard_event *event);

#endif
