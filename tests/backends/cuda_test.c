// The CUDA backend on a real driver: contexts, graph capture, programs and faults.
//
// It reaches the driver through the module, so that it starts, and is skipped, on a machine without one.
#include <cuda.h>
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "rig.h"

static void *module;

#define QUOTE(name) #name
/// Calls a function of the driver, by the name that cuda.h really gives it, and expects success.
#define DRIVER(name, ...)                                                                                    \
    assert_int_equal(((typeof(&(name)))dlsym(module, QUOTE(name)))(__VA_ARGS__), CUDA_SUCCESS)

#define PTX_HEADER ".version 6.0\n.target sm_50\n.address_size 64\n"

/// `echo` passes a value through the last word of its shared memory.
static const char kernels_text[] =
    PTX_HEADER ".extern .shared .align 4 .b8 scratch[];\n"
               ".visible .entry echo(.param .u8 unused, .param .u64 out, .param .u32 size) {\n"
               "  .reg .u64 %out; .reg .u32 %size, %at;\n"
               "  ld.param.u64 %out, [out]; ld.param.u32 %size, [size];\n"
               "  mov.u32 %at, scratch; add.u32 %at, %at, %size; sub.u32 %at, %at, 4;\n"
               "  st.volatile.shared.u32 [%at], %size; ld.volatile.shared.u32 %size, [%at];\n"
               "  st.global.u32 [%out], %size; ret;\n"
               "}\n"
               ".visible .entry crash() { trap; }\n";

/// As clang lays it out, but with digits where it has functions. The kernel joins them into a number.
static const char constructors_text[] = PTX_HEADER
    ".visible .const .u64 __init_array_object_c_1f_65535 = 3;\n"
    ".visible .const .u64 __init_array_object_a_1f_101 = 1;\n"
    ".visible .const .u64 __init_array_object_b_1f_2000 = 2;\n"
    ".visible .global .u64 __init_array_start;\n"
    ".visible .global .u64 __init_array_end;\n"
    ".visible .global .u64 order;\n"
    ".visible .entry nvptx$device$init() {\n"
    "  .reg .u64 %at, %end, %digit, %all; .reg .pred %done;\n"
    "  ld.global.u64 %at, [__init_array_start]; ld.global.u64 %end, [__init_array_end]; mov.u64 %all, 0;\n"
    "next: setp.ge.u64 %done, %at, %end; @%done bra out;\n"
    "  ld.global.u64 %digit, [%at]; mad.lo.u64 %all, %all, 10, %digit; add.u64 %at, %at, 8; bra next;\n"
    "out: st.global.u64 [order], %all; ret;\n"
    "}\n";

static const yard_launch one_thread = {.group_count = {1, 1, 1}, .group_size = {1, 1, 1}};

static yard_status load(const char *text, size_t size, yard_backend_program **out) {
    return rig.table->kernels->load(rig.device, text, size, &(yard_program_options){0}, out);
}

static void the_callers_context_stays_as_it_was(void **) {
    CUcontext ours = rig.table->natives->context(rig.device), current = nullptr;
    rig_write(rig.on_device.pointer, "x", 1);
    DRIVER(cuCtxGetCurrent, &current);
    assert_null(current);
    DRIVER(cuCtxPushCurrent, ours);
    rig_write(rig.on_device.pointer, "x", 1);
    DRIVER(cuCtxPopCurrent, &current);
    assert_ptr_equal(current, ours);
    DRIVER(cuCtxGetCurrent, &current);
    assert_null(current);
}

static void pointers_are_identified_and_checked(void **) {
    yard_backend_memory managed, imported;
    size_t offset = 0;
    assert_ok(rig.table->allocate(rig.device, YARD_MEMORY_MANAGED, 100, &managed));
    assert_int_equal(rig.table->transfers->identify(rig.device, managed.pointer), YARD_MEMORY_MANAGED);
    assert_int_equal(rig.table->transfers->identify(rig.device, (char *)rig.on_host.pointer + 9),
                     YARD_MEMORY_HOST);
    assert_int_equal(rig.table->transfers->identify(rig.device, rig.on_device.pointer), YARD_MEMORY_DEVICE);
    assert_int_equal(rig.table->transfers->identify(rig.device, &offset), YARD_MEMORY_ORDINARY);
    rig.table->release(rig.device, &managed);

    yard_external external = {YARD_SOURCE_NATIVE, .pointer = rig.on_device.pointer, .offset = 8,
                              .size = RIG_BYTES - 8};
    assert_ok(rig.table->sharing->import(rig.device, &external, &imported, &offset));
    assert_ptr_equal((char *)imported.pointer + offset, (char *)rig.on_device.pointer + 8);
    rig.table->release(rig.device, &imported);
    external.size++;
    assert_fails(rig.table->sharing->import(rig.device, &external, &imported, &offset), YARD_OUT_OF_RANGE,
                 "shorter");
    external.pointer = &offset;
    assert_fails(rig.table->sharing->import(rig.device, &external, &imported, &offset), YARD_INVALID_ARGUMENT,
                 nullptr);
}

static void count_call(void *count) {
    ++*(int *)count;
}

static void allocation_and_waits_leave_a_graph_capture_intact(void **) {
    yard_backend_queue *capturing = nullptr;
    yard_backend_event *event = nullptr;
    yard_backend_memory memory;
    CUgraph graph = nullptr;
    uint64_t page = 0;
    size_t size = rig.table->pages->granule(rig.device);
    assert_ok(rig.table->queue_create(rig.device, &capturing));
    assert_ok(rig.table->event_record(rig.queue, false, &event));
    CUstream stream = rig.table->natives->queue(capturing);
    CUcontext context = rig.table->natives->context(rig.device);
    DRIVER(cuCtxPushCurrent, context);
    DRIVER(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);

    assert_true(rig.table->natives->is_capturing(capturing));
    assert_ok(rig.table->allocate(rig.device, YARD_MEMORY_DEVICE, size, &memory));
    assert_ok(rig.table->pages->create(rig.device, size, &page));
    assert_ok(rig.table->queue_wait(rig.queue, true));
    assert_ok(rig.table->event_wait(event, false));
    assert_ok(rig.table->transfers->fill(capturing, rig_address(memory.pointer, memory.kind), 30, "abc", 3));
    assert_fails(rig.table->call(capturing, count_call, nullptr, false), YARD_UNSUPPORTED, "graph");

    DRIVER(cuStreamEndCapture, stream, &graph);
    DRIVER(cuGraphDestroy, graph);
    DRIVER(cuCtxPopCurrent, &context);
    assert_false(rig.table->natives->is_capturing(capturing));
    rig.table->pages->destroy(rig.device, page, size);
    rig.table->release(rig.device, &memory);
    rig.table->event_destroy(event);
    rig.table->queue_destroy(capturing);
}

static void bad_ptx_gives_the_compilers_log(void **) {
    const char text[] = PTX_HEADER ".visible .entry broken() { nonsense.u32; }\n";
    yard_backend_program *program = nullptr;
    assert_fails(load(text, strlen(text), &program), YARD_INVALID_IMAGE, "line 4");
}

static void a_kernel_gets_padded_arguments_and_all_shared_memory(void **) {
    yard_backend_program *program = nullptr;
    yard_backend_kernel *kernel = nullptr;
    assert_ok(load(kernels_text, strlen(kernels_text), &program));
    assert_fails(rig.table->kernels->kernel_find(program, "absent", &kernel), YARD_NOT_FOUND, "\"absent\"");
    assert_ok(rig.table->kernels->kernel_find(program, "echo", &kernel));
    struct {
        char unused;
        void *out;
        uint32_t size;
    } packed = {0, rig.on_device.pointer, rig.info.max_shared_bytes};
    yard_launch launch = one_thread;
    assert_fails(rig.table->kernels->launch(rig.queue, kernel, &launch, nullptr), YARD_INVALID_ARGUMENT,
                 "takes 3");
    launch.packed = &packed;
    launch.packed_size = sizeof packed;
    launch.shared_bytes = packed.size;
    assert_ok(rig.table->kernels->launch(rig.queue, kernel, &launch, nullptr));
    uint32_t echoed = 0;
    rig_read(&echoed, packed.out, sizeof echoed);
    assert_int_equal(echoed, packed.size);

    yard_occupancy occupancy;
    assert_ok(rig.table->kernels->occupancy(kernel, packed.size, &occupancy));
    assert_int_equal(occupancy.groups_per_unit, 1);
    rig.table->kernels->kernel_destroy(kernel);
    rig.table->kernels->unload(program);
}

static void constructors_run_by_priority(void **) {
    yard_backend_program *program = nullptr;
    yard_backend_memory variable;
    uint64_t order = 0;
    assert_ok(load(constructors_text, strlen(constructors_text), &program));
    assert_ok(rig.table->kernels->global_find(program, "order", &variable));
    rig_read(&order, variable.pointer, sizeof order);
    assert_int_equal(order, 123);
    rig.table->kernels->unload(program);
}

static void take_a_while(void *count) {
    usleep(50000);
    count_call(count);
}

/// This ruins the context, so it comes last. The first call holds the kernel back until all are queued.
static void calls_behind_a_fault_have_run_when_the_wait_fails(void **) {
    if (getenv("MEMYARD_TEST_NO_FAULTS") != nullptr) {
        skip();
    }
    yard_backend_program *program = nullptr;
    yard_backend_kernel *kernel = nullptr;
    int counts[3] = {};
    assert_ok(load(kernels_text, strlen(kernels_text), &program));
    assert_ok(rig.table->kernels->kernel_find(program, "crash", &kernel));
    assert_ok(rig.table->call(rig.queue, take_a_while, &counts[0], true));
    assert_ok(rig.table->kernels->launch(rig.queue, kernel, &one_thread, nullptr));
    int accepted = rig.table->call(rig.queue, take_a_while, &counts[1], false) == YARD_OK;
    accepted += rig.table->call(rig.queue, take_a_while, &counts[2], true) == YARD_OK;
    assert_fails(rig.table->queue_wait(rig.queue, true), YARD_DEVICE_ERROR, "CUDA error");
    assert_int_equal(counts[0] + counts[1] + counts[2], 1 + accepted);
    rig.table->kernels->kernel_destroy(kernel);
    rig.table->kernels->unload(program);
}

static yard_status open_module() {
    char program[PATH_MAX] = "", path[PATH_MAX + 64];
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) {
        return yard_fail(YARD_SYSTEM_ERROR, "cannot find this program");
    }
    snprintf(path, sizeof path, "%s/../lib/memyard/backends/cuda.so", dirname(program));
    module = dlopen(path, RTLD_NOW);
    if (module == nullptr) {
        return yard_fail(YARD_NOT_FOUND, "%s", dlerror());
    }
    return rig_open(((typeof(&yard_backend_module))dlsym(module, "yard_backend_module"))());
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_callers_context_stays_as_it_was),
        cmocka_unit_test(pointers_are_identified_and_checked),
        cmocka_unit_test(bad_ptx_gives_the_compilers_log),
        cmocka_unit_test(a_kernel_gets_padded_arguments_and_all_shared_memory),
        cmocka_unit_test(constructors_run_by_priority),
        cmocka_unit_test(allocation_and_waits_leave_a_graph_capture_intact),
    };
    const struct CMUnitTest last[] = {cmocka_unit_test(calls_behind_a_fault_have_run_when_the_wait_fails)};
    if (open_module() != YARD_OK) {
        printf("%s: %s\n", rig.state == nullptr ? "skipped" : "failed", yard_error_message());
        return rig.state == nullptr ? TEST_SKIPPED : EXIT_FAILURE;
    }
    int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    failures += rig_run_common_tests();
    failures += cmocka_run_group_tests(last, nullptr, nullptr);
    rig_close();
    return failures;
}
