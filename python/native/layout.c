// Translates element types between their names, DLPack and the buffer protocol, and measures arrays.
#include "layout.h"

#include <stdckdint.h>

typedef struct known_dtype {
    const char *name;
    const char *format;
    uint8_t code, bits;
} known_dtype;

static const known_dtype known_dtypes[] = {
    {"bool", "?", kDLBool, 8},
    {"int8", "b", kDLInt, 8},
    {"int16", "h", kDLInt, 16},
    {"int32", "i", kDLInt, 32},
    {"int64", sizeof(long) == 8 ? "l" : "q", kDLInt, 64},
    {"uint8", "B", kDLUInt, 8},
    {"uint16", "H", kDLUInt, 16},
    {"uint32", "I", kDLUInt, 32},
    {"uint64", sizeof(long) == 8 ? "L" : "Q", kDLUInt, 64},
    {"float16", "e", kDLFloat, 16},
    {"float32", "f", kDLFloat, 32},
    {"float64", "d", kDLFloat, 64},
    {"complex32", nullptr, kDLComplex, 32},
    {"complex64", "Zf", kDLComplex, 64},
    {"complex128", "Zd", kDLComplex, 128},
    {"bfloat16", nullptr, kDLBfloat, 16},
    {"float8_e4m3fn", nullptr, kDLFloat8_e4m3fn, 8},
    {"float8_e4m3fnuz", nullptr, kDLFloat8_e4m3fnuz, 8},
    {"float8_e5m2", nullptr, kDLFloat8_e5m2, 8},
    {"float8_e5m2fnuz", nullptr, kDLFloat8_e5m2fnuz, 8},
    {"float8_e8m0fnu", nullptr, kDLFloat8_e8m0fnu, 8},
    {},
};

static DLDataType dtype_of(const known_dtype *known) {
    return (DLDataType){.code = known->code, .bits = known->bits, .lanes = 1};
}

bool dtype_equals(DLDataType a, DLDataType b) {
    return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

// Returns the empty last entry for any other.
static const known_dtype *look_up(DLDataType dtype) {
    const known_dtype *known = known_dtypes;
    while (known->name != nullptr && !dtype_equals(dtype_of(known), dtype)) {
        known++;
    }
    return known;
}

PyObject *dtype_name(DLDataType dtype) {
    const char *name = look_up(dtype)->name;
    return name != nullptr ? PyUnicode_FromString(name)
                           : PyUnicode_FromFormat("dlpack(%d, %d, %d)", dtype.code, dtype.bits, dtype.lanes);
}

const char *dtype_format(DLDataType dtype) {
    return look_up(dtype)->format;
}

static bool dtype_from_name(const char *name, DLDataType *out) {
    static constexpr char torch_prefix[] = "torch.";
    if (strncmp(name, torch_prefix, strlen(torch_prefix)) == 0) {
        name += strlen(torch_prefix);
    }
    for (const known_dtype *known = known_dtypes; known->name != nullptr; known++) {
        if (*known->name == *name && strcmp(known->name, name) == 0) {
            *out = dtype_of(known);
            return true;
        }
    }
    return refuse(PyExc_TypeError, "'%s' is not a dtype such as 'float32' or 'uint8'", name);
}

// NumPy takes microseconds to spell a dtype, so the names are remembered.
static PyObject *spell_dtype(PyObject *object) {
    constexpr Py_ssize_t most_remembered = 64;
    static PyObject *names;
    names = names == nullptr ? PyDict_New() : names;
    if (names == nullptr) {
        return nullptr;
    }
    PyObject *name = Py_XNewRef(PyDict_GetItem(names, object));
    if (name != nullptr) {
        return name;
    }
    name = PyType_Check(object) ? PyType_GetName((PyTypeObject *)object) : PyObject_Str(object);
    if (name != nullptr && PyDict_Size(names) < most_remembered && PyDict_SetItem(names, object, name) < 0) {
        PyErr_Clear();
    }
    return name;
}

int to_dtype(PyObject *object, DLDataType *out) {
    PyObject *text = spell_dtype(object);
    const char *name = text == nullptr ? nullptr : text_of(text);
    bool found = name != nullptr && dtype_from_name(name, out);
    Py_XDECREF(text);
    return found;
}

// Most formats are one letter, for which strcmp() is slow.
static bool has_format(const known_dtype *known, const char *letters) {
    const char *own = known->format;
    return own != nullptr && own[0] == letters[0] && own[1] == letters[1] &&
           (own[1] == '\0' || letters[2] == '\0');
}

bool dtype_from_format(const char *format, Py_ssize_t item_size, DLDataType *out) {
    bool has_native_prefix = *format == '@' || *format == '=' ||
                             (PY_LITTLE_ENDIAN ? *format == '<' : *format == '>' || *format == '!');
    const char *letters = format + has_native_prefix;
    for (const known_dtype *known = known_dtypes; known->name != nullptr; known++) {
        if (known->bits == 8 * item_size && has_format(known, letters)) {
            *out = dtype_of(known);
            return true;
        }
    }
    // The width of these integers depends on the platform and on the prefix.
    if (strlen(letters) == 1 && strchr("lqnLQN", *letters) != nullptr) {
        uint8_t code = strchr("lqn", *letters) != nullptr ? kDLInt : kDLUInt;
        *out = (DLDataType){.code = code, .bits = (uint8_t)(8 * item_size), .lanes = 1};
        return true;
    }
    return refuse(PyExc_TypeError, "items of format '%s' are not numbers in native byte order", format);
}

bool layout_set_rank(array_layout *layout, Py_ssize_t rank) {
    if (rank < 0 || rank > LAYOUT_MAX_RANK) {
        return refuse(PyExc_ValueError, "an array has at most %d dimensions, not %zd", LAYOUT_MAX_RANK, rank);
    }
    layout->rank = (int)rank;
    return true;
}

int to_shape(PyObject *object, array_layout *out) {
    PyObject *extents = PySequence_Check(object) ? PySequence_Tuple(object) : PyTuple_Pack(1, object);
    bool is_valid = extents != nullptr && layout_set_rank(out, PyTuple_Size(extents));
    for (int i = 0; is_valid && i < out->rank; i++) {
        size_t extent = 0;
        is_valid = to_size(PyTuple_GetItem(extents, i), &extent);
        out->shape[i] = (Py_ssize_t)extent;
    }
    Py_XDECREF(extents);
    return is_valid;
}

Py_ssize_t layout_item_size(const array_layout *layout) {
    return layout->dtype.bits * layout->dtype.lanes / 8;
}

static bool refuse_size() {
    return refuse(PyExc_OverflowError, "the array has more bytes than an address can count");
}

bool layout_pack(array_layout *layout) {
    Py_ssize_t stride = layout_item_size(layout);
    for (int i = layout->rank; i-- > 0;) {
        layout->strides[i] = stride;
        if (ckd_mul(&stride, stride, Py_MAX(layout->shape[i], 1))) {
            return refuse_size();
        }
    }
    return true;
}

bool layout_measure(const array_layout *layout, size_t *origin, size_t *extent) {
    Py_ssize_t bytes = layout_item_size(layout), lowest = 0, end = bytes, whole;
    for (int i = 0; i < layout->rank; i++) {
        Py_ssize_t reach, *side = layout->strides[i] < 0 ? &lowest : &end;
        if (layout->shape[i] < 0 || ckd_mul(&bytes, bytes, layout->shape[i]) ||
            ckd_mul(&reach, Py_MAX(layout->shape[i] - 1, 0), layout->strides[i]) ||
            ckd_add(side, *side, reach)) {
            return refuse_size();
        }
    }
    if (ckd_sub(&whole, end, lowest)) {
        return refuse_size();
    }
    *origin = bytes == 0 ? 0 : (size_t)-lowest;
    *extent = bytes == 0 ? 0 : (size_t)whole;
    return true;
}

Py_ssize_t layout_bytes(const array_layout *layout) {
    Py_ssize_t bytes = layout_item_size(layout);
    for (int i = 0; i < layout->rank; i++) {
        bytes *= layout->shape[i];
    }
    return bytes;
}

PyObject *layout_tuple(const array_layout *layout, const Py_ssize_t *values) {
    PyObject *list = PyList_New(0);
    for (int i = 0; list != nullptr && i < layout->rank; i++) {
        list_take(&list, PyLong_FromSsize_t(values[i]));
    }
    PyObject *tuple = list == nullptr ? nullptr : PyList_AsTuple(list);
    Py_XDECREF(list);
    return tuple;
}
