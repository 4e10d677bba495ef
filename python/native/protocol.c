// Shares arrays through Python's buffer protocol, both ways.
#include "buffer.h"

static void release_python_buffer(buffer_object *buffer) {
    PyBuffer_Release(&buffer->lender.view);
}

static bool borrow_python_buffer(buffer_object *buffer, PyObject *object) {
    Py_buffer *view = &buffer->lender.view;
    if (PyObject_GetBuffer(object, view, PyBUF_RECORDS_RO) < 0) {
        return false;
    }
    buffer->release = release_python_buffer;
    buffer->is_read_only = view->readonly;
    array_layout *layout = &buffer->layout;
    if (!dtype_from_format(view->format == nullptr ? "B" : view->format, view->itemsize, &layout->dtype) ||
        !layout_set_rank(layout, view->ndim)) {
        return false;
    }
    for (int i = 0; i < layout->rank; i++) {
        layout->shape[i] = view->shape[i];
        layout->strides[i] = view->strides == nullptr ? 0 : view->strides[i];
    }
    yard_device *cpu;
    return (view->strides != nullptr || layout_pack(layout)) && find_cpu(&cpu) &&
           buffer_borrow(buffer, view->buf, cpu, YARD_MEMORY_ORDINARY);
}

buffer_object *protocol_import(PyObject *object) {
    buffer_object *buffer = buffer_blank();
    if (buffer != nullptr && !borrow_python_buffer(buffer, object)) {
        Py_CLEAR(buffer);
    }
    return buffer;
}

static bool is_as_contiguous_as_asked(const Py_buffer *view, int flags) {
    if ((flags & PyBUF_STRIDES) != PyBUF_STRIDES || (flags & PyBUF_C_CONTIGUOUS) == PyBUF_C_CONTIGUOUS) {
        return PyBuffer_IsContiguous(view, 'C');
    }
    if ((flags & PyBUF_F_CONTIGUOUS) == PyBUF_F_CONTIGUOUS) {
        return PyBuffer_IsContiguous(view, 'F');
    }
    return (flags & PyBUF_ANY_CONTIGUOUS) != PyBUF_ANY_CONTIGUOUS || PyBuffer_IsContiguous(view, 'A');
}

static bool describe_as_view(buffer_object *buffer, Py_buffer *view, int flags) {
    array_layout *layout = &buffer->layout;
    *view = (Py_buffer){.buf = buffer_first(buffer),
                        .len = layout_bytes(layout),
                        .itemsize = layout_item_size(layout),
                        .readonly = buffer->is_read_only,
                        .ndim = layout->rank,
                        .format = flags & PyBUF_FORMAT ? (char *)dtype_format(layout->dtype) : nullptr,
                        .shape = layout->shape,
                        .strides = layout->strides};
    if (!buffer->host_accessible) {
        return refuse(PyExc_BufferError, "the host cannot address this memory of %s; use memyard.copy()",
                      yard_device_describe(buffer->device)->id);
    }
    if ((flags & PyBUF_WRITABLE) && buffer->is_read_only) {
        return refuse(PyExc_BufferError, "the buffer is read-only");
    }
    if ((flags & PyBUF_FORMAT) && view->format == nullptr) {
        return refuse(PyExc_BufferError, "the buffer protocol lacks this dtype; use DLPack");
    }
    if (!is_as_contiguous_as_asked(view, flags)) {
        return refuse(PyExc_BufferError, "the buffer is not contiguous");
    }
    if ((flags & PyBUF_STRIDES) != PyBUF_STRIDES) {
        view->strides = nullptr;
    }
    if ((flags & PyBUF_ND) != PyBUF_ND) {
        view->shape = nullptr;
        view->ndim = 1;
    }
    return true;
}

int protocol_export(buffer_object *buffer, Py_buffer *view, int flags) {
    if (!buffer_is_usable(buffer) || !buffer_wait(buffer) || !describe_as_view(buffer, view, flags) ||
        !buffer_hold(buffer)) {
        view->obj = nullptr;
        return -1;
    }
    // The hold's reference becomes the view's. Its count stays for good, because NumPy and PyTorch release a
    // view at once and go on using the address for as long as they keep the object.
    view->obj = &buffer->base;
    buffer->was_shared = true;
    return 0;
}

// NumPy drops the buffer protocol's refusal and tries this. Without it, the result would be an array of one
// Python object.
PyObject *protocol_export_to_numpy(PyObject *buffer, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"dtype", "copy", nullptr};
    PyObject *dtype = Py_None, *copy = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|OO:__array__", names, &dtype, &copy)) {
        return nullptr;
    }
    PyObject *view = PyMemoryView_FromObject(buffer);
    PyObject *numpy = view == nullptr ? nullptr : PyImport_ImportModule("numpy");
    const char *function = copy == Py_True ? "array" : "asarray";
    PyObject *array = numpy == nullptr ? nullptr : PyObject_CallMethod(numpy, function, "OO", view, dtype);
    Py_XDECREF(numpy);
    Py_XDECREF(view);
    return array;
}
