// Choosing the factory that each tensor is written in.
#include "base/checked.h"
#include "engine/layout.h"
#include "engine/schedule.h"

constexpr uint64_t UNSERVABLE = UINT64_MAX;

void demands_merge(demands *all, const demands *more) {
    all->alignment = MAX(all->alignment, more->alignment);
    all->rigid |= more->rigid;
    all->several |=
        more->several || (all->device != nullptr && more->device != nullptr && all->device != more->device);
    all->device = all->device == nullptr ? more->device : all->device;
}

static void gather_uses(schedule *plan) {
    const yard_graph *graph = plan->graph;
    for (size_t i = 0; i < graph->slots.count; i++) {
        const slot *use = &graph->slots.items[i];
        const node *user = &graph->nodes.items[use->node];
        const yard_context *context = graph->contexts[user->context];
        facts *known = &plan->facts[use->id];
        known->last_use = use->node;
        demands_merge(&known->demands,
                      &(demands){context->alignment, !user->strided, false, context->device});
    }
    for (yard_id id = 1; id < graph->symbols.count; id++) {
        const symbol *tensor = &graph->symbols.items[id];
        facts *known = &plan->facts[id];
        known->home = known->boundary = NONE;
        known->demands.alignment = MAX(known->demands.alignment, yard_type_size(tensor->shape.type));
        if (tensor->role == ROLE_OUTPUT) {
            known->last_use = (uint32_t)graph->nodes.count;
        }
    }
}

static uint64_t plus(uint64_t cost, uint64_t more) {
    return ckd_add(&cost, cost, more) ? UNSERVABLE : cost;
}

/// Readers that would be given a copy in the same factory share it.
typedef struct copies {
    const yard_factory *factories[YARD_MAX_FACTORIES];
    size_t count;
} copies;

static bool is_new_copy(copies *made, const yard_factory *factory) {
    for (size_t i = 0; i < made->count; i++) {
        if (made->factories[i] == factory) {
            return false;
        }
    }
    if (made->count < COUNT_OF(made->factories)) {
        made->factories[made->count++] = factory;
    }
    return true;
}

static uint64_t cost_in_concat(const schedule *plan, const offer *given, const node *concat) {
    const yard_factory *whole = plan->facts[node_outputs(plan->graph, concat)->id].factory;
    const yard_context *context = schedule_context(plan, concat->context);
    if (given->is_whole && factories_join_obstacle(plan, given->factory, whole, context) == nullptr) {
        return 0;
    }
    bool can_copy = factory_is_caller(whole) || factories_can_copy(given->factory, whole);
    return can_copy ? shape_bytes(&given->layout.shape) : UNSERVABLE;
}

/// The bytes that would be copied for the readers of one tensor.
static uint64_t cost_of_readers(const schedule *plan, yard_id id, const offer *given) {
    const yard_graph *graph = plan->graph;
    const symbol *tensor = &graph->symbols.items[id];
    uint64_t cost = tensor->role == ROLE_OUTPUT && !given->factory->maps ? UNSERVABLE : 0;
    copies made;
    made.count = 0;
    for (uint32_t use = tensor->first_use; use != NONE; use = graph->slots.items[use].next_use) {
        const node *user = &graph->nodes.items[graph->slots.items[use].node];
        if (node_is_concat(user)) {
            cost = plus(cost, cost_in_concat(plan, given, user));
            continue;
        }
        reader wanted = {graph->contexts[user->context], user->strided, plan->facts[id].demands.alignment};
        passage way = passage_find(plan, given, &wanted);
        if (way.factory == nullptr) {
            return UNSERVABLE;
        }
        if (way.route == YARD_ROUTE_COPY && is_new_copy(&made, way.factory)) {
            cost = plus(cost, shape_bytes(&tensor->shape));
        }
    }
    return cost;
}

static bool could_join(const schedule *plan, const symbol *part, const yard_factory *whole,
                       const node *concat) {
    if (part->producer == NONE) {
        return false;
    }
    const yard_context *writer = schedule_context(plan, plan->graph->nodes.items[part->producer].context);
    for (size_t rank = 0; rank < writer->factory_count; rank++) {
        const yard_factory *factory = writer->factories[rank];
        if (factory_allocates(factory) &&
            factories_join_obstacle(plan, factory, whole, schedule_context(plan, concat->context)) ==
                nullptr) {
            return true;
        }
    }
    return false;
}

/// The parts choose later, and follow the concatenation if they can.
static uint64_t cost_of_parts(const schedule *plan, const node *concat, const yard_factory *whole) {
    uint64_t cost = 0;
    for (size_t i = 0; i < concat->input_count; i++) {
        const symbol *part = &plan->graph->symbols.items[node_inputs(plan->graph, concat)[i].id];
        cost = plus(cost, could_join(plan, part, whole, concat) ? 0 : shape_bytes(&part->shape));
    }
    return cost;
}

static uint64_t cost_of(const schedule *plan, const node *producer, yard_id id, const yard_factory *factory) {
    const symbol *symbols = plan->graph->symbols.items;
    yard_layout whole;
    if (layout_create("", &symbols[id].shape, factory, nullptr, &whole) != YARD_OK) {
        return UNSERVABLE;
    }
    uint64_t cost = node_is_concat(producer) ? cost_of_parts(plan, producer, factory) : 0;
    for (yard_id view = id; view != 0; view = symbols[view].next_view) {
        offer given = {factory, layout_window(&whole, symbols[view].origin, &symbols[view].shape),
                       shapes_coincide(&symbols[view].shape, &whole.shape)};
        cost = plus(cost, cost_of_readers(plan, view, &given));
    }
    return cost;
}

static bool can_import_output(const schedule *plan, const node *producer, yard_id id) {
    const symbol *tensor = &plan->graph->symbols.items[id];
    offer given = {&plan->caller_outputs, .is_whole = true};
    reader writer = {schedule_context(plan, producer->context), producer->strided, 1};
    return tensor->role == ROLE_OUTPUT && context_may_write(writer.context, given.factory) &&
           layout_create("", &tensor->shape, nullptr, nullptr, &given.layout) == YARD_OK &&
           passage_find(plan, &given, &writer).route == YARD_ROUTE_SHARED;
}

/// Whether the tensor's last reader wants to overwrite it with a result in `factory`'s heap.
static bool is_overwritten_in(const schedule *plan, yard_id id, const yard_factory *factory) {
    const node *last = &plan->graph->nodes.items[MIN(plan->facts[id].last_use, plan->graph->nodes.count - 1)];
    for (size_t i = 0; i < last->output_count; i++) {
        const slot *output = &node_outputs(plan->graph, last)[i];
        if (output->in_place == id && output->node == plan->facts[id].last_use &&
            heaps_are_same(&plan->facts[output->id].factory->heap, &factory->heap)) {
            return true;
        }
    }
    return false;
}

static yard_status choose(schedule *plan, const node *producer, yard_id id) {
    facts *known = &plan->facts[id];
    if (can_import_output(plan, producer, id)) {
        known->factory = &plan->caller_outputs;
        known->factory_reason = "its producer imports the caller's memory";
        return YARD_OK;
    }
    const yard_context *context = schedule_context(plan, producer->context);
    uint64_t least = UNSERVABLE;
    for (size_t rank = 0; rank < context->factory_count; rank++) {
        const yard_factory *factory = context->factories[rank];
        // A tensor and its in-place result are one buffer, so it goes where the result has to be.
        bool joins_result = known->factory != nullptr && is_overwritten_in(plan, id, factory) &&
                            !is_overwritten_in(plan, id, known->factory);
        if (!factory_allocates(factory) || !context_may_write(context, factory) ||
            (least == 0 && !joins_result)) {
            continue;
        }
        uint64_t cost = cost_of(plan, producer, id, factory);
        if (known->factory == nullptr) {
            known->factory_reason = "it ranks first, and no other copies fewer bytes";
        } else if (cost < least) {
            known->factory_reason = "it copies fewer bytes than those that rank higher";
        } else if (cost == least && joins_result) {
            known->factory_reason = "the result that overwrites it has to be there";
        } else {
            continue;
        }
        known->factory = factory;
        least = cost;
    }
    if (known->factory == nullptr) {
        return yard_fail(YARD_UNSUPPORTED, "tensor \"%s\": no factory of \"%s\" can allocate it",
                         plan->graph->symbols.items[id].name, producer->name);
    }
    return YARD_OK;
}

yard_status choose_factories(schedule *plan) {
    gather_uses(plan);
    // Backwards, so that the parts of a concatenation know where it is.
    const yard_graph *graph = plan->graph;
    for (size_t index = graph->nodes.count; index-- > 0;) {
        const node *producer = &graph->nodes.items[index];
        for (size_t i = 0; i < producer->output_count; i++) {
            YARD_TRY(choose(plan, producer, node_outputs(graph, producer)[i].id));
        }
    }
    return YARD_OK;
}
