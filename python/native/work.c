// Orders a piece of work after the earlier work on its arrays, and picks the queue for it.
#include "work.h"

/// Goes up whenever arrays get a new pending event.
static uint64_t tracked_count;

queued_work *work_begin(size_t capacity) {
    queued_work *work = PyMem_Calloc(1, sizeof *work + capacity * sizeof *work->arrays);
    if (work == nullptr) {
        PyErr_NoMemory();
    }
    return work;
}

void work_end(queued_work *work) {
    for (size_t i = 0; i < work->count; i++) {
        buffer_release(work->arrays[i]);
    }
    Py_XDECREF((PyObject *)work->done);
    PyMem_Free(work);
}

void work_set_done(queued_work *work, event_object *done) {
    tracked_count++;
    work->done = (event_object *)Py_NewRef(&done->base);
    for (size_t i = 0; i < work->count; i++) {
        buffer_set_pending(work->arrays[i], done);
    }
}

static const buffer_object *add_array(queued_work *work, PyObject *array, array_use use) {
    buffer_object *buffer = buffer_hold_view(array, use);
    if (buffer != nullptr) {
        work->arrays[work->count++] = buffer;
    }
    return buffer;
}

bool work_add_target(queued_work *work, PyObject *array) {
    const buffer_object *target = add_array(work, array, USE_TO_WRITE);
    if (target == nullptr) {
        return false;
    }
    if (target->is_read_only) {
        return refuse(PyExc_ValueError, "the target is read-only");
    }
    const array_layout *layout = &target->layout;
    for (int i = 0; i < layout->rank; i++) {
        if (layout->shape[i] > 1 && layout->strides[i] == 0 && layout_bytes(layout) > 0) {
            return refuse(PyExc_ValueError, "the target repeats one element along dimension %d", i);
        }
    }
    return true;
}

bool work_add_source(queued_work *work, PyObject *array) {
    return add_array(work, array, USE_TO_READ) != nullptr;
}

static queue_object *default_queue(const queued_work *work) {
    for (size_t i = 0; i < work->count; i++) {
        if (!work->arrays[i]->host_accessible || work->arrays[i]->kind == YARD_MEMORY_MANAGED) {
            return queue_of_device(work->arrays[i]->device, QUEUE_FOR_COPIES);
        }
    }
    yard_device *cpu;
    return find_cpu(&cpu) ? queue_of_device(cpu, QUEUE_FOR_COPIES) : nullptr;
}

// A NumPy array over our pinned memory comes in as ordinary, but the runtime knows its address.
bool work_touches_pageable_memory(const queued_work *work) {
    for (size_t i = 0; i < work->count; i++) {
        const buffer_object *array = work->arrays[i];
        yard_allocation allocation;
        if (array->kind == YARD_MEMORY_ORDINARY &&
            yard_pointer_lookup(yard_device_runtime(array->device), array->span.pointer, &allocation) !=
                YARD_OK) {
            return true;
        }
    }
    return false;
}

static bool submission_succeeds(queue_object *queue, yard_status status) {
    if (succeeds(status)) {
        return true;
    }
    // Part of the work may be in the queue, and the arrays are about to be let go.
    WITHOUT_GIL(yard_queue_wait(queue->handle));
    return false;
}

static bool submit_without_gil(queue_object *queue, const queued_work *work, work_submitter submit,
                               const void *context) {
    yard_status status;
    WITHOUT_GIL(status = submit(queue->handle, work, context));
    return submission_succeeds(queue, status);
}

// Waiting first leaves the queue empty, and so lets the library stage the copy on all its threads.
static yard_status submit_and_wait(yard_queue *queue, const queued_work *work, work_submitter submit,
                                   const void *context) {
    YARD_TRY(yard_queue_wait(queue));
    YARD_TRY(submit(queue, work, context));
    return yard_queue_wait(queue);
}

static bool run_blocking(queue_object *queue, const queued_work *work, work_submitter submit,
                         const void *context) {
    for (size_t i = 0; i < work->count; i++) {
        if (!buffer_wait(work->arrays[i])) {
            return false;
        }
    }
    yard_status status;
    WITHOUT_GIL(status = submit_and_wait(queue->handle, work, submit, context));
    return submission_succeeds(queue, status);
}

static bool await_arrays(queue_object *queue, const queued_work *work) {
    const event_object *awaited = nullptr;
    for (size_t i = 0; i < work->count; i++) {
        if (!buffer_follow_producer(work->arrays[i])) {
            return false;
        }
        const event_object *pending = work->arrays[i]->pending;
        if (pending != nullptr && pending != awaited) {
            if (!succeeds(yard_queue_await(queue->handle, pending->handle))) {
                return false;
            }
            awaited = pending;
        }
    }
    return true;
}

// Other threads may have queued work on the same arrays during the submission. An array keeps one event, so
// the one that is about to replace theirs must cover that work too.
static bool await_arrays_again(queue_object *queue, const queued_work *work) {
    if (await_arrays(queue, work)) {
        return true;
    }
    WITHOUT_GIL(yard_queue_wait(queue->handle));
    return false;
}

static PyObject *run_in_queue(queue_object *queue, queued_work *work, work_submitter submit,
                              const void *context) {
    uint64_t tracked_before = tracked_count;
    // As with CUDA, the caller may change pageable memory as soon as the call returns.
    bool is_submitted = work_touches_pageable_memory(work)
                            ? run_blocking(queue, work, submit, context)
                            : await_arrays(queue, work) && submit_without_gil(queue, work, submit, context);
    if (!is_submitted || (tracked_count != tracked_before && !await_arrays_again(queue, work))) {
        work_end(work);
        return nullptr;
    }
    return (PyObject *)queue_track(queue, work);
}

PyObject *work_run(queued_work *work, queue_object *queue, work_submitter submit, const void *context) {
    if (queue != nullptr && queue_hold(queue)) {
        PyObject *done = run_in_queue(queue, work, submit, context);
        queue_release(queue);
        return done;
    }
    queue_object *own = queue == nullptr ? default_queue(work) : nullptr;
    bool has_run = own != nullptr && run_blocking(own, work, submit, context);
    work_end(work);
    return none_if(has_run);
}
