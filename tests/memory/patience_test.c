// A pool that waits for freed memory does not wait for a host function that was queued after the free.
#include "memory/pools.h"

static const size_t sizes[] = {300 * KIB, 3 * MIB};

/// Frees a block under work that is not known to be complete.
static void free_under_work(yard_pool *pool, yard_queue *queue, size_t size) {
    ok(yard_free(queue, take_filled(pool, queue, size, 1)));
}

static void trim_all(yard_pool *pool) {
    ok(yard_pool_trim(pool, 0));
    assert_int_equal(measure(pool).held, 0);
}

/// Giving a slab back to a real driver may wait for the whole device.
static void require_quiet_release() {
    require(subject.is_mock || has(YARD_HAS_VIRTUAL_MEMORY));
}

CASE(trim_does_not_wait_for_a_later_host_function) {
    require_quiet_release();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        yard_pool *pool = limited_pool(0);
        free_under_work(pool, subject.queue, sizes[i]);
        gate *closed = gate_close(subject.queue);
        trim_all(pool);
        gate_open(closed);
    }
}

CASE(full_pool_does_not_wait_for_a_later_host_function) {
    require_quiet_release();
    yard_queue *users[] = {nullptr, new_queue(subject.device)};
    for (size_t i = 0; i < COUNT_OF(users); i++) {
        yard_pool *pool = limited_pool(4 * MIB);
        free_under_work(pool, subject.queue, 3 * MIB);
        gate *closed = gate_close(subject.queue);
        take(pool, users[i], 4 * MIB);
        finish(users[1]);
        gate_open(closed);
    }
}

CASE(trim_does_not_wait_for_an_event_that_was_awaited_later) {
    require_quiet_release();
    yard_queue *holders[] = {new_queue(subject.device), new_queue(another_mock())};
    for (size_t i = 0; i < COUNT_OF(holders); i++) {
        yard_pool *pool = limited_pool(0);
        free_under_work(pool, subject.queue, 3 * MIB);
        gate *closed = gate_close(holders[i]);
        ok(yard_queue_await(subject.queue, new_event(holders[i], 0)));
        trim_all(pool);
        gate_open(closed);
    }
}

CASE(later_free_in_another_queue_does_not_lengthen_the_wait) {
    require_quiet_release();
    yard_queue *other = new_queue(subject.device);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        yard_pool *pool = limited_pool(0);
        yard_span neighbour = take_filled(pool, other, sizes[i], 2);
        free_under_work(pool, subject.queue, sizes[i]);
        gate *closed = gate_close(subject.queue);
        ok(yard_event_query(new_event(new_queue(subject.device), 0))); // The clock moves on.
        ok(yard_free(other, neighbour));
        trim_all(pool);
        gate_open(closed);
    }
}

CASE(free_behind_a_host_function_does_not_hold_back_earlier_small_blocks) {
    yard_pool *pool = limited_pool(0);
    yard_span spans[4];
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        spans[i] = take_filled(pool, subject.queue, 64 * KIB, 1);
    }
    ok(yard_free(subject.queue, spans[0]));
    finish(subject.queue);
    gate *closed = gate_close(subject.queue);
    ok(yard_free(subject.queue, spans[2]));
    ok(yard_pool_trim(pool, SIZE_MAX)); // Empties the caches.
    yard_span next = take(pool, nullptr, 64 * KIB);
    end_if_disturbed();
    assert_ptr_equal(next.pointer, spans[0].pointer);
    gate_open(closed);
}

CASE(dry_driver_does_not_wait_for_a_later_host_function) {
    require(subject.is_mock);
    mock_set_capacity(32 * MIB);
    free_under_work(limited_pool(0), subject.queue, 20 * MIB);
    gate *closed = gate_close(subject.queue);
    take(limited_pool(0), nullptr, 20 * MIB);
    gate_open(closed);
}

CASE(point_before_a_host_function_is_kept_among_many) {
    require_quiet_release();
    yard_pool *busy = limited_pool(0), *pool = limited_pool(0);
    gate *first = gate_close(subject.queue);
    yard_span spans[50];
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        spans[i] = take(i == 40 ? pool : busy, subject.queue, KIB);
    }
    gate *last = nullptr;
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        ok(yard_free(subject.queue, spans[i]));
        if (i == 40) {
            last = gate_close(subject.queue);
        } else {
            queue_memset(subject.queue, scratch(1), 0, 1);
        }
    }
    gate_open(first);
    trim_all(pool);
    gate_open(last);
}

CASE(host_function_costs_no_event_unless_something_was_freed) {
    require(subject.is_mock);
    free_under_work(limited_pool(0), subject.queue, KIB);
    gate *closed = gate_close(subject.queue);
    size_t events = mock_calls(MOCK_EVENT_RECORD);
    queue_memset(subject.queue, scratch(1), 0, 1);
    assert_int_equal(mock_calls(MOCK_EVENT_RECORD), events);
    gate_open(closed);
}
