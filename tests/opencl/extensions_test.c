// Imports through cl_arm_import_memory and cl_khr_external_memory, and drivers' quirks, on the mock driver.
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "opencl/fixture.h"
#include "opencl/mock_driver.h"

static const mock_profile arm_host = {"cl_arm_import_memory cl_arm_import_memory_host", .is_gpu = true,
                                      .copies_host_pointers = true};
static const mock_profile arm_dma_buf = {
    "cl_arm_import_memory cl_arm_import_memory_dma_buf cl_arm_import_memory_protected", .is_gpu = true};
static const mock_profile arm_recent = {"cl_arm_import_memory cl_arm_import_memory_dma_buf", .is_gpu = true,
                                        .has_consistency_option = true};
static const mock_profile khr_opaque = {"cl_khr_external_memory cl_khr_external_memory_opaque_fd",
                                        .is_gpu = true};
static const mock_profile khr_dma_buf = {"cl_khr_external_memory cl_khr_external_memory_dma_buf",
                                         .is_gpu = true};
static const mock_profile plain_gpu = {"", .is_gpu = true, .copies_host_pointers = true};
static const mock_profile copying_cpu = {"", .copies_host_pointers = true};
static const mock_profile spirv = {.takes_spirv = true};
static const mock_profile secretive = {.is_gpu = true, .hides_parameters = true};
static const mock_profile buffer_gpu = {.is_gpu = true, .lacks_svm = true};
static const mock_profile embedded = {"", .is_gpu = true, .lacks_compiler = true, .is_embedded = true};

static fixture the;

static int open_profile(void **state) {
    mock.profile = *(const mock_profile *)*state;
    return fixture_open(&the) ? 0 : 1;
}

static int close_and_audit(void **) {
    mock.has_faulted = false;
    fixture_close(&the);
    assert_int_equal(atomic_exchange(&mock.breaches, 0), 0);
    assert_int_equal(atomic_exchange(&mock.live_imports, 0), 0);
    assert_int_equal(mock.live_svm_blocks, 0);
    return 0;
}

static yard_status import_file(shared_file file, yard_source source, size_t offset, size_t size,
                               yard_span *out) {
    const yard_external external = {
        .source = source, .descriptor = file.descriptor, .offset = offset, .size = size};
    return yard_import(the.device, &external, out);
}

static void host_memory_is_shared_in_place(void **) {
    shared_file file = shared_file_create(BYTES);
    yard_span span;
    assert_ok(yard_import(the.device, &(yard_external){YARD_SOURCE_HOST, file.words, .size = BYTES}, &span));
    count_from(file.words, BYTES, 100);
    assert_ok(fixture_add(&the, the.queue, span, 5));
    assert_ok(yard_queue_wait(the.queue));
    assert_counts_from(file.words, BYTES, 105);

    yard_span other = fixture_counting(&the, BYTES, 7);
    assert_ok(yard_copy(the.queue, span, other, nullptr));
    assert_ok(yard_free(the.queue, span));
    assert_counts_from(file.words, BYTES, 7);
    shared_file_destroy(file);
}

static void a_driver_that_would_copy_host_memory_is_refused(void **) {
    shared_file file = shared_file_create(BYTES);
    yard_span span;
    const yard_external external = {YARD_SOURCE_HOST, file.words, .size = BYTES};
    assert_int_equal(yard_import(the.device, &external, &span), YARD_UNSUPPORTED);
    assert_int_equal(import_file(file, YARD_SOURCE_DESCRIPTOR, 0, BYTES, &span), YARD_UNSUPPORTED);
    shared_file_destroy(file);
}

static void each_side_sees_the_writes_of_the_other(void **) {
    shared_file file = shared_file_create(BYTES);
    yard_span span;
    assert_ok(import_file(file, YARD_SOURCE_DESCRIPTOR, 0, BYTES, &span));
    for (uint32_t round = 0; round < 3; round++) {
        count_from(file.words, BYTES, 100 * round);
        assert_ok(fixture_add(&the, the.queue, span, 1));
        assert_ok(yard_queue_wait(the.queue));
        assert_int_equal(mock.acquired_imports, 0);
        assert_counts_from(file.words, BYTES, 100 * round + 1);
    }
    uint32_t words[WORDS];
    count_from(words, BYTES, 77);
    assert_ok(yard_copy(the.queue, span, yard_span_at(words, BYTES), nullptr));
    assert_ok(yard_queue_wait(the.queue));
    assert_counts_from(file.words, BYTES, 77);
    assert_ok(yard_free(the.queue, span));
    shared_file_destroy(file);
}

static void the_driver_is_asked_to_keep_the_hosts_caches_consistent(void **state) {
    each_side_sees_the_writes_of_the_other(state);
    assert_int_equal(mock.consistent_imports, 1);
}

static void an_import_can_be_copied_filled_and_mapped(void **) {
    // More than one bounce buffer, and not a whole number of the copying kernel's steps.
    const size_t size = (4 << 20) + 3 * sizeof(uint32_t), offset = BYTES + sizeof(uint32_t);
    shared_file file = shared_file_create(offset + size);
    uint32_t *inside = file.words + offset / sizeof *inside;
    yard_span span, device = fixture_counting(&the, size, 9);
    assert_ok(import_file(file, YARD_SOURCE_DESCRIPTOR, offset, size, &span));
    assert_span_counts_from(&the, span, WORDS + 1);
    assert_ok(yard_copy_now(the.device, span, device));
    assert_counts_from(inside, size, 9);

    yard_mapping mapping;
    assert_ok(yard_map(span, YARD_READ | YARD_WRITE, &mapping));
    assert_counts_from(mapping.pointer, size, 9);
    count_from(mapping.pointer, size, 20);
    assert_ok(yard_unmap(&mapping));
    assert_ok(yard_copy_now(the.device, device, span));
    assert_span_counts_from(&the, device, 20);

    const uint32_t pattern = 0xabcd;
    assert_ok(yard_fill(the.queue, yard_span_slice(span, 0, BYTES), &pattern, sizeof pattern, nullptr));
    assert_ok(yard_free(the.queue, span));
    assert_int_equal(inside[0], pattern);
    assert_int_equal(inside[WORDS - 1], pattern);
    assert_int_equal(inside[WORDS], 20 + WORDS);
    assert_counts_from(file.words, offset, 0);
    shared_file_destroy(file);
}

static void rows_of_an_import_can_be_copied(void **) {
    shared_file file = shared_file_create(BYTES);
    yard_span span, device = fixture_counting(&the, BYTES, 0);
    assert_ok(import_file(file, YARD_SOURCE_DESCRIPTOR, 0, BYTES, &span));
    const yard_copy_shape shape = {.element_size = 64,
                                   .rank = 1,
                                   .extents = {4},
                                   .from_offset = 64,
                                   .to_strides = {128},
                                   .from_strides = {256}};
    assert_ok(yard_copy_strided(the.queue, span, device, &shape, nullptr));
    assert_ok(yard_free(the.queue, span));
    for (uint32_t row = 0; row < 4; row++) {
        assert_counts_from(file.words + 32 * row, 64, 16 + 64 * row);
        assert_counts_from(file.words + 32 * row + 16, 64, 16 + 32 * row);
    }
    shared_file_destroy(file);
}

static void queues_take_turns_with_external_memory(void **) {
    shared_file file = shared_file_create(2 * BYTES);
    yard_queue *second;
    yard_span span;
    assert_ok(yard_queue_create(the.device, &second));
    assert_ok(import_file(file, YARD_SOURCE_DESCRIPTOR, 0, file.size, &span));
    for (int i = 0; i < 50; i++) {
        assert_ok(fixture_add(&the, the.queue, yard_span_slice(span, 0, BYTES), 1));
        assert_ok(fixture_add(&the, second, yard_span_slice(span, BYTES, BYTES), 1));
    }
    assert_ok(yard_free(nullptr, span));
    assert_counts_from(file.words, file.size, 50);
    shared_file_destroy(file);
}

static void a_launch_acquires_each_import_once_and_releases_it_if_refused(void **) {
    shared_file files[] = {shared_file_create(BYTES), shared_file_create(BYTES)};
    yard_span to, from;
    assert_ok(import_file(files[0], YARD_SOURCE_DESCRIPTOR, 0, BYTES, &to));
    assert_ok(import_file(files[1], YARD_SOURCE_DESCRIPTOR, 0, BYTES, &from));
    yard_argument arguments[] = {YARD_SPAN_ARGUMENT(to), YARD_SPAN_ARGUMENT(from), YARD_SPAN_ARGUMENT(from)};
    const yard_launch launch = {.group_count = {WORDS}, .arguments = arguments, .argument_count = 3};
    assert_ok(yard_kernel_launch(the.queue, fixture_kernel(&the, "sum"), &launch));
    assert_ok(yard_queue_wait(the.queue));
    assert_int_equal(files[0].words[WORDS - 1], 2 * (WORDS - 1));

    assert_fails(fixture_add(&the, the.queue, yard_span_slice(to, 4, 4), 1), YARD_INVALID_ARGUMENT,
                 "aligned");
    const char wrong = 0;
    arguments[2] = (yard_argument)YARD_VALUE_ARGUMENT(wrong);
    assert_fails(yard_kernel_launch(the.queue, fixture_kernel(&the, "sum"), &launch), YARD_INVALID_ARGUMENT,
                 "argument 2");
    assert_int_equal(mock.acquired_imports, 0);
    assert_ok(fixture_add(&the, the.queue, to, 0));
    shared_file_destroy(files[0]);
    shared_file_destroy(files[1]);
}

static void a_kernel_cannot_start_inside_an_arm_import(void **) {
    shared_file file = shared_file_create(2 * BYTES);
    yard_span span;
    assert_ok(import_file(file, YARD_SOURCE_DESCRIPTOR, 0, file.size, &span));
    assert_fails(fixture_add(&the, the.queue, yard_span_slice(span, BYTES, BYTES), 1), YARD_UNSUPPORTED,
                 "4096 bytes into an import");
    assert_ok(fixture_add(&the, the.queue, yard_span_slice(span, 0, BYTES), 1));
    assert_ok(yard_free(the.queue, span));
    assert_counts_from(file.words, BYTES, 1);
    assert_counts_from(file.words + WORDS, BYTES, WORDS);
    shared_file_destroy(file);
}

static void bad_descriptors_are_refused_and_none_is_kept(void **) {
    shared_file file = shared_file_create(BYTES);
    shared_file device = {.descriptor = open("/dev/null", O_RDWR)};
    int next = dup(file.descriptor);
    close(next);
    yard_span span;
    assert_fails(import_file(file, YARD_SOURCE_DESCRIPTOR, 4, BYTES, &span), YARD_OUT_OF_RANGE, "shorter");
    assert_fails(import_file(device, YARD_SOURCE_DESCRIPTOR, 0, BYTES, &span), YARD_INVALID_ARGUMENT,
                 "refuses");
    assert_fails(import_file((shared_file){.descriptor = next}, YARD_SOURCE_DESCRIPTOR, 0, BYTES, &span),
                 YARD_INVALID_ARGUMENT, "descriptor");
    assert_ok(import_file(file, YARD_SOURCE_DESCRIPTOR, 0, BYTES, &span));
    assert_ok(yard_free(the.queue, span));
    assert_int_equal(fcntl(next, F_GETFD), -1);
    close(device.descriptor);
    shared_file_destroy(file);
}

static void protected_memory_stays_with_the_device(void **) {
    shared_file files[] = {shared_file_create(BYTES), shared_file_create(BYTES)};
    yard_span secret, twin, open_to_all = fixture_counting(&the, BYTES, 0);
    mock.protected_imports = 0;
    assert_ok(import_file(files[0], YARD_SOURCE_PROTECTED, 0, BYTES, &secret));
    assert_ok(import_file(files[1], YARD_SOURCE_PROTECTED, 0, BYTES, &twin));
    assert_int_equal(mock.protected_imports, 2);
    assert_null(secret.pointer);
    assert_ok(fixture_add(&the, the.queue, secret, 3));
    assert_ok(yard_copy(the.queue, twin, secret, nullptr));
    assert_ok(yard_queue_wait(the.queue));
    assert_counts_from(files[1].words, BYTES, 3);

    uint32_t words[WORDS];
    yard_mapping mapping;
    assert_fails(yard_map(secret, YARD_READ, &mapping), YARD_UNSUPPORTED, "rotected");
    assert_fails(yard_copy(the.queue, yard_span_at(words, BYTES), secret, nullptr), YARD_UNSUPPORTED,
                 "rotected");
    assert_fails(yard_copy(the.queue, open_to_all, secret, nullptr), YARD_UNSUPPORTED, "rotected");
    assert_span_counts_from(&the, open_to_all, 0);
    shared_file_destroy(files[0]);
    shared_file_destroy(files[1]);
}

static void a_device_claims_only_what_its_driver_offers(void **) {
    assert_int_equal(the.info->import_sources, YARD_SOURCE_NATIVE);
    assert_int_equal(the.info->capabilities & ~YARD_HAS_POINTERS, YARD_HAS_KERNELS | YARD_HAS_NATIVE_QUEUES);
    yard_span span;
    assert_int_equal(yard_alloc(the.queue, YARD_MEMORY_MANAGED, BYTES, &span), YARD_UNSUPPORTED);
}

static void launches_are_flushed_without_a_wait(void **) {
    yard_span span = fixture_counting(&the, BYTES, 0);
    for (int i = 0; i < 10; i++) {
        assert_ok(fixture_add(&the, the.queue, span, 1));
    }
    for (int waited = 0; mock.unflushed_launches != 0 && waited < 10000; waited++) {
        usleep(1000);
    }
    assert_int_equal(mock.unflushed_launches, 0);
}

static void a_repeating_workload_creates_no_more_sub_buffers(void **) {
    constexpr size_t VIEWS = 300;
    shared_file file = shared_file_create(VIEWS * MOCK_GPU_ALIGNMENT);
    yard_span span;
    assert_ok(import_file(file, YARD_SOURCE_DESCRIPTOR, 0, file.size, &span));
    for (int round = 0; round < 2; round++) {
        mock.sub_buffers_created = 0;
        for (size_t at = 0; at < file.size; at += MOCK_GPU_ALIGNMENT) {
            assert_ok(fixture_add(&the, the.queue, yard_span_slice(span, at, MOCK_GPU_ALIGNMENT), 1));
        }
    }
    assert_int_equal(mock.sub_buffers_created, 0);
    assert_ok(yard_free(the.queue, span));
    assert_counts_from(file.words, file.size, 2);
    shared_file_destroy(file);
}

static yard_status fault_and_linger(void *has_returned) {
    mock.has_faulted = true;
    usleep(20000);
    *(atomic_bool *)has_returned = true;
    return YARD_OK;
}

static void a_fault_surfaces_once_the_host_functions_have_returned(void **) {
    atomic_bool has_returned = false;
    assert_ok(yard_queue_call(the.queue, fault_and_linger, &has_returned));
    assert_fails(yard_queue_wait(the.queue), YARD_DEVICE_ERROR, "CL_OUT_OF_RESOURCES");
    assert_true(has_returned);
}

static void a_query_that_finds_work_complete_synchronises_with_it(void **) {
    yard_event *done;
    assert_ok(fixture_add(&the, the.queue, fixture_counting(&the, BYTES, 0), 1));
    assert_ok(yard_event_record(the.queue, 0, &done));
    while (yard_event_query(done) == YARD_NOT_READY) {
        usleep(100);
    }
    assert_false(mock.has_only_polled);
    yard_event_destroy(done);
}

static yard_status note_run(void *has_run) {
    *(atomic_bool *)has_run = true;
    return YARD_OK;
}

static void a_host_function_keeps_its_turn_when_a_wait_runs_out_of_memory(void **) {
    void *context, *native;
    assert_ok(yard_device_native(the.device, &context));
    assert_ok(yard_queue_native(the.queue, &native));
    cl_event gate = clCreateUserEvent(context, nullptr);
    assert_int_equal(clEnqueueBarrierWithWaitList(native, 1, &gate, nullptr), CL_SUCCESS);
    atomic_bool has_run = false;
    mock.failing_waits = 3;
    assert_ok(yard_queue_call(the.queue, note_run, &has_run));
    while (mock.failing_waits > 0 && !has_run) {
        usleep(100);
    }
    bool has_run_early = has_run;
    mock.failing_waits = 0;
    clSetUserEventStatus(gate, CL_COMPLETE);
    clReleaseEvent(gate);
    assert_ok(yard_queue_wait(the.queue));
    assert_false(has_run_early);
    assert_true(has_run);
}

static void a_buffer_that_the_device_cannot_back_is_out_of_memory(void **) {
    yard_span span;
    mock.has_faulted = true;
    assert_int_equal(yard_alloc(the.queue, YARD_MEMORY_DEVICE, BYTES, &span), YARD_OUT_OF_MEMORY);
}

static void a_pattern_may_be_larger_than_the_largest_type(void **) {
    uint32_t pattern[32];
    count_from(pattern, sizeof pattern, 7);
    yard_span span = fixture_counting(&the, BYTES, 0);
    assert_ok(yard_fill(the.queue, span, pattern, sizeof pattern, nullptr));
    assert_span_counts_from(&the, yard_span_slice(span, BYTES - sizeof pattern, sizeof pattern), 7);
}

static void source_needs_a_compiler(void **) {
    yard_program *program;
    assert_fails(yard_program_load(the.device, fixture_source, strlen(fixture_source), nullptr, &program),
                 YARD_UNSUPPORTED, "no compiler");
}

static void a_device_of_another_byte_order_is_left_out(void **) {
    mock.profile = (mock_profile){.is_big_endian = true};
    assert_false(fixture_open(&the));
}

static void whole_spirv_goes_to_a_driver_that_takes_it(void **state) {
    const uint32_t image[] = {0x07230203, 0x10000, 0, 1, 0, 2 << 16 | 17, 6, 1 << 16 | 56};
    yard_program *program;
    for (size_t size = sizeof *image; size < sizeof image; size++) {
        assert_fails(yard_program_load(the.device, image, size, nullptr, &program), YARD_INVALID_IMAGE,
                     "truncated");
    }
    yard_status status = yard_program_load(the.device, image, sizeof image, nullptr, &program);
    if (*state != &spirv) {
        assert_fails(status, YARD_INVALID_IMAGE, "does not take");
        return;
    }
    yard_kernel *kernel;
    assert_ok(status);
    assert_ok(yard_program_kernel(program, "from_spirv", &kernel));
    yard_program_destroy(program);
}

static void arguments_are_checked_where_the_driver_hides_the_parameters(void **) {
    yard_span span = fixture_counting(&the, BYTES, 0);
    assert_ok(fixture_add(&the, the.queue, span, 2));
    assert_span_counts_from(&the, span, 2);
    const yard_argument arguments[] = {YARD_SPAN_ARGUMENT(span), YARD_SPAN_ARGUMENT(span)};
    const yard_launch launch = {.arguments = arguments, .argument_count = 2};
    assert_fails(yard_kernel_launch(the.queue, fixture_kernel(&the, "add"), &launch), YARD_INVALID_ARGUMENT,
                 "argument 1");
}

#define ON(profile, test) {#test " on " #profile, test, open_profile, close_and_audit, (void *)&(profile)}

int main() {
    if (!fixture_open(&the)) {
        return TEST_SKIPPED;
    }
    fixture_close(&the);
    if (!mock.is_loaded) {
        puts("skipped: OPENCL_LAYERS must name the mock driver, and the ICD loader must take layers");
        return TEST_SKIPPED;
    }
    const struct CMUnitTest tests[] = {
        ON(arm_host, host_memory_is_shared_in_place),
        ON(plain_gpu, a_driver_that_would_copy_host_memory_is_refused),
        ON(copying_cpu, a_driver_that_would_copy_host_memory_is_refused),
        ON(arm_host, each_side_sees_the_writes_of_the_other),
        ON(arm_dma_buf, each_side_sees_the_writes_of_the_other),
        ON(khr_opaque, each_side_sees_the_writes_of_the_other),
        ON(khr_dma_buf, each_side_sees_the_writes_of_the_other),
        ON(arm_recent, the_driver_is_asked_to_keep_the_hosts_caches_consistent),
        ON(arm_dma_buf, an_import_can_be_copied_filled_and_mapped),
        ON(khr_opaque, an_import_can_be_copied_filled_and_mapped),
        ON(arm_dma_buf, rows_of_an_import_can_be_copied),
        ON(khr_opaque, rows_of_an_import_can_be_copied),
        ON(khr_dma_buf, queues_take_turns_with_external_memory),
        ON(khr_opaque, a_launch_acquires_each_import_once_and_releases_it_if_refused),
        ON(arm_dma_buf, a_kernel_cannot_start_inside_an_arm_import),
        ON(arm_dma_buf, bad_descriptors_are_refused_and_none_is_kept),
        ON(khr_opaque, bad_descriptors_are_refused_and_none_is_kept),
        ON(arm_dma_buf, protected_memory_stays_with_the_device),
        ON(plain_gpu, a_device_claims_only_what_its_driver_offers),
        ON(plain_gpu, launches_are_flushed_without_a_wait),
        ON(khr_opaque, a_repeating_workload_creates_no_more_sub_buffers),
        ON(plain_gpu, a_fault_surfaces_once_the_host_functions_have_returned),
        ON(plain_gpu, a_query_that_finds_work_complete_synchronises_with_it),
        ON(plain_gpu, a_host_function_keeps_its_turn_when_a_wait_runs_out_of_memory),
        ON(buffer_gpu, a_buffer_that_the_device_cannot_back_is_out_of_memory),
        ON(embedded, a_pattern_may_be_larger_than_the_largest_type),
        ON(embedded, source_needs_a_compiler),
        cmocka_unit_test(a_device_of_another_byte_order_is_left_out),
        ON(spirv, whole_spirv_goes_to_a_driver_that_takes_it),
        ON(plain_gpu, whole_spirv_goes_to_a_driver_that_takes_it),
        ON(secretive, arguments_are_checked_where_the_driver_hides_the_parameters),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
