// Buffers: their memory, their pending work and their attributes.
#include "buffer.h"

#include "streams.h"

PyTypeObject *buffer_type;

// A buffer is too large for Python's own allocator, and malloc would give the pages of a long copy_many()
// back each time. Faulting them in again took twice as long as the copies.
constexpr size_t SPARES_KEPT = 4096;
static buffer_object *spares[SPARES_KEPT];
static size_t spare_count;

buffer_object *buffer_blank() {
    buffer_object *buffer = spare_count > 0 ? spares[--spare_count] : PyObject_Malloc(sizeof *buffer);
    if (buffer == nullptr) {
        PyErr_NoMemory();
        return nullptr;
    }
    *buffer = (buffer_object){.epoch = fork_epoch};
    PyObject_Init(&buffer->base, buffer_type);
    return buffer;
}

char *buffer_first(const buffer_object *buffer) {
    return buffer->span.pointer == nullptr ? nullptr : (char *)buffer->span.pointer + buffer->origin;
}

// A lender's deleter may run Python code, which must not meet an exception that is on its way up.
static void give_memory_back(buffer_object *buffer) {
    void (*release)(buffer_object *) = buffer->release;
    buffer->release = nullptr;
    if (release == nullptr) {
        return;
    }
    if (!PyErr_Occurred()) {
        release(buffer);
        return;
    }
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    release(buffer);
    PyErr_Restore(type, value, traceback);
}

static void buffer_dealloc(buffer_object *buffer) {
    give_memory_back(buffer);
    buffer_set_pending(buffer, nullptr);
    if (spare_count == SPARES_KEPT) {
        object_free(buffer);
        return;
    }
    spares[spare_count++] = buffer;
    Py_DECREF((PyObject *)buffer_type);
}

bool buffer_is_usable(const buffer_object *buffer) {
    return is_usable("buffer", buffer->epoch, buffer->is_closed);
}

bool buffer_hold(buffer_object *buffer) {
    if (!buffer_is_usable(buffer)) {
        return false;
    }
    buffer->holds++;
    Py_INCREF(&buffer->base);
    return true;
}

void buffer_release(buffer_object *buffer) {
    if (--buffer->holds == 0 && buffer->is_closed) {
        give_memory_back(buffer);
    }
    Py_DECREF(&buffer->base);
}

void buffer_set_pending(buffer_object *buffer, event_object *event) {
    PyObject *earlier = (PyObject *)buffer->pending;
    buffer->pending = (event_object *)Py_XNewRef((PyObject *)event);
    Py_XDECREF(earlier);
}

bool buffer_follow_handover(buffer_object *buffer, queue_object *handover) {
    buffer->pending = queue_record(handover, 0);
    return buffer->pending != nullptr;
}

bool buffer_follow_producer(buffer_object *buffer) {
    if (!buffer->has_producer_stream) {
        return true;
    }
    buffer->has_producer_stream = false;
    queue_object *handover = queue_of_device(buffer->device, QUEUE_FOR_HANDOVER);
    return handover != nullptr && succeeds(stream_hand_over(buffer->producer_stream, handover->handle)) &&
           buffer_follow_handover(buffer, handover);
}

bool buffer_wait(buffer_object *buffer) {
    if (buffer->has_producer_stream) {
        buffer->has_producer_stream = false;
        yard_status status;
        WITHOUT_GIL(status = stream_wait(buffer->device, buffer->producer_stream));
        return succeeds(status);
    }
    event_object *event = (event_object *)Py_XNewRef((PyObject *)buffer->pending);
    if (event == nullptr) {
        return true;
    }
    bool waited = event_wait(event);
    if (buffer->pending == event) {
        buffer_set_pending(buffer, nullptr);
    }
    Py_DECREF(&event->base);
    return waited;
}

// A library that drops an array does not say which of its streams are still using it.
static void free_allocation(buffer_object *buffer) {
    if (buffer->epoch != fork_epoch) {
        return;
    }
    if (buffer->was_shared && is_cuda(buffer->device)) {
        WITHOUT_GIL(streams_wait_for_all(buffer->device));
    }
    yard_free(nullptr, buffer->span);
}

// An empty array gets a byte, because other libraries expect it to have an address.
static yard_status allocate_span(buffer_object *buffer, size_t size) {
    yard_pool *pool;
    yard_span whole;
    yard_allocation allocation;
    YARD_TRY(find_pool(buffer->device, buffer->kind, &pool));
    YARD_TRY(yard_pool_alloc(pool, nullptr, Py_MAX(size, 1), nullptr, &whole));
    buffer->span = whole;
    buffer->release = free_allocation;
    YARD_TRY(yard_span_describe(whole, &allocation));
    buffer->host_accessible = allocation.host_accessible;
    return YARD_OK;
}

buffer_object *buffer_allocate(const array_layout *like, yard_device *device, yard_memory_kind kind) {
    array_layout packed = *like;
    buffer_object *buffer = layout_pack(&packed) ? buffer_blank() : nullptr;
    if (buffer == nullptr) {
        return nullptr;
    }
    buffer->layout = packed;
    buffer->device = device;
    buffer->kind = kind;
    yard_status status;
    WITHOUT_GIL(status = allocate_span(buffer, (size_t)layout_bytes(&packed)));
    if (!succeeds(status)) {
        Py_CLEAR(buffer);
    }
    return buffer;
}

bool buffer_borrow(buffer_object *buffer, char *first, yard_device *device, yard_memory_kind kind) {
    size_t extent;
    if (!layout_measure(&buffer->layout, &buffer->origin, &extent)) {
        return false;
    }
    if (first == nullptr && extent > 0) {
        return refuse(PyExc_BufferError, "the array has no memory");
    }
    buffer->span = yard_span_at(first == nullptr ? nullptr : first - buffer->origin, extent);
    buffer->device = device;
    buffer->kind = kind;
    buffer->host_accessible = kind != YARD_MEMORY_DEVICE;
    return true;
}

// The buffer protocol is the cheaper way, but lacks some dtypes.
static buffer_object *view_of(PyObject *object, array_use use) {
    if (Py_IS_TYPE(object, buffer_type)) {
        return (buffer_object *)Py_NewRef(object);
    }
    producer_traits producer = producer_of(object);
    if (producer.offers_host_memory) {
        buffer_object *buffer = protocol_import(object);
        if (buffer != nullptr || !producer.has_dlpack) {
            return buffer;
        }
        PyErr_Clear();
    }
    return dlpack_import(object, producer, use);
}

buffer_object *buffer_hold_view(PyObject *object, array_use use) {
    buffer_object *view = view_of(object, use);
    bool is_held = view != nullptr && buffer_hold(view);
    Py_XDECREF((PyObject *)view);
    return is_held ? view : nullptr;
}

static PyObject *buffer_close(buffer_object *buffer, PyObject *) {
    buffer->is_closed = true;
    if (buffer->holds == 0) {
        give_memory_back(buffer);
    }
    Py_RETURN_NONE;
}

static PyObject *buffer_shape(buffer_object *buffer, void *) {
    return layout_tuple(&buffer->layout, buffer->layout.shape);
}

static PyObject *buffer_strides(buffer_object *buffer, void *) {
    return layout_tuple(&buffer->layout, buffer->layout.strides);
}

static PyObject *buffer_dtype(buffer_object *buffer, void *) {
    return dtype_name(buffer->layout.dtype);
}

static PyObject *buffer_nbytes(buffer_object *buffer, void *) {
    return PyLong_FromSsize_t(layout_bytes(&buffer->layout));
}

static PyObject *buffer_device(buffer_object *buffer, void *) {
    return device_wrap(buffer->device);
}

static PyObject *buffer_kind(buffer_object *buffer, void *) {
    return PyUnicode_FromString(kind_name(buffer->kind));
}

static PyObject *buffer_readonly(buffer_object *buffer, void *) {
    return PyBool_FromLong(buffer->is_read_only);
}

static PyObject *buffer_closed(buffer_object *buffer, void *) {
    return PyBool_FromLong(buffer->is_closed);
}

static PyObject *buffer_pointer(buffer_object *buffer, void *) {
    if (!buffer_is_usable(buffer)) {
        return nullptr;
    }
    buffer->was_shared = true;
    return buffer->span.pointer == nullptr ? Py_NewRef(Py_None) : PyLong_FromVoidPtr(buffer_first(buffer));
}

static PyObject *buffer_repr(buffer_object *buffer) {
    PyObject *shape = buffer_shape(buffer, nullptr);
    PyObject *dtype = shape == nullptr ? nullptr : buffer_dtype(buffer, nullptr);
    PyObject *text = dtype == nullptr ? nullptr
                                      : PyUnicode_FromFormat("<%smemyard.Buffer %R %U in %s memory of %s>",
                                                             buffer->is_closed ? "closed " : "", shape, dtype,
                                                             kind_name(buffer->kind),
                                                             yard_device_describe(buffer->device)->id);
    Py_XDECREF(shape);
    Py_XDECREF(dtype);
    return text;
}

static PyObject *empty(PyObject *, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
    static const signature expected = {
        "empty", .required = 1, .positional = 2, {"shape", "dtype", "device", "kind"}};
    enum {
        SHAPE,
        DTYPE,
        DEVICE,
        KIND
    };
    PyObject *given[] = {[DEVICE] = Py_None, [KIND] = nullptr};
    array_layout wanted = {.dtype = dtype_of_bytes};
    yard_device *device;
    yard_memory_kind kind = YARD_MEMORY_DEVICE;
    if (!bind_arguments(&expected, values, count, keywords, given) || !to_shape(given[SHAPE], &wanted) ||
        (given[DTYPE] != nullptr && !to_dtype(given[DTYPE], &wanted.dtype)) ||
        (given[KIND] != nullptr && !to_kind(given[KIND], &kind)) || !to_device(given[DEVICE], &device)) {
        return nullptr;
    }
    return (PyObject *)buffer_allocate(&wanted, device, kind);
}

static PyMethodDef buffer_methods[] = {
    {"close", METHOD(buffer_close), METH_NOARGS, "Frees the memory once no work or other array needs it."},
    {"__enter__", return_self, METH_NOARGS, nullptr},
    {"__exit__", METHOD(buffer_close), METH_VARARGS, nullptr},
    {"__array__", METHOD(protocol_export_to_numpy), METH_VARARGS | METH_KEYWORDS, nullptr},
    {"__dlpack__", METHOD(dlpack_export), BOUND_CALL, nullptr},
    {"__dlpack_device__", METHOD(dlpack_device), METH_NOARGS, nullptr},
    {},
};

static PyGetSetDef buffer_properties[] = {
    {"shape", (getter)buffer_shape, nullptr, "The extent of each dimension.", nullptr},
    {"strides", (getter)buffer_strides, nullptr, "The step along each dimension, in bytes.", nullptr},
    {"dtype", (getter)buffer_dtype, nullptr, "The name of the element type.", nullptr},
    {"nbytes", (getter)buffer_nbytes, nullptr, "The size of all elements together.", nullptr},
    {"device", (getter)buffer_device, nullptr, "The device that the memory belongs to.", nullptr},
    {"kind", (getter)buffer_kind, nullptr, "'device', 'host', 'managed' or 'ordinary'.", nullptr},
    {"readonly", (getter)buffer_readonly, nullptr, "Whether the memory's owner forbids writing.", nullptr},
    {"closed", (getter)buffer_closed, nullptr, "Whether close() was called.", nullptr},
    {"pointer", (getter)buffer_pointer, nullptr, "The first element's address, or None if it has none.",
     nullptr},
    {},
};

static PyType_Slot buffer_slots[] = {
    {Py_tp_doc, "An array on any device, made by empty() or from_dlpack()."},
    {Py_tp_dealloc, buffer_dealloc},
    {Py_tp_repr, buffer_repr},
    {Py_tp_methods, buffer_methods},
    {Py_tp_getset, buffer_properties},
    {Py_bf_getbuffer, protocol_export},
    {},
};

bool add_buffers(PyObject *module) {
    static PyType_Spec spec = {"memyard.Buffer", sizeof(buffer_object), 0,
                               FINAL_TYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, buffer_slots};
    static PyMethodDef functions[] = {
        {"empty", METHOD(empty), BOUND_CALL,
         "empty(shape, dtype='uint8', *, device=None, kind='device')\n--\n\n"
         "Allocates a C-contiguous array from the device's pool. Its contents are undefined."},
        {0},
    };
    return add_type(module, &spec, &buffer_type) && PyModule_AddFunctions(module, functions) == 0;
}
