// Devices and their default pools, by id. The classes around these functions are written in Python.
#include "native.h"

static const char *const kind_names[] = {
    [YARD_MEMORY_DEVICE] = "device",
    [YARD_MEMORY_HOST] = "host",
    [YARD_MEMORY_MANAGED] = "managed",
    [YARD_MEMORY_ORDINARY] = "ordinary",
};

const char *kind_name(yard_memory_kind kind) {
    return kind_names[kind];
}

int to_kind(PyObject *object, yard_memory_kind *out) {
    for (yard_memory_kind kind = YARD_MEMORY_DEVICE; kind < YARD_MEMORY_ORDINARY; kind++) {
        if (PyUnicode_Check(object) && PyUnicode_CompareWithASCIIString(object, kind_names[kind]) == 0) {
            *out = kind;
            return true;
        }
    }
    return refuse(PyExc_ValueError, "kind must be 'device', 'host' or 'managed', not %R", object);
}

static bool ask_for_device(const char *id, yard_device **out) {
    yard_runtime *runtime;
    yard_status status = shared_runtime(&runtime);
    if (status == YARD_OK) {
        WITHOUT_GIL(status = yard_device_find(runtime, id, out));
    }
    return succeeds(status);
}

// Asking may start a backend, and so lets go of the GIL, which a busy thread then keeps for 5 ms.
bool find_device(const char *id, yard_device **out) {
    static struct {
        char id[16];
        yard_device *device;
    } found[32];
    static size_t count;
    static unsigned epoch;
    count = epoch == fork_epoch ? count : 0;
    epoch = fork_epoch;

    // No id is empty, so that one can stand for the default.
    const char *key = id == nullptr ? "" : id;
    bool has_key = id == nullptr || (*id != '\0' && strlen(id) < sizeof found->id);
    for (size_t i = 0; has_key && i < count; i++) {
        if (strcmp(found[i].id, key) == 0) {
            *out = found[i].device;
            return true;
        }
    }
    if (!ask_for_device(id, out)) {
        return false;
    }
    if (has_key && count < Py_ARRAY_LENGTH(found)) {
        memcpy(found[count].id, key, strlen(key) + 1);
        found[count++].device = *out;
    }
    return true;
}

// Every array on the host asks for it.
bool find_cpu(yard_device **out) {
    static yard_device *cpu;
    static unsigned epoch;
    if (cpu == nullptr || epoch != fork_epoch) {
        if (!ask_for_device("cpu", out)) {
            return false;
        }
        cpu = *out;
        epoch = fork_epoch;
    }
    *out = cpu;
    return true;
}

int to_device(PyObject *object, yard_device **out) {
    if (object == Py_None) {
        return find_device(nullptr, out);
    }
    PyObject *text = PyObject_Str(object);
    const char *id = text == nullptr ? nullptr : text_of(text);
    bool found = id != nullptr && find_device(id, out);
    Py_XDECREF(text);
    return found;
}

bool is_cuda(const yard_device *device) {
    return strcmp(yard_device_describe(device)->backend, "cuda") == 0;
}

PyObject *device_wrap(const yard_device *device) {
    PyObject *package = PyImport_ImportModule("memyard");
    PyObject *result = package == nullptr
                           ? nullptr
                           : PyObject_CallMethod(package, "Device", "s", yard_device_describe(device)->id);
    Py_XDECREF(package);
    return result;
}

static PyObject *describe_device(PyObject *, PyObject *id) {
    static const char *const types[] = {
        [YARD_DEVICE_CPU] = "cpu", [YARD_DEVICE_GPU] = "gpu", [YARD_DEVICE_OTHER] = "other"};
    yard_device *device = nullptr;
    if (!to_device(id, &device)) {
        return nullptr;
    }
    const yard_device_info *info = yard_device_describe(device);
    return Py_BuildValue("{ss ss sI ss ss ss ss ss sK sI sI}", "id", info->id, "backend", info->backend,
                         "index", info->index, "type", types[info->type], "name", info->name, "vendor",
                         info->vendor, "architecture", info->architecture, "driver_version",
                         info->driver_version, "memory_size", (unsigned long long)info->memory_size,
                         "compute_units", info->compute_units, "alignment", info->alignment);
}

static PyObject *device_ids(PyObject *, PyObject *) {
    yard_runtime *runtime;
    if (!succeeds(shared_runtime(&runtime))) {
        return nullptr;
    }
    size_t count;
    WITHOUT_GIL(count = yard_device_count(runtime));
    PyObject *ids = PyList_New(0);
    for (size_t i = 0; ids != nullptr && i < count; i++) {
        list_take(&ids, PyUnicode_FromString(yard_device_describe(yard_device_at(runtime, i))->id));
    }
    return ids;
}

// A child of fork() does not inherit the CPU's device memory, and would crash on a NumPy view of it.
yard_status find_pool(yard_device *device, yard_memory_kind kind, yard_pool **out) {
    bool is_viewable = (yard_device_describe(device)->capabilities & YARD_HAS_HOST_ACCESS) != 0;
    return yard_device_pool(device, is_viewable && kind == YARD_MEMORY_DEVICE ? YARD_MEMORY_HOST : kind, out);
}

static int to_pool(PyObject *device_and_kind, yard_pool **out) {
    yard_device *device;
    yard_memory_kind kind;
    return PyArg_Parse(device_and_kind, "(O&O&)", to_device, &device, to_kind, &kind) &&
           succeeds(find_pool(device, kind, out));
}

static PyObject *pool_measure(PyObject *, PyObject *key) {
    yard_pool *pool;
    yard_pool_statistics now;
    if (!to_pool(key, &pool) || !succeeds(yard_pool_measure(pool, &now))) {
        return nullptr;
    }
    typedef unsigned long long count;
    return Py_BuildValue("{sK sK sK sK sK sK sK sK}", "live", (count)now.live, "peak_live",
                         (count)now.peak_live, "held", (count)now.held, "peak_held", (count)now.peak_held,
                         "limit", (count)now.limit, "allocations", (count)now.allocations, "frees",
                         (count)now.frees, "driver_calls", (count)now.driver_calls);
}

static PyObject *pool_reset_peaks(PyObject *, PyObject *key) {
    yard_pool *pool;
    return none_if(to_pool(key, &pool) && succeeds(yard_pool_reset_peaks(pool)));
}

static PyObject *shrink_pool(PyObject *arguments, yard_status (*shrink)(yard_pool *pool, size_t size)) {
    yard_pool *pool;
    size_t size;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_pool, &pool, to_size, &size)) {
        return nullptr;
    }
    yard_status status;
    WITHOUT_GIL(status = shrink(pool, size));
    return none_if(succeeds(status));
}

static PyObject *pool_trim(PyObject *, PyObject *arguments) {
    return shrink_pool(arguments, yard_pool_trim);
}

static PyObject *pool_set_limit(PyObject *, PyObject *arguments) {
    return shrink_pool(arguments, yard_pool_set_limit);
}

bool add_devices(PyObject *module) {
    static PyMethodDef functions[] = {
        {"describe_device", describe_device, METH_O, nullptr},
        {"device_ids", device_ids, METH_NOARGS, nullptr},
        {"pool_measure", pool_measure, METH_O, nullptr},
        {"pool_reset_peaks", pool_reset_peaks, METH_O, nullptr},
        {"pool_trim", pool_trim, METH_VARARGS, nullptr},
        {"pool_set_limit", pool_set_limit, METH_VARARGS, nullptr},
        {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
