// Finds kernels, and learns their limits and parameters.
#include "kernel.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/// OpenCL has no occupancy query. GPUs of every vendor do well with groups of this size.
constexpr size_t USUAL_GROUP_THREADS = 256;
constexpr size_t TYPE_NAME_CAPACITY = 64;

/// The size of a built-in scalar or vector, such as "float4", or else 0.
static size_t size_of_type(const char *name) {
    static const struct {
        const char *name;
        size_t size;
    } scalars[] = {{"char", 1}, {"uchar", 1}, {"short", 2}, {"ushort", 2}, {"half", 2},  {"int", 4},
                   {"uint", 4}, {"float", 4}, {"long", 8},  {"ulong", 8},  {"double", 8}};
    static const struct {
        const char *suffix;
        size_t lanes;
    } vectors[] = {{"", 1}, {"2", 2}, {"3", 4}, {"4", 4}, {"8", 8}, {"16", 16}};

    for (size_t i = 0; i < COUNT_OF(scalars); i++) {
        size_t length = strlen(scalars[i].name);
        for (size_t j = 0; j < COUNT_OF(vectors) && strncmp(name, scalars[i].name, length) == 0; j++) {
            if (strcmp(name + length, vectors[j].suffix) == 0) {
                return scalars[i].size * vectors[j].lanes;
            }
        }
    }
    return 0;
}

/// Drivers need not describe the kernels of a binary, but which arguments they accept tells the kinds apart.
static parameter probe_parameter(cl_kernel kernel, cl_uint index) {
    if (clSetKernelArg(kernel, index, sizeof(cl_mem), nullptr) != CL_SUCCESS) {
        return (parameter){.kind = PARAMETER_VALUE};
    }
    // Only a __local parameter refuses every value. Sizes tell nothing: NVIDIA takes null with any.
    cl_mem no_buffer = nullptr;
    if (clSetKernelArg(kernel, index, sizeof no_buffer, &no_buffer) != CL_SUCCESS) {
        return (parameter){.kind = PARAMETER_LOCAL};
    }
    return (parameter){.kind = PARAMETER_POINTER, .size = sizeof(void *)};
}

static parameter describe_parameter(cl_kernel kernel, cl_uint index) {
    cl_kernel_arg_address_qualifier space;
    if (clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof space, &space, nullptr) !=
        CL_SUCCESS) {
        return probe_parameter(kernel, index);
    }
    cl_kernel_arg_access_qualifier access = CL_KERNEL_ARG_ACCESS_NONE;
    clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ACCESS_QUALIFIER, sizeof access, &access, nullptr);
    // A name that does not fit is not a built-in one.
    char type[TYPE_NAME_CAPACITY] = "";
    clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_TYPE_NAME, sizeof type - 1, type, nullptr);

    if (space == CL_KERNEL_ARG_ADDRESS_PRIVATE) {
        return (parameter){.kind = PARAMETER_VALUE, .size = size_of_type(type)};
    }
    if (space == CL_KERNEL_ARG_ADDRESS_LOCAL) {
        return (parameter){.kind = PARAMETER_LOCAL};
    }
    bool is_image_or_pipe = access != CL_KERNEL_ARG_ACCESS_NONE && strchr(type, '*') == nullptr;
    if (is_image_or_pipe) {
        return (parameter){.kind = PARAMETER_VALUE};
    }
    *strchrnul(type, '*') = '\0';
    return (parameter){.kind = PARAMETER_POINTER, .size = sizeof(void *), .target_size = size_of_type(type)};
}

#define QUERY(kernel, name, variable)                                                                        \
    driver_check((kernel)->device->host,                                                                     \
                 clGetKernelWorkGroupInfo((kernel)->native, (kernel)->device->traits.id, name,               \
                                          sizeof(variable), &(variable), nullptr),                           \
                 "ask for a kernel's limits")

static yard_status describe(yard_backend_kernel *kernel) {
    // Before any argument is set, which would count as well.
    YARD_TRY(QUERY(kernel, CL_KERNEL_LOCAL_MEM_SIZE, kernel->static_shared_bytes));
    YARD_TRY(QUERY(kernel, CL_KERNEL_WORK_GROUP_SIZE, kernel->max_group_threads));
    YARD_TRY(QUERY(kernel, CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, kernel->group_multiple));
    YARD_TRY(QUERY(kernel, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, kernel->required_group));
    for (cl_uint i = 0; i < kernel->parameter_count; i++) {
        kernel->parameters[i] = describe_parameter(kernel->native, i);
        kernel->takes_shared = kernel->parameters[i].kind == PARAMETER_LOCAL;
    }
    return YARD_OK;
}

/// Takes over `native`, even on failure.
static yard_status wrap(const yard_backend_program *program, const char *name, cl_kernel native,
                        yard_backend_kernel **out) {
    yard_backend_device *device = program->device;
    cl_uint count = 0;
    cl_int error = clGetKernelInfo(native, CL_KERNEL_NUM_ARGS, sizeof count, &count, nullptr);
    yard_backend_kernel *kernel =
        error == CL_SUCCESS ? calloc(1, sizeof *kernel + count * sizeof(parameter)) : nullptr;
    if (kernel == nullptr) {
        clReleaseKernel(native);
        return driver_fail(device->host, error == CL_SUCCESS ? CL_OUT_OF_HOST_MEMORY : error,
                           "create a kernel");
    }
    kernel->device = device;
    kernel->program = program->native;
    kernel->name = strdup(name);
    kernel->native = native;
    kernel->parameter_count = count;
    pthread_mutex_init(&kernel->guard, nullptr);
    yard_status status = kernel->name == nullptr
                             ? driver_fail(device->host, CL_OUT_OF_HOST_MEMORY, "create a kernel")
                             : describe(kernel);
    if (status != YARD_OK) {
        kernel_destroy(kernel);
        return status;
    }
    *out = kernel;
    return YARD_OK;
}

yard_status kernel_find(yard_backend_program *program, const char *name, yard_backend_kernel **out) {
    yard_backend_device *device = program->device;
    DRIVER_SECTION(device);
    cl_int error;
    cl_kernel native = clCreateKernel(program->native, name, &error);
    if (error == CL_INVALID_KERNEL_NAME) {
        return device->host->fail(YARD_NOT_FOUND, "the program has no kernel \"%s\"", name);
    }
    YARD_TRY(driver_check(device->host, error, "create a kernel"));
    return wrap(program, name, native, out);
}

yard_status kernel_renew(yard_backend_kernel *kernel) {
    cl_int error;
    cl_kernel fresh = clCreateKernel(kernel->program, kernel->name, &error);
    YARD_TRY(driver_check(kernel->device->host, error, "create a kernel"));
    clReleaseKernel(kernel->native);
    kernel->native = fresh;
    kernel->needs_renewal = false;
    for (cl_uint i = 0; i < kernel->parameter_count; i++) {
        kernel->parameters[i].took_svm = false;
        kernel->parameters[i].current = (argument_key){};
    }
    return YARD_OK;
}

void kernel_destroy(yard_backend_kernel *kernel) {
    DRIVER_SECTION(kernel->device);
    clReleaseKernel(kernel->native);
    pthread_mutex_destroy(&kernel->guard);
    free(kernel->name);
    free(kernel);
}

yard_status kernel_check_shared(const yard_backend_kernel *kernel, size_t shared_bytes) {
    cl_ulong limit = kernel->device->traits.local_memory_size;
    if (shared_bytes > limit || kernel->static_shared_bytes > limit - shared_bytes) {
        return kernel->device->host->fail(
            YARD_INVALID_ARGUMENT,
            "%zu bytes of shared memory and the kernel's own %ju exceed the limit of %ju", shared_bytes,
            (uintmax_t)kernel->static_shared_bytes, (uintmax_t)limit);
    }
    return YARD_OK;
}

yard_status kernel_occupancy(yard_backend_kernel *kernel, size_t shared_bytes, yard_occupancy *out) {
    YARD_TRY(kernel_check_shared(kernel, shared_bytes));
    size_t most = kernel->max_group_threads;
    size_t best = MIN(most, USUAL_GROUP_THREADS);
    const size_t *required = kernel->required_group;
    if (required[0] != 0) {
        most = best = required[0] * required[1] * required[2];
    } else if (kernel->group_multiple != 0 && best > kernel->group_multiple) {
        best -= best % kernel->group_multiple;
    }
    // A unit holds at least the largest group's threads, and no more groups than it has shared memory for.
    cl_ulong groups = most / best, shared = kernel->static_shared_bytes + shared_bytes;
    if (shared != 0) {
        groups = MIN(groups, kernel->device->traits.local_memory_size / shared);
    }
    *out = (yard_occupancy){.max_group_threads = (uint32_t)most,
                            .best_group_threads = (uint32_t)best,
                            .groups_per_unit = (uint32_t)groups};
    return YARD_OK;
}
