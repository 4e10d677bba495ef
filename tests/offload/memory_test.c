// Allocating, looking up, freeing and registering memory.
#include <stdlib.h>

#include "fixture.h"

static void assert_described(const void *pointer, ol_device_handle_t owner, void *base, size_t size,
                             ol_alloc_type_t type) {
    ol_device_handle_t found_owner = nullptr;
    void *found_base = nullptr;
    size_t found_size = 0;
    ol_alloc_type_t found_type = OL_ALLOC_TYPE_LAST;
    assert_success(olGetMemInfo(pointer, OL_MEM_INFO_DEVICE, sizeof found_owner, &found_owner));
    assert_success(olGetMemInfo(pointer, OL_MEM_INFO_BASE, sizeof found_base, &found_base));
    assert_success(olGetMemInfo(pointer, OL_MEM_INFO_SIZE, sizeof found_size, &found_size));
    assert_success(olGetMemInfo(pointer, OL_MEM_INFO_TYPE, sizeof found_type, &found_type));
    assert_ptr_equal(found_owner, owner);
    assert_ptr_equal(found_base, base);
    assert_int_equal(found_size, size);
    assert_int_equal(found_type, type);
}

static void assert_allocations_are_described(ol_device_handle_t owner) {
    static const size_t sizes[] = {1, 1000, 4096, 70001, 9 << 20};
    for (ol_alloc_type_t type = 0; type < OL_ALLOC_TYPE_LAST; type++) {
        for (size_t index = 0; index < sizeof sizes / sizeof *sizes; index++) {
            size_t size = sizes[index];
            char *base = allocate(owner, type, size);
            assert_described(base, owner, base, size, type);
            assert_described(base + size / 2, owner, base, size, type);
            assert_described(base + size - 1, owner, base, size, type);
        }
    }
}

static void any_byte_leads_to_its_allocation(void **) {
    assert_allocations_are_described(device);
}

static void the_host_device_allocates_as_itself(void **) {
    assert_allocations_are_described(host);
    char *bytes = allocate(host, OL_ALLOC_TYPE_DEVICE, 100);
    memset(bytes, 7, 100);
    assert_success(olMemFree(bytes));
    bytes = allocate(device, OL_ALLOC_TYPE_DEVICE, 100);
    assert_described(bytes, device, bytes, 100, OL_ALLOC_TYPE_DEVICE);
}

static void other_pointers_are_not_found(void **) {
    size_t size = 0;
    char *base = allocate(device, OL_ALLOC_TYPE_DEVICE, 1000);
    assert_error(olGetMemInfo(&size, OL_MEM_INFO_SIZE, sizeof size, &size), NOT_FOUND);
    assert_error(olGetMemInfo(base + 1000, OL_MEM_INFO_SIZE, sizeof size, &size), NOT_FOUND);
    assert_success(olMemFree(base));
    assert_error(olGetMemInfo(base, OL_MEM_INFO_SIZE, sizeof size, &size), NOT_FOUND);
    assert_error(olGetMemInfoSize(base, OL_MEM_INFO_SIZE, &size), NOT_FOUND);
}

static void a_bad_query_writes_nothing(void **) {
    size_t size = 77;
    void *base = allocate(device, OL_ALLOC_TYPE_DEVICE, 1000);
    assert_error(olGetMemInfo(nullptr, OL_MEM_INFO_SIZE, sizeof size, &size), INVALID_NULL_POINTER);
    assert_error(olGetMemInfo(base, OL_MEM_INFO_SIZE, sizeof size, nullptr), INVALID_NULL_POINTER);
    assert_error(olGetMemInfoSize(base, OL_MEM_INFO_SIZE, nullptr), INVALID_NULL_POINTER);
    assert_error(olGetMemInfo(base, OL_MEM_INFO_SIZE, 0, &size), INVALID_SIZE);
    assert_error(olGetMemInfo(base, OL_MEM_INFO_SIZE, sizeof size - 1, &size), INVALID_SIZE);
    assert_error(olGetMemInfo(base, OL_MEM_INFO_LAST, sizeof size, &size), INVALID_ENUMERATION);
    assert_int_equal(size, 77);
    assert_success(olGetMemInfoSize(base, OL_MEM_INFO_TYPE, &size));
    assert_int_equal(size, sizeof(ol_alloc_type_t));
}

static void bad_allocations_are_refused(void **) {
    void *pointer = nullptr;
    assert_error(olMemAlloc(device, OL_ALLOC_TYPE_LAST, 8, &pointer), INVALID_ENUMERATION);
    assert_error(olMemAlloc(device, OL_ALLOC_TYPE_FORCE_UINT32, 8, &pointer), INVALID_ENUMERATION);
    assert_error(olMemAlloc(device, OL_ALLOC_TYPE_DEVICE, 0, &pointer), INVALID_SIZE);
    assert_error(olMemAlloc((ol_device_handle_t)queue, OL_ALLOC_TYPE_DEVICE, 8, &pointer), INVALID_DEVICE);
    for (ol_alloc_type_t type = 0; type < OL_ALLOC_TYPE_LAST; type++) {
        assert_error(olMemAlloc(device, type, (size_t)1 << 46, &pointer), OUT_OF_RESOURCES);
        assert_error(olMemAlloc(device, type, SIZE_MAX, &pointer), OUT_OF_RESOURCES);
    }
    assert_null(pointer);
}

static void only_a_live_base_can_be_freed(void **state) {
    char *base = allocate(device, OL_ALLOC_TYPE_DEVICE, 1000);
    assert_error(olMemFree(base + 256), INVALID_ARGUMENT);
    assert_error(olMemFree(state), INVALID_ARGUMENT);
    assert_success(olMemFree(base));
    assert_error(olMemFree(base), INVALID_ARGUMENT);
}

static void memory_freed_under_pending_work_is_not_handed_out(void **) {
    for (ol_alloc_type_t type = 0; type < OL_ALLOC_TYPE_LAST; type++) {
        for (size_t size = 256; size <= 4 << 20; size *= 128) {
            // The queue never names the memory, just as a kernel with a raw pointer does not.
            sem_t gate;
            char *freed = allocate(device, type, size);
            block_queue(queue, &gate);
            ol_result_t result = olMemFree(freed);
            bool overlaps = false;
            for (int round = 0; round < 8; round++) {
                char *next = allocate(device, type, size);
                overlaps |= next < freed + size && freed < next + size;
            }
            sem_post(&gate);
            assert_success(olSyncQueue(queue));
            assert_success(result);
            assert_false(overlaps);
        }
    }
}

static void registrations_nest_and_are_counted(void **) {
    char bytes[300] = {};
    void *pinned = nullptr;
    assert_success(olMemRegister(device, bytes + 100, 100, 0, &pinned));
    assert_success(olMemRegister(device, bytes + 120, 10, 0, &pinned));
    assert_ptr_equal(pinned, bytes + 120);
    assert_error(olMemRegister(device, bytes + 150, 51, 0, &pinned), INVALID_ARGUMENT);
    assert_error(olMemRegister(device, bytes, 300, 0, &pinned), INVALID_ARGUMENT);
    assert_error(olMemRegister(device, bytes, 0, 0, &pinned), INVALID_SIZE);
    assert_error(olMemRegister(device, bytes, SIZE_MAX, 0, &pinned), INVALID_SIZE);
    assert_error(olMemUnregister(device, bytes + 200), INVALID_ARGUMENT);
    assert_success(olMemUnregister(device, bytes + 120));
    assert_success(olMemUnregister(device, bytes + 100));
    assert_error(olMemUnregister(device, bytes + 100), INVALID_ARGUMENT);
}

static void copies_may_run_past_a_registered_range(void **) {
    enum {
        SIZE = 1 << 16
    };
    char *bytes = aligned_alloc(SIZE, SIZE), *back = aligned_alloc(SIZE, SIZE);
    void *pinned = nullptr, *target = allocate(device, OL_ALLOC_TYPE_DEVICE, SIZE);
    fill_randomly(bytes, SIZE, 1);
    assert_success(olMemRegister(device, bytes, SIZE / 4, 0, &pinned));
    assert_success(olMemRegister(device, back, SIZE / 2, 0, &pinned));
    assert_success(olMemcpy(queue, target, device, bytes, host, SIZE));
    assert_success(olMemcpy(queue, back, host, target, device, SIZE));
    assert_success(olSyncQueue(queue));
    assert_memory_equal(back, bytes, SIZE);
    assert_success(olMemUnregister(device, bytes));
    assert_success(olMemUnregister(device, back));
    free(bytes);
    free(back);
}

int main() {
    const struct CMUnitTest tests[] = {
        OFFLOAD_TEST(any_byte_leads_to_its_allocation),
        OFFLOAD_TEST(the_host_device_allocates_as_itself),
        OFFLOAD_TEST(other_pointers_are_not_found),
        OFFLOAD_TEST(a_bad_query_writes_nothing),
        OFFLOAD_TEST(bad_allocations_are_refused),
        OFFLOAD_TEST(only_a_live_base_can_be_freed),
        OFFLOAD_TEST(memory_freed_under_pending_work_is_not_handed_out),
        OFFLOAD_TEST(registrations_nest_and_are_counted),
        OFFLOAD_TEST(copies_may_run_past_a_registered_range),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
