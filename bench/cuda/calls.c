// What a launch, an event and a host function cost over the driver's own calls.
#include <string.h>

#include "rig.h"

/// Few enough that the driver's queue never fills, which would hide our share.
constexpr int CALLS = 200;

static const char program_text[] = ".version 6.0\n.target sm_50\n.address_size 64\n"
                                   ".visible .entry add(.param .u64 total, .param .u32 amount) {\n"
                                   "    .reg .u64 %total;\n"
                                   "    .reg .u32 %amount;\n"
                                   "    ld.param.u64 %total, [total];\n"
                                   "    ld.param.u32 %amount, [amount];\n"
                                   "    red.global.add.u32 [%total], %amount;\n"
                                   "    ret;\n"
                                   "}\n";

typedef struct caller {
    const rig *bench;
    yard_kernel *kernel;
    CUfunction function;
    CUevent event;
    bool context_is_current; ///< A program that uses only memyard has none.
    bool fills_first;        ///< Before a host function.
    uint32_t launched;
} caller;

static void launch_ours(void *context, size_t) {
    caller *calls = context;
    const rig *bench = calls->bench;
    uint32_t one = 1;
    yard_argument arguments[] = {YARD_SPAN_ARGUMENT(bench->ours), YARD_VALUE_ARGUMENT(one)};
    yard_launch launch = {.arguments = arguments, .argument_count = BENCH_COUNT(arguments)};
    driver_ok(cuCtxSetCurrent(calls->context_is_current ? bench->context : nullptr));
    for (int i = 0; i < CALLS; i++) {
        bench_ok(yard_kernel_launch(bench->queue, calls->kernel, &launch));
    }
    bench_ok(yard_queue_wait(bench->queue));
    driver_ok(cuCtxSetCurrent(bench->context));
    calls->launched += CALLS;
}

static void launch_theirs(void *context, size_t) {
    const caller *calls = context;
    CUdeviceptr total = calls->bench->theirs;
    uint32_t one = 1;
    void *arguments[] = {&total, &one};
    for (int i = 0; i < CALLS; i++) {
        driver_ok(
            cuLaunchKernel(calls->function, 1, 1, 1, 1, 1, 1, 0, calls->bench->stream, arguments, nullptr));
    }
    driver_ok(cuStreamSynchronize(calls->bench->stream));
}

static void measure_launch(caller *calls, bool context_is_current) {
    bench_row row = {.peer = "cuLaunchKernel", .must = BENCH_PAR, .operations = CALLS};
    if (bench_name(&row, "cuda:0 launch, %s current context", context_is_current ? "with a" : "with no")) {
        calls->context_is_current = context_is_current;
        calls->launched = 0;
        rig_write_device(calls->bench, &calls->launched, sizeof calls->launched);
        bench_compare(&row, (bench_side){launch_ours, calls}, (bench_side){launch_theirs, calls});
        bench_verify(&row, rig_read_device(calls->bench, sizeof calls->launched), &calls->launched,
                     sizeof calls->launched);
    }
}

static void event_ours(void *context, size_t round) {
    const rig *bench = ((const caller *)context)->bench;
    uint32_t value = (uint32_t)round;
    yard_event *done = nullptr;
    bench_ok(
        yard_fill(bench->queue, yard_span_slice(bench->ours, 0, sizeof value), &value, sizeof value, &done));
    bench_ok(yard_event_wait(done));
    yard_event_destroy(done);
}

static void event_theirs(void *context, size_t round) {
    const caller *calls = context;
    driver_ok(cuMemsetD32Async(calls->bench->theirs, (unsigned)round, 1, calls->bench->stream));
    driver_ok(cuEventRecord(calls->event, calls->bench->stream));
    driver_ok(cuEventSynchronize(calls->event));
}

static yard_status do_nothing_ours(void *) {
    return YARD_OK;
}

static void do_nothing_theirs(void *) {}

static void function_ours(void *context, size_t) {
    const caller *calls = context;
    const rig *bench = calls->bench;
    uint32_t zero = 0;
    if (calls->fills_first) {
        bench_ok(yard_fill(bench->queue, yard_span_slice(bench->ours, 0, sizeof zero), &zero, sizeof zero,
                           nullptr));
    }
    bench_ok(yard_queue_call(bench->queue, do_nothing_ours, nullptr));
    bench_ok(yard_queue_wait(bench->queue));
}

static void function_theirs(void *context, size_t) {
    const caller *calls = context;
    const rig *bench = calls->bench;
    if (calls->fills_first) {
        driver_ok(cuMemsetD32Async(bench->theirs, 0, 1, bench->stream));
    }
    driver_ok(cuLaunchHostFunc(bench->stream, do_nothing_theirs, nullptr));
    driver_ok(cuStreamSynchronize(bench->stream));
}

void measure_calls(rig *bench) {
    caller calls = {.bench = bench};
    yard_program *program = nullptr;
    CUmodule module = nullptr;
    bench_ok(yard_program_load(bench->device, program_text, strlen(program_text), nullptr, &program));
    bench_ok(yard_program_kernel(program, "add", &calls.kernel));
    driver_ok(cuModuleLoadData(&module, program_text));
    driver_ok(cuModuleGetFunction(&calls.function, module, "add"));
    driver_ok(cuEventCreate(&calls.event, CU_EVENT_DISABLE_TIMING));

    measure_launch(&calls, true);
    measure_launch(&calls, false);
    bench_row row = {.peer = "the driver", .must = BENCH_PAR};
    if (bench_name(&row, "cuda:0 fill, event and its wait")) {
        bench_compare(&row, (bench_side){event_ours, &calls}, (bench_side){event_theirs, &calls});
    }
    for (int fills = 0; fills < 2; fills++) {
        calls.fills_first = fills;
        if (bench_name(&row, "cuda:0 host function and wait, %s",
                       fills ? "after a fill" : "in an idle loop")) {
            bench_compare(&row, (bench_side){function_ours, &calls}, (bench_side){function_theirs, &calls});
        }
    }

    driver_ok(cuEventDestroy(calls.event));
    driver_ok(cuModuleUnload(module));
    yard_program_destroy(program);
}
