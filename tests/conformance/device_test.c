// Listing, finding and describing devices.
#include <stdio.h>

#include "support/suite.h"

static bool is_power_of_two(uint64_t number) {
    return number != 0 && (number & (number - 1)) == 0;
}

CASE(device_describes_itself) {
    const yard_device_info *info = subject.info;
    char id[sizeof info->id] = "cpu";
    if (!is_backend("cpu")) {
        (void)snprintf(id, sizeof id, "%s:%u", info->backend, info->index);
    }
    assert_string_equal(info->id, id);
    assert_true(strlen(info->name) > 0);
    assert_true(strlen(info->uid) > 0);
    assert_in_range(info->max_allocation_size, MIB, info->memory_size);
    assert_true(is_power_of_two(info->alignment));
    assert_true(info->compute_units > 0);
    assert_ptr_equal(yard_device_runtime(subject.device), subject.runtime);
    assert_ptr_equal(yard_queue_device(subject.queue), subject.device);
}

CASE(capabilities_agree_with_each_other) {
    assert_true(has(YARD_HAS_POINTERS) || !has(YARD_HAS_HOST_ACCESS | YARD_HAS_VIRTUAL_MEMORY));
    assert_true(has(YARD_HAS_KERNELS) || !has(YARD_HAS_GLOBALS | YARD_HAS_HOST_ARGUMENTS));
    if (subject.info->import_sources & YARD_SOURCE_HOST) {
        assert_true(is_power_of_two(subject.info->import_alignment));
    }
    for (size_t axis = 0; axis < 3 && has(YARD_HAS_KERNELS); axis++) {
        assert_in_range(subject.info->max_group_size[axis], 1, subject.info->max_group_threads);
        assert_true(subject.info->max_group_count[axis] > 0);
    }
}

CASE(device_is_listed_once_and_the_cpu_last) {
    size_t count = yard_device_count(subject.runtime);
    size_t times = 0;
    for (size_t i = 0; i < count; i++) {
        times += yard_device_at(subject.runtime, i) == subject.device;
    }
    assert_int_equal(times, 1);
    assert_string_equal(yard_device_describe(yard_device_at(subject.runtime, count - 1))->id, "cpu");
    assert_null(yard_device_at(subject.runtime, count));
}

CASE(backend_name_alone_finds_its_first_device) {
    yard_device *found = find_device(subject.info->backend);
    assert_string_equal(yard_device_describe(found)->backend, subject.info->backend);
    assert_int_equal(yard_device_describe(found)->index, 0);
}

CASE(unknown_ids_are_not_found) {
    const char *endings[] = {":99", ":-1", ":", ":0x", ":0:0", "x", ":18446744073709551616"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        char id[80];
        (void)snprintf(id, sizeof id, "%s%s", subject.info->backend, endings[i]);
        yard_device *found = nullptr;
        refused(yard_device_find(subject.runtime, id, &found), YARD_NOT_FOUND, subject.info->backend);
        assert_null(found);
    }
    yard_device *missing = nullptr;
    refused(yard_device_find(subject.runtime, "npu:0", &missing), YARD_NOT_FOUND, "MEMYARD_BACKEND_PATH");
}

CASE(backend_is_described_as_present) {
    size_t times = 0;
    yard_backend_info backend;
    for (size_t i = 0; i < yard_backend_count(subject.runtime); i++) {
        ok(yard_backend_describe(subject.runtime, i, &backend));
        if (strcmp(backend.name, subject.info->backend) == 0) {
            times++;
            assert_null(backend.absence_reason);
            assert_true(backend.device_count > subject.info->index);
            assert_int_equal(backend.path == nullptr, subject.is_mock || is_backend("cpu"));
        }
    }
    assert_int_equal(times, 1);
    assert_int_not_equal(
        yard_backend_describe(subject.runtime, yard_backend_count(subject.runtime), &backend), YARD_OK);
}

CASE(two_runtimes_use_the_device_side_by_side) {
    yard_device *twin = twin_device();
    assert_string_equal(yard_device_describe(twin)->uid, subject.info->uid);

    yard_span ours = place(YARD_MEMORY_DEVICE, 4 * KIB);
    queue_fill(subject.queue, ours, 1);
    queue_fill(new_queue(twin), place_on(twin, YARD_MEMORY_DEVICE, 4 * KIB), 2);
    twin_close();
    expect_filled(ours, 1);
}
