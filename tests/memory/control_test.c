// Limits, trimming, memory pressure and private pools.
#include "memory/pools.h"

CASE(limit_is_kept_and_named_in_the_error) {
    yard_pool *pool = limited_pool(16 * MIB);
    yard_span first = take_filled(pool, subject.queue, 10 * MIB, 1);
    yard_span second;
    refused(yard_pool_alloc(pool, subject.queue, 7 * MIB, nullptr, &second), YARD_OUT_OF_MEMORY, "16.0 MiB");
    assert_int_equal(measure(pool).allocations, 1);
    assert_int_equal(measure(pool).limit, 16 * MIB);
    take(pool, subject.queue, 4 * MIB);
    assert_in_range(measure(pool).peak_held, 14 * MIB, 16 * MIB);
    expect_filled(first, 1);
}

CASE(limit_within_a_page_still_bounds_what_is_live) {
    const size_t limits[] = {100 * KIB, 3 * MIB};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        yard_pool *pool = limited_pool(limits[i]);
        take(pool, subject.queue, limits[i] - 40 * KIB);
        yard_span beyond;
        refused(yard_pool_alloc(pool, subject.queue, 41 * KIB, nullptr, &beyond), YARD_OUT_OF_MEMORY,
                "limit");
    }
}

static void churn(yard_pool *pool, uint64_t seed, size_t largest) {
    yard_queue *queues[] = {subject.queue, new_queue(subject.device), nullptr};
    yard_span spans[24] = {};
    for (size_t step = 0; step < 300 + COUNT_OF(spans); step++) {
        yard_span *span = &spans[step < 300 ? random_below(&seed, COUNT_OF(spans)) : step - 300];
        yard_queue *queue = queues[random_below(&seed, COUNT_OF(queues))];
        if (span->region != nullptr) {
            ok(yard_free(queue, *span));
            span->region = nullptr;
        } else if (step < 300) {
            size_t size = 1 + random_below(&seed, largest >> random_below(&seed, 12));
            yard_status status = yard_pool_alloc(pool, queue, size, nullptr, span);
            assert_true(status == YARD_OK || status == YARD_OUT_OF_MEMORY);
        }
    }
}

CASE(empty_pool_gives_its_whole_limit_whatever_happened_before) {
    const size_t limits[] = {100 * KIB, 3 * MIB + 1000, 24 * MIB};
    for (yard_memory_kind kind = YARD_MEMORY_DEVICE; kind <= YARD_MEMORY_HOST; kind++) {
        for (size_t i = 0; i < COUNT_OF(limits); i++) {
            yard_pool *pool = new_pool((yard_pool_options){.kind = kind, .limit = limits[i]});
            ok(yard_free(nullptr, take(pool, nullptr, limits[i])));
            churn(pool, i, limits[i] / 2);
            yard_span whole = take_filled(pool, subject.queue, limits[i], 1);
            expect_filled(yard_span_slice(whole, whole.size - 100, 100), 1);
            ok(yard_free(subject.queue, whole));
            refused(yard_pool_alloc(pool, nullptr, limits[i] + 1, nullptr, &whole), YARD_OUT_OF_MEMORY,
                    nullptr);
            ok(yard_pool_destroy(pool));
        }
    }
}

CASE(limit_can_be_lowered_to_what_is_live_and_lifted) {
    yard_pool *pool = limited_pool(0);
    yard_span live = take(pool, subject.queue, 6 * MIB);
    yard_span span = take(pool, subject.queue, 40 * MIB);
    ok(yard_free(subject.queue, span));
    refused(yard_pool_set_limit(pool, 5 * MIB), YARD_OUT_OF_MEMORY, nullptr);
    assert_int_equal(measure(pool).limit, 0);
    ok(yard_pool_set_limit(pool, 36 * MIB));
    assert_in_range(measure(pool).held, live.size, 36 * MIB);
    refused(yard_pool_alloc(pool, subject.queue, 40 * MIB, nullptr, &span), YARD_OUT_OF_MEMORY, nullptr);
    ok(yard_pool_set_limit(pool, 0));
    take(pool, subject.queue, 40 * MIB);
}

CASE(trim_waits_for_work_and_gives_everything_back) {
    for (yard_memory_kind kind = YARD_MEMORY_DEVICE; kind <= YARD_MEMORY_HOST; kind++) {
        yard_pool *pool = new_pool((yard_pool_options){.kind = kind});
        size_t before = mock_bytes_held(subject.device, kind);
        yard_span small = take(pool, subject.queue, 100);
        yard_span large = take(pool, subject.queue, 5 * MIB);
        assert_true(!subject.is_mock || mock_bytes_held(subject.device, kind) - before == measure(pool).held);

        gate *closed = gate_close(subject.queue);
        ok(yard_copy(subject.queue, large, small, nullptr));
        ok(yard_free(subject.queue, small));
        ok(yard_free(subject.queue, large));
        gate_open_soon(closed);
        ok(yard_pool_trim(pool, 0));
        assert_true(gate_was_passed(closed));
        assert_int_equal(measure(pool).held, 0);
        assert_int_equal(mock_bytes_held(subject.device, kind), before);
    }
}

CASE(trim_keeps_what_it_is_asked_to_and_what_is_live) {
    yard_pool *pool = limited_pool(0);
    yard_span live = take_filled(pool, subject.queue, 1000, 1);
    ok(yard_free(subject.queue, take(pool, subject.queue, 60 * MIB)));
    uint64_t held = measure(pool).held;
    ok(yard_pool_trim(pool, held));
    end_if_disturbed();
    assert_int_equal(measure(pool).held, held);
    ok(yard_pool_trim(pool, 40 * MIB));
    assert_in_range(measure(pool).held, 1, 40 * MIB);
    ok(yard_pool_trim(pool, 0));
    expect_filled(live, 1);
}

CASE(pool_waits_for_pending_work_before_it_runs_out) {
    for (yard_memory_kind kind = YARD_MEMORY_DEVICE; kind <= YARD_MEMORY_HOST; kind++) {
        yard_pool *pool = new_pool((yard_pool_options){.kind = kind, .limit = 4 * MIB});
        yard_span span = take(pool, subject.queue, 3 * MIB);
        gate *closed = gate_close(subject.queue);
        queue_fill(subject.queue, span, 1);
        ok(yard_free(subject.queue, span));
        gate_open_soon(closed);
        take(pool, nullptr, 4 * MIB);
        assert_true(gate_was_passed(closed));
    }
}

typedef struct cache {
    yard_pool *pool;
    yard_span spans[4];
    size_t count, calls, last_size;
} cache;

static bool evict_one(void *context, size_t size) {
    cache *kept = context;
    kept->calls++;
    kept->last_size = size;
    // These would deadlock if a lock were held.
    yard_pool_statistics statistics;
    if (yard_pool_measure(kept->pool, &statistics) != YARD_OK || kept->count == 0) {
        return false;
    }
    return yard_free(nullptr, kept->spans[--kept->count]) == YARD_OK;
}

CASE(pressure_function_frees_caches_until_the_request_fits) {
    cache *kept = scratch(sizeof *kept);
    kept->pool = limited_pool(128 * MIB);
    ok(yard_pool_on_pressure(kept->pool, evict_one, kept));
    while (kept->count < COUNT_OF(kept->spans)) {
        yard_span taken = take(kept->pool, nullptr, 32 * MIB - 256);
        end_if_disturbed();
        kept->spans[kept->count++] = taken;
    }
    assert_int_equal(kept->calls, 0);
    take(kept->pool, subject.queue, 60 * MIB);
    end_if_disturbed();
    assert_in_range(kept->calls, 2, 4);
    assert_int_equal(kept->last_size, 60 * MIB);

    yard_span span;
    refused(yard_pool_alloc(kept->pool, nullptr, 100 * MIB, nullptr, &span), YARD_OUT_OF_MEMORY, "100.0 MiB");
    assert_int_equal(kept->count, 0);
}

CASE(dry_driver_gets_idle_memory_back_from_every_pool) {
    require(subject.is_mock);
    mock_set_capacity(96 * MIB);
    yard_pool *pools[] = {limited_pool(0), limited_pool(0), default_pool(YARD_MEMORY_DEVICE)};
    for (size_t round = 0; round < 6; round++) {
        yard_span span = take(pools[round % COUNT_OF(pools)], subject.queue, 70 * MIB + round * 4 * MIB);
        queue_fill(subject.queue, yard_span_slice(span, 0, MIB), 1);
        ok(yard_free(subject.queue, span));
    }
    yard_span span;
    refused(yard_alloc(subject.queue, YARD_MEMORY_DEVICE, 97 * MIB, &span), YARD_OUT_OF_MEMORY, "97.0 MiB");
    take(pools[0], subject.queue, 90 * MIB);
}

CASE(private_pool_goes_only_once_it_is_empty) {
    yard_pool *pool = limited_pool(0);
    yard_span span = take_filled(pool, subject.queue, 100 * KIB, 1);
    assert_int_equal(measure(default_pool(YARD_MEMORY_DEVICE)).live, 0);
    refused(yard_pool_destroy(pool), YARD_INVALID_ARGUMENT, nullptr);
    refused(yard_pool_destroy(default_pool(YARD_MEMORY_DEVICE)), YARD_INVALID_ARGUMENT, "default");
    queue_fill(subject.queue, span, 2);
    ok(yard_free(subject.queue, span));
    ok(yard_pool_destroy(pool));
    assert_int_equal(mock_bytes_held(subject.device, YARD_MEMORY_DEVICE), 0);
    ok(yard_pool_destroy(nullptr));

    yard_allocation found;
    refused(yard_free(subject.queue, span), YARD_INVALID_ARGUMENT, nullptr);
    refused(yard_pointer_lookup(subject.runtime, span.pointer, &found), YARD_NOT_FOUND, nullptr);
}

CASE(many_pools_come_and_go) {
    yard_pool *pools[40];
    for (size_t round = 0; round < 5; round++) {
        for (size_t i = 0; i < COUNT_OF(pools); i++) {
            pools[i] = limited_pool(0);
            ok(yard_free(subject.queue, take(pools[i], subject.queue, 100)));
        }
        for (size_t i = 0; i < COUNT_OF(pools); i++) {
            assert_int_equal(measure(pools[i]).frees, 1);
            ok(yard_pool_destroy(pools[i]));
        }
    }
}

CASE(pool_refuses_bad_options) {
    yard_pool *pool = nullptr;
    refused(yard_pool_create(subject.device, &(yard_pool_options){.kind = YARD_MEMORY_ORDINARY}, &pool),
            YARD_INVALID_ARGUMENT, nullptr);
    refused(yard_pool_create(subject.device, &(yard_pool_options){.reserved = {[7] = 1}}, &pool),
            YARD_INVALID_ARGUMENT, "reserved");
    ok(yard_pool_create(subject.device, nullptr, &pool));
}

CASE(pinned_memory_is_not_rounded_to_a_power_of_two) {
    const size_t size = 129 * MIB + 512 * KIB;
    require(subject.info->max_allocation_size > 2 * size);
    yard_pool *pool = default_pool(YARD_MEMORY_HOST);
    take(pool, subject.queue, size);
    assert_in_range(measure(pool).held, size, size + 4 * MIB);
}

CASE(idle_pinned_memory_is_bounded) {
    // Pinning gigabytes takes seconds, and the policy is the same everywhere.
    require(subject.is_mock && sizeof(void *) > 4);
    yard_pool *pool = default_pool(YARD_MEMORY_HOST);
    for (size_t round = 0; round < 20; round++) {
        ok(yard_free(subject.queue, take(pool, subject.queue, (100 + 4 * round) * MIB)));
    }
    assert_in_range(measure(pool).held, 0, 1024 * MIB + 180 * MIB);
}

CASE(allocations_at_the_edges_of_slabs_go_back_to_their_own_pools) {
    yard_pool *pools[2];
    yard_span spans[12];
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        pools[i % 2] = i < 2 ? new_pool((yard_pool_options){.kind = YARD_MEMORY_HOST}) : pools[i % 2];
        spans[i] = take(pools[i % 2], nullptr, i < 8 ? MIB : 2 * MIB);
    }
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        yard_allocation found;
        const char *edge = (char *)spans[i].pointer + (i % 4 < 2 ? 0 : spans[i].size - 1);
        uint64_t live = measure(pools[i % 2]).live;
        ok(yard_pointer_lookup(subject.runtime, edge, &found));
        assert_ptr_equal(found.span.pointer, spans[i].pointer);
        ok(yard_free(nullptr, found.span));
        assert_int_equal(measure(pools[i % 2]).live, live - spans[i].size);
    }
}
