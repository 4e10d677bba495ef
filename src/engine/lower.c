// Walking the nodes in order: giving each its operands, by a copy where need be, and a home for its outputs.
#include "base/checked.h"
#include "base/status.h"
#include "engine/layout.h"
#include "engine/schedule.h"

static const char CALLER[] = "caller";

typedef struct lowering {
    schedule *plan;
    const symbol *symbols;
    uint32_t node_index;
    const char *node_name;
    touch *operands; ///< Of the node at hand. They wait here while its copies are added.
} lowering;

static place *place_at(const lowering *state, uint32_t index) {
    return &state->plan->places.items[index];
}

/// The input or output that a place lies in, or null.
static boundary *boundary_of(const lowering *state, uint32_t index) {
    const place *anchor = place_anchor_of(state->plan, index);
    return anchor->area == AREA_CALLER ? &state->plan->boundaries.items[anchor->buffer] : nullptr;
}

static const char *producer_name(const lowering *state, yard_id id) {
    uint32_t producer = state->symbols[state->symbols[id].root].producer;
    return producer == NONE ? CALLER : state->plan->graph->nodes.items[producer].name;
}

static yard_status add_edge(const lowering *state, yard_id id, const yard_factory *from, passage way,
                            size_t bytes) {
    state->plan->bytes_copied += bytes;
    return VECTOR_PUSH(&state->plan->edges,
                       (yard_edge){id, state->symbols[id].name, producer_name(state, id), state->node_name,
                                   from->id, way.factory->id, way.route, bytes, way.reason});
}

static yard_status refuse_edge(const lowering *state, yard_id id, const yard_factory *from,
                               const char *reason) {
    return yard_fail(YARD_UNSUPPORTED,
                     "tensor \"%s\": no factory can take it from \"%s\" (in %s) to \"%s\": %s, and %s",
                     state->symbols[id].name, producer_name(state, id), from->id, state->node_name, reason,
                     factory_is_protected(from) ? "protected memory is not copied out"
                                                : "a copy needs factories that allocate and map");
}

static touch touch_by_owner(const lowering *state, uint32_t index) {
    return (touch){.place = index, .sources = ANY_SOURCE, .device = place_at(state, index)->factory->device};
}

static yard_status add_copy(const lowering *state, uint32_t to, uint32_t from, uint32_t context) {
    schedule *plan = state->plan;
    // A device's own queue reads its memory without a detour.
    uint32_t writer = place_at(state, from)->context;
    if (writer != NONE && device_is_like_host(schedule_context(plan, context)->device) &&
        !device_is_like_host(schedule_context(plan, writer)->device)) {
        context = writer;
    }
    task copy = {NONE, context, (uint32_t)plan->touches.count, 1, 1, .event = NONE};
    YARD_TRY(VECTOR_PUSH(&plan->touches, touch_by_owner(state, from)));
    YARD_TRY(VECTOR_PUSH(&plan->touches, touch_by_owner(state, to)));
    return place_at(state, to)->area == AREA_CONSTANT ? VECTOR_PUSH(&plan->uploads, copy)
                                                      : VECTOR_PUSH(&plan->tasks, copy);
}

/// As passage_find(), and a device that shares the caller's memory becomes a site of it.
static passage reach(const lowering *state, uint32_t index, const reader *wanted) {
    offer given = place_offer(state->plan, index);
    passage way = passage_find(state->plan, &given, wanted);
    boundary *edge = boundary_of(state, index);
    if (edge != nullptr && way.route == YARD_ROUTE_SHARED &&
        !boundary_add_site(edge, wanted->context, way.factory)) {
        way = passage_by_copy(given.factory, wanted->context,
                              "another device imports it, and they cannot share");
    }
    if (edge != nullptr && way.route == YARD_ROUTE_COPY) {
        edge->copy_reason = way.reason;
    }
    return way;
}

static touch use(const lowering *state, uint32_t index, passage way) {
    place_anchor_of(state->plan, index)->pinned |= !way.factory->has_views || factory_pads(way.factory);
    unsigned sources = way.route == YARD_ROUTE_SHARED
                           ? factories_meet(place_at(state, index)->factory, way.factory)
                           : ANY_SOURCE;
    return (touch){.place = index, .sources = sources, .device = way.factory->device};
}

/// Finds a copy that an earlier reader was given and this one can use.
static bool reuse_copy(const lowering *state, uint32_t home, const reader *wanted, passage *way, touch *out) {
    for (uint32_t copy = place_at(state, home)->next_copy; copy != NONE;
         copy = place_at(state, copy)->next_copy) {
        passage found = reach(state, copy, wanted);
        if (found.route != YARD_ROUTE_COPY) {
            *out = use(state, copy, found);
            *way = (passage){found.factory, YARD_ROUTE_COPY, "it uses the copy that an earlier edge made"};
            return true;
        }
    }
    return false;
}

/// Brings a tensor within a reader's reach.
static yard_status serve(const lowering *state, yard_id id, uint32_t context, bool strided, touch *out) {
    schedule *plan = state->plan;
    uint32_t home = plan->facts[id].home;
    reader wanted = {schedule_context(plan, context), strided, plan->facts[id].demands.alignment};
    const yard_factory *from = place_offer(plan, home).factory;
    passage way = reach(state, home, &wanted);
    if (way.route != YARD_ROUTE_COPY) {
        *out = use(state, home, way);
        return add_edge(state, id, from, way, 0);
    }
    if (!plan->options.copy_all && reuse_copy(state, home, &wanted, &way, out)) {
        return add_edge(state, id, from, way, 0);
    }
    if (way.factory == nullptr) {
        return refuse_edge(state, id, from, way.reason);
    }
    bool is_constant = from == &plan->caller_constants;
    uint32_t copy = NONE;
    YARD_TRY(place_anchor(plan, id, &state->symbols[id].shape, way.factory,
                          is_constant ? AREA_CONSTANT : AREA_PLANNED, &copy));
    place_at(state, copy)->context = context;
    place_at(state, copy)->next_copy = place_at(state, home)->next_copy;
    place_at(state, home)->next_copy = copy;
    *out = touch_by_owner(state, copy);
    YARD_TRY(add_copy(state, copy, home, context));
    return add_edge(state, id, from, way, is_constant ? 0 : shape_bytes(&state->symbols[id].shape));
}

static void decide(const lowering *state, yard_id id, yard_storage storage, const char *reason) {
    state->plan->facts[id].storage = storage;
    state->plan->facts[id].storage_reason = reason;
}

/// Gives a tensor its home, and its views theirs.
static yard_status move_in(const lowering *state, yard_id id, uint32_t home, uint32_t context) {
    facts *known = state->plan->facts;
    known[id].home = home;
    place_at(state, home)->context = context;
    for (yard_id view = state->symbols[id].next_view; view != 0; view = state->symbols[view].next_view) {
        YARD_TRY(place_window(state->plan, view, &state->symbols[view].shape, home,
                              state->symbols[view].origin, &known[view].home));
        known[view].factory = known[id].factory;
        known[view].factory_reason = "it is its root's";
        decide(state, view, YARD_STORAGE_VIEW, "it is a window on its root");
    }
    return YARD_OK;
}

static yard_status place_in_caller(const lowering *state, yard_id id, uint32_t *out) {
    uint32_t index = state->plan->facts[id].boundary;
    YARD_TRY(place_anchor(state->plan, id, &state->symbols[id].shape,
                          state->plan->boundaries.items[index].caller, AREA_CALLER, out));
    place_at(state, *out)->buffer = index;
    return YARD_OK;
}

static yard_status house_source(const lowering *state, yard_id id) {
    schedule *plan = state->plan;
    uint32_t home = NONE;
    if (state->symbols[id].role == ROLE_INPUT) {
        YARD_TRY(place_in_caller(state, id, &home));
        decide(state, id, YARD_STORAGE_CALLER, "it is an input");
    } else {
        YARD_TRY(place_anchor(plan, id, &state->symbols[id].shape, &plan->caller_constants,
                              AREA_CONSTANT_DATA, &home));
        decide(state, id, YARD_STORAGE_CONSTANT, "all runs share it");
    }
    plan->facts[id].factory = place_at(state, home)->factory;
    plan->facts[id].factory_reason = "it comes from the caller";
    return move_in(state, id, home, NONE);
}

/// The place in which the node reads `id`, or NONE if it reads it twice.
static uint32_t sole_operand(const lowering *state, const node *operation, yard_id id) {
    uint32_t found = NONE, count = 0;
    for (size_t i = 0; i < operation->input_count; i++) {
        if (node_inputs(state->plan->graph, operation)[i].id == id) {
            found = state->operands[i].place;
            count++;
        }
    }
    return count == 1 ? found : NONE;
}

static yard_status house_in_plan(const lowering *state, const node *operation, const slot *output,
                                 uint32_t *out) {
    const char *obstacle = "it needs memory of its own";
    uint32_t input = output->in_place == 0 ? NONE : sole_operand(state, operation, output->in_place);
    *out = NONE;
    if (input != NONE) {
        YARD_TRY(place_overwrite(state->plan, state->node_index, input, output->id, out, &obstacle));
    } else if (output->in_place != 0) {
        obstacle = "not in place: the node reads that input twice";
    }
    if (*out != NONE) {
        decide(state, output->id, YARD_STORAGE_IN_PLACE, "its input dies at its producer");
        return YARD_OK;
    }
    decide(state, output->id, YARD_STORAGE_PLANNED, obstacle);
    return place_anchor(state->plan, output->id, &state->symbols[output->id].shape,
                        state->plan->facts[output->id].factory, AREA_PLANNED, out);
}

static yard_status house_output(const lowering *state, const node *operation, const slot *output,
                                touch *out) {
    const yard_context *context = schedule_context(state->plan, operation->context);
    *out = (touch){.sources = ANY_SOURCE, .device = context->device};
    if (factory_is_caller(state->plan->facts[output->id].factory)) {
        YARD_TRY(place_in_caller(state, output->id, &out->place));
        reach(state, out->place, &(reader){context, operation->strided, 1});
        decide(state, output->id, YARD_STORAGE_CALLER, "it is an imported output");
    } else {
        YARD_TRY(house_in_plan(state, operation, output, &out->place));
    }
    return move_in(state, output->id, out->place, operation->context);
}

static yard_status house_scratch(const lowering *state, const node *operation, touch *out) {
    const yard_context *context = schedule_context(state->plan, operation->context);
    const yard_factory *factory = context_allocator(context);
    if (factory == nullptr) {
        return yard_fail(YARD_UNSUPPORTED, "node \"%s\": no factory can allocate its scratch",
                         operation->name);
    }
    uint32_t scratch = NONE;
    YARD_TRY(place_anchor(state->plan, 0, &YARD_SHAPE(YARD_U8, operation->scratch_size), factory,
                          state->plan->options.scratch_arena == nullptr ? AREA_PLANNED : AREA_SCRATCH,
                          &scratch));
    place_at(state, scratch)->alignment = context->alignment;
    *out = touch_by_owner(state, scratch);
    return YARD_OK;
}

static yard_status lower_operator(const lowering *state, const node *operation) {
    schedule *plan = state->plan;
    uint32_t reads = operation->input_count, writes = operation->output_count + (operation->scratch_size > 0);
    touch *next = state->operands;
    for (size_t i = 0; i < operation->input_count; i++) {
        YARD_TRY(serve(state, node_inputs(plan->graph, operation)[i].id, operation->context,
                       operation->strided, next++));
    }
    for (size_t i = 0; i < operation->output_count; i++) {
        YARD_TRY(house_output(state, operation, &node_outputs(plan->graph, operation)[i], next++));
    }
    if (operation->scratch_size > 0) {
        YARD_TRY(house_scratch(state, operation, next));
    }
    task launch = {state->node_index, operation->context, (uint32_t)plan->touches.count, reads, writes,
                   .event = NONE};
    for (size_t i = 0; i < reads + writes; i++) {
        YARD_TRY(VECTOR_PUSH(&plan->touches, state->operands[i]));
    }
    return VECTOR_PUSH(&plan->tasks, launch);
}

/// The factory through which a context copies to or from a place: the importer, if it is the caller's memory.
static const yard_factory *copier_of(const lowering *state, uint32_t index, uint32_t context) {
    const yard_factory *factory = place_offer(state->plan, index).factory;
    if (!factory_is_caller(factory)) {
        return factory;
    }
    passage way = reach(state, index, &(reader){schedule_context(state->plan, context), true, 1});
    return way.route == YARD_ROUTE_SHARED ? way.factory : factory;
}

/// Copies a tensor into a place that is there already.
static yard_status copy_into(const lowering *state, uint32_t to, const yard_factory *to_factory, yard_id id,
                             uint32_t context, const char *reason) {
    touch from = {.place = state->plan->facts[id].home};
    if (place_anchor_of(state->plan, from.place)->area == AREA_CONSTANT_DATA) {
        YARD_TRY(serve(state, id, context, true, &from));
    }
    const yard_factory *from_factory = copier_of(state, from.place, context);
    if (!factories_can_copy(from_factory, to_factory)) {
        return refuse_edge(state, id, from_factory, reason);
    }
    YARD_TRY(add_copy(state, to, from.place, context));
    return add_edge(state, id, from_factory, (passage){to_factory, YARD_ROUTE_COPY, reason},
                    shape_bytes(&state->symbols[id].shape));
}

static yard_status lower_part(const lowering *state, yard_id id, uint32_t whole, const size_t *origin) {
    schedule *plan = state->plan;
    uint32_t home = plan->facts[id].home, context = place_at(state, whole)->context;
    const yard_factory *from = place_offer(plan, home).factory, *to = place_at(state, whole)->factory;
    const char *obstacle = place_join(plan, home, whole, origin);
    if (obstacle == nullptr) {
        if (plan->facts[id].storage == YARD_STORAGE_PLANNED) {
            decide(state, id, YARD_STORAGE_VIEW, "it is written straight into a concatenation");
        }
        yard_route route = from == to ? YARD_ROUTE_DIRECT : YARD_ROUTE_SHARED;
        return add_edge(state, id, from,
                        (passage){to, route, "it is written straight into the concatenation"}, 0);
    }
    uint32_t window = NONE;
    YARD_TRY(place_window(plan, 0, &state->symbols[id].shape, whole, origin, &window));
    return copy_into(state, window, copier_of(state, whole, context), id, context, obstacle);
}

static yard_status lower_concat(const lowering *state, const node *concat) {
    const yard_graph *graph = state->plan->graph;
    touch whole;
    YARD_TRY(house_output(state, concat, node_outputs(graph, concat), &whole));
    size_t origin[YARD_MAX_RANK] = {};
    for (size_t i = 0; i < concat->input_count; i++) {
        yard_id part = node_inputs(graph, concat)[i].id;
        YARD_TRY(lower_part(state, part, whole.place, origin));
        origin[concat->axis] += state->symbols[part].shape.extents[concat->axis];
    }
    return YARD_OK;
}

/// Why an output's producer does not write it into the caller's memory.
static const char *download_reason(const lowering *state, yard_id id) {
    if (state->plan->caller_outputs.export_sources == 0) {
        return "the graph was compiled with no sources to import";
    }
    return state->symbols[id].root != id ? "it is a view"
                                         : "its producer cannot import dense memory of those sources";
}

static yard_status hand_over(const lowering *state, boundary *edge) {
    const facts *known = &state->plan->facts[edge->id];
    if (known->storage == YARD_STORAGE_CALLER) {
        passage way = {edge->caller, YARD_ROUTE_SHARED, "it is written straight into the caller's memory"};
        return add_edge(state, edge->id, edge->sites[0].importer, way, 0);
    }
    uint32_t target = NONE, writer = place_at(state, known->home)->context;
    edge->copy_reason = download_reason(state, edge->id);
    YARD_TRY(place_in_caller(state, edge->id, &target));
    return copy_into(state, target, edge->caller, edge->id, writer == NONE ? 0 : writer, edge->copy_reason);
}

static yard_status lower_all(lowering *state) {
    const yard_graph *graph = state->plan->graph;
    for (yard_id id = 1; id < graph->symbols.count; id++) {
        if (state->symbols[id].role == ROLE_INPUT || state->symbols[id].role == ROLE_CONSTANT) {
            YARD_TRY(house_source(state, id));
        }
    }
    for (; state->node_index < graph->nodes.count; state->node_index++) {
        const node *operation = &graph->nodes.items[state->node_index];
        state->node_name = operation->name;
        YARD_TRY(node_is_concat(operation) ? lower_concat(state, operation)
                                           : lower_operator(state, operation));
    }
    // A copy to ordinary memory holds up the host, so those come after everything is submitted.
    state->node_name = CALLER;
    for (size_t i = 0; i < state->plan->boundaries.count; i++) {
        if (state->plan->boundaries.items[i].is_output) {
            YARD_TRY(hand_over(state, &state->plan->boundaries.items[i]));
        }
    }
    return YARD_OK;
}

/// Growing these step by step would fault in each of their pages several times over.
static yard_status reserve_likely_room(schedule *plan) {
    const yard_graph *graph = plan->graph;
    YARD_TRY(VECTOR_RESERVE(&plan->places, graph->slots.count));
    YARD_TRY(VECTOR_RESERVE(&plan->touches, graph->slots.count));
    YARD_TRY(VECTOR_RESERVE(&plan->edges, graph->slots.count));
    return VECTOR_RESERVE(&plan->tasks, graph->nodes.count);
}

yard_status lower_nodes(schedule *plan) {
    YARD_TRY(reserve_likely_room(plan));
    for (size_t i = 0; i < plan->graph->nodes.count; i++) {
        const node *operation = &plan->graph->nodes.items[i];
        plan->most_touches = MAX(plan->most_touches, operation->input_count + operation->output_count + 1);
    }
    lowering state = {plan, plan->graph->symbols.items,
                      .operands = calloc(plan->most_touches + 1, sizeof(touch))};
    yard_status status = state.operands == nullptr ? out_of_host_memory() : lower_all(&state);
    free(state.operands);
    return status;
}
