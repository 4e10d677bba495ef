// Marks points in a queue, and waits for them on the host or in another queue.
#include "event.h"

#include <stdlib.h>
#include <time.h>

/// A marker takes a moment to pass through even an idle queue. This is how long a query allows for that.
constexpr int IDLE_POLL_COUNT = 20;
constexpr int IDLE_POLL_NANOSECONDS = 20000;

struct yard_backend_event {
    yard_backend_queue *queue;
    cl_event marker;
    /// The host functions before the marker. They are waited for apart, because a failure completes the
    /// marker while they still run.
    uint64_t call_count;
    atomic_size_t references;
};

/// Moves the queue's tail past all its work. This and the next three functions need the queue's order held.
static cl_int mark_tail(yard_backend_queue *queue) {
    DRIVER_SECTION(queue->device);
    cl_event marker;
    cl_int error = clEnqueueMarkerWithWaitList(queue->native, 0, nullptr, &marker);
    if (error != CL_SUCCESS) {
        return error;
    }
    // Polling the marker, and waiting for it in another queue, both need it flushed.
    attendant_flush(&queue->attendant);
    queue_set_tail(queue, marker);
    return CL_SUCCESS;
}

static cl_int retain_tail(yard_backend_queue *queue, cl_event *out) {
    DRIVER_SECTION(queue->device);
    *out = queue->tail;
    return clRetainEvent(queue->tail);
}

/// Several drivers give a marker no time, or the time at which it was queued. A fill gets the device's own.
static cl_int enqueue_tick(yard_backend_queue *queue, cl_event *out) {
    yard_backend_device *device = queue->device;
    const cl_uint tick = 0;
    cl_int error = CL_SUCCESS;
    if (queue->clock == nullptr) {
        queue->clock =
            clCreateCommandQueue(device->context, device->traits.id, CL_QUEUE_PROFILING_ENABLE, &error);
    }
    if (error == CL_SUCCESS && queue->dial == nullptr) {
        queue->dial = clCreateBuffer(device->context, CL_MEM_READ_WRITE, sizeof tick, nullptr, &error);
    }
    if (error != CL_SUCCESS) {
        return error;
    }
    return clEnqueueFillBuffer(queue->clock, queue->dial, &tick, sizeof tick, 0, sizeof tick, 1, &queue->tail,
                               out);
}

/// Takes a timestamp at the tail. Profiling would slow each command of the queue itself, and an adopted queue
/// may not have it, so the stamp is taken in a second queue, for which the first one waits.
static cl_int stamp_tail(yard_backend_queue *queue, cl_event *out) {
    yard_backend_device *device = queue->device;
    DRIVER_SECTION(device);
    cl_int error = enqueue_tick(queue, out);
    if (error != CL_SUCCESS) {
        return error;
    }
    if (!device->traits.is_serial) {
        clFlush(queue->clock);
    }
    error = clEnqueueBarrierWithWaitList(queue->native, 1, out, nullptr);
    error = error == CL_SUCCESS ? mark_tail(queue) : error;
    if (error != CL_SUCCESS) {
        clReleaseEvent(*out);
    }
    return error;
}

yard_status event_record(yard_backend_queue *queue, bool timed, yard_backend_event **out) {
    yard_backend_event *event = spares_take(&queue->spare_events, sizeof *event);
    if (event == nullptr) {
        return driver_fail(queue->device->host, CL_OUT_OF_HOST_MEMORY, "record an event");
    }
    pthread_mutex_lock(&queue->order);
    *event = (yard_backend_event){queue, nullptr, queue->attendant.calls_queued, 1};
    cl_int error = mark_tail(queue);
    if (error == CL_SUCCESS) {
        error = timed ? stamp_tail(queue, &event->marker) : retain_tail(queue, &event->marker);
    }
    pthread_mutex_unlock(&queue->order);
    if (error != CL_SUCCESS) {
        spares_give(&queue->spare_events, event);
        return driver_fail(queue->device->host, error, "record an event");
    }
    queue->references++;
    *out = event;
    return YARD_OK;
}

static void release_marker(const yard_backend_event *event) {
    DRIVER_SECTION(event->queue->device);
    clReleaseEvent(event->marker);
}

void event_destroy(yard_backend_event *event) {
    if (--event->references == 0) {
        yard_backend_queue *queue = event->queue;
        release_marker(event);
        spares_give(&queue->spare_events, event);
        queue_release(queue);
    }
}

static cl_int state_of(yard_backend_device *device, cl_event marker, bool block) {
    DRIVER_SECTION(device);
    return driver_event_state(marker, block);
}

static yard_status report(yard_backend_device *device, cl_int state) {
    if (state < CL_COMPLETE) {
        return device->host->fail(YARD_DEVICE_ERROR, "queued work failed: %s (%d)", driver_error_name(state),
                                  state);
    }
    return state == CL_COMPLETE ? YARD_OK : YARD_NOT_READY;
}

yard_status event_wait(yard_backend_event *event, bool block) {
    yard_backend_queue *queue = event->queue;
    if (!attendant_wait(&queue->attendant, event->call_count, block)) {
        return YARD_NOT_READY;
    }
    return report(queue->device, state_of(queue->device, event->marker, block));
}

static yard_status timestamp(const yard_backend_event *event, cl_ulong *nanoseconds) {
    yard_backend_device *device = event->queue->device;
    DRIVER_SECTION(device);
    cl_int error = clGetEventProfilingInfo(event->marker, CL_PROFILING_COMMAND_END, sizeof *nanoseconds,
                                           nanoseconds, nullptr);
    return driver_check(device->host, error, "read an event's time");
}

yard_status event_elapsed(yard_backend_event *start, yard_backend_event *end, double *seconds) {
    cl_ulong started, ended;
    YARD_TRY(timestamp(start, &started));
    YARD_TRY(timestamp(end, &ended));
    *seconds = (double)(int64_t)(ended - started) * 1e-9;
    return YARD_OK;
}

/// For a queue that takes no more markers, as after a fault.
static yard_status finish(yard_backend_queue *queue, uint64_t call_count, bool block) {
    if (!attendant_wait(&queue->attendant, call_count, block)) {
        return YARD_NOT_READY;
    }
    DRIVER_SECTION(queue->device);
    return report(queue->device, clFinish(queue->native));
}

static yard_status poll_briefly(yard_backend_event *event) {
    yard_status status = event_wait(event, false);
    for (int i = 0; i < IDLE_POLL_COUNT && status == YARD_NOT_READY; i++) {
        nanosleep(&(struct timespec){.tv_nsec = IDLE_POLL_NANOSECONDS}, nullptr);
        status = event_wait(event, false);
    }
    return status;
}

/// Whether only a new marker can tell that nobody else has submitted since the last one.
static bool may_hide_work(yard_backend_queue *queue, bool block) {
    return queue->is_shared &&
           (block || queue->tail == nullptr || state_of(queue->device, queue->tail, false) <= CL_COMPLETE);
}

// clFinish() need not report a command that failed, and cannot poll, so this waits for a marker.
yard_status queue_wait(yard_backend_queue *queue, bool block) {
    pthread_mutex_lock(&queue->order);
    yard_backend_event end = {queue, nullptr, queue->attendant.calls_queued, 1};
    queue->has_work_after_wait &= !block;
    bool is_probably_idle = !queue->has_work_after_tail && may_hide_work(queue, block);
    cl_int error = queue->has_work_after_tail || is_probably_idle ? mark_tail(queue) : CL_SUCCESS;
    if (error == CL_SUCCESS && queue->tail != nullptr) {
        error = retain_tail(queue, &end.marker);
    }
    pthread_mutex_unlock(&queue->order);
    if (error != CL_SUCCESS) {
        bool may_be_running = error == CL_OUT_OF_HOST_MEMORY;
        return may_be_running && !block ? YARD_NOT_READY : finish(queue, end.call_count, block);
    }
    if (end.marker == nullptr) {
        return YARD_OK;
    }
    yard_status status = is_probably_idle && !block ? poll_briefly(&end) : event_wait(&end, block);
    release_marker(&end);
    return status;
}

static void wait_and_destroy(void *event) {
    event_wait(event, true);
    event_destroy(event);
}

/// A serial driver would run the event's queue from inside this one's flush, and spin at its gates.
static yard_status await_on_host(yard_backend_queue *queue, yard_backend_event *event) {
    event->references++;
    yard_status status = submission_call(queue, wait_and_destroy, event, true);
    if (status != YARD_OK) {
        event->references--;
    }
    return status;
}

yard_status queue_await(yard_backend_queue *queue, yard_backend_event *event) {
    if (queue->device->traits.is_serial) {
        return await_on_host(queue, event);
    }
    submission_begin(queue);
    cl_int error = clEnqueueBarrierWithWaitList(queue->native, 1, &event->marker, nullptr);
    return submission_end(queue,
                          driver_check(queue->device->host, error, "make the queue wait for an event"));
}
