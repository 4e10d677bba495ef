// Allocating while a native queue is captured into a graph.
#include <dlfcn.h>

#include "memory/pools.h"

/// The few driver calls that capture and replay, declared here so that the test builds without CUDA.
typedef struct graph_calls {
    int (*push_context)(void *context);
    int (*begin)(void *stream, int mode);
    int (*end)(void *stream, void **graph);
    int (*instantiate)(void **executable, void *graph, unsigned long long flags);
    int (*launch)(void *executable, void *stream);
    int (*destroy_executable)(void *executable);
    int (*destroy_graph)(void *graph);
    int (*pop_context)(void **context);
} graph_calls;

constexpr int GLOBAL_CAPTURE_MODE = 0;

typedef struct capture {
    graph_calls cuda;
    void *stream, *graph, *executable;
} capture;

static graph_calls find_graph_calls() {
    const char *names[] = {
        "cuCtxPushCurrent_v2", "cuStreamBeginCapture_v2", "cuStreamEndCapture", "cuGraphInstantiateWithFlags",
        "cuGraphLaunch",       "cuGraphExecDestroy",      "cuGraphDestroy",     "cuCtxPopCurrent_v2"};
    void *functions[COUNT_OF(names)];
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    assert_non_null(driver);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_non_null(functions[i] = dlsym(driver, names[i]));
    }
    graph_calls calls;
    static_assert(sizeof calls == sizeof functions, "one name for each call");
    memcpy(&calls, functions, sizeof calls);
    return calls;
}

static void end_capture(capture *recording) {
    if (subject.is_mock) {
        mock_set_capturing(recording->stream, false);
    } else {
        assert_int_equal(recording->cuda.end(recording->stream, &recording->graph), 0);
        assert_int_equal(recording->cuda.instantiate(&recording->executable, recording->graph, 0), 0);
    }
}

static void discard_capture(void *context) {
    capture *recording = context;
    if (subject.is_mock) {
        end_capture(recording);
    } else if (recording->executable == nullptr) {
        recording->cuda.end(recording->stream, &recording->graph);
        recording->cuda.pop_context(&context);
    } else {
        recording->cuda.destroy_executable(recording->executable);
        recording->cuda.destroy_graph(recording->graph);
        recording->cuda.pop_context(&context);
    }
}

static bool can_capture() {
    return is_backend("cuda") || is_backend("discrete");
}

static capture *begin_capture() {
    require(can_capture());
    capture *recording = scratch(sizeof *recording);
    ok(yard_queue_native(subject.queue, &recording->stream));
    if (subject.is_mock) {
        mock_set_capturing(recording->stream, true);
    } else {
        void *context = nullptr;
        ok(yard_device_native(subject.device, &context));
        recording->cuda = find_graph_calls();
        assert_int_equal(recording->cuda.push_context(context), 0);
        assert_int_equal(recording->cuda.begin(recording->stream, GLOBAL_CAPTURE_MODE), 0);
    }
    at_end(discard_capture, recording);
    return recording;
}

/// The mock drops captured work, so only a real replay has a result to check.
static void replay(const capture *recording, yard_span result) {
    if (!subject.is_mock) {
        assert_int_equal(recording->cuda.launch(recording->executable, recording->stream), 0);
        finish(subject.queue);
        expect_filled(result, 1);
    }
}

static bool overlap(yard_span a, yard_span b) {
    return (char *)a.pointer < (char *)b.pointer + b.size && (char *)b.pointer < (char *)a.pointer + a.size;
}

static void check_graph_memory_stays_reserved(size_t size) {
    yard_pool *pool = new_pool((yard_pool_options){.stable = true});
    yard_span result = place(YARD_MEMORY_DEVICE, size);
    yard_queue *other = new_queue(subject.device);
    yard_pool *ordinary_pool = default_pool(YARD_MEMORY_DEVICE);
    ok(yard_free(subject.queue, take_filled(ordinary_pool, subject.queue, size, 0)));
    yard_span older = take_filled(ordinary_pool, subject.queue, size, 0);

    capture *recording = begin_capture();
    ok(yard_free(subject.queue, older));
    yard_span temporary = take_filled(pool, subject.queue, size, 1);
    ok(yard_copy(subject.queue, result, temporary, nullptr));
    ok(yard_free(subject.queue, temporary));
    // Another queue's allocation must not query or wait for the captured one.
    yard_span bystander = take(ordinary_pool, other, size);
    end_capture(recording);

    finish(subject.queue);
    queue_fill(other, bystander, 2);
    ok(yard_pool_trim(ordinary_pool, 0));
    yard_span later = take_filled(ordinary_pool, subject.queue, size, 3);
    finish(other);
    assert_false(overlap(temporary, later) || overlap(temporary, bystander));
    replay(recording, result);
    expect_filled(bystander, 2);
    expect_filled(later, 3);
}

CASE(small_block_of_a_captured_graph_stays_reserved) {
    check_graph_memory_stays_reserved(KIB);
}

CASE(large_block_of_a_captured_graph_stays_reserved) {
    check_graph_memory_stays_reserved(20 * MIB);
}

CASE(capture_reuses_its_own_temporaries) {
    yard_pool *pool = new_pool((yard_pool_options){.stable = true});
    capture *recording = begin_capture();
    for (size_t round = 0; round < 50; round++) {
        ok(yard_free(subject.queue, take_filled(pool, subject.queue, 10 * MIB, 1)));
    }
    end_capture(recording);
    assert_in_range(measure(pool).held, 10 * MIB, 40 * MIB);
}

CASE(only_a_stable_pool_serves_a_capture) {
    capture *recording = begin_capture();
    yard_span span;
    refused(yard_alloc(subject.queue, YARD_MEMORY_DEVICE, KIB, &span), YARD_INVALID_ARGUMENT, "stable");
    refused(yard_queue_wait(subject.queue), YARD_INVALID_ARGUMENT, "capturing");
    end_capture(recording);
    ok(yard_alloc(subject.queue, YARD_MEMORY_DEVICE, KIB, &span));
}

CASE(graph_never_gets_staging_memory) {
    yard_span target = place(YARD_MEMORY_DEVICE, 2 * KIB);
    require(can_capture());
    void *stream = nullptr;
    yard_queue *tracked = nullptr;
    ok(yard_queue_native(subject.queue, &stream));
    ok(yard_queue_adopt(subject.device, stream, YARD_ADOPT_CALLER_TRACKS_CAPTURE, &tracked));
    capture *recording = begin_capture();
    // No driver fills with so long a pattern, which therefore goes through a tile of pinned memory.
    refused(yard_fill(tracked, target, pattern(target.size, 1), target.size, nullptr), YARD_INVALID_ARGUMENT,
            "capturing");
    end_capture(recording);
}

CASE(call_that_must_wait_for_a_capturing_queue_is_refused) {
    require(can_capture());
    yard_span imported, seen = place(YARD_MEMORY_ORDINARY, KIB);
    yard_external memory = {.source = YARD_SOURCE_HOST, .pointer = scratch(KIB), .size = KIB};
    ok(yard_import(subject.device, &memory, &imported));
    yard_span ones = take_filled(default_pool(YARD_MEMORY_DEVICE), subject.queue, KIB, 1);
    gate *closed = gate_close(subject.queue);
    ok(yard_copy(subject.queue, imported, ones, nullptr));

    capture *recording = begin_capture();
    yard_mapping mapping;
    refused(yard_copy_now(subject.device, seen, imported), YARD_INVALID_ARGUMENT, "capturing");
    refused(yard_map(imported, YARD_READ, &mapping), YARD_INVALID_ARGUMENT, "capturing");
    refused(yard_free(nullptr, imported), YARD_INVALID_ARGUMENT, "capturing");
    gate_open(closed);
    end_capture(recording);
    expect_filled(imported, 1);
    ok(yard_free(nullptr, imported));
}

CASE(program_is_not_destroyed_under_a_capturing_queue) {
    require(is_backend("discrete"));
    yard_program *program = nullptr;
    yard_span table;
    ok(yard_program_load(subject.device, MOCK_IMAGE, sizeof MOCK_IMAGE, nullptr, &program));
    ok(yard_program_global(program, "table", &table));
    gate *closed = gate_close(subject.queue);
    queue_fill(subject.queue, table, 1);

    capture *recording = begin_capture();
    refused(yard_program_destroy(program), YARD_INVALID_ARGUMENT, "capturing");
    gate_open(closed);
    end_capture(recording);
    finish(subject.queue);
    expect_filled(table, 1);
    ok(yard_program_destroy(program));
}
