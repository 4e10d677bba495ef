// Random graphs give the same bytes however they are placed.
//
// A node stages its inputs in pinned memory, mixes them in a host function and copies the results out, all in
// queue order, so it runs on any device. It first spoils whatever it may write, which shows a wrong overlap.
#include <stdio.h>

#include "engine/kit.h"

constexpr int OPERATIONS = 24;
constexpr int MOST_TENSORS = 4 * OPERATIONS;
constexpr int MOST_OPERANDS = 5;
constexpr int MOST_WORDS = 1024;
constexpr int MOST_CONTEXTS = 6;
constexpr int STAGE_SIZE = (MOST_OPERANDS + 1) * MOST_WORDS * 4; ///< The last part stays spoilt.

typedef struct mixer {
    size_t input_count, output_count;
    size_t words[MOST_OPERANDS];
    bool in_place, needs_dense;
    yard_span stage;
} mixer;

/// A graph, with the right answer for each tensor.
typedef struct sample {
    uint64_t seed;
    yard_graph *graph;
    yard_context **contexts;
    size_t context_count;
    yard_id count;
    yard_shape shapes[MOST_TENSORS];
    uint32_t words[MOST_TENSORS][MOST_WORDS];
    bool is_input[MOST_TENSORS], is_output[MOST_TENSORS];
    mixer mixers[OPERATIONS];
    size_t mixer_count;
} sample;

static size_t pick(sample *net, size_t bound) {
    return (size_t)random_below(&net->seed, bound);
}

static size_t words_of(yard_shape shape) {
    return shape.extents[0] * shape.extents[1];
}

/// `operands` are the inputs, then the outputs.
static void mix(const mixer *node, uint32_t *const *operands) {
    for (size_t output = node->input_count; output < node->input_count + node->output_count; output++) {
        for (size_t i = 0; i < node->words[output]; i++) {
            uint64_t state = output + i;
            for (size_t input = 0; input < node->input_count; input++) {
                for (size_t j = i % node->words[input]; j < node->words[input]; j += node->words[output]) {
                    state = state * 1000003 + operands[input][j];
                }
            }
            operands[output][i] = (uint32_t)random_next(&state);
        }
    }
}

static yard_status mix_staged(void *context) {
    const mixer *node = context;
    uint32_t *operands[MOST_OPERANDS];
    for (size_t i = 0; i < MOST_OPERANDS; i++) {
        operands[i] = (uint32_t *)node->stage.pointer + i * MOST_WORDS;
    }
    mix(node, operands);
    return YARD_OK;
}

static yard_status stage(const yard_step *step, size_t part, yard_operand operand, bool is_write) {
    const mixer *node = step->data;
    const yard_layout *layout = operand.layout;
    yard_layout dense = {layout->shape, .strides = {layout->shape.extents[1] * 4, 4}};
    if (operand.span.offset % yard_device_describe(yard_queue_device(step->queue))->alignment != 0) {
        return yard_fail(YARD_INVALID_ARGUMENT, "an operand is misaligned");
    }
    operand.layout = node->needs_dense ? &dense : layout;
    yard_operand staged = {yard_span_slice(node->stage, part * MOST_WORDS * 4, MOST_WORDS * 4), &dense};
    return copy_operand(step->queue, is_write ? operand : staged, is_write ? staged : operand);
}

static yard_status launch_mixer(const yard_step *step) {
    mixer *node = step->data;
    if (node->in_place) {
        YARD_TRY(stage(step, 0, step->inputs[0], false));
    }
    for (size_t i = 0; i < step->output_count; i++) {
        YARD_TRY(stage(step, MOST_OPERANDS, step->outputs[i], true));
    }
    if (step->scratch.size > 0) {
        YARD_TRY(yard_fill(step->queue, step->scratch, "!", 1, nullptr));
    }
    for (size_t i = node->in_place; i < step->input_count; i++) {
        YARD_TRY(stage(step, i, step->inputs[i], false));
    }
    YARD_TRY(yard_queue_call(step->queue, mix_staged, node));
    for (size_t i = 0; i < step->output_count; i++) {
        YARD_TRY(stage(step, step->input_count + i, step->outputs[i], true));
    }
    return YARD_OK;
}

static yard_shape any_shape(sample *net) {
    static const size_t widths[] = {3, 16, 32, 32, 64};
    size_t rows = 2 << pick(net, 2);
    return YARD_SHAPE(YARD_U32, rows, widths[pick(net, COUNT_OF(widths))]);
}

static yard_id declare(sample *net, yard_shape shape) {
    yard_id id = ++net->count, given = 0;
    net->shapes[id] = shape;
    net->is_output[id] = pick(net, 5) == 0;
    ok((net->is_output[id] ? yard_graph_add_output : yard_graph_add_tensor)(net->graph, nullptr, shape,
                                                                            &given));
    return id;
}

static void add_source(sample *net, bool is_input) {
    yard_id id = ++net->count, given = 0;
    net->shapes[id] = any_shape(net);
    net->is_input[id] = is_input;
    for (size_t i = 0; i < words_of(net->shapes[id]); i++) {
        net->words[id][i] = (uint32_t)random_next(&net->seed);
    }
    ok(is_input ? yard_graph_add_input(net->graph, nullptr, net->shapes[id], &given)
                : yard_graph_add_constant(net->graph, nullptr, net->shapes[id], net->words[id], &given));
}

/// Mostly a recent one, so that tensors die.
static yard_id any_tensor(sample *net) {
    return net->count - (yard_id)pick(net, pick(net, 5) == 0 ? net->count : 3);
}

/// Mostly the same one, so that chains form.
static yard_context *any_context(sample *net) {
    return net->contexts[pick(net, 2) == 0 ? 0 : pick(net, net->context_count)];
}

/// `shape` is that of the first output, or null for any.
static yard_id add_mixer(sample *net, const yard_shape *shape) {
    mixer *node = &net->mixers[net->mixer_count++];
    yard_context *context = any_context(net);
    bool strided = pick(net, 3) > 0;
    *node = (mixer){.needs_dense = !strided && yard_context_factory(context, 0)->row_padding == 0};
    node->input_count = 1 + pick(net, 2) * (1 + pick(net, 2));
    node->output_count = 1 + (pick(net, 4) == 0);
    node->in_place = pick(net, 3) > 0;
    node->stage = place_on(yard_context_device(context), YARD_MEMORY_HOST, STAGE_SIZE);
    memset(node->stage.pointer, '?', STAGE_SIZE);

    yard_id ids[MOST_OPERANDS] = {};
    uint32_t *operands[MOST_OPERANDS];
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        if (i < node->input_count) {
            ids[i] = any_tensor(net);
        } else if (shape != nullptr && i == node->input_count) {
            ids[i] = declare(net, *shape);
        } else {
            ids[i] = declare(net, pick(net, 3) > 0 ? net->shapes[ids[0]] : any_shape(net));
        }
        node->words[i] = words_of(net->shapes[ids[i]]);
        operands[i] = net->words[ids[i]];
    }
    mix(node, operands);
    yard_id overwritable[] = {ids[0], ids[0]};
    ok(yard_graph_add_node(net->graph, &(yard_node){nullptr,
                                                    context,
                                                    {ids, node->input_count},
                                                    {ids + node->input_count, node->output_count},
                                                    launch_mixer,
                                                    node,
                                                    {overwritable, node->in_place ? node->output_count : 0},
                                                    strided,
                                                    .scratch_size = pick(net, 4) == 0 ? 700 : 0}));
    return ids[node->input_count];
}

/// Copies the right answers between a part and its window on a whole.
static void copy_window(sample *net, yard_id whole, const size_t *origin, yard_id part, bool to_whole) {
    size_t width = net->shapes[part].extents[1];
    for (size_t row = 0; row < net->shapes[part].extents[0]; row++) {
        uint32_t *outer = &net->words[whole][(origin[0] + row) * net->shapes[whole].extents[1] + origin[1]];
        uint32_t *inner = &net->words[part][row * width];
        memcpy(to_whole ? outer : inner, to_whole ? inner : outer, width * 4);
    }
}

static void add_concat(sample *net) {
    yard_id first = any_tensor(net);
    yard_shape shape = net->shapes[first];
    size_t axis = pick(net, 2), origin[2] = {};
    if (2 * words_of(shape) > MOST_WORDS) {
        return;
    }
    yard_id second = pick(net, 8) == 0 ? first : add_mixer(net, &shape);
    shape.extents[axis] *= 2;
    yard_id whole = declare(net, shape);
    copy_window(net, whole, origin, first, true);
    origin[axis] = shape.extents[axis] / 2;
    copy_window(net, whole, origin, second, true);
    ok(yard_graph_add_concat(net->graph, any_context(net), YARD_IDS(first, second), axis, whole));
}

static void add_split(sample *net) {
    yard_id whole = any_tensor(net), parts[2];
    yard_shape shape = net->shapes[whole];
    size_t axis = pick(net, 2), origin[2] = {0}, length = shape.extents[axis];
    for (size_t i = 0; length > 1 && i < 2; i++) {
        origin[axis] = i * (length / 2);
        shape.extents[axis] = i == 0 ? length / 2 : length - length / 2;
        parts[i] = declare(net, shape);
        copy_window(net, whole, origin, parts[i], false);
    }
    if (length > 1) {
        ok(yard_graph_add_split(net->graph, whole, axis, (yard_ids){parts, 2}));
    }
}

static void add_view(sample *net) {
    yard_id whole = any_tensor(net);
    yard_shape shape = net->shapes[whole];
    size_t origin[2];
    for (size_t axis = 0; axis < 2; axis++) {
        origin[axis] = pick(net, 2) == 0 ? 0 : pick(net, shape.extents[axis]);
        shape.extents[axis] -= origin[axis];
    }
    yard_id view = declare(net, shape);
    copy_window(net, whole, origin, view, false);
    ok(yard_graph_add_view(net->graph, whole, origin, view));
}

static void generate(sample *net) {
    ok(yard_graph_create(&net->graph));
    add_source(net, true);
    add_source(net, false);
    add_source(net, true);
    for (size_t i = 0; i < OPERATIONS; i++) {
        size_t kind = i == 0 ? 9 : pick(net, 10);
        if (kind < 2) {
            add_concat(net);
        } else if (kind == 2) {
            add_split(net);
        } else if (kind == 3) {
            add_view(net);
        } else {
            add_mixer(net, nullptr);
        }
    }
}

/// What the graphs came to exercise.
typedef struct coverage {
    size_t in_place, joined, routes[3];
} coverage;

static void count_decisions(const sample *net, coverage *seen) {
    size_t count = 0;
    const yard_edge *edges = yard_graph_edges(net->graph, &count);
    for (size_t i = 0; i < count; i++) {
        seen->routes[edges[i].route]++;
        seen->joined += strstr(edges[i].reason, "straight into the concatenation") != nullptr;
    }
    for (yard_id id = 1; id <= net->count; id++) {
        seen->in_place += decision_of(net->graph, id).storage == YARD_STORAGE_IN_PLACE;
    }
}

static void check_run(sample *net, unsigned char *room, size_t seed) {
    yard_run *run = nullptr;
    ok(yard_run_acquire(net->graph, 0, &run));
    unsigned char *memory[MOST_TENSORS];
    for (yard_id id = 1; id <= net->count; id++) {
        // Some are misaligned, so that their import falls back on a copy.
        memory[id] = room + id * 2 * sizeof net->words[id] + (pick(net, 4) == 0);
        memcpy(memory[id], net->words[net->is_input[id] ? id : 0], sizeof net->words[id]);
        if (net->is_input[id] || net->is_output[id]) {
            ok(yard_run_bind(run, id, memory[id], 4 * words_of(net->shapes[id])));
        }
    }
    ok(yard_run_submit(run));
    ok(yard_run_release(run));
    for (yard_id id = 1; id <= net->count; id++) {
        if ((net->is_input[id] || net->is_output[id]) &&
            memcmp(memory[id], net->words[id], 4 * words_of(net->shapes[id])) != 0) {
            fail_msg("seed %zu: tensor %u is wrong", seed, id);
        }
    }
}

static void destroy_graph_of(void *context) {
    sample *net = context;
    yard_graph_destroy(net->graph);
    net->graph = nullptr;
}

static void check_graphs(yard_context **contexts, size_t context_count, coverage *seen) {
    size_t graphs = 12 * suite_seed_count();
    sample *net = scratch(sizeof *net);
    at_end(destroy_graph_of, net);
    unsigned char *room = aligned_pattern(2 * sizeof net->words, 0);
    yard_planner no_reuse = {.strategy = "no-reuse"};
    // The search would take most of the time, and it is reuse of any kind that matters here.
    yard_planner quick = {.strategy = "greedy"};
    mock_set_delay(20);
    for (size_t i = 0; i < 2 * graphs; i++) {
        size_t seed = i / 2;
        memset(net, 0, sizeof *net);
        net->seed = seed * MOST_CONTEXTS + context_count;
        net->contexts = contexts;
        net->context_count = context_count;
        generate(net);
        yard_graph_options naive = {.copy_all = true, .planning = {&no_reuse, .planner_count = 1}};
        yard_graph_options tuned = {.input_sources = seed % 2 == 0 ? YARD_SOURCE_HOST : 0,
                                    .output_sources = seed % 3 == 0 ? YARD_SOURCE_HOST : 0,
                                    .no_sharing = seed % 5 == 4,
                                    .planning = {&quick, .planner_count = 1}};
        ok(yard_graph_compile(net->graph, i % 2 == 0 ? &naive : &tuned));
        check_run(net, room, seed);
        if (i % 2 == 1) {
            count_decisions(net, seen);
        }
        destroy_graph_of(net);
        for (size_t node = 0; node < net->mixer_count; node++) {
            ok(yard_free(nullptr, net->mixers[node].stage));
        }
    }
}

CASE(random_graphs_on_two_backends_and_three_queues_match_a_naive_run) {
    yard_registry *registry = new_registry();
    yard_context *contexts[] = {new_context(registry, subject.device), new_context(registry, subject.device),
                                new_context(registry, find_device(is_backend("cpu") ? "discrete" : "cpu"))};
    coverage seen = {};
    check_graphs(contexts, COUNT_OF(contexts), &seen);
    assert_true(seen.in_place > 5 && seen.joined > 5);
    assert_true(seen.routes[YARD_ROUTE_DIRECT] > 20 && seen.routes[YARD_ROUTE_COPY] > 20);
    assert_true(seen.routes[YARD_ROUTE_SHARED] > 5 || !imports(YARD_SOURCE_HOST));
}

CASE(random_graphs_on_three_backends_with_padding_and_bins_match_a_naive_run) {
    yard_registry *registry = new_registry();
    yard_device *cpu = find_device("cpu");
    yard_factory padded = {"padded",
                           cpu,
                           .import_sources = YARD_SOURCE_HOST,
                           .export_sources = YARD_SOURCE_HOST,
                           .maps = true,
                           .has_views = true,
                           .row_padding = 2,
                           .row_alignment = 32};
    yard_factory bins = {"bins", subject.device, {subject.device, .bins = true}, .maps = true};
    yard_context *contexts[] = {
        new_context(registry, subject.device),
        new_context(registry, find_device(is_backend("cpu") ? "slabs" : "cpu")),
        new_context(registry, find_device(is_backend("handles") ? "discrete" : "handles")),
        context_of_factory(registry, padded), context_of_factory(registry, bins)};
    coverage seen = {};
    check_graphs(contexts, COUNT_OF(contexts), &seen);
    assert_true(seen.in_place > 0 && seen.joined > 0 && seen.routes[YARD_ROUTE_SHARED] > 0);
}
