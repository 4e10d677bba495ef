// The mock drivers' queues and events. Each queue has a thread, which dawdles.
#include <stdlib.h>

#include "support/mock/driver.h"

struct yard_backend_queue {
    list link;
    yard_backend_device *device;
    pthread_t thread;
    condition has_work;
    list pending; ///< The first may be running.
    uint64_t submitted, completed;
    size_t owners; ///< Its creator, and those that adopted it.
    bool has_faulted, is_capturing;
};

struct yard_backend_event {
    yard_backend_device *device;
    size_t references;
    bool is_timed, is_complete, has_faulted, is_captured;
    struct timespec time;
};

static list queues = {&queues, &queues};
static condition progress = PTHREAD_COND_INITIALIZER;
static thread_local bool is_serving, is_in_host_function;

bool mock_owns_thread() {
    return is_serving;
}

yard_backend_device *mock_queue_device(const yard_backend_queue *queue) {
    return queue->device;
}

mock_work *mock_work_new(bool (*run)(mock_work *work), size_t range_count) {
    mock_work *work = mock_new(sizeof *work + range_count * sizeof *work->ranges);
    work->run = run;
    work->range_count = range_count;
    return work;
}

/// Locked.
static void event_drop(yard_backend_event *event) {
    if (event != nullptr && --event->references == 0) {
        free(event);
    }
}

/// Locked.
static void work_destroy(mock_work *work) {
    event_drop(work->signals);
    event_drop(work->awaits);
    free(work->copied);
    free(work);
}

/// As in CUDA, a device runs its host functions one at a time.
static bool takes_turns(const yard_backend_queue *queue, const mock_work *work) {
    return work->function != nullptr && !work->blocks && queue->device->variant == MOCK_DISCRETE;
}

static bool run(mock_work *work) {
    if (work->function != nullptr) {
        is_in_host_function = !work->blocks;
        mock_delay();
        work->function(work->context);
    } else if (work->run != nullptr) {
        mock_delay();
        return mock_enter(MOCK_WORK) == YARD_OK && work->run(work);
    }
    return true;
}

/// Locked.
static void do_first_work(yard_backend_queue *queue) {
    mock_work *work = CONTAINER_OF(queue->pending.next, mock_work, link);
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): work leaves the list before it is freed.
    bool takes_turn = takes_turns(queue, work);
    while ((work->awaits != nullptr && !work->awaits->is_complete) ||
           (takes_turn && queue->device->in_host_function)) {
        condition_wait(&progress, &mock_guard);
    }
    queue->device->in_host_function |= takes_turn;
    lock_release(&mock_guard);
    bool succeeded = run(work);
    lock_acquire(&mock_guard);
    queue->device->in_host_function &= !takes_turn;
    queue->has_faulted |= !succeeded;
    if (work->signals != nullptr) {
        work->signals->is_complete = true;
        work->signals->has_faulted = queue->has_faulted;
        clock_gettime(CLOCK_MONOTONIC, &work->signals->time);
    }
    list_remove(&work->link);
    work_destroy(work);
    queue->completed++;
    condition_wake_all(&progress);
}

static void *serve(void *context) {
    yard_backend_queue *queue = context;
    is_serving = true;
    lock_acquire(&mock_guard);
    while (queue->owners > 0 || !list_is_empty(&queue->pending)) {
        if (list_is_empty(&queue->pending)) {
            condition_wait(&queue->has_work, &mock_guard);
        } else {
            do_first_work(queue);
        }
    }
    lock_release(&mock_guard);
    return nullptr;
}

yard_status mock_queue_create(yard_backend_device *device, yard_backend_queue **out) {
    YARD_TRY(mock_enter(MOCK_QUEUE_CREATE));
    yard_backend_queue *queue = mock_new(sizeof *queue);
    *queue = (yard_backend_queue){.device = device, .owners = 1};
    list_init(&queue->pending);
    condition_init(&queue->has_work);
    lock_acquire(&mock_guard);
    list_append(&queues, &queue->link);
    lock_release(&mock_guard);
    if (pthread_create(&queue->thread, nullptr, serve, queue) != 0) {
        abort();
    }
    mock_count(MOCK_OBJECT_QUEUE, 1);
    *out = queue;
    return YARD_OK;
}

/// Locked. An event that was recorded on an idle queue does not make it busy.
static bool is_busy(const yard_backend_queue *queue) {
    LIST_EACH(link, &queue->pending) {
        if (CONTAINER_OF(link, mock_work, link)->signals == nullptr) {
            return true;
        }
    }
    return false;
}

void mock_queue_destroy(yard_backend_queue *queue) {
    mock_count(MOCK_OBJECT_QUEUE, -1);
    lock_acquire(&mock_guard);
    bool is_last = --queue->owners == 0;
    if (is_last && is_busy(queue)) {
        mock_report("queue_destroy under pending work");
    }
    condition_wake_one(&queue->has_work);
    lock_release(&mock_guard);
    if (is_last) {
        pthread_join(queue->thread, nullptr);
        lock_acquire(&mock_guard);
        list_remove(&queue->link);
        lock_release(&mock_guard);
        condition_destroy(&queue->has_work);
        free(queue);
    }
}

static void check_caller(const char *call) {
    if (is_in_host_function) {
        mock_report("%s from a host function that may not call the driver", call);
    }
}

yard_status mock_submit(yard_backend_queue *queue, mock_work *work, yard_status status) {
    check_caller("a submission");
    lock_acquire(&mock_guard);
    if (work->signals != nullptr) {
        work->signals->is_captured = queue->is_capturing;
    }
    if (status != YARD_OK || queue->is_capturing) {
        work_destroy(work);
    } else {
        list_append(&queue->pending, &work->link);
        queue->submitted++;
        condition_wake_one(&queue->has_work);
    }
    lock_release(&mock_guard);
    return status;
}

/// Locked.
static void drain(yard_backend_queue *queue) {
    for (uint64_t goal = queue->submitted; queue->completed < goal;) {
        condition_wait(&progress, &mock_guard);
    }
}

/// Locked. A step of 2 looks at the targets alone.
static bool touches(const yard_backend_queue *queue, mock_range range, size_t step) {
    LIST_EACH(link, &queue->pending) {
        const mock_work *work = CONTAINER_OF(link, mock_work, link);
        for (size_t i = 0; i < work->range_count; i += step) {
            uintptr_t start = (uintptr_t)work->ranges[i].bytes;
            if (start < (uintptr_t)range.bytes + range.size &&
                (uintptr_t)range.bytes < start + work->ranges[i].size) {
                return true;
            }
        }
    }
    return false;
}

yard_status mock_submit_pageable(yard_backend_queue *queue, mock_work *work, mock_range source) {
    lock_acquire(&mock_guard);
    bool is_written = touches(queue, source, 2);
    if (mock_random_below(4) == 0) {
        drain(queue);
    }
    lock_release(&mock_guard);
    return mock_submit(queue, work,
                       is_written ? mock_report("copy from ordinary memory that pending work writes")
                                  : YARD_OK);
}

bool mock_is_in_use(mock_range range, const yard_backend_program *program) {
    bool is_used = false;
    lock_acquire(&mock_guard);
    LIST_EACH(entry, &queues) {
        const yard_backend_queue *queue = CONTAINER_OF(entry, yard_backend_queue, link);
        is_used |= touches(queue, range, 1);
        LIST_EACH(link, &queue->pending) {
            is_used |= program != nullptr && CONTAINER_OF(link, mock_work, link)->program == program;
        }
    }
    lock_release(&mock_guard);
    return is_used;
}

static yard_status outcome(bool is_captured, bool is_complete, bool has_faulted) {
    if (is_captured) {
        return mock_report("a wait or query for work that is being captured");
    }
    if (!is_complete) {
        return YARD_NOT_READY;
    }
    return has_faulted ? yard_fail(YARD_DEVICE_ERROR, "queued work failed on cue") : mock_enter(MOCK_WAIT);
}

yard_status mock_queue_wait(yard_backend_queue *queue, bool block) {
    check_caller("queue_wait");
    lock_acquire(&mock_guard);
    if (block) {
        drain(queue);
    }
    bool is_complete = block || list_is_empty(&queue->pending);
    yard_status status = outcome(queue->is_capturing, is_complete, queue->has_faulted);
    queue->has_faulted &= !is_complete;
    lock_release(&mock_guard);
    return status;
}

yard_status mock_queue_await(yard_backend_queue *queue, yard_backend_event *event) {
    YARD_TRY(mock_enter(MOCK_AWAIT));
    mock_work *work = mock_work_new(nullptr, 0);
    lock_acquire(&mock_guard);
    bool is_valid = event->device == queue->device && event->is_captured == queue->is_capturing;
    work->awaits = event;
    event->references++;
    lock_release(&mock_guard);
    return mock_submit(queue, work,
                       is_valid ? YARD_OK : mock_report("queue_await across devices, or across a capture"));
}

yard_status mock_queue_call(yard_backend_queue *queue, void (*function)(void *context), void *context,
                            bool blocks) {
    YARD_TRY(mock_enter(MOCK_CALL));
    mock_work *work = mock_work_new(nullptr, 0);
    work->function = function;
    work->context = context;
    work->blocks = blocks;
    return mock_submit(queue, work, YARD_OK);
}

yard_status mock_event_record(yard_backend_queue *queue, bool timed, yard_backend_event **out) {
    YARD_TRY(mock_enter(MOCK_EVENT_RECORD));
    yard_backend_event *event = mock_new(sizeof *event);
    *event = (yard_backend_event){.device = queue->device, .references = 2, .is_timed = timed};
    mock_count(MOCK_OBJECT_EVENT, 1);
    mock_work *work = mock_work_new(nullptr, 0);
    work->signals = *out = event;
    return mock_submit(queue, work, YARD_OK);
}

void mock_event_destroy(yard_backend_event *event) {
    check_caller("event_destroy");
    mock_count(MOCK_OBJECT_EVENT, -1);
    lock_acquire(&mock_guard);
    event_drop(event);
    lock_release(&mock_guard);
}

yard_status mock_event_wait(yard_backend_event *event, bool block) {
    check_caller("event_wait");
    lock_acquire(&mock_guard);
    while (block && !event->is_complete && !event->is_captured) {
        condition_wait(&progress, &mock_guard);
    }
    yard_status status = outcome(event->is_captured, event->is_complete, event->has_faulted);
    lock_release(&mock_guard);
    return status;
}

yard_status mock_event_elapsed(yard_backend_event *start, yard_backend_event *end, double *seconds) {
    lock_acquire(&mock_guard);
    bool is_valid = start->is_timed && end->is_timed && start->is_complete && end->is_complete;
    *seconds = (double)(end->time.tv_sec - start->time.tv_sec) +
               (double)(end->time.tv_nsec - start->time.tv_nsec) / 1e9;
    lock_release(&mock_guard);
    return is_valid ? mock_enter(MOCK_WAIT) : mock_report("event_elapsed of an untimed or pending event");
}

void mock_set_capturing(void *native, bool capturing) {
    lock_acquire(&mock_guard);
    ((yard_backend_queue *)native)->is_capturing = capturing;
    lock_release(&mock_guard);
}

static void *native_context(yard_backend_device *device) {
    return device;
}

static void *native_queue(yard_backend_queue *queue) {
    return queue;
}

static yard_status adopt(yard_backend_device *device, void *native, yard_backend_queue **out) {
    YARD_TRY(mock_enter(MOCK_QUEUE_CREATE));
    yard_backend_queue *queue = native;
    if (queue == nullptr || queue->device != device) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the queue is not of this device's context");
    }
    lock_acquire(&mock_guard);
    queue->owners++;
    lock_release(&mock_guard);
    mock_count(MOCK_OBJECT_QUEUE, 1);
    *out = queue;
    return YARD_OK;
}

static bool is_capturing(yard_backend_queue *queue) {
    lock_acquire(&mock_guard);
    bool capturing = queue->is_capturing;
    lock_release(&mock_guard);
    return capturing;
}

const yard_backend_natives mock_natives = {native_context, native_queue, adopt, is_capturing};
