// Views other libraries' arrays through DLPack: by its table of C functions, or else by a capsule.
#include "buffer.h"
#include "dlpack_terms.h"

// The parts of a call of `__dlpack__`, which take longer to make than the call itself.
static struct {
    PyObject *method, *no_arguments, *keywords, *stream;
} request;

static void release_plain(buffer_object *buffer) {
    DLManagedTensor *managed = buffer->lender.managed_tensor;
    if (managed->deleter != nullptr) {
        managed->deleter(managed);
    }
}

static void release_versioned(buffer_object *buffer) {
    DLManagedTensorVersioned *managed = buffer->lender.managed_tensor;
    if (managed->deleter != nullptr) {
        managed->deleter(managed);
    }
}

static bool read_layout(const DLTensor *tensor, array_layout *layout) {
    int bits = tensor->dtype.bits * tensor->dtype.lanes;
    if (bits == 0 || bits % 8 != 0) {
        return refuse(PyExc_BufferError, "elements of %d bits are not whole bytes", bits);
    }
    layout->dtype = tensor->dtype;
    if (!layout_set_rank(layout, tensor->ndim)) {
        return false;
    }
    for (int i = 0; i < layout->rank; i++) {
        layout->shape[i] = (Py_ssize_t)tensor->shape[i];
        // CuPy divides a negative stride by the item size as if it were unsigned, and wrapping undoes that.
        layout->strides[i] =
            tensor->strides == nullptr ? 0 : (Py_ssize_t)((uint64_t)tensor->strides[i] * (bits / 8));
    }
    return tensor->strides != nullptr || layout_pack(layout);
}

static bool borrow_tensor(buffer_object *buffer, const DLTensor *tensor) {
    yard_device *device = nullptr;
    yard_memory_kind kind = YARD_MEMORY_ORDINARY;
    return read_layout(tensor, &buffer->layout) && locate(tensor->device, &device, &kind) &&
           buffer_borrow(buffer, (char *)tensor->data + tensor->byte_offset, device, kind);
}

// The take_ functions make the buffer the tensor's owner, even if they fail.
static bool take_plain(buffer_object *buffer, DLManagedTensor *managed) {
    buffer->lender.managed_tensor = managed;
    buffer->release = release_plain;
    return borrow_tensor(buffer, &managed->dl_tensor);
}

static bool take_versioned(buffer_object *buffer, DLManagedTensorVersioned *managed) {
    buffer->lender.managed_tensor = managed;
    buffer->release = release_versioned;
    if (managed->version.major != DLPACK_MAJOR_VERSION) {
        return refuse(PyExc_BufferError, "DLPack %u is not supported", managed->version.major);
    }
    buffer->is_read_only = managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY;
    return borrow_tensor(buffer, &managed->dl_tensor);
}

static bool take_capsule(buffer_object *buffer, PyObject *capsule) {
    bool is_versioned = PyCapsule_IsValid(capsule, VERSIONED_CAPSULE);
    if (!is_versioned && !PyCapsule_IsValid(capsule, PLAIN_CAPSULE)) {
        return refuse(PyExc_TypeError, "__dlpack__ returned %R, not an unused DLPack capsule", capsule);
    }
    void *managed = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
    PyCapsule_SetName(capsule, is_versioned ? "used_" VERSIONED_CAPSULE : "used_" PLAIN_CAPSULE);
    return is_versioned ? take_versioned(buffer, managed) : take_plain(buffer, managed);
}

static PyObject *ask_for_capsule(PyObject *object, PyObject *stream) {
    PyObject *method = PyObject_GetAttr(object, request.method);
    PyObject *keywords = method == nullptr ? nullptr : PyDict_Copy(request.keywords);
    bool is_ready =
        keywords != nullptr && (stream == Py_None || PyDict_SetItem(keywords, request.stream, stream) == 0);
    PyObject *capsule = is_ready ? PyObject_Call(method, request.no_arguments, keywords) : nullptr;
    // This is how the standard has a consumer find out that a producer has only the plain form.
    if (is_ready && capsule == nullptr && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        if (PyDict_DelItemString(keywords, "max_version") == 0) {
            capsule = PyObject_Call(method, request.no_arguments, keywords);
        }
    }
    Py_XDECREF(keywords);
    Py_XDECREF(method);
    return capsule;
}

// It takes over `stream`, which may be null with an exception set.
static bool take_from_method(buffer_object *buffer, PyObject *object, PyObject *stream) {
    PyObject *capsule = stream == nullptr ? nullptr : ask_for_capsule(object, stream);
    bool is_taken = capsule != nullptr && take_capsule(buffer, capsule);
    Py_XDECREF(stream);
    Py_XDECREF(capsule);
    return is_taken;
}

static bool ask_for_place(PyObject *object, DLDevice *out) {
    if (!PyObject_HasAttrString(object, "__dlpack_device__")) {
        return refuse(PyExc_TypeError, "expected an array or a tensor, not %R", Py_TYPE(object));
    }
    PyObject *pair = PyObject_CallMethod(object, "__dlpack_device__", nullptr);
    bool is_known = pair != nullptr && to_dl_device(pair, out);
    Py_XDECREF(pair);
    return is_known;
}

static bool is_on_gpu(const buffer_object *buffer) {
    return buffer->kind != YARD_MEMORY_ORDINARY;
}

// The producer makes a stream of ours wait for its work. That suits any, but is the slowest way.
static bool import_by_handover(buffer_object *buffer, PyObject *object) {
    DLDevice place = {.device_type = kDLCPU};
    yard_device *device = nullptr;
    yard_memory_kind kind;
    if (!ask_for_place(object, &place) || !locate(place, &device, &kind)) {
        return false;
    }
    if (!has_streams(place.device_type)) {
        return take_from_method(buffer, object, Py_NewRef(Py_None));
    }
    queue_object *handover = queue_of_device(device, QUEUE_FOR_HANDOVER);
    return handover != nullptr &&
           take_from_method(buffer, object, PyObject_GetAttrString(&handover->base, "native")) &&
           buffer_follow_handover(buffer, handover);
}

static bool import_by_capsule(buffer_object *buffer, PyObject *object, producer_traits producer) {
    if (producer.is_cupy) {
        buffer->has_producer_stream = true;
        return cupy_current_stream(&buffer->producer_stream) &&
               take_from_method(buffer, object, PyLong_FromLong(NO_SYNCHRONIZATION));
    }
    if (!producer.offers_host_memory || !producer.has_dlpack) {
        return import_by_handover(buffer, object);
    }
    // Should the array be on a GPU after all, None stands for the default stream.
    bool is_taken = take_from_method(buffer, object, Py_NewRef(Py_None));
    buffer->has_producer_stream = is_on_gpu(buffer);
    return is_taken;
}

static bool import_by_table(buffer_object *buffer, DLManagedTensorVersioned *managed,
                            const DLPackExchangeAPI *table) {
    if (!take_versioned(buffer, managed)) {
        return false;
    }
    DLDevice place = managed->dl_tensor.device;
    buffer->has_producer_stream = is_on_gpu(buffer);
    return !buffer->has_producer_stream ||
           table->current_work_stream(place.device_type, place.device_id, &buffer->producer_stream) == 0;
}

static bool import_into(buffer_object *buffer, PyObject *object, producer_traits producer) {
    DLManagedTensorVersioned *managed;
    if (producer.table != nullptr) {
        if (producer.table->managed_tensor_from_py_object_no_sync(object, &managed) == 0) {
            return import_by_table(buffer, managed, producer.table);
        }
        // The producer's own method says better what is wrong.
        PyErr_Clear();
    }
    // PyTorch's method refuses a tensor that requires a gradient, even to a reader.
    PyObject *plain =
        producer.is_pytorch ? PyObject_CallMethod(object, "detach", nullptr) : Py_NewRef(object);
    bool is_imported = plain != nullptr && import_by_capsule(buffer, plain, producer);
    Py_XDECREF(plain);
    return is_imported;
}

buffer_object *dlpack_import(PyObject *object, producer_traits producer, array_use use) {
    buffer_object *buffer = buffer_blank();
    if (buffer != nullptr &&
        (!import_into(buffer, object, producer) ||
         (producer.is_pytorch && !pytorch_check(object, buffer->layout.dtype, use == USE_TO_WRITE)))) {
        Py_CLEAR(buffer);
    }
    return buffer;
}

static PyObject *from_dlpack(PyObject *, PyObject *object) {
    buffer_object *buffer = dlpack_import(object, producer_of(object), USE_TO_WRITE);
    if (buffer != nullptr && !buffer_follow_producer(buffer)) {
        Py_CLEAR(buffer);
    }
    return (PyObject *)buffer;
}

bool add_dlpack_import(PyObject *module) {
    static PyMethodDef functions[] = {
        {"from_dlpack", from_dlpack, METH_O,
         "from_dlpack(array, /)\n--\n\nViews another library's array as a Buffer, without a copy."},
        {0},
    };
    request.method = PyUnicode_InternFromString("__dlpack__");
    request.stream = PyUnicode_InternFromString("stream");
    request.no_arguments = PyTuple_New(0);
    request.keywords =
        Py_BuildValue("{OO N(ii)}", request.stream, Py_None, PyUnicode_InternFromString("max_version"),
                      DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION);
    return !PyErr_Occurred() && prepare_producers() && PyModule_AddFunctions(module, functions) == 0;
}
