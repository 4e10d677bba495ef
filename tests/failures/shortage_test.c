// What happens while the host has no memory left at all.
#include "failures/system.h"
#include "memory/pools.h"

static thread_local bool is_starved;
static thread_local size_t refusals;
static bool (*usual_choice)();

static bool refuse_if_starved() {
    refusals += is_starved;
    return is_starved;
}

/// Refuses this thread's requests until feed(). Until then, calls must not be repeated by ok().
static void starve() {
    usual_choice = atomic_exchange(&system_should_fail, refuse_if_starved);
    is_starved = true;
    refusals = 0;
}

static void feed() {
    is_starved = false;
    system_should_fail = usual_choice;
}

CASE(freeing_never_allocates) {
    yard_queue *queues[] = {subject.queue, new_queue(subject.device), nullptr, new_queue(subject.device)};
    yard_span spans[600];
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        yard_pool *pool = default_pool(i % 5 == 0 ? YARD_MEMORY_HOST : YARD_MEMORY_DEVICE);
        spans[i] = take(pool, queues[i % 3], i % 50 == 0 ? 3 * MIB : 100 + i * 10);
        ok(yard_span_use(spans[i], queues[i % 2]));
    }
    gate *closed = gate_close(subject.queue);
    size_t freed = 0;
    starve();
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        freed += yard_free(queues[i % 4], spans[i * 7 % COUNT_OF(spans)]) == YARD_OK;
    }
    feed();
    gate_open(closed);
    assert_int_equal(freed, COUNT_OF(spans));
    assert_int_equal(refusals, 0);
}

static bool fail_to_help(void *, size_t) {
    return yard_fail(YARD_NOT_FOUND, "no cache is left") == YARD_OK;
}

CASE(lack_of_host_memory_is_blamed_on_neither_the_limit_nor_the_pressure_function) {
    yard_pool *pool = limited_pool(16 * MIB);
    ok(yard_pool_on_pressure(pool, fail_to_help, nullptr));
    yard_span span;
    starve();
    yard_status status = yard_pool_alloc(pool, subject.queue, 100, nullptr, &span);
    feed();
    assert_fails(status, YARD_OUT_OF_MEMORY, "out of host memory");
    expect_filled(take_filled(pool, subject.queue, 100, 1), 1);
}
