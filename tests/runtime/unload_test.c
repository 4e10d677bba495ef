// The library can be loaded, used and unloaded, again and again.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>

#include "memyard/memyard.h"
#include "runtime/resources.h"
#include "support/test.h"

#define CALL(name) ((typeof(&(name)))dlsym(library, #name))

static void *use_and_unload(void *failures) {
    void *library = dlopen(LIBRARY, RTLD_NOW);
    yard_runtime *runtime = nullptr;
    yard_device *device = nullptr;
    yard_queue *queue = nullptr;
    yard_span span;
    if (library == nullptr) {
        ++*(int *)failures;
        return nullptr;
    }
    *(int *)failures += CALL(yard_runtime_open)(&(yard_runtime_options){.backend_names = "cpu"}, &runtime) ||
                        CALL(yard_device_find)(runtime, "unknown", &device) != YARD_NOT_FOUND ||
                        CALL(yard_device_find)(runtime, "cpu", &device) ||
                        CALL(yard_queue_create)(device, &queue) ||
                        CALL(yard_alloc)(queue, YARD_MEMORY_DEVICE, 8 << 20, &span) ||
                        CALL(yard_fill)(queue, span, "x", 1, nullptr);
    CALL(yard_runtime_close)(runtime);
    *(int *)failures += dlclose(library) != 0;
    return nullptr;
}

static void unloading_leaves_no_thread_descriptor_or_handler_behind(void **) {
    int failures = 0;
    size_t threads = 0;
    size_t descriptors = count_descriptors();
    for (int round = 0; round < 10; round++) {
        // The thread ends after the library has gone, so a destructor left behind would crash it.
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, nullptr, use_and_unload, &failures), 0);
        pthread_join(thread, nullptr);
        threads = round == 0 ? count_threads() : threads;
    }
    assert_int_equal(failures, 0);
    assert_in_range(count_threads_down_to(threads), 1, threads);
    assert_int_equal(count_descriptors(), descriptors);

    // So would a fork handler.
    pid_t child = fork();
    if (child == 0) {
        _exit(0);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unloading_leaves_no_thread_descriptor_or_handler_behind)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
