// The base layer: messages, checked arithmetic, the vector and the thread pool.
#include "base/checked.h"
#include "base/repeat.h"
#include "base/spin.h"
#include "base/status.h"
#include "base/stream.h"
#include "base/vector.h"
#include "base/workers.h"
#include "support/test.h"

static void a_message_can_quote_the_one_before(void **) {
    yard_fail(YARD_NOT_FOUND, "no %s", "kernel");
    assert_fails(yard_fail(YARD_NOT_FOUND, "cpu: %s", yard_error_message()), YARD_NOT_FOUND,
                 "cpu: no kernel");
}

static void sizes_read_as_people_write_them(void **) {
    assert_string_equal(yard_size_text_of(1023).text, "1023 B");
    assert_string_equal(yard_size_text_of(1536).text, "1.5 KiB");
    assert_string_equal(yard_size_text_of(UINT64_MAX).text, "16.0 EiB");
}

static void ranges_do_not_wrap(void **) {
    assert_true(range_fits(4, 4, 8));
    assert_false(range_fits(4, 5, 8));
    assert_false(range_fits(UINT64_MAX, 2, 8));
}

static void a_vector_keeps_its_items_as_it_grows(void **) {
    VECTOR(int) numbers = {};
    for (int i = 0; i < 1000; i++) {
        assert_ok(VECTOR_PUSH(&numbers, i));
    }
    assert_fails(VECTOR_RESERVE(&numbers, SIZE_MAX / 2), YARD_OUT_OF_MEMORY, "host memory");
    for (int i = 0; i < 1000; i++) {
        assert_int_equal(numbers.items[i], i);
    }
    VECTOR_FREE(&numbers);
}

static void a_pattern_repeats_up_to_the_last_byte_and_no_further(void **) {
    const char pattern[] = "abcdefghijklmnopqrstuvwxyz";
    static char bytes[40000];
    for (size_t length = 1; length < sizeof pattern; length++) {
        for (size_t size = length; size < sizeof bytes; size = size * 3 + 1) {
            memset(bytes, 0, size + 1);
            repeat_pattern(bytes, size, pattern, length);
            for (size_t i = 0; i <= size; i++) {
                assert_int_equal(bytes[i], i < size ? pattern[i % length] : 0);
            }
        }
    }
}

static void spinning_gives_up_unless_the_counter_gets_there(void **) {
    _Atomic uint64_t counter = 2;
    assert_true(spin_until(&counter, 1, 0));
    assert_true(spin_until(&counter, 2, 0));
    assert_false(spin_until(&counter, 3, 10000));
}

static void copies_that_leave_the_cache_write_their_bytes_and_no_others(void **) {
    static char from[10000], to[sizeof from + 2 * CACHE_LINE];
    for (size_t i = 0; i < sizeof from; i++) {
        from[i] = (char)(i % 251 + 1);
    }
    for (size_t size = CACHE_LINE; size <= sizeof from; size += 1021) {
        for (size_t start = 0; start < 2 * CACHE_LINE; start++) {
            memset(to, 0, sizeof to);
            (start < CACHE_LINE ? stream_copy : demote_copy)(to + start, from, size);
            stream_finish();
            assert_memory_equal(to + start, from, size);
            assert_true(to[start + size] == 0 && (start == 0 || to[start - 1] == 0));
        }
    }
}

static void wait_for_the_other(void *barrier, size_t) {
    pthread_barrier_wait(barrier);
}

static void a_sleeping_thread_wakes_for_a_job(void **) {
    workers pool;
    pthread_barrier_t barrier;
    workers_init(&pool, 2);
    pthread_barrier_init(&barrier, nullptr, 2);
    for (int round = 0; round < 20; round++) {
        workers_run(&pool, 2, wait_for_the_other, &barrier);
        while (pool.sleeping == 0) {
            sched_yield();
        }
    }
    assert_int_equal(pool.started, 1);
    workers_destroy(&pool);
    pthread_barrier_destroy(&barrier);
}

static void count_visit(void *visits, size_t index) {
    ((int *)visits)[index]++;
}

static void overlapping_jobs_run_each_index_once(void **) {
    constexpr int JOBS = 4;
    constexpr int COUNT = 100;
    constexpr int ROUNDS = 200;
    for (unsigned threads = 1; threads <= 4; threads++) {
        int visits[JOBS][COUNT] = {};
        workers pool;
        workers_init(&pool, threads);
        for (int round = 0; round < ROUNDS; round++) {
            job jobs[JOBS];
            for (int i = 0; i < JOBS; i++) {
                workers_start(&pool, &jobs[i], COUNT, count_visit, visits[i]);
            }
            for (int i = JOBS - 1; i >= 0; i--) {
                workers_finish(&pool, &jobs[i]);
            }
        }
        workers_destroy(&pool);
        for (int i = 0; i < JOBS * COUNT; i++) {
            assert_int_equal(visits[i / COUNT][i % COUNT], ROUNDS);
        }
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_can_quote_the_one_before),
        cmocka_unit_test(sizes_read_as_people_write_them),
        cmocka_unit_test(ranges_do_not_wrap),
        cmocka_unit_test(a_vector_keeps_its_items_as_it_grows),
        cmocka_unit_test(a_pattern_repeats_up_to_the_last_byte_and_no_further),
        cmocka_unit_test(spinning_gives_up_unless_the_counter_gets_there),
        cmocka_unit_test(copies_that_leave_the_cache_write_their_bytes_and_no_others),
        cmocka_unit_test(a_sleeping_thread_wakes_for_a_job),
        cmocka_unit_test(overlapping_jobs_run_each_index_once),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
