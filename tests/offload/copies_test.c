// Copies and fills.
#include <stdlib.h>

#include "fixture.h"
#include "memyard/memory.h"

/// Host to host, to the device, within it and back, with no wait in between.
static void assert_round_trip(ol_queue_handle_t on, ol_alloc_type_t type, size_t size) {
    char *original = malloc(size), *staged = calloc(size, 1), *back = calloc(size, 1);
    char *first = allocate(device, type, size), *second = allocate(device, type, size + 3);
    fill_randomly(original, size, size + type);
    assert_success(olMemcpy(on, staged, host, original, host, size));
    assert_success(olMemcpy(on, first, device, staged, host, size));
    assert_success(olMemcpy(on, second + 3, device, first, device, size));
    assert_success(olMemcpy(on, back, host, second + 3, device, size));
    if (on != nullptr) {
        assert_success(olSyncQueue(on));
    }
    assert_true(memcmp(back, original, size) == 0);
    assert_success(olMemFree(first));
    assert_success(olMemFree(second));
    free(original);
    free(staged);
    free(back);
}

static void assert_round_trips(ol_queue_handle_t on) {
    for (ol_alloc_type_t type = 0; type < OL_ALLOC_TYPE_LAST; type++) {
        assert_round_trip(on, type, 1);
        assert_round_trip(on, type, 4097);
        assert_round_trip(on, type, 5000001);
    }
}

static void queued_copies_go_in_all_directions(void **) {
    assert_round_trips(queue);
}

static void copies_without_a_queue_go_in_all_directions(void **) {
    assert_round_trips(nullptr);
}

static void a_queue_of_the_host_device_copies_too(void **) {
    ol_queue_handle_t on_host = nullptr;
    assert_success(olCreateQueue(host, &on_host));
    assert_round_trips(on_host);
}

static void empty_copies_change_nothing(void **) {
    char kept = 1, other = 2, *memory = allocate(device, OL_ALLOC_TYPE_DEVICE, 2);
    assert_success(olMemcpy(nullptr, memory, device, &kept, host, 1));
    for (int queued = 0; queued < 2; queued++) {
        ol_queue_handle_t on = queued ? queue : nullptr;
        assert_success(olMemcpy(on, &kept, host, &other, host, 0));
        assert_success(olMemcpy(on, memory, device, &other, host, 0));
        assert_success(olMemcpy(on, &other, host, memory, device, 0));
        assert_success(olMemcpy(on, memory, device, memory + 1, device, 0));
    }
    assert_success(olSyncQueue(queue));
    assert_true(kept == 1 && other == 2);
    assert_device_holds(memory, &kept, 1);
}

static void write_seven(void *number) {
    *(int *)number = 7;
}

static void a_queued_host_copy_reads_what_earlier_work_wrote(void **) {
    int source = 0, target = 0;
    sem_t gate;
    block_queue(queue, &gate);
    assert_success(olLaunchHostFunction(queue, write_seven, &source));
    assert_success(olMemcpy(queue, &target, host, &source, host, sizeof source));
    sem_post(&gate);
    assert_success(olSyncQueue(queue));
    assert_int_equal(target, 7);
}

static void a_pageable_source_can_be_reused_at_once(void **) {
    uint32_t expected[200], *words = allocate(device, OL_ALLOC_TYPE_DEVICE, sizeof expected), word = 0;
    for (uint32_t index = 0; index < 200; index++) {
        expected[index] = word = index * index;
        assert_success(olMemcpy(queue, words + index, device, &word, host, sizeof word));
    }
    assert_success(olSyncQueue(queue));
    assert_device_holds(words, expected, sizeof expected);
}

static void work_past_an_allocations_end_is_refused(void **) {
    char zeros[101] = {}, ones[101];
    memset(ones, 1, sizeof ones);
    for (ol_alloc_type_t type = 0; type < OL_ALLOC_TYPE_LAST; type++) {
        char *memory = allocate(device, type, 100);
        assert_success(olMemcpy(nullptr, memory, device, zeros, host, 100));
        for (int queued = 0; queued < 2; queued++) {
            ol_queue_handle_t on = queued ? queue : nullptr;
            assert_error(olMemcpy(on, memory, device, ones, host, 101), INVALID_SIZE);
            assert_error(olMemcpy(on, ones, host, memory + 99, device, 2), INVALID_SIZE);
            assert_error(olMemcpy(on, memory + 1, host, ones, host, 100), INVALID_SIZE);
            assert_error(olMemFill(on, memory + 50, 1, ones, 51), INVALID_SIZE);
        }
        assert_success(olSyncQueue(queue));
        assert_device_holds(memory, zeros, 100);
    }
}

static void overlapping_copies_are_refused(void **) {
    char bytes[] = "abcd", *memory = allocate(device, OL_ALLOC_TYPE_DEVICE, 4);
    assert_error(olMemcpy(nullptr, bytes + 1, host, bytes, host, 2), INVALID_ARGUMENT);
    assert_error(olMemcpy(nullptr, bytes, host, bytes + 1, host, 2), INVALID_ARGUMENT);
    assert_error(olMemcpy(queue, memory + 1, device, memory, device, 2), INVALID_ARGUMENT);
    assert_success(olMemcpy(nullptr, bytes + 2, host, bytes, host, 2));
    assert_string_equal(bytes, "abab");
}

static void work_on_freed_memory_is_refused(void **) {
    char bytes[8] = {};
    for (ol_alloc_type_t type = 0; type < OL_ALLOC_TYPE_LAST; type++) {
        for (size_t size = 256; size <= 64 << 20; size *= 512) {
            char *freed = allocate(device, type, size);
            assert_success(olMemFree(freed));
            assert_error(olMemcpy(queue, freed, device, bytes, host, 8), INVALID_ARGUMENT);
            assert_error(olMemcpy(nullptr, freed, device, bytes, host, 8), INVALID_ARGUMENT);
            assert_error(olMemcpy(nullptr, bytes, host, freed, host, 8), INVALID_ARGUMENT);
            assert_error(olMemcpy(nullptr, bytes, host, freed + size / 2, device, 8), INVALID_ARGUMENT);
            assert_error(olMemFill(queue, freed, 8, bytes, 8), INVALID_ARGUMENT);
        }
    }
}

static void other_libraries_pointers_can_be_copied(void **) {
    // A runtime of its own is as foreign to the Offload API's as any other library.
    yard_runtime *runtime = nullptr;
    yard_device *same_device = nullptr;
    yard_queue *other_queue = nullptr;
    yard_span foreign;
    char bytes[3000], *ours = allocate(device, OL_ALLOC_TYPE_DEVICE, sizeof bytes);
    assert_ok(yard_runtime_open(nullptr, &runtime));
    assert_ok(yard_device_find(runtime, getenv("MEMYARD_OFFLOAD_DEVICES"), &same_device));
    assert_ok(yard_queue_create(same_device, &other_queue));
    assert_ok(yard_alloc(other_queue, YARD_MEMORY_DEVICE, sizeof bytes, &foreign));
    assert_error(olMemFree(foreign.pointer), INVALID_ARGUMENT);
    assert_true(yard_pointer_is_held(runtime, foreign.pointer));
    assert_false(yard_pointer_is_held(runtime, ours));

    for (int queued = 0; queued < 2; queued++) {
        ol_queue_handle_t on = queued ? queue : nullptr;
        fill_randomly(bytes, sizeof bytes, queued);
        assert_success(olMemcpy(on, foreign.pointer, device, bytes, host, sizeof bytes));
        assert_success(olMemcpy(on, ours, device, foreign.pointer, device, sizeof bytes));
        assert_success(olSyncQueue(queue));
        assert_device_holds(foreign.pointer, bytes, sizeof bytes);
        assert_device_holds(ours, bytes, sizeof bytes);
    }

    ol_queue_handle_t on_host = nullptr;
    assert_success(olCreateQueue(host, &on_host));
    if ((yard_device_describe(same_device)->capabilities & YARD_HAS_HOST_ACCESS) == 0) {
        assert_error(olMemcpy(on_host, bytes, host, foreign.pointer, device, 1), INVALID_ARGUMENT);
    }
    yard_runtime_close(runtime);
}

static void fills_repeat_a_pattern_of_any_length(void **) {
    char expected[4 * 17 * 30];
    static const size_t lengths[] = {1, 2, 4, 17};
    for (size_t round = 0; round < 24; round++) {
        size_t length = lengths[round % 4];
        fill_randomly(expected, length, round);
        for (size_t index = length; index < sizeof expected; index++) {
            expected[index] = expected[index - length];
        }
        char *memory = allocate(device, round / 4 % OL_ALLOC_TYPE_LAST, sizeof expected);
        assert_success(olMemFill(round < 12 ? queue : nullptr, memory, length, expected, sizeof expected));
        assert_success(olSyncQueue(queue));
        assert_device_holds(memory, expected, sizeof expected);
    }
}

static void bad_patterns_are_refused(void **) {
    char *memory = allocate(device, OL_ALLOC_TYPE_DEVICE, 16);
    assert_error(olMemFill(queue, memory, 0, "", 16), INVALID_SIZE);
    assert_error(olMemFill(queue, memory, 3, "abc", 16), INVALID_SIZE);
    assert_error(olMemFill(queue, memory, 1, nullptr, 16), INVALID_NULL_POINTER);
    assert_success(olMemFill(queue, memory, 3, "abc", 0));
}

int main() {
    const struct CMUnitTest tests[] = {
        OFFLOAD_TEST(queued_copies_go_in_all_directions),
        OFFLOAD_TEST(copies_without_a_queue_go_in_all_directions),
        OFFLOAD_TEST(a_queue_of_the_host_device_copies_too),
        OFFLOAD_TEST(empty_copies_change_nothing),
        OFFLOAD_TEST(a_queued_host_copy_reads_what_earlier_work_wrote),
        OFFLOAD_TEST(a_pageable_source_can_be_reused_at_once),
        OFFLOAD_TEST(work_past_an_allocations_end_is_refused),
        OFFLOAD_TEST(overlapping_copies_are_refused),
        OFFLOAD_TEST(work_on_freed_memory_is_refused),
        OFFLOAD_TEST(other_libraries_pointers_can_be_copied),
        OFFLOAD_TEST(fills_repeat_a_pattern_of_any_length),
        OFFLOAD_TEST(bad_patterns_are_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
