// Copies and launches on each OpenCL device beside its own calls, and the CPU device beside a CPU driver.
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "memyard/memyard.h"

constexpr size_t LARGEST_COPY = 256 * BENCH_MIB;
constexpr size_t HOST_BYTES = 2 * LARGEST_COPY;

constexpr size_t LAUNCHES = 200;
constexpr size_t MOST_COUNTERS = 8;

static const char source[] = "kernel void add(global uint *total, uint amount) { *total += amount; }";

typedef struct rig {
    yard_queue *queue;
    yard_span ours;
    yard_span our_counters[MOST_COUNTERS];
    yard_kernel *kernel;
    size_t counters;   ///< That launches take in turn, with an amount for each.
    uint32_t launched; ///< On each counter.

    cl_context context;
    cl_device_id device;
    cl_command_queue commands;
    cl_mem theirs;
    cl_mem their_counters[MOST_COUNTERS];
    cl_kernel function;

    char *host;
    size_t size;
    bool up;
} rig;

static void opencl_ok(cl_int result) {
    if (result != CL_SUCCESS) {
        bench_fail("OpenCL error %d", result);
    }
}

static void open_ours(rig *bench, yard_device *device) {
    bench_ok(yard_queue_create(device, &bench->queue));
    bench_ok(yard_alloc(bench->queue, YARD_MEMORY_DEVICE, LARGEST_COPY, &bench->ours));
}

static void close_ours(rig *bench) {
    bench_ok(yard_free(bench->queue, bench->ours));
    bench_ok(yard_queue_destroy(bench->queue));
}

static void open_theirs(rig *bench, yard_device *device) {
    void *context = nullptr;
    cl_int result = CL_SUCCESS;
    bench_ok(yard_device_native(device, &context));
    bench->context = context;
    opencl_ok(
        clGetContextInfo(bench->context, CL_CONTEXT_DEVICES, sizeof(cl_device_id), &bench->device, nullptr));
    bench->commands = clCreateCommandQueueWithProperties(bench->context, bench->device, nullptr, &result);
    opencl_ok(result);
    bench->theirs = clCreateBuffer(bench->context, CL_MEM_READ_WRITE, LARGEST_COPY, nullptr, &result);
    opencl_ok(result);
}

static void copy_ours(void *context, size_t round) {
    const rig *bench = context;
    yard_span host = yard_span_at(bench->host + bench_rotate(round, bench->size, HOST_BYTES), bench->size);
    yard_span device = yard_span_slice(bench->ours, 0, bench->size);
    bench_ok(yard_copy(bench->queue, bench->up ? device : host, bench->up ? host : device, nullptr));
    bench_ok(yard_queue_wait(bench->queue));
}

static void copy_theirs(void *context, size_t round) {
    const rig *bench = context;
    char *host = bench->host + bench_rotate(round, bench->size, HOST_BYTES);
    opencl_ok(bench->up ? clEnqueueWriteBuffer(bench->commands, bench->theirs, CL_FALSE, 0, bench->size, host,
                                               0, nullptr, nullptr)
                        : clEnqueueReadBuffer(bench->commands, bench->theirs, CL_FALSE, 0, bench->size, host,
                                              0, nullptr, nullptr));
    opencl_ok(clFinish(bench->commands));
}

/// Sends the first window up, and fetches it into the second.
static void verify_round_trip(const bench_row *row, rig trip) {
    bench_scribble(trip.host, trip.size, trip.size + trip.up);
    trip.up = true;
    copy_ours(&trip, 0);
    trip.up = false;
    copy_ours(&trip, 1);
    bench_verify(row, trip.host + trip.size, trip.host, trip.size);
}

static void measure_copies(rig *bench, const char *peer, size_t size, double must) {
    const char *id = yard_device_describe(yard_queue_device(bench->queue))->id;
    bench_row row = {.peer = peer, .must = must, .bytes = size, .samples = 5};
    bench->size = size;
    for (int up = 1; up >= 0; up--) {
        bench->up = up;
        if (bench_name(&row, "%s pageable %s, %s", id, up ? "upload" : "download",
                       yard_size_text_of(size).text)) {
            bench_compare(&row, (bench_side){copy_ours, bench}, (bench_side){copy_theirs, bench});
            verify_round_trip(&row, *bench);
        }
    }
}

static void launch_ours(void *context, size_t) {
    rig *bench = context;
    for (size_t i = 0; i < LAUNCHES; i++) {
        uint32_t amount = 1 + (uint32_t)(i % bench->counters);
        yard_argument arguments[] = {YARD_SPAN_ARGUMENT(bench->our_counters[amount - 1]),
                                     YARD_VALUE_ARGUMENT(amount)};
        yard_launch launch = {.arguments = arguments, .argument_count = BENCH_COUNT(arguments)};
        bench_ok(yard_kernel_launch(bench->queue, bench->kernel, &launch));
    }
    bench_ok(yard_queue_wait(bench->queue));
    bench->launched += (uint32_t)(LAUNCHES / bench->counters);
}

/// It sets the arguments each time, as a launch of ours does.
static void launch_theirs(void *context, size_t) {
    const rig *bench = context;
    size_t threads = 1;
    for (size_t i = 0; i < LAUNCHES; i++) {
        uint32_t amount = 1 + (uint32_t)(i % bench->counters);
        opencl_ok(clSetKernelArg(bench->function, 0, sizeof(cl_mem), &bench->their_counters[amount - 1]));
        opencl_ok(clSetKernelArg(bench->function, 1, sizeof amount, &amount));
        opencl_ok(clEnqueueNDRangeKernel(bench->commands, bench->function, 1, nullptr, &threads, &threads, 0,
                                         nullptr, nullptr));
    }
    opencl_ok(clFinish(bench->commands));
}

static void build_theirs(rig *bench) {
    const char *text = source;
    cl_int result = CL_SUCCESS;
    cl_program program = clCreateProgramWithSource(bench->context, 1, &text, nullptr, &result);
    opencl_ok(result);
    opencl_ok(clBuildProgram(program, 1, &bench->device, nullptr, nullptr, nullptr));
    bench->function = clCreateKernel(program, "add", &result);
    opencl_ok(result);
    clReleaseProgram(program);
}

static void open_counters(rig *bench) {
    uint32_t zero = 0;
    for (size_t i = 0; i < bench->counters; i++) {
        bench_ok(yard_alloc(bench->queue, YARD_MEMORY_DEVICE, sizeof zero, &bench->our_counters[i]));
        bench_ok(yard_fill(bench->queue, bench->our_counters[i], &zero, sizeof zero, nullptr));
        cl_int result = CL_SUCCESS;
        bench->their_counters[i] =
            clCreateBuffer(bench->context, CL_MEM_COPY_HOST_PTR, sizeof zero, &zero, &result);
        opencl_ok(result);
    }
}

static void verify_and_close_counters(const bench_row *row, rig *bench) {
    for (size_t i = 0; i < bench->counters; i++) {
        uint32_t total = 0, expected = bench->launched * (uint32_t)(i + 1);
        bench_ok(yard_copy_now(yard_queue_device(bench->queue), yard_span_at(&total, sizeof total),
                               bench->our_counters[i]));
        bench_verify(row, &total, &expected, sizeof total);
        bench_ok(yard_free(bench->queue, bench->our_counters[i]));
        clReleaseMemObject(bench->their_counters[i]);
    }
}

static void measure_launch(rig bench, yard_device *device, size_t counters) {
    bench_row row = {.peer = "its own calls", .must = BENCH_PAR, .operations = LAUNCHES};
    if (!bench_name(&row, "%s launch, %s arguments", yard_device_describe(device)->id,
                    counters == 1 ? "same" : "changing")) {
        return;
    }
    yard_program *program = nullptr;
    bench_ok(yard_program_load(device, source, strlen(source), nullptr, &program));
    bench_ok(yard_program_kernel(program, "add", &bench.kernel));
    build_theirs(&bench);
    bench.counters = counters;
    open_counters(&bench);
    bench_compare(&row, (bench_side){launch_ours, &bench}, (bench_side){launch_theirs, &bench});
    verify_and_close_counters(&row, &bench);
    clReleaseKernel(bench.function);
    yard_program_destroy(program);
}

static void measure_device(rig bench, yard_device *device, yard_device *cpu) {
    const yard_device_info *info = yard_device_describe(device);
    printf("# %s is %s\n", info->id, info->name);
    open_theirs(&bench, device);
    open_ours(&bench, device);
    for (size_t size = 64; size < LARGEST_COPY; size *= 64) {
        measure_copies(&bench, "its own calls", size, BENCH_PAR);
    }
    measure_copies(&bench, "its own calls", LARGEST_COPY, info->type == YARD_DEVICE_GPU ? 2 : BENCH_PAR);
    measure_launch(bench, device, 1);
    measure_launch(bench, device, MOST_COUNTERS);
    close_ours(&bench);
    if (info->type == YARD_DEVICE_CPU) {
        open_ours(&bench, cpu);
        measure_copies(&bench, "OpenCL on the CPU", 64, 5);
        measure_copies(&bench, "OpenCL on the CPU", 16 * BENCH_MIB, BENCH_PAR);
        close_ours(&bench);
    }
    clReleaseMemObject(bench.theirs);
    clReleaseCommandQueue(bench.commands);
}

int main(int argument_count, char **arguments) {
    bench_start(argument_count, arguments);
    yard_runtime *runtime = nullptr;
    yard_device *cpu = nullptr;
    bench_ok(yard_runtime_open(&(yard_runtime_options){.backend_names = "opencl"}, &runtime));
    bench_ok(yard_device_find(runtime, "cpu", &cpu));
    rig bench = {.host = bench_allocate(HOST_BYTES)};
    size_t opencl_devices = yard_device_count(runtime) - 1;
    for (size_t i = 0; i < opencl_devices; i++) {
        measure_device(bench, yard_device_at(runtime, i), cpu);
    }
    free(bench.host);
    yard_runtime_close(runtime);
    return opencl_devices > 0 ? 0 : BENCH_SKIPPED;
}
