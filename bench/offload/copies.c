// Copies, queues and events.
#include <stdlib.h>
#include <string.h>

#include "rows.h"

constexpr size_t LARGEST_COPY = 256 * BENCH_MIB;
constexpr size_t SMALL_COPY = 64;
constexpr size_t BATCH = 100; ///< Small copies between two waits.

static const size_t sizes[] = {SMALL_COPY, 4 * BENCH_KIB, BENCH_MIB, 16 * BENCH_MIB, LARGEST_COPY};

typedef struct transfer {
    ol_queue_handle_t queue;
    ol_device_handle_t far_device;
    char *near, *far; ///< On the host, and on `far_device`.
    const char *near_kind;
    size_t size;
    bool upward;
} transfer;

static void submit(const transfer *job) {
    offload_ok(job->upward ? olMemcpy(job->queue, job->far, job->far_device, job->near, host, job->size)
                           : olMemcpy(job->queue, job->near, host, job->far, job->far_device, job->size));
}

static void copy_and_wait(void *context, size_t) {
    const transfer *job = context;
    submit(job);
    if (job->queue != nullptr) {
        offload_ok(olSyncQueue(job->queue));
    }
}

static void copy_batch_and_wait(void *context, size_t round) {
    for (size_t index = 1; index < BATCH; index++) {
        submit(context);
    }
    copy_and_wait(context, round);
}

static void wait_by_event(void *context, size_t) {
    const transfer *job = context;
    ol_event_handle_t event = nullptr;
    offload_ok(olCreateEvent(job->queue, &event));
    offload_ok(olSyncEvent(event));
    offload_ok(olDestroyEvent(event));
}

static void copy_and_wait_by_event(void *context, size_t round) {
    submit(context);
    wait_by_event(context, round);
}

static void copy_to_brief_allocations(void *context, size_t) {
    transfer job = *(const transfer *)context;
    for (size_t index = 0; index < BATCH; index++) {
        job.far = allocate(OL_ALLOC_TYPE_DEVICE, job.size);
        submit(&job);
        offload_ok(olMemFree(job.far));
    }
    offload_ok(olSyncQueue(job.queue));
}

static void verify_round_trip(const bench_row *row, transfer job) {
    char *expected = bench_allocate(job.size);
    bench_scribble(expected, job.size, job.size);
    memcpy(job.near, expected, job.size);
    job.upward = true;
    copy_and_wait(&job, 0);
    memset(job.near, 0, job.size);
    job.upward = false;
    copy_and_wait(&job, 0);
    bench_verify(row, job.near, expected, job.size);
    free(expected);
}

static void measure_direction(transfer job, bool is_pageable) {
    const char *direction = job.upward ? "up" : "down";
    for (size_t index = 0; index < BENCH_COUNT(sizes); index++) {
        job.size = sizes[index];
        bench_row row = {.bytes = job.size, .must = is_pageable && job.size == LARGEST_COPY ? 2 : 0};
        if (bench_name(&row, "offload: copy %s %s %s and wait", yard_size_text_of(job.size).text,
                       job.near_kind, direction)) {
            verify_round_trip(&row, job);
            measure(&row, copy_and_wait, &job);
        }
    }
    job.size = SMALL_COPY;
    bench_row batch = {.operations = BATCH}, row = {};
    if (bench_name(&batch, "offload: copy 64 B %s %s, %zu to a wait", job.near_kind, direction, BATCH)) {
        measure(&batch, copy_batch_and_wait, &job);
    }
    if (job.upward && bench_name(&row, "offload: copy 64 B %s up, wait by event", job.near_kind)) {
        measure(&row, copy_and_wait_by_event, &job);
    }
    if (job.upward && bench_name(&batch, "offload: alloc, copy 64 B %s up, free", job.near_kind)) {
        measure(&batch, copy_to_brief_allocations, &job);
    }
    job.queue = nullptr;
    if (bench_name(&row, "offload: copy 64 B %s %s, no queue", job.near_kind, direction)) {
        measure(&row, copy_and_wait, &job);
    }
}

void measure_copies() {
    transfer job = {.far_device = device, .far = allocate(OL_ALLOC_TYPE_DEVICE, LARGEST_COPY)};
    char *pageable = bench_allocate(LARGEST_COPY), *pinned = allocate(OL_ALLOC_TYPE_HOST, LARGEST_COPY);
    offload_ok(olCreateQueue(device, &job.queue));
    for (int variant = 0; variant < 4; variant++) {
        bool is_pageable = variant < 2;
        job.near = is_pageable ? pageable : pinned;
        job.near_kind = is_pageable ? "pageable" : "pinned";
        job.upward = variant % 2 == 0;
        measure_direction(job, is_pageable);
    }
    offload_ok(olDestroyQueue(job.queue));
    offload_ok(olMemFree(job.far));
    offload_ok(olMemFree(pinned));
    free(pageable);
}

void measure_host_copies() {
    transfer job = {.far_device = host,
                    .near = bench_allocate(LARGEST_COPY),
                    .far = bench_allocate(LARGEST_COPY),
                    .upward = true};
    for (size_t index = 0; index < BENCH_COUNT(sizes); index++) {
        job.size = sizes[index];
        bench_row row = {.bytes = job.size};
        if (bench_name(&row, "offload: copy %s host to host, no queue", yard_size_text_of(job.size).text)) {
            verify_round_trip(&row, job);
            measure(&row, copy_and_wait, &job);
        }
    }
    free(job.near);
    free(job.far);
}

static void create_and_destroy_queue(void *, size_t) {
    ol_queue_handle_t queue = nullptr;
    offload_ok(olCreateQueue(device, &queue));
    offload_ok(olDestroyQueue(queue));
}

void measure_queues() {
    bench_row row = {};
    if (bench_name(&row, "offload: queue create + destroy")) {
        measure(&row, create_and_destroy_queue, nullptr);
    }
    if (bench_name(&row, "offload: event create + sync + destroy, idle queue")) {
        transfer job = {};
        offload_ok(olCreateQueue(device, &job.queue));
        measure(&row, wait_by_event, &job);
        offload_ok(olDestroyQueue(job.queue));
    }
}
