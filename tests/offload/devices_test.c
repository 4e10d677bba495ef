// Starting the library, and the devices that it lists.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "fixture.h"

static ol_platform_handle_t platform_of(ol_device_handle_t asked) {
    ol_platform_handle_t platform = nullptr;
    assert_success(olGetDeviceInfo(asked, OL_DEVICE_INFO_PLATFORM, sizeof platform, &platform));
    return platform;
}

static bool print_platform(ol_device_handle_t next, void *stream) {
    char name[32];
    ol_platform_backend_t backend = OL_PLATFORM_BACKEND_LAST;
    assert_success(olGetPlatformInfo(platform_of(next), OL_PLATFORM_INFO_NAME, sizeof name, name));
    assert_success(olGetPlatformInfo(platform_of(next), OL_PLATFORM_INFO_BACKEND, sizeof backend, &backend));
    assert_int_equal(backend,
                     strcmp(name, "Host") == 0 ? OL_PLATFORM_BACKEND_HOST : OL_PLATFORM_BACKEND_UNKNOWN);
    return fprintf(stream, "%s ", name) > 0;
}

static void assert_listed(const char *ids, const char *platforms) {
    char listed[128] = "";
    FILE *stream = fmemopen(listed, sizeof listed, "w");
    setenv("MEMYARD_OFFLOAD_DEVICES", ids, 1);
    assert_success(olInit());
    assert_success(olIterateDevices(print_platform, stream));
    assert_success(olShutDown());
    assert_int_equal(fclose(stream), 0);
    assert_string_equal(listed, platforms);
}

static void other_devices_with_pointers_follow_the_cpu_and_the_host(void **) {
    assert_listed("", "cpu Host discrete discrete ");
}

static bool note_last(ol_device_handle_t next, void *last) {
    *(ol_device_handle_t *)last = next;
    return true;
}

static void *allocate_on_last_device(void *) {
    ol_device_handle_t last = nullptr, owner = nullptr;
    assert_success(olIterateDevices(note_last, &last));
    void *pointer = allocate(last, OL_ALLOC_TYPE_DEVICE, 1);
    assert_success(olGetMemInfo(pointer, OL_MEM_INFO_DEVICE, sizeof owner, &owner));
    assert_ptr_equal(owner, last);
    return last;
}

/// No case before this one may list the mocks: their modules stay loaded.
static void other_drivers_load_only_when_an_iteration_passes_the_host(void **) {
    assert_success(olMemFree(allocate(device, OL_ALLOC_TYPE_DEVICE, 1)));
    assert_null(dlopen(module_path("mocks/discrete.so"), RTLD_LAZY | RTLD_NOLOAD));

    pthread_t rival;
    void *rivals_last = nullptr;
    assert_int_equal(pthread_create(&rival, nullptr, allocate_on_last_device, nullptr), 0);
    ol_device_handle_t last = allocate_on_last_device(nullptr);
    pthread_join(rival, &rivals_last);
    assert_ptr_equal(last, rivals_last);
    assert_ptr_not_equal(platform_of(last), platform_of(host));
    assert_non_null(dlopen(module_path("mocks/discrete.so"), RTLD_LAZY | RTLD_NOLOAD));
}

static void the_environment_narrows_the_list(void **) {
    assert_listed("cpu", "cpu Host ");
    assert_listed("discrete:1", "discrete Host ");
    assert_listed("discrete, cpu,discrete:0", "discrete cpu Host ");
}

static void naming_an_unusable_device_fails_the_start(void **) {
    setenv("MEMYARD_OFFLOAD_DEVICES", "cpu,discrete:9", 1);
    ol_result_t error = olInit();
    assert_error(error, NOT_FOUND);
    assert_non_null(strstr(error->Details, "MEMYARD_OFFLOAD_DEVICES"));
    setenv("MEMYARD_OFFLOAD_DEVICES", "handles:0", 1);
    assert_error(olInit(), UNSUPPORTED);
    assert_error(olShutDown(), UNINITIALIZED);
    unsetenv("MEMYARD_OFFLOAD_DEVICES");
}

static void starts_are_counted(void **state) {
    assert_success(olInitWithCodeLoc(nullptr));
    assert_success(olShutDownWithCodeLoc(nullptr));
    assert_success(olSyncQueue(queue));
    assert_success(olShutDown());
    assert_error(olShutDown(), UNINITIALIZED);
    assert_error(olMemFree(state), UNINITIALIZED);
    assert_error(olCreateQueue(device, &queue), UNINITIALIZED);
    fixture_open(state);
}

static bool check_properties(ol_device_handle_t next, void *visits) {
    for (ol_device_info_t property = 0; property < OL_DEVICE_INFO_LAST; property++) {
        char value[256];
        size_t size = 0;
        memset(value, '#', sizeof value);
        assert_success(olGetDeviceInfoSize(next, property, &size));
        assert_in_range(size, 1, sizeof value - 1);
        assert_error(olGetDeviceInfo(next, property, size - 1, value), INVALID_SIZE);
        assert_success(olGetDeviceInfo(next, property, size, value));
        assert_int_equal(value[size], '#');
    }
    return ++*(int *)visits < 2;
}

static void every_property_fits_the_size_that_it_asks_for(void **) {
    int visits = 0;
    size_t size = 0;
    assert_success(olIterateDevices(check_properties, &visits));
    assert_int_equal(visits, 2);
    check_properties(host, &visits);
    assert_error(olGetDeviceInfoSize(device, OL_DEVICE_INFO_LAST, &size), INVALID_ENUMERATION);
    assert_error(olGetPlatformInfoSize(platform_of(host), OL_PLATFORM_INFO_LAST, &size), INVALID_ENUMERATION);
    assert_error(olGetPlatformInfoSize((ol_platform_handle_t)&size, OL_PLATFORM_INFO_NAME, &size),
                 INVALID_PLATFORM);
}

int main() {
    setenv("MEMYARD_BACKEND_PATH", module_path("mocks"), 1);
    setenv("MEMYARD_BACKENDS", "discrete,handles", 1);
    unsetenv("MEMYARD_OFFLOAD_DEVICES");
    const struct CMUnitTest tests[] = {
        OFFLOAD_TEST(other_drivers_load_only_when_an_iteration_passes_the_host),
        cmocka_unit_test(other_devices_with_pointers_follow_the_cpu_and_the_host),
        cmocka_unit_test(the_environment_narrows_the_list),
        cmocka_unit_test(naming_an_unusable_device_fails_the_start),
        OFFLOAD_TEST(starts_are_counted),
        OFFLOAD_TEST(every_property_fits_the_size_that_it_asks_for),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
