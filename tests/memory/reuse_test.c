// Freed memory is reused as early as is safe, and never earlier.
#include "memory/pools.h"

/// One size for each of the pool's paths: cached, fitted, and spanning pages.
static const size_t sizes[] = {256, 300 * KIB, 9 * MIB};

/// A span of ones that a held queue is about to copy to `saved`.
typedef struct pending_read {
    yard_span span, saved;
    gate *closed;
} pending_read;

static pending_read read_later(yard_pool *pool, yard_queue *owner, yard_queue *reader, size_t size) {
    pending_read read = {.saved = place(YARD_MEMORY_DEVICE, size), .span = take(pool, owner, size)};
    put_filled(read.span, 1);
    read.closed = gate_close(reader);
    ok(yard_copy(reader, read.saved, read.span, nullptr));
    return read;
}

/// Overwrites whatever the pool gives `queue` next, and then lets the read happen.
static void expect_undisturbed(pending_read read, yard_pool *pool, yard_queue *queue) {
    yard_span next[3];
    for (size_t i = 0; i < COUNT_OF(next); i++) {
        next[i] = take_filled(pool, queue, read.span.size, 2);
    }
    dawdle();
    gate_open(read.closed);
    expect_filled(read.saved, 1);
    for (size_t i = 0; i < COUNT_OF(next); i++) {
        expect_filled(next[i], 2);
        ok(yard_free(queue, next[i]));
    }
    ok(yard_free(nullptr, read.saved));
}

CASE(queue_reuses_its_own_memory_at_once) {
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        yard_pool *pool = limited_pool(0);
        ok(yard_free(subject.queue, take_filled(pool, subject.queue, sizes[i], 0)));
        yard_pool_statistics before = measure(pool);
        size_t events = mock_calls(MOCK_EVENT_RECORD);
        gate *closed = gate_close(subject.queue);
        for (size_t round = 0; round < (sizes[i] < MIB ? 100 : 5); round++) {
            ok(yard_free(subject.queue, take_filled(pool, subject.queue, sizes[i], 1)));
        }
        end_if_disturbed();
        assert_int_equal(measure(pool).held, before.held);
        assert_int_equal(measure(pool).driver_calls, before.driver_calls);
        // One before the gate, and one for each slab that the fills are staged in.
        assert_in_range(mock_calls(MOCK_EVENT_RECORD) - events, 0, 6);
        gate_open(closed);
        finish(subject.queue);
    }
}

CASE(another_queue_does_not_overwrite_what_is_still_read) {
    yard_queue *other = new_queue(subject.device);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        yard_pool *pool = limited_pool(0);
        pending_read read = read_later(pool, subject.queue, subject.queue, sizes[i]);
        ok(yard_free(subject.queue, read.span));
        expect_undisturbed(read, pool, other);
    }
}

CASE(free_comes_after_the_allocating_queue_and_every_user) {
    yard_queue *other = new_queue(subject.device);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        yard_pool *pool = limited_pool(0);
        pending_read read = read_later(pool, subject.queue, other, sizes[i]);
        ok(yard_free_in_order(read.span));
        expect_undisturbed(read, pool, subject.queue);

        read = read_later(pool, subject.queue, subject.queue, sizes[i]);
        ok(yard_free(other, read.span));
        expect_undisturbed(read, pool, other);

        read = read_later(pool, nullptr, other, sizes[i]);
        ok(yard_free_in_order(read.span));
        expect_undisturbed(read, pool, subject.queue);
    }
}

/// Stands for a kernel that got a raw pointer, of which the library knows nothing.
static yard_status save_first_byte(void *context) {
    pending_read *read = context;
    *(char *)read->saved.pointer = *(char *)read->span.pointer;
    return YARD_OK;
}

static void check_raw_use(bool is_declared) {
    yard_pool *pool = default_pool(YARD_MEMORY_HOST);
    yard_queue *other = new_queue(subject.device);
    pending_read *read = scratch(sizeof *read);
    *read = (pending_read){take(pool, subject.queue, 256), place(YARD_MEMORY_ORDINARY, 1), gate_close(other)};
    memset(read->span.pointer, 1, 256);
    if (is_declared) {
        ok(yard_span_use(read->span, other));
    }
    ok(yard_queue_call(other, save_first_byte, read));
    ok(yard_free(is_declared ? subject.queue : nullptr, read->span));
    memset(take(pool, subject.queue, 256).pointer, 2, 256);
    memset(take(pool, nullptr, 256).pointer, 2, 256);
    gate_open(read->closed);
    finish(other);
    expect_filled(read->saved, 1);
}

CASE(declared_use_holds_a_free_back) {
    check_raw_use(true);
}

CASE(free_without_a_queue_comes_after_all_pending_work) {
    check_raw_use(false);
}

CASE(host_never_gets_memory_that_queued_work_uses) {
    const yard_memory_kind kinds[] = {YARD_MEMORY_HOST, YARD_MEMORY_MANAGED};
    for (size_t k = 0; k < COUNT_OF(kinds) && has_kind(subject.device, kinds[k]); k++) {
        for (size_t i = 0; i < 2; i++) {
            yard_pool *pool = default_pool(kinds[k]);
            pending_read read = read_later(pool, subject.queue, subject.queue, sizes[i]);
            ok(yard_free(subject.queue, read.span));
            memset(take(pool, subject.queue, sizes[i]).pointer, 2, sizes[i]);
            gate_open(read.closed);
            expect_filled(read.saved, 1);
        }
    }
}

CASE(memory_allocated_without_a_queue_is_safe_anywhere) {
    yard_queue *other = new_queue(subject.device);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        yard_pool *pool = limited_pool(0);
        pending_read read = read_later(pool, subject.queue, subject.queue, sizes[i]);
        ok(yard_free(subject.queue, read.span));
        queue_fill(other, take(pool, nullptr, sizes[i]), 2);
        dawdle();
        gate_open(read.closed);
        expect_filled(read.saved, 1);
    }
}

CASE(full_pool_passes_memory_between_queues_without_stalling_the_host) {
    yard_pool *pool = limited_pool(8 * MIB);
    yard_queue *other = new_queue(subject.device);
    pending_read read = read_later(pool, subject.queue, subject.queue, 8 * MIB);
    ok(yard_free(subject.queue, read.span));
    yard_span next = take_filled(pool, other, 8 * MIB, 2);
    dawdle();
    gate_open(read.closed);
    expect_filled(read.saved, 1);
    expect_filled(next, 2);
}

CASE(two_queues_do_not_fragment_a_pool_into_failure) {
    yard_pool *pool = limited_pool(16 * MIB);
    yard_queue *queues[] = {subject.queue, new_queue(subject.device)};
    yard_span spans[32];
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        spans[i] = take_filled(pool, queues[i % 2], i % 4 < 2 ? 500 * KIB : KIB, 1);
    }
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        ok(yard_free_in_order(spans[i]));
    }
    expect_filled(take_filled(pool, new_queue(subject.device), 16 * MIB, 2), 2);
}

CASE(later_work_of_a_queue_does_not_hold_back_what_it_was_done_with) {
    yard_pool *pool = limited_pool(8 * MIB);
    yard_span first = take(pool, subject.queue, 3 * MIB);
    yard_span second = take(pool, nullptr, 3 * MIB);
    gate *closed = gate_close(subject.queue);
    yard_event *done = new_event(subject.queue, 0);
    ok(yard_free(subject.queue, first));
    gate_open(closed);
    ok(yard_event_wait(done)); // It is older than the free, but leaves the queue idle.
    ok(yard_free(nullptr, second));

    closed = gate_close(subject.queue);
    take(pool, nullptr, 8 * MIB);
    gate_open(closed);
}

CASE(large_blocks_use_the_room_between_small_survivors) {
    yard_pool *pool = limited_pool(0);
    yard_span small[192];
    for (size_t i = 0; i < COUNT_OF(small); i++) {
        small[i] = take(pool, subject.queue, 500 * KIB);
    }
    for (size_t i = 0; i < COUNT_OF(small); i++) {
        ok(i % 12 == 0 ? YARD_OK : yard_free(subject.queue, small[i]));
    }
    uint64_t held = measure(pool).held;
    for (size_t i = 0; i < 24; i++) {
        take(pool, subject.queue, MIB + 100 * KIB);
    }
    end_if_disturbed();
    assert_in_range(measure(pool).peak_held, held, held);
}

CASE(destroyed_queues_memory_comes_back) {
    yard_pool *pool = limited_pool(0);
    yard_span survivor = {};
    for (size_t round = 0; round < 3; round++) {
        yard_queue *queue = new_queue(subject.device);
        ok(yard_free(queue, take_filled(pool, queue, KIB, 1)));
        ok(yard_free(queue, take(pool, queue, 3 * MIB)));
        if (round > 0) {
            expect_filled(survivor, 3);
            ok(yard_free_in_order(survivor));
        }
        survivor = take_filled(pool, queue, 100, 3);
        ok(yard_queue_destroy(queue));
    }
    ok(yard_free(subject.queue, survivor));
    ok(yard_pool_trim(pool, 0));
    assert_int_equal(measure(pool).held, 0);
}

CASE(short_lived_queues_leave_nothing_behind) {
    yard_pool *pool = limited_pool(0);
    uint64_t held = 0;
    size_t objects = 0;
    for (size_t round = 0; round < 150; round++) {
        yard_queue *queue = new_queue(subject.device);
        ok(yard_free(queue, take_filled(pool, queue, 30 * KIB, 1)));
        ok(yard_free(queue, take(pool, queue, MIB)));
        ok(yard_queue_destroy(queue));
        held = round == 5 ? measure(pool).held : held;
        objects = round == 5 ? mock_objects() : objects;
    }
    assert_int_equal(measure(pool).held, held);
    assert_in_range(mock_objects(), 0, objects + 4);
}

CASE(order_holds_with_more_queues_than_a_word_has_bits) {
    yard_queue *queues[140];
    yard_pool *pool = limited_pool(0);
    yard_span shared = take(pool, nullptr, 256);
    yard_span saved = place(YARD_MEMORY_DEVICE, COUNT_OF(queues) * 256);
    put_filled(shared, 1);
    for (size_t i = 0; i < COUNT_OF(queues); i++) {
        queues[i] = new_queue(subject.device);
        ok(yard_copy(queues[i], yard_span_slice(saved, i * 256, 256), shared, nullptr));
    }
    ok(yard_free(subject.queue, shared));
    take_filled(pool, subject.queue, 256, 2);
    expect_filled(saved, 1);

    const size_t pairs[][2] = {{0, 64}, {64, 0}, {62, 63}, {63, 127}, {130, 66}, {138, 139}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        yard_queue *owner = queues[pairs[i][0]];
        pending_read read = read_later(pool, owner, queues[pairs[i][1]], 256);
        ok(yard_free(owner, read.span));
        expect_undisturbed(read, pool, owner);
    }
}

CASE(exposed_queue_is_busy_until_others_work_on_it_is_done) {
    require(has(YARD_HAS_NATIVE_QUEUES));
    yard_pool *pool = default_pool(YARD_MEMORY_HOST);
    void *native = nullptr;
    yard_queue *library = nullptr;
    ok(yard_queue_native(subject.queue, &native));
    ok(yard_queue_adopt(subject.device, native, 0, &library));

    pending_read *read = scratch(sizeof *read);
    *read = (pending_read){take(pool, subject.queue, 256), place(YARD_MEMORY_ORDINARY, 1), nullptr};
    memset(read->span.pointer, 1, 256);
    finish(subject.queue);
    read->closed = gate_close(library);
    ok(yard_queue_call(library, save_first_byte, read));
    ok(yard_free(subject.queue, read->span));
    memset(take(pool, subject.queue, 256).pointer, 2, 256);
    gate_open(read->closed);
    ok(yard_queue_destroy(library));
    expect_filled(read->saved, 1);
}
