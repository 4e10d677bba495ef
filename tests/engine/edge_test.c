// How tensors cross between backends, and which factory their producers take.
#include <unistd.h>

#include "engine/kit.h"

/// x, then `middle` on the first context, then y on the second.
typedef struct chain {
    yard_graph *graph;
    yard_id x, middle, y;
} chain;

static chain new_chain(yard_context *first, yard_context *second) {
    yard_graph *graph = new_graph();
    yard_id x = add_input(graph, "x", 4), middle = add_copy(graph, first, x, add_tensor(graph, "middle", 4));
    return (chain){graph, x, middle, add_copy(graph, second, middle, add_output(graph, "y", 4))};
}

static yard_edge check_chain(yard_context *first, yard_context *second, const yard_graph_options *options) {
    chain net = new_chain(first, second);
    ok(yard_graph_compile(net.graph, options));
    const unsigned char *bytes = aligned_pattern(4 * ROW, 1);
    assert_memory_equal(run_once(net.graph, net.x, bytes, 4 * ROW, net.y, 4), bytes, 4 * ROW);
    yard_edge edge = edge_of(net.graph, net.middle, nullptr);
    assert_int_equal(edge.bytes_copied, edge.route == YARD_ROUTE_COPY ? 4 * ROW : 0);
    return edge;
}

CASE(an_edge_between_queues_of_one_device_is_direct) {
    yard_registry *registry = new_registry();
    yard_edge edge =
        check_chain(new_context(registry, subject.device), new_context(registry, subject.device), nullptr);
    assert_int_equal(edge.route, YARD_ROUTE_DIRECT);
    assert_string_equal(edge.from, subject.info->id);
}

CASE(an_edge_to_or_from_the_cpu_copies_nothing_if_the_device_can_share) {
    require(!is_backend("cpu"));
    yard_registry *registry = new_registry();
    yard_context *device = new_context(registry, subject.device),
                 *cpu = new_context(registry, find_device("cpu"));
    yard_route expected = imports(YARD_SOURCE_HOST) ? YARD_ROUTE_SHARED : YARD_ROUTE_COPY;
    assert_int_equal(check_chain(cpu, device, nullptr).route, expected);
    assert_int_equal(check_chain(device, cpu, nullptr).route, expected);
}

CASE(an_in_place_result_that_another_device_reads_takes_its_input_along) {
    require(!is_backend("cpu") && imports(YARD_SOURCE_HOST));
    yard_registry *registry = new_registry();
    yard_context *device = new_context(registry, subject.device),
                 *cpu = new_context(registry, find_device("cpu"));
    yard_graph *graph = new_graph();
    yard_id first = add_copy(graph, device, add_input(graph, "x", 1), add_tensor(graph, nullptr, 1));
    yard_id second = add_in_place(graph, device, first, add_tensor(graph, nullptr, 1));
    add_copy(graph, cpu, second, add_output(graph, "y", 1));
    ok(yard_graph_compile(graph, nullptr));
    assert_int_equal(decision_of(graph, second).storage, YARD_STORAGE_IN_PLACE);
    assert_int_equal(edge_of(graph, second, nullptr).route, YARD_ROUTE_SHARED);
}

CASE(without_sharing_an_edge_between_devices_is_a_copy_that_says_why) {
    require(!is_backend("cpu") && imports(YARD_SOURCE_HOST));
    yard_registry *registry = new_registry();
    yard_context *device = new_context(registry, subject.device),
                 *cpu = new_context(registry, find_device("cpu"));
    yard_edge edge = check_chain(cpu, device, &(yard_graph_options){.no_sharing = true});
    assert_true(edge.route == YARD_ROUTE_COPY && strstr(edge.reason, "no_sharing") != nullptr);
    edge = check_chain(device, cpu, &(yard_graph_options){.no_sharing = true});
    assert_string_equal(edge.from, subject.info->id);
}

CASE(factories_that_meet_only_on_descriptors_share_by_one) {
    require(is_backend("discrete") || is_backend("handles"));
    yard_registry *registry = new_registry();
    yard_factory exporter = {"exporter", find_device("cpu"), .export_sources = YARD_SOURCE_DESCRIPTOR,
                             .maps = true};
    yard_context *cpu = context_of_factory(registry, exporter);
    assert_int_equal(check_chain(cpu, new_context(registry, subject.device), nullptr).route,
                     YARD_ROUTE_SHARED);
}

/// As reported to Arm Compute Library: sharing unpadded memory with a reader that pads gives wrong results.
CASE(a_reader_that_needs_padding_gets_a_padded_copy_although_the_masks_meet) {
    require(imports(YARD_SOURCE_HOST));
    yard_registry *registry = new_registry();
    yard_factory padded = {"padded", subject.device, .import_sources = YARD_SOURCE_HOST, .maps = true,
                           .row_padding = 3};
    yard_context *context = context_of_factory(registry, padded);
    yard_edge edge = check_chain(new_context(registry, find_device("cpu")), context, nullptr);
    assert_true(edge.route == YARD_ROUTE_COPY && strstr(edge.reason, "padding") != nullptr);

    chain net = new_chain(context, context);
    yard_graph_options strict = {.input_sources = YARD_SOURCE_HOST, .strict_import = true};
    refused(yard_graph_compile(net.graph, &strict), YARD_UNSUPPORTED, "\"x\" cannot be imported");
}

/// The producer ranks "a" before "b". One reader that has only "a" takes a view of `rows_for_a` rows, and two
/// that have only "b" take one view of two rows.
static yard_decision choose_between(size_t rows_for_a) {
    yard_registry *registry = new_registry();
    yard_context *a =
        context_of_factory(registry, (yard_factory){"a", subject.device, .maps = true, .has_views = true});
    yard_context *b =
        context_of_factory(registry, (yard_factory){"b", subject.device, .maps = true, .has_views = true});
    yard_context *both = nullptr;
    yard_context_options options = {.ranking = (const char *[]){"a", "b", nullptr}};
    ok(yard_context_create(registry, subject.device, &options, &both));

    yard_graph *graph = new_graph();
    yard_id made = add_copy(graph, both, add_input(graph, "x", 4), add_tensor(graph, "made", 4));
    yard_id for_a = add_tensor(graph, nullptr, rows_for_a), for_b = add_tensor(graph, nullptr, 2);
    ok(yard_graph_add_view(graph, made, (size_t[]){0, 0}, for_a));
    ok(yard_graph_add_view(graph, made, (size_t[]){0, 0}, for_b));
    add_copy(graph, a, for_a, add_tensor(graph, nullptr, 1));
    add_copy(graph, b, for_b, add_tensor(graph, nullptr, 1));
    add_copy(graph, b, for_b, add_tensor(graph, nullptr, 1));
    ok(yard_graph_compile(graph, nullptr));
    assert_int_equal(edge_of(graph, for_b, "#3").bytes_copied, 0);
    return decision_of(graph, made);
}

CASE(a_producer_takes_the_factory_that_copies_the_fewest_bytes_and_ties_go_to_its_ranking) {
    assert_string_equal(choose_between(1).factory, "b");
    assert_mentions(choose_between(1).factory_reason, "fewer bytes than");
    assert_string_equal(choose_between(2).factory, "a");
    assert_string_equal(choose_between(3).factory, "a");
}

CASE(an_edge_that_no_factory_can_serve_names_its_tensor) {
    yard_registry *registry = new_registry();
    yard_device *other = find_device(is_backend("cpu") ? "slabs" : "cpu");
    yard_context *sealed = context_of_factory(registry, (yard_factory){"sealed", .device = subject.device});
    chain net = new_chain(new_context(registry, other), sealed);
    refused(yard_graph_compile(net.graph, nullptr), YARD_UNSUPPORTED, "tensor \"middle\": no factory");
}

CASE(a_protected_node_reads_plain_constants_and_writes_nothing_plain) {
    require(imports(YARD_SOURCE_PROTECTED));
    yard_context *secure = protected_context(new_registry());
    yard_graph *graph = new_graph();
    yard_id weights = 0;
    ok(yard_graph_add_constant(graph, "weights", YARD_SHAPE(YARD_U8, 1, ROW), pattern(ROW, 1), &weights));
    yard_id y = add_copy(graph, secure, weights, add_output(graph, "y", 1));
    refused(yard_graph_compile(graph, nullptr), YARD_UNSUPPORTED, "protected memory is not copied out");
    ok(yard_graph_compile(graph, &(yard_graph_options){.output_sources = YARD_SOURCE_PROTECTED}));
    assert_string_equal(edge_of(graph, weights, nullptr).to, "secure/plain");
    assert_string_equal(edge_of(graph, y, nullptr).from, "secure/import");
}

CASE(protected_tensors_run_from_import_to_import_and_never_leave) {
    require(imports(YARD_SOURCE_PROTECTED) && subject.is_mock);
    yard_registry *registry = new_registry();
    yard_context *secure = protected_context(registry);
    yard_graph_options options = {.input_sources = YARD_SOURCE_PROTECTED};
    refused(yard_graph_compile(new_chain(secure, new_context(registry, subject.device)).graph, &options),
            YARD_UNSUPPORTED, "protected memory is not copied out");
    chain net = new_chain(secure, secure);
    refused(yard_graph_compile(net.graph, &options), YARD_UNSUPPORTED, "tensor \"y\"");
    options.output_sources = YARD_SOURCE_PROTECTED;
    ok(yard_graph_compile(net.graph, &options));

    unsigned char *bytes = aligned_pattern(4 * ROW, 1), *result = scratch(4 * ROW);
    yard_external in = {YARD_SOURCE_PROTECTED, .descriptor = new_descriptor(bytes, 4 * ROW), .size = 4 * ROW},
                  out = in;
    out.descriptor = new_descriptor(result, 4 * ROW);
    yard_binding *input = new_binding(net.graph, net.x, in), *output = new_binding(net.graph, net.y, out);
    yard_run *run = nullptr;
    ok(yard_run_acquire(net.graph, 0, &run));
    refused(yard_run_bind(run, net.y, result, 4 * ROW), YARD_UNSUPPORTED, "source");
    ok(yard_run_attach(run, input));
    ok(yard_run_attach(run, output));
    ok(yard_run_submit(run));
    ok(yard_run_release(run));
    assert_int_equal(pread(out.descriptor, result, 4 * ROW, 0), 4 * ROW);
    assert_memory_equal(result, bytes, 4 * ROW);
}
