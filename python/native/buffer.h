// memyard.Buffer: an N-dimensional array in memory of ours or of another library's.
#pragma once

#include "producer.h"
#include "queue.h"

typedef struct buffer_object buffer_object;
struct buffer_object {
    PyObject base;
    array_layout layout;
    yard_span span; ///< All the bytes that the array reaches over.
    size_t origin;  ///< Of the element at index 0, in the span.
    yard_device *device;
    yard_memory_kind kind;
    bool host_accessible, is_read_only;

    void (*release)(buffer_object *buffer); ///< Gives the memory back. Null once that is done.
    union {                                 ///< For `release`.
        void *managed_tensor;
        Py_buffer view;
    } lender;
    event_object *pending; ///< The latest work on the array, which later work follows.
    void *producer_stream; ///< Stands in for `pending` during the call that imports it.
    bool has_producer_stream;
    Py_ssize_t holds;
    unsigned epoch;
    bool is_closed;
    bool was_shared; ///< Another library has had its address.
};

extern PyTypeObject *buffer_type;

/// A buffer without memory, for an importer to fill in.
buffer_object *buffer_blank();

/// Points a blank buffer, whose layout is set, at someone else's memory. `first` is the element at index 0.
bool buffer_borrow(buffer_object *buffer, char *first, yard_device *device, yard_memory_kind kind);

/// Allocates a C-contiguous array with the dtype and shape of `like`.
buffer_object *buffer_allocate(const array_layout *like, yard_device *device, yard_memory_kind kind);

typedef enum array_use {
    USE_TO_READ,
    USE_TO_WRITE
} array_use;

/// Views any array or tensor. The result is held.
buffer_object *buffer_hold_view(PyObject *object, array_use use);

bool buffer_is_usable(const buffer_object *buffer);

/// Keeps the memory, even if the buffer is closed meanwhile, until buffer_release().
bool buffer_hold(buffer_object *buffer);
void buffer_release(buffer_object *buffer);

/// Blocks until the work on the array is complete.
bool buffer_wait(buffer_object *buffer);
void buffer_set_pending(buffer_object *buffer, event_object *event);

/// Each gives an imported buffer its `pending` event: for the work in a queue, or in its producer's stream.
bool buffer_follow_handover(buffer_object *buffer, queue_object *handover);
bool buffer_follow_producer(buffer_object *buffer);

/// The element at index 0, or null if the memory has no addresses.
char *buffer_first(const buffer_object *buffer);

/// The buffer protocol, both ways.
buffer_object *protocol_import(PyObject *object);
int protocol_export(buffer_object *buffer, Py_buffer *view, int flags);
PyObject *protocol_export_to_numpy(PyObject *buffer, PyObject *arguments, PyObject *keywords);

/// DLPack, both ways. An import needs buffer_wait() or buffer_follow_producer() before Python goes on.
buffer_object *dlpack_import(PyObject *object, producer_traits producer, array_use use);
PyObject *dlpack_export(buffer_object *buffer, PyObject *const *values, Py_ssize_t count, PyObject *keywords);
PyObject *dlpack_device(buffer_object *buffer, PyObject *);
