// Spans that grow and shrink at a fixed address.
#include "memory/pools.h"

static yard_span take_resizable(yard_pool *pool, size_t size, size_t max_size) {
    require(has(YARD_HAS_VIRTUAL_MEMORY));
    yard_span span = {};
    ok(yard_pool_alloc(pool, subject.queue, size, &(yard_alloc_options){.max_size = max_size}, &span));
    return span;
}

CASE(resizing_needs_virtual_memory_and_a_maximum) {
    yard_pool *pool = limited_pool(0);
    yard_span span = take(pool, subject.queue, 100);
    refused(yard_span_resize(subject.queue, &span, 50), YARD_INVALID_ARGUMENT, nullptr);
    assert_int_equal(span.size, 100);
    yard_alloc_options options = {.max_size = MIB};
    refused(yard_pool_alloc(pool, subject.queue, 2 * MIB, &options, &span),
            has(YARD_HAS_VIRTUAL_MEMORY) ? YARD_INVALID_ARGUMENT : YARD_UNSUPPORTED, nullptr);
    refused(yard_pool_alloc(default_pool(YARD_MEMORY_HOST), subject.queue, 1, &options, &span),
            YARD_UNSUPPORTED, nullptr);
}

CASE(lack_of_addresses_is_not_blamed_on_the_limit) {
    require(has(YARD_HAS_VIRTUAL_MEMORY));
    yard_alloc_options options = {.max_size = SIZE_MAX / 8};
    yard_span span;
    refused(yard_pool_alloc(limited_pool(0), subject.queue, 1, &options, &span), YARD_OUT_OF_MEMORY,
            "addresses");
}

CASE(span_keeps_its_address_and_bytes_as_it_grows_and_shrinks) {
    yard_pool *pool = limited_pool(0);
    yard_span span = take_resizable(pool, 1000, 128 * MIB);
    const void *address = span.pointer;
    const unsigned char *bytes = pattern(1000, 1);
    put_bytes(span, bytes);

    const size_t sizes[] = {1001, 20 * MIB + 1, 9 * MIB, 30 * MIB, 1000};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        ok(yard_span_resize(subject.queue, &span, sizes[i]));
        assert_ptr_equal(span.pointer, address);
        assert_int_equal(span.size, sizes[i]);
        assert_int_equal(measure(pool).live, sizes[i]);
        queue_fill(subject.queue, yard_span_slice(span, span.size - 1, 1), bytes[999]);
    }
    finish(subject.queue);
    expect_bytes(span, bytes);
    assert_in_range(measure(pool).peak_held, 30 * MIB, 40 * MIB);
    ok(yard_free(subject.queue, span));
    assert_int_equal(measure(pool).live, 0);
}

CASE(lookups_and_copies_follow_the_present_size) {
    yard_span span = take_resizable(limited_pool(0), 10 * MIB, 64 * MIB);
    yard_span before = span;
    const char *first = span.pointer;
    yard_allocation found;
    refused(yard_pointer_lookup(subject.runtime, first + 10 * MIB, &found), YARD_NOT_FOUND, nullptr);
    ok(yard_span_resize(subject.queue, &span, 30 * MIB));
    ok(yard_pointer_lookup(subject.runtime, first + 30 * MIB - 1, &found));
    assert_int_equal(found.span.size, 30 * MIB);

    ok(yard_span_resize(subject.queue, &span, 100));
    refused(yard_pointer_lookup(subject.runtime, first + 100, &found), YARD_NOT_FOUND, nullptr);
    refused(yard_fill(subject.queue, before, "x", 1, nullptr), YARD_OUT_OF_RANGE, nullptr);
    assert_int_not_equal(yard_span_resize(subject.queue, &span, 64 * MIB + 1), YARD_OK);
    assert_int_equal(span.size, 100);
}

CASE(dropped_backing_serves_others_and_can_be_taken_again) {
    yard_pool *pool = limited_pool(16 * MIB);
    yard_queue *other = new_queue(subject.device);
    yard_span saved = place(YARD_MEMORY_DEVICE, 16 * MIB);
    yard_span span = take_resizable(pool, 16 * MIB, 256 * MIB);
    const void *address = span.pointer;
    queue_fill(subject.queue, span, 1);
    gate *closed = gate_close(subject.queue);
    ok(yard_copy(subject.queue, saved, span, nullptr));
    ok(yard_span_resize(subject.queue, &span, 0));

    gate_open_soon(closed);
    yard_span borrower = take_filled(pool, other, 12 * MIB, 2);
    refused(yard_span_resize(subject.queue, &span, 8 * MIB), YARD_OUT_OF_MEMORY, nullptr);
    assert_int_equal(span.size, 0);
    ok(yard_span_resize(subject.queue, &span, 4 * MIB));
    assert_ptr_equal(span.pointer, address);
    queue_fill(subject.queue, span, 3);
    expect_filled(saved, 1);
    expect_filled(borrower, 2);
    expect_filled(span, 3);
}

CASE(regrown_part_comes_after_other_queues_that_used_it) {
    yard_queue *other = new_queue(subject.device);
    yard_span saved = place(YARD_MEMORY_DEVICE, 10 * MIB);
    yard_span span = take_resizable(limited_pool(0), 10 * MIB, 64 * MIB);
    put_filled(span, 1);
    gate *closed = gate_close(other);
    ok(yard_copy(other, saved, span, nullptr));
    ok(yard_span_resize(subject.queue, &span, 100));
    gate_open_soon(closed);
    ok(yard_span_resize(subject.queue, &span, 10 * MIB));
    queue_fill(subject.queue, yard_span_slice(span, 100, span.size - 100), 2);
    expect_filled(saved, 1);
}
