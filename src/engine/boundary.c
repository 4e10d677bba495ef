// A graph's inputs and outputs: which devices import them, and what stands in when that fails.
#include "base/checked.h"
#include "engine/layout.h"
#include "engine/schedule.h"

yard_status boundaries_create(schedule *plan) {
    for (yard_id id = 1; id < plan->graph->symbols.count; id++) {
        const symbol *tensor = &plan->graph->symbols.items[id];
        bool is_output = tensor->role == ROLE_OUTPUT;
        if (is_output || tensor->role == ROLE_INPUT) {
            plan->facts[id].boundary = (uint32_t)plan->boundaries.count;
            YARD_TRY(
                VECTOR_PUSH(&plan->boundaries,
                            (boundary){.id = id,
                                       .is_output = is_output,
                                       .size = shape_bytes(&tensor->shape),
                                       .alignment = yard_type_size(tensor->shape.type),
                                       .caller = is_output ? &plan->caller_outputs : &plan->caller_inputs}));
        }
    }
    return YARD_OK;
}

uint32_t boundary_site_of(const boundary *edge, const yard_device *device) {
    for (uint32_t i = 0; i < edge->site_count; i++) {
        if (edge->sites[i].importer->device == device) {
            return i;
        }
    }
    return 0;
}

/// Whether the importer can see what another device sees: the caller's memory, and a stand-in on the host.
static bool can_share(const boundary *edge, const yard_factory *importer) {
    return (factories_meet(edge->caller, importer) & (YARD_SOURCE_HOST | YARD_SOURCE_DESCRIPTOR)) &&
           (yard_device_describe(importer->device)->import_sources & YARD_SOURCE_HOST);
}

bool boundary_add_site(boundary *edge, const yard_context *context, const yard_factory *importer) {
    if (edge->site_count == 0 ||
        edge->sites[boundary_site_of(edge, context->device)].importer->device != context->device) {
        bool shares = edge->site_count > 0;
        if (shares && !(edge->site_count + 1 < MAX_PORTS && can_share(edge, edge->sites[0].importer) &&
                        can_share(edge, importer))) {
            return false;
        }
        edge->sites[edge->site_count++] = (site){context, importer, 0};
    }
    edge->alignment = MAX(edge->alignment, importer->alignment);
    return true;
}

static yard_status choose_fallback(boundary *edge) {
    const yard_factory *factory = context_allocator(edge->sites[0].context);
    yard_heap host = {};
    if (edge->site_count > 1) {
        YARD_TRY(device_find_host(edge->sites[0].importer->device, &host.device));
    } else if (factory == nullptr || !factory->maps) {
        return YARD_OK;
    }
    YARD_TRY(supply_init(&edge->fallback, host.device != nullptr ? &host : &factory->heap));
    for (site *user = edge->sites; user < edge->sites + edge->site_count; user++) {
        YARD_TRY(supply_port(&edge->fallback, user->importer->device, ANY_SOURCE, &user->fallback_port));
    }
    return YARD_OK;
}

yard_status boundaries_finish(schedule *plan) {
    for (size_t i = 0; i < plan->boundaries.count; i++) {
        boundary *edge = &plan->boundaries.items[i];
        bool is_strict = plan->options.strict_import && edge->caller->export_sources != 0;
        if (is_strict && edge->site_count == 0 && edge->copy_reason != nullptr) {
            return yard_fail(YARD_UNSUPPORTED, "tensor \"%s\" cannot be imported: %s",
                             plan->graph->symbols.items[edge->id].name, edge->copy_reason);
        }
        if (!is_strict && edge->site_count > 0 && edge->caller->maps) {
            YARD_TRY(choose_fallback(edge));
        }
    }
    return YARD_OK;
}
