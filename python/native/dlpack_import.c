// Views other libraries' arrays through DLPack: by its table of C functions, or else by a capsule.
#include "buffer.h"
#include "dlpack_terms.h"

static void release_plain(buffer_object *buffer) {
    DLManagedTensor *managed = buffer->lender;
    if (managed->deleter != nullptr) {
        managed->deleter(managed);
    }
}

static void release_versioned(buffer_object *buffer) {
    DLManagedTensorVersioned *managed = buffer->lender;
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
    buffer->lender = managed;
    buffer->release = release_plain;
    return borrow_tensor(buffer, &managed->dl_tensor);
}

static bool take_versioned(buffer_object *buffer, DLManagedTensorVersioned *managed) {
    buffer->lender = managed;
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

static PyObject *call_with_keywords(PyObject *method, PyObject *keywords) {
    PyObject *nothing = keywords == nullptr ? nullptr : PyTuple_New(0);
    PyObject *result = nothing == nullptr ? nullptr : PyObject_Call(method, nothing, keywords);
    Py_XDECREF(nothing);
    Py_XDECREF(keywords);
    return result;
}

static PyObject *ask_for_capsule(PyObject *object, PyObject *stream) {
    PyObject *method = PyObject_GetAttr(object, attributes.dlpack);
    if (method == nullptr) {
        return nullptr;
    }
    PyObject *capsule =
        call_with_keywords(method, Py_BuildValue("{sO s(ii)}", "stream", stream, "max_version",
                                                 DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION));
    // This is how the standard has a consumer find out that a producer has only the plain form.
    if (capsule == nullptr && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        capsule = call_with_keywords(method, Py_BuildValue("{sO}", "stream", stream));
    }
    Py_DECREF(method);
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

// CuPy says which stream is current in its CUDA array interface.
static bool read_producer_stream(buffer_object *buffer, PyObject *object) {
    PyObject *interface = PyObject_GetAttr(object, attributes.cuda_interface);
    PyObject *stream = interface == nullptr ? nullptr : PyMapping_GetItemString(interface, "stream");
    buffer->producer_stream = stream == nullptr ? nullptr : PyLong_AsVoidPtr(stream);
    buffer->has_producer_stream = buffer->producer_stream != nullptr;
    PyErr_Clear();
    Py_XDECREF(interface);
    Py_XDECREF(stream);
    return buffer->has_producer_stream;
}

static bool ask_for_place(PyObject *object, DLDevice *out) {
    if (!PyObject_HasAttr(object, attributes.dlpack_device)) {
        return refuse(PyExc_TypeError, "expected an array or a tensor, not %R", Py_TYPE(object));
    }
    PyObject *pair = PyObject_CallMethodObjArgs(object, attributes.dlpack_device, nullptr);
    bool is_known = pair != nullptr && to_dl_device(pair, out);
    Py_XDECREF(pair);
    return is_known;
}

static bool import_by_capsule(buffer_object *buffer, PyObject *object) {
    DLDevice place = {.device_type = kDLCPU};
    yard_device *device = nullptr;
    yard_memory_kind kind;
    if (!ask_for_place(object, &place) || !locate(place, &device, &kind)) {
        return false;
    }
    if (!has_streams(place.device_type)) {
        return take_from_method(buffer, object, Py_NewRef(Py_None));
    }
    if (read_producer_stream(buffer, object)) {
        return take_from_method(buffer, object, PyLong_FromLong(NO_SYNCHRONIZATION));
    }
    // Any other producer makes a stream of ours wait for its work, which is slower.
    queue_object *handover = queue_of_device(device, QUEUE_FOR_HANDOVER);
    return handover != nullptr &&
           take_from_method(buffer, object, PyObject_GetAttrString(&handover->base, "native")) &&
           buffer_follow_handover(buffer, handover);
}

// Asking the object first spares most arrays the making of an exception.
static const DLPackExchangeAPI *find_table(PyObject *object) {
    if (!PyObject_HasAttr(object, attributes.dlpack_table)) {
        return nullptr;
    }
    PyObject *capsule = PyObject_GetAttr((PyObject *)Py_TYPE(object), attributes.dlpack_table);
    const DLPackExchangeAPI *table =
        capsule == nullptr ? nullptr : PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    Py_XDECREF(capsule);
    PyErr_Clear();
    return table != nullptr && table->header.version.major == DLPACK_MAJOR_VERSION ? table : nullptr;
}

// PyTorch's table gives the memory without what the tensor notes beside it.
static bool check_memory_is_all(PyObject *tensor) {
    if (claims(tensor, attributes.requires_grad)) {
        return refuse(PyExc_BufferError, "the tensor requires a gradient; use detach()");
    }
    if (claims(tensor, attributes.is_conj) || claims(tensor, attributes.is_neg)) {
        return refuse(PyExc_BufferError, "the tensor's memory has other signs than its values; use "
                                         "resolve_conj() and resolve_neg()");
    }
    return true;
}

static bool import_by_table(buffer_object *buffer, PyObject *object, const DLPackExchangeAPI *table) {
    DLManagedTensorVersioned *managed;
    if (!check_memory_is_all(object)) {
        return false;
    }
    if (table->managed_tensor_from_py_object_no_sync(object, &managed) != 0) {
        // The producer's own method says better what is wrong.
        PyErr_Clear();
        return import_by_capsule(buffer, object);
    }
    if (!take_versioned(buffer, managed)) {
        return false;
    }
    DLDevice place = managed->dl_tensor.device;
    buffer->has_producer_stream = has_streams(place.device_type);
    return !buffer->has_producer_stream ||
           table->current_work_stream(place.device_type, place.device_id, &buffer->producer_stream) == 0;
}

buffer_object *dlpack_import(PyObject *object) {
    const DLPackExchangeAPI *table = find_table(object);
    buffer_object *buffer = buffer_blank();
    if (buffer != nullptr &&
        !(table != nullptr ? import_by_table(buffer, object, table) : import_by_capsule(buffer, object))) {
        Py_CLEAR(buffer);
    }
    return buffer;
}

static PyObject *from_dlpack(PyObject *, PyObject *object) {
    buffer_object *buffer = dlpack_import(object);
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
    return PyModule_AddFunctions(module, functions) == 0;
}
