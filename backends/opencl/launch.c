// Checks a launch's arguments against the kernel's parameters, sets those that changed, and queues it.
#include <stdckdint.h>
#include <string.h>

#include "kernel.h"

static yard_status refuse(const yard_backend_kernel *kernel, yard_status status, const char *reason) {
    return kernel->device->host->fail(status, "%s", reason);
}

static argument_key key_of(uint64_t word) {
    return (argument_key){{word}, NO_VIEW};
}

static bool is_current(const parameter *slot, argument_key key) {
    return key.generation != 0 && slot->current.generation == key.generation &&
           slot->current.words[0] == key.words[0] && slot->current.words[1] == key.words[1];
}

/// Notes what the driver made of an argument.
static yard_status note(yard_backend_kernel *kernel, parameter *slot, argument_key key, cl_int error) {
    slot->current = error == CL_SUCCESS ? key : (argument_key){};
    if (error == CL_SUCCESS || driver_is_short(error)) {
        return driver_check(kernel->device->host, error, "set it");
    }
    return kernel->device->host->fail(YARD_INVALID_ARGUMENT, "it does not match its parameter: %s",
                                      driver_error_name(error));
}

/// `buffer` may be null.
static yard_status set_buffer(yard_backend_kernel *kernel, cl_uint index, argument_key key, cl_mem buffer) {
    parameter *slot = &kernel->parameters[index];
    kernel->needs_renewal |= slot->took_svm;
    return note(kernel, slot, key, clSetKernelArg(kernel->native, index, sizeof buffer, &buffer));
}

static yard_status set_pointer(yard_backend_kernel *kernel, cl_uint index, const void *pointer) {
    parameter *slot = &kernel->parameters[index];
    argument_key key = key_of((uintptr_t)pointer);
    if (is_current(slot, key)) {
        return YARD_OK;
    }
    // Given null as an SVM pointer, NVIDIA's driver keeps the one before.
    if (pointer == nullptr) {
        return set_buffer(kernel, index, key, nullptr);
    }
    if (!kernel->device->traits.has_svm) {
        return refuse(kernel, YARD_INVALID_ARGUMENT,
                      "the device has no pointers, so pass a span of its memory");
    }
    if (slot->target_size != 0 && (uintptr_t)pointer % slot->target_size != 0) {
        return kernel->device->host->fail(YARD_INVALID_ARGUMENT, "%p must be aligned to its type's %zu bytes",
                                          pointer, slot->target_size);
    }
    slot->took_svm = true;
    return note(kernel, slot, key, clSetKernelArgSVMPointer(kernel->native, index, pointer));
}

static yard_status set_value(yard_backend_kernel *kernel, cl_uint index, const void *value, size_t size) {
    parameter *slot = &kernel->parameters[index];
    if (slot->kind == PARAMETER_LOCAL) {
        return refuse(kernel, YARD_INVALID_ARGUMENT, "only a kernel's last parameter may be __local");
    }
    if (slot->size != 0 && size != slot->size) {
        return kernel->device->host->fail(YARD_INVALID_ARGUMENT,
                                          "it has %zu bytes, and its parameter has %zu", size, slot->size);
    }
    if (slot->kind == PARAMETER_POINTER) {
        // The driver would take these bytes for a cl_mem.
        const void *pointer;
        memcpy(&pointer, value, sizeof pointer);
        return set_pointer(kernel, index, pointer);
    }
    // A value of an unknown type may be a handle, which the driver reuses, so it is set every time.
    argument_key key = {};
    if (slot->size != 0 && size <= sizeof key.words) {
        key.generation = NO_VIEW;
        memcpy(key.words, value, size);
    }
    return is_current(slot, key)
               ? YARD_OK
               : note(kernel, slot, key, clSetKernelArg(kernel->native, index, size, value));
}

static yard_status set_view(yard_backend_kernel *kernel, cl_uint index, memory *used, size_t offset,
                            size_t size) {
    parameter *slot = &kernel->parameters[index];
    slot->views = &used->views;
    view_cache_enter(slot->views);
    argument_key key = {{offset, size}, slot->views->generation};
    if (is_current(slot, key)) {
        return YARD_OK;
    }
    cl_mem view = nullptr;
    YARD_TRY(memory_view(kernel->device, used, offset, size, &view));
    return set_buffer(kernel, index, key, view);
}

static yard_status set_span(yard_backend_queue *queue, yard_backend_kernel *kernel, cl_uint index,
                            const yard_backend_argument *argument) {
    memory *used = argument->address.handle;
    if (kernel->parameters[index].kind != PARAMETER_POINTER) {
        return refuse(kernel, YARD_INVALID_ARGUMENT, "a span needs a __global or __constant parameter");
    }
    if (used == nullptr || memory_is_svm(used)) {
        return set_pointer(kernel, index, argument->address.pointer);
    }
    if (argument->size == 0) {
        return set_pointer(kernel, index, nullptr);
    }
    YARD_TRY(set_view(kernel, index, used, argument->address.offset, argument->size));
    return submission_use(queue, used);
}

/// Takes the next member of the struct, which starts at or after `*offset`.
static yard_status set_packed(yard_backend_kernel *kernel, cl_uint index, const yard_launch *launch,
                              size_t *offset) {
    size_t size = kernel->parameters[index].size;
    if (size == 0) {
        return refuse(kernel, YARD_UNSUPPORTED,
                      "the driver does not give the size of its type, so pass the arguments one by one");
    }
    size_t start = (*offset + size - 1) / size * size;
    *offset = start + size;
    if (*offset > launch->packed_size) {
        return kernel->device->host->fail(YARD_INVALID_ARGUMENT,
                                          "it ends at byte %zu, and only %zu are packed", *offset,
                                          launch->packed_size);
    }
    return set_value(kernel, index, (const char *)launch->packed + start, size);
}

static yard_status set_shared(yard_backend_kernel *kernel, size_t shared_bytes) {
    cl_uint index = kernel->parameter_count - 1;
    parameter *slot = &kernel->parameters[index];
    size_t size = shared_bytes == 0 ? 1 : shared_bytes; // OpenCL refuses 0.
    return is_current(slot, key_of(size))
               ? YARD_OK
               : note(kernel, slot, key_of(size), clSetKernelArg(kernel->native, index, size, nullptr));
}

/// A driver may have tied a pointer to an allocation that has since gone.
static void forget_stale_arguments(yard_backend_kernel *kernel) {
    uint64_t release_count = kernel->device->release_count;
    for (cl_uint i = 0; kernel->release_count != release_count && i < kernel->parameter_count; i++) {
        kernel->parameters[i].current = (argument_key){};
    }
    kernel->release_count = release_count;
}

static yard_status set_arguments(yard_backend_queue *queue, yard_backend_kernel *kernel,
                                 const yard_launch *launch, const yard_backend_argument *arguments) {
    const yard_backend_host *host = kernel->device->host;
    cl_uint count = kernel->parameter_count - kernel->takes_shared;
    if (launch->packed == nullptr && launch->argument_count != count) {
        return host->fail(YARD_INVALID_ARGUMENT, "it takes %u arguments, not %zu", count,
                          launch->argument_count);
    }
    forget_stale_arguments(kernel);
    size_t packed_offset = 0;
    for (cl_uint i = 0; i < count; i++) {
        yard_status status;
        if (launch->packed != nullptr) {
            status = set_packed(kernel, i, launch, &packed_offset);
        } else if (arguments[i].value != nullptr) {
            status = set_value(kernel, i, arguments[i].value, arguments[i].size);
        } else {
            status = set_span(queue, kernel, i, &arguments[i]);
        }
        if (status != YARD_OK) {
            return host->fail(status, "argument %u: %s", i, host->error_message());
        }
    }
    return kernel->takes_shared ? set_shared(kernel, launch->shared_bytes) : YARD_OK;
}

static void leave_views(yard_backend_kernel *kernel) {
    for (cl_uint i = 0; i < kernel->parameter_count; i++) {
        if (kernel->parameters[i].views != nullptr) {
            view_cache_leave(kernel->parameters[i].views);
            kernel->parameters[i].views = nullptr;
        }
    }
}

static yard_status prepare(yard_backend_queue *queue, yard_backend_kernel *kernel, const yard_launch *launch,
                           const yard_backend_argument *arguments) {
    YARD_TRY(set_arguments(queue, kernel, launch, arguments));
    if (!kernel->needs_renewal) {
        return YARD_OK;
    }
    leave_views(kernel);
    YARD_TRY(kernel_renew(kernel));
    return set_arguments(queue, kernel, launch, arguments);
}

static yard_status enqueue(yard_backend_queue *queue, yard_backend_kernel *kernel,
                           const yard_launch *launch) {
    const yard_backend_host *host = kernel->device->host;
    size_t threads[3], group[3];
    cl_uint dimensions = 1;
    for (cl_uint i = 0; i < COUNT_OF(threads); i++) {
        group[i] = launch->group_size[i];
        if (ckd_mul(&threads[i], group[i], launch->group_count[i]) ||
            threads[i] > kernel->device->traits.max_global_size) {
            return host->fail(YARD_INVALID_ARGUMENT,
                              "dimension %u has more than the device's limit of %zu threads", i,
                              kernel->device->traits.max_global_size);
        }
        dimensions = threads[i] > 1 ? i + 1 : dimensions;
    }
    const size_t *required = kernel->required_group;
    if (required[0] != 0 && memcmp(group, required, sizeof group) != 0) {
        return host->fail(YARD_INVALID_ARGUMENT, "it runs only in groups of %zu x %zu x %zu", required[0],
                          required[1], required[2]);
    }
    cl_int error = clEnqueueNDRangeKernel(queue->native, kernel->native, dimensions, nullptr, threads, group,
                                          0, nullptr, nullptr);
    // The driver decides, since some run larger groups than they report for the kernel.
    if (error == CL_INVALID_WORK_GROUP_SIZE || error == CL_INVALID_WORK_ITEM_SIZE) {
        return host->fail(YARD_INVALID_ARGUMENT, "a group has %zu threads, and the kernel's limit is %zu",
                          group[0] * group[1] * group[2], kernel->max_group_threads);
    }
    return driver_check(host, error, "launch a kernel");
}

yard_status kernel_launch(yard_backend_queue *queue, yard_backend_kernel *kernel, const yard_launch *launch,
                          const yard_backend_argument *arguments) {
    YARD_TRY(kernel_check_shared(kernel, launch->shared_bytes));
    submission_begin(queue);
    pthread_mutex_lock(&kernel->guard);
    yard_status status = prepare(queue, kernel, launch, arguments);
    if (status == YARD_OK) {
        status = enqueue(queue, kernel, launch);
    }
    leave_views(kernel);
    pthread_mutex_unlock(&kernel->guard);
    return submission_end(queue, status);
}
