// Backing plans: custom allocators, rollback, and lending backings to runs.
#include <pthread.h>
#include <stdatomic.h>

#include "engine/kit.h"

static yard_group *add_one_buffer(yard_arena *arena, uint64_t size) {
    yard_problem problem = {1, (int64_t[]){0}, (int64_t[]){1}, .size = &size};
    yard_group *group = nullptr;
    ok(yard_arena_add_plan(arena, &problem, &(yard_placement){.offset = (uint64_t[]){0}}, &group));
    return group;
}

/// Two blocks of five bytes, each with five tensors at offsets 0 to 4.
static yard_group *add_ten_bytes(yard_arena *arena) {
    int64_t lower[10] = {0}, upper[10];
    uint64_t size[10], offset[10];
    uint32_t block[10];
    for (uint32_t i = 0; i < 10; i++) {
        upper[i] = 1;
        size[i] = 1;
        offset[i] = i % 5;
        block[i] = i / 5;
    }
    yard_problem problem = {10, lower, upper, size, .max_arena_size = 5};
    yard_group *group = nullptr;
    ok(yard_arena_add_plan(arena, &problem, &(yard_placement){offset, block, nullptr}, &group));
    return group;
}

static yard_arena *arena_over(ledger *record) {
    require(imports(YARD_SOURCE_HOST));
    return new_arena(&(yard_heap){subject.device, .allocator = ledger_allocator(record)}, 1);
}

CASE(each_block_is_allocated_and_freed_once_and_each_tensor_reads_the_byte_at_its_offset) {
    ledger *record = scratch(sizeof *record);
    yard_arena *arena = arena_over(record);
    yard_group *group = add_ten_bytes(arena);
    assert_int_equal(record->allocations, 0);

    yard_backing *backing = new_backing(arena);
    end_if_disturbed();
    assert_int_equal(record->allocations, 2);
    assert_true(record->sizes[0] == 5 && record->sizes[1] == 5 && record->regions >= 10);
    for (size_t i = 0; i < 10; i++) {
        expect_filled(yard_backing_span(backing, group, i), (unsigned char)(16 * (i / 5) + i % 5));
    }
    ok(yard_backing_release(backing, nullptr));
    ok(yard_arena_remove_backings(arena, 1));
    assert_true(record->frees == 2 && record->times_freed[0] == 1 && record->times_freed[1] == 1);
}

CASE(an_arena_is_backed_again_without_a_new_plan_and_its_old_spans_are_refused) {
    ledger *record = scratch(sizeof *record);
    yard_arena *arena = arena_over(record);
    yard_group *group = add_ten_bytes(arena);
    yard_backing *backing = new_backing(arena);
    yard_span stale = yard_backing_span(backing, group, 3);
    ok(yard_backing_release(backing, nullptr));
    ok(yard_arena_remove_backings(arena, 1));
    refused(yard_fill(subject.queue, stale, "x", 1, nullptr), YARD_INVALID_ARGUMENT, "freed");
    backing = new_backing(arena);
    end_if_disturbed();
    expect_filled(yard_backing_span(backing, group, 3), 16 * 2 + 3);
}

static bool give_up_a_backing(void *arena, size_t) {
    return yard_arena_remove_backings(arena, 1) == YARD_OK;
}

CASE(a_pressure_function_may_remove_backings_of_the_arena_that_is_allocating) {
    yard_pool *pool = nullptr;
    ok(yard_pool_create(subject.device, &(yard_pool_options){.limit = 4 * MIB}, &pool));
    yard_arena *arena = new_arena(&(yard_heap){subject.device, .pool = pool}, 1);
    add_one_buffer(arena, 3 * MIB);
    ok(yard_arena_add_backings(arena, 1));
    ok(yard_pool_on_pressure(pool, give_up_a_backing, arena));
    ok(yard_arena_add_backings(arena, 1));
    assert_int_equal(yard_arena_backing_count(arena), 1);
}

static yard_status allocate_the_same(void *context, size_t, size_t, void **handle) {
    ((ledger *)context)->allocations++;
    *handle = nullptr;
    return YARD_OK;
}

CASE(handles_may_repeat) {
    require(imports(YARD_SOURCE_HOST));
    ledger *record = scratch(sizeof *record);
    record->bytes[0] = aligned_pattern(5, 1);
    yard_heap heap = {subject.device, .allocator = ledger_allocator(record)};
    heap.allocator.allocate = allocate_the_same;
    yard_arena *arena = new_arena(&heap, 1);
    yard_group *group = add_ten_bytes(arena);
    yard_backing *backing = new_backing(arena);
    expect_filled(yard_backing_span(backing, group, 7), record->bytes[0][2]);
    ok(yard_backing_release(backing, nullptr));
    ok(yard_arena_remove_backings(arena, 1));
    end_if_disturbed();
    assert_true(record->allocations == 2 && record->times_freed[0] == 2);
}

static yard_status scattered_region_at(void *context, void *, size_t offset, yard_external *out) {
    out->pointer = ((ledger *)context)->bytes[LEDGER_CAPACITY - 1] + 4096 * offset;
    return YARD_OK;
}

CASE(a_tensor_is_where_the_allocator_says_even_if_that_is_no_sum) {
    require(imports(YARD_SOURCE_HOST));
    ledger *record = scratch(sizeof *record);
    unsigned char *pages = record->bytes[LEDGER_CAPACITY - 1] = aligned_pattern(5 * 4096, 1);
    yard_heap heap = {subject.device, .allocator = ledger_allocator(record)};
    heap.allocator.region_at = scattered_region_at;
    yard_arena *arena = new_arena(&heap, 1);
    yard_group *group = add_ten_bytes(arena);
    yard_backing *backing = new_backing(arena);
    for (size_t i = 0; i < 10; i++) {
        expect_filled(yard_backing_span(backing, group, i), pages[4096 * (i % 5)]);
    }
}

CASE(a_failure_halfway_gives_everything_back) {
    ledger *record = scratch(sizeof *record);
    yard_arena *arena = arena_over(record);
    add_ten_bytes(arena);
    record->failing_call = 4;
    refused(yard_arena_add_backings(arena, 2), YARD_OUT_OF_MEMORY, "the ledger is full");
    assert_true(record->allocations == 3 && record->frees == 3);
    assert_int_equal(yard_arena_backing_count(arena), 0);
}

CASE(an_allocator_is_asked_for_the_alignment_and_held_to_it) {
    ledger *record = scratch(sizeof *record);
    yard_arena *arena = arena_over(record);
    yard_problem problem = {1, (int64_t[]){0}, (int64_t[]){1}, (uint64_t[]){100}, .min_alignment = 2048};
    yard_group *group = nullptr;
    ok(yard_arena_add_plan(arena, &problem, &(yard_placement){.offset = (uint64_t[]){0}}, &group));
    record->misalignment = 1024;
    refused(yard_arena_add_backings(arena, 1), YARD_INVALID_ARGUMENT, "misaligned");
    assert_true(record->alignments[0] == 2048 && record->sizes[0] == 100 && record->frees == 1);
}

/// As reported to TensorFlow Lite Micro: fast memory should not idle beside a single arena.
CASE(fast_memory_is_filled_beside_slow_memory_from_two_allocators) {
    require(imports(YARD_SOURCE_HOST));
    ledger *fast = scratch(sizeof *fast), *slow = scratch(sizeof *slow);
    yard_heap heaps[] = {{subject.device, .allocator = ledger_allocator(fast)},
                         {subject.device, .allocator = ledger_allocator(slow)}};
    yard_plan_memory memories[] = {{"fast", 1024, 1}, {"slow", 0, 10}};
    yard_problem problem = {3,
                            (int64_t[]){0, 0, 1},
                            (int64_t[]){1, 2, 2},
                            (uint64_t[]){1024, 4096, 1024},
                            .memories = memories,
                            .memory_count = 2};
    yard_arena *arena = new_arena(heaps, 2);
    yard_plan *plan = nullptr;
    yard_group *group = nullptr;
    ok(yard_plan_create(&problem, nullptr, &plan));
    ok(yard_arena_add_plan(arena, &problem, &plan->placement, &group));
    yard_plan_destroy(plan);
    yard_backing *backing = new_backing(arena);
    end_if_disturbed();
    assert_true(fast->sizes[0] == 1024 && slow->sizes[0] == 4096);
    expect_bytes(yard_backing_span(backing, group, 2), fast->bytes[0]);
}

CASE(a_placement_that_overlaps_or_lacks_a_heap_is_refused) {
    yard_arena *arena = new_arena(&(yard_heap){.device = subject.device}, 1);
    yard_problem problem = {2, (int64_t[]){0, 0}, (int64_t[]){1, 1}, .size = (uint64_t[]){8, 8}};
    yard_placement placement = {.offset = (uint64_t[]){0, 4}};
    yard_group *group = nullptr;
    refused(yard_arena_add_plan(arena, &problem, &placement, &group), YARD_INVALID_PLAN, nullptr);
    refused(yard_arena_add_plan(new_arena(nullptr, 0), &problem, &placement, &group), YARD_INVALID_ARGUMENT,
            "no heap");
    assert_int_equal(yard_arena_blocks(arena, nullptr, 0), 0);
}

CASE(a_span_of_no_buffer_or_of_a_newer_group_is_refused_until_the_next_acquire) {
    yard_arena *arena = new_arena(&(yard_heap){.device = subject.device}, 1);
    yard_group *small = add_one_buffer(arena, 16);
    yard_backing *backing = new_backing(arena);
    yard_group *large = add_one_buffer(arena, MIB);
    refused(yard_fill(subject.queue, yard_backing_span(backing, small, 1), "x", 1, nullptr),
            YARD_OUT_OF_RANGE, nullptr);
    refused(yard_fill(subject.queue, yard_backing_span(backing, large, 0), "x", 1, nullptr),
            YARD_OUT_OF_RANGE, nullptr);
    ok(yard_backing_release(backing, nullptr));
    ok(yard_arena_acquire(arena, 0, &backing));
    put_filled(yard_backing_span(backing, large, 0), 7);
    expect_filled(yard_backing_span(backing, large, 0), 7);
}

CASE(backings_are_counted_added_removed_and_waited_for) {
    yard_arena *arena = new_arena(&(yard_heap){.device = subject.device}, 1);
    add_one_buffer(arena, 64);
    yard_backing *first = nullptr, *second = nullptr;
    refused(yard_arena_acquire(arena, YARD_FOREVER, &first), YARD_INVALID_ARGUMENT, "no backings");
    ok(yard_arena_add_backings(arena, 3));
    ok(yard_arena_acquire(arena, 0, &first));
    refused(yard_arena_remove_backings(arena, 3), YARD_NOT_READY, "1 are held");
    ok(yard_arena_remove_backings(arena, 2));
    assert_int_equal(yard_arena_backing_count(arena), 1);
    refused(yard_arena_acquire(arena, 0, &second), YARD_NOT_READY, "held");
    refused(yard_arena_acquire(arena, 0.002, &second), YARD_NOT_READY, "held");
    ok(yard_backing_release(first, nullptr));
    refused(yard_backing_release(first, nullptr), YARD_INVALID_ARGUMENT, "already");
    ok(yard_arena_acquire(arena, 0, &second));
}

CASE(a_backing_released_on_a_queue_comes_back_when_the_queue_gets_there) {
    yard_arena *arena = new_arena(&(yard_heap){.device = subject.device}, 1);
    add_one_buffer(arena, 64);
    yard_backing *backing = new_backing(arena);
    gate *closed = gate_close(subject.queue);
    ok(yard_backing_release(backing, subject.queue));
    refused(yard_arena_acquire(arena, 0.004, &backing), YARD_NOT_READY, "held");
    gate_open_soon(closed);
    ok(yard_arena_acquire(arena, YARD_FOREVER, &backing));
    assert_true(gate_was_passed(closed));
}

constexpr int THREADS = 8;
constexpr int BACKINGS = 3;
constexpr int ROUNDS = 20;
constexpr int BUFFER_SIZE = 256;

typedef struct borrower {
    pthread_t thread;
    yard_arena *arena;
    yard_group *group;
    yard_queue *queue;
    yard_span seen; ///< Pinned, with room for every round.
    atomic_int *holders;
    yard_status status;
    unsigned char mark;
    bool saw_too_many;
} borrower;

static yard_status borrow_once(borrower *self, size_t round) {
    yard_backing *backing = nullptr;
    YARD_TRY(yard_arena_acquire(self->arena, round % 2 == 0 ? YARD_FOREVER : 600, &backing));
    self->saw_too_many |= ++*self->holders > BACKINGS;
    yard_span buffer = yard_backing_span(backing, self->group, 0);
    YARD_TRY(yard_fill(self->queue, buffer, &self->mark, 1, nullptr));
    YARD_TRY(yard_copy(self->queue, yard_span_slice(self->seen, round * BUFFER_SIZE, BUFFER_SIZE), buffer,
                       nullptr));
    --*self->holders;
    if (round % 3 == 0) {
        YARD_TRY(yard_queue_wait(self->queue));
        return yard_backing_release(backing, nullptr);
    }
    return yard_backing_release(backing, self->queue);
}

static void *borrow(void *context) {
    borrower *self = context;
    for (size_t round = 0; round < ROUNDS && self->status == YARD_OK; round++) {
        self->status = borrow_once(self, round);
    }
    return nullptr;
}

CASE(eight_threads_share_three_backings) {
    yard_arena *arena = new_arena(&(yard_heap){.device = subject.device}, 1);
    yard_group *group = add_one_buffer(arena, BUFFER_SIZE);
    ok(yard_arena_add_backings(arena, BACKINGS));
    atomic_int holders = 0;
    borrower borrowers[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        borrowers[i] = (borrower){.arena = arena,
                                  .group = group,
                                  .queue = new_queue(subject.device),
                                  .seen = place(YARD_MEMORY_HOST, ROUNDS * BUFFER_SIZE),
                                  .mark = (unsigned char)(i + 1),
                                  .holders = &holders};
    }
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&borrowers[i].thread, nullptr, borrow, &borrowers[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(borrowers[i].thread, nullptr);
    }
    for (size_t i = 0; i < THREADS; i++) {
        assert_true(borrowers[i].status == YARD_OK && !borrowers[i].saw_too_many);
        expect_filled(borrowers[i].seen, borrowers[i].mark);
    }
}

CASE(an_allocator_of_read_only_memory_is_refused) {
    require(imports(YARD_SOURCE_HOST));
    ledger *record = scratch(sizeof *record);
    record->read_only = true;
    yard_arena *arena = new_arena(&(yard_heap){subject.device, .allocator = ledger_allocator(record)}, 1);
    yard_problem problem = {1, (int64_t[]){0}, (int64_t[]){1}, (uint64_t[]){100}};
    yard_group *group = nullptr;
    ok(yard_arena_add_plan(arena, &problem, &(yard_placement){.offset = (uint64_t[]){0}}, &group));
    refused(yard_arena_add_backings(arena, 1), YARD_INVALID_ARGUMENT, "read-only");
    assert_int_equal(record->frees, record->allocations);
}
