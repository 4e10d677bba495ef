// Tells the types of arrays apart, and asks PyTorch and CuPy what DLPack does not say.
#include "producer.h"

static struct {
    PyObject *requires_grad, *is_conj, *is_neg, *ptr;
} names;

typedef struct known_type {
    const PyObject *type;
    PyObject *watcher; ///< A weak reference, since another type may get the address of one that has ended.
    producer_traits traits;
} known_type;

// A type is slow to say what it lacks, so the latest few are remembered.
static known_type known[8];
static PyObject *on_end_of_type;

static PyObject *forget_types(PyObject *, PyObject *) {
    for (size_t i = 0; i < Py_ARRAY_LENGTH(known); i++) {
        known[i].type = nullptr;
    }
    Py_RETURN_NONE;
}

bool prepare_producers() {
    static PyMethodDef forget = {"forget_types", forget_types, METH_O, nullptr};
    on_end_of_type = PyCFunction_New(&forget, nullptr);
    names.requires_grad = PyUnicode_InternFromString("requires_grad");
    names.is_conj = PyUnicode_InternFromString("is_conj");
    names.is_neg = PyUnicode_InternFromString("is_neg");
    names.ptr = PyUnicode_InternFromString("ptr");
    return !PyErr_Occurred();
}

// Returns null, with no exception, unless the module is imported already and has the attribute.
static PyObject *find_loaded(const char *module_name, const char *attribute) {
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
    PyObject *found = module == nullptr ? nullptr : PyObject_GetAttrString(module, attribute);
    PyErr_Clear();
    return found;
}

static bool is_instance(PyObject *array, const char *module_name, const char *type_name) {
    PyObject *type = find_loaded(module_name, type_name);
    bool is_one = type != nullptr && PyType_Check(type) && PyObject_TypeCheck(array, (PyTypeObject *)type);
    Py_XDECREF(type);
    return is_one;
}

static const DLPackExchangeAPI *find_table(PyObject *type) {
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const DLPackExchangeAPI *table =
        capsule == nullptr ? nullptr : PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    Py_XDECREF(capsule);
    PyErr_Clear();
    return table != nullptr && table->header.version.major == DLPACK_MAJOR_VERSION ? table : nullptr;
}

static void remember(PyObject *type, producer_traits traits) {
    static size_t count;
    PyObject *watcher = PyWeakref_NewRef(type, on_end_of_type);
    if (watcher == nullptr) {
        PyErr_Clear();
        return;
    }
    known_type *oldest = &known[count++ % Py_ARRAY_LENGTH(known)];
    Py_XDECREF(oldest->watcher);
    *oldest = (known_type){type, watcher, traits};
}

producer_traits producer_of(PyObject *array) {
    PyObject *type = (PyObject *)Py_TYPE(array);
    for (size_t i = 0; i < Py_ARRAY_LENGTH(known); i++) {
        if (known[i].type == type) {
            return known[i].traits;
        }
    }
    producer_traits traits = {
        .table = find_table(type),
        .offers_host_memory =
            PyObject_CheckBuffer(array) && !PyObject_HasAttrString(type, "__cuda_array_interface__"),
        .has_dlpack = PyObject_HasAttrString(type, "__dlpack__"),
        .is_pytorch = is_instance(array, "torch", "Tensor"),
        .is_cupy = is_instance(array, "cupy", "ndarray"),
    };
    remember(type, traits);
    return traits;
}

// It takes over `answer`, which may be null with an exception set.
static bool refuse_if(PyObject *answer, const char *message) {
    bool is_accepted = answer != nullptr && (answer != Py_True || refuse(PyExc_BufferError, "%s", message));
    Py_XDECREF(answer);
    return is_accepted;
}

bool pytorch_check(PyObject *tensor, DLDataType dtype, bool is_written) {
    static const char has_gradient[] = "the tensor requires a gradient; use detach()";
    static const char has_other_signs[] =
        "the tensor's memory has other signs than its values; use resolve_conj() and resolve_neg()";
    return (!is_written || refuse_if(PyObject_GetAttr(tensor, names.requires_grad), has_gradient)) &&
           (dtype.code != kDLComplex ||
            refuse_if(PyObject_CallMethodObjArgs(tensor, names.is_conj, nullptr), has_other_signs)) &&
           refuse_if(PyObject_CallMethodObjArgs(tensor, names.is_neg, nullptr), has_other_signs);
}

bool cupy_current_stream(void **out) {
    static PyObject *get_stream;
    get_stream = get_stream == nullptr ? find_loaded("cupy.cuda", "get_current_stream") : get_stream;
    if (get_stream == nullptr) {
        return refuse(PyExc_BufferError, "this CuPy does not say which stream is current");
    }
    PyObject *stream = PyObject_CallNoArgs(get_stream);
    PyObject *address = stream == nullptr ? nullptr : PyObject_GetAttr(stream, names.ptr);
    *out = address == nullptr ? nullptr : PyLong_AsVoidPtr(address);
    Py_XDECREF(stream);
    Py_XDECREF(address);
    return !PyErr_Occurred();
}
