// Describing a graph, and refusing one that makes no sense.
#include "engine/graph.h"

#include "base/checked.h"
#include "base/status.h"
#include "engine/layout.h"
#include "engine/schedule.h"

yard_status yard_graph_create(yard_graph **out) {
    REQUIRE(out);
    yard_graph *graph = calloc(1, sizeof *graph);
    yard_status status = graph == nullptr ? out_of_host_memory() : VECTOR_PUSH(&graph->symbols, (symbol){});
    if (status != YARD_OK) {
        free(graph);
        return status;
    }
    *out = graph;
    return YARD_OK;
}

void yard_graph_destroy(yard_graph *graph) {
    if (graph == nullptr) {
        return;
    }
    schedule_destroy(graph->schedule);
    names_destroy(&graph->names);
    VECTOR_FREE(&graph->symbols);
    VECTOR_FREE(&graph->nodes);
    VECTOR_FREE(&graph->slots);
    free(graph);
}

/// Refuses a graph that cannot take `more` tensors, nodes and operands.
static yard_status check_room(const yard_graph *graph, size_t more) {
    REQUIRE(graph);
    if (graph->schedule != nullptr) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the graph is compiled, and cannot change");
    }
    if (!range_fits(graph->symbols.count + graph->nodes.count + graph->slots.count, more,
                    YARD_GRAPH_MAX_SIZE)) {
        return yard_fail(YARD_INVALID_ARGUMENT, "a graph has at most %d tensors, nodes and operands",
                         YARD_GRAPH_MAX_SIZE);
    }
    return YARD_OK;
}

static yard_status check_shape(const symbol *tensor) {
    yard_layout dense;
    YARD_TRY(shape_check(tensor->name, &tensor->shape));
    return layout_create(tensor->name, &tensor->shape, nullptr, nullptr, &dense);
}

static yard_status add_symbol(yard_graph *graph, const char *name, symbol tensor, yard_id *out) {
    YARD_TRY(check_room(graph, 1));
    REQUIRE(out);
    tensor.root = (yard_id)graph->symbols.count;
    tensor.producer = tensor.first_use = NONE;
    YARD_TRY(names_keep(&graph->names, name, tensor.root, &tensor.name));
    YARD_TRY(check_shape(&tensor));
    YARD_TRY(VECTOR_PUSH(&graph->symbols, tensor));
    *out = tensor.root;
    return YARD_OK;
}

yard_status yard_graph_add_tensor(yard_graph *graph, const char *name, yard_shape shape, yard_id *out) {
    return add_symbol(graph, name, (symbol){.shape = shape, .role = ROLE_INNER}, out);
}

yard_status yard_graph_add_input(yard_graph *graph, const char *name, yard_shape shape, yard_id *out) {
    return add_symbol(graph, name, (symbol){.shape = shape, .role = ROLE_INPUT}, out);
}

yard_status yard_graph_add_output(yard_graph *graph, const char *name, yard_shape shape, yard_id *out) {
    return add_symbol(graph, name, (symbol){.shape = shape, .role = ROLE_OUTPUT}, out);
}

yard_status yard_graph_add_constant(yard_graph *graph, const char *name, yard_shape shape, const void *data,
                                    yard_id *out) {
    REQUIRE(data);
    return add_symbol(graph, name, (symbol){.shape = shape, .role = ROLE_CONSTANT, .data = data}, out);
}

yard_status graph_check_id(const yard_graph *graph, yard_id id) {
    if (id == 0 || id >= graph->symbols.count) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the graph has no tensor %u", id);
    }
    return YARD_OK;
}

/// From here on, `ids` serves for both kinds of list.
static yard_status open_ids(yard_ids *given) {
    if (given->ids == nullptr && given->count > YARD_MAX_LISTED_IDS) {
        return yard_fail(YARD_INVALID_ARGUMENT,
                         "a list of %zu tensors needs `ids`: YARD_IDS takes at most %d", given->count,
                         YARD_MAX_LISTED_IDS);
    }
    given->ids = given->ids == nullptr ? given->listed : given->ids;
    return YARD_OK;
}

static yard_status check_ids(const yard_graph *graph, yard_ids *given) {
    YARD_TRY(check_room(graph, given->count));
    YARD_TRY(open_ids(given));
    for (size_t i = 0; i < given->count; i++) {
        YARD_TRY(graph_check_id(graph, given->ids[i]));
    }
    return YARD_OK;
}

static yard_status refuse(const yard_graph *graph, yard_id id, const char *reason) {
    return yard_fail(YARD_INVALID_ARGUMENT, "tensor \"%s\" %s", graph->symbols.items[id].name, reason);
}

static bool has_source(const yard_graph *graph, yard_id id) {
    const symbol *tensor = &graph->symbols.items[id];
    return tensor->producer != NONE || tensor->root != id || tensor->role == ROLE_INPUT ||
           tensor->role == ROLE_CONSTANT;
}

/// Refuses tensors that get their bytes from somewhere already, or that stand twice in the list.
static yard_status check_unwritten(yard_graph *graph, yard_ids given) {
    size_t marked = 0;
    for (; marked < given.count && !has_source(graph, given.ids[marked]); marked++) {
        graph->symbols.items[given.ids[marked]].producer = 0;
    }
    for (size_t i = 0; i < marked; i++) {
        graph->symbols.items[given.ids[i]].producer = NONE;
    }
    if (marked < given.count) {
        return refuse(graph, given.ids[marked],
                      "has a producer already, or is an input, a constant or a view");
    }
    return YARD_OK;
}

static bool contains(yard_ids given, yard_id id) {
    for (size_t i = 0; i < given.count; i++) {
        if (given.ids[i] == id) {
            return true;
        }
    }
    return false;
}

static yard_status check_in_place(const yard_graph *graph, const yard_node *given) {
    if (given->in_place.count > given->outputs.count) {
        return yard_fail(YARD_INVALID_ARGUMENT, "`in_place` must list at most one input for each output");
    }
    for (size_t i = 0; i < given->in_place.count; i++) {
        if (given->in_place.ids[i] != 0 && !contains(given->inputs, given->in_place.ids[i])) {
            return refuse(graph, given->outputs.ids[i], "can be in place only on an input of its node");
        }
    }
    return YARD_OK;
}

static yard_status find_context(const yard_graph *graph, const yard_context *context, uint32_t *out) {
    REQUIRE(context);
    for (*out = 0; *out < graph->context_count && graph->contexts[*out] != context;) {
        ++*out;
    }
    if (*out == YARD_GRAPH_MAX_CONTEXTS) {
        return yard_fail(YARD_INVALID_ARGUMENT, "a graph has at most %d contexts", YARD_GRAPH_MAX_CONTEXTS);
    }
    return YARD_OK;
}

/// The room for them is reserved.
static void link_slots(yard_graph *graph, const yard_node *given, uint32_t index) {
    for (size_t i = 0; i < given->inputs.count; i++) {
        symbol *input = &graph->symbols.items[given->inputs.ids[i]];
        graph->slots.items[graph->slots.count] = (slot){given->inputs.ids[i], 0, index, input->first_use};
        input->first_use = (uint32_t)graph->slots.count++;
    }
    for (size_t i = 0; i < given->outputs.count; i++) {
        yard_id in_place = i < given->in_place.count ? given->in_place.ids[i] : 0;
        graph->slots.items[graph->slots.count++] = (slot){given->outputs.ids[i], in_place, index, NONE};
        graph->symbols.items[given->outputs.ids[i]].producer = index;
    }
}

/// The lists' ids are checked.
static yard_status add_node(yard_graph *graph, const yard_node *given, size_t axis) {
    node added = {.first_slot = (uint32_t)graph->slots.count,
                  .input_count = (uint32_t)given->inputs.count,
                  .output_count = (uint32_t)given->outputs.count,
                  .launch = given->launch,
                  .data = given->data,
                  .scratch_size = given->scratch_size,
                  .axis = axis,
                  .strided = given->strided};
    size_t slot_count = given->inputs.count + given->outputs.count;
    YARD_TRY(check_room(graph, slot_count + 1));
    YARD_TRY(check_unwritten(graph, given->outputs));
    YARD_TRY(check_in_place(graph, given));
    YARD_TRY(find_context(graph, given->context, &added.context));
    YARD_TRY(VECTOR_RESERVE(&graph->slots, graph->slots.count + slot_count + 1));
    YARD_TRY(VECTOR_RESERVE(&graph->nodes, graph->nodes.count + 1));
    YARD_TRY(names_keep(&graph->names, given->name, graph->nodes.count, &added.name));

    link_slots(graph, given, (uint32_t)graph->nodes.count);
    graph->nodes.items[graph->nodes.count++] = added;
    graph->contexts[added.context] = given->context;
    graph->context_count = MAX(graph->context_count, added.context + 1);
    return YARD_OK;
}

yard_status yard_graph_add_node(yard_graph *graph, const yard_node *description) {
    REQUIRE(description);
    REQUIRE(description->launch);
    REQUIRE_UNRESERVED(description);
    yard_node given = *description;
    YARD_TRY(check_ids(graph, &given.inputs));
    YARD_TRY(check_ids(graph, &given.outputs));
    YARD_TRY(open_ids(&given.in_place));
    return add_node(graph, &given, 0);
}

/// Refuses `parts` unless they make up `whole` when laid side by side along `axis`.
static yard_status check_parts(const yard_graph *graph, yard_id whole, size_t axis, yard_ids parts) {
    YARD_TRY(graph_check_id(graph, whole));
    yard_shape rest = graph->symbols.items[whole].shape;
    if (axis >= rest.rank) {
        return refuse(graph, whole, "has no such axis");
    }
    for (size_t i = 0; i < parts.count; i++) {
        const yard_shape *part = &graph->symbols.items[parts.ids[i]].shape;
        size_t left = rest.extents[axis];
        rest.extents[axis] = part->extents[axis];
        if (part->type != rest.type || !shapes_coincide(part, &rest) || part->extents[axis] > left) {
            return yard_fail(YARD_INVALID_ARGUMENT,
                             "tensor \"%s\" does not fit as a part of \"%s\" along axis %zu",
                             graph->symbols.items[parts.ids[i]].name, graph->symbols.items[whole].name, axis);
        }
        rest.extents[axis] = left - part->extents[axis];
    }
    return rest.extents[axis] == 0 ? YARD_OK : refuse(graph, whole, "is longer than its parts together");
}

yard_status yard_graph_add_concat(yard_graph *graph, yard_context *context, yard_ids inputs, size_t axis,
                                  yard_id output) {
    YARD_TRY(check_ids(graph, &inputs));
    YARD_TRY(check_parts(graph, output, axis, inputs));
    yard_node concat = {graph->symbols.items[output].name, context, inputs, {&output, 1}, .strided = true};
    return add_node(graph, &concat, axis);
}

static yard_status check_views(yard_graph *graph, yard_id parent, yard_ids views) {
    YARD_TRY(check_unwritten(graph, views));
    for (size_t i = 0; i < views.count; i++) {
        if (views.ids[i] == graph->symbols.items[parent].root) {
            return refuse(graph, views.ids[i], "would be a view of itself, which is a cycle");
        }
        if (graph->symbols.items[views.ids[i]].next_view != 0) {
            return refuse(graph, views.ids[i], "has views already: add a view before the views of it");
        }
    }
    return YARD_OK;
}

static void link_view(yard_graph *graph, yard_id parent_id, const size_t *origin, yard_id id) {
    const symbol *parent = &graph->symbols.items[parent_id];
    symbol *view = &graph->symbols.items[id], *root = &graph->symbols.items[parent->root];
    for (size_t axis = 0; axis < view->shape.rank; axis++) {
        view->origin[axis] = parent->origin[axis] + origin[axis];
    }
    view->root = parent->root;
    view->next_view = root->next_view;
    root->next_view = id;
}

yard_status yard_graph_add_view(yard_graph *graph, yard_id parent, const size_t *origin, yard_id view) {
    REQUIRE(origin);
    YARD_TRY(check_ids(graph, &YARD_IDS(parent, view)));
    const symbol *outer = &graph->symbols.items[parent], *inner = &graph->symbols.items[view];
    if (inner->shape.type != outer->shape.type || inner->shape.rank != outer->shape.rank) {
        return refuse(graph, view, "differs from its parent in type or rank");
    }
    YARD_TRY(window_check(inner->name, origin, inner->shape.extents, outer->name, &outer->shape));
    YARD_TRY(check_views(graph, parent, (yard_ids){&view, 1}));
    link_view(graph, parent, origin, view);
    return YARD_OK;
}

yard_status yard_graph_add_split(yard_graph *graph, yard_id input, size_t axis, yard_ids outputs) {
    YARD_TRY(check_ids(graph, &outputs));
    YARD_TRY(check_parts(graph, input, axis, outputs));
    YARD_TRY(check_views(graph, input, outputs));
    size_t origin[YARD_MAX_RANK] = {};
    for (size_t i = 0; i < outputs.count; i++) {
        link_view(graph, input, origin, outputs.ids[i]);
        origin[axis] += graph->symbols.items[outputs.ids[i]].shape.extents[axis];
    }
    return YARD_OK;
}

yard_status graph_check_order(const yard_graph *graph) {
    for (yard_id id = 1; id < graph->symbols.count; id++) {
        const symbol *tensor = &graph->symbols.items[id];
        if (!has_source(graph, id)) {
            return refuse(graph, id, "has no producer");
        }
        uint32_t producer = graph->symbols.items[tensor->root].producer;
        for (uint32_t use = tensor->first_use; use != NONE; use = graph->slots.items[use].next_use) {
            uint32_t user = graph->slots.items[use].node;
            if (producer != NONE && user <= producer) {
                return yard_fail(
                    YARD_INVALID_ARGUMENT,
                    "tensor \"%s\" is read by \"%s\" before \"%s\" has written it: the graph has a "
                    "cycle, or its nodes are not in execution order",
                    tensor->name, graph->nodes.items[user].name, graph->nodes.items[producer].name);
            }
        }
    }
    return graph->nodes.count > 0 ? YARD_OK : yard_fail(YARD_INVALID_ARGUMENT, "the graph has no nodes");
}
