// Programs, their kernels and their global variables.
#ifndef MEMYARD_KERNEL_H
#define MEMYARD_KERNEL_H

#include "memyard/queue.h"
#include "memyard/span.h"

typedef struct yard_program yard_program;
typedef struct yard_kernel yard_kernel;

typedef struct yard_program_options {
    const char *build_options; ///< For OpenCL's compiler.
    uint64_t reserved[8];
} yard_program_options;

/// Loads an image, which the caller may release afterwards.
///
/// CUDA takes PTX, a cubin or a fatbin; OpenCL source, its own binaries or SPIR-V; the CPU a shared object
/// written against memyard/cpu_kernel.h. Returns YARD_INVALID_IMAGE, with the compiler's log if there is one.
YARD_API yard_status yard_program_load(yard_device *device, const void *image, size_t size,
                                       const yard_program_options *options, yard_program **out);

/// Waits for the work that uses the program, and destroys it with its kernels and globals. NULL is ignored.
///
/// Fails with YARD_INVALID_ARGUMENT, and changes nothing, if a queue that used it is capturing a graph.
YARD_API yard_status yard_program_destroy(yard_program *program);

/// Finds a kernel, which lives as long as the program. Returns YARD_NOT_FOUND for an unknown name.
YARD_API yard_status yard_program_kernel(yard_program *program, const char *name, yard_kernel **out);

/// Finds a global variable, to copy to and from. The span lives as long as the program.
YARD_API yard_status yard_program_global(yard_program *program, const char *name, yard_span *out);

typedef struct yard_occupancy {
    uint32_t max_group_threads;  ///< The largest group that this kernel can run in.
    uint32_t best_group_threads; ///< The size that keeps the device fullest.
    uint32_t groups_per_unit;    ///< How many groups of that size run on a compute unit at once.
    uint32_t reserved[5];
} yard_occupancy;

YARD_API yard_status yard_kernel_occupancy(yard_kernel *kernel, size_t shared_bytes, yard_occupancy *out);

/// A span, which the kernel gets as a pointer, or else the `size` bytes at `value`.
typedef struct yard_argument {
    const yard_span *span;
    const void *value;
    size_t size;
} yard_argument;

/// Initialisers of a yard_argument, from variables.
#define YARD_SPAN_ARGUMENT(variable) {&(variable), NULL, 0}
#define YARD_VALUE_ARGUMENT(variable) {NULL, &(variable), sizeof(variable)}

typedef struct yard_launch {
    uint32_t group_count[3]; ///< 0 means 1, so unused dimensions can be left out.
    uint32_t group_size[3];  ///< Likewise.
    size_t shared_bytes;     ///< For each group. An OpenCL kernel gets it as a last, `__local` parameter.
    const yard_argument *arguments;
    size_t argument_count;
    /// Instead of `arguments`: all parameters, laid out as a C struct. Needs YARD_HAS_POINTERS.
    const void *packed;
    size_t packed_size;
    uint64_t reserved[4];
} yard_launch;

/// Queues a kernel. The arguments are read before the call returns.
///
/// A launch beyond the device's limits is refused. A kernel that faults is an error at the next wait.
YARD_API yard_status yard_kernel_launch(yard_queue *queue, yard_kernel *kernel, const yard_launch *launch);

#endif
