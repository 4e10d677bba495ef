// Lends buffers to other libraries through DLPack, in its versioned and its plain form.
#include "dlpack_terms.h"
#include "work.h"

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

PyObject *dlpack_device(buffer_object *buffer, PyObject *) {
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

PyObject *dlpack_export(buffer_object *buffer, PyObject *const *values, Py_ssize_t count,
                        PyObject *keywords) {
    static const signature expected = {"__dlpack__", .names = {"stream", "max_version", "dl_device", "copy"}};
    PyObject *given[] = {Py_None, Py_None, Py_None, Py_None};
    if (!bind_arguments(&expected, values, count, keywords, given)) {
        return nullptr;
    }
    PyObject *stream = given[0], *version = given[1], *wanted_place = given[2], *copy = given[3];
    int major = 0, minor = 0, wants_copy = PyObject_IsTrue(copy);
    DLDevice own = place_of(buffer), place = own;
    if (wants_copy < 0 || (version != Py_None && !PyArg_Parse(version, "(ii)", &major, &minor)) ||
        (wanted_place != Py_None && !to_dl_device(wanted_place, &place)) || !buffer_is_usable(buffer) ||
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
