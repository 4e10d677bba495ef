// Pools that are short of the driver's memory or of addresses.
#include "memory/pools.h"

CASE(nearly_dry_driver_still_serves_small_requests) {
    require(subject.is_mock);
    mock_set_capacity(MIB);
    yard_pool *pool = default_pool(YARD_MEMORY_DEVICE);
    yard_span span = take_filled(pool, subject.queue, 1000, 1);
    expect_filled(span, 1);
    ok(yard_free(subject.queue, span));
    ok(yard_pool_trim(pool, 0));
    assert_int_equal(mock_bytes_held(subject.device, YARD_MEMORY_DEVICE), 0);
}

CASE(last_bytes_of_a_device_can_be_had_and_come_back) {
    require(subject.is_mock);
    mock_set_capacity(21 * MIB);
    yard_pool *pool = default_pool(YARD_MEMORY_DEVICE);
    const size_t sizes[] = {16 * MIB, 3 * MIB, 100, 500 * KIB};
    yard_span spans[COUNT_OF(sizes)];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        spans[i] = take_filled(pool, subject.queue, sizes[i], (unsigned char)i);
    }
    assert_int_equal(measure(pool).held, mock_bytes_held(subject.device, YARD_MEMORY_DEVICE));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        expect_filled(spans[i], (unsigned char)i);
        ok(yard_free(subject.queue, spans[i]));
    }
    take(pool, subject.queue, 20 * MIB);
}

CASE(thousands_of_private_pools_leave_addresses_for_all) {
    require(is_backend("cpu"));
#ifdef __SANITIZE_THREAD__
    size_t count = 4; // It leaves a process only a few TiB of addresses.
#else
    size_t count = is_sweeping() ? 30 : 3000;
#endif
    yard_pool *last = nullptr;
    for (size_t i = 0; i < count; i++) {
        last = limited_pool(0);
        take(last, subject.queue, 100);
    }
    yard_span growing;
    ok(yard_pool_alloc(last, subject.queue, 0, &(yard_alloc_options){.max_size = 32 * MIB}, &growing));
    take(last, subject.queue, subject.info->memory_size / 4);
}

CASE(pool_without_addresses_left_turns_to_slabs_within_its_limit) {
    require(has(YARD_HAS_VIRTUAL_MEMORY));
    yard_pool *pool = limited_pool(16 * MIB);
    yard_span first = {}, span;
    for (yard_alloc_options greedy = {.max_size = (size_t)1 << 44}; greedy.max_size > MIB;) {
        if (yard_pool_alloc(pool, subject.queue, 0, &greedy, &span) != YARD_OK) {
            greedy.max_size /= 2;
        } else if (first.region == nullptr) {
            first = span;
        }
    }
    yard_span slab = take_filled(pool, subject.queue, 10 * MIB, 1);
    refused(yard_span_resize(subject.queue, &first, 8 * MIB), YARD_OUT_OF_MEMORY, "limit");
    expect_filled(slab, 1);
    ok(yard_free(subject.queue, slab));
    ok(yard_span_resize(subject.queue, &first, 14 * MIB));
    assert_in_range(measure(pool).peak_held, 14 * MIB, 16 * MIB);
}

static bool fail_at_something_else(void *, size_t) {
    return yard_free(nullptr, (yard_span){}) == YARD_OK;
}

CASE(pressure_function_does_not_hide_the_cause) {
    require(subject.is_mock);
    mock_set_capacity(MIB);
    yard_pool *pool = limited_pool(0);
    yard_span span;
    ok(yard_pool_on_pressure(pool, fail_at_something_else, nullptr));
    refused(yard_pool_alloc(pool, nullptr, 2 * MIB, nullptr, &span), YARD_OUT_OF_MEMORY, "run dry");
}
