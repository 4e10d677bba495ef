// Kernels, and what is known of their parameters.
#pragma once

#include "program.h"
#include "submission.h"

typedef enum parameter_kind {
    PARAMETER_VALUE,   ///< Or the handle of an image, a pipe or a sampler.
    PARAMETER_POINTER, ///< To global or constant memory.
    PARAMETER_LOCAL,
} parameter_kind;

constexpr uint64_t NO_VIEW = UINT64_MAX;

/// Tells the arguments of one parameter apart: a small value's bytes, a pointer, or a part of a buffer.
typedef struct argument_key {
    uint64_t words[2];
    uint64_t generation; ///< Of the buffer's views, else NO_VIEW. With 0, the argument matches no other.
} argument_key;

typedef struct parameter {
    parameter_kind kind;
    size_t size; ///< Also its alignment. 0 for a struct, a typedef, a handle, or if the driver does not tell.
    size_t target_size; ///< The same, of what a pointer points to.

    argument_key current; ///< What the driver has, and need not be told again.
    bool took_svm;        ///< The driver's kernel has had an SVM pointer here.
    view_cache *views;    ///< Those that the launch in progress has entered for this parameter.
} parameter;

struct yard_backend_kernel {
    yard_backend_device *device;
    cl_program program; ///< `native` keeps it alive.
    char *name;
    size_t max_group_threads, group_multiple;
    size_t required_group[3]; ///< All 0 unless the kernel fixes its group size.
    cl_ulong static_shared_bytes;
    cl_uint parameter_count;
    bool takes_shared; ///< Its last parameter is for a launch's `shared_bytes`.

    /// Arguments are state of the driver's kernel, so a launch holds this from the first one to the enqueue.
    pthread_mutex_t guard;
    cl_kernel native;
    /// A parameter that took SVM has been given a buffer or null. NVIDIA's driver never launches that.
    bool needs_renewal;
    uint64_t release_count; ///< The device's, when the pointers in `parameters` were set.
    parameter parameters[];
};

yard_status kernel_find(yard_backend_program *program, const char *name, yard_backend_kernel **out);
void kernel_destroy(yard_backend_kernel *kernel);
yard_status kernel_occupancy(yard_backend_kernel *kernel, size_t shared_bytes, yard_occupancy *out);

/// Replaces the driver's kernel with one that has had no arguments. Only with the guard and the driver held.
yard_status kernel_renew(yard_backend_kernel *kernel);

/// Refuses more dynamic shared memory than fits beside the kernel's own.
yard_status kernel_check_shared(const yard_backend_kernel *kernel, size_t shared_bytes);

yard_status kernel_launch(yard_backend_queue *queue, yard_backend_kernel *kernel, const yard_launch *launch,
                          const yard_backend_argument *arguments);
