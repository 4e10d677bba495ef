// Device memory that is allocated and freed in a queue's order, for CuPy's allocator.
#include "queue.h"

// What CuPy's own pool gives.
constexpr size_t BLOCK_ALIGNMENT = 512;

typedef struct block_object {
    PyObject base;
    queue_object *queue; ///< Held, once the span is allocated.
    yard_span span;
} block_object;

static yard_status allocate(const queue_object *queue, size_t size, yard_span *out) {
    yard_pool *pool;
    yard_alloc_options options = {.alignment = BLOCK_ALIGNMENT};
    YARD_TRY(yard_device_pool(queue->device, YARD_MEMORY_DEVICE, &pool));
    return yard_pool_alloc(pool, queue->handle, size, &options, out);
}

static PyObject *block_new(PyTypeObject *type, PyObject *arguments, PyObject *) {
    queue_object *queue;
    size_t size;
    if (!PyArg_ParseTuple(arguments, "O!O&:Block", queue_type, &queue, to_size, &size)) {
        return nullptr;
    }
    block_object *block = (block_object *)PyType_GenericAlloc(type, 0);
    if (block == nullptr || !queue_hold(queue)) {
        Py_XDECREF((PyObject *)block);
        return nullptr;
    }
    yard_status status;
    WITHOUT_GIL(status = allocate(queue, size, &block->span));
    if (!succeeds(status)) {
        queue_release(queue);
        Py_DECREF(&block->base);
        return nullptr;
    }
    block->queue = queue;
    return &block->base;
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

static PyObject *block_pointer(block_object *block, void *) {
    return PyLong_FromVoidPtr(block->span.pointer);
}

bool add_blocks(PyObject *module) {
    static PyGetSetDef properties[] = {{"pointer", (getter)block_pointer, nullptr, nullptr, nullptr}, {}};
    static PyType_Slot slots[] = {
        {Py_tp_new, block_new}, {Py_tp_dealloc, block_dealloc}, {Py_tp_getset, properties}, {}};
    static PyType_Spec spec = {"memyard._native.Block", sizeof(block_object), 0, FINAL_TYPE, slots};
    static PyTypeObject *type;
    return add_type(module, &spec, &type);
}
