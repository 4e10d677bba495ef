// Warming a run's queues, so that no run after the first has to allocate.
#include "engine/warm.h"

#include "base/checked.h"
#include "base/lock.h"
#include "engine/block.h"
#include "memory/memory.h"

/// The most that one copy stages.
constexpr size_t LARGEST_STAGE = 32 * MIB;

static yard_status stage_once(yard_queue *queue, uint64_t copied) {
    if (copied == 0 || device_is_like_host(yard_queue_device(queue))) {
        return YARD_OK;
    }
    yard_span stage;
    YARD_TRY(staging_alloc(queue, (size_t)MIN(copied, LARGEST_STAGE), true, &stage));
    return yard_free(queue, stage);
}

static yard_status pass_barrier(void *barrier) {
    lock_acquire(barrier);
    lock_release(barrier);
    return YARD_OK;
}

static yard_status await_barrier(yard_queue *const *queues, size_t count, yard_queue *holder, lock *barrier) {
    yard_event *pending = nullptr;
    YARD_TRY(yard_queue_call(holder, pass_barrier, barrier));
    YARD_TRY(yard_event_record(holder, 0, &pending));
    yard_status status = YARD_OK;
    for (size_t i = 0; i < count && status == YARD_OK; i++) {
        status = yard_queue_await(queues[i], pending);
    }
    yard_event_destroy(pending);
    return status;
}

yard_status queues_warm_up(yard_queue *const *queues, const uint64_t *copied, size_t count) {
    for (size_t i = 0; i < count; i++) {
        YARD_TRY(stage_once(queues[i], copied[i]));
    }
    yard_device *cpu = nullptr;
    yard_queue *holder = nullptr;
    YARD_TRY(device_find_host(yard_queue_device(queues[0]), &cpu));
    YARD_TRY(yard_queue_create(cpu, &holder));
    lock barrier = LOCK_INITIALIZER;
    lock_acquire(&barrier);
    yard_status status = await_barrier(queues, count, holder, &barrier);
    lock_release(&barrier);
    yard_queue_destroy(holder);
    lock_destroy(&barrier);
    return status;
}
