// Packs Python's integers for the planner, faster than the array module does.
#include "native.h"

static bool pack_items(PyObject *tuple, char *to, size_t width, bool allows_none, long long *smallest) {
    Py_ssize_t count = PyTuple_Size(tuple);
    for (Py_ssize_t i = 0; i < count; i++, to += width) {
        PyObject *item = PyTuple_GetItem(tuple, i);
        long long value = allows_none && item == Py_None ? -1 : PyLong_AsLongLong(item);
        if (value == -1 && PyErr_Occurred()) {
            return false;
        }
        int32_t narrow = (int32_t)value;
        if (width == sizeof value) {
            memcpy(to, &value, sizeof value);
        } else if (narrow == value) {
            memcpy(to, &narrow, sizeof narrow);
        } else {
            return refuse(PyExc_OverflowError, "%lld does not fit 32 bits", value);
        }
        *smallest = Py_MIN(*smallest, value);
    }
    return true;
}

// Returns the bytes, and the smallest value if that is negative.
static PyObject *pack_integers(PyObject *, PyObject *arguments) {
    PyObject *values;
    int is_wide, allows_none;
    if (!PyArg_ParseTuple(arguments, "Opp", &values, &is_wide, &allows_none)) {
        return nullptr;
    }
    Py_ssize_t width = is_wide ? sizeof(long long) : sizeof(int32_t);
    long long smallest = 0;
    PyObject *tuple = PySequence_Tuple(values);
    PyObject *bytes =
        tuple == nullptr ? nullptr : PyBytes_FromStringAndSize(nullptr, PyTuple_Size(tuple) * width);
    bool is_packed =
        bytes != nullptr && pack_items(tuple, PyBytes_AsString(bytes), width, allows_none, &smallest);
    PyObject *result = is_packed ? Py_BuildValue("OL", bytes, smallest) : nullptr;
    Py_XDECREF(tuple);
    Py_XDECREF(bytes);
    return result;
}

bool add_columns(PyObject *module) {
    static PyMethodDef functions[] = {{"pack_integers", pack_integers, METH_VARARGS, nullptr}, {}};
    return PyModule_AddFunctions(module, functions) == 0;
}
