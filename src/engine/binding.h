// The caller's memory, as a run sees it.
#pragma once

#include "engine/schedule.h"
#include "memyard/run.h"

/// All-zero is one that holds nothing.
struct yard_binding {
    const schedule *plan;
    uint32_t boundary;
    yard_external memory;
    /// One for each site if the memory is used in place. Otherwise the first is what copies go through.
    yard_span spans[MAX_PORTS];
    size_t import_count; ///< How many of them are imports to end.
    bool needs_stand_in; ///< Nodes expect an import, and there is none.
    char copy_reason[200];
};

/// Finds the input or output `id`.
yard_status binding_find_boundary(const schedule *plan, yard_id id, uint32_t *out);

yard_status binding_open(const schedule *plan, uint32_t index, const yard_external *memory,
                         yard_binding *out);
void binding_close(yard_binding *binding);
