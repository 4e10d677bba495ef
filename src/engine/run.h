// The inside of a run.
#pragma once

#include "engine/binding.h"

/// What a run has for one input or output.
typedef struct terminal {
    const yard_binding *bound; ///< `own`, the caller's, or null.
    yard_binding own;
    block stand_in; ///< Made when first needed, and kept.
} terminal;

struct yard_run {
    schedule *plan;
    list link;
    yard_backing *backings[GROUP_AREAS];
    yard_queue *queues[YARD_GRAPH_MAX_CONTEXTS];
    yard_event **events;
    yard_operand *operands;
    terminal *terminals;
    struct keyed *by_address; ///< Two entries for each terminal, to sort them in.
    bool is_pending;
};

/// Refuses a run whose work is pending.
yard_status run_check_ready(const yard_run *run);

/// Refuses a run that has an unbound input or output, or an output that is known to overlap another of them.
yard_status run_check_bindings(const yard_run *run);
