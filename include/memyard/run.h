// Running a compiled graph, from as many threads as it has backings.
//
//     YARD_TRY(yard_run_acquire(graph, YARD_FOREVER, &run));
//     YARD_TRY(yard_run_bind(run, x, input, sizeof input));
//     YARD_TRY(yard_run_bind(run, y, output, sizeof output));
//     YARD_TRY(yard_run_submit(run));
//     YARD_TRY(yard_run_release(run)); // Waits.
//
// A run is for one thread at a time.
#ifndef MEMYARD_RUN_H
#define MEMYARD_RUN_H

#include "memyard/graph.h"

typedef struct yard_run yard_run;

/// The caller's memory for one input or output, imported ahead of the runs that use it.
typedef struct yard_binding yard_binding;

/// Imports memory on the devices that use the tensor. Where that fails, runs copy it instead, unless the
/// graph is strict or the memory protected: then this returns the refusal.
///
/// Memory shorter than the tensor is YARD_OUT_OF_RANGE. Only an input may be read-only.
YARD_API yard_status yard_binding_create(yard_graph *graph, yard_id id, const yard_external *memory,
                                         yard_binding **out);

/// Ends the import and calls the memory's `release`. No run may have it attached. NULL is ignored.
YARD_API void yard_binding_destroy(yard_binding *binding);

/// Takes a backing and its queues, waiting as yard_arena_acquire() does. Nothing is bound.
YARD_API yard_status yard_run_acquire(yard_graph *graph, double timeout, yard_run **out);

/// Binds host memory to an input or output until the release, as a binding that is made on the spot would be.
YARD_API yard_status yard_run_bind(yard_run *run, yard_id id, const void *data, size_t size);

/// Binds memory that was imported ahead. Concurrent runs may share an input's binding.
YARD_API yard_status yard_run_attach(yard_run *run, const yard_binding *binding);

/// Launches every node. All inputs and outputs must be bound, and an output may overlap no other.
///
/// Leave that memory alone until yard_run_wait(). Copying to or from it may wait for the device.
YARD_API yard_status yard_run_submit(yard_run *run);

/// Waits until the outputs are written, and returns the work's first failure. The run can be submitted again.
YARD_API yard_status yard_run_wait(yard_run *run);

/// Waits, then gives the run back, even if the result is a failure. NULL is ignored.
YARD_API yard_status yard_run_release(yard_run *run);

/// Why the memory bound to `id` is copied, or NULL if nodes use it in place or nothing is bound.
YARD_API const char *yard_run_copy_reason(const yard_run *run, yard_id id);

/// What one submission copies with the present bindings: on edges, and for memory that was not imported.
YARD_API uint64_t yard_run_bytes_copied(const yard_run *run);

#endif
