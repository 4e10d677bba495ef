// Queues and events. A queue keeps the arrays of its pending work alive.
#include "queue.h"

#include "work.h"

#include <structmember.h>

PyTypeObject *queue_type;
static PyTypeObject *event_type;

static PyObject *done_from(yard_status status) {
    return status == YARD_NOT_READY || succeeds(status) ? PyBool_FromLong(status == YARD_OK) : nullptr;
}

static bool event_is_usable(const event_object *event) {
    return is_usable("event", event->epoch, false);
}

static int to_event(PyObject *object, event_object **out) {
    if (!PyObject_TypeCheck(object, event_type)) {
        return refuse(PyExc_TypeError, "expected an Event, not %R", Py_TYPE(object));
    }
    *out = (event_object *)object;
    return event_is_usable(*out);
}

bool event_wait(event_object *event) {
    yard_status status;
    WITHOUT_GIL(status = yard_event_wait(event->handle));
    return succeeds(status);
}

static PyObject *event_wait_method(event_object *event, PyObject *) {
    return none_if(event_is_usable(event) && event_wait(event));
}

static PyObject *event_done(event_object *event, void *) {
    return event_is_usable(event) ? done_from(yard_event_query(event->handle)) : nullptr;
}

static PyObject *event_seconds_since(event_object *end, PyObject *argument) {
    event_object *start = nullptr;
    if (!event_is_usable(end) || !to_event(argument, &start)) {
        return nullptr;
    }
    double seconds;
    yard_status status;
    WITHOUT_GIL(status = yard_event_elapsed(start->handle, end->handle, &seconds));
    return succeeds(status) ? PyFloat_FromDouble(seconds) : nullptr;
}

static void event_dealloc(event_object *event) {
    if (event->epoch == fork_epoch) {
        yard_event_destroy(event->handle);
    }
    object_free(event);
}

event_object *queue_record(queue_object *queue, unsigned flags) {
    event_object *event = (event_object *)PyType_GenericAlloc(event_type, 0);
    if (event == nullptr) {
        return nullptr;
    }
    event->epoch = fork_epoch;
    if (!succeeds(yard_event_record(queue->handle, flags, &event->handle))) {
        Py_CLEAR(event);
    }
    return event;
}

// Ending work can run any Python code, so it is unlinked first.
static void end_oldest_work(queue_object *queue) {
    queued_work *ended = queue->oldest;
    queue->oldest = ended->next;
    work_end(ended);
}

static void end_complete_work(queue_object *queue) {
    while (queue->oldest != nullptr && yard_event_query(queue->oldest->done->handle) != YARD_NOT_READY) {
        end_oldest_work(queue);
    }
}

event_object *queue_track(queue_object *queue, queued_work *work) {
    event_object *done = queue_record(queue, 0);
    if (done == nullptr) {
        WITHOUT_GIL(yard_queue_wait(queue->handle));
        work_end(work);
        return nullptr;
    }
    *(queue->oldest == nullptr ? &queue->oldest : &queue->newest->next) = work;
    queue->newest = work;
    work_set_done(work, done);
    end_complete_work(queue);
    return done;
}

static bool queue_wait(queue_object *queue) {
    yard_status status;
    WITHOUT_GIL(status = yard_queue_wait(queue->handle));
    if (status == YARD_OK) {
        end_complete_work(queue);
    }
    return succeeds(status);
}

static void destroy_handle(queue_object *queue) {
    yard_queue *handle = queue->handle;
    queue->handle = nullptr;
    if (queue->epoch == fork_epoch) {
        WITHOUT_GIL(yard_queue_destroy(handle));
    }
    while (queue->oldest != nullptr) {
        end_oldest_work(queue);
    }
    Py_CLEAR(queue->native_owner);
}

bool queue_hold(queue_object *queue) {
    if (!is_usable("queue", queue->epoch, queue->is_closed)) {
        return false;
    }
    queue->holds++;
    Py_INCREF(&queue->base);
    return true;
}

void queue_release(queue_object *queue) {
    if (--queue->holds == 0 && queue->is_closed) {
        destroy_handle(queue);
    }
    Py_DECREF(&queue->base);
}

static void queue_dealloc(queue_object *queue) {
    if (queue->handle != nullptr) {
        destroy_handle(queue);
    }
    object_free(queue);
}

// Without a `native` handle to adopt, the queue is a new one.
static queue_object *queue_create(yard_device *device, void *const *native, PyObject *owner) {
    queue_object *queue = (queue_object *)PyType_GenericAlloc(queue_type, 0);
    if (queue == nullptr) {
        return nullptr;
    }
    queue->device = device;
    queue->epoch = fork_epoch;
    if (!succeeds(native == nullptr ? yard_queue_create(device, &queue->handle)
                                    : yard_queue_adopt(device, *native, YARD_ADOPT_CALLER_TRACKS_CAPTURE,
                                                       &queue->handle))) {
        Py_DECREF(&queue->base);
        return nullptr;
    }
    queue->native_owner = Py_XNewRef(owner);
    return queue;
}

queue_object *queue_of_device(yard_device *device, queue_role role) {
    static queue_object *queues[QUEUE_ROLES];
    for (queue_object *queue = queues[role]; queue != nullptr; queue = queue->next_of_role) {
        if (queue->device == device && queue->epoch == fork_epoch) {
            return queue;
        }
    }
    queue_object *created = queue_create(device, nullptr, nullptr);
    if (created != nullptr) {
        created->next_of_role = queues[role];
        queues[role] = created;
    }
    return created;
}

static PyObject *queue_new(PyTypeObject *, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"device", nullptr};
    PyObject *id = Py_None;
    yard_device *device;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O:Queue", names, &id) ||
        !to_device(id, &device)) {
        return nullptr;
    }
    return (PyObject *)queue_create(device, nullptr, nullptr);
}

static PyObject *queue_adopt(PyObject *, PyObject *arguments) {
    yard_device *device;
    PyObject *native, *owner;
    if (!PyArg_ParseTuple(arguments, "O&O!O:_adopt", to_device, &device, &PyLong_Type, &native, &owner)) {
        return nullptr;
    }
    void *address = PyLong_AsVoidPtr(native);
    return PyErr_Occurred() ? nullptr : (PyObject *)queue_create(device, &address, owner);
}

static PyObject *queue_wait_method(queue_object *queue, PyObject *) {
    if (!queue_hold(queue)) {
        return nullptr;
    }
    bool waited = queue_wait(queue);
    queue_release(queue);
    return none_if(waited);
}

static PyObject *queue_close(queue_object *queue, PyObject *) {
    if (queue->is_closed || queue->epoch != fork_epoch || !queue_hold(queue)) {
        Py_RETURN_NONE;
    }
    queue->is_closed = true;
    bool waited = queue_wait(queue);
    queue_release(queue);
    return none_if(waited);
}

static PyObject *queue_record_method(queue_object *queue, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"timed", nullptr};
    int timed = false;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$p:record", names, &timed) ||
        !queue_hold(queue)) {
        return nullptr;
    }
    event_object *event = queue_record(queue, timed ? YARD_EVENT_TIMED : 0);
    queue_release(queue);
    return (PyObject *)event;
}

static PyObject *queue_wait_for(queue_object *queue, PyObject *argument) {
    event_object *event = nullptr;
    if (!to_event(argument, &event) || !queue_hold(queue)) {
        return nullptr;
    }
    yard_status status;
    WITHOUT_GIL(status = yard_queue_await(queue->handle, event->handle));
    bool is_waiting = succeeds(status);
    queue_release(queue);
    return none_if(is_waiting);
}

static PyObject *queue_done(queue_object *queue, void *) {
    if (!queue_hold(queue)) {
        return nullptr;
    }
    PyObject *done = done_from(yard_queue_query(queue->handle));
    if (done == Py_True) {
        end_complete_work(queue);
    }
    queue_release(queue);
    return done;
}

static PyObject *queue_native(queue_object *queue, void *) {
    void *native;
    if (!is_usable("queue", queue->epoch, queue->is_closed) ||
        !succeeds(yard_queue_native(queue->handle, &native))) {
        return nullptr;
    }
    return PyLong_FromVoidPtr(native);
}

static PyObject *queue_device(queue_object *queue, void *) {
    return device_wrap(queue->device);
}

static PyObject *queue_closed(queue_object *queue, void *) {
    return PyBool_FromLong(queue->is_closed);
}

static PyMethodDef event_methods[] = {
    {"wait", METHOD(event_wait_method), METH_NOARGS, "Blocks until the event is complete."},
    {"seconds_since", METHOD(event_seconds_since), METH_O,
     "Waits for two timed events, and gives the time between them."},
    {},
};

static PyGetSetDef event_properties[] = {
    {"done", (getter)event_done, nullptr, "Whether the event is complete.", nullptr},
    {},
};

static PyType_Slot event_slots[] = {
    {Py_tp_doc, "One point in a queue's order."},
    {Py_tp_dealloc, event_dealloc},
    {Py_tp_methods, event_methods},
    {Py_tp_getset, event_properties},
    {},
};

static PyMethodDef queue_methods[] = {
    {"copy", METHOD(queue_copy), BOUND_CALL,
     "copy($self, dst, src)\n--\n\nQueues memyard.copy(), and returns its event."},
    {"copy_many", METHOD(queue_copy_many), METH_O, "Queues memyard.copy_many(), and returns its event."},
    {"fill", METHOD(queue_fill), BOUND_CALL,
     "fill($self, dst, pattern)\n--\n\nQueues memyard.fill(), and returns its event."},
    {"record", METHOD(queue_record_method), METH_VARARGS | METH_KEYWORDS,
     "record($self, *, timed=False)\n--\n\nMakes an event for the work submitted so far."},
    {"wait_for", METHOD(queue_wait_for), METH_O, "Makes later work wait for an event, without blocking."},
    {"wait", METHOD(queue_wait_method), METH_NOARGS, "Blocks until the work submitted so far is complete."},
    {"close", METHOD(queue_close), METH_NOARGS, "Waits for the queue's work, and releases the queue."},
    {"__enter__", return_self, METH_NOARGS, nullptr},
    {"__exit__", METHOD(queue_close), METH_VARARGS, nullptr},
    {"_adopt", queue_adopt, METH_VARARGS | METH_STATIC, nullptr},
    {},
};

static PyGetSetDef queue_properties[] = {
    {"device", (getter)queue_device, nullptr, "The device that does the work.", nullptr},
    {"done", (getter)queue_done, nullptr, "Whether no work is pending.", nullptr},
    {"closed", (getter)queue_closed, nullptr, "Whether close() was called.", nullptr},
    {"native", (getter)queue_native, nullptr, "The address of the CUstream or cl_command_queue.", nullptr},
    {},
};

static PyMemberDef queue_members[] = {
    {"_holds", T_PYSSIZET, offsetof(queue_object, holds), READONLY, nullptr},
    {},
};

static PyType_Slot queue_slots[] = {
    {Py_tp_doc, "Queue(device=None)\n--\n\nWork that a device does in order, while Python goes on."},
    {Py_tp_new, queue_new},
    {Py_tp_dealloc, queue_dealloc},
    {Py_tp_methods, queue_methods},
    {Py_tp_getset, queue_properties},
    {Py_tp_members, queue_members},
    {},
};

bool add_queues(PyObject *module) {
    static PyType_Spec event = {"memyard.Event", sizeof(event_object), 0,
                                FINAL_TYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, event_slots};
    static PyType_Spec queue = {"memyard.Queue", sizeof(queue_object), 0, FINAL_TYPE, queue_slots};
    return add_type(module, &event, &event_type) && add_type(module, &queue, &queue_type);
}
