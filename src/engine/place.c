// Places, and how one comes to lie in another: as a view, in place, or as part of a concatenation.
#include <string.h>

#include "base/checked.h"
#include "engine/layout.h"
#include "engine/schedule.h"

/// Without a limit, overwriting each part of a split would take time that grows with their square.
constexpr size_t MOST_LIVE_WINDOWS = 1024;

static const size_t ZERO_ORIGIN[YARD_MAX_RANK];
static const char STILL_NEEDED[] = "not in place: the input's bytes are still needed";

static yard_status add(schedule *plan, yard_id id, uint32_t *out) {
    YARD_TRY(VECTOR_RESERVE(&plan->places, plan->places.count + 1));
    *out = (uint32_t)plan->places.count++;
    plan->places.items[*out] = (place){.id = id,
                                       .parent = NONE,
                                       .last_use = plan->facts[id].last_use,
                                       .next_copy = NONE,
                                       .next_live = NONE,
                                       .context = NONE,
                                       .alignment = MAX(plan->facts[id].demands.alignment, 1),
                                       .buffer = NONE,
                                       .lender = *out,
                                       .first_live = *out,
                                       .last_live = *out,
                                       .demands = plan->facts[id].demands};
    return YARD_OK;
}

yard_status place_anchor(schedule *plan, yard_id id, const yard_shape *shape, const yard_factory *factory,
                         area where, uint32_t *out) {
    YARD_TRY(add(plan, id, out));
    place *anchor = &plan->places.items[*out];
    anchor->factory = factory;
    anchor->area = where;
    return layout_create(id == 0 ? "scratch" : plan->graph->symbols.items[id].name, shape, factory, nullptr,
                         &anchor->layout);
}

/// Skips every other ancestor on the way, so that long chains stay cheap. `origin` receives the sum.
static uint32_t climb(schedule *plan, uint32_t index, size_t *origin) {
    place *places = plan->places.items;
    memset(origin, 0, sizeof ZERO_ORIGIN);
    for (; places[index].parent != NONE; index = places[index].parent) {
        place *child = &places[index];
        const place *parent = &places[child->parent];
        bool skips = parent->parent != NONE;
        for (size_t axis = 0; axis < YARD_MAX_RANK; axis++) {
            child->origin[axis] += skips ? parent->origin[axis] : 0;
            origin[axis] += child->origin[axis];
        }
        child->parent = skips ? parent->parent : child->parent;
    }
    return index;
}

place *place_anchor_of(schedule *plan, uint32_t index) {
    place *self = &plan->places.items[index];
    size_t origin[YARD_MAX_RANK];
    return self->parent == NONE ? self : &plan->places.items[climb(plan, index, origin)];
}

offer place_offer(schedule *plan, uint32_t index) {
    size_t origin[YARD_MAX_RANK];
    const place *anchor = &plan->places.items[climb(plan, index, origin)], *self = &plan->places.items[index];
    return (offer){factory_is_caller(anchor->factory) ? anchor->factory : self->factory,
                   layout_window(&anchor->layout, origin, &self->layout.shape),
                   shapes_coincide(&self->layout.shape, &anchor->layout.shape)};
}

/// Turns the anchor `index`, with the places in it, into a window on `parent`.
static void nest(schedule *plan, uint32_t index, uint32_t parent, const size_t *origin) {
    place *inner = &plan->places.items[index], *anchor = place_anchor_of(plan, parent);
    inner->parent = parent;
    memcpy(inner->origin, origin, sizeof inner->origin);
    demands_merge(&anchor->demands, &inner->demands);
    plan->places.items[inner->last_live].next_live = anchor->first_live;
    anchor->first_live = inner->first_live;
}

yard_status place_window(schedule *plan, yard_id id, const yard_shape *shape, uint32_t parent,
                         const size_t *origin, uint32_t *out) {
    YARD_TRY(add(plan, id, out));
    place *window = &plan->places.items[*out];
    window->factory = plan->places.items[parent].factory;
    window->context = plan->places.items[parent].context;
    window->layout.shape = *shape;
    nest(plan, *out, parent, origin);
    return YARD_OK;
}

static bool boxes_overlap(schedule *plan, uint32_t first, uint32_t second) {
    size_t a[YARD_MAX_RANK], b[YARD_MAX_RANK];
    climb(plan, first, a);
    climb(plan, second, b);
    const yard_shape *a_shape = &plan->places.items[first].layout.shape;
    const yard_shape *b_shape = &plan->places.items[second].layout.shape;
    for (size_t axis = 0; axis < a_shape->rank; axis++) {
        if (a[axis] >= b[axis] + b_shape->extents[axis] || b[axis] >= a[axis] + a_shape->extents[axis]) {
            return false;
        }
    }
    return true;
}

/// Looks for another place that needs some of the same elements at this node or later, and forgets dead ones.
static const char *window_obstacle(schedule *plan, uint32_t index, uint32_t node_index) {
    size_t live = 0;
    place *anchor = place_anchor_of(plan, index);
    for (uint32_t *link = &anchor->first_live; *link != NONE;) {
        place *other = &plan->places.items[*link];
        if (other->last_use < node_index && *link != anchor->last_live) {
            *link = other->next_live;
            continue;
        }
        if (*link != index && other->last_use >= node_index && boxes_overlap(plan, index, *link)) {
            return STILL_NEEDED;
        }
        if (other->last_use >= node_index && ++live > MOST_LIVE_WINDOWS) {
            return "not in place: the input is one of too many live windows on a tensor";
        }
        link = &other->next_live;
    }
    return nullptr;
}

static const char *overwrite_obstacle(schedule *plan, uint32_t node_index, uint32_t input, yard_id output) {
    const yard_factory *from = plan->places.items[input].factory, *to = plan->facts[output].factory;
    if (plan->options.copy_all) {
        return "not in place: `copy_all` is set";
    }
    if (place_anchor_of(plan, input)->area != AREA_PLANNED) {
        return "not in place: the input is a constant or the caller's";
    }
    if (plan->places.items[input].last_use > node_index) {
        return STILL_NEEDED;
    }
    if (!heaps_are_same(&from->heap, &to->heap) || ((factory_pads(from) || factory_pads(to)) && from != to)) {
        return "not in place: the output needs other memory";
    }
    return window_obstacle(plan, input, node_index);
}

static bool suits(const offer *given, const yard_factory *factory, const demands *wanted) {
    if (!given->is_whole && !factory->has_views) {
        return false;
    }
    if (factory_pads(factory)) {
        return given->is_whole;
    }
    return !wanted->rigid ||
           (layout_is_dense(&given->layout) && given->layout.offset % wanted->alignment == 0);
}

/// An output of another shape cannot be a window, so it becomes an anchor in the same buffer.
static yard_status take_over(schedule *plan, uint32_t input, yard_id output, uint32_t *out) {
    YARD_TRY(place_anchor(plan, output, &plan->graph->symbols.items[output].shape,
                          plan->facts[output].factory, AREA_PLANNED, out));
    plan->places.items[*out].lender = place_anchor_of(plan, input)->lender;
    plan->places.items[*out].pinned = true;
    // The node's other outputs must not take the same bytes.
    plan->places.items[input].last_use = NONE;
    return YARD_OK;
}

yard_status place_overwrite(schedule *plan, uint32_t node_index, uint32_t input, yard_id output,
                            uint32_t *out, const char **obstacle) {
    *out = NONE;
    *obstacle = overwrite_obstacle(plan, node_index, input, output);
    if (*obstacle != nullptr) {
        return YARD_OK;
    }
    const yard_shape *shape = &plan->graph->symbols.items[output].shape;
    const facts *known = &plan->facts[output];
    offer given = place_offer(plan, input);
    if (shapes_coincide(shape, &given.layout.shape) && suits(&given, known->factory, &known->demands)) {
        YARD_TRY(place_window(plan, output, shape, input, ZERO_ORIGIN, out));
        plan->places.items[*out].factory = known->factory;
        place_anchor_of(plan, input)->pinned |= !known->factory->has_views;
        return YARD_OK;
    }
    if (given.is_whole && !factory_pads(known->factory) && shape_bytes(shape) <= given.layout.size) {
        return take_over(plan, input, output, out);
    }
    *obstacle = "not in place: the output does not fit the input's layout";
    return YARD_OK;
}

const char *place_join(schedule *plan, uint32_t part, uint32_t whole, const size_t *origin) {
    place *anchor = place_anchor_of(plan, part);
    const place *target = &plan->places.items[whole];
    const yard_context *context = schedule_context(plan, target->context);
    offer given = place_offer(plan, part);
    const char *obstacle = factories_join_obstacle(plan, given.factory, target->factory, context);
    if (obstacle != nullptr) {
        return obstacle;
    }
    if (anchor->area != AREA_PLANNED || anchor->pinned || !given.is_whole || anchor == target) {
        return "it lies in another tensor, or cannot be a window";
    }
    if (target->area == AREA_CALLER && anchor->demands.several) {
        return "it is used by a device that does not import the output";
    }
    offer window = {.layout = layout_window(&target->layout, origin, &given.layout.shape)};
    if (!suits(&window, given.factory, &anchor->demands)) {
        return "a node needs it dense and aligned, which its window is not";
    }
    nest(plan, (uint32_t)(anchor - plan->places.items), whole, origin);
    return nullptr;
}

/// A kernel's argument must be aligned, so a span may start before the first element.
static void fit_span(place *self) {
    yard_layout *layout = &self->layout;
    if (!factory_pads(self->factory)) {
        self->span_offset = layout->offset - layout->offset % self->alignment;
        layout->offset -= self->span_offset;
        layout->size = layout->offset + layout_reach(layout);
    }
}

void places_settle(schedule *plan) {
    // Anchors keep their layouts, which the others are worked out from.
    for (uint32_t index = 0; index < plan->places.count; index++) {
        places_prefetch_after(plan, index);
        place *self = &plan->places.items[index];
        const place *lender = &plan->places.items[place_anchor_of(plan, index)->lender];
        self->area = lender->area;
        self->buffer = lender->buffer;
        if (self->parent != NONE) {
            self->layout = place_offer(plan, index).layout;
            fit_span(self);
        }
    }
}
