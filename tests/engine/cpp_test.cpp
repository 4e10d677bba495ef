// The headers' macros in the oldest C++ that they support.
#include <algorithm>
#include <cstdio>
#include <vector>

#include "memyard/memyard.h"

static yard_status launch_last_input(const yard_step *step) {
    return yard_copy(step->queue, step->outputs[0].span, step->inputs[step->input_count - 1].span, nullptr);
}

/// The lists outlive the function that wrote them.
static yard_node node_of(yard_context *context, yard_id unused, yard_id from, yard_id to) {
    yard_node node = {};
    node.context = context;
    node.inputs = YARD_IDS(unused, from);
    node.outputs = YARD_IDS(to);
    node.launch = launch_last_input;
    return node;
}

static yard_status describe(yard_graph *graph, yard_context *context, const float *weights, yard_id *joined) {
    int length = 2;
    yard_id first = 0, second = 0, copy_of_first = 0, copy_of_second = 0;
    YARD_TRY(yard_graph_add_constant(graph, nullptr, YARD_SHAPE(YARD_F32, 1, length), weights, &first));
    YARD_TRY(yard_graph_add_constant(graph, nullptr, YARD_SHAPE(YARD_F32, 1, length), weights + 2, &second));
    YARD_TRY(yard_graph_add_tensor(graph, nullptr, YARD_SHAPE(YARD_F32, 1, length), &copy_of_first));
    YARD_TRY(yard_graph_add_tensor(graph, nullptr, YARD_SHAPE(YARD_F32, 1, length), &copy_of_second));
    YARD_TRY(yard_graph_add_output(graph, nullptr, YARD_SHAPE(YARD_F32, 2, length), joined));
    for (const yard_node &node :
         {node_of(context, second, first, copy_of_first), node_of(context, first, second, copy_of_second)}) {
        YARD_TRY(yard_graph_add_node(graph, &node));
    }
    std::vector<yard_id> parts = {copy_of_second, copy_of_first};
    return yard_graph_add_concat(graph, context, {parts.data(), parts.size()}, 0, *joined);
}

static yard_status halves_change_places(yard_runtime *runtime, yard_registry *registry, yard_graph *graph) {
    const float weights[] = {1, 2, 3, 4}, expected[] = {3, 4, 1, 2};
    float result[4] = {};
    yard_device *device = nullptr;
    yard_context *context = nullptr;
    yard_run *run = nullptr;
    yard_id joined = 0;
    YARD_TRY(yard_device_find(runtime, "cpu", &device));
    YARD_TRY(yard_context_create(registry, device, nullptr, &context));
    YARD_TRY(describe(graph, context, weights, &joined));
    YARD_TRY(yard_graph_compile(graph, nullptr));
    YARD_TRY(yard_run_acquire(graph, YARD_FOREVER, &run));
    YARD_TRY(yard_run_bind(run, joined, result, sizeof result));
    YARD_TRY(yard_run_submit(run));
    YARD_TRY(yard_run_release(run));
    return std::equal(result, result + 4, expected) ? YARD_OK : yard_fail(YARD_DEVICE_ERROR, "wrong result");
}

int main() {
    yard_runtime *runtime = nullptr;
    yard_registry *registry = nullptr;
    yard_graph *graph = nullptr;
    if (yard_runtime_open(nullptr, &runtime) || yard_registry_create(&registry) ||
        yard_graph_create(&graph) || halves_change_places(runtime, registry, graph)) {
        std::fprintf(stderr, "%s\n", yard_error_message());
        return 1;
    }
    yard_graph_destroy(graph);
    yard_registry_destroy(registry);
    yard_runtime_close(runtime);
}
