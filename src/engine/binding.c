// Importing the caller's memory where nodes use it, or finding a way to copy it.
#include "engine/binding.h"

#include <stdio.h>

#include "base/status.h"

yard_status binding_find_boundary(const schedule *plan, yard_id id, uint32_t *out) {
    YARD_TRY(graph_check_id(plan->graph, id));
    *out = plan->facts[id].boundary;
    if (*out == NONE) {
        return yard_fail(YARD_INVALID_ARGUMENT, "tensor \"%s\" is neither an input nor an output",
                         plan->graph->symbols.items[id].name);
    }
    return YARD_OK;
}

static void end_imports(yard_binding *binding) {
    while (binding->import_count > 0) {
        // The runs that used it are complete. Naming no queue would wait for all the others too.
        yard_free(schedule_context(binding->plan, 0)->queue, binding->spans[--binding->import_count]);
    }
}

static yard_status add_import(yard_binding *binding, yard_device *device, size_t size) {
    // There may be several imports, and the memory is released once.
    yard_external borrowed = binding->memory;
    borrowed.release = nullptr;
    borrowed.size = size;
    YARD_TRY(yard_import(device, &borrowed, &binding->spans[binding->import_count]));
    binding->import_count++;
    return YARD_OK;
}

static yard_status import_at_sites(yard_binding *binding, const boundary *edge) {
    for (const site *user = edge->sites; user < edge->sites + edge->site_count; user++) {
        // A native handle belongs to the first device that uses the tensor.
        unsigned sources = factories_meet(edge->caller, user->importer);
        sources &= user == edge->sites ? ANY_SOURCE : ~(unsigned)YARD_SOURCE_NATIVE;
        YARD_TRY(external_check(&binding->memory, sources, edge->size, edge->alignment));
        YARD_TRY(add_import(binding, user->importer->device, binding->memory.size));
    }
    return YARD_OK;
}

/// Makes the first span one that copies can use.
static yard_status open_for_copies(yard_binding *binding, const boundary *edge) {
    const yard_external *memory = &binding->memory;
    if (memory->source == YARD_SOURCE_HOST) {
        REQUIRE(memory->pointer);
        binding->spans[0] = yard_span_at((char *)memory->pointer + memory->offset, edge->size);
        return YARD_OK;
    }
    yard_device *host = nullptr;
    YARD_TRY(device_find_host(schedule_context(binding->plan, 0)->device, &host));
    if (memory->source == YARD_SOURCE_DESCRIPTOR && add_import(binding, host, memory->size) == YARD_OK) {
        return YARD_OK;
    }
    if (memory->source == YARD_SOURCE_PROTECTED || edge->site_count == 0) {
        return yard_fail(YARD_UNSUPPORTED, "the memory can be neither imported nor copied: %s",
                         binding->copy_reason);
    }
    return add_import(binding, edge->sites[0].importer->device, memory->size);
}

static yard_status open_memory(yard_binding *binding, const boundary *edge) {
    YARD_TRY(external_check(&binding->memory, ANY_SOURCE, edge->size, 1));
    if (edge->is_output && binding->memory.read_only) {
        return yard_fail(YARD_INVALID_ARGUMENT, "an output's memory cannot be read-only");
    }
    if (edge->size == 0 || (edge->site_count == 0 && edge->copy_reason == nullptr)) {
        return YARD_OK; // Nothing will touch it.
    }
    const char *reason = edge->copy_reason;
    if (edge->site_count > 0) {
        yard_status status = import_at_sites(binding, edge);
        if (status == YARD_OK || edge->fallback.port_count == 0) {
            return status;
        }
        end_imports(binding);
        binding->needs_stand_in = true;
        reason = yard_error_message();
    }
    snprintf(binding->copy_reason, sizeof binding->copy_reason, "%s", reason);
    return open_for_copies(binding, edge);
}

yard_status binding_open(const schedule *plan, uint32_t index, const yard_external *memory,
                         yard_binding *out) {
    const boundary *edge = &plan->boundaries.items[index];
    *out = (yard_binding){.plan = plan, .boundary = index, .memory = *memory};
    yard_status status = open_memory(out, edge);
    if (status != YARD_OK) {
        yard_fail(status, "tensor \"%s\": %s", plan->graph->symbols.items[edge->id].name,
                  yard_error_message());
        end_imports(out);
        *out = (yard_binding){};
    }
    return status;
}

void binding_close(yard_binding *binding) {
    end_imports(binding);
    if (binding->memory.release != nullptr) {
        binding->memory.release(binding->memory.context);
    }
    binding->memory.release = nullptr;
}

yard_status yard_binding_create(yard_graph *graph, yard_id id, const yard_external *memory,
                                yard_binding **out) {
    YARD_TRY(graph_check_compiled(graph));
    REQUIRE(memory);
    REQUIRE_UNRESERVED(memory);
    REQUIRE(out);
    uint32_t index = NONE;
    YARD_TRY(binding_find_boundary(graph->schedule, id, &index));
    yard_binding *binding = malloc(sizeof *binding);
    if (binding == nullptr) {
        return out_of_host_memory();
    }
    yard_status status = binding_open(graph->schedule, index, memory, binding);
    if (status != YARD_OK) {
        free(binding);
        return status;
    }
    *out = binding;
    return YARD_OK;
}

void yard_binding_destroy(yard_binding *binding) {
    if (binding != nullptr) {
        binding_close(binding);
        free(binding);
    }
}
