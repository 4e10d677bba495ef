// Programs, kernels and global variables.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "conformance/program.h"

constexpr int WORDS = 1000;
constexpr int TABLE_WORDS = 64;

static uint32_t *counting(size_t count, uint32_t first, uint32_t step) {
    uint32_t *words = scratch(count * sizeof *words);
    for (uint32_t i = 0; i < count; i++) {
        words[i] = first + i * step;
    }
    return words;
}

static yard_kernel *load_kernel(const char *name) {
    return kernel_named(program_from(image_of_subject()), name);
}

static void check_add(yard_kernel *add, yard_memory_kind kind) {
    yard_span words = place(kind, WORDS * sizeof(uint32_t));
    ok(yard_copy(subject.queue, words, yard_span_at(counting(WORDS, 0, 1), words.size), nullptr));
    launch_add(subject.queue, add, words, 5);
    launch_add(subject.queue, add, words, 30);
    finish(subject.queue);
    expect_bytes(words, counting(WORDS, 35, 1));
}

static void launch_on(yard_kernel *kernel, yard_span span, yard_launch launch) {
    launch.arguments = &(yard_argument)YARD_SPAN_ARGUMENT(span);
    launch.argument_count = 1;
    ok(yard_kernel_launch(subject.queue, kernel, &launch));
}

CASE(kernels_run_in_queue_order) {
    check_add(load_kernel("add"), YARD_MEMORY_DEVICE);
}

CASE(kernels_are_a_capability) {
    require(!has(YARD_HAS_KERNELS));
    yard_program *program = nullptr;
    refused(yard_program_load(subject.device, "x", 1, nullptr, &program), YARD_UNSUPPORTED, subject.info->id);
}

CASE(kernels_take_host_and_managed_memory_where_the_device_says_so) {
    yard_kernel *add = load_kernel("add");
    require(has(YARD_HAS_HOST_ARGUMENTS));
    check_add(add, YARD_MEMORY_HOST);
    if (has(YARD_HAS_MANAGED_MEMORY)) {
        check_add(add, YARD_MEMORY_MANAGED);
    }
}

CASE(fatbin_loads) {
    require(is_backend("cuda"));
    check_add(kernel_named(program_from(image_read("kernels.fatbin")), "add"), YARD_MEMORY_DEVICE);
}

CASE(cubin_loads) {
    require(is_backend("cuda"));
    char name[64];
    (void)snprintf(name, sizeof name, "kernels.%s.cubin", subject.info->architecture);
    check_add(kernel_named(program_from(image_read(name)), "add"), YARD_MEMORY_DEVICE);
}

CASE(image_may_be_released_after_loading) {
    image original = image_of_subject();
    char *bytes = memcpy(scratch(original.size), original.bytes, original.size);
    yard_program *program = program_from((image){bytes, original.size});
    memset(bytes, 0, original.size);
    check_add(kernel_named(program, "add"), YARD_MEMORY_DEVICE);
}

CASE(argument_may_start_inside_an_allocation) {
    yard_kernel *add = load_kernel("add");
    size_t step = subject.info->alignment;
    yard_span whole = place(YARD_MEMORY_DEVICE, 3 * step);
    queue_fill(subject.queue, whole, 1);
    launch_add(subject.queue, add, yard_span_slice(whole, step, step), 0x01010101);
    expect_filled(yard_span_slice(whole, 0, step), 1);
    expect_filled(yard_span_slice(whole, step, step), 2);
    expect_filled(yard_span_slice(whole, 2 * step, step), 1);
}

CASE(launch_covers_three_dimensions) {
    yard_kernel *coordinates = load_kernel("coordinates");
    const yard_launch launches[] = {
        {.group_count = {}},
        {.group_count = {7}, .group_size = {32}},
        {.group_count = {3, 5}, .group_size = {4, 2}},
        {.group_count = {2, 3, 4}, .group_size = {5, 3, 2}},
    };
    for (size_t i = 0; i < COUNT_OF(launches); i++) {
        uint32_t extent[3];
        for (size_t axis = 0; axis < 3; axis++) {
            extent[axis] = launches[i].group_count[axis] * launches[i].group_size[axis];
            extent[axis] += extent[axis] == 0;
        }
        uint32_t count = extent[0] * extent[1] * extent[2];
        uint32_t *expected = counting(count + 1, UINT32_MAX, 0);
        yard_span words = place(YARD_MEMORY_DEVICE, (count + 1) * sizeof(uint32_t));
        put_bytes(words, expected);
        for (uint32_t at = 0; at < count; at++) {
            expected[at] =
                at % extent[0] | at / extent[0] % extent[1] << 10 | at / extent[0] / extent[1] << 20;
        }
        launch_on(coordinates, words, launches[i]);
        expect_bytes(words, expected);
    }
}

CASE(each_group_has_shared_memory_of_its_own) {
    yard_kernel *reverse = load_kernel("reverse");
    const uint32_t group = 64;
    const uint32_t count = 50 * group;
    yard_span words = place(YARD_MEMORY_DEVICE, count * sizeof(uint32_t));
    uint32_t *expected = counting(count, 0, 1);
    put_bytes(words, expected);
    for (uint32_t i = 0; i < count; i++) {
        expected[i] = i / group * group + group - 1 - i % group;
    }
    yard_launch launch = {.group_count = {count / group}, .group_size = {group}, .shared_bytes = group * 4};
    launch_on(reverse, words, launch);
    expect_bytes(words, expected);

    // CUDA gives more than 48 KiB only to a kernel that has opted in.
    launch.shared_bytes = subject.info->max_shared_bytes / 4 * 3;
    launch.shared_bytes = launch.shared_bytes < 200 * KIB ? launch.shared_bytes : 200 * KIB;
    launch_on(reverse, words, launch);
    expect_bytes(words, counting(count, 0, 1));
}

CASE(arguments_of_each_size_are_read_before_the_call_returns) {
    yard_kernel *widen = load_kernel("widen");
    yard_span out = place(YARD_MEMORY_DEVICE, 4 * sizeof(uint64_t));
    struct {
        uint8_t tiny;
        uint16_t small;
        uint64_t large;
        float real;
    } values = {201, 60001, 0x0102030405060708, 12345.0F};
    yard_argument arguments[] = {YARD_VALUE_ARGUMENT(values.tiny), YARD_SPAN_ARGUMENT(out),
                                 YARD_VALUE_ARGUMENT(values.small), YARD_VALUE_ARGUMENT(values.large),
                                 YARD_VALUE_ARGUMENT(values.real)};
    gate *closed = gate_close(subject.queue);
    ok(yard_kernel_launch(subject.queue, widen, &(yard_launch){.arguments = arguments, .argument_count = 5}));
    memset(&values, 0, sizeof values);
    memset(arguments, 0, sizeof arguments);
    gate_open(closed);
    const uint64_t expected[] = {201, 60001, 0x0102030405060708, 12345};
    expect_bytes(out, expected);
}

CASE(packed_arguments_are_a_c_struct) {
    yard_kernel *add = load_kernel("add");
    yard_span words = place(YARD_MEMORY_DEVICE, 32 * sizeof(uint32_t));
    struct {
        void *words;
        uint32_t count, amount;
    } packed = {words.pointer, 32, 0x02020202};
    yard_launch launch = {.group_size = {32}, .packed = &packed, .packed_size = sizeof packed};
    queue_fill(subject.queue, words, 1);
    if (has(YARD_HAS_POINTERS)) {
        ok(yard_kernel_launch(subject.queue, add, &launch));
        finish(subject.queue);
        expect_filled(words, 3);
    } else {
        refused(yard_kernel_launch(subject.queue, add, &launch), YARD_UNSUPPORTED, nullptr);
    }
}

static yard_span table_of(yard_program *program) {
    yard_span table = {};
    ok(yard_program_global(program, "table", &table));
    assert_int_equal(table.size, TABLE_WORDS * sizeof(uint32_t));
    return table;
}

CASE(each_program_has_its_own_globals) {
    yard_program *first = program_from(image_of_subject());
    yard_span span;
    if (!has(YARD_HAS_GLOBALS)) {
        refused(yard_program_global(first, "table", &span), YARD_UNSUPPORTED, subject.info->id);
        return;
    }
    yard_span table = table_of(first);
    yard_span other = table_of(program_from(image_of_subject()));
    put_filled(table, 1);
    put_filled(other, 2);
    expect_filled(table_of(first), 1);
    refused(yard_program_global(first, "no_such_name", &span), YARD_NOT_FOUND, "no_such_name");
    refused(yard_free(nullptr, table), YARD_INVALID_ARGUMENT, nullptr);
    refused(yard_fill(subject.queue, yard_span_slice(table, 1, table.size), "x", 1, nullptr),
            YARD_OUT_OF_RANGE, nullptr);
}

CASE(kernels_and_copies_see_the_same_global) {
    require(has(YARD_HAS_GLOBALS));
    yard_program *program = program_from(image_of_subject());
    yard_kernel *double_table = kernel_named(program, "double_table");
    yard_span table = table_of(program);
    ok(yard_copy(subject.queue, table, yard_span_at(counting(TABLE_WORDS, 1, 1), table.size), nullptr));
    ok(yard_kernel_launch(subject.queue, double_table, &(yard_launch){.group_size = {TABLE_WORDS}}));
    finish(subject.queue);
    expect_bytes(table, counting(TABLE_WORDS, 2, 2));
}

CASE(destroying_a_program_waits_for_its_work_and_ends_its_globals) {
    image source = image_of_subject();
    yard_program *program = nullptr;
    ok(yard_program_load(subject.device, source.bytes, source.size, nullptr, &program));
    yard_kernel *add = kernel_named(program, "add");
    bool has_table = has(YARD_HAS_GLOBALS) && !is_backend("opencl");
    yard_span table = has_table ? table_of(program) : (yard_span){};
    yard_span words = place(YARD_MEMORY_DEVICE, 256);
    put_filled(words, 1);

    gate *closed = gate_close(subject.queue);
    launch_add(subject.queue, add, words, 0x01010101);
    gate_open_soon(closed);
    yard_program_destroy(program);
    assert_true(gate_was_passed(closed));
    expect_filled(words, 2);
    if (has_table) {
        refused(yard_copy_now(subject.device, words, table), YARD_INVALID_ARGUMENT, nullptr);
    }
    yard_program_destroy(nullptr);
}

CASE(free_comes_after_a_kernel_on_another_queue) {
    yard_kernel *add = load_kernel("add");
    yard_queue *other = new_queue(subject.device);
    yard_span words = place(YARD_MEMORY_DEVICE, 4 * KIB);
    gate *closed = gate_close(other);
    launch_add(other, add, words, 0x01010101);
    ok(yard_free(subject.queue, words));
    ok(yard_alloc(subject.queue, YARD_MEMORY_DEVICE, 4 * KIB, &words));
    queue_fill(subject.queue, words, 1);
    gate_open_soon(closed);
    finish(other);
    expect_filled(words, 1);
}

CASE(occupancy_suggests_a_group_that_launches) {
    yard_kernel *add = load_kernel("add");
    yard_occupancy occupancy;
    ok(yard_kernel_occupancy(add, 0, &occupancy));
    assert_in_range(occupancy.max_group_threads, 1, subject.info->max_group_threads);
    assert_in_range(occupancy.best_group_threads, 1, occupancy.max_group_threads);

    uint32_t count = occupancy.best_group_threads;
    yard_span words = place(YARD_MEMORY_DEVICE, count * sizeof(uint32_t));
    uint32_t amount = 0x01010101;
    yard_argument arguments[] = {YARD_SPAN_ARGUMENT(words), YARD_VALUE_ARGUMENT(count),
                                 YARD_VALUE_ARGUMENT(amount)};
    yard_launch launch = {.group_size = {count}, .arguments = arguments, .argument_count = 3};
    put_filled(words, 1);
    ok(yard_kernel_launch(subject.queue, add, &launch));
    finish(subject.queue);
    expect_filled(words, 2);
}

static void expect_invalid_image(const char *bytes, size_t size, const char *words) {
    // A copy of the exact size, so that a sanitizer sees a read past its end.
    const char *copy = memcpy(scratch(size), bytes, size);
    yard_program *program = nullptr;
    refused(yard_program_load(subject.device, copy, size, nullptr, &program), YARD_INVALID_IMAGE, words);
    assert_null(program);
}

CASE(truncated_and_foreign_images_are_refused) {
    image source = image_of_subject();
    image foreign = image_read(is_backend("cpu") ? "kernels.ptx" : "kernels.so");
    expect_invalid_image(foreign.bytes, foreign.size, subject.info->id);
    expect_invalid_image((const char *)pattern(300, 1), 300, subject.info->id);
    expect_invalid_image(source.bytes, is_backend("opencl") ? source.size - 5 : source.size / 2, nullptr);
    check_add(load_kernel("add"), YARD_MEMORY_DEVICE);
}

CASE(truncated_binaries_are_refused) {
    require(is_backend("cuda") || is_backend("cpu"));
    const char *names[] = {"kernels.so", "kernels.sm_90.cubin", "kernels.fatbin"};
    for (size_t i = 0; i < (is_backend("cuda") ? COUNT_OF(names) : 1); i++) {
        image source = image_read(names[i]);
        for (size_t size = source.size * 2 / 3; size >= 4; size /= 2) {
            expect_invalid_image(source.bytes, size, nullptr);
        }
    }
}

CASE(build_failure_gives_the_compilers_log) {
    require(is_backend("cuda") || is_backend("opencl"));
    const char *source = is_backend("cuda") ? ".version 7.0\n.target sm_75\n.address_size 64\n"
                                              ".visible .entry broken() { mov.u32 misspelt_name, 1; ret; }\n"
                                            : "kernel void broken(void) { misspelt_name = 1; }\n";
    expect_invalid_image(source, strlen(source), "misspelt_name");
}

CASE(unknown_kernel_is_named_in_the_error) {
    yard_program *program = program_from(image_of_subject());
    yard_kernel *kernel = nullptr;
    refused(yard_program_kernel(program, "no_such_name", &kernel), YARD_NOT_FOUND, "no_such_name");
    refused(yard_program_kernel(program, "table", &kernel), YARD_NOT_FOUND, "table");
}

CASE(launches_beyond_the_limits_are_refused) {
    yard_kernel *add = load_kernel("add");
    const yard_device_info *info = subject.info;
    yard_span words = place(YARD_MEMORY_DEVICE, 64);
    uint32_t zero = 0;
    uint64_t wide = 0;
    yard_argument good[] = {YARD_SPAN_ARGUMENT(words), YARD_VALUE_ARGUMENT(zero), YARD_VALUE_ARGUMENT(zero)};
    yard_argument too_wide[] = {good[0], good[1], YARD_VALUE_ARGUMENT(wide)};
    yard_launch launches[] = {
        {.group_size = {info->max_group_size[0] + 1}},
        {.group_size = {1, 1, info->max_group_size[2] + 1}},
        {.group_size = {info->max_group_size[0], info->max_group_size[1]}},
        {.group_size = {1 << 16, 1 << 16, 1}},
        {.shared_bytes = (size_t)info->max_shared_bytes + 1},
        {.arguments = good, .argument_count = 2},
        {.arguments = too_wide, .argument_count = 3},
        {.reserved = {1}},
    };
    for (size_t i = 0; i < COUNT_OF(launches); i++) {
        if (launches[i].arguments == nullptr) {
            launches[i].arguments = good;
            launches[i].argument_count = COUNT_OF(good);
        }
        refused(yard_kernel_launch(subject.queue, add, &launches[i]), YARD_INVALID_ARGUMENT, nullptr);
    }
    yard_launch launch = {
        .group_count = {1, info->max_group_count[1] + 1}, .arguments = good, .argument_count = 3};
    if (info->max_group_count[1] < UINT32_MAX) {
        refused(yard_kernel_launch(subject.queue, add, &launch), YARD_INVALID_ARGUMENT, "group");
    }
    check_add(add, YARD_MEMORY_DEVICE);
}

CASE(launch_refuses_freed_spans_and_other_devices) {
    yard_kernel *add = load_kernel("add");
    yard_device *peer = find_device("slabs");
    yard_span words = place_on(peer, YARD_MEMORY_DEVICE, 64);
    uint32_t zero = 0;
    yard_argument arguments[] = {YARD_SPAN_ARGUMENT(words), YARD_VALUE_ARGUMENT(zero),
                                 YARD_VALUE_ARGUMENT(zero)};
    yard_launch launch = {.arguments = arguments, .argument_count = COUNT_OF(arguments)};
    refused(yard_kernel_launch(subject.queue, add, &launch), YARD_INVALID_ARGUMENT, "slabs:0");
    words = place(YARD_MEMORY_DEVICE, 64);
    refused(yard_kernel_launch(new_queue(peer), add, &launch), YARD_INVALID_ARGUMENT, "slabs:0");
    ok(yard_free(nullptr, words));
    refused(yard_kernel_launch(subject.queue, add, &launch), YARD_INVALID_ARGUMENT, "freed");
}

CHILD(launch_a_faulting_kernel) {
    yard_kernel *fault = load_kernel("fault");
    yard_span span = place(YARD_MEMORY_DEVICE, 8 * MIB);
    ok(yard_kernel_launch(subject.queue, fault, &(yard_launch){}));
    // The driver may have noticed already, so these may fail. What matters is that nothing hangs.
    yard_status status = yard_copy(subject.queue, place(YARD_MEMORY_ORDINARY, span.size), span, nullptr);
    (void)yard_free(subject.queue, span);
    if (status == YARD_OK) {
        status = yard_queue_wait(subject.queue);
    }
    refused(status, YARD_DEVICE_ERROR, subject.info->id);
}

CASE(faulting_kernel_is_an_error_and_no_hang) {
    require(has(YARD_HAS_KERNELS) && getenv("MEMYARD_TEST_NO_FAULTS") == nullptr);
    // OpenCL on a CPU runs kernels in this process, with nothing to catch their faults.
    require(!is_backend("opencl") || strstr(subject.info->vendor, "NVIDIA") != nullptr);
    assert_int_equal(child_run("launch_a_faulting_kernel", -1), 0);
}

/// For the devices that go on after a fault.
static yard_kernel *harmless_fault() {
    require(has(YARD_HAS_KERNELS) && (subject.is_mock || is_backend("cpu")));
    return load_kernel("fault");
}

static yard_event *event_after(yard_kernel *kernel) {
    ok(yard_kernel_launch(subject.queue, kernel, &(yard_launch){}));
    return new_event(subject.queue, 0);
}

CASE(fault_that_an_event_found_is_reported_by_one_wait) {
    yard_kernel *fault = harmless_fault();
    yard_kernel *add = load_kernel("add");
    yard_span words = place(YARD_MEMORY_DEVICE, 64);
    end_if_disturbed();
    assert_int_equal(yard_event_wait(event_after(fault)), YARD_DEVICE_ERROR);
    assert_int_equal(yard_queue_wait(subject.queue), YARD_DEVICE_ERROR);
    launch_add(subject.queue, add, words, 1);
    finish(subject.queue);
}

CASE(old_event_does_not_bring_a_reported_fault_back) {
    yard_event *after = event_after(harmless_fault());
    assert_int_equal(yard_queue_wait(subject.queue), YARD_DEVICE_ERROR);
    (void)yard_event_wait(after);
    finish(subject.queue);
}

CASE(earlier_fault_does_not_refuse_a_copy_from_another_device) {
    yard_kernel *fault = harmless_fault();
    yard_span here = place(YARD_MEMORY_DEVICE, 64), there = place_on(another_mock(), YARD_MEMORY_DEVICE, 64);
    put_filled(there, 7);
    ok(yard_kernel_launch(subject.queue, fault, &(yard_launch){}));
    ok(yard_copy(subject.queue, here, there, nullptr));
    end_if_disturbed();
    assert_int_equal(yard_queue_wait(subject.queue), YARD_DEVICE_ERROR);
    expect_filled(here, 7);
}
