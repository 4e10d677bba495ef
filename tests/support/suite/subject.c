// The life of one case: its runtimes, its scratch memory, and what happens at its end.
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/suite/gate.h"

typedef struct ending {
    void (*run)(void *context);
    void *context;
    struct ending *next;
} ending;

typedef struct scratch_block {
    alignas(64) struct scratch_block *next;
} scratch_block;

struct test_subject subject;

static yard_runtime *twin_runtime;
static ending *endings;
static scratch_block *scratch_blocks;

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
    subject.device = find_device(device);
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

void subject_finish() {
    const char *problem = subject_close();
    if (problem != nullptr) {
        fail_msg("%s", problem);
    }
}

uint64_t suite_seed_count() {
    const char *count = getenv("MEMYARD_TEST_SEEDS");
    return count == nullptr ? 1 : strtoull(count, nullptr, 10);
}

bool has(yard_capability capability) {
    return (subject.info->capabilities & capability) != 0;
}

bool imports(yard_source source) {
    return (subject.info->import_sources & source) != 0;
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

static void close_descriptor(void *descriptor) {
    close((int)(intptr_t)descriptor);
}

int closed_at_end(int descriptor) {
    assert_true(descriptor >= 0);
    at_end(close_descriptor, (void *)(intptr_t)descriptor);
    return descriptor;
}

void count_release(void *count) {
    ++*(size_t *)count;
}

void twin_close() {
    yard_runtime_close(twin_runtime);
    twin_runtime = nullptr;
}

static void close_twin_at_end(void *) {
    twin_close();
}

yard_device *twin_device() {
    if (twin_runtime == nullptr) {
        ok(suite_open_runtime(subject.info->id, &twin_runtime));
        at_end(close_twin_at_end, nullptr);
    }
    yard_device *twin = nullptr;
    ok(yard_device_find(twin_runtime, subject.info->id, &twin));
    return twin;
}

yard_device *find_device(const char *id) {
    yard_device *device = nullptr;
    ok(yard_device_find(subject.runtime, id, &device));
    return device;
}

yard_device *another_mock() {
    return find_device(is_backend("slabs") ? "handles" : "slabs");
}

void with_each_peer(void (*check)(yard_device *peer)) {
    for (size_t i = 0; i < yard_device_count(subject.runtime); i++) {
        yard_device *peer = yard_device_at(subject.runtime, i);
        if (peer != subject.device) {
            check(peer);
        }
    }
}

void *scratch(size_t size) {
    scratch_block *block = memalign(alignof(scratch_block), sizeof *block + size);
    if (block == nullptr) {
        abort();
    }
    block->next = scratch_blocks;
    scratch_blocks = block;
    return memset(block + 1, 0, size);
}
