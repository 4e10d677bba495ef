// Queues: a list of operations, and a thread that runs them.
#include "queue.h"

#include <stdio.h>
#include <string.h>

#include "base/os.h"
#include "base/spin.h"
#include "base/status.h"

/// Sleeping and waking cost about this much, so spinning for it at worst doubles the cost.
constexpr uint64_t SPIN_NANOSECONDS = 50000;
constexpr size_t LEAST_CAPACITY = 448; ///< Room for a launch with its arguments.
constexpr size_t MAX_SPARE_CAPACITY = 8192;
constexpr size_t MAX_SPARE_OPERATIONS = 1024;

typedef struct operation {
    list link;
    cpu_work work;
    size_t capacity, data_offset;
    alignas(CPU_ALIGNMENT) unsigned char bytes[]; ///< The task, then the data.
} operation;

static void keep_failure(yard_backend_queue *queue, yard_status status) {
    lock_acquire(&queue->guard);
    if (queue->failed_at == queue->reported_at) {
        queue->failure = status;
        snprintf(queue->message, sizeof queue->message, "%s", yard_error_message());
        queue->failed_at = queue->completed + 1;
    }
    lock_release(&queue->guard);
}

static void run_operation(yard_backend_queue *queue, const operation *next) {
    yard_status status = next->work(queue->host, next->bytes, next->bytes + next->data_offset);
    if (status != YARD_OK) {
        keep_failure(queue, status);
    }
    queue->completed++;
    if (queue->sleeping_waiters > 0) {
        lock_acquire(&queue->guard);
        condition_wake_all(&queue->work_completed);
        lock_release(&queue->guard);
    }
}

static void recycle(yard_backend_queue *queue, operation *used) {
    if (queue->spare_operation_count < MAX_SPARE_OPERATIONS && used->capacity <= MAX_SPARE_CAPACITY) {
        list_append(&queue->spare_operations, &used->link);
        queue->spare_operation_count++;
    } else {
        free(used);
    }
}

/// Gives back the operation that has run, if any, and waits for the next. Null means stop.
static operation *take_next(yard_backend_queue *queue, operation *used) {
    spin_until(&queue->submitted, queue->completed + 1, SPIN_NANOSECONDS);
    lock_acquire(&queue->guard);
    if (used != nullptr) {
        recycle(queue, used);
    }
    while (list_is_empty(&queue->pending) && !queue->stopping) {
        queue->sleeping = true;
        condition_wait(&queue->work_arrived, &queue->guard);
    }
    operation *next = nullptr;
    if (!list_is_empty(&queue->pending)) {
        next = CONTAINER_OF(queue->pending.next, operation, link);
        list_remove(&next->link);
    }
    lock_release(&queue->guard);
    return next;
}

static void *serve(void *context) {
    yard_backend_queue *queue = context;
    for (operation *next = take_next(queue, nullptr); next != nullptr; next = take_next(queue, next)) {
        run_operation(queue, next);
    }
    return nullptr;
}

static operation *allocate_operation(size_t size) {
    size_t capacity = align_up(MAX(size, LEAST_CAPACITY), CPU_ALIGNMENT);
    operation *made = aligned_alloc(CPU_ALIGNMENT, sizeof *made + capacity);
    if (made != nullptr) {
        made->capacity = capacity;
    }
    return made;
}

/// Needs the lock. Operations differ in size, so they are kept in a list of their own, but in batches too.
static operation *make_operation(yard_backend_queue *queue, size_t size) {
    size_t wanted = queue->spare_operation_count == 0 ? SPARES_PER_BATCH : 0;
    for (operation *made; wanted > 0 && (made = allocate_operation(0)) != nullptr; wanted--) {
        recycle(queue, made);
    }
    if (queue->spare_operation_count > 0) {
        operation *used = CONTAINER_OF(queue->spare_operations.previous, operation, link);
        list_remove(&used->link);
        queue->spare_operation_count--;
        if (used->capacity >= size) {
            return used;
        }
        free(used);
    }
    return allocate_operation(size);
}

yard_status cpu_submit(yard_backend_queue *queue, cpu_work work, const void *task, size_t task_size,
                       const void *data, size_t data_size) {
    size_t data_offset = align_up(task_size, CPU_ALIGNMENT);
    lock_acquire(&queue->guard);
    // Many queues only ever see work that the caller's thread does itself, so the thread starts late.
    queue->started = queue->started || os_thread_start(&queue->thread, serve, queue);
    if (!queue->started) {
        lock_release(&queue->guard);
        return yard_fail(YARD_SYSTEM_ERROR, "cannot start a thread for the queue");
    }
    operation *made = make_operation(queue, data_offset + data_size);
    if (made == nullptr) {
        lock_release(&queue->guard);
        return out_of_host_memory();
    }
    made->work = work;
    made->data_offset = data_offset;
    memcpy(made->bytes, task, task_size);
    if (data_size > 0) {
        memcpy(made->bytes + data_offset, data, data_size);
    }
    list_append(&queue->pending, &made->link);
    bool wake = queue->sleeping;
    queue->sleeping = false;
    queue->submitted++;
    lock_release(&queue->guard);
    if (wake) {
        condition_wake_one(&queue->work_arrived);
    }
    return YARD_OK;
}

bool cpu_queue_reach(yard_backend_queue *queue, uint64_t position, bool block) {
    if (queue->completed >= position) {
        return true;
    }
    if (block && !spin_until(&queue->completed, position, SPIN_NANOSECONDS)) {
        lock_acquire(&queue->guard);
        queue->sleeping_waiters++;
        while (queue->completed < position) {
            condition_wait(&queue->work_completed, &queue->guard);
        }
        queue->sleeping_waiters--;
        lock_release(&queue->guard);
    }
    return block;
}

yard_status cpu_queue_failure(yard_backend_queue *queue, uint64_t since, uint64_t position, bool reports) {
    if (queue->failed_at <= since) {
        return YARD_OK;
    }
    yard_status status = YARD_OK;
    lock_acquire(&queue->guard);
    if (queue->failed_at <= position) {
        status = yard_fail(queue->failure, "%s", queue->message);
        if (reports) {
            queue->reported_at = queue->failed_at;
        }
    }
    lock_release(&queue->guard);
    return status;
}

void cpu_queue_drain(yard_backend_queue *queue) {
    cpu_queue_reach(queue, queue->submitted, true);
}

yard_status cpu_queue_wait(yard_backend_queue *queue, bool block) {
    uint64_t position = queue->submitted;
    return cpu_queue_reach(queue, position, block)
               ? cpu_queue_failure(queue, queue->reported_at, position, true)
               : YARD_NOT_READY;
}

const yard_backend_host *cpu_queue_host(const yard_backend_queue *queue) {
    return queue->host;
}

typedef struct call_task {
    void (*function)(void *context);
    void *context;
} call_task;

static yard_status run_call(const yard_backend_host *, const void *task, const void *) {
    const call_task *call = task;
    call->function(call->context);
    return YARD_OK;
}

// A function may block, since the thread is this queue's own.
yard_status cpu_call(yard_backend_queue *queue, void (*function)(void *context), void *context,
                     [[maybe_unused]] bool blocks) {
    call_task call = {function, context};
    return cpu_submit(queue, run_call, &call, sizeof call, nullptr, 0);
}

yard_status cpu_queue_create(yard_backend_device *device, yard_backend_queue **out) {
    yard_backend_queue *queue = calloc(1, sizeof *queue);
    if (queue == nullptr) {
        return out_of_host_memory();
    }
    queue->host = device->host;
    queue->references = 1;
    lock_init(&queue->guard);
    condition_init(&queue->work_arrived);
    condition_init(&queue->work_completed);
    list_init(&queue->pending);
    list_init(&queue->spare_operations);
    spares_init(&queue->spare_events);
    *out = queue;
    return YARD_OK;
}

void cpu_queue_unreference(yard_backend_queue *queue) {
    if (--queue->references > 0) {
        return;
    }
    spares_destroy(&queue->spare_events);
    condition_destroy(&queue->work_completed);
    condition_destroy(&queue->work_arrived);
    lock_destroy(&queue->guard);
    free(queue);
}

void cpu_queue_destroy(yard_backend_queue *queue) {
    lock_acquire(&queue->guard);
    queue->stopping = true;
    condition_wake_one(&queue->work_arrived);
    lock_release(&queue->guard);
    if (queue->started) {
        pthread_join(queue->thread, nullptr);
    }
    LIST_EACH(link, &queue->spare_operations) {
        free(CONTAINER_OF(link, operation, link));
    }
    cpu_queue_unreference(queue);
}
