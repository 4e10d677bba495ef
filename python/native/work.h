// Copies and fills, and the arrays that they keep alive while they are pending.
#pragma once

#include "buffer.h"

typedef struct queued_work queued_work;
struct queued_work {
    queued_work *next;
    event_object *done;
    size_t count;
    buffer_object *arrays[]; ///< Held. A copy has targets and sources in turn.
};

/// Puts what a piece of work does in a queue. It runs without the GIL.
typedef yard_status (*work_submitter)(yard_queue *queue, const queued_work *work, const void *context);

/// Has room for `capacity` arrays.
queued_work *work_begin(size_t capacity);
bool work_add_target(queued_work *work, PyObject *array);
bool work_add_source(queued_work *work, PyObject *array);
bool work_touches_pageable_memory(const queued_work *work);

/// Takes over the work and runs it after earlier work on its arrays. Returns its event, or, if `queue` is
/// null, waits for it and returns None.
PyObject *work_run(queued_work *work, queue_object *queue, work_submitter submit, const void *context);

void work_set_done(queued_work *work, event_object *done);
void work_end(queued_work *work);

bool copy_now(PyObject *target, PyObject *source);

/// Methods of a queue.
PyObject *queue_copy(queue_object *queue, PyObject *const *values, Py_ssize_t count, PyObject *keywords);
PyObject *queue_copy_many(queue_object *queue, PyObject *pairs);
PyObject *queue_fill(queue_object *queue, PyObject *const *values, Py_ssize_t count, PyObject *keywords);
