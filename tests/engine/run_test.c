// Runs: the caller's memory, concurrency, and arenas that graphs share.
#include <pthread.h>

#include "engine/kit.h"

constexpr int SIZE = 4 * ROW;

/// Two inputs, each copied to an output.
typedef struct pair {
    yard_graph *graph;
    yard_id inputs[2], outputs[2];
} pair;

static pair compile_pair(yard_graph_options options) {
    yard_context *context = new_context(new_registry(), subject.device);
    pair net = {.graph = new_graph()};
    for (size_t i = 0; i < 2; i++) {
        net.inputs[i] = add_input(net.graph, i == 0 ? "first in" : "second in", 4);
        net.outputs[i] = add_output(net.graph, i == 0 ? "first out" : "second out", 4);
        add_copy(net.graph, context, net.inputs[i], net.outputs[i]);
    }
    ok(yard_graph_compile(net.graph, &options));
    return net;
}

static void release_run(void *run) {
    assert_ok(yard_run_release(run));
}

static yard_run *new_run(yard_graph *graph) {
    yard_run *run = nullptr;
    ok(yard_run_acquire(graph, 0, &run));
    at_end(release_run, run);
    return run;
}

static void submit_and_wait(yard_run *run) {
    ok(yard_run_submit(run));
    ok(yard_run_wait(run));
}

CASE(input_and_output_sources_are_set_apart_and_one_run_mixes_imports_with_ordinary_memory) {
    require(imports(YARD_SOURCE_HOST));
    pair net = compile_pair((yard_graph_options){.input_sources = YARD_SOURCE_HOST});
    unsigned char *ahead = aligned_pattern(SIZE, 1), *ordinary = aligned_pattern(SIZE, 2),
                  *results = scratch(2 * SIZE);
    yard_binding *binding =
        new_binding(net.graph, net.inputs[0], (yard_external){YARD_SOURCE_HOST, ahead, .size = SIZE});
    yard_run *run = new_run(net.graph);
    ok(yard_run_attach(run, binding));
    ok(yard_run_bind(run, net.inputs[1], ordinary, SIZE));
    ok(yard_run_bind(run, net.outputs[0], results, SIZE));
    refused(yard_run_submit(run), YARD_INVALID_ARGUMENT, "\"second out\" is not bound");
    ok(yard_run_bind(run, net.outputs[1], results + SIZE, SIZE));
    for (unsigned char round = 0; round < 2; round++) {
        ahead[0] = ordinary[0] = round;
        submit_and_wait(run);
        assert_memory_equal(results, ahead, SIZE);
        assert_memory_equal(results + SIZE, ordinary, SIZE);
    }
    end_if_disturbed();
    assert_true(yard_run_copy_reason(run, net.inputs[0]) == nullptr &&
                yard_run_copy_reason(run, net.inputs[1]) == nullptr);
    assert_mentions(yard_run_copy_reason(run, net.outputs[0]), "no sources");
    assert_int_equal(yard_run_bytes_copied(run), 2 * SIZE);
}

CASE(a_preferred_import_copies_what_it_cannot_import_and_says_which) {
    require(imports(YARD_SOURCE_NATIVE));
    pair net = compile_pair(
        (yard_graph_options){.input_sources = YARD_SOURCE_NATIVE, .output_sources = YARD_SOURCE_NATIVE});
    yard_span native_in = place(YARD_MEMORY_DEVICE, SIZE), native_out = place(YARD_MEMORY_DEVICE, SIZE);
    unsigned char *first = pattern(SIZE, 1), *second = pattern(SIZE, 2), *result = scratch(SIZE);
    put_bytes(native_in, first);
    yard_external in, out,
        file = {YARD_SOURCE_DESCRIPTOR, .descriptor = new_descriptor(second, SIZE), .size = SIZE};
    ok(yard_export(native_in, YARD_SOURCE_NATIVE, &in));
    ok(yard_export(native_out, YARD_SOURCE_NATIVE, &out));
    yard_binding *bindings[] = {new_binding(net.graph, net.inputs[0], in),
                                new_binding(net.graph, net.inputs[1], file),
                                new_binding(net.graph, net.outputs[1], out)};
    yard_run *run = new_run(net.graph);
    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        ok(yard_run_attach(run, bindings[i]));
    }
    ok(yard_run_bind(run, net.outputs[0], result, SIZE));
    submit_and_wait(run);
    assert_memory_equal(result, first, SIZE);
    expect_bytes(native_out, second);
    end_if_disturbed();
    assert_true(yard_run_copy_reason(run, net.inputs[0]) == nullptr &&
                yard_run_copy_reason(run, net.outputs[1]) == nullptr);
    assert_mentions(yard_run_copy_reason(run, net.inputs[1]), "source");
    assert_mentions(yard_run_copy_reason(run, net.outputs[0]), "source");
    assert_int_equal(yard_run_bytes_copied(run), 2 * SIZE);
}

CASE(a_strict_import_fails_instead_and_never_releases_the_memory) {
    require(imports(YARD_SOURCE_NATIVE));
    pair net = compile_pair((yard_graph_options){.input_sources = YARD_SOURCE_NATIVE, .strict_import = true});
    size_t released = 0;
    yard_external host = {YARD_SOURCE_HOST, scratch(SIZE), .size = SIZE, .release = count_release,
                          .context = &released};
    yard_binding *binding = nullptr;
    refused(yard_binding_create(net.graph, net.inputs[0], &host, &binding), YARD_UNSUPPORTED, "\"first in\"");
    ok(yard_binding_create(net.graph, net.outputs[0], &host, &binding));
    assert_int_equal(released, 0);
    yard_binding_destroy(binding);
    assert_int_equal(released, 1);
}

CASE(short_foreign_and_overlapping_memory_is_refused) {
    pair net = compile_pair((yard_graph_options){}), other = compile_pair((yard_graph_options){});
    unsigned char *bytes = scratch(3 * SIZE);
    yard_binding *foreign =
        new_binding(other.graph, other.inputs[0], (yard_external){YARD_SOURCE_HOST, bytes, .size = SIZE});
    yard_run *run = new_run(net.graph);
    refused(yard_run_bind(run, net.inputs[0], bytes, SIZE - 1), YARD_OUT_OF_RANGE, "too short");
    refused(yard_run_bind(run, net.inputs[0], nullptr, SIZE), YARD_INVALID_ARGUMENT, "NULL");
    refused(yard_run_attach(run, foreign), YARD_INVALID_ARGUMENT, "another graph");
    for (size_t i = 0; i < 2; i++) {
        ok(yard_run_bind(run, net.inputs[i], bytes, SIZE));
        ok(yard_run_bind(run, net.outputs[i], bytes + SIZE + i * (SIZE - 1), SIZE));
    }
    refused(yard_run_submit(run), YARD_INVALID_ARGUMENT, "\"first out\" overlaps that of \"second out\"");
}

CASE(one_overlap_is_found_among_many_inputs_and_outputs) {
    enum {
        PAIRS = 60,
        STRIDE = 7 ///< Shares no factor with PAIRS, so that it shuffles the addresses.
    };
    yard_context *context = new_context(new_registry(), subject.device);
    yard_graph *graph = new_graph();
    yard_id wide = add_input(graph, "wide", 4), inputs[PAIRS], outputs[PAIRS];
    for (size_t i = 0; i < PAIRS; i++) {
        inputs[i] = add_input(graph, nullptr, 1);
        outputs[i] = add_copy(graph, context, inputs[i], add_output(graph, i == 0 ? "stray" : nullptr, 1));
    }
    ok(yard_graph_compile(graph, nullptr));
    unsigned char *bytes = scratch((size_t)(PAIRS + 4) * ROW);
    yard_run *run = new_run(graph);
    ok(yard_run_bind(run, wide, bytes, SIZE));
    for (size_t i = 0; i < PAIRS; i++) {
        ok(yard_run_bind(run, inputs[i], bytes + ROW, ROW));
        ok(yard_run_bind(run, outputs[i], bytes + (4 + i * STRIDE % PAIRS) * ROW, ROW));
    }
    ok(yard_run_submit(run));
    ok(yard_run_wait(run));
    ok(yard_run_bind(run, outputs[0], bytes + SIZE - 1, ROW));
    refused(yard_run_submit(run), YARD_INVALID_ARGUMENT, "\"stray\" overlaps that of \"wide\"");
}

static yard_status launch_or_fail(const yard_step *step) {
    return *(const bool *)step->data ? yard_fail(YARD_DEVICE_ERROR, "on cue") : launch_copy(step);
}

CASE(a_failing_node_is_named_and_the_run_can_be_submitted_again) {
    yard_registry *registry = new_registry();
    yard_context *first = new_context(registry, subject.device),
                 *second = new_context(registry, subject.device);
    yard_graph *graph = new_graph();
    bool fails = true;
    yard_id x = add_input(graph, "x", 4), early = add_copy(graph, first, x, add_tensor(graph, nullptr, 4));
    ok(yard_graph_add_node(graph,
                           &(yard_node){"fickle", first, YARD_IDS(x), {0}, launch_or_fail, .data = &fails}));
    yard_id y = add_copy(graph, second, early, add_output(graph, "y", 4));
    ok(yard_graph_compile(graph, nullptr));
    unsigned char *bytes = pattern(SIZE, 1), *result = scratch(SIZE);
    yard_run *run = new_run(graph);
    ok(yard_run_bind(run, x, bytes, SIZE));
    ok(yard_run_bind(run, y, result, SIZE));
    refused(yard_run_submit(run), YARD_DEVICE_ERROR, "node \"fickle\": on cue");
    fails = false;
    submit_and_wait(run);
    assert_memory_equal(result, bytes, SIZE);
}

/// Copies by way of the scratch memory.
static yard_status launch_through_scratch(const yard_step *step) {
    YARD_TRY(yard_copy(step->queue, step->scratch, step->inputs[0].span, nullptr));
    return yard_copy(step->queue, step->outputs[0].span,
                     yard_span_slice(step->scratch, 0, step->outputs[0].span.size), nullptr);
}

/// Its input is tensor 1 and its output tensor 2.
static yard_graph *new_model(yard_context *first, yard_context *second, size_t rows,
                             yard_graph_options options) {
    yard_graph *graph = new_graph();
    yard_id x = add_input(graph, "x", rows), y = add_output(graph, "y", rows),
            middle = add_tensor(graph, nullptr, rows);
    add_copy(graph, first, x, middle);
    yard_node node = {
        nullptr, second, YARD_IDS(middle), YARD_IDS(y), launch_through_scratch, .scratch_size = MIB};
    ok(yard_graph_add_node(graph, &node));
    ok(yard_graph_compile(graph, &options));
    return graph;
}

static uint64_t live_bytes() {
    yard_pool *pool = nullptr;
    yard_pool_statistics statistics = {};
    ok(yard_device_pool(subject.device, YARD_MEMORY_DEVICE, &pool));
    ok(yard_pool_measure(pool, &statistics));
    return statistics.live;
}

/// As reported to ONNX Runtime: several models should not each hold on to their own memory.
CASE(models_in_one_arena_hold_only_what_the_largest_needs) {
    yard_context *context = new_context(new_registry(), subject.device);
    yard_arena *arena = new_arena(nullptr, 0);
    size_t rows[] = {8, 64, 16};
    yard_graph *models[3];
    for (size_t i = 0; i < 3; i++) {
        models[i] = new_model(context, context, rows[i], (yard_graph_options){.arena = arena});
    }
    assert_int_equal(live_bytes(), 0);
    ok(yard_arena_add_backings(arena, 1));
    for (size_t i = 0; i < 3; i++) {
        const unsigned char *bytes = pattern(rows[i] * ROW, i);
        assert_memory_equal(run_once(models[i], 1, bytes, rows[i] * ROW, 2, rows[i]), bytes, rows[i] * ROW);
    }
    assert_int_equal(live_bytes(), planned_size(models[1]));
    ok(yard_arena_remove_backings(arena, 1));
    assert_int_equal(live_bytes(), 0);
}

typedef struct client {
    pthread_t thread;
    yard_graph *graph;
    unsigned char *input, *output;
    size_t right_answers;
} client;

constexpr int CLIENTS = 8;
constexpr int REQUESTS = 6;

static yard_status request(const client *self) {
    yard_run *run = nullptr;
    YARD_TRY(yard_run_acquire(self->graph, YARD_FOREVER, &run));
    bool submitted = yard_run_bind(run, 1, self->input, SIZE) == YARD_OK &&
                     yard_run_bind(run, 2, self->output, SIZE) == YARD_OK && yard_run_submit(run) == YARD_OK;
    YARD_TRY(yard_run_release(run));
    return submitted ? YARD_OK : YARD_CANCELLED;
}

static void *make_requests(void *context) {
    client *self = context;
    for (size_t i = 0; i < REQUESTS; i++) {
        self->input[i]++;
        self->right_answers += request(self) == YARD_OK && memcmp(self->input, self->output, SIZE) == 0;
    }
    return nullptr;
}

static void serve_clients(yard_graph *graph) {
    client clients[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++) {
        clients[i] =
            (client){.graph = graph, .input = aligned_pattern(SIZE, i), .output = aligned_pattern(SIZE, 0)};
    }
    for (size_t i = 0; i < CLIENTS; i++) {
        assert_int_equal(pthread_create(&clients[i].thread, nullptr, make_requests, &clients[i]), 0);
    }
    size_t right_answers = 0;
    for (size_t i = 0; i < CLIENTS; i++) {
        pthread_join(clients[i].thread, nullptr);
        right_answers += clients[i].right_answers;
    }
    assert_int_equal(right_answers, CLIENTS * REQUESTS);
}

/// As reported to Arm NN: one model should run on several threads.
CASE(one_model_serves_eight_threads_from_three_backings) {
    yard_registry *registry = new_registry();
    yard_context *cpu = new_context(registry, find_device("cpu")),
                 *device = new_context(registry, subject.device);
    serve_clients(
        new_model(cpu, device, 4, (yard_graph_options){.runs = 3, .output_sources = YARD_SOURCE_HOST}));
}

CASE(three_runs_share_one_scratch_backing_and_one_queue) {
    yard_registry *registry = new_registry();
    yard_context *given = nullptr, *own = new_context(registry, subject.device);
    ok(yard_context_create(registry, subject.device, &(yard_context_options){.queue = subject.queue},
                           &given));
    yard_arena *arena = new_arena(nullptr, 0);
    yard_graph *graph = new_model(given, own, 4, (yard_graph_options){.runs = 3, .scratch_arena = arena});
    ok(yard_arena_add_backings(arena, 1));
    assert_int_equal(live_bytes(), MIB + 3 * 2 * SIZE);
    finish(subject.queue);
    serve_clients(graph);
}

CASE(a_custom_allocator_gives_all_of_a_graphs_memory) {
    require(imports(YARD_SOURCE_HOST));
    ledger *record = scratch(sizeof *record);
    yard_allocator allocator = ledger_allocator(record);
    yard_context *context = nullptr;
    ok(yard_context_create(new_registry(), subject.device, &(yard_context_options){.allocator = &allocator},
                           &context));
    yard_graph *graph = new_model(context, context, 4, (yard_graph_options){.runs = 2});
    const unsigned char *bytes = pattern(SIZE, 1);
    assert_memory_equal(run_once(graph, 1, bytes, SIZE, 2, 4), bytes, SIZE);
    end_if_disturbed();
    assert_true(record->allocations == 2 && record->sizes[0] == planned_size(graph) && live_bytes() == 0);
}

CASE(read_only_memory_can_be_an_input_but_no_output) {
    pair net = compile_pair(
        (yard_graph_options){.input_sources = YARD_SOURCE_HOST, .output_sources = YARD_SOURCE_HOST});
    yard_external memory = {YARD_SOURCE_HOST, aligned_pattern(SIZE, 1), .read_only = true, .size = SIZE};
    yard_binding *binding = nullptr;
    refused(yard_binding_create(net.graph, net.outputs[0], &memory, &binding), YARD_INVALID_ARGUMENT,
            "read-only");
    ok(yard_binding_create(net.graph, net.inputs[0], &memory, &binding));
    yard_binding_destroy(binding);
}
