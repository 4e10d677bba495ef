// What every file of the extension shares: the runtime, errors and argument converters.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "memyard/memyard.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WITHOUT_GIL(statement)                                                                               \
    do {                                                                                                     \
        PyThreadState *released_state = PyEval_SaveThread();                                                 \
        statement;                                                                                           \
        PyEval_RestoreThread(released_state);                                                                \
    } while (0)

/// Gives any C function the type that a method table wants.
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

#define FINAL_TYPE (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE)

/// The flags of a function that uses bind_arguments().
constexpr int BOUND_CALL = METH_FASTCALL | METH_KEYWORDS;

typedef struct signature {
    const char *function;
    int required, positional; ///< Each counts from the first name.
    const char *names[5];     ///< Ends with a null.
} signature;

/// Gives `out` the arguments in the order of their names, and leaves the entries of absent ones alone.
/// PyArg_ParseTupleAndKeywords() would take longer than the rest of a small call.
bool bind_arguments(const signature *expected, PyObject *const *values, Py_ssize_t count, PyObject *keywords,
                    PyObject **out);

/// The UTF-8 of a str, which owns it, or null with an exception.
const char *text_of(PyObject *string);

/// The process's runtime, opened at first use. It is never closed, so objects may die in any order.
/// It needs no GIL.
yard_status shared_runtime(yard_runtime **out);

/// Goes up in a child of fork(), which must leave the objects of earlier epochs alone.
extern unsigned fork_epoch;

/// Like the other functions that return bool, these set a Python exception when they return false.
bool succeeds(yard_status status);
bool is_usable(const char *noun, unsigned epoch, bool is_closed);

/// Returns None, or null with an exception.
PyObject *none_if(bool succeeded);

/// Sets an exception and returns false.
bool refuse(PyObject *type, const char *format, ...);

/// Converters for "O&". A device is None, or anything whose str() is an id.
int to_device(PyObject *object, yard_device **out);
int to_kind(PyObject *object, yard_memory_kind *out);
int to_uint64(PyObject *object, uint64_t *out);
int to_size(PyObject *object, size_t *out);

/// The pool behind Python's buffers of that kind.
yard_status find_pool(yard_device *device, yard_memory_kind kind, yard_pool **out);

/// A null `id` means the default device.
bool find_device(const char *id, yard_device **out);
bool find_cpu(yard_device **out);
bool is_cuda(const yard_device *device);
const char *kind_name(yard_memory_kind kind);

/// Makes a `memyard.Device`.
PyObject *device_wrap(const yard_device *device);

/// Appends and drops `item`. Either may be null, with an exception set. On failure the list is cleared.
void list_take(PyObject **list, PyObject *item);

/// `__enter__`.
PyObject *return_self(PyObject *self, PyObject *unused);

/// The end of every `tp_dealloc`.
void object_free(void *object);

bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **out);

/// Each adds one file's functions and types to the module.
bool add_devices(PyObject *module);
bool add_queues(PyObject *module);
bool add_cupy_allocator(PyObject *module);
bool add_buffers(PyObject *module);
bool add_dlpack_import(PyObject *module);
bool add_copies(PyObject *module);
bool add_columns(PyObject *module);
bool add_planner(PyObject *module);
