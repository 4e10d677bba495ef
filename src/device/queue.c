// The life of a queue, and how much of its work is known to be complete.
#include "device/queue.h"

#include "base/status.h"

/// Takes over `native`, even if it fails.
static yard_status queue_wrap(yard_device *device, yard_backend_queue *native, yard_queue **out) {
    yard_queue *queue = calloc(1, sizeof *queue);
    if (queue == nullptr || VECTOR_RESERVE(&queue->failures.submitters, 1) != YARD_OK) {
        free(queue);
        device->table->queue_destroy(native);
        return out_of_host_memory();
    }
    queue->device = device;
    queue->timeline = &device->runtime->timeline;
    queue->native = native;
    queue->references = 1;
    list_init(&queue->markers);
    lock_init(&queue->asking);
    timeline_join(queue->timeline, queue);
    *out = queue;
    return YARD_OK;
}

yard_status yard_queue_create(yard_device *device, yard_queue **out) {
    REQUIRE(device);
    REQUIRE(out);
    YARD_TRY(device_open(device));
    yard_backend_queue *native;
    YARD_TRY(device_result(device, device->table->queue_create(device->native, &native)));
    return queue_wrap(device, native, out);
}

static void expose(yard_queue *queue) {
    latch_acquire(&queue->guard);
    queue->exposed = true;
    queue->timeline->busy |= queue->bit;
    latch_release(&queue->guard);
}

yard_status yard_queue_adopt(yard_device *device, void *native, unsigned flags, yard_queue **out) {
    REQUIRE(device);
    REQUIRE(out);
    YARD_TRY(device_require(device, YARD_HAS_NATIVE_QUEUES, "native queues"));
    YARD_TRY(device_open(device));
    yard_backend_queue *adopted;
    YARD_TRY(device_result(device, device->natives.adopt(device->native, native, &adopted)));
    YARD_TRY(queue_wrap(device, adopted, out));
    (*out)->caller_tracks_capture = (flags & YARD_ADOPT_CALLER_TRACKS_CAPTURE) != 0;
    expose(*out);
    return YARD_OK;
}

yard_status yard_queue_native(yard_queue *queue, void **out) {
    REQUIRE_QUEUE(queue);
    REQUIRE(out);
    YARD_TRY(device_require(queue->device, YARD_HAS_NATIVE_QUEUES, "native queues"));
    expose(queue);
    *out = queue->device->natives.queue(queue->native);
    return YARD_OK;
}

yard_status yard_queue_destroy(yard_queue *queue) {
    if (queue == nullptr) {
        return YARD_OK;
    }
    REQUIRE_QUEUE(queue);
    yard_status status = yard_queue_wait(queue);
    latch_acquire(&queue->guard);
    queue->settled = UINT64_MAX; // Its events live on, and must not speak for the next owner of its bit.
    queue->completed = UINT64_MAX;
    latch_release(&queue->guard);
    const yard_runtime *runtime = queue->device->runtime;
    if (runtime->on_queue_gone != nullptr && queue->own_bit != 0) {
        runtime->on_queue_gone(runtime->memory, queue->bit);
    }
    timeline_leave(queue->timeline, queue);
    queue->device->table->queue_destroy(queue->native);
    queue_release(queue);
    return status;
}

void queue_release(yard_queue *queue) {
    if (--queue->references == 0) {
        lock_destroy(&queue->asking);
        VECTOR_FREE(&queue->failures.submitters);
        free(queue);
    }
}

yard_device *yard_queue_device(const yard_queue *queue) {
    return queue == nullptr ? nullptr : queue->device;
}

yard_status queue_submitted(yard_queue *queue, yard_status status) {
    // Counted after the backend has the work, so that whoever sees the count also waits for the work.
    latch_acquire(&queue->guard);
    SET_RELAXED(queue->submitted, RELAXED(queue->submitted) + 1);
    if ((queue->timeline->busy & queue->bit) == 0) {
        queue->timeline->busy |= queue->bit;
    }
    latch_release(&queue->guard);
    return device_result(queue->device, status);
}

queue_point queue_point_now(yard_queue *queue) {
    uint64_t time = queue->timeline->now++;
    return (queue_point){queue->submitted, time};
}

/// For a value that is written only under its queue's latch.
static void advance(_Atomic uint64_t *value, uint64_t floor) {
    atomic_store_explicit(value, MAX(RELAXED(*value), floor), memory_order_release);
}

/// Stamps that are later than the queue's last point are settled too, and must stay so when it gets new work.
static void go_idle(yard_queue *queue) {
    timeline *line = queue->timeline;
    line->busy &= ~queue->bit;
    uint64_t time = line->now++;
    advance(&queue->settled, time);
    advance(&line->settled[queue->index], time);
}

void queue_reached(yard_queue *queue, queue_point point) {
    timeline *line = queue->timeline;
    latch_acquire(&queue->guard);
    if (point.time > queue->settled || point.count > queue->completed) {
        advance(&queue->completed, point.count);
        advance(&queue->settled, point.time);
        if (queue->own_bit != 0) {
            advance(&line->settled[queue->index], point.time);
            if (queue_is_idle(queue) && (line->busy & queue->bit) != 0) {
                go_idle(queue);
            }
        }
        line->progress++;
    }
    latch_release(&queue->guard);
    const yard_runtime *runtime = queue->device->runtime;
    if (runtime->on_work_complete != nullptr) {
        runtime->on_work_complete(runtime->memory);
    }
}

static bool reach(yard_queue *queue, queue_point point, bool block) {
    if (queue->exposed || queue->completed < point.count) {
        yard_status status = queue->device->table->queue_wait(queue->native, block);
        if (status == YARD_NOT_READY) {
            return false;
        }
        if (status != YARD_OK) {
            queue_stick_failure(queue, device_result(queue->device, status), queue->completed);
        }
    }
    queue_reached(queue, point);
    return true;
}

bool queue_finish(yard_queue *queue, bool block) {
    if (queue_is_capturing(queue)) {
        return false; // Asking the driver would spoil the capture.
    }
    queue_point point = queue_point_now(queue);
    if (queue->exposed || queue->completed >= point.count) {
        return reach(queue, point, block);
    }
    // A driver may tell only one caller of a failure, and no other may return before that has stuck it. With
    // an exposed queue the caller need not be us, so a lock would be no help.
    if (block) {
        lock_acquire(&queue->asking);
    } else if (!lock_try(&queue->asking)) {
        return false;
    }
    bool has_ended = reach(queue, point, block);
    lock_release(&queue->asking);
    return has_ended;
}

yard_status yard_queue_wait(yard_queue *queue) {
    REQUIRE_QUEUE(queue);
    if (!queue_is_idle(queue) && !queue_finish(queue, true)) {
        return yard_fail(YARD_INVALID_ARGUMENT, "%s: cannot wait for a queue that is capturing a graph",
                         queue->device->info.id);
    }
    return queue_take_failure(queue);
}

yard_status yard_queue_query(yard_queue *queue) {
    REQUIRE_QUEUE(queue);
    if (!queue_is_idle(queue) && !queue_finish(queue, false)) {
        return YARD_NOT_READY;
    }
    return queue_take_failure(queue);
}

yard_status queue_borrow(yard_device *device, const yard_queue *borrower, yard_queue **out) {
    YARD_TRY(device_open(device));
    yard_queue *found = nullptr;
    lock_acquire(&device->runtime->guard);
    LIST_EACH(link, &device->spare_queues) {
        yard_queue *spare = CONTAINER_OF(link, yard_queue, in_spares);
        bool is_ours = borrower != nullptr && spare->borrower == borrower && !spare->failures.is_stuck;
        if ((is_ours || queue_is_idle(spare) || queue_finish(spare, false)) && queue_shed_failure(spare)) {
            list_remove(link);
            found = spare;
            break;
        }
    }
    lock_release(&device->runtime->guard);
    if (found == nullptr) {
        YARD_TRY(yard_queue_create(device, &found));
        found->is_spare = true;
    }
    found->borrower = borrower;
    *out = found;
    return YARD_OK;
}

void queue_hand_back(yard_queue *queue) {
    lock_acquire(&queue->device->runtime->guard);
    list_append(&queue->device->spare_queues, &queue->in_spares);
    lock_release(&queue->device->runtime->guard);
}
