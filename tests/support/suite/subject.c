// The life of one case: its runtime, its scratch memory, its watchdog and its child processes.
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/suite/gate.h"

constexpr int WATCHDOG_SECONDS = 120;
constexpr int CANNOT_EXECUTE = 127;

typedef struct ending {
    void (*run)(void *context);
    void *context;
    struct ending *next;
} ending;

typedef struct scratch_block {
    alignas(64) struct scratch_block *next;
} scratch_block;

struct test_subject subject;
struct suite_injection suite_injection;
test_case *suite_cases;

static ending *endings;
static scratch_block *scratch_blocks;
static char alarm_text[256];

void suite_add(test_case *entry) {
    test_case **end = &suite_cases;
    while (*end != nullptr) {
        end = &(*end)->next;
    }
    *end = entry;
}

bool suite_should_retry(yard_status actual, yard_status expected, const char *words, bool is_final,
                        const char *file, int line) {
    bool is_expected =
        actual == expected && (words == nullptr || strstr(yard_error_message(), words) != nullptr);
    if (!is_expected && suite_injection.explains != nullptr && suite_injection.explains(actual)) {
        if (is_final) {
            suite_injection.abandon();
        }
        return true;
    }
    check_status(actual, expected, words, file, line);
    return false;
}

static void on_alarm(int) {
    _exit(write(STDERR_FILENO, alarm_text, strlen(alarm_text)) < 0 ? 2 : 1);
}

void suite_watch(const char *device, const char *name) {
    alarm(WATCHDOG_SECONDS);
    (void)snprintf(alarm_text, sizeof alarm_text, "\n[  FAILED  ] %s/%s hangs\n", device, name);
    struct sigaction action = {.sa_handler = on_alarm};
    sigaction(SIGALRM, &action, nullptr);
}

static bool is_mock(const char *device) {
    for (size_t i = 0; i < MOCK_BACKEND_COUNT; i++) {
        if (strncmp(device, mock_backends[i]->name, strlen(mock_backends[i]->name)) == 0) {
            return true;
        }
    }
    return false;
}

yard_status suite_open_runtime(const char *device, yard_runtime **out) {
    yard_runtime_options options = {
        .backends = mock_backends,
        .backend_count = MOCK_BACKEND_COUNT,
        .backend_names = is_mock(device) || strcmp(device, "cpu") == 0 ? "discrete,slabs,handles" : nullptr,
        // More than a small machine has, so that work is split there too.
        .threads = getenv("MEMYARD_THREADS") == nullptr && sysconf(_SC_NPROCESSORS_ONLN) < 4 ? 4 : 0,
    };
    return yard_runtime_open(&options, out);
}

void subject_open(const char *device) {
    subject = (struct test_subject){.is_mock = is_mock(device)};
    ok(suite_open_runtime(device, &subject.runtime));
    waited(yard_device_find(subject.runtime, device, &subject.device));
    subject.info = yard_device_describe(subject.device);
    subject.queue = new_queue(subject.device);
}

const char *subject_close() {
    gates_open_all();
    for (; endings != nullptr; endings = endings->next) {
        endings->run(endings->context);
    }
    yard_runtime_close(subject.runtime);
    subject.runtime = nullptr;
    const char *gate_problem = gates_finish();
    const char *mock_problem = mock_finish();
    while (scratch_blocks != nullptr) {
        scratch_block *next = scratch_blocks->next;
        free(scratch_blocks);
        scratch_blocks = next;
    }
    return mock_problem != nullptr ? mock_problem : gate_problem;
}

uint64_t suite_seed_count() {
    const char *count = getenv("MEMYARD_TEST_SEEDS");
    return count == nullptr ? 1 : strtoull(count, nullptr, 10);
}

bool has(yard_capability capability) {
    return (subject.info->capabilities & capability) != 0;
}

bool is_backend(const char *name) {
    return strcmp(subject.info->backend, name) == 0;
}

bool has_kind(const yard_device *device, yard_memory_kind kind) {
    return kind != YARD_MEMORY_MANAGED ||
           (yard_device_describe(device)->capabilities & YARD_HAS_MANAGED_MEMORY);
}

void at_end(void (*run)(void *context), void *context) {
    ending *added = scratch(sizeof *added);
    *added = (ending){run, context, endings};
    endings = added;
}

static void close_runtime(void *runtime) {
    yard_runtime_close(runtime);
}

yard_device *twin_device() {
    yard_runtime *other = nullptr;
    yard_device *twin = nullptr;
    ok(suite_open_runtime(subject.info->id, &other));
    at_end(close_runtime, other);
    ok(yard_device_find(other, subject.info->id, &twin));
    return twin;
}

yard_device *another_mock() {
    yard_device *peer = nullptr;
    waited(yard_device_find(subject.runtime, is_backend("slabs") ? "handles" : "slabs", &peer));
    return peer;
}

void *scratch(size_t size) {
    // Tests wrap the usual functions to make them fail, and leave this one alone.
    scratch_block *block = memalign(alignof(scratch_block), sizeof *block + size);
    if (block == nullptr) {
        abort();
    }
    block->next = scratch_blocks;
    scratch_blocks = block;
    return memset(block + 1, 0, size);
}

static char *program_path() {
    char *path = scratch((size_t)2 * PATH_MAX);
    assert_true(readlink("/proc/self/exe", path, PATH_MAX) > 0);
    return path;
}

const char *beside_program(const char *name) {
    char *path = program_path();
    (void)snprintf(strrchr(path, '/') + 1, PATH_MAX, "%s", name);
    return path;
}

int child_run(const char *name, int descriptor) {
    char *arguments[] = {program_path(), "--child", (char *)subject.info->id, (char *)name, nullptr};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (descriptor >= 0) {
        posix_spawn_file_actions_adddup2(&actions, descriptor, CHILD_DESCRIPTOR);
    }
    pid_t child = 0;
    int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);

    // An emulator may be unable to start another program of the architecture that it emulates.
    require(error == 0);
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    require(!WIFEXITED(status) || WEXITSTATUS(status) != CANNOT_EXECUTE);
    return status;
}
