// The CPU device: start-up, large copies and fills beside libc's, and the trip to a queue's thread and back.
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "memyard/memyard.h"
#include "strided.h"

constexpr size_t CAPACITY = 256 * BENCH_MIB;

typedef struct rig {
    yard_queue *queue;
    yard_span device;
    char *host, *other;
    size_t size;
    size_t calls;
} rig;

static void start_and_stop(void *, size_t) {
    yard_runtime *runtime = nullptr;
    yard_device *device = nullptr;
    yard_queue *queue = nullptr;
    yard_span span;
    bench_ok(yard_runtime_open(nullptr, &runtime));
    bench_ok(yard_device_find(runtime, "cpu", &device));
    bench_ok(yard_queue_create(device, &queue));
    bench_ok(yard_alloc(queue, YARD_MEMORY_DEVICE, BENCH_MIB, &span));
    bench_ok(yard_free(queue, span));
    yard_runtime_close(runtime);
}

static yard_span window(const rig *bench, size_t round) {
    return yard_span_slice(bench->device, bench_rotate(round, bench->size, CAPACITY), bench->size);
}

static void copy_ours(void *context, size_t round) {
    const rig *bench = context;
    yard_span to = window(bench, round);
    bench_ok(yard_copy(bench->queue, to, yard_span_at(bench->host + to.offset, to.size), nullptr));
    bench_ok(yard_queue_wait(bench->queue));
}

static void copy_theirs(void *context, size_t round) {
    const rig *bench = context;
    size_t offset = window(bench, round).offset;
    memcpy(bench->other + offset, bench->host + offset, bench->size);
}

static void fill_ours(void *context, size_t round) {
    const rig *bench = context;
    bench_ok(yard_fill(bench->queue, window(bench, round), bench->host, sizeof(uint64_t), nullptr));
    bench_ok(yard_queue_wait(bench->queue));
}

static void fill_theirs(void *context, size_t round) {
    const rig *bench = context;
    memset(bench->other + window(bench, round).offset, 1, bench->size);
}

static void measure_size(rig *bench, size_t size) {
    const char *bytes = bench->device.pointer;
    bench_row row = {.peer = "memcpy", .bytes = size};
    bench->size = size;
    if (bench_name(&row, "cpu copy and wait, %s", yard_size_text_of(size).text)) {
        bench_compare(&row, (bench_side){copy_ours, bench}, (bench_side){copy_theirs, bench});
        copy_ours(bench, 0);
        bench_verify(&row, bytes, bench->host, size);
    }
    row.peer = "memset";
    if (bench_name(&row, "cpu fill and wait, %s", yard_size_text_of(size).text)) {
        bench_compare(&row, (bench_side){fill_ours, bench}, (bench_side){fill_theirs, bench});
        fill_ours(bench, 0);
        bench_verify(&row, bytes, bench->host, sizeof(uint64_t));
        bench_verify(&row, bytes + sizeof(uint64_t), bytes, size - sizeof(uint64_t));
    }
}

static yard_status count_call(void *context) {
    ((rig *)context)->calls++;
    return YARD_OK;
}

static void call_and_wait(void *context, size_t) {
    rig *bench = context;
    size_t expected = bench->calls + 1;
    bench_ok(yard_queue_call(bench->queue, count_call, bench));
    bench_ok(yard_queue_wait(bench->queue));
    if (bench->calls != expected) {
        bench_fail("a host function did not run");
    }
}

int main(int argument_count, char **arguments) {
    bench_start(argument_count, arguments);
    bench_row row = {};
    if (bench_name(&row, "cpu start-up, first allocation and close")) {
        bench_compare(&row, (bench_side){start_and_stop, nullptr}, (bench_side){});
    }

    yard_runtime *runtime = nullptr;
    yard_device *device = nullptr;
    rig bench = {.host = bench_allocate(CAPACITY), .other = bench_allocate(CAPACITY), .size = CAPACITY};
    bench_scribble(bench.host, CAPACITY, 1);
    bench_ok(yard_runtime_open(nullptr, &runtime));
    bench_ok(yard_device_find(runtime, "cpu", &device));
    bench_ok(yard_queue_create(device, &bench.queue));
    bench_ok(yard_alloc(bench.queue, YARD_MEMORY_DEVICE, CAPACITY, &bench.device));
    fill_ours(&bench, 0); // Takes the page faults.
    for (size_t size = 64; size <= CAPACITY / 4; size *= 32) {
        measure_size(&bench, size);
    }
    measure_strided(bench.queue, bench.other, bench.host);
    if (bench_name(&row, "cpu host function and wait")) {
        bench_compare(&row, (bench_side){call_and_wait, &bench}, (bench_side){});
    }
    free(bench.host);
    free(bench.other);
    yard_runtime_close(runtime);
    return 0;
}
