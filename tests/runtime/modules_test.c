// Finding, choosing and refusing backends.
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/suite.h"

static const char *folder(const char *name) {
    char path[64];
    (void)snprintf(path, sizeof path, "module_samples/%s", name);
    return beside_program(path);
}

static const char *both(const char *first, const char *second) {
    char *path = scratch((size_t)2 * PATH_MAX);
    (void)snprintf(path, (size_t)2 * PATH_MAX, "%s:%s", first, second);
    return path;
}

static void open_with(yard_runtime_options options) {
    yard_runtime_close(subject.runtime);
    assert_ok(yard_runtime_open(&options, &subject.runtime));
}

static int close_runtime(void **) {
    unsetenv("MEMYARD_BACKEND_PATH");
    unsetenv("MEMYARD_BACKENDS");
    return subject_close() != nullptr;
}

/// The first backend whose name or file contains `name`. It has no name if there is none.
static yard_backend_info backend_named(const char *name) {
    for (size_t i = 0; i < yard_backend_count(subject.runtime); i++) {
        yard_backend_info info;
        assert_ok(yard_backend_describe(subject.runtime, i, &info));
        if (strstr(info.name, name) != nullptr ||
            (info.path != nullptr && strstr(strrchr(info.path, '/'), name))) {
            return info;
        }
    }
    return (yard_backend_info){};
}

static bool has_device(const char *id) {
    yard_device *device = nullptr;
    return yard_device_find(subject.runtime, id, &device) == YARD_OK;
}

static void expect_absent(const char *name, const char *words) {
    yard_backend_info info = backend_named(name);
    if (info.absence_reason == nullptr || strstr(info.absence_reason, words) == nullptr) {
        fail_msg("%s is absent for the reason \"%s\"", name, info.absence_reason ? info.absence_reason : "");
    }
    assert_int_equal(info.device_count, 0);
    assert_false(has_device(name));
}

static void module_gives_a_working_device(void **) {
    open_with((yard_runtime_options){.backend_path = folder("first"), .backend_names = "twin"});
    subject.device = find_device("twin:0");
    yard_span span = place(YARD_MEMORY_DEVICE, 100);
    queue_fill(new_queue(subject.device), span, 1);
    expect_filled(span, 1);
    assert_string_equal(backend_named("twin").path, folder("first/twin.so"));
}

static void first_of_two_duplicates_wins(void **) {
    open_with((yard_runtime_options){.backend_path = both(folder("second"), folder("first")),
                                     .backend_names = "twin"});
    assert_string_equal(backend_named("twin").path, folder("second/twin.so"));
    assert_int_equal(yard_device_count(subject.runtime), 2);
}

static void linked_backend_wins_over_a_module(void **) {
    static yard_backend linked;
    linked = *yard_backend_cpu();
    linked.name = "twin";
    open_with((yard_runtime_options){.backends = &(const yard_backend *){&linked},
                                     .backend_count = 1,
                                     .backend_path = folder("first"),
                                     .backend_names = "twin"});
    assert_null(backend_named("twin").path);
    assert_int_equal(yard_device_count(subject.runtime), 2);
}

static void bad_modules_are_skipped_with_their_reasons(void **) {
    open_with((yard_runtime_options){.backend_path = folder("bad"),
                                     .backend_names = "good,new_major,new_minor,no_entry,no_table,no_copy,"
                                                      "no_driver,misnamed,text,notes"});
    expect_absent("new_major", "2.0");
    expect_absent("new_minor", "1.1");
    expect_absent("no_entry", "yard_backend_module");
    expect_absent("no_table", "");
    expect_absent("no_copy", "");
    expect_absent("no_driver", "the driver is not installed");
    expect_absent("misnamed", "other.so");
    expect_absent("text", "text.so");
    assert_null(backend_named("notes").name);
    assert_true(has_device("good"));

    yard_device *device = nullptr;
    assert_fails(yard_device_find(subject.runtime, "no_driver:0", &device), YARD_NOT_FOUND, "not installed");
}

static void working_folder_is_never_searched(void **) {
    const char *paths[] = {".", "", ":", "../first", "./:/nowhere"};
    assert_int_equal(chdir(folder("first")), 0);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        yard_runtime *runtime = nullptr;
        yard_device *device = nullptr;
        yard_runtime_options options = {.backend_path = paths[i], .backend_names = "twin"};
        if (yard_runtime_open(&options, &runtime) == YARD_OK) {
            assert_fails(yard_device_find(runtime, "twin", &device), YARD_NOT_FOUND, "twin");
        }
        yard_runtime_close(runtime);
    }
}

static void environment_gives_the_defaults(void **) {
    setenv("MEMYARD_BACKEND_PATH", both("/nowhere", both(folder("first"), folder("bad"))), 1);
    setenv("MEMYARD_BACKENDS", "twin,goo", 1);
    open_with((yard_runtime_options){});
    assert_true(has_device("twin") && has_device("cpu"));
    assert_false(has_device("good"));
    open_with((yard_runtime_options){.backend_names = "good"});
    assert_true(has_device("good"));
    assert_false(has_device("twin"));
}

static void driver_starts_only_when_it_is_asked_for(void **) {
    open_with((yard_runtime_options){.backends = mock_backends, .backend_count = MOCK_BACKEND_COUNT});
    assert_true(has_device("cpu"));
    assert_int_equal(mock_calls(MOCK_START), 0);
    assert_true(has_device("slabs"));
    assert_true(mock_calls(MOCK_START) > 0);
}

/// No other case may ask for this module, since a loaded one stays loaded.
static void module_loads_only_when_it_is_chosen_and_asked_for(void **) {
    open_with((yard_runtime_options){.backend_path = folder("late"), .backend_names = "cpu"});
    assert_int_equal(yard_device_count(subject.runtime), 1);
    open_with((yard_runtime_options){.backend_path = folder("late")});
    assert_true(has_device("cpu"));
    assert_null(dlopen(folder("late/late.so"), RTLD_LAZY | RTLD_NOLOAD));
    assert_true(has_device("late"));
    assert_non_null(dlopen(folder("late/late.so"), RTLD_LAZY | RTLD_NOLOAD));
}

static void default_device_is_the_first_gpu_or_else_the_cpu(void **) {
    const char *choices[][2] = {{"discrete,slabs", "discrete:0"}, {"handles", "handles:0"}, {"cpu", "cpu"}};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        yard_device *device = nullptr;
        open_with((yard_runtime_options){
            .backends = mock_backends, .backend_count = MOCK_BACKEND_COUNT, .backend_names = choices[i][0]});
        assert_ok(yard_device_find(subject.runtime, nullptr, &device));
        assert_string_equal(yard_device_describe(device)->id, choices[i][1]);
    }
}

static void reserved_options_are_refused(void **) {
    yard_runtime *runtime = nullptr;
    assert_fails(yard_runtime_open(&(yard_runtime_options){.reserved = {1}}, &runtime), YARD_INVALID_ARGUMENT,
                 "reserved");
    assert_null(runtime);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(module_gives_a_working_device, close_runtime),
        cmocka_unit_test_teardown(first_of_two_duplicates_wins, close_runtime),
        cmocka_unit_test_teardown(linked_backend_wins_over_a_module, close_runtime),
        cmocka_unit_test_teardown(bad_modules_are_skipped_with_their_reasons, close_runtime),
        cmocka_unit_test_teardown(working_folder_is_never_searched, close_runtime),
        cmocka_unit_test_teardown(environment_gives_the_defaults, close_runtime),
        cmocka_unit_test_teardown(driver_starts_only_when_it_is_asked_for, close_runtime),
        cmocka_unit_test_teardown(module_loads_only_when_it_is_chosen_and_asked_for, close_runtime),
        cmocka_unit_test_teardown(default_device_is_the_first_gpu_or_else_the_cpu, close_runtime),
        cmocka_unit_test_teardown(reserved_options_are_refused, close_runtime),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
