// Graphs: describe nodes and tensors, and get every tensor placed with little memory and few copies.
//
//     YARD_TRY(yard_graph_create(&graph));
//     YARD_TRY(yard_graph_add_input(graph, "x", shape, &x));
//     YARD_TRY(yard_graph_add_output(graph, "y", shape, &y));
//     yard_node node = {"relu", context, YARD_IDS(x), YARD_IDS(y), .launch = launch_relu};
//     YARD_TRY(yard_graph_add_node(graph, &node));
//     YARD_TRY(yard_graph_compile(graph, NULL));
//
// Then see memyard/run.h. One thread builds a graph. Once it is compiled, any number may use it.
#ifndef MEMYARD_GRAPH_H
#define MEMYARD_GRAPH_H

#include "memyard/tensor.h"

#define YARD_GRAPH_MAX_CONTEXTS 64
#define YARD_GRAPH_MAX_SIZE 20000000 ///< Tensors, nodes and their operands together.

typedef struct yard_graph yard_graph;

/// A tensor of a graph. They are numbered from 1 as they are added, and 0 is none.
typedef uint32_t yard_id;

#define YARD_MAX_LISTED_IDS 8

/// A list of tensors: either YARD_IDS(left, right), or {array, count} for any number of them.
typedef struct yard_ids {
    const yard_id *ids; ///< NULL if they are in `listed`.
    size_t count;
    yard_id listed[YARD_MAX_LISTED_IDS];
} yard_ids;

// The list holds its ids itself, so it can be stored and returned.
#ifdef __cplusplus
#define YARD_IDS(...) yard_ids_of(__VA_ARGS__)
extern "C++" template <typename... Ids>
constexpr yard_ids yard_ids_of(Ids... ids) {
    return {nullptr, sizeof...(ids), {static_cast<yard_id>(ids)...}};
}
#else
#define YARD_IDS(...) ((yard_ids){NULL, sizeof((yard_id[]){__VA_ARGS__}) / sizeof(yard_id), {__VA_ARGS__}})
#endif

/// A tensor during one run. The span can be passed to a kernel of the node's device.
typedef struct yard_operand {
    yard_span span;
    const yard_layout *layout;
} yard_operand;

/// What a node works with. It is valid during the call.
typedef struct yard_step {
    yard_queue *queue;
    const yard_operand *inputs, *outputs;
    size_t input_count, output_count;
    yard_span scratch;
    void *data; ///< The node's.
} yard_step;

typedef struct yard_node {
    const char *name; ///< Copied, as are the lists. May be NULL.
    yard_context *context;
    yard_ids inputs, outputs;
    /// Submits the node's work to `step->queue`, on the thread that submits the run. Concurrent runs call it
    /// at the same time.
    yard_status (*launch)(const yard_step *step);
    void *data;
    /// For each output in turn, an input that it may overwrite, or 0. That happens if the input dies here.
    yard_ids in_place;
    /// The node honours its operands' strides and offsets, so they may be any windows. Otherwise each is
    /// dense from the start of its span, or padded just as its factory asks.
    bool strided;
    size_t scratch_size; ///< Bytes that it needs while it runs.
    uint64_t reserved[4];
} yard_node;

YARD_API yard_status yard_graph_create(yard_graph **out);

/// Release the graph's runs and destroy its bindings first. NULL is ignored.
YARD_API void yard_graph_destroy(yard_graph *graph);

/// Each adds a tensor. `name` is copied, and may be NULL. The caller's side of a tensor is dense.
YARD_API yard_status yard_graph_add_tensor(yard_graph *graph, const char *name, yard_shape shape,
                                           yard_id *out);
YARD_API yard_status yard_graph_add_input(yard_graph *graph, const char *name, yard_shape shape,
                                          yard_id *out);
YARD_API yard_status yard_graph_add_output(yard_graph *graph, const char *name, yard_shape shape,
                                           yard_id *out);

/// `data` is read by yard_graph_compile(), which uploads it once for all runs.
YARD_API yard_status yard_graph_add_constant(yard_graph *graph, const char *name, yard_shape shape,
                                             const void *data, yard_id *out);

/// Adds the next node in execution order.
YARD_API yard_status yard_graph_add_node(yard_graph *graph, const yard_node *description);

/// Adds a node that joins `inputs` along `axis`. Where layouts and nodes allow, the inputs are written
/// straight into `output`. Otherwise `context` copies them.
YARD_API yard_status yard_graph_add_concat(yard_graph *graph, yard_context *context, yard_ids inputs,
                                           size_t axis, yard_id output);

/// Makes `view` the window at `origin` in `parent`. A node that cannot read it there gets a copy.
///
/// Returns YARD_OUT_OF_RANGE if it is not within its parent.
YARD_API yard_status yard_graph_add_view(yard_graph *graph, yard_id parent, const size_t *origin,
                                         yard_id view);

/// Makes `outputs` the views that cut all of `input` along `axis`.
YARD_API yard_status yard_graph_add_split(yard_graph *graph, yard_id input, size_t axis, yard_ids outputs);

typedef struct yard_graph_options {
    size_t runs; ///< How many can go on at once. The default is 1. Not with `arena`.
    /// Masks of yard_source: the caller's memory that nodes should use in place. By default it is copied.
    /// YARD_SOURCE_PROTECTED must stand alone.
    unsigned input_sources, output_sources;
    bool strict_import; ///< Fail where the caller's memory cannot be imported, instead of copying it.
    bool no_sharing;    ///< Copy between backends even where one could export and the other import.
    bool copy_all;      ///< For debugging: a copy on every edge, no views and nothing in place.
    yard_planning planning;
    /// An arena to join as a group, so that graphs take turns in the same memory. The caller adds its
    /// backings, and destroys it after the graph.
    yard_arena *arena;
    /// Likewise for the nodes' scratch memory, which a run then holds only while its work is pending.
    yard_arena *scratch_arena;
    uint64_t reserved[4];
} yard_graph_options;

/// Decides every edge, plans, allocates, and uploads the constants. The graph cannot change afterwards.
///
/// A cycle, a tensor with no producer and an edge that no factory can serve fail, naming the tensor.
YARD_API yard_status yard_graph_compile(yard_graph *graph, const yard_graph_options *options);

typedef enum yard_route {
    YARD_ROUTE_DIRECT, ///< Both sides use the same factory.
    YARD_ROUTE_SHARED, ///< One exports and the other imports.
    YARD_ROUTE_COPY,
} yard_route;

/// How a tensor gets to one of its readers. The strings live as long as the graph.
typedef struct yard_edge {
    yard_id id;
    const char *tensor;
    const char *producer, *consumer; ///< Nodes, or "caller".
    const char *from, *to;           ///< Factories, or "caller".
    yard_route route;
    size_t bytes_copied; ///< In each run.
    const char *reason;
} yard_edge;

/// Lists a compiled graph's edges in execution order.
YARD_API const yard_edge *yard_graph_edges(const yard_graph *graph, size_t *count);

/// Such as "direct".
YARD_API const char *yard_route_name(yard_route route);

typedef enum yard_storage {
    YARD_STORAGE_PLANNED,  ///< A buffer of its own in the plan.
    YARD_STORAGE_IN_PLACE, ///< Where an input of its producer was.
    YARD_STORAGE_VIEW,     ///< A window on its parent, or on the concatenation that it is part of.
    YARD_STORAGE_CONSTANT,
    YARD_STORAGE_CALLER, ///< The caller's memory.
} yard_storage;

/// Where a tensor is written, and why. The strings live as long as the graph.
typedef struct yard_decision {
    const char *tensor;
    const char *factory, *factory_reason;
    yard_storage storage;
    const char *storage_reason;
} yard_decision;

YARD_API yard_status yard_graph_explain(const yard_graph *graph, yard_id id, yard_decision *out);

/// A compiled graph's arena and its group there, or NULL. The group is the graph's to withdraw.
YARD_API yard_arena *yard_graph_arena(const yard_graph *graph);
YARD_API const yard_group *yard_graph_group(const yard_graph *graph);

#endif
