// CuPy's allocator. Written in Python, it would cost more than CuPy's own pool.
#include "queue.h"
#include "streams.h"

// What CuPy's own pool gives.
constexpr size_t BLOCK_ALIGNMENT = 512;

/// Owns the memory of one of CuPy's arrays.
typedef struct block_object {
    PyObject base;
    queue_object *queue; ///< Held, once the span is allocated.
    yard_span span;
} block_object;

static PyTypeObject *block_type;

/// What memyard/cupy.py provides.
static struct {
    PyObject *get_device, *get_stream, *memory_type, *pointer_type, *queue_for, *allocate_elsewhere, *refuse;
} cupy;

/// The last answer of `queue_for` that was a queue.
static struct {
    PyObject *stream;
    queue_object *queue;
    long device;
    void *native;
} latest;

static yard_status allocate_span(const queue_object *queue, size_t size, yard_span *out) {
    yard_pool *pool;
    yard_alloc_options options = {.alignment = BLOCK_ALIGNMENT};
    YARD_TRY(yard_device_pool(queue->device, YARD_MEMORY_DEVICE, &pool));
    return yard_pool_alloc(pool, queue->handle, size, &options, out);
}

static block_object *block_create(queue_object *queue, size_t size) {
    block_object *block = (block_object *)PyType_GenericAlloc(block_type, 0);
    if (block == nullptr || !queue_hold(queue)) {
        Py_XDECREF((PyObject *)block);
        return nullptr;
    }
    yard_status status;
    WITHOUT_GIL(status = allocate_span(queue, size, &block->span));
    if (!succeeds(status)) {
        queue_release(queue);
        Py_DECREF(&block->base);
        return nullptr;
    }
    block->queue = queue;
    return block;
}

static void block_dealloc(block_object *block) {
    if (block->queue != nullptr) {
        if (block->queue->epoch == fork_epoch) {
            yard_free_in_order(block->span);
        }
        queue_release(block->queue);
    }
    object_free(block);
}

static bool remember(queue_object *queue, long device, PyObject *stream) {
    void *native;
    if (!succeeds(yard_queue_native(queue->handle, &native))) {
        return false;
    }
    auto earlier = latest;
    latest.stream = Py_NewRef(stream);
    latest.queue = (queue_object *)Py_NewRef(&queue->base);
    latest.device = device;
    latest.native = native;
    Py_XDECREF(earlier.stream);
    Py_XDECREF((PyObject *)earlier.queue);
    return true;
}

// Returns a queue, or None for a stream that CuPy's own pool must serve.
static PyObject *find_queue(PyObject *device, PyObject *stream) {
    long index = PyLong_AsLong(device);
    if (stream == latest.stream && index == latest.device &&
        (latest.native == nullptr || !stream_may_be_capturing(latest.native))) {
        return Py_NewRef(&latest.queue->base);
    }
    PyObject *queue = PyObject_CallFunctionObjArgs(cupy.queue_for, device, stream, nullptr);
    if (queue != nullptr && Py_IS_TYPE(queue, queue_type) &&
        !remember((queue_object *)queue, index, stream)) {
        Py_CLEAR(queue);
    }
    return queue;
}

static PyObject *pointer_to(block_object *block, PyObject *size, PyObject *device) {
    PyObject *address = PyLong_FromVoidPtr(block->span.pointer), *offset = PyLong_FromLong(0);
    PyObject *memory = address == nullptr ? nullptr
                                          : PyObject_CallFunctionObjArgs(cupy.memory_type, address, size,
                                                                         block, device, nullptr);
    PyObject *pointer = memory == nullptr
                            ? nullptr
                            : PyObject_CallFunctionObjArgs(cupy.pointer_type, memory, offset, nullptr);
    Py_XDECREF(address);
    Py_XDECREF(offset);
    Py_XDECREF(memory);
    return pointer;
}

static PyObject *allocate_for(PyObject *queue, PyObject *size, PyObject *device) {
    size_t bytes = 0;
    bool is_size = to_size(size, &bytes);
    if (is_size && (bytes == 0 || !Py_IS_TYPE(queue, queue_type))) {
        return PyObject_CallFunctionObjArgs(cupy.allocate_elsewhere, size, nullptr);
    }
    block_object *block = is_size ? block_create((queue_object *)queue, bytes) : nullptr;
    if (block != nullptr) {
        PyObject *pointer = pointer_to(block, size, device);
        Py_DECREF(&block->base);
        return pointer;
    }
    if (!PyErr_ExceptionMatches(PyExc_MemoryError) && !PyErr_ExceptionMatches(PyExc_OverflowError)) {
        return nullptr;
    }
    PyErr_Clear();
    return PyObject_CallFunctionObjArgs(cupy.refuse, device, size, nullptr);
}

static PyObject *allocate(PyObject *, PyObject *size) {
    PyObject *device = PyObject_CallNoArgs(cupy.get_device);
    PyObject *stream =
        device == nullptr ? nullptr : PyObject_CallFunctionObjArgs(cupy.get_stream, device, nullptr);
    PyObject *queue = stream == nullptr ? nullptr : find_queue(device, stream);
    PyObject *pointer = queue == nullptr ? nullptr : allocate_for(queue, size, device);
    Py_XDECREF(device);
    Py_XDECREF(stream);
    Py_XDECREF(queue);
    return pointer;
}

static PyObject *cupy_allocator(PyObject *, PyObject *arguments) {
    static PyMethodDef allocator = {"allocate", allocate, METH_O, nullptr};
    if (!PyArg_ParseTuple(arguments, "OOOOOOO", &cupy.get_device, &cupy.get_stream, &cupy.memory_type,
                          &cupy.pointer_type, &cupy.queue_for, &cupy.allocate_elsewhere, &cupy.refuse)) {
        return nullptr;
    }
    Py_INCREF(arguments); // For good: arrays may be made while the interpreter shuts down.
    return PyCFunction_New(&allocator, nullptr);
}

bool add_cupy_allocator(PyObject *module) {
    static PyType_Slot slots[] = {{Py_tp_dealloc, block_dealloc}, {}};
    static PyType_Spec spec = {"memyard._native.Block", sizeof(block_object), 0,
                               FINAL_TYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    static PyMethodDef functions[] = {{"cupy_allocator", cupy_allocator, METH_VARARGS, nullptr}, {0}};
    return add_type(module, &spec, &block_type) && PyModule_AddFunctions(module, functions) == 0;
}
