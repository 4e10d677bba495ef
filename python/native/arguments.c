// Reads the arguments of calls.
#include "native.h"

static size_t position_of(const signature *expected, PyObject *keyword) {
    size_t position = 0;
    while (expected->names[position] != nullptr &&
           PyUnicode_CompareWithASCIIString(keyword, expected->names[position]) != 0) {
        position++;
    }
    return position;
}

bool bind_arguments(const signature *expected, PyObject *const *values, Py_ssize_t count, PyObject *keywords,
                    PyObject **out) {
    const char *function = expected->function;
    if (count > expected->positional) {
        return refuse(PyExc_TypeError, "%s() takes at most %d positional arguments, not %zd", function,
                      expected->positional, count);
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        out[i] = values[i];
    }
    for (Py_ssize_t i = keywords == nullptr ? 0 : PyTuple_Size(keywords); i-- > 0;) {
        PyObject *keyword = PyTuple_GetItem(keywords, i);
        size_t position = position_of(expected, keyword);
        if (expected->names[position] == nullptr) {
            return refuse(PyExc_TypeError, "%s() has no argument %R", function, keyword);
        }
        if (position < (size_t)count) {
            return refuse(PyExc_TypeError, "%s() got two values for %R", function, keyword);
        }
        out[position] = values[count + i];
    }
    for (int i = 0; i < expected->required; i++) {
        if (out[i] == nullptr) {
            return refuse(PyExc_TypeError, "%s() needs the argument '%s'", function, expected->names[i]);
        }
    }
    return true;
}

const char *text_of(PyObject *string) {
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(string, &length);
    bool is_whole = text != nullptr && (strlen(text) == (size_t)length ||
                                        refuse(PyExc_ValueError, "%R has a null character", string));
    return is_whole ? text : nullptr;
}

int to_uint64(PyObject *object, uint64_t *out) {
    PyObject *number = PyNumber_Index(object);
    if (number == nullptr) {
        return false;
    }
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
    Py_DECREF(number);
    if (overflow > 0) {
        return refuse(PyExc_OverflowError, "%R is not below 2**63", object);
    }
    *out = (uint64_t)value;
    return value >= 0 || refuse(PyExc_ValueError, "%R is negative", object);
}

int to_size(PyObject *object, size_t *out) {
    uint64_t value = 0;
    if (!to_uint64(object, &value)) {
        return false;
    }
    *out = (size_t)value;
    return value <= PY_SSIZE_T_MAX || refuse(PyExc_OverflowError, "%R is too large a size", object);
}
