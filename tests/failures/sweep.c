// Runs each case while the host allocations and backend calls in it fail in turn.
//
// A failed call changes nothing, so one run can take many failures: a checked call is repeated until it gets
// through. The case runs again until a run meets nothing that is yet to fail. Every failure that is returned
// must name its cause, the case must pass its checks, and nothing may leak.
#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "failures/system.h"
#include "failures/turns.h"
#include "memory/pools.h"
#include "runtime/resources.h"
#include "support/suite/gate.h"
#include "support/suite/sweeper.h"

/// How many occurrences of a stack fail by default: the first of a loop, and one that has something to undo.
constexpr size_t USUAL_REPEATS = 2;
/// A driver's failure may stick to a queue, to be reported by a later call.
constexpr size_t MAX_LATE_REPORTS = 4;

// The exceptions to the rule that a failed call changes nothing.
static const char *const calls_that_end_anyway[] = {"yard_event_query", "yard_event_wait",
                                                    "yard_queue_destroy", nullptr};
static const char *const calls_that_lose_data[] = {"yard_run_release", "yard_run_wait", "yard_unmap",
                                                   nullptr};
/// A backend that did not start stays absent, and a queue's failure stays until the queue is waited for.
static const char *const calls_that_may_fail_for_good[] = {
    "yard_copy_now", "yard_device_find", "yard_event_elapsed", "yard_map", "yard_tensor_map", nullptr};

/// A failure is ours if its message has one of these.
static const char *const causes[] = {MOCK_FAILED_IN_TURN,
                                     "out of host memory",
                                     "Cannot allocate memory",
                                     "CL_OUT_OF_HOST_MEMORY",
                                     "Too many open files",
                                     "cannot start",
                                     nullptr};

static bool is_exhaustive;
static atomic_bool is_running;
static atomic_size_t attempt_count, failures_in_run;
static size_t total_runs, total_failures;
static size_t background_attempt;
static jmp_buf end_of_run;

static thread_local struct {
    size_t depth; ///< Of checked calls, whose arguments may make others.
    size_t step;  ///< Counts checked calls, but not their repeats.
    size_t attempt;
    bool has_failed; ///< In this attempt.
    bool runs_case;
} self;

/// Short of memory, a pool waits for work that would free some, or has a queue wait for it.
static void loosen_gates_if_disturbed() {
    if (failures_in_run > 0 && self.runs_case && self.depth > 0) {
        gates_loosen(self.attempt);
    }
}

static bool should_fail() {
    bool is_background = system_owns_thread() || mock_owns_thread();
    if (!is_running || (!is_background && self.depth == 0)) {
        return false;
    }
    // One failure at a time is dear: a call that gets over one needs another run for the next.
    bool may_fail = !is_exhaustive || !self.has_failed;
    if (!turn_take(is_exhaustive ? self.step : 0, is_background ? background_attempt : self.attempt,
                   may_fail)) {
        return false;
    }
    failures_in_run++;
    if (!is_background) {
        self.has_failed = true;
        loosen_gates_if_disturbed();
    }
    return true;
}

static void expect_runtime_to_work() {
    yard_queue *queue = new_queue(subject.device);
    yard_span span = take_filled(default_pool(YARD_MEMORY_DEVICE), queue, 100, 1);
    yard_span seen = place(YARD_MEMORY_ORDINARY, span.size);
    ok(yard_copy(queue, seen, span, nullptr));
    finish(queue);
    expect_filled(seen, 1);
    ok(yard_free(queue, span));
    ok(yard_queue_destroy(queue));
}

/// Closes before it unwinds, because queued work may refer to the case's stack.
static void end_run_if_disturbed() {
    if (failures_in_run == 0 || !is_running || !self.runs_case) {
        return;
    }
    is_running = false;
    gates_open_all();
    if (subject.queue != nullptr) {
        expect_runtime_to_work();
    }
    subject_finish();
    longjmp(end_of_run, 1);
}

static bool holds_any(const char *text, const char *const *words) {
    while (*words != nullptr && strstr(text, *words) == nullptr) {
        words++;
    }
    return *words != nullptr;
}

static call_verdict judge(checked_call *call, yard_status status) {
    if (self.runs_case && gates_tighten()) {
        end_run_if_disturbed();
    }
    if (status == YARD_OK || status == YARD_NOT_READY || failures_in_run == 0 ||
        !holds_any(yard_error_message(), causes)) {
        return VERDICT_CHECK;
    }
    if (holds_any(call->text, calls_that_lose_data)) {
        end_run_if_disturbed();
        return VERDICT_GO_ON;
    }
    if (holds_any(call->text, calls_that_end_anyway)) {
        return VERDICT_GO_ON;
    }
    if (self.has_failed) {
        return VERDICT_REPEAT;
    }
    if (holds_any(call->text, calls_that_may_fail_for_good)) {
        if (call->reports == 0 && subject.queue != nullptr) {
            // Most such failures are this queue's, and clearing them saves a run.
            (void)yard_queue_query(subject.queue);
        } else {
            end_run_if_disturbed();
        }
    }
    return ++call->reports <= MAX_LATE_REPORTS ? VERDICT_REPEAT : VERDICT_CHECK;
}

static void start_attempt() {
    self.attempt = ++attempt_count;
    self.has_failed = false;
    loosen_gates_if_disturbed();
}

static void begin(checked_call *call) {
    call->step = ++self.step;
    self.depth++;
    start_attempt();
}

static call_verdict end(checked_call *call, yard_status status) {
    call_verdict verdict = judge(call, status);
    if (verdict != VERDICT_CHECK) {
        yard_fail(YARD_OK, "%s", ""); // Or this message could pass for that of the next failure.
    }
    if (verdict == VERDICT_REPEAT) {
        self.step = call->step;
    } else {
        self.depth--;
    }
    start_attempt();
    return verdict;
}

static void run_with_failures(const char *device, const test_case *entry) {
    self.depth = self.step = 0;
    self.runs_case = true;
    background_attempt = ++attempt_count;
    is_running = true;
    mock_set_delay(0);
    if (setjmp(end_of_run) == 0) {
        subject_open(device);
        entry->run();
        self.depth = 1; // Closing must get over failures too.
        subject_finish();
    }
    is_running = false;
}

static void expect_returned(const char *what, long before, long after) {
    if (after != before) {
        fail_msg("%ld %s were left behind", after - before, what);
    }
}

static void sweep(const char *device, const test_case *entry) {
    turns_reset(is_exhaustive ? SIZE_MAX : USUAL_REPEATS);
    holdings before = system_holdings();
    long descriptors = (long)count_descriptors();
    do {
        suite_watch(device, entry->name);
        failures_in_run = 0;
        run_with_failures(device, entry);
        holdings after = system_holdings();
        expect_returned("blocks of host memory", before.blocks, after.blocks);
        expect_returned("mapped pages", before.pages, after.pages);
        expect_returned("threads", before.threads, after.threads);
        expect_returned("descriptors", descriptors, (long)count_descriptors());
        total_runs++;
        total_failures += failures_in_run;
    } while (failures_in_run > 0);
}

static void stop() {
    is_running = false;
    if (failures_in_run > 0 && !subject.was_skipped) {
        print_error("the last of the %zu calls that were made to fail in this run was at:\n",
                    (size_t)failures_in_run);
        turns_print_latest();
    }
    failures_in_run = 0;
}

static void report() {
    printf("%zu calls were made to fail, in %zu runs\n", total_failures, total_runs);
}

[[gnu::constructor]] static void take_over() {
    static const suite_sweeper own = {sweep, stop, report, begin, end, end_run_if_disturbed};
    sweeper = &own;
    mock_should_fail = system_should_fail = should_fail;
    is_exhaustive = getenv("MEMYARD_TEST_EXHAUSTIVE") != nullptr;
    // Or each run would fault its scratch memory in anew.
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
}
