// A graph as it was described.
#pragma once

#include "base/vector.h"
#include "engine/names.h"
#include "memyard/graph.h"

constexpr uint32_t NONE = YARD_NO_INDEX;

typedef enum role {
    ROLE_INNER,
    ROLE_INPUT,
    ROLE_OUTPUT,
    ROLE_CONSTANT,
} role;

/// A tensor of the graph. A view of a view is kept as a view of their root.
typedef struct symbol {
    const char *name;
    yard_shape shape;
    role role;
    const void *data;   ///< A constant's.
    uint32_t producer;  ///< A node, or NONE.
    uint32_t first_use; ///< The head of a list of slots, or NONE.
    yard_id root;       ///< Itself, unless it is a view.
    yard_id next_view;  ///< From a root through all its views, to 0.
    size_t origin[YARD_MAX_RANK];
} symbol;

/// One input or output of a node.
typedef struct slot {
    yard_id id;
    yard_id in_place; ///< For an output.
    uint32_t node;
    uint32_t next_use; ///< For an input.
} slot;

typedef struct node {
    const char *name;
    uint32_t context;
    uint32_t first_slot; ///< The inputs, then the outputs.
    uint32_t input_count, output_count;
    yard_status (*launch)(const yard_step *step); ///< Null in a concatenation.
    void *data;
    size_t scratch_size;
    size_t axis;
    bool strided;
} node;

struct yard_graph {
    VECTOR(symbol) symbols; ///< By id, so the first is unused.
    VECTOR(node) nodes;
    VECTOR(slot) slots;
    name_store names;
    const yard_context *contexts[YARD_GRAPH_MAX_CONTEXTS];
    size_t context_count;
    struct schedule *schedule; ///< Null until it is compiled.
};

static inline bool node_is_concat(const node *operation) {
    return operation->launch == nullptr;
}

static inline const slot *node_inputs(const yard_graph *graph, const node *operation) {
    return graph->slots.items + operation->first_slot;
}

static inline const slot *node_outputs(const yard_graph *graph, const node *operation) {
    return node_inputs(graph, operation) + operation->input_count;
}

/// Refuses a number that is none of the graph's tensors.
yard_status graph_check_id(const yard_graph *graph, yard_id id);

/// Refuses a graph in which something is read that is not yet written.
yard_status graph_check_order(const yard_graph *graph);

yard_status graph_check_compiled(const yard_graph *graph);
