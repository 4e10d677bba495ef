// Runs a program's cases on the devices that its arguments choose.
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/suite/sweeper.h"

typedef struct planned_case {
    char name[160];
    const char *device;
    const test_case *entry;
} planned_case;

typedef struct tally {
    int run, failed, skipped;
} tally;

static tally total;

static void run_once(const char *device, const test_case *entry) {
    suite_watch(device, entry->name);
    subject_open(device);
    entry->run();
    subject_finish();
}

static void run_case(void **state) {
    const planned_case *planned = *state;
    (sweeper != nullptr ? sweeper->run : run_once)(planned->device, planned->entry);
}

static int clean_up(void **) {
    total.skipped += subject.was_skipped;
    if (sweeper != nullptr) {
        sweeper->stop();
    }
    const char *problem = subject.runtime != nullptr ? subject_close() : nullptr;
    if (problem != nullptr) {
        print_error("%s\n", problem);
    }
    return 0;
}

static bool is_chosen(const test_case *entry, const char *names) {
    return !entry->is_child && fnmatch(names, entry->name, 0) == 0;
}

static int count_chosen(const char *names) {
    int count = 0;
    for (const test_case *entry = suite_cases; entry != nullptr; entry = entry->next) {
        count += is_chosen(entry, names);
    }
    return count;
}

/// The mocks' leaks are counted after each case, so only a real driver can be kept started between them.
static yard_runtime *keep_driver_started(const char *id) {
    yard_runtime *runtime = nullptr;
    yard_device *device = nullptr;
    void *context = nullptr;
    if (yard_runtime_open(nullptr, &runtime) == YARD_OK &&
        yard_device_find(runtime, id, &device) == YARD_OK) {
        (void)yard_device_native(device, &context);
    }
    return runtime;
}

static void run_on_device(const char *device, const char *names) {
    size_t count = (size_t)count_chosen(names);
    planned_case *planned = calloc(count + 1, sizeof *planned);
    struct CMUnitTest *tests = calloc(count + 1, sizeof *tests);
    size_t index = 0;
    for (const test_case *entry = suite_cases; entry != nullptr; entry = entry->next) {
        if (is_chosen(entry, names)) {
            planned[index] = (planned_case){.device = device, .entry = entry};
            (void)snprintf(planned[index].name, sizeof planned->name, "%s/%s", device, entry->name);
            tests[index] =
                (struct CMUnitTest){planned[index].name, run_case, nullptr, clean_up, &planned[index]};
            index++;
        }
    }
    bool is_real_driver = strncmp(device, "cuda", 4) == 0 || strncmp(device, "opencl", 6) == 0;
    yard_runtime *anchor = is_real_driver ? keep_driver_started(device) : nullptr;
    total.failed += _cmocka_run_group_tests(device, tests, count, nullptr, nullptr);
    total.run += (int)count;
    yard_runtime_close(anchor);
    free(tests);
    free(planned);
}

typedef struct device_list {
    char ids[32][sizeof((yard_device_info *)nullptr)->id];
    size_t count;
} device_list;

static void count_absent_backends(yard_runtime *runtime, const char *wanted, const char *names) {
    for (size_t i = 0; i < yard_backend_count(runtime); i++) {
        yard_backend_info backend;
        if (yard_backend_describe(runtime, i, &backend) == YARD_OK && backend.absence_reason != nullptr &&
            (strcmp(wanted, "all") == 0 || strncmp(wanted, backend.name, strlen(backend.name)) == 0)) {
            printf("%s is absent: %s\n", backend.name, backend.absence_reason);
            total.run += count_chosen(names);
            total.skipped += count_chosen(names);
        }
    }
}

static device_list find_devices(const char *wanted, const char *names) {
    device_list found = {};
    yard_runtime *runtime = nullptr;
    assert_ok(suite_open_runtime(wanted, &runtime));
    for (size_t i = 0; i < yard_device_count(runtime) && found.count < COUNT_OF(found.ids); i++) {
        const yard_device_info *info = yard_device_describe(yard_device_at(runtime, i));
        if (strcmp(wanted, "all") == 0 || strcmp(wanted, info->id) == 0 ||
            strcmp(wanted, info->backend) == 0) {
            printf("%s is %s\n", info->id, info->name);
            memcpy(found.ids[found.count++], info->id, sizeof info->id);
        }
    }
    count_absent_backends(runtime, wanted, names);
    if (found.count == 0 && total.skipped == 0) {
        printf("there is no device or backend named %s\n", wanted);
        total.run = total.skipped = count_chosen(names);
    }
    yard_runtime_close(runtime);
    return found;
}

static int run_child(const char *device, const char *name) {
    // Outside a test, cmocka says why an assertion failed only if it also aborts.
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    for (const test_case *entry = suite_cases; entry != nullptr; entry = entry->next) {
        if (entry->is_child && strcmp(entry->name, name) == 0) {
            run_once(device, entry);
            return 0;
        }
    }
    return 2;
}

int main(int count, char **arguments) {
    (void)setvbuf(stdout, nullptr, _IOLBF, 0);
    if (count == 4 && strcmp(arguments[1], "--child") == 0) {
        return run_child(arguments[2], arguments[3]);
    }
    const char *names = count > 2 ? arguments[2] : "*";
    device_list devices = find_devices(count > 1 ? arguments[1] : "all", names);
    for (size_t i = 0; i < devices.count; i++) {
        run_on_device(devices.ids[i], names);
    }
    if (sweeper != nullptr) {
        sweeper->report();
    }
    int passed = total.run - total.failed - total.skipped;
    printf("%d passed, %d failed, %d skipped\n", passed, total.failed, total.skipped);
    if (total.failed > 0) {
        return 1;
    }
    return passed > 0 ? 0 : TEST_SKIPPED;
}
