// Starts the Offload API for a test, and checks its results.
#include "fixture.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

constexpr int LONGEST_BLOCK_SECONDS = 20;

ol_device_handle_t device, host;
ol_queue_handle_t queue;

static bool note_device(ol_device_handle_t next, void *) {
    device = device == nullptr ? next : device;
    host = next;
    ol_device_type_t type = OL_DEVICE_TYPE_LAST;
    assert_success(olGetDeviceInfo(next, OL_DEVICE_INFO_TYPE, sizeof type, &type));
    return type != OL_DEVICE_TYPE_HOST;
}

int fixture_open(void **) {
    device = nullptr;
    assert_success(olInit());
    assert_success(olIterateDevices(note_device, nullptr));
    assert_success(olCreateQueue(device, &queue));
    return 0;
}

int fixture_close(void **) {
    assert_success(olShutDown());
    return 0;
}

void check_result(ol_result_t result, ol_errc_t expected, const char *file, int line) {
    ol_errc_t code = result == OL_SUCCESS ? OL_ERRC_SUCCESS : result->Code;
    if (code != expected) {
        print_error("expected code %d, got %d \"%s\"\n", expected, code, result ? result->Details : "");
        _fail(file, line);
    }
}

const char *module_path(const char *name) {
    static char path[2 * PATH_MAX];
    char program[PATH_MAX];
    assert_non_null(realpath("/proc/self/exe", program));
    snprintf(path, sizeof path, "%s/../lib/tests/offload/%s", dirname(program), name);
    return path;
}

void *allocate(ol_device_handle_t on, ol_alloc_type_t type, size_t size) {
    void *pointer = nullptr;
    assert_success(olMemAlloc(on, type, size, &pointer));
    return pointer;
}

void fill_randomly(void *bytes, size_t size, uint64_t seed) {
    for (size_t index = 0; index < size; index++) {
        ((uint8_t *)bytes)[index] = (uint8_t)random_next(&seed);
    }
}

void assert_device_holds(const void *pointer, const void *expected, size_t size) {
    void *actual = calloc(size, 1);
    assert_success(olMemcpy(nullptr, actual, host, pointer, device, size));
    assert_true(memcmp(actual, expected, size) == 0);
    free(actual);
}

/// A test that fails before it opens the gate must still be able to shut down.
static void wait_at_gate(void *gate) {
    sem_timedwait(gate, &(struct timespec){.tv_sec = time(nullptr) + LONGEST_BLOCK_SECONDS});
}

void block_queue(ol_queue_handle_t blocked, sem_t *gate) {
    sem_init(gate, 0, 0);
    assert_success(olLaunchHostFunction(blocked, wait_at_gate, gate));
}
