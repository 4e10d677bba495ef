// memyard.Queue and memyard.Event.
#pragma once

#include "native.h"

typedef struct event_object {
    PyObject base;
    yard_event *handle;
    unsigned epoch;
} event_object;

typedef struct queue_object {
    PyObject base;
    yard_queue *handle; ///< Null once it is closed and nothing holds it.
    yard_device *device;
    PyObject *native_owner; ///< Keeps an adopted stream alive.
    struct queued_work *oldest, *newest;
    struct queue_object *next_of_role;
    Py_ssize_t holds;
    unsigned epoch;
    bool is_closed;
} queue_object;

extern PyTypeObject *queue_type;

/// Keeps the handle valid, even if another thread closes the queue, until queue_release().
bool queue_hold(queue_object *queue);
void queue_release(queue_object *queue);

typedef enum queue_role {
    /// Runs blocking copies. Nobody else gets its stream, so the library knows all the work in it.
    QUEUE_FOR_COPIES,
    /// Its stream is made to wait for the work of DLPack's producers.
    QUEUE_FOR_HANDOVER,
    QUEUE_ROLES,
} queue_role;

/// A queue that the extension keeps for itself. The reference is borrowed, and stays valid.
queue_object *queue_of_device(yard_device *device, queue_role role);

/// It takes a queue that is held. It keeps the GIL, so no other thread gives an array an event meanwhile.
event_object *queue_record(queue_object *queue, unsigned flags);

/// Takes over the work that was just submitted, and ends it when it is complete. Returns its event.
event_object *queue_track(queue_object *queue, struct queued_work *work);

bool event_wait(event_object *event);
