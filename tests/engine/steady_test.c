// A run after the first takes nothing from malloc or from a driver.
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "engine/kit.h"

static atomic_bool is_counting;
static atomic_size_t all_calls, library_calls;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define CAN_COUNT false // The sanitizer has replaced malloc already.
#else
#define CAN_COUNT true

/// What a driver allocates for itself is not ours to prevent, so calls are told apart by their origin.
static void count(const void *caller) {
    Dl_info place;
    if (is_counting) {
        all_calls++;
        const char *file = dladdr(caller, &place) != 0 ? place.dli_fname : "";
        library_calls +=
            strstr(file, "/libmemyard.") != nullptr || strstr(file, "/memyard/backends/") != nullptr;
    }
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t items, size_t size);
void *__libc_realloc(void *pointer, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

YARD_API void *malloc(size_t size) {
    count(__builtin_return_address(0));
    return __libc_malloc(size);
}

YARD_API void *calloc(size_t items, size_t size) {
    count(__builtin_return_address(0));
    return __libc_calloc(items, size);
}

YARD_API void *realloc(void *pointer, size_t size) {
    count(__builtin_return_address(0));
    return __libc_realloc(pointer, size);
}

YARD_API void *aligned_alloc(size_t alignment, size_t size) {
    count(__builtin_return_address(0));
    return __libc_memalign(alignment, size);
}

YARD_API int posix_memalign(void **out, size_t alignment, size_t size) {
    count(__builtin_return_address(0));
    *out = __libc_memalign(alignment, size);
    return *out == nullptr;
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
#endif

static uint64_t driver_calls() {
    yard_device *devices[] = {subject.device, find_device("cpu")};
    uint64_t calls = subject.is_mock ? mock_calls(MOCK_ALLOCATE) + mock_calls(MOCK_IMPORT) : 0;
    for (size_t i = 0; i < 4; i++) {
        yard_pool *pool = nullptr;
        yard_pool_statistics statistics = {};
        ok(yard_device_pool(devices[i / 2], i % 2 == 0 ? YARD_MEMORY_DEVICE : YARD_MEMORY_HOST, &pool));
        ok(yard_pool_measure(pool, &statistics));
        calls += statistics.driver_calls;
    }
    return calls;
}

static void check_steady_state(yard_graph_options options) {
    require(CAN_COUNT);
    yard_registry *registry = new_registry();
    yard_context *contexts[] = {new_context(registry, subject.device),
                                new_context(registry, find_device("cpu")),
                                new_context(registry, subject.device)};
    yard_graph *graph = new_graph();
    yard_id x = add_input(graph, "x", 4), y = add_output(graph, "y", 4), last = x;
    for (size_t i = 0; i < 7; i++) {
        last = add_copy(graph, contexts[i % 3], last, i < 6 ? add_tensor(graph, nullptr, 4) : y);
    }
    is_counting = true;
    ok(yard_graph_compile(graph, &options));
    is_counting = false;
    assert_true(library_calls > 0);

    unsigned char *input = aligned_pattern(4 * ROW, 1), *output = aligned_pattern(4 * ROW, 2);
    yard_binding *binding = nullptr;
    ok(yard_binding_create(graph, x, &(yard_external){YARD_SOURCE_HOST, input, .size = 4 * ROW}, &binding));
    uint64_t after_first = 0;
    for (unsigned char round = 0; round < 50; round++) {
        yard_run *run = nullptr;
        input[0] = round;
        is_counting = round > 0;
        ok(yard_run_acquire(graph, YARD_FOREVER, &run));
        ok(yard_run_attach(run, binding));
        ok(yard_run_bind(run, y, output, 4 * ROW));
        ok(yard_run_submit(run));
        ok(yard_run_release(run));
        is_counting = false;
        assert_memory_equal(output, input, 4 * ROW);
        if (round == 0) {
            after_first = driver_calls();
            all_calls = library_calls = 0;
        }
    }
    yard_binding_destroy(binding);
    assert_int_equal(driver_calls(), after_first);
    assert_int_equal(is_backend("cpu") ? all_calls : library_calls, 0);
}

CASE(a_run_after_the_first_allocates_nothing_with_shared_edges) {
    check_steady_state((yard_graph_options){.input_sources = YARD_SOURCE_HOST});
}

CASE(a_run_after_the_first_allocates_nothing_with_copied_edges) {
    check_steady_state((yard_graph_options){.copy_all = true});
}
