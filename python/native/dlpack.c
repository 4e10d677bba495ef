// Shares arrays with other libraries through DLPack, in its versioned and its plain form.
#include "work.h"

#define PLAIN_CAPSULE "dltensor"
#define VERSIONED_CAPSULE "dltensor_versioned"
constexpr int NO_SYNCHRONIZATION = -1; ///< As a stream.

static bool has_streams(DLDeviceType type) {
    return type == kDLCUDA || type == kDLCUDAManaged;
}

static int to_dl_device(PyObject *pair, DLDevice *out) {
    int type;
    if (!PyArg_Parse(pair, "(ii)", &type, &out->device_id)) {
        return false;
    }
    out->device_type = (DLDeviceType)type;
    return true;
}

static bool locate(DLDevice place, yard_device **device, yard_memory_kind *kind) {
    if (place.device_type == kDLCPU || place.device_type == kDLCUDAHost) {
        *kind = YARD_MEMORY_ORDINARY;
        return find_device("cpu", device);
    }
    if (!has_streams(place.device_type)) {
        return refuse(PyExc_BufferError, "DLPack's device type %d is neither the CPU nor CUDA",
                      (int)place.device_type);
    }
    char id[32];
    PyOS_snprintf(id, sizeof id, "cuda:%d", place.device_id);
    *kind = place.device_type == kDLCUDA ? YARD_MEMORY_DEVICE : YARD_MEMORY_MANAGED;
    return find_device(id, device);
}

// Importing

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

// Makes the buffer the owner of the capsule's tensor.
static const DLTensor *take_tensor(buffer_object *buffer, PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, PLAIN_CAPSULE)) {
        DLManagedTensor *managed = buffer->lender = PyCapsule_GetPointer(capsule, PLAIN_CAPSULE);
        buffer->release = release_plain;
        PyCapsule_SetName(capsule, "used_" PLAIN_CAPSULE);
        return &managed->dl_tensor;
    }
    if (!PyCapsule_IsValid(capsule, VERSIONED_CAPSULE)) {
        refuse(PyExc_TypeError, "__dlpack__ returned %R, not an unused DLPack capsule", capsule);
        return nullptr;
    }
    DLManagedTensorVersioned *managed = buffer->lender = PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE);
    buffer->release = release_versioned;
    PyCapsule_SetName(capsule, "used_" VERSIONED_CAPSULE);
    if (managed->version.major != DLPACK_MAJOR_VERSION) {
        refuse(PyExc_BufferError, "DLPack %u is not supported", managed->version.major);
        return nullptr;
    }
    buffer->is_read_only = managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY;
    return &managed->dl_tensor;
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

static bool borrow_tensor(buffer_object *buffer, PyObject *capsule) {
    const DLTensor *tensor = take_tensor(buffer, capsule);
    yard_device *device = nullptr;
    yard_memory_kind kind = YARD_MEMORY_ORDINARY;
    return tensor != nullptr && read_layout(tensor, &buffer->layout) &&
           locate(tensor->device, &device, &kind) &&
           buffer_borrow(buffer, (char *)tensor->data + tensor->byte_offset, device, kind);
}

static PyObject *call_with_keywords(PyObject *method, PyObject *keywords) {
    PyObject *nothing = keywords == nullptr ? nullptr : PyTuple_New(0);
    PyObject *result = nothing == nullptr ? nullptr : PyObject_Call(method, nothing, keywords);
    Py_XDECREF(nothing);
    Py_XDECREF(keywords);
    return result;
}

static PyObject *ask_for_capsule(PyObject *object, PyObject *stream) {
    PyObject *method = PyObject_GetAttrString(object, "__dlpack__");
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

// PyTorch says which stream is current through DLPack's table of C functions.
static bool works_on_default_stream(PyObject *object, DLDevice place) {
    PyObject *capsule = PyObject_GetAttrString((PyObject *)Py_TYPE(object), "__dlpack_c_exchange_api__");
    const DLPackExchangeAPI *table =
        capsule == nullptr ? nullptr : PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    Py_XDECREF(capsule);
    void *stream = &stream;
    bool has_answered = table != nullptr && table->header.version.major == DLPACK_MAJOR_VERSION &&
                        table->current_work_stream(place.device_type, place.device_id, &stream) == 0;
    PyErr_Clear();
    return has_answered && stream == nullptr;
}

// Returns the `stream` argument for the producer. `handover` will then follow its work, if it has streams.
static PyObject *arrange_handover(PyObject *object, queue_object **handover) {
    if (!PyObject_HasAttrString(object, "__dlpack_device__")) {
        return PyErr_Format(PyExc_TypeError, "expected an array or a tensor, not %R", Py_TYPE(object));
    }
    PyObject *pair = PyObject_CallMethod(object, "__dlpack_device__", nullptr);
    DLDevice place = {.device_type = kDLCPU};
    yard_device *device = nullptr;
    yard_memory_kind kind;
    bool found = pair != nullptr && to_dl_device(pair, &place) && locate(place, &device, &kind);
    Py_XDECREF(pair);
    if (!found || !has_streams(place.device_type)) {
        return none_if(found);
    }
    // Our own event on the producer's stream is much cheaper than one that it makes in Python.
    bool is_direct = works_on_default_stream(object, place);
    *handover = queue_of_device(device, is_direct ? QUEUE_FOR_DEFAULT_STREAM : QUEUE_FOR_HANDOVER);
    if (*handover == nullptr) {
        return nullptr;
    }
    return is_direct ? PyLong_FromLong(NO_SYNCHRONIZATION)
                     : PyObject_GetAttrString(&(*handover)->base, "native");
}

static bool follow_producer(buffer_object *buffer, queue_object *handover) {
    buffer->pending = queue_record(handover, 0);
    return buffer->pending != nullptr;
}

buffer_object *dlpack_import(PyObject *object) {
    queue_object *handover = nullptr;
    PyObject *stream = arrange_handover(object, &handover);
    PyObject *capsule = stream == nullptr ? nullptr : ask_for_capsule(object, stream);
    buffer_object *buffer = capsule == nullptr ? nullptr : buffer_blank();
    if (buffer != nullptr &&
        !(borrow_tensor(buffer, capsule) && (handover == nullptr || follow_producer(buffer, handover)))) {
        Py_CLEAR(buffer);
    }
    Py_XDECREF(stream);
    Py_XDECREF(capsule);
    return buffer;
}

static PyObject *from_dlpack(PyObject *Py_UNUSED(module), PyObject *object) {
    return (PyObject *)dlpack_import(object);
}

// Exporting

/// The consumer gets one of the two forms.
typedef struct dlpack_loan {
    DLManagedTensor plain;
    DLManagedTensorVersioned versioned;
    buffer_object *buffer;
    struct dlpack_loan *next;
    int64_t shape[LAYOUT_MAX_RANK], strides[LAYOUT_MAX_RANK];
} dlpack_loan;

// A view of a view ends the next loan from within its own end. Taking them in turn keeps the stack flat.
static void release_in_turn(dlpack_loan *loan) {
    static thread_local dlpack_loan *waiting;
    static thread_local bool is_releasing;
    loan->next = waiting;
    waiting = loan;
    if (is_releasing) {
        return;
    }
    is_releasing = true;
    while (waiting != nullptr) {
        dlpack_loan *ended = waiting;
        waiting = ended->next;
        buffer_release(ended->buffer);
        free(ended);
    }
    is_releasing = false;
}

// Consumers call this from any thread, even after the interpreter has gone.
static void end_loan(dlpack_loan *loan) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        release_in_turn(loan);
        PyGILState_Release(state);
    }
}

static void delete_plain(DLManagedTensor *managed) {
    end_loan(managed->manager_ctx);
}

static void delete_versioned(DLManagedTensorVersioned *managed) {
    end_loan(managed->manager_ctx);
}

static void delete_unless_consumed(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, PLAIN_CAPSULE)) {
        delete_plain(PyCapsule_GetPointer(capsule, PLAIN_CAPSULE));
    } else if (PyCapsule_IsValid(capsule, VERSIONED_CAPSULE)) {
        delete_versioned(PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE));
    }
}

// Pinned memory is given as the CPU's, which every consumer accepts.
static DLDevice place_of(const buffer_object *buffer) {
    int32_t index = (int32_t)yard_device_describe(buffer->device)->index;
    if (is_cuda(buffer->device) && buffer->kind != YARD_MEMORY_HOST) {
        return (DLDevice){buffer->kind == YARD_MEMORY_MANAGED ? kDLCUDAManaged : kDLCUDA, index};
    }
    return buffer->host_accessible ? (DLDevice){kDLCPU, 0} : (DLDevice){kDLOpenCL, index};
}

PyObject *dlpack_device(buffer_object *buffer, PyObject *Py_UNUSED(unused)) {
    DLDevice place = place_of(buffer);
    return Py_BuildValue("ii", (int)place.device_type, place.device_id);
}

static bool can_lend(const buffer_object *buffer, bool is_versioned) {
    if (place_of(buffer).device_type == kDLOpenCL) {
        return refuse(PyExc_BufferError, "DLPack cannot share this memory of %s; use memyard.copy()",
                      yard_device_describe(buffer->device)->id);
    }
    if (buffer->is_read_only && !is_versioned) {
        return refuse(PyExc_BufferError, "a read-only buffer needs a consumer of DLPack 1.0 or later");
    }
    return true;
}

static void describe_loan(dlpack_loan *loan, buffer_object *buffer, uint64_t flags) {
    const array_layout *layout = &buffer->layout;
    for (int i = 0; i < layout->rank; i++) {
        loan->shape[i] = layout->shape[i];
        loan->strides[i] = layout->strides[i] / layout_item_size(layout);
    }
    DLTensor tensor = {.data = buffer_first(buffer),
                       .device = place_of(buffer),
                       .ndim = layout->rank,
                       .dtype = layout->dtype,
                       .shape = loan->shape,
                       .strides = loan->strides};
    loan->buffer = buffer;
    loan->plain = (DLManagedTensor){.dl_tensor = tensor, .manager_ctx = loan, .deleter = delete_plain};
    loan->versioned = (DLManagedTensorVersioned){
        .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
        .manager_ctx = loan,
        .deleter = delete_versioned,
        .flags = flags | (buffer->is_read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0),
        .dl_tensor = tensor};
}

static PyObject *lend(buffer_object *buffer, bool is_versioned, uint64_t flags) {
    if (!can_lend(buffer, is_versioned) || !buffer_hold(buffer)) {
        return nullptr;
    }
    dlpack_loan *loan = malloc(sizeof *loan);
    if (loan == nullptr) {
        buffer_release(buffer);
        return PyErr_NoMemory();
    }
    buffer->was_shared = true;
    describe_loan(loan, buffer, flags);
    PyObject *capsule = is_versioned
                            ? PyCapsule_New(&loan->versioned, VERSIONED_CAPSULE, delete_unless_consumed)
                            : PyCapsule_New(&loan->plain, PLAIN_CAPSULE, delete_unless_consumed);
    if (capsule == nullptr) {
        end_loan(loan);
    }
    return capsule;
}

static PyObject *lend_copy(buffer_object *buffer, DLDevice place, bool is_versioned) {
    yard_device *device = nullptr;
    yard_memory_kind kind = YARD_MEMORY_DEVICE;
    if (!locate(place, &device, &kind)) {
        return nullptr;
    }
    buffer_object *copy =
        buffer_allocate(&buffer->layout, device, kind == YARD_MEMORY_ORDINARY ? YARD_MEMORY_HOST : kind);
    bool is_copied = copy != nullptr && copy_now(&copy->base, &buffer->base);
    PyObject *capsule = is_copied ? lend(copy, is_versioned, DLPACK_FLAG_BITMASK_IS_COPIED) : nullptr;
    Py_XDECREF((PyObject *)copy);
    return capsule;
}

// Waiting on the host orders the work before any stream, and needs no handle on one that is not ours.
static bool order_before(buffer_object *buffer, PyObject *stream, DLDevice place) {
    if (stream == Py_None) {
        return buffer_wait(buffer);
    }
    long long number = PyLong_AsLongLong(stream);
    if (number == NO_SYNCHRONIZATION) {
        return !PyErr_Occurred();
    }
    if (!has_streams(place.device_type) || number <= 0) {
        return refuse(PyExc_ValueError, "%R is not a stream of this device", stream);
    }
    return buffer_wait(buffer);
}

PyObject *dlpack_export(buffer_object *buffer, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"stream", "max_version", "dl_device", "copy", nullptr};
    PyObject *stream = Py_None, *version = Py_None, *wanted_place = Py_None, *copy = Py_None;
    int major = 0, minor = 0, wants_copy = false;
    DLDevice own = place_of(buffer), place = own;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$OOOO:__dlpack__", names, &stream, &version,
                                     &wanted_place, &copy) ||
        (version != Py_None && !PyArg_Parse(version, "(ii)", &major, &minor)) ||
        (wanted_place != Py_None && !to_dl_device(wanted_place, &place)) ||
        !PyArg_Parse(copy, "p", &wants_copy) || !is_usable("buffer", buffer->epoch, buffer->is_closed) ||
        !order_before(buffer, stream, place)) {
        return nullptr;
    }
    bool moves = place.device_type != own.device_type || place.device_id != own.device_id;
    if (moves && !wants_copy && copy != Py_None) {
        return PyErr_Format(PyExc_BufferError, "the buffer cannot reach device %R without a copy",
                            wanted_place);
    }
    return moves || wants_copy ? lend_copy(buffer, place, major >= 1) : lend(buffer, major >= 1, 0);
}

bool add_dlpack(PyObject *module) {
    static PyMethodDef functions[] = {
        {"from_dlpack", from_dlpack, METH_O,
         "from_dlpack(array, /)\n--\n\nViews another library's array as a Buffer, without a copy."},
        {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
