// Statistics, lists of allocations, leak reports, traces, and lookups among other threads' work.
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "memory/pools.h"

CASE(statistics_count_what_was_asked_for) {
    yard_pool *pool = limited_pool(0);
    yard_span first = take(pool, subject.queue, 1);
    yard_span second = take(pool, subject.queue, 3 * MIB + 1);
    ok(yard_free(subject.queue, second));
    ok(yard_free(subject.queue, take(pool, subject.queue, 700)));
    yard_pool_statistics statistics = measure(pool);
    assert_int_equal(statistics.live, 1);
    assert_int_equal(statistics.peak_live, 3 * MIB + 2);
    assert_int_equal(statistics.allocations, 3);
    assert_int_equal(statistics.frees, 2);
    end_if_disturbed();
    assert_in_range(statistics.held, 3 * MIB, statistics.peak_held);

    ok(yard_pool_trim(pool, 0));
    ok(yard_pool_reset_peaks(pool));
    assert_int_equal(measure(pool).peak_live, 1);
    assert_int_equal(measure(pool).peak_held, measure(pool).held);
    ok(yard_free(nullptr, first));
    assert_int_equal(measure(pool).live, 0);
}

CASE(peak_is_exact_for_one_queue) {
    yard_pool *pool = limited_pool(0);
    yard_span spans[50] = {};
    uint64_t random = 1;
    uint64_t live = 0;
    uint64_t peak = 0;
    for (size_t step = 0; step < 5000; step++) {
        yard_span *span = &spans[random_below(&random, COUNT_OF(spans))];
        live -= span->size;
        if (span->region != nullptr) {
            ok(yard_free(subject.queue, *span));
        }
        *span = take(pool, subject.queue, 1 + random_below(&random, MIB >> random_below(&random, 16)));
        live += span->size;
        peak = live > peak ? live : peak;
    }
    assert_int_equal(measure(pool).live, live);
    assert_int_equal(measure(pool).peak_live, peak);
}

typedef struct census {
    size_t count, bytes, labelled_bytes;
} census;

static void count_allocation(void *context, const yard_allocation *allocation) {
    census *seen = context;
    seen->count++;
    seen->bytes += allocation->span.size;
    if (allocation->label != nullptr && strcmp(allocation->label, "cache") == 0) {
        seen->labelled_bytes += allocation->span.size;
    }
}

static void leave_two_allocations(yard_device *device) {
    yard_pool *pool = nullptr;
    yard_span span;
    ok(yard_device_pool(device, YARD_MEMORY_DEVICE, &pool));
    yard_queue *queue = new_queue(device);
    ok(yard_pool_alloc(pool, queue, 100, &(yard_alloc_options){.label = "cache"}, &span));
    ok(yard_pool_alloc(pool, queue, 20, &(yard_alloc_options){.label = "cache"}, &span));
    ok(yard_free(queue, span));
    ok(yard_free(queue, take(pool, queue, 3)));
    // Staging is the library's own business, and shows in no list.
    span = take(pool, nullptr, 5 * MIB);
    ok(yard_copy(queue, span, place(YARD_MEMORY_ORDINARY, 5 * MIB), nullptr));
}

CASE(list_shows_live_allocations_with_their_labels) {
    census seen = {};
    leave_two_allocations(subject.device);
    ok(yard_pool_list(default_pool(YARD_MEMORY_DEVICE), count_allocation, &seen));
    ok(yard_pool_list(default_pool(YARD_MEMORY_HOST), count_allocation, &seen));
    assert_memory_equal(&seen, (&(census){2, 5 * MIB + 100, 100}), sizeof seen);
}

CASE(leaks_are_reported_when_the_runtime_closes) {
    census seen = {};
    yard_runtime_options options = {.backends = mock_backends,
                                    .backend_count = MOCK_BACKEND_COUNT,
                                    .on_leak = count_allocation,
                                    .leak_context = &seen};
    yard_runtime *runtime = nullptr;
    yard_device *device = nullptr;
    ok(yard_runtime_open(&options, &runtime));
    assert_ok(yard_device_find(runtime, subject.info->id, &device));
    leave_two_allocations(device);
    yard_runtime_close(runtime);
    assert_memory_equal(&seen, (&(census){2, 5 * MIB + 100, 100}), sizeof seen);
}

typedef struct lifetime {
    unsigned long long lower, upper;
} lifetime;

static lifetime lifetime_of(const char *trace, unsigned long long size) {
    for (const char *line = strchr(trace, '\n'); line != nullptr && line[1] != '\0';
         line = strchr(line + 1, '\n')) {
        char *field;
        lifetime found;
        found.lower = strtoull(line + strcspn(line, ",") + 1, &field, 10);
        found.upper = strtoull(field + 1, &field, 10);
        if (strtoull(field + 1, &field, 10) == size) {
            assert_true(found.lower < found.upper);
            return found;
        }
    }
    fail_msg("no row has the size %llu", size);
    return (lifetime){};
}

static void stop_tracing(void *) {
    unsetenv("MEMYARD_TRACE");
}

CHILD(allocate_three_times) {
    yard_pool *pool = default_pool(YARD_MEMORY_DEVICE);
    yard_queue *queue = subject.queue;
    yard_span first;
    ok(yard_pool_alloc(pool, queue, 11, &(yard_alloc_options){.label = "a \"quoted\", label"}, &first));
    yard_span second = take(pool, queue, 22);
    ok(yard_free(queue, first));
    take(pool, queue, 33);
    ok(yard_free(queue, second));
}

CASE(trace_records_each_lifetime) {
    char path[] = "/tmp/memyard-trace-XXXXXX";
    close(mkstemp(path));
    setenv("MEMYARD_TRACE", path, 1);
    at_end(stop_tracing, nullptr);
    assert_int_equal(child_run("allocate_three_times", -1), 0);

    char trace[4096] = "";
    int file = open(path, O_RDONLY);
    unlink(path);
    assert_true(file >= 0 && read(file, trace, sizeof trace - 1) > 0 && close(file) == 0);
    assert_memory_equal(trace, "id,lower,upper,size\n", strlen("id,lower,upper,size\n"));
    const lifetime rows[] = {lifetime_of(trace, 11), lifetime_of(trace, 22), lifetime_of(trace, 33)};
    assert_true(rows[1].lower < rows[0].upper && rows[0].upper <= rows[2].lower);
    assert_true(rows[2].lower < rows[1].upper && rows[1].upper <= rows[2].upper);
}

typedef struct watcher {
    pthread_t thread;
    const yard_span *spans;
    size_t count, wrong_count;
    atomic_bool should_stop;
} watcher;

static void *look_up_until_stopped(void *context) {
    watcher *self = context;
    for (uint64_t random = 1; !self->should_stop;) {
        const yard_span *span = &self->spans[random_below(&random, self->count)];
        const char *inside = (char *)span->pointer + random_below(&random, span->size);
        yard_allocation found;
        self->wrong_count += yard_pointer_lookup(subject.runtime, inside, &found) != YARD_OK ||
                             found.span.pointer != span->pointer || found.span.size != span->size;
        // The neighbour comes and goes. Whatever is found must hold the byte that was asked about.
        const char *beyond = (char *)span->pointer + span->size + 300;
        self->wrong_count += yard_pointer_lookup(subject.runtime, beyond, &found) == YARD_OK &&
                             (size_t)(beyond - (char *)found.span.pointer) >= found.span.size;
    }
    return nullptr;
}

CASE(lookups_stay_right_while_neighbours_come_and_go) {
    yard_pool *pool = default_pool(has(YARD_HAS_POINTERS) ? YARD_MEMORY_DEVICE : YARD_MEMORY_HOST);
    yard_span kept[200];
    yard_span changing[COUNT_OF(kept)];
    uint64_t random = 2;
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        kept[i] = take(pool, subject.queue, 1 + random_below(&random, 200 * KIB >> i % 10));
        changing[i] = take(pool, subject.queue, 1 + random_below(&random, 200 * KIB >> i % 7));
    }
    watcher other = {.spans = kept, .count = COUNT_OF(kept)};
    assert_int_equal(pthread_create(&other.thread, nullptr, look_up_until_stopped, &other), 0);
    size_t failures = 0;
    for (size_t step = 0; step < 30000; step++) {
        yard_span *span = &changing[random_below(&random, COUNT_OF(changing))];
        size_t size = 1 + random_below(&random, 200 * KIB >> step % 10);
        failures += yard_free(subject.queue, *span) != YARD_OK ||
                    yard_pool_alloc(pool, subject.queue, size, nullptr, span) != YARD_OK;
    }
    other.should_stop = true;
    pthread_join(other.thread, nullptr);
    assert_int_equal(failures, 0);
    assert_int_equal(other.wrong_count, 0);
}
