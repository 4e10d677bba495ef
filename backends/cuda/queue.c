// Streams and events.
#include "driver.h"

constexpr int MAX_SPARE_EVENTS = 4096;

static yard_status wrap_stream(yard_backend_device *device, CUstream stream, bool adopted,
                               yard_backend_queue **out) {
    yard_backend_queue *queue = malloc(sizeof *queue);
    if (queue == nullptr) {
        return cuda_out_of_host_memory(device->host);
    }
    *queue = (yard_backend_queue){.device = device, .stream = stream, .adopted = adopted};
    pthread_mutex_init(&queue->gate_order, nullptr);
    *out = queue;
    return YARD_OK;
}

yard_status cuda_queue_create(yard_backend_device *device, yard_backend_queue **out) {
    CUDA_ENTER(device);
    CUstream stream = nullptr;
    YARD_TRY(cuda_check(device, cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream"));
    yard_status status = wrap_stream(device, stream, false, out);
    if (status != YARD_OK) {
        cuStreamDestroy(stream);
    }
    return status;
}

static yard_status adopt(yard_backend_device *device, void *native, yard_backend_queue **out) {
    // The per-thread handle would name another stream on each of our threads. The legacy stream is ordered
    // with all of those.
    if (native == nullptr || native == CU_STREAM_LEGACY || native == CU_STREAM_PER_THREAD) {
        return wrap_stream(device, native == nullptr ? nullptr : CU_STREAM_LEGACY, true, out);
    }
    CUDA_ENTER(device);
    CUcontext owner = nullptr;
    YARD_TRY(cuda_check(device, cuStreamGetCtx(native, &owner), "adopt the stream"));
    if (owner != device->context) {
        return device->host->fail(YARD_INVALID_ARGUMENT, "the stream belongs to a foreign context");
    }
    return wrap_stream(device, native, true, out);
}

void cuda_queue_destroy(yard_backend_queue *queue) {
    cuda_gate_destroy(queue);
    if (!queue->adopted) {
        CUDA_ENTER(queue->device);
        cuStreamDestroy(queue->stream);
    }
    pthread_mutex_destroy(&queue->gate_order);
    free(queue);
}

/// Such an error says nothing about the work that was queued.
static bool is_about_capture(CUresult result) {
    return result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
           result <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
}

/// After a fault the driver's waits return at once, while the host functions before them are still to run.
static yard_status conclude(yard_backend_device *device, CUresult result, const yard_backend_queue *queue,
                            uint64_t call_count, bool block) {
    if (result == CUDA_SUCCESS) {
        return YARD_OK;
    }
    if (result == CUDA_ERROR_NOT_READY || is_about_capture(result) ||
        !cuda_calls_finish(device, queue, call_count, block)) {
        return YARD_NOT_READY;
    }
    return cuda_failure(device->host, result, "complete the queued work");
}

yard_status cuda_queue_wait(yard_backend_queue *queue, bool block) {
    CUDA_ENTER(queue->device);
    uint64_t call_count = queue->device->call_count;
    CUresult result = block ? cuStreamSynchronize(queue->stream) : cuStreamQuery(queue->stream);
    return conclude(queue->device, result, queue, call_count, block);
}

yard_status cuda_queue_await(yard_backend_queue *queue, yard_backend_event *event) {
    CUDA_ENTER_TO_QUEUE(queue->device);
    return cuda_check(queue->device, cuStreamWaitEvent(queue->stream, event->event, 0), "queue a wait");
}

/// The legacy stream cannot capture, but is out of bounds while a stream that is ordered with it does.
bool cuda_is_capturing(yard_backend_queue *queue) {
    CUDA_ENTER_TO_QUEUE(queue->device);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = cuStreamIsCapturing(queue->stream, &status);
    return result == CUDA_SUCCESS ? status != CU_STREAM_CAPTURE_STATUS_NONE : is_about_capture(result);
}

static yard_backend_event *take_spare_event(yard_backend_device *device, bool timed) {
    pthread_mutex_lock(&device->event_guard);
    yard_backend_event *event = SLIST_FIRST(&device->spare_events[timed]);
    if (event != nullptr) {
        SLIST_REMOVE_HEAD(&device->spare_events[timed], link);
        device->spare_event_count--;
    }
    pthread_mutex_unlock(&device->event_guard);
    return event;
}

static CUresult make_event(yard_backend_device *device, bool timed, yard_backend_event **out) {
    *out = take_spare_event(device, timed);
    if (*out != nullptr) {
        return CUDA_SUCCESS;
    }
    CUevent native = nullptr;
    CUDA_TRY(cuEventCreate(&native, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING));
    *out = spares_take(&device->event_records, sizeof **out);
    if (*out == nullptr) {
        cuEventDestroy(native);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    **out = (yard_backend_event){.device = device, .event = native, .timed = timed};
    return CUDA_SUCCESS;
}

static CUresult record(yard_backend_queue *queue, bool timed, yard_backend_event **out) {
    yard_backend_event *event = nullptr;
    CUDA_TRY(make_event(queue->device, timed, &event));
    event->queue = queue;
    event->call_count = queue->device->call_count;
    CUresult result = cuEventRecord(event->event, queue->stream);
    if (result != CUDA_SUCCESS) {
        cuda_event_destroy(event);
        return result;
    }
    *out = event;
    return CUDA_SUCCESS;
}

yard_status cuda_event_record(yard_backend_queue *queue, bool timed, yard_backend_event **out) {
    CUDA_ENTER_TO_QUEUE(queue->device);
    return cuda_check(queue->device, record(queue, timed, out), "record an event");
}

/// A pending event can be reused: a stream that waits for it keeps what it stood for at the time.
void cuda_event_destroy(yard_backend_event *event) {
    yard_backend_device *device = event->device;
    pthread_mutex_lock(&device->event_guard);
    bool kept = device->spare_event_count < MAX_SPARE_EVENTS;
    if (kept) {
        SLIST_INSERT_HEAD(&device->spare_events[event->timed], event, link);
        device->spare_event_count++;
    }
    pthread_mutex_unlock(&device->event_guard);
    if (!kept) {
        CUDA_ENTER(device);
        cuEventDestroy(event->event);
        spares_give(&device->event_records, event);
    }
}

void cuda_destroy_spare_events(yard_backend_device *device) {
    for (int timed = 0; timed < 2; timed++) {
        for (yard_backend_event *event; (event = take_spare_event(device, timed)) != nullptr;) {
            cuEventDestroy(event->event);
            spares_give(&device->event_records, event);
        }
    }
}

yard_status cuda_event_wait(yard_backend_event *event, bool block) {
    CUDA_ENTER(event->device);
    CUresult result = block ? cuEventSynchronize(event->event) : cuEventQuery(event->event);
    return conclude(event->device, result, event->queue, event->call_count, block);
}

yard_status cuda_event_elapsed(yard_backend_event *start, yard_backend_event *end, double *seconds) {
    CUDA_ENTER(start->device);
    float milliseconds = 0;
    CUresult result = cuEventElapsedTime(&milliseconds, start->event, end->event);
    *seconds = (double)milliseconds / 1000;
    return cuda_check(start->device, result, "time the events");
}

static void *native_context(yard_backend_device *device) {
    return device->context;
}

static void *native_stream(yard_backend_queue *queue) {
    return queue->stream;
}

const yard_backend_natives cuda_natives = {
    .context = native_context,
    .queue = native_stream,
    .adopt = adopt,
    .is_capturing = cuda_is_capturing,
};
