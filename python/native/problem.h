// The planner's problems. Columns arrive as bytes, which no thread or callback can change while it runs.
#pragma once

#include "native.h"

/// Returns a capsule.
PyObject *make_problem(PyObject *module, PyObject *arguments);

/// Converter for "O&", from that capsule.
int to_problem(PyObject *capsule, const yard_problem **out);

/// Points the pointer at `column` into `bytes`, or leaves it alone if that is None or null.
bool read_column(PyObject *bytes, const char *name, size_t count, size_t width, void *column);
