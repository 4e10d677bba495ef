// Element types, shapes and strides.
#pragma once

#include "native.h"

#include <dlpack/dlpack.h>

constexpr int LAYOUT_MAX_RANK = 32;

typedef struct array_layout {
    DLDataType dtype;
    int rank;
    Py_ssize_t shape[LAYOUT_MAX_RANK];
    Py_ssize_t strides[LAYOUT_MAX_RANK]; ///< In bytes.
} array_layout;

constexpr DLDataType dtype_of_bytes = {.code = kDLUInt, .bits = 8, .lanes = 1};

/// Converters for "O&". A dtype is its name, or NumPy's or PyTorch's object. A shape sets `rank` and `shape`.
int to_dtype(PyObject *object, DLDataType *out);
int to_shape(PyObject *object, array_layout *out);

PyObject *dtype_name(DLDataType dtype);
bool dtype_equals(DLDataType a, DLDataType b);

/// Formats are those of the buffer protocol. Null means that the dtype has none.
const char *dtype_format(DLDataType dtype);
bool dtype_from_format(const char *format, Py_ssize_t item_size, DLDataType *out);

bool layout_set_rank(array_layout *layout, Py_ssize_t rank);

/// Gives the layout the strides of a C array.
bool layout_pack(array_layout *layout);

/// Finds how many bytes the array reaches over, and where among them the element at index 0 lies.
/// The functions below it take only layouts that have passed it.
bool layout_measure(const array_layout *layout, size_t *origin, size_t *extent);

Py_ssize_t layout_item_size(const array_layout *layout);
Py_ssize_t layout_bytes(const array_layout *layout);
PyObject *layout_tuple(const array_layout *layout, const Py_ssize_t *values);
