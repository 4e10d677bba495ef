// Tests that run on every device. A program of these cases links memyard_suite, and memyard_suite_main for:
//
//     PROGRAM [DEVICE [PATTERN]]      such as: test_conformance cuda '*strided*'
//
// DEVICE is an id, a backend's name or `all`. Each case gets a runtime of its own, which is closed after it,
// so a case need not free what it allocates. On a mock device, a leak or a breach of contract fails the case.
#pragma once

#include "memyard/memyard.h"
#include "support/mock.h"
#include "support/test.h"

constexpr size_t KIB = (size_t)1 << 10;
constexpr size_t MIB = (size_t)1 << 20;
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/// What the running case tests.
extern struct test_subject {
    yard_runtime *runtime;
    yard_device *device;
    const yard_device_info *info;
    yard_queue *queue;
    bool is_mock, was_skipped;
} subject;

typedef struct test_case {
    const char *name;
    void (*run)();
    bool is_child;
    struct test_case *next;
} test_case;

extern test_case *suite_cases;
void suite_add(test_case *entry);

#define SUITE_DEFINE(name, is_child)                                                                         \
    static void name();                                                                                      \
    [[gnu::constructor]] static void add_##name() {                                                          \
        static test_case entry = {#name, name, is_child, nullptr};                                           \
        suite_add(&entry);                                                                                   \
    }                                                                                                        \
    static void name()

#define CASE(name) SUITE_DEFINE(name, false)

/// What child_run() runs in a process of its own, on the same device.
#define CHILD(name) SUITE_DEFINE(name, true)

/// As assert_ok() and assert_fails(), but test_failures makes the call fail in each way that it can, and
/// tries it again each time. So its arguments should have no side effects.
#define ok(call) refused(call, YARD_OK, nullptr)
#define refused(call, status, words)                                                                         \
    for (checked_call checked = checked_begin(#call, __FILE__, __LINE__);                                    \
         checked_repeats(&checked, (call), (status), (words));) {                                            \
    }

#define finish(queue) ok(yard_queue_wait(queue))

/// Skips the case unless `condition` holds.
#define require(condition) ((condition) ? (void)0 : suite_skip())

typedef struct checked_call {
    const char *text, *file;
    int line;
    size_t step, reports; ///< For test_failures.
} checked_call;

checked_call checked_begin(const char *text, const char *file, int line);
bool checked_repeats(checked_call *call, yard_status actual, yard_status expected, const char *words);
[[noreturn]] void suite_skip();

/// Goes before checks that a failure and its repeat would upset, such as counts of driver calls. If
/// test_failures has made a call fail in this run of the case, the run ends here.
void end_if_disturbed();

/// Whether this is test_failures.
bool is_sweeping();

/// Ends the process with a message that names the case, unless it is called again in time.
void suite_watch(const char *device, const char *name);

/// Opens a runtime with the mock drivers, and with the installed ones unless `device` is a mock or the CPU.
yard_status suite_open_runtime(const char *device, yard_runtime **out);
void subject_open(const char *device);
/// Returns what went wrong in the background, or null.
const char *subject_close();
/// The same, but that fails the test.
void subject_finish();

/// How many seeds a random test tries: MEMYARD_TEST_SEEDS, or else 1.
uint64_t suite_seed_count();

bool has(yard_capability capability);
bool imports(yard_source source);
bool is_backend(const char *name);
bool has_kind(const yard_device *device, yard_memory_kind kind);

/// Loops over the kinds of memory that the device has, ordinary memory included.
#define EACH_KIND(kind, device)                                                                              \
    for (yard_memory_kind kind = YARD_MEMORY_DEVICE; (kind) <= YARD_MEMORY_ORDINARY; (kind)++)               \
        if (has_kind(device, kind))

/// Has `run` called when the case ends, before its runtime closes.
void at_end(void (*run)(void *context), void *context);
int closed_at_end(int descriptor);

/// An import's `release` that counts its calls in a size_t.
void count_release(void *count);

/// The device under test in a second runtime, whose memory and work are foreign to the first.
yard_device *twin_device();
/// Closes that runtime before the end of the case.
void twin_close();

yard_device *find_device(const char *id);

/// A mock device of another backend than the one under test.
yard_device *another_mock();

/// Calls `check` with each device but the one under test.
void with_each_peer(void (*check)(yard_device *peer));

/// Zeroed ordinary memory that outlives the case's runtime.
void *scratch(size_t size);

/// Scratch memory with bytes that depend on `seed` and do not repeat.
unsigned char *pattern(size_t size, uint64_t seed);

yard_pool *default_pool(yard_memory_kind kind);

/// Memory that every queue may use at once.
yard_span place_on(yard_device *device, yard_memory_kind kind, size_t size);
yard_span place(yard_memory_kind kind, size_t size);
yard_queue *new_queue(yard_device *device);
yard_event *new_event(yard_queue *queue, unsigned flags);

/// These wait for the span's pending work.
void put_bytes(yard_span span, const void *bytes);
void put_filled(yard_span span, unsigned char byte);
void check_contents(yard_span span, const void *bytes, int filling, const char *file, int line);
#define expect_bytes(span, bytes) check_contents((span), (bytes), 0, __FILE__, __LINE__)
#define expect_filled(span, byte) check_contents((span), nullptr, (byte), __FILE__, __LINE__)

void queue_fill(yard_queue *queue, yard_span span, unsigned char byte);

/// Has a host function do it.
void queue_memset(yard_queue *queue, void *bytes, unsigned char byte, size_t size);

/// A host function that blocks until it is opened. If that takes seconds, it gives up and the case fails.
///
/// CUDA runs a device's host functions one at a time, so expect none to run while a gate is closed.
typedef struct gate gate;
gate *gate_close(yard_queue *queue);
void gate_open(gate *closed);
/// Has the gate open by itself shortly, for a call that is meant to block until then.
void gate_open_soon(gate *closed);
bool gate_was_passed(gate *closed);

/// Gives work that wrongly does not wait the time to show it.
void dawdle();

/// The path of a file beside the test program, in scratch memory.
const char *beside_program(const char *name);

/// Runs a CHILD, which gets `descriptor` as CHILD_DESCRIPTOR unless it is negative. Returns the wait status.
int child_run(const char *name, int descriptor);

constexpr int CHILD_DESCRIPTOR = 100;
