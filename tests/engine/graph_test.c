// What follows from a graph: lifetimes, in-place results, views, order across queues, and errors.
#include "engine/kit.h"

static yard_context *own_context() {
    return new_context(new_registry(), subject.device);
}

CASE(a_chain_needs_two_buffers_and_an_unread_output_lives_one_step) {
    yard_context *context = own_context();
    yard_graph *graph = new_graph();
    yard_id last = add_input(graph, "x", 1);
    for (size_t i = 0; i < 10; i++) {
        yard_id next = add_tensor(graph, nullptr, 1);
        yard_node node = {nullptr, context, YARD_IDS(last), YARD_IDS(next, add_tensor(graph, nullptr, 8)),
                          .launch = launch_copy};
        ok(yard_graph_add_node(graph, &node));
        last = next;
    }
    ok(yard_graph_compile(graph, nullptr));
    assert_int_equal(planned_size(graph), (2 + 8) * ROW);
}

CASE(constants_and_imported_ends_stay_outside_the_plan) {
    require(imports(YARD_SOURCE_HOST));
    yard_context *context = own_context();
    yard_graph *graph = new_graph();
    unsigned char *weights = pattern(16 * ROW, 1);
    yard_id x = add_input(graph, "x", 16), y = add_output(graph, "y", 16), constant = 0;
    ok(yard_graph_add_constant(graph, "weights", YARD_SHAPE(YARD_U8, 16, ROW), weights, &constant));
    ok(yard_graph_add_node(
        graph, &(yard_node){nullptr, context, YARD_IDS(constant, x), YARD_IDS(y), .launch = launch_copy}));
    yard_graph_options options = {.input_sources = YARD_SOURCE_HOST, .output_sources = YARD_SOURCE_HOST};
    ok(yard_graph_compile(graph, &options));
    memset(weights, 0, 16 * ROW);
    assert_int_equal(planned_size(graph), 0);
    assert_memory_equal(run_once(graph, x, aligned_pattern(16 * ROW, 2), 16 * ROW, y, 16),
                        pattern(16 * ROW, 1), 16 * ROW);
}

CASE(in_place_is_honoured_only_where_the_input_dies) {
    yard_context *context = own_context();
    yard_graph *graph = new_graph();
    yard_id first = add_copy(graph, context, add_input(graph, "x", 2), add_tensor(graph, "first", 2));
    yard_id early = add_in_place(graph, context, first, add_tensor(graph, "early", 2));
    yard_id late = add_in_place(graph, context, first, add_tensor(graph, "late", 2));
    yard_id view = add_tensor(graph, "view", 1);
    ok(yard_graph_add_view(graph, late, (size_t[]){1, 0}, view));
    yard_id viewed = add_in_place(graph, context, late, add_tensor(graph, "viewed", 2));
    yard_id shorter = add_in_place(graph, context, viewed, add_tensor(graph, "shorter", 1));
    yard_id longer = add_in_place(graph, context, view, add_tensor(graph, "longer", 3));
    ok(yard_graph_compile(graph, nullptr));
    assert_mentions(decision_of(graph, early).storage_reason, "still needed");
    assert_int_equal(decision_of(graph, late).storage, YARD_STORAGE_IN_PLACE);
    assert_mentions(decision_of(graph, viewed).storage_reason, "still needed");
    assert_int_equal(decision_of(graph, shorter).storage, YARD_STORAGE_IN_PLACE);
    assert_mentions(decision_of(graph, longer).storage_reason, "does not fit");
}

CASE(parts_of_a_split_are_overwritten_once_few_enough_are_live) {
    yard_context *context = own_context();
    yard_graph *graph = new_graph();
    yard_id parts[1025], results[COUNT_OF(parts)];
    yard_id whole =
        add_copy(graph, context, add_input(graph, "x", 1), add_tensor(graph, nullptr, COUNT_OF(parts)));
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        parts[i] = add_tensor(graph, nullptr, 1);
    }
    ok(yard_graph_add_split(graph, whole, 0, (yard_ids){parts, COUNT_OF(parts)}));
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        results[i] = add_in_place(graph, context, parts[i], add_tensor(graph, nullptr, 1));
    }
    ok(yard_graph_compile(graph, nullptr));
    assert_mentions(decision_of(graph, results[0]).storage_reason, "too many live windows");
    for (size_t i = 1; i < COUNT_OF(parts); i++) {
        assert_int_equal(decision_of(graph, results[i]).storage, YARD_STORAGE_IN_PLACE);
    }
}

CASE(only_one_output_takes_over_an_input) {
    yard_context *context = own_context();
    yard_graph *graph = new_graph();
    yard_id whole = add_copy(graph, context, add_input(graph, "x", 2), add_tensor(graph, nullptr, 2));
    yard_id first = add_tensor(graph, nullptr, 1), second = add_tensor(graph, nullptr, 1);
    yard_node node = {nullptr,         context,
                      YARD_IDS(whole), YARD_IDS(first, second),
                      launch_copy,     .in_place = YARD_IDS(whole, whole)};
    ok(yard_graph_add_node(graph, &node));
    ok(yard_graph_compile(graph, nullptr));
    assert_int_equal(decision_of(graph, first).storage, YARD_STORAGE_IN_PLACE);
    assert_int_equal(decision_of(graph, second).storage, YARD_STORAGE_PLANNED);
}

CASE(a_part_stays_dense_for_a_node_that_reads_a_view_of_it) {
    yard_context *context = own_context();
    yard_graph *graph = new_graph();
    yard_id x = add_input(graph, "x", 2), part = add_tensor(graph, nullptr, 2),
            view = add_tensor(graph, nullptr, 2), wide = 0;
    ok(yard_graph_add_node(
        graph, &(yard_node){nullptr, context, YARD_IDS(x), YARD_IDS(part), launch_copy, .strided = true}));
    ok(yard_graph_add_view(graph, part, (size_t[]){0, 0}, view));
    add_copy(graph, context, view, add_tensor(graph, nullptr, 2));
    ok(yard_graph_add_tensor(graph, nullptr, YARD_SHAPE(YARD_U8, 2, 2 * ROW), &wide));
    ok(yard_graph_add_concat(graph, context, YARD_IDS(part, x), 1, wide));
    ok(yard_graph_compile(graph, nullptr));
    assert_mentions(edge_of(graph, part, nullptr).reason, "needs it dense");
}

/// Splits x in two along `axis`, passes each half through two nodes, and joins them the other way round.
static size_t bytes_copied_by_swap(size_t axis, bool strided) {
    yard_context *context = own_context();
    yard_graph *graph = new_graph();
    yard_shape half = YARD_SHAPE(YARD_U8, axis == 0 ? 1 : 2, axis == 0 ? ROW : ROW / 2);
    yard_id x = add_input(graph, "x", 2), y = add_output(graph, "y", 2), stages[3][2];
    for (size_t i = 0; i < 6; i++) {
        ok(yard_graph_add_tensor(graph, nullptr, half, &stages[i / 2][i % 2]));
    }
    yard_id whole = add_copy(graph, context, x, add_tensor(graph, "whole", 2)),
            joined = add_tensor(graph, "joined", 2);
    ok(yard_graph_add_split(graph, whole, axis, (yard_ids){stages[0], 2}));
    for (size_t i = 0; i < 4; i++) {
        yard_ids from = {&stages[i / 2][i % 2], 1}, to = {&stages[i / 2 + 1][i % 2], 1};
        yard_node node = {nullptr,           context, from, to, launch_copy, .in_place = {from.ids, i / 2},
                          .strided = strided};
        ok(yard_graph_add_node(graph, &node));
    }
    ok(yard_graph_add_concat(graph, context, YARD_IDS(stages[2][1], stages[2][0]), axis, joined));
    add_copy(graph, context, joined, y);
    ok(yard_graph_compile(graph, nullptr));

    const unsigned char *bytes = pattern(2 * ROW, 1), *result = run_once(graph, x, bytes, 2 * ROW, y, 2);
    for (size_t i = 0; i < 2 * ROW; i++) {
        assert_int_equal(result[i], bytes[i ^ half.extents[1]]);
    }
    return edge_of(graph, stages[0][1], nullptr).bytes_copied +
           edge_of(graph, stages[2][0], nullptr).bytes_copied;
}

/// As reported to ExecuTorch: a concatenation should make no avoidable copies.
CASE(split_and_concat_are_views_where_the_layout_and_the_nodes_allow) {
    assert_int_equal(bytes_copied_by_swap(0, false), 0);
    assert_int_equal(bytes_copied_by_swap(1, true), 0);
    assert_int_equal(bytes_copied_by_swap(1, false), 2 * ROW);
}

CASE(nested_concats_are_written_straight_into_an_imported_output) {
    require(imports(YARD_SOURCE_HOST));
    yard_context *context = own_context();
    yard_graph *graph = new_graph();
    yard_id x = add_input(graph, "x", 1), whole = add_copy(graph, context, x, add_tensor(graph, nullptr, 1));
    for (size_t rows = 2; rows <= 5; rows++) {
        yard_id part = add_copy(graph, context, whole, add_tensor(graph, nullptr, 1));
        yard_id longer = rows < 5 ? add_tensor(graph, nullptr, rows) : add_output(graph, "y", rows);
        ok(yard_graph_add_concat(graph, context, YARD_IDS(whole, part), 0, longer));
        whole = longer;
    }
    yard_graph_options options = {.input_sources = YARD_SOURCE_HOST, .output_sources = YARD_SOURCE_HOST};
    ok(yard_graph_compile(graph, &options));
    assert_int_equal(planned_size(graph), 0);
    const unsigned char *bytes = aligned_pattern(ROW, 1), *result = run_once(graph, x, bytes, ROW, whole, 5);
    for (size_t row = 0; row < 5; row++) {
        assert_memory_equal(result + row * ROW, bytes, ROW);
    }
}

static yard_status launch_late(const yard_step *step) {
    gate_open_soon(gate_close(step->queue));
    return launch_copy(step);
}

static yard_status launch_scribble(const yard_step *step) {
    return yard_fill(step->queue, step->outputs[0].span, "x", 1, nullptr);
}

CASE(memory_is_not_reused_while_another_queue_still_reads_it) {
    yard_registry *registry = new_registry();
    yard_context *slow = new_context(registry, subject.device),
                 *quick = new_context(registry, subject.device);
    yard_graph *graph = new_graph();
    yard_id x = add_input(graph, "x", 1), y = add_output(graph, "y", 1);
    ok(yard_graph_add_node(graph,
                           &(yard_node){"slow", slow, YARD_IDS(x), YARD_IDS(y), .launch = launch_late}));
    ok(yard_graph_add_node(
        graph, &(yard_node){
                   "quick", quick, {0}, YARD_IDS(add_tensor(graph, nullptr, 1)), .launch = launch_scribble}));
    ok(yard_graph_compile(graph, nullptr));
    assert_int_equal(planned_size(graph), 2 * ROW);
    const unsigned char *bytes = pattern(ROW, 1);
    assert_memory_equal(run_once(graph, x, bytes, ROW, y, 1), bytes, ROW);
}

CASE(a_cycle_names_its_tensor) {
    yard_context *context = own_context();
    yard_graph *graph = new_graph();
    yard_id egg = add_tensor(graph, "egg", 1), hen = add_tensor(graph, "hen", 1);
    refused(yard_graph_add_view(graph, egg, (size_t[]){0, 0}, egg), YARD_INVALID_ARGUMENT,
            "\"egg\" would be a view of itself");
    add_copy(graph, context, egg, hen);
    add_copy(graph, context, hen, egg);
    refused(yard_graph_compile(graph, nullptr), YARD_INVALID_ARGUMENT, "tensor \"egg\" is read by");
    assert_mentions(yard_error_message(), "cycle");
}

CASE(a_tensor_with_no_producer_or_two_is_named) {
    yard_context *context = own_context();
    yard_graph *graph = new_graph();
    yard_id x = add_input(graph, "x", 1), orphan = add_tensor(graph, "orphan", 1),
            y = add_output(graph, "y", 1);
    add_copy(graph, context, orphan, y);
    yard_node second = {nullptr, context, YARD_IDS(x), YARD_IDS(y), .launch = launch_copy};
    refused(yard_graph_add_node(graph, &second), YARD_INVALID_ARGUMENT, "\"y\" has a producer already");
    second.outputs = YARD_IDS(orphan, orphan);
    refused(yard_graph_add_node(graph, &second), YARD_INVALID_ARGUMENT, "\"orphan\" has a producer already");
    second.outputs = YARD_IDS(77);
    refused(yard_graph_add_node(graph, &second), YARD_INVALID_ARGUMENT, "no tensor 77");
    refused(yard_graph_compile(graph, nullptr), YARD_INVALID_ARGUMENT, "tensor \"orphan\" has no producer");
}

CASE(a_view_outside_its_parent_and_parts_that_do_not_add_up_are_named) {
    yard_context *context = own_context();
    yard_graph *graph = new_graph();
    yard_id x = add_input(graph, "x", 4), part = add_tensor(graph, "part", 3);
    refused(yard_graph_add_view(graph, x, (size_t[]){2, 0}, part), YARD_OUT_OF_RANGE,
            "view \"part\" is outside \"x\"");
    refused(yard_graph_add_view(graph, x, (size_t[]){SIZE_MAX, 0}, part), YARD_OUT_OF_RANGE, "\"part\"");
    refused(yard_graph_add_split(graph, x, 0, YARD_IDS(part)), YARD_INVALID_ARGUMENT, "\"x\" is longer");
    refused(yard_graph_add_split(graph, x, 2, YARD_IDS(part)), YARD_INVALID_ARGUMENT, "no such axis");
    refused(yard_graph_add_concat(graph, context, YARD_IDS(x), 0, part), YARD_INVALID_ARGUMENT,
            "\"x\" does not fit");
}

CASE(a_compiled_graph_cannot_change_and_an_uncompiled_one_cannot_run) {
    yard_context *context = own_context();
    yard_graph *graph = new_graph();
    yard_run *run = nullptr;
    yard_id id = 0;
    refused(yard_graph_compile(graph, nullptr), YARD_INVALID_ARGUMENT, "no nodes");
    refused(yard_run_acquire(graph, 0, &run), YARD_INVALID_ARGUMENT, "not compiled");
    yard_id x = add_input(graph, "x", 0), y = add_copy(graph, context, x, add_output(graph, "y", 0));
    ok(yard_graph_compile(graph, nullptr));
    run_once(graph, x, nullptr, 0, y, 0);
    refused(yard_graph_compile(graph, nullptr), YARD_INVALID_ARGUMENT, "already");
    refused(yard_graph_add_tensor(graph, nullptr, YARD_SHAPE(YARD_U8, 1), &id), YARD_INVALID_ARGUMENT,
            "cannot change");
}

CASE(a_list_too_long_to_hold_its_ids_is_refused) {
    yard_graph *graph = new_graph();
    yard_ids parts = {.count = YARD_MAX_LISTED_IDS + 1};
    yard_id whole = add_input(graph, "x", 1);
    refused(yard_graph_add_split(graph, whole, 0, parts), YARD_INVALID_ARGUMENT, "at most 8");
}

CASE(names_of_any_length_and_numbers_for_the_nameless_are_kept) {
    yard_context *context = own_context();
    yard_graph *graph = new_graph();
    char name[10000] = "";
    yard_id last = add_input(graph, memset(name, 'n', sizeof name - 1), 1);
    for (size_t i = 0; i < 20; i++) {
        last = add_copy(graph, context, last, add_tensor(graph, nullptr, 1));
    }
    ok(yard_graph_compile(graph, nullptr));
    assert_string_equal(decision_of(graph, 1).tensor, name);
    assert_string_equal(decision_of(graph, last).tensor, "#21");
    assert_string_equal(edge_of(graph, 1, nullptr).consumer, "#0");
}

CASE(options_of_a_later_release_are_refused) {
    yard_registry *registry = new_registry();
    yard_context *context = new_context(registry, subject.device), *other = nullptr;
    yard_graph *graph = new_graph();
    yard_id x = add_input(graph, "x", 1);
    add_copy(graph, context, x, add_output(graph, "y", 1));
    yard_factory factory = *yard_context_factory(context, 0);
    yard_tensor *tensor = nullptr;
    ok(yard_tensor_create(yard_context_factory(context, 0), "t", YARD_SHAPE(YARD_U8, 1), &tensor));
    at_end(destroy_tensor, tensor);
    factory.reserved[0] = 1;
    yard_node node = {.context = context, .launch = launch_copy, .reserved = {1}};
    yard_heap heap = {.device = subject.device, .reserved = {1}};
    yard_arena *arena = nullptr;
    const yard_status invalid = YARD_INVALID_ARGUMENT;
    refused(yard_arena_create(&heap, 1, &arena), invalid, "reserved");
    refused(yard_registry_add(registry, &factory), invalid, "reserved");
    refused(yard_context_create(registry, subject.device, &(yard_context_options){.reserved = {1}}, &other),
            invalid, "reserved");
    refused(yard_tensor_require(tensor, &(yard_requirements){.reserved = {1}}), invalid, "reserved");
    refused(yard_graph_add_node(graph, &node), invalid, "reserved");
    refused(yard_graph_compile(graph, &(yard_graph_options){.reserved = {1}}), invalid, "reserved");
    refused(yard_graph_compile(graph, &(yard_graph_options){.planning.reserved = {1}}), invalid, "reserved");
}
