// Host functions.
//
// They go through cuStreamAddCallback because cuLaunchHostFunc drops them after a fault. The driver runs the
// callbacks of all streams on one thread, which may neither block nor call it. So a function that blocks is
// handed to its queue's gate: a thread, and a pinned word for which the stream waits.
#include "driver.h"

struct cuda_call {
    yard_backend_queue *queue;
    void (*function)(void *context);
    void *context;
    uint64_t number; ///< Among the device's calls, from 1.
    uint32_t ticket; ///< What the gate's word becomes afterwards.
    TAILQ_ENTRY(cuda_call) unfinished;
    STAILQ_ENTRY(cuda_call) due;
};

struct cuda_gate {
    yard_backend_device *device;
    size_t index; ///< Of its word.
    uint32_t last_ticket;
    pthread_t thread;
    pthread_cond_t call_due;
    STAILQ_HEAD(, cuda_call) due_calls;
    bool stopping;
};

static void retire(cuda_call *call) {
    yard_backend_device *device = call->queue->device;
    pthread_mutex_lock(&device->call_guard);
    TAILQ_REMOVE(&device->unfinished_calls, call, unfinished);
    spares_give(&device->call_records, call);
    pthread_cond_broadcast(&device->call_finished);
    pthread_mutex_unlock(&device->call_guard);
}

static bool has_unfinished(const yard_backend_device *device, const yard_backend_queue *queue,
                           uint64_t call_count) {
    for (const cuda_call *call = TAILQ_FIRST(&device->unfinished_calls);
         call != nullptr && call->number <= call_count; call = TAILQ_NEXT(call, unfinished)) {
        if (call->queue == queue) {
            return true;
        }
    }
    return false;
}

bool cuda_calls_finish(yard_backend_device *device, const yard_backend_queue *queue, uint64_t call_count,
                       bool block) {
    pthread_mutex_lock(&device->call_guard);
    while (block && has_unfinished(device, queue, call_count)) {
        pthread_cond_wait(&device->call_finished, &device->call_guard);
    }
    bool finished = !has_unfinished(device, queue, call_count);
    pthread_mutex_unlock(&device->call_guard);
    return finished;
}

/// Null means stop.
static cuda_call *take_due_call(cuda_gate *gate) {
    pthread_mutex_lock(&gate->device->call_guard);
    while (STAILQ_EMPTY(&gate->due_calls) && !gate->stopping) {
        pthread_cond_wait(&gate->call_due, &gate->device->call_guard);
    }
    cuda_call *call = STAILQ_FIRST(&gate->due_calls);
    if (call != nullptr) {
        STAILQ_REMOVE_HEAD(&gate->due_calls, due);
    }
    pthread_mutex_unlock(&gate->device->call_guard);
    return call;
}

/// This calls no driver function: another thread may hold the driver's locks while it waits for our stream.
static void *keep_gate(void *context) {
    cuda_gate *gate = context;
    for (cuda_call *call; (call = take_due_call(gate)) != nullptr;) {
        uint32_t ticket = call->ticket;
        call->function(call->context);
        retire(call);
        gate->device->gate_words[gate->index] = ticket;
    }
    return nullptr;
}

static bool take_word(cuda_gate *gate) {
    yard_backend_device *device = gate->device;
    pthread_mutex_lock(&device->call_guard);
    while (gate->index < CUDA_MAX_GATES && device->gate_taken[gate->index]) {
        gate->index++;
    }
    bool found = gate->index < CUDA_MAX_GATES;
    if (found) {
        device->gate_taken[gate->index] = true;
        device->gate_words[gate->index] = 0;
    }
    pthread_mutex_unlock(&device->call_guard);
    return found;
}

static void free_gate(cuda_gate *gate) {
    pthread_mutex_lock(&gate->device->call_guard);
    if (gate->index < CUDA_MAX_GATES) {
        gate->device->gate_taken[gate->index] = false;
    }
    pthread_mutex_unlock(&gate->device->call_guard);
    pthread_cond_destroy(&gate->call_due);
    free(gate);
}

static yard_status create_gate(yard_backend_queue *queue) {
    cuda_gate *gate = calloc(1, sizeof *gate);
    if (gate == nullptr) {
        return cuda_out_of_host_memory(queue->device->host);
    }
    gate->device = queue->device;
    pthread_cond_init(&gate->call_due, nullptr);
    STAILQ_INIT(&gate->due_calls);
    if (!take_word(gate) || !gate->device->host->start_thread(&gate->thread, keep_gate, gate)) {
        free_gate(gate);
        queue->device->host->fail(
            YARD_SYSTEM_ERROR, "cannot start a thread for the queue (at most %d have one)", CUDA_MAX_GATES);
        return YARD_SYSTEM_ERROR;
    }
    queue->gate = gate;
    return YARD_OK;
}

void cuda_gate_destroy(yard_backend_queue *queue) {
    cuda_gate *gate = queue->gate;
    if (gate == nullptr) {
        return;
    }
    pthread_mutex_lock(&gate->device->call_guard);
    gate->stopping = true;
    pthread_cond_signal(&gate->call_due);
    pthread_mutex_unlock(&gate->device->call_guard);
    pthread_join(gate->thread, nullptr);
    free_gate(gate);
}

static void run_here(CUstream, CUresult, void *context) {
    cuda_call *call = context;
    call->function(call->context);
    retire(call);
}

static void hand_to_gate(CUstream, CUresult, void *context) {
    cuda_call *call = context;
    cuda_gate *gate = call->queue->gate;
    pthread_mutex_t *guard = &gate->device->call_guard;
    pthread_mutex_lock(guard);
    STAILQ_INSERT_TAIL(&gate->due_calls, call, due);
    pthread_cond_signal(&gate->call_due);
    pthread_mutex_unlock(guard);
}

/// Queues a copy of `wanted`, and gives its number.
static yard_status add_callback(cuda_call *wanted, CUstreamCallback callback) {
    yard_backend_device *device = wanted->queue->device;
    cuda_call *call = spares_take(&device->call_records, sizeof *call);
    if (call == nullptr) {
        return cuda_out_of_host_memory(device->host);
    }
    pthread_mutex_lock(&device->call_guard);
    wanted->number = ++device->call_count;
    *call = *wanted;
    TAILQ_INSERT_TAIL(&device->unfinished_calls, call, unfinished);
    pthread_mutex_unlock(&device->call_guard);
    CUresult result = cuStreamAddCallback(wanted->queue->stream, callback, call, 0);
    if (result != CUDA_SUCCESS) {
        retire(call);
    }
    return cuda_check(device, result, "queue a host function");
}

static yard_status add_gated(cuda_call *call) {
    yard_backend_queue *queue = call->queue;
    if (queue->gate == nullptr) {
        YARD_TRY(create_gate(queue));
    }
    call->ticket = ++queue->gate->last_ticket;
    YARD_TRY(add_callback(call, hand_to_gate));
    CUdeviceptr word = cuda_address((const void *)&queue->device->gate_words[queue->gate->index]);
    if (cuStreamWaitValue32(queue->stream, word, call->ticket, CU_STREAM_WAIT_VALUE_GEQ) != CUDA_SUCCESS) {
        // The function cannot be taken back, so the only way left to keep later work behind it is to wait.
        cuda_calls_finish(queue->device, queue, call->number, true);
    }
    return YARD_OK;
}

yard_status cuda_queue_call(yard_backend_queue *queue, void (*function)(void *context), void *context,
                            bool blocks) {
    CUDA_ENTER(queue->device);
    if (cuda_is_capturing(queue)) {
        return queue->device->host->fail(YARD_UNSUPPORTED, "a host function cannot be captured in a graph");
    }
    cuda_call call = {.queue = queue, .function = function, .context = context};
    if (!blocks) {
        return add_callback(&call, run_here);
    }
    pthread_mutex_lock(&queue->gate_order);
    yard_status status = add_gated(&call);
    pthread_mutex_unlock(&queue->gate_order);
    return status;
}
