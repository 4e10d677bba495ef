// What is particular to OpenCL, on a real driver: its native objects, its images and its kernels' parameters.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>
#include <stdlib.h>

#include "opencl/fixture.h"

constexpr int THREADS = 4;
constexpr int LAUNCHES = 20;

static fixture the;
static cl_context context;
static cl_device_id native_device;

static void skip_without(uint32_t offered, uint32_t needed) {
    if ((offered & needed) != needed) {
        skip();
    }
}

static cl_mem counting_buffer(cl_context owner) {
    uint32_t words[WORDS];
    count_from(words, BYTES, 0);
    cl_mem buffer = clCreateBuffer(owner, CL_MEM_COPY_HOST_PTR, BYTES, words, nullptr);
    assert_non_null(buffer);
    return buffer;
}

static yard_status import_buffer(cl_mem buffer, size_t offset, size_t size, yard_span *out) {
    return yard_import(the.device,
                       &(yard_external){YARD_SOURCE_NATIVE, buffer, .offset = offset, .size = size}, out);
}

static void assert_buffer_counts_from(cl_mem buffer, size_t offset, size_t size, uint32_t first) {
    uint32_t words[WORDS];
    assert_ok(yard_queue_wait(the.queue));
    cl_command_queue queue = clCreateCommandQueue(context, native_device, 0, nullptr);
    assert_int_equal(clEnqueueReadBuffer(queue, buffer, CL_TRUE, offset, size, words, 0, nullptr, nullptr),
                     CL_SUCCESS);
    clReleaseCommandQueue(queue);
    assert_counts_from(words, size, first);
}

static void copies_work_between_an_imported_buffer_and_every_kind_of_memory(void **) {
    cl_mem buffer = counting_buffer(context);
    yard_span span, pinned, device = fixture_counting(&the, BYTES, 50);
    assert_ok(import_buffer(buffer, 0, BYTES, &span));
    assert_ok(yard_alloc(the.queue, YARD_MEMORY_HOST, BYTES, &pinned));
    assert_ok(yard_copy(the.queue, pinned, span, nullptr));
    assert_ok(yard_copy(the.queue, span, device, nullptr));
    assert_ok(fixture_add(&the, the.queue, span, 1));
    assert_ok(yard_copy(the.queue, device, span, nullptr));
    assert_ok(fixture_add(&the, the.queue, device, 1));
    assert_buffer_counts_from(buffer, 0, BYTES, 51);
    assert_span_counts_from(&the, device, 52);
    assert_ok(yard_copy(the.queue, span, pinned, nullptr));
    assert_buffer_counts_from(buffer, 0, BYTES, 0);
    assert_ok(yard_free(the.queue, span));
    clReleaseMemObject(buffer);
}

static void many_small_uploads_each_read_their_source_at_once(void **) {
    const uint32_t count = 200;
    uint32_t words[WORDS];
    yard_span span = fixture_counting(&the, count * BYTES, 0);
    for (uint32_t i = 0; i < count; i++) {
        count_from(words, BYTES, 9 + i * WORDS);
        assert_ok(yard_copy(the.queue, yard_span_slice(span, i * BYTES, BYTES), yard_span_at(words, BYTES),
                            nullptr));
    }
    assert_span_counts_from(&the, span, 9);
}

static void a_kernel_takes_part_of_an_imported_sub_buffer(void **) {
    const size_t quarter = BYTES / 4;
    cl_mem parent = counting_buffer(context);
    cl_mem half = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION,
                                    &(cl_buffer_region){quarter, 2 * quarter}, nullptr);
    yard_span span;
    assert_fails(import_buffer(half, quarter, quarter + 1, &span), YARD_OUT_OF_RANGE, "2048");
    assert_ok(import_buffer(half, quarter, quarter, &span));
    clReleaseMemObject(half);
    assert_fails(fixture_add(&the, the.queue, yard_span_slice(span, 4, 4), 1), YARD_INVALID_ARGUMENT,
                 "aligned");
    assert_ok(fixture_add(&the, the.queue, span, 1000));
    assert_buffer_counts_from(parent, 0, 2 * quarter, 0);
    assert_buffer_counts_from(parent, 2 * quarter, quarter, 1000 + WORDS / 2);
    assert_buffer_counts_from(parent, 3 * quarter, quarter, 3 * WORDS / 4);
    assert_ok(yard_free(the.queue, span));
    clReleaseMemObject(parent);
}

static void a_parameter_takes_spans_buffers_and_null_in_turn(void **) {
    cl_mem buffer = counting_buffer(context);
    yard_span imported, own = fixture_counting(&the, BYTES, 0), total = fixture_counting(&the, BYTES, 0);
    assert_ok(import_buffer(buffer, 0, BYTES, &imported));
    const void *null = nullptr;
    const yard_argument turns[] = {YARD_SPAN_ARGUMENT(own), YARD_SPAN_ARGUMENT(imported),
                                   YARD_SPAN_ARGUMENT(own), YARD_VALUE_ARGUMENT(null),
                                   YARD_SPAN_ARGUMENT(imported)};
    for (size_t i = 0; i < sizeof turns / sizeof *turns; i++) {
        const yard_argument arguments[] = {YARD_SPAN_ARGUMENT(total), turns[i]};
        const yard_launch launch = {.group_count = {WORDS}, .arguments = arguments, .argument_count = 2};
        assert_ok(yard_kernel_launch(the.queue, fixture_kernel(&the, "count_calls"), &launch));
    }
    assert_span_counts_from(&the, total, 5);
    assert_span_counts_from(&the, own, 2);
    assert_buffer_counts_from(buffer, 0, BYTES, 2);
    assert_ok(yard_free(the.queue, imported));
    clReleaseMemObject(buffer);
}

/// More slices than a buffer keeps sub-buffers for, beside one argument that never changes.
static void launches_stay_right_while_sub_buffers_are_dropped(void **) {
    const size_t slices = 4200, pitch = the.info->alignment;
    yard_span all = fixture_counting(&the, (slices + 1) * pitch, 0), total = yard_span_slice(all, 0, 4);
    for (size_t i = 1; i <= slices; i++) {
        yard_span slice = yard_span_slice(all, i * pitch, 4);
        const yard_argument arguments[] = {YARD_SPAN_ARGUMENT(total), YARD_SPAN_ARGUMENT(slice)};
        const yard_launch launch = {.arguments = arguments, .argument_count = 2};
        assert_ok(yard_kernel_launch(the.queue, fixture_kernel(&the, "count_calls"), &launch));
    }
    assert_span_counts_from(&the, total, (uint32_t)slices);
    for (size_t i = 1; i <= slices; i += 13) {
        assert_span_counts_from(&the, yard_span_slice(all, i * pitch, 4), (uint32_t)(i * pitch / 4 + 1));
    }
}

static void a_kernel_tells_a_new_buffer_from_the_released_one_before_it(void **) {
    for (uint32_t round = 0; round < 4; round++) {
        cl_mem buffer = counting_buffer(context);
        yard_span span;
        assert_ok(import_buffer(buffer, 0, BYTES / 2, &span));
        assert_ok(fixture_add(&the, the.queue, span, 1));
        assert_buffer_counts_from(buffer, 0, BYTES / 2, 1);
        assert_ok(yard_free(the.queue, span));
        clReleaseMemObject(buffer);
    }
}

static void a_span_must_be_aligned_for_its_parameter(void **) {
    yard_span span = fixture_counting(&the, BYTES, 0);
    assert_fails(fixture_add(&the, the.queue, yard_span_slice(span, 2, 4), 1), YARD_INVALID_ARGUMENT,
                 "aligned");
}

static void the_host_cannot_read_a_buffer_whose_flags_forbid_it(void **) {
    uint32_t words[WORDS];
    count_from(words, BYTES, 0);
    cl_mem buffer =
        clCreateBuffer(context, CL_MEM_COPY_HOST_PTR | CL_MEM_HOST_NO_ACCESS, BYTES, words, nullptr);
    yard_span span, device = fixture_counting(&the, BYTES, 9);
    yard_mapping mapping;
    assert_ok(import_buffer(buffer, 0, BYTES, &span));
    assert_fails(yard_copy(the.queue, yard_span_at(words, BYTES), span, nullptr), YARD_UNSUPPORTED, "flags");
    assert_fails(yard_map(span, YARD_READ, &mapping), YARD_UNSUPPORTED, "flags");
    assert_ok(yard_copy(the.queue, device, span, nullptr));
    assert_span_counts_from(&the, device, 0);
    assert_ok(yard_free(the.queue, span));
    clReleaseMemObject(buffer);
}

static void objects_of_a_foreign_context_are_refused(void **) {
    cl_context foreign = clCreateContext(nullptr, 1, &native_device, nullptr, nullptr, nullptr);
    cl_mem buffer = counting_buffer(foreign);
    cl_command_queue native = clCreateCommandQueue(foreign, native_device, 0, nullptr);
    yard_span span;
    yard_queue *queue;
    assert_fails(import_buffer(buffer, 0, BYTES, &span), YARD_INVALID_ARGUMENT, "foreign context");
    if (the.info->capabilities & YARD_HAS_NATIVE_QUEUES) {
        assert_fails(yard_queue_adopt(the.device, native, 0, &queue), YARD_INVALID_ARGUMENT,
                     "foreign context");
    }
    clReleaseCommandQueue(native);
    clReleaseMemObject(buffer);
    clReleaseContext(foreign);
}

static void an_exported_span_is_a_buffer_and_an_offset(void **) {
    yard_span span = fixture_counting(&the, BYTES, 0);
    yard_external external;
    assert_ok(yard_export(yard_span_slice(span, 16, 64), YARD_SOURCE_NATIVE, &external));
    assert_ok(fixture_add(&the, the.queue, span, 10));
    assert_buffer_counts_from(external.pointer, external.offset, 64, 14);
}

static void an_adopted_queue_is_busy_with_its_owners_work(void **) {
    skip_without(the.info->capabilities, YARD_HAS_NATIVE_QUEUES);
    cl_command_queue native = clCreateCommandQueue(context, native_device, 0, nullptr);
    yard_queue *queue;
    yard_event *start, *end;
    assert_ok(yard_queue_adopt(the.device, native, 0, &queue));
    assert_ok(yard_event_record(queue, YARD_EVENT_TIMED, &start));
    assert_ok(yard_queue_wait(queue));

    cl_event gate = clCreateUserEvent(context, nullptr);
    assert_int_equal(clEnqueueBarrierWithWaitList(native, 1, &gate, nullptr), CL_SUCCESS);
    assert_int_equal(yard_queue_query(queue), YARD_NOT_READY);
    assert_ok(yard_event_record(queue, YARD_EVENT_TIMED, &end));
    assert_int_equal(yard_event_query(end), YARD_NOT_READY);
    clSetUserEventStatus(gate, CL_COMPLETE);
    while (yard_queue_query(queue) == YARD_NOT_READY) {
        sched_yield();
    }
    double seconds = 0;
    assert_ok(yard_event_elapsed(start, end, &seconds));
    assert_true(seconds > 0);
    assert_ok(yard_queue_destroy(queue));
    yard_event_destroy(start);
    yard_event_destroy(end);
    clReleaseEvent(gate);
    assert_int_equal(clReleaseCommandQueue(native), CL_SUCCESS);
}

static void an_out_of_order_queue_is_refused(void **) {
    skip_without(the.info->capabilities, YARD_HAS_NATIVE_QUEUES);
    cl_command_queue native =
        clCreateCommandQueue(context, native_device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr);
    skip_without(native != nullptr, true);
    yard_queue *queue;
    assert_fails(yard_queue_adopt(the.device, native, 0, &queue), YARD_INVALID_ARGUMENT, "in-order");
    clReleaseCommandQueue(native);
}

/// The caller frees the result.
static unsigned char *binary_of(const char *source, size_t *size) {
    cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
    assert_int_equal(clBuildProgram(program, 0, nullptr, "", nullptr, nullptr), CL_SUCCESS);
    assert_int_equal(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof *size, size, nullptr),
                     CL_SUCCESS);
    unsigned char *binary = malloc(*size);
    assert_int_equal(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, nullptr),
                     CL_SUCCESS);
    clReleaseProgram(program);
    return binary;
}

static int64_t first_long_of(yard_span span) {
    int64_t value = 0;
    assert_ok(yard_copy_now(the.device, yard_span_at(&value, sizeof value),
                            yard_span_slice(span, 0, sizeof value)));
    return value;
}

/// Without the driver's help, a pointer, a value of a pointer's size and a __local parameter look much alike.
static void assert_kinds_are_told_apart(fixture *loaded) {
    yard_span out = fixture_counting(&the, BYTES, 0);
    const cl_char a = 1;
    const cl_short b = 20;
    const cl_int3 c = {{300, 0, 4000}};
    const cl_long d = 50000;
    const yard_argument arguments[] = {YARD_VALUE_ARGUMENT(a), YARD_SPAN_ARGUMENT(out),
                                       YARD_VALUE_ARGUMENT(b), YARD_VALUE_ARGUMENT(c),
                                       YARD_VALUE_ARGUMENT(d)};
    const yard_launch launch = {.shared_bytes = sizeof d, .arguments = arguments, .argument_count = 5};
    assert_ok(yard_kernel_launch(the.queue, fixture_kernel(loaded, "mix_types"), &launch));
    assert_int_equal(first_long_of(out), 54321);
}

static void the_drivers_own_binary_loads_and_a_truncated_one_does_not(void **) {
    size_t size;
    unsigned char *binary = binary_of(fixture_source, &size);
    fixture loaded = the;
    assert_ok(yard_program_load(the.device, binary, size, nullptr, &loaded.program));
    yard_span span = fixture_counting(&the, BYTES, 0);
    assert_ok(fixture_add(&loaded, the.queue, span, 4));
    assert_span_counts_from(&the, span, 4);
    assert_kinds_are_told_apart(&loaded);
    yard_program_destroy(loaded.program);

    const size_t cuts[] = {10, 30, size / 2, size - 64};
    for (size_t i = 0; i < sizeof cuts / sizeof *cuts; i++) {
        yard_program *program;
        unsigned char *part = memcpy(malloc(cuts[i]), binary, cuts[i]);
        yard_status status = yard_program_load(the.device, part, cuts[i], nullptr, &program);
        free(part);
        // Binaries that are text begin with a comment, which is an empty program.
        if (status == YARD_OK && binary[0] == '/') {
            yard_program_destroy(program);
        } else {
            assert_int_equal(status, YARD_INVALID_IMAGE);
        }
    }
    free(binary);
}

static void a_program_may_have_a_kernel_without_parameters(void **) {
    const char source[] =
        "kernel void add(global uint *words, uint amount) { words[get_global_id(0)] += amount; }\n"
        "kernel void idle(void) {}";
    fixture loaded = the;
    assert_ok(yard_program_load(the.device, source, sizeof source, nullptr, &loaded.program));
    yard_span span = fixture_counting(&the, BYTES, 0);
    assert_ok(yard_kernel_launch(the.queue, fixture_kernel(&loaded, "idle"), &(yard_launch){}));
    assert_ok(fixture_add(&loaded, the.queue, span, 4));
    assert_span_counts_from(&the, span, 4);
    yard_program_destroy(loaded.program);
}

static void build_options_reach_the_compiler_and_its_log_comes_back(void **) {
    const char source[] = "kernel void set(global int *out) { *out = needed_value; }";
    yard_program *program;
    assert_fails(yard_program_load(the.device, source, strlen(source), nullptr, &program), YARD_INVALID_IMAGE,
                 "needed_value");
    const yard_program_options options = {.build_options = "-Dneeded_value=3"};
    assert_ok(yard_program_load(the.device, source, strlen(source), &options, &program));
    yard_program_destroy(program);
}

static void packed_arguments_are_laid_out_as_a_struct(void **) {
    skip_without(the.info->capabilities, YARD_HAS_POINTERS);
    yard_span out = fixture_counting(&the, BYTES, 0);
    const struct {
        cl_char a;
        void *out;
        cl_short b;
        cl_int3 c;
        cl_long d;
    } packed = {1, out.pointer, 20, {{300, 0, 4000}}, 50000};
    yard_launch launch = {.shared_bytes = sizeof(cl_long), .packed = &packed, .packed_size = sizeof packed};
    assert_ok(yard_kernel_launch(the.queue, fixture_kernel(&the, "mix_types"), &launch));
    assert_ok(yard_queue_wait(the.queue));
    assert_int_equal(first_long_of(out), 54321);

    launch.packed_size = 40;
    assert_fails(yard_kernel_launch(the.queue, fixture_kernel(&the, "mix_types"), &launch),
                 YARD_INVALID_ARGUMENT, "only 40 are packed");
    launch = (yard_launch){.packed = &packed.out, .packed_size = 24};
    assert_fails(yard_kernel_launch(the.queue, fixture_kernel(&the, "take_struct"), &launch),
                 YARD_UNSUPPORTED, "one by one");
}

static void arguments_must_match_their_parameters(void **) {
    yard_span out = fixture_counting(&the, BYTES, 0);
    const cl_int triple[] = {1, 20, 300};
    yard_argument arguments[] = {YARD_SPAN_ARGUMENT(out), YARD_VALUE_ARGUMENT(triple)};
    yard_launch launch = {.arguments = arguments, .argument_count = 2};
    assert_ok(yard_kernel_launch(the.queue, fixture_kernel(&the, "take_struct"), &launch));
    assert_int_equal((int32_t)first_long_of(out), 321);

    yard_kernel *add = fixture_kernel(&the, "add");
    assert_fails(yard_kernel_launch(the.queue, add, &launch), YARD_INVALID_ARGUMENT, "has 12 bytes");
    arguments[1] = arguments[0];
    assert_fails(yard_kernel_launch(the.queue, add, &launch), YARD_INVALID_ARGUMENT, "__global");
    launch.argument_count = 1;
    assert_fails(yard_kernel_launch(the.queue, add, &launch), YARD_INVALID_ARGUMENT, "takes 2 arguments");
}

static void a_kernel_with_a_fixed_shape_runs_only_in_that(void **) {
    yard_kernel *kernel = fixture_kernel(&the, "fixed_shape");
    yard_occupancy occupancy;
    assert_ok(yard_kernel_occupancy(kernel, 0, &occupancy));
    assert_int_equal(occupancy.best_group_threads, 8);
    assert_ok(yard_kernel_launch(the.queue, kernel, &(yard_launch){.group_size = {4, 2}}));
    assert_fails(yard_kernel_launch(the.queue, kernel, &(yard_launch){.group_size = {4}}),
                 YARD_INVALID_ARGUMENT, "4 x 2 x 1");
}

static void kernels_and_copies_share_a_global(void **) {
    skip_without(the.info->capabilities, YARD_HAS_GLOBALS);
    const char source[] = "global uint table[4] = {5, 6, 7, 8}; YARD_GLOBAL(table)\n"
                          "kernel void bump(void) { table[get_global_id(0)]++; }";
    yard_program *program;
    yard_kernel *bump;
    yard_span table;
    const yard_program_options options = {.build_options = "-cl-std=CL3.0"};
    assert_ok(yard_program_load(the.device, source, sizeof source, &options, &program));
    assert_fails(yard_program_global(program, "chair", &table), YARD_NOT_FOUND, "chair");
    assert_ok(yard_program_global(program, "table", &table));
    assert_int_equal(table.size, 4 * sizeof(uint32_t));
    assert_span_counts_from(&the, table, 5);
    assert_ok(yard_copy(the.queue, table, fixture_counting(&the, table.size, 40), nullptr));
    assert_ok(yard_program_kernel(program, "bump", &bump));
    assert_ok(yard_kernel_launch(the.queue, bump, &(yard_launch){.group_count = {4}}));
    assert_span_counts_from(&the, table, 41);
    yard_program_destroy(program);
}

typedef struct launcher {
    pthread_t thread;
    yard_queue *queue;
    yard_span span;
    uint32_t amount;
    int failures;
} launcher;

static void *launch_repeatedly(void *argument) {
    launcher *self = argument;
    for (int i = 0; i < LAUNCHES; i++) {
        self->failures += fixture_add(&the, self->queue, self->span, self->amount) != YARD_OK;
    }
    return nullptr;
}

static void threads_that_share_a_kernel_keep_their_own_arguments(void **) {
    launcher launchers[THREADS];
    fixture_kernel(&the, "add");
    for (uint32_t i = 0; i < THREADS; i++) {
        launchers[i] = (launcher){.span = fixture_counting(&the, 256, 0), .amount = i + 1};
        assert_ok(yard_queue_create(the.device, &launchers[i].queue));
    }
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&launchers[i].thread, nullptr, launch_repeatedly, &launchers[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(launchers[i].thread, nullptr);
        assert_int_equal(launchers[i].failures, 0);
        assert_ok(yard_queue_destroy(launchers[i].queue));
        assert_span_counts_from(&the, launchers[i].span, LAUNCHES * launchers[i].amount);
    }
}

static void misaligned_host_memory_is_refused(void **) {
    skip_without(the.info->import_sources, YARD_SOURCE_HOST);
    shared_file file = shared_file_create(BYTES);
    const yard_external external = {YARD_SOURCE_HOST, file.words, .offset = 4, .size = 64};
    assert_fails(yard_import_probe(the.device, &external), YARD_INVALID_ARGUMENT, "align");
    shared_file_destroy(file);
}

int main() {
    void *native;
    if (!fixture_open(&the) || yard_device_native(the.device, &native) != YARD_OK) {
        return TEST_SKIPPED;
    }
    context = native;
    clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof native_device, &native_device, nullptr);
    print_message("%s: %s\n", the.info->id, the.info->name);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_work_between_an_imported_buffer_and_every_kind_of_memory),
        cmocka_unit_test(many_small_uploads_each_read_their_source_at_once),
        cmocka_unit_test(a_kernel_takes_part_of_an_imported_sub_buffer),
        cmocka_unit_test(a_parameter_takes_spans_buffers_and_null_in_turn),
        cmocka_unit_test(launches_stay_right_while_sub_buffers_are_dropped),
        cmocka_unit_test(a_kernel_tells_a_new_buffer_from_the_released_one_before_it),
        cmocka_unit_test(a_span_must_be_aligned_for_its_parameter),
        cmocka_unit_test(the_host_cannot_read_a_buffer_whose_flags_forbid_it),
        cmocka_unit_test(objects_of_a_foreign_context_are_refused),
        cmocka_unit_test(an_exported_span_is_a_buffer_and_an_offset),
        cmocka_unit_test(an_adopted_queue_is_busy_with_its_owners_work),
        cmocka_unit_test(an_out_of_order_queue_is_refused),
        cmocka_unit_test(the_drivers_own_binary_loads_and_a_truncated_one_does_not),
        cmocka_unit_test(a_program_may_have_a_kernel_without_parameters),
        cmocka_unit_test(build_options_reach_the_compiler_and_its_log_comes_back),
        cmocka_unit_test(packed_arguments_are_laid_out_as_a_struct),
        cmocka_unit_test(arguments_must_match_their_parameters),
        cmocka_unit_test(a_kernel_with_a_fixed_shape_runs_only_in_that),
        cmocka_unit_test(kernels_and_copies_share_a_global),
        cmocka_unit_test(threads_that_share_a_kernel_keep_their_own_arguments),
        cmocka_unit_test(misaligned_host_memory_is_refused),
    };
    int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    fixture_close(&the);
    return failures;
}
