// The extension module memyard._native: its runtime, its exceptions and its setup.
#include "native.h"

#include <pthread.h>

unsigned fork_epoch;
static yard_runtime *runtime;
static pthread_mutex_t runtime_mutex = PTHREAD_MUTEX_INITIALIZER;
static PyObject *device_error, *invalid_plan_error;

yard_status shared_runtime(yard_runtime **out) {
    pthread_mutex_lock(&runtime_mutex);
    yard_status status = runtime == nullptr ? yard_runtime_open(nullptr, &runtime) : YARD_OK;
    *out = runtime;
    pthread_mutex_unlock(&runtime_mutex);
    return status;
}

static void forget_parent() {
    pthread_mutex_init(&runtime_mutex, nullptr);
    runtime = nullptr;
    fork_epoch++;
}

static PyObject *exception_for(yard_status status) {
    switch (status) {
    case YARD_INVALID_ARGUMENT:
    case YARD_OUT_OF_RANGE:
        return PyExc_ValueError;
    case YARD_OUT_OF_MEMORY:
        return PyExc_MemoryError;
    case YARD_OVERFLOW:
        return PyExc_OverflowError;
    case YARD_NOT_FOUND:
        return PyExc_LookupError;
    case YARD_UNSUPPORTED:
        return PyExc_NotImplementedError;
    case YARD_INVALID_PLAN:
        return invalid_plan_error;
    case YARD_SYSTEM_ERROR:
        return PyExc_OSError;
    default:
        return device_error;
    }
}

bool refuse(PyObject *type, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    PyErr_FormatV(type, format, arguments);
    va_end(arguments);
    return false;
}

bool succeeds(yard_status status) {
    return status == YARD_OK || refuse(exception_for(status), "%s", yard_error_message());
}

bool is_usable(const char *noun, unsigned epoch, bool is_closed) {
    if (epoch != fork_epoch) {
        return refuse(PyExc_RuntimeError, "the %s belongs to the process that this one was forked from",
                      noun);
    }
    return !is_closed || refuse(PyExc_ValueError, "the %s is closed", noun);
}

PyObject *none_if(bool succeeded) {
    return succeeded ? Py_NewRef(Py_None) : nullptr;
}

void list_take(PyObject **list, PyObject *item) {
    if (*list != nullptr && (item == nullptr || PyList_Append(*list, item) < 0)) {
        Py_CLEAR(*list);
    }
    Py_XDECREF(item);
}

PyObject *return_self(PyObject *self, PyObject *) {
    return Py_NewRef(self);
}

void object_free(void *object) {
    PyObject *type = (PyObject *)Py_TYPE((PyObject *)object);
    PyObject_Free(object);
    Py_DECREF(type);
}

bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **out) {
    *out = (PyTypeObject *)PyType_FromSpec(spec);
    return *out != nullptr && PyModule_AddType(module, *out) == 0;
}

static bool add_exceptions(PyObject *module) {
    device_error = PyErr_NewExceptionWithDoc("memyard.DeviceError", "A driver call or queued work failed.",
                                             PyExc_RuntimeError, nullptr);
    invalid_plan_error = PyErr_NewExceptionWithDoc("memyard.InvalidPlanError",
                                                   "A placement breaks one of its problem's constraints.",
                                                   PyExc_ValueError, nullptr);
    return PyModule_AddObjectRef(module, "DeviceError", device_error) == 0 &&
           PyModule_AddObjectRef(module, "InvalidPlanError", invalid_plan_error) == 0;
}

// PyTorch's allocator calls shared_runtime() through this address, and so shares the pools.
static bool add_runtime_source(PyObject *module) {
    PyObject *address = PyLong_FromSize_t((uintptr_t)shared_runtime);
    bool added = PyModule_AddObjectRef(module, "runtime_source", address) == 0;
    Py_XDECREF(address);
    return added;
}

PyMODINIT_FUNC PyInit__native(); // NOLINT(bugprone-reserved-identifier)

PyMODINIT_FUNC PyInit__native() { // NOLINT(bugprone-reserved-identifier)
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "memyard._native", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module == nullptr) {
        return nullptr;
    }
    pthread_atfork(nullptr, nullptr, forget_parent);
    bool is_ready = PyModule_AddStringConstant(module, "version", yard_version()) == 0 &&
                    add_exceptions(module) && add_runtime_source(module) && add_devices(module) &&
                    add_queues(module) && add_cupy_allocator(module) && add_buffers(module) &&
                    add_dlpack_import(module) && add_copies(module) && add_columns(module) &&
                    add_planner(module);
    if (!is_ready) {
        Py_CLEAR(module);
    }
    return module;
}
