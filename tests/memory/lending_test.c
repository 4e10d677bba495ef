// Pools with virtual memory lend idle pages to new addresses, and so hold little more than is live.
#include "base/poison.h"
#include "memory/pools.h"

constexpr size_t BLOCK = 16 * MIB;
constexpr int BLOCKS = 8;

/// Leaves every other block free, so that no gap has room for two.
static void punch_holes(yard_pool *pool, yard_span *blocks) {
    for (size_t i = 0; i < BLOCKS; i++) {
        blocks[i] = take(pool, subject.queue, BLOCK);
    }
    for (size_t i = 0; i < BLOCKS; i += 2) {
        ok(yard_free(subject.queue, blocks[i]));
    }
}

/// Touching one word in each 64 KiB finds a page that is shared by mistake, and keeps the test quick.
static yard_copy_shape marks_of(yard_span span, bool is_target) {
    yard_copy_shape shape = {.element_size = 8, .rank = 1, .extents = {span.size / (64 * KIB)}};
    shape.to_strides[0] = is_target ? 64 * KIB : 8;
    shape.from_strides[0] = is_target ? 8 : 64 * KIB;
    return shape;
}

static void mark(yard_queue *queue, yard_span span, uint64_t seed) {
    yard_copy_shape shape = marks_of(span, true);
    size_t size = shape.extents[0] * 8;
    ok(yard_copy_strided(queue, span, yard_span_at(pattern(size, seed), size), &shape, nullptr));
}

static yard_span read_marks(yard_queue *queue, yard_span span) {
    yard_copy_shape shape = marks_of(span, false);
    yard_span marks = place(YARD_MEMORY_HOST, shape.extents[0] * 8);
    ok(yard_copy_strided(queue, marks, span, &shape, nullptr));
    return marks;
}

static void expect_marks(yard_span span, uint64_t seed) {
    yard_span marks = read_marks(subject.queue, span);
    finish(subject.queue);
    expect_bytes(marks, pattern(marks.size, seed));
}

CASE(scattered_idle_pages_back_one_large_block) {
    require(has(YARD_HAS_VIRTUAL_MEMORY));
    yard_pool *pool = limited_pool(0);
    yard_span blocks[BLOCKS];
    punch_holes(pool, blocks);
    for (size_t i = 1; i < BLOCKS; i += 2) {
        mark(subject.queue, blocks[i], i);
    }
    yard_span large = take(pool, subject.queue, BLOCKS / 2 * BLOCK);
    // With red zones between them, neighbouring blocks share a page.
    size_t slack = poison_is_checked() && has(YARD_HAS_HOST_ACCESS) ? 40 * MIB : 8 * MIB;
    end_if_disturbed();
    assert_in_range(measure(pool).peak_held, BLOCKS * BLOCK, BLOCKS * BLOCK + slack);
    mark(subject.queue, large, 100);

    // The old addresses still map the lent pages, and must get others.
    yard_span refill = take(pool, subject.queue, BLOCK);
    mark(subject.queue, refill, 101);
    expect_marks(large, 100);
    expect_marks(refill, 101);
    for (size_t i = 1; i < BLOCKS; i += 2) {
        expect_marks(blocks[i], i);
    }
}

CASE(lending_works_at_the_limit) {
    require(has(YARD_HAS_VIRTUAL_MEMORY));
    yard_pool *pool = limited_pool(6 * MIB);
    yard_span first = take(pool, subject.queue, 2 * MIB);
    yard_span middle = take(pool, subject.queue, 2 * MIB);
    yard_span last = take(pool, subject.queue, 2 * MIB);
    mark(subject.queue, first, 1);
    mark(subject.queue, middle, 2);
    ok(yard_free(subject.queue, first));
    ok(yard_free(subject.queue, last));
    yard_span large = take(pool, subject.queue, 4 * MIB);
    mark(subject.queue, large, 3);
    expect_marks(middle, 2);
    expect_marks(large, 3);
    assert_int_equal(measure(pool).peak_held, 6 * MIB);
}

CASE(lent_page_is_not_written_while_its_old_address_is_read) {
    require(has(YARD_HAS_VIRTUAL_MEMORY));
    yard_queue *other = new_queue(subject.device);
    for (size_t limit = 0; limit <= 3 * BLOCK; limit += 3 * BLOCK) {
        yard_pool *pool = limited_pool(limit);
        yard_span read = take(pool, subject.queue, BLOCK);
        take(pool, subject.queue, BLOCK);
        mark(subject.queue, read, 1);
        read_marks(subject.queue, read);
        gate *closed = gate_close(subject.queue);
        yard_span marks = read_marks(subject.queue, read);
        ok(yard_free(subject.queue, read));

        gate_open_soon(closed);
        queue_fill(other, take(pool, other, 2 * BLOCK), 0);
        finish(other);
        expect_bytes(marks, pattern(marks.size, 1));
    }
}

static void run_step(yard_pool *pool) {
    yard_span blocks[BLOCKS];
    punch_holes(pool, blocks);
    ok(yard_free(subject.queue, take(pool, subject.queue, BLOCKS / 2 * BLOCK)));
    for (size_t i = 1; i < BLOCKS; i += 2) {
        ok(yard_free(subject.queue, blocks[i]));
    }
}

CASE(repeating_workload_soon_needs_no_driver_calls) {
    yard_pool *pool = limited_pool(0);
    for (size_t step = 0; step < 4; step++) {
        run_step(pool);
    }
    uint64_t calls = measure(pool).driver_calls;
    run_step(pool);
    assert_true(calls > 0);
    assert_int_equal(measure(pool).driver_calls, calls);
}

CASE(churn_of_drifting_sizes_holds_little_more_than_is_live) {
    require(is_backend("cpu") && !poison_is_checked() && !is_sweeping());
    yard_pool *pool = limited_pool(0);
    yard_span spans[500] = {};
    for (size_t step = 0; step < 40000; step++) {
        yard_span *span = &spans[step % COUNT_OF(spans)];
        ok(span->region == nullptr ? YARD_OK : yard_free(subject.queue, *span));
        *span = take(pool, subject.queue, 32 * KIB << step / 1000 % 6);
    }
    yard_pool_statistics statistics = measure(pool);
    assert_in_range(statistics.peak_held, statistics.peak_live, statistics.peak_live * 5 / 4);
}

CASE(stable_pool_leaves_freed_memory_at_its_pages) {
    require(is_backend("cuda") || is_backend("discrete"));
    yard_pool *pool = new_pool((yard_pool_options){.stable = true});
    yard_span first = take_filled(pool, subject.queue, 4 * MIB, 1);
    take(pool, subject.queue, 64 * MIB);
    ok(yard_free(subject.queue, first));
    finish(subject.queue);
    take_filled(pool, subject.queue, 40 * MIB, 2);
    finish(subject.queue);

    // A graph would read the freed address without this runtime's knowledge.
    yard_span seen = place(YARD_MEMORY_ORDINARY, first.size);
    ok(yard_copy_now(twin_device(), seen, yard_span_at(first.pointer, first.size)));
    expect_filled(seen, 1);
}
