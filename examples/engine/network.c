// Describing the network to memyard, and launching its kernels.
#include "network.h"

#include "images.h"

constexpr int GROUP_SIZE = 64;

static yard_status backend_open(yard_registry *registry, yard_device *device, backend *out) {
    kernel_image kernels = image_for(yard_device_describe(device)->backend);
    YARD_TRY(yard_program_load(device, kernels.bytes, kernels.size, nullptr, &out->program));
    return yard_context_create(registry, device, nullptr, &out->context);
}

/// Called for each node of each run. The operands are dense, and already where the kernel can reach them.
static yard_status launch(const yard_step *step) {
    yard_span out = step->outputs[0].span, a = step->inputs[0].span,
              b = step->inputs[step->input_count - 1].span;
    int count = (int)(out.size / sizeof(float)), channels = (int)step->inputs[0].layout->shape.extents[0];
    yard_argument arguments[] = {YARD_SPAN_ARGUMENT(out), YARD_SPAN_ARGUMENT(a), YARD_SPAN_ARGUMENT(b),
                                 YARD_VALUE_ARGUMENT(count), YARD_VALUE_ARGUMENT(channels)};
    yard_launch grid = {.group_count = {(uint32_t)(count + GROUP_SIZE - 1) / GROUP_SIZE},
                        .group_size = {GROUP_SIZE},
                        .arguments = arguments,
                        .argument_count = sizeof arguments / sizeof *arguments};
    return yard_kernel_launch(step->queue, step->data, &grid);
}

static yard_status add_node(yard_graph *graph, const backend *on, const char *kernel_name, yard_node node) {
    yard_kernel *kernel = nullptr;
    YARD_TRY(yard_program_kernel(on->program, kernel_name, &kernel));
    node.name = kernel_name;
    node.context = on->context;
    node.launch = launch;
    node.data = kernel;
    return yard_graph_add_node(graph, &node);
}

static yard_shape channels_of(size_t count) {
    return YARD_SHAPE(YARD_F32, count, SIDE, SIDE);
}

static yard_status convolve(yard_graph *graph, const backend *on, const char *name, yard_id input,
                            size_t from, size_t to, const float *filters, yard_id *out) {
    yard_id constant = 0;
    YARD_TRY(
        yard_graph_add_constant(graph, "filters", YARD_SHAPE(YARD_F32, to, from, 3, 3), filters, &constant));
    YARD_TRY(yard_graph_add_tensor(graph, name, channels_of(to), out));
    return add_node(graph, on, "convolve",
                    (yard_node){.inputs = YARD_IDS(input, constant), .outputs = YARD_IDS(*out)});
}

/// An operator that goes element by element, and so may overwrite its first input. `other` may be 0.
static yard_status apply(yard_graph *graph, const backend *on, const char *kernel_name, const char *name,
                         yard_id input, yard_id other, size_t channels, yard_id *out) {
    YARD_TRY(yard_graph_add_tensor(graph, name, channels_of(channels), out));
    yard_ids inputs = other == 0 ? YARD_IDS(input) : YARD_IDS(input, other);
    yard_node node = {.inputs = inputs, .outputs = YARD_IDS(*out), .in_place = YARD_IDS(input)};
    return add_node(graph, on, kernel_name, node);
}

static yard_status describe(network *net, const weights *model) {
    yard_graph *graph = net->graph;
    const backend *cpu = &net->cpu, *accelerator = &net->accelerator;
    yard_id stem, first, inner, second, residual, side, branch, joined, head;
    YARD_TRY(yard_graph_add_input(graph, "image", channels_of(COLOURS), &net->image));
    YARD_TRY(convolve(graph, cpu, "stem", net->image, COLOURS, WIDE, model->stem, &stem));

    YARD_TRY(convolve(graph, accelerator, "first", stem, WIDE, WIDE, model->first, &first));
    YARD_TRY(apply(graph, accelerator, "relu", "inner", first, 0, WIDE, &inner));
    YARD_TRY(convolve(graph, accelerator, "second", inner, WIDE, WIDE, model->second, &second));
    YARD_TRY(apply(graph, accelerator, "add", "residual", second, stem, WIDE, &residual));

    YARD_TRY(convolve(graph, cpu, "side", stem, WIDE, NARROW, model->branch, &side));
    YARD_TRY(apply(graph, cpu, "relu", "branch", side, 0, NARROW, &branch));

    YARD_TRY(yard_graph_add_tensor(graph, "joined", channels_of(WIDE + NARROW), &joined));
    YARD_TRY(yard_graph_add_concat(graph, cpu->context, YARD_IDS(residual, branch), 0, joined));

    yard_shape head_shape = YARD_SHAPE(YARD_F32, CLASSES, WIDE + NARROW, PLANE);
    YARD_TRY(yard_graph_add_constant(graph, "head", head_shape, model->head, &head));
    YARD_TRY(yard_graph_add_output(graph, "scores", YARD_SHAPE(YARD_F32, CLASSES), &net->scores));
    return add_node(graph, cpu, "classify",
                    (yard_node){.inputs = YARD_IDS(joined, head), .outputs = YARD_IDS(net->scores)});
}

yard_status network_create(yard_device *accelerator, const weights *model, size_t runs, network *net) {
    yard_device *cpu = nullptr;
    YARD_TRY(yard_device_find(yard_device_runtime(accelerator), "cpu", &cpu));
    YARD_TRY(yard_registry_create(&net->registry));
    YARD_TRY(backend_open(net->registry, cpu, &net->cpu));
    YARD_TRY(backend_open(net->registry, accelerator, &net->accelerator));
    YARD_TRY(yard_graph_create(&net->graph));
    YARD_TRY(describe(net, model));
    yard_graph_options options = {.runs = runs,
                                  .input_sources = YARD_SOURCE_HOST,
                                  .output_sources = YARD_SOURCE_HOST,
                                  .strict_import = true};
    return yard_graph_compile(net->graph, &options);
}

void network_destroy(network *net) {
    yard_graph_destroy(net->graph);
    yard_program_destroy(net->accelerator.program);
    yard_program_destroy(net->cpu.program);
    yard_registry_destroy(net->registry);
}
