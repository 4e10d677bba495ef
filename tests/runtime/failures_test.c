// Runs every scenario once for each host allocation and each backend call in it, making that one fail.
//
// The failed call must say why, and trying it again must carry the scenario through all its checks.
// Afterwards the runtime must still work, and nothing may leak. Usage: test_failures [PATTERN].
#include <errno.h>
#include <fnmatch.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "memory/pools.h"

static atomic_size_t allocations_until_failure;
static atomic_size_t failed_allocations;
static atomic_bool all_allocations_fail;

static bool allocation_fails() {
    size_t left = allocations_until_failure;
    while (left > 0 && !atomic_compare_exchange_weak(&allocations_until_failure, &left, left - 1)) {
    }
    bool fails = left == 1 || all_allocations_fail;
    failed_allocations += fails;
    errno = fails ? ENOMEM : errno;
    return fails;
}

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker chooses these names.
#define WRAP(type, name, parameters, arguments, failure)                                                     \
    type __real_##name parameters;                                                                           \
    type __wrap_##name parameters;                                                                           \
    type __wrap_##name parameters {                                                                          \
        return allocation_fails() ? (failure) : __real_##name arguments;                                     \
    }

WRAP(void *, malloc, (size_t size), (size), nullptr)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), nullptr)
WRAP(void *, realloc, (void *old, size_t size), (old, size), nullptr)
WRAP(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size), nullptr)
WRAP(int, posix_memalign, (void **out, size_t alignment, size_t size), (out, alignment, size), ENOMEM)
WRAP(char *, strdup, (const char *text), (text), nullptr)
WRAP(char *, strndup, (const char *text, size_t size), (text, size), nullptr)
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

typedef struct sweep {
    char name[200];
    const char *device;
    const test_case *scenario;
    bool fails_backend;
} sweep;

constexpr int ABANDONED = 1;
/// A driver's failure may be returned by its call, and again by the next wait.
constexpr int MAX_REPORTS = 2;

static jmp_buf escape;
static size_t ordinal;
static size_t reports;

static bool has_failed() {
    return failed_allocations > 0 || mock_has_failed();
}

static bool explains(yard_status status) {
    const char *message = yard_error_message();
    bool names_cause = strstr(message, "on cue") != nullptr || strstr(message, "memory") != nullptr ||
                       (status == YARD_OUT_OF_MEMORY && message[0] != '\0');
    return status != YARD_OK && has_failed() && names_cause && ++reports <= MAX_REPORTS;
}

static void abandon() {
    longjmp(escape, ABANDONED);
}

void suite_skip() {
    skip();
}

static void disarm() {
    allocations_until_failure = 0;
    all_allocations_fail = false;
    mock_fail(MOCK_ANY, 0);
    suite_injection = (struct suite_injection){};
}

static void expect_runtime_to_work() {
    yard_queue *queue = new_queue(subject.device);
    yard_span span = take_filled(default_pool(YARD_MEMORY_DEVICE), queue, 100, 1);
    expect_filled(span, 1);
    ok(yard_free(queue, span));
    ok(yard_queue_destroy(queue));
}

/// Returns false if the scenario ended before the call that was to fail.
static bool run_with_failure(const sweep *plan) {
    yard_fail(YARD_OK, "%s", "");
    reports = 0;
    failed_allocations = 0;
    suite_injection = (struct suite_injection){explains, abandon};
    mock_set_delay(0);
    mock_fail(MOCK_ANY, plan->fails_backend ? ordinal : 0);
    allocations_until_failure = plan->fails_backend ? 0 : ordinal;
    if (setjmp(escape) != ABANDONED) {
        subject_open(plan->device);
        plan->scenario->run();
    }
    bool was_reached = has_failed();
    disarm();
    if (subject.queue != nullptr) {
        expect_runtime_to_work();
    }
    const char *problem = subject_close();
    if (problem != nullptr) {
        fail_msg("%s", problem);
    }
    return was_reached;
}

static void run_sweep(void **state) {
    const sweep *plan = *state;
    suite_watch(plan->device, plan->scenario->name);
    // With no failure first, so that a scenario that does not suit the device is skipped.
    run_with_failure(plan);
    for (ordinal = 1; run_with_failure(plan); ordinal++) {
    }
    assert_true(ordinal > 1);
    ordinal = 0;
}

static int close_after_failure(void **) {
    disarm();
    if (ordinal != 0) {
        print_error("the call that was made to fail was number %zu\n", ordinal);
    }
    ordinal = 0;
    return subject_close() != nullptr;
}

static void freeing_never_allocates(void **state) {
    subject_open(*state);
    yard_queue *queues[] = {subject.queue, new_queue(subject.device), nullptr, new_queue(subject.device)};
    yard_span spans[600];
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        yard_pool *pool = default_pool(i % 5 == 0 ? YARD_MEMORY_HOST : YARD_MEMORY_DEVICE);
        spans[i] = take(pool, queues[i % 3], i % 50 == 0 ? 3 * MIB : 100 + i * 10);
        ok(yard_span_use(spans[i], queues[i % 2]));
    }
    gate *closed = gate_close(subject.queue);
    failed_allocations = 0;
    all_allocations_fail = true;
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        ok(yard_free(queues[i % 4], spans[i * 7 % COUNT_OF(spans)]));
    }
    all_allocations_fail = false;
    gate_open(closed);
    assert_int_equal(failed_allocations, 0);
}

int main(int count, char **arguments) {
    static const char *const devices[] = {"cpu", "discrete:0", "slabs:0", "handles:0"};
    static sweep sweeps[400];
    static struct CMUnitTest tests[COUNT_OF(sweeps)];
    size_t total = 0;
    for (size_t i = 0; i < 2 * COUNT_OF(devices); i++) {
        const char *device = devices[i / 2];
        bool fails_backend = i % 2 == 1;
        if (!fails_backend) {
            (void)snprintf(sweeps[total].name, sizeof sweeps->name, "%s/freeing_never_allocates", device);
            tests[total] = (struct CMUnitTest){sweeps[total].name, freeing_never_allocates, nullptr,
                                               close_after_failure, (void *)device};
            total++;
        }
        for (const test_case *entry = suite_cases; entry != nullptr && total + 1 < COUNT_OF(sweeps);
             entry = entry->next) {
            sweep *plan = &sweeps[total];
            *plan = (sweep){.device = device, .scenario = entry, .fails_backend = fails_backend};
            (void)snprintf(plan->name, sizeof plan->name, "%s/%s/%s", device,
                           fails_backend ? "backend" : "host", entry->name);
            if (entry->role == ROLE_SCENARIO && !(fails_backend && strcmp(device, "cpu") == 0) &&
                fnmatch(count > 1 ? arguments[1] : "*", plan->name, 0) == 0) {
                tests[total++] =
                    (struct CMUnitTest){plan->name, run_sweep, nullptr, close_after_failure, plan};
            }
        }
    }
    (void)setvbuf(stdout, nullptr, _IOLBF, 0);
    return _cmocka_run_group_tests("failures", tests, total, nullptr, nullptr) != 0;
}
