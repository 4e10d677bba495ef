// Transfers, launches and start-up on the first CUDA device, beside the driver's own calls.
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

static bool start_ours() {
    yard_runtime *runtime = nullptr;
    yard_device *device = nullptr;
    yard_queue *queue = nullptr;
    yard_span span;
    return !yard_runtime_open(nullptr, &runtime) && !yard_device_find(runtime, "cuda", &device) &&
           !yard_queue_create(device, &queue) && !yard_alloc(queue, YARD_MEMORY_DEVICE, BENCH_MIB, &span);
}

static bool start_theirs() {
    CUcontext context = nullptr;
    CUstream stream = nullptr;
    CUdeviceptr memory = 0;
    return !cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context) &&
           !cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) && !cuMemAlloc(&memory, BENCH_MIB);
}

/// The driver starts once in a process, so each try takes a new one.
static double time_start(bool (*start)(void)) {
    int ends[2];
    pid_t child = pipe(ends) == 0 ? fork() : -1;
    double seconds = bench_seconds();
    if (child == 0) {
        bool started = start();
        seconds = bench_seconds() - seconds;
        _exit(started && write(ends[1], &seconds, sizeof seconds) > 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    if (child < 0) {
        bench_fail("cannot start a process");
    }
    close(ends[1]);
    bool answered = read(ends[0], &seconds, sizeof seconds) > 0;
    close(ends[0]);
    waitpid(child, nullptr, 0);
    return answered ? seconds : -1;
}

/// It takes about a second, so this is the better of two tries.
void measure_startup() {
    bench_row row = {.peer = "the driver"};
    if (!bench_name(&row, "cuda:0 start-up, to the first allocation")) {
        return;
    }
    double best[2] = {1e9, 1e9};
    for (int i = 0; i < 4; i++) {
        double seconds = time_start(i % 2 == 0 ? start_ours : start_theirs);
        best[i % 2] = seconds < best[i % 2] ? seconds : best[i % 2];
    }
    if (best[0] > 0 && best[1] > 0) {
        bench_report(&row, "s", best[0], best[1]);
    }
}

void rig_write_device(const rig *bench, const void *bytes, size_t size) {
    driver_ok(cuMemcpyHtoDAsync((CUdeviceptr)bench->ours.pointer, bytes, size, bench->stream));
    driver_ok(cuStreamSynchronize(bench->stream));
}

const char *rig_read_device(const rig *bench, size_t size) {
    driver_ok(cuMemcpyDtoHAsync(bench->actual, (CUdeviceptr)bench->ours.pointer, size, bench->stream));
    driver_ok(cuStreamSynchronize(bench->stream));
    return bench->actual;
}

static void set_up(rig *bench) {
    bench_ok(yard_queue_create(bench->device, &bench->queue));
    bench_ok(yard_alloc(bench->queue, YARD_MEMORY_DEVICE, LARGEST_COPY, &bench->ours));
    bench_ok(yard_alloc(bench->queue, YARD_MEMORY_HOST, HOST_BYTES, &bench->pinned));
    bench_ok(yard_queue_wait(bench->queue));
    bench->pageable = bench_allocate(HOST_BYTES);
    bench->expected = bench_allocate(LARGEST_COPY);
    bench->actual = bench_allocate(LARGEST_COPY);
    bench_scribble(bench->expected, LARGEST_COPY, 1);

    void *context = nullptr;
    bench_ok(yard_device_native(bench->device, &context));
    bench->context = context;
    driver_ok(cuCtxSetCurrent(bench->context));
    driver_ok(cuStreamCreate(&bench->stream, CU_STREAM_NON_BLOCKING));
    driver_ok(cuMemAlloc(&bench->theirs, LARGEST_COPY));
}

int main(int argument_count, char **arguments) {
    bench_start(argument_count, arguments);
    measure_startup();
    yard_runtime *runtime = nullptr;
    rig bench = {};
    bench_ok(yard_runtime_open(nullptr, &runtime));
    if (yard_device_find(runtime, "cuda:0", &bench.device) != YARD_OK) {
        printf("# skipped: %s\n", yard_error_message());
        yard_runtime_close(runtime);
        return BENCH_SKIPPED;
    }
    printf("# %s\n", yard_device_describe(bench.device)->name);
    set_up(&bench);
    measure_copies(&bench);
    measure_pieces(&bench);
    measure_calls(&bench);
    free(bench.pageable);
    free(bench.expected);
    free(bench.actual);
    yard_runtime_close(runtime);
    return 0;
}
