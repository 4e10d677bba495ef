// The heaps behind PyTorch's CUDA graphs, on the CPU device.
#include "heap.h"
#include "support/test.h"

constexpr size_t SLOTS = 200;
constexpr size_t MEBIBYTE = 1 << 20;

typedef struct slot {
    unsigned char *pointer;
    size_t size;
} slot;

typedef struct rig {
    yard_runtime *runtime;
    yard_queue *queue;
    yard_pool *pool;
    block_heap heap;
    slot slots[SLOTS];
    uint64_t seed;
} rig;

static char streams[2];

static void free_all(rig *test) {
    for (size_t i = 0; i < SLOTS; i++) {
        if (test->slots[i].pointer != nullptr) {
            heap_free(&test->heap, test->slots[i].pointer);
            test->slots[i].pointer = nullptr;
        }
    }
}

static int open_rig(void **state) {
    static rig test;
    test = (rig){};
    yard_device *cpu;
    assert_ok(yard_runtime_open(nullptr, &test.runtime));
    assert_ok(yard_device_find(test.runtime, "cpu", &cpu));
    assert_ok(yard_queue_create(cpu, &test.queue));
    assert_ok(yard_device_pool(cpu, YARD_MEMORY_DEVICE, &test.pool));
    *state = &test;
    return 0;
}

static int close_rig(void **state) {
    rig *test = *state;
    free_all(test);
    heap_trim(&test->heap, test->queue);
    yard_pool_statistics statistics;
    assert_ok(yard_pool_measure(test->pool, &statistics));
    assert_int_equal(statistics.live, 0);
    assert_null(test->heap.blocks);
    yard_runtime_close(test->runtime);
    return 0;
}

static void assert_apart_from_the_others(const rig *test, const slot *own) {
    for (const slot *other = test->slots; other < test->slots + SLOTS; other++) {
        uintptr_t start = (uintptr_t)own->pointer, other_start = (uintptr_t)other->pointer;
        assert_true(other == own || other_start == 0 || start + own->size <= other_start ||
                    other_start + other->size <= start);
    }
}

static void churn(rig *test, size_t steps) {
    for (size_t step = 0; step < steps; step++) {
        size_t index = random_below(&test->seed, SLOTS);
        slot *chosen = &test->slots[index];
        if (chosen->pointer != nullptr) {
            heap_free(&test->heap, chosen->pointer);
        }
        chosen->size = 1 + random_below(&test->seed, (uint64_t)4 << random_below(&test->seed, 23));
        void *stream = &streams[index % 2], *pointer;
        assert_ok(heap_alloc(&test->heap, test->pool, stream, chosen->size, &pointer));
        chosen->pointer = pointer;
        chosen->pointer[chosen->size - 1] = 1;
        assert_int_equal((uintptr_t)pointer % HEAP_ALIGNMENT, 0);
        assert_ptr_equal(heap_find(&test->heap, chosen->pointer + chosen->size - 1)->stream, stream);
        assert_apart_from_the_others(test, chosen);
    }
}

static void live_blocks_stay_apart_through_trims(void **state) {
    rig *test = *state;
    for (int round = 0; round < 10; round++) {
        churn(test, 300);
        heap_trim(&test->heap, test->queue);
    }
}

static void only_its_own_stream_gets_a_freed_block(void **state) {
    rig *test = *state;
    void *first, *other, *again;
    assert_ok(heap_alloc(&test->heap, test->pool, &streams[0], MEBIBYTE, &first));
    heap_free(&test->heap, first);
    assert_ok(heap_alloc(&test->heap, test->pool, &streams[1], MEBIBYTE, &other));
    assert_ok(heap_alloc(&test->heap, test->pool, &streams[0], MEBIBYTE, &again));
    assert_ptr_not_equal(other, first);
    assert_ptr_equal(again, first);
    heap_free(&test->heap, other);
    heap_free(&test->heap, again);
}

static void blocks_come_back_at_their_old_addresses(void **state) {
    rig *test = *state;
    slot checkpoint[SLOTS];
    churn(test, 3000);
    memcpy(checkpoint, test->slots, sizeof checkpoint);
    churn(test, 500);
    free_all(test);
    for (size_t i = 0; i < SLOTS; i++) {
        assert_ok(heap_alloc_at(&test->heap, checkpoint[i].pointer, checkpoint[i].size));
        test->slots[i] = checkpoint[i];
    }
    assert_fails(heap_alloc_at(&test->heap, checkpoint[0].pointer, 1), YARD_INVALID_ARGUMENT, "not free");
    assert_fails(heap_alloc_at(&test->heap, streams, 1), YARD_INVALID_ARGUMENT, "not free");
    churn(test, 500);
}

static void a_request_that_cannot_fit_changes_nothing(void **state) {
    rig *test = *state;
    void *pointer;
    assert_ok(yard_pool_set_limit(test->pool, 32 * MEBIBYTE));
    assert_fails(heap_alloc(&test->heap, test->pool, nullptr, 33 * MEBIBYTE, &pointer), YARD_OUT_OF_MEMORY,
                 "limit");
    assert_fails(heap_alloc(&test->heap, test->pool, nullptr, SIZE_MAX, &pointer), YARD_OUT_OF_MEMORY,
                 "cannot");
    assert_int_equal(test->heap.count, 0);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(live_blocks_stay_apart_through_trims, open_rig, close_rig),
        cmocka_unit_test_setup_teardown(only_its_own_stream_gets_a_freed_block, open_rig, close_rig),
        cmocka_unit_test_setup_teardown(blocks_come_back_at_their_old_addresses, open_rig, close_rig),
        cmocka_unit_test_setup_teardown(a_request_that_cannot_fit_changes_nothing, open_rig, close_rig),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
