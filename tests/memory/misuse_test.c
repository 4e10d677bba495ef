// AddressSanitizer and Valgrind still see misuse of pooled host memory. These cases need one of them.
#include "memory/pools.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define IS_CHECKED true
#define IS_OFF_LIMITS(pointer) __asan_address_is_poisoned(pointer)
#elif __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
constexpr int UNADDRESSABLE = 3;
#define IS_CHECKED RUNNING_ON_VALGRIND
#define IS_OFF_LIMITS(pointer) (VALGRIND_GET_VBITS(pointer, &(char){0}, 1) == UNADDRESSABLE)
#else
#define IS_CHECKED false
#define IS_OFF_LIMITS(pointer) ((pointer) == nullptr)
#endif

static const size_t sizes[] = {1, 100, 256, 4 * KIB, 2 * MIB};

static bool is_off_limits(yard_span span, size_t offset) {
    return IS_OFF_LIMITS((char *)span.pointer + offset);
}

static void with_each_host_pool(void (*check)(yard_pool *pool, size_t size)) {
    require(IS_CHECKED);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        check(default_pool(YARD_MEMORY_HOST), sizes[i]);
        if (has(YARD_HAS_HOST_ACCESS)) {
            check(default_pool(YARD_MEMORY_DEVICE), sizes[i]);
        }
    }
}

static void check_overrun(yard_pool *pool, size_t size) {
    yard_span span = take(pool, subject.queue, size);
    take(pool, subject.queue, size);
    assert_false(is_off_limits(span, 0) || is_off_limits(span, size - 1));
    assert_true(is_off_limits(span, size));
}

CASE(checker_sees_an_overrun) {
    with_each_host_pool(check_overrun);
}

static void check_use_after_free(yard_pool *pool, size_t size) {
    yard_span span = take_filled(pool, subject.queue, size, 1);
    finish(subject.queue);
    ok(yard_free(subject.queue, span));
    assert_true(is_off_limits(span, 0) && is_off_limits(span, size - 1));
}

CASE(checker_sees_a_use_after_free) {
    with_each_host_pool(check_use_after_free);
}

static void check_pending_use(yard_pool *pool, size_t size) {
    yard_span span = take(pool, subject.queue, size);
    gate *closed = gate_close(subject.queue);
    queue_fill(subject.queue, span, 1);
    ok(yard_free(subject.queue, span));
    assert_false(is_off_limits(span, size - 1));
    gate_open(closed);
    finish(subject.queue);
    assert_true(is_off_limits(span, size - 1));
}

CASE(checker_allows_work_that_was_queued_before_the_free_and_no_more) {
    with_each_host_pool(check_pending_use);
}
