// The rules by which a tensor gets from one factory to a reader: directly, shared, or copied.
#include <string.h>

#include "engine/layout.h"
#include "engine/schedule.h"

unsigned factories_meet(const yard_factory *from, const yard_factory *to) {
    unsigned sources = from->export_sources & to->import_sources;
    // A native handle means nothing to another device.
    return factory_is_caller(from) || from->device == to->device ? sources
                                                                 : sources & ~(unsigned)YARD_SOURCE_NATIVE;
}

bool factories_can_copy(const yard_factory *from, const yard_factory *to) {
    if (from->device == to->device) {
        return !factory_is_protected(from) || factory_is_protected(to);
    }
    return from->maps && to->maps; // It may go through the host.
}

const yard_factory *context_allocator(const yard_context *context) {
    for (size_t rank = 0; rank < context->factory_count; rank++) {
        if (factory_allocates(context->factories[rank]) &&
            context_may_write(context, context->factories[rank])) {
            return context->factories[rank];
        }
    }
    return nullptr;
}

static bool has_padding_of(const offer *given, const yard_factory *factory) {
    const yard_layout *layout = &given->layout;
    yard_layout padded;
    return given->is_whole && layout_create("", &layout->shape, factory, nullptr, &padded) == YARD_OK &&
           padded.size == layout->size && padded.offset == layout->offset &&
           memcmp(padded.strides, layout->strides, layout->shape.rank * sizeof(size_t)) == 0;
}

/// Why the reader cannot use the tensor where it lies, through `factory`, or null if it can.
static const char *misfit(const offer *given, const yard_factory *factory, const reader *wanted) {
    if (!given->is_whole && !(given->factory->has_views && factory->has_views)) {
        return "it is a window, and a factory has no views";
    }
    if (factory_pads(factory)) {
        return has_padding_of(given, factory) ? nullptr : "the reader's factory needs other padding";
    }
    if (wanted->strided) {
        return nullptr;
    }
    if (factory_pads(given->factory) || !layout_is_dense(&given->layout)) {
        return "the reader needs it dense";
    }
    return given->layout.offset % wanted->alignment == 0 ? nullptr
                                                         : "the window is not aligned for the reader";
}

passage passage_by_copy(const yard_factory *from, const yard_context *context, const char *reason) {
    for (size_t rank = 0; rank < context->factory_count; rank++) {
        const yard_factory *factory = context->factories[rank];
        if (factory_allocates(factory) && factories_can_copy(from, factory)) {
            return (passage){factory, YARD_ROUTE_COPY, reason};
        }
    }
    return (passage){nullptr, YARD_ROUTE_COPY, reason};
}

static bool context_ranks(const yard_context *context, const yard_factory *factory) {
    for (size_t rank = 0; rank < context->factory_count; rank++) {
        if (context->factories[rank] == factory) {
            return true;
        }
    }
    return false;
}

static const char *lack_of_sources(const schedule *plan, const yard_factory *from) {
    if (from == &plan->caller_constants) {
        return "a constant is uploaded once, when compiling";
    }
    if (factory_is_caller(from) && from->export_sources == 0) {
        return "the graph was compiled with no sources to import";
    }
    return "the reader imports no source that the writer exports";
}

passage passage_find(const schedule *plan, const offer *given, const reader *wanted) {
    const yard_factory *from = given->factory;
    const yard_context *context = wanted->context;
    if (plan->options.copy_all) {
        return passage_by_copy(from, context, "`copy_all` is set");
    }
    bool is_ranked = context_ranks(context, from);
    const char *obstacle = is_ranked ? misfit(given, from, wanted) : nullptr;
    if (is_ranked && obstacle == nullptr) {
        return (passage){from, YARD_ROUTE_DIRECT, "both sides use the same factory"};
    }
    bool may_share = factory_is_caller(from) || !plan->options.no_sharing;
    for (size_t rank = 0; rank < context->factory_count; rank++) {
        const yard_factory *factory = context->factories[rank];
        if (factories_meet(from, factory) == 0) {
            continue;
        }
        const char *problem = may_share ? misfit(given, factory, wanted) : "`no_sharing` is set";
        if (problem == nullptr) {
            return (passage){factory, YARD_ROUTE_SHARED, "the reader imports what the writer exports"};
        }
        obstacle = obstacle == nullptr ? problem : obstacle;
    }
    return passage_by_copy(from, context, obstacle == nullptr ? lack_of_sources(plan, from) : obstacle);
}

const char *factories_join_obstacle(const schedule *plan, const yard_factory *part, const yard_factory *whole,
                                    const yard_context *context) {
    if (factory_is_caller(part)) {
        return "it is the caller's memory";
    }
    if (!part->has_views || !whole->has_views || factory_pads(part) || factory_pads(whole)) {
        return "a factory pads, or has no views";
    }
    if (factory_is_caller(whole)
            ? part->device != context->device || factory_is_protected(part) != factory_is_protected(whole)
            : !heaps_are_same(&part->heap, &whole->heap)) {
        return "the concatenation is in other memory";
    }
    offer scalar = {part, .is_whole = true};
    passage way = passage_find(plan, &scalar, &(reader){context, true, 1});
    return way.route == YARD_ROUTE_COPY ? way.reason : nullptr;
}
