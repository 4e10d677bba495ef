// The runtime within the life of a process: exit, fork, reopening, scarce processors and long runs.
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "memory/pools.h"
#include "runtime/resources.h"

static int watch(void **) {
    suite_watch("process", "a test");
    return 0;
}

static int close_subject(void **) {
    return subject_close() != nullptr;
}

/// The child ends with exit(), so that the library's own exit code runs too.
static void expect_clean_child(void (*run)()) {
    (void)fflush(nullptr);
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        suite_watch("process", "a child");
        run();
        exit(0);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void round_trip(size_t size) {
    const unsigned char *bytes = pattern(size, 1);
    yard_span span = place(YARD_MEMORY_DEVICE, size);
    ok(yard_copy(subject.queue, span, yard_span_at(bytes, size), nullptr));
    expect_bytes(span, bytes);
}

static void leave_work_pending() {
    subject_open("cpu");
    round_trip(8 * MIB);
    gate_close(subject.queue);
    queue_fill(subject.queue, place(YARD_MEMORY_DEVICE, MIB), 1);
}

static void exit_does_not_wait_for_pending_work(void **) {
    time_t start = time(nullptr);
    expect_clean_child(leave_work_pending);
    assert_in_range(time(nullptr) - start, 0, 15);
}

static void closing_waits_for_pending_work(void **) {
    subject_open("discrete");
    yard_span result = place(YARD_MEMORY_ORDINARY, 3 * MIB);
    yard_span span = place(YARD_MEMORY_DEVICE, 3 * MIB);
    yard_queue *other = new_queue(find_device("cpu"));
    gate *closed = gate_close(subject.queue);
    queue_fill(subject.queue, span, 1);
    ok(yard_queue_await(other, new_event(subject.queue, 0)));
    ok(yard_copy(other, result, span, nullptr));
    gate_open_soon(closed);
    yard_runtime_close(subject.runtime);
    subject.runtime = nullptr;
    assert_null(memchr(result.pointer, 0, result.size));
}

static void use_one_processor() {
    cpu_set_t processors;
    CPU_ZERO(&processors);
    CPU_SET(sched_getcpu(), &processors);
    assert_int_equal(sched_setaffinity(0, sizeof processors, &processors), 0);
    const char *threads[] = {"", "1", "16"};
    for (size_t i = 0; i < 2 * COUNT_OF(threads); i++) {
        setenv("MEMYARD_THREADS", threads[i / 2], 1);
        subject_open(i % 2 == 0 ? "cpu" : "discrete");
        gate_open_soon(gate_close(subject.queue));
        round_trip(9 * MIB);
        subject_finish();
    }
}

static void one_processor_is_enough(void **) {
    expect_clean_child(use_one_processor);
}

static void trace_to_unfit_places() {
    char folder[] = "/tmp/memyard-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    yard_runtime *runtime = nullptr;
    setenv("MEMYARD_TRACE", "missing/trace.csv", 1);
    refused(suite_open_runtime("cpu", &runtime), YARD_SYSTEM_ERROR, "missing/trace.csv");

    assert_int_equal(mkfifo("pipe", 0600), 0);
    setenv("MEMYARD_TRACE", "pipe", 1);
    refused(suite_open_runtime("cpu", &runtime), YARD_INVALID_ARGUMENT, "not a plain file");
    assert_int_equal(unlink("pipe"), 0);

    // A limit on the size of files stands for a full disk.
    setenv("MEMYARD_TRACE", "trace.csv", 1);
    subject_open("cpu");
    for (size_t i = 0; i < 100; i++) {
        place(YARD_MEMORY_DEVICE, 1);
    }
    struct rlimit room = {100, 100};
    assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && setrlimit(RLIMIT_FSIZE, &room) == 0);
    subject_finish();
    assert_int_equal(rmdir(folder), 0);
}

static void trace_is_written_whole_or_not_at_all(void **) {
    expect_clean_child(trace_to_unfit_places);
}

static size_t peak_resident_bytes() {
    struct rusage usage;
    assert_int_equal(getrusage(RUSAGE_SELF, &usage), 0);
    return (size_t)usage.ru_maxrss * KIB;
}

static void upload_at_once_and_behind_a_gate() {
    const size_t size = 256 * MIB;
    subject_open("discrete:0");
    yard_span from = place(YARD_MEMORY_ORDINARY, size), to = place(YARD_MEMORY_DEVICE, size);
    queue_fill(subject.queue, to, 1);
    finish(subject.queue);
    size_t before = peak_resident_bytes();
    ok(yard_copy(subject.queue, to, from, nullptr));
    gate *closed = gate_close(subject.queue);
    ok(yard_copy(subject.queue, to, from, nullptr));
    gate_open(closed);
    finish(subject.queue);
    assert_in_range(peak_resident_bytes() - before, 0, size / 3);
    subject_finish();
}

/// As reported to CuPy: an upload should not take as much host memory again.
static void large_upload_takes_little_host_memory(void **) {
#ifdef __SANITIZE_THREAD__
    skip(); // Its records of the accesses would count.
#endif
    expect_clean_child(upload_at_once_and_behind_a_gate);
}

static size_t count_mappings() {
    size_t count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int letter; maps != nullptr && (letter = fgetc(maps)) != EOF;) {
        count += letter == '\n';
    }
    assert_true(maps != nullptr && fclose(maps) == 0);
    return count;
}

static size_t heap_in_use() {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void open_use_and_close(size_t times) {
    for (size_t i = 0; i < times; i++) {
        subject_open("cpu");
        queue_fill(subject.queue, place(i % 2 == 0 ? YARD_MEMORY_DEVICE : YARD_MEMORY_HOST, 100), 1);
        new_event(subject.queue, 0);
        subject_finish();
    }
}

static void thousand_opens_leave_nothing_behind(void **) {
    open_use_and_close(20);
    size_t threads = count_threads();
    size_t descriptors = count_descriptors();
    size_t mappings = count_mappings();
    size_t heap = heap_in_use();
    open_use_and_close(1000);
    assert_in_range(count_threads_down_to(threads), 1, threads);
    assert_int_equal(count_descriptors(), descriptors);
    // Sanitizers map more for themselves as they go.
    assert_in_range(count_mappings(), 1, mappings + 400);
    assert_in_range(heap_in_use(), 0, heap + 16 * KIB);
}

static yard_span inherited[2];

static void scribble_on_inherited_memory() {
    for (size_t i = 0; i < COUNT_OF(inherited); i++) {
        assert_null(memchr(inherited[i].pointer, 0, inherited[i].size));
        memset(inherited[i].pointer, 2, inherited[i].size);
    }
    // ThreadSanitizer cannot follow threads that start in the child of a threaded parent.
#ifndef __SANITIZE_THREAD__
    subject_open("cpu");
    round_trip(5 * MIB);
    yard_runtime_close(subject.runtime);
#endif
    // The parent's threads are gone, so what only they referred to would pass for a leak.
    _exit(0);
}

static void child_gets_private_host_memory_and_a_runtime_of_its_own(void **) {
    subject_open("cpu");
    yard_span device = place(YARD_MEMORY_DEVICE, 5 * MIB);
    put_filled(device, 1);
    put_filled(inherited[0] = place(YARD_MEMORY_HOST, 100), 1);
    put_filled(inherited[1] = place(YARD_MEMORY_MANAGED, 5 * MIB), 1);
    expect_clean_child(scribble_on_inherited_memory);
    expect_filled(inherited[0], 1);
    expect_filled(inherited[1], 1);
    expect_filled(device, 1);
}

static void close_the_parents_runtime() {
    yard_span span;
    refused(yard_alloc(subject.queue, YARD_MEMORY_DEVICE, 1, &span), YARD_UNSUPPORTED, "fork");
    refused(yard_queue_wait(subject.queue), YARD_UNSUPPORTED, "fork");
    yard_runtime_close(subject.runtime);
    _exit(0);
}

static void child_that_closes_its_parents_runtime_harms_nobody(void **) {
    subject_open("cpu");
    yard_span device = place(YARD_MEMORY_DEVICE, 5 * MIB);
    put_filled(device, 1);
    gate *closed = gate_close(subject.queue);
    expect_clean_child(close_the_parents_runtime);
    gate_open(closed);
    expect_filled(device, 1);
}

static void churn(yard_span *spans, size_t count, yard_queue **queues, uint64_t *random) {
    for (size_t step = 0; step < 40000; step++) {
        yard_span *span = &spans[random_below(random, count)];
        yard_queue *queue = queues[random_below(random, 2)];
        if (span->region != nullptr) {
            ok(yard_free(queue, *span));
        }
        ok(yard_alloc(queue, YARD_MEMORY_DEVICE, 1 + random_below(random, MIB >> step % 14), span));
        if (step % 64 == 0) {
            queue_fill(queue, yard_span_slice(*span, 0, 1), 1);
        }
        // How far the host may run ahead would otherwise depend on the machine's load.
        if (step % 1000 == 999) {
            finish(queues[0]);
            finish(queues[1]);
        }
    }
}

static void long_run_reaches_a_steady_state(void **) {
    subject_open("discrete:0");
    mock_set_delay(0);
    yard_span spans[1000] = {};
    yard_queue *queues[] = {subject.queue, new_queue(subject.device)};
    uint64_t random = 1;
    churn(spans, COUNT_OF(spans), queues, &random);
    size_t heap = heap_in_use();
    uint64_t held = measure(default_pool(YARD_MEMORY_DEVICE)).held;
    for (size_t round = 0; round < 3; round++) {
        churn(spans, COUNT_OF(spans), queues, &random);
    }
    assert_in_range(heap_in_use(), 0, heap + heap / 2);
    assert_in_range(measure(default_pool(YARD_MEMORY_DEVICE)).held, 1, 2 * held);
    assert_in_range(mock_objects(), 1, 1000);
}

#define WATCHED(test) cmocka_unit_test_setup_teardown(test, watch, close_subject)

int main() {
    const struct CMUnitTest tests[] = {
        WATCHED(exit_does_not_wait_for_pending_work),
        WATCHED(one_processor_is_enough),
        WATCHED(trace_is_written_whole_or_not_at_all),
        WATCHED(large_upload_takes_little_host_memory),
        WATCHED(closing_waits_for_pending_work),
        WATCHED(thousand_opens_leave_nothing_behind),
        WATCHED(child_gets_private_host_memory_and_a_runtime_of_its_own),
        WATCHED(child_that_closes_its_parents_runtime_harms_nobody),
        WATCHED(long_run_reaches_a_steady_state),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
