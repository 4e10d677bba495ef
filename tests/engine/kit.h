// What the engine's cases share. Everything that these functions make is destroyed when the case ends.
#pragma once

#include "support/suite.h"

constexpr int LEDGER_CAPACITY = 1024;

/// A custom allocator of host memory that keeps a record. Its handles are indices, which allow no arithmetic.
typedef struct ledger {
    size_t allocations, frees, regions;
    size_t sizes[LEDGER_CAPACITY], alignments[LEDGER_CAPACITY], times_freed[LEDGER_CAPACITY];
    unsigned char *bytes[LEDGER_CAPACITY]; ///< Each starts out counting up from 16 times its index.
    size_t failing_call;                   ///< From 1, or 0 for none.
    size_t misalignment;
    bool read_only;
} ledger;

yard_allocator ledger_allocator(ledger *record);

/// An allocator of memfds that calls them protected.
yard_allocator protected_allocator();

/// A memfd with these bytes.
int new_descriptor(const void *bytes, size_t size);

/// Scratch memory that starts a page.
unsigned char *aligned_pattern(size_t size, uint64_t seed);

/// For at_end().
void destroy_tensor(void *tensor);

yard_arena *new_arena(const yard_heap *heaps, size_t count);
yard_recorder *new_recorder(yard_arena *arena);
yard_backing *new_backing(yard_arena *arena);
yard_registry *new_registry();
yard_context *new_context(yard_registry *registry, yard_device *device);
yard_graph *new_graph();
yard_binding *new_binding(yard_graph *graph, yard_id id, yard_external memory);

/// A context that ranks only `factory`, which gets its device's default heap unless it has one.
yard_context *context_of_factory(yard_registry *registry, yard_factory factory);

/// A context named "secure", whose allocator is the protected one.
yard_context *protected_context(yard_registry *registry);

/// Tensors of bytes, in rows of ROW.
constexpr int ROW = 512;
yard_id add_input(yard_graph *graph, const char *name, size_t rows);
yard_id add_tensor(yard_graph *graph, const char *name, size_t rows);
yard_id add_output(yard_graph *graph, const char *name, size_t rows);

/// A copy of as many rows as fit, from the first input to each output.
yard_status launch_copy(const yard_step *step);

/// Each adds a node that does that, and returns `to`.
yard_id add_copy(yard_graph *graph, yard_context *context, yard_id from, yard_id to);
yard_id add_in_place(yard_graph *graph, yard_context *context, yard_id from, yard_id to);

yard_status copy_operand(yard_queue *queue, yard_operand to, yard_operand from);

/// The first edge of a tensor to the named consumer, or to any if that is null.
yard_edge edge_of(const yard_graph *graph, yard_id id, const char *consumer);
yard_decision decision_of(const yard_graph *graph, yard_id id);
uint64_t planned_size(const yard_graph *graph);

/// Runs a graph of one input and one output, and returns the output.
unsigned char *run_once(yard_graph *graph, yard_id input, const void *bytes, size_t size, yard_id output,
                        size_t rows);

#define assert_mentions(text, words) assert_non_null(strstr((text), (words)))
