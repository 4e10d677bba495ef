// Programs, kernels and launches.
#include "common/arguments.h"
#include "driver.h"
#include "image.h"

constexpr int LOG_CAPACITY = 3072;
constexpr int MAX_PARAMETERS = 1024;

struct yard_backend_program {
    yard_backend_device *device;
    CUmodule module;
    cuda_phase constructors, destructors;
    bool constructed;
    alignas(16) char image[]; ///< Aligned and ended with a NUL, which the caller's need not be.
};

struct yard_backend_kernel {
    yard_backend_device *device;
    CUfunction function;
    unsigned max_threads, max_shared_bytes;
    signature signature;
    parameter parameters[];
};

yard_status cuda_load_module(const yard_backend_device *device, const void *image, CUmodule *out) {
    char log[LOG_CAPACITY] = "";
    CUjit_option names[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)(uintptr_t)(sizeof log - 1)};
    CUmodule module = nullptr;
    CUresult result = cuModuleLoadDataEx(&module, image, 2, names, values);
    if (result != CUDA_SUCCESS) {
        yard_status status = cuda_failure(device->host, result, "load the image");
        return device->host->fail(status == YARD_INVALID_ARGUMENT ? YARD_INVALID_IMAGE : status, "%s%s%s",
                                  device->host->error_message(), log[0] == '\0' ? "" : "\n", log);
    }
    *out = module;
    return YARD_OK;
}

static yard_status bring_up(yard_backend_program *program, size_t size) {
    const yard_backend_device *device = program->device;
    YARD_TRY(cuda_load_module(device, program->image, &program->module));
    YARD_TRY(cuda_phase_prepare(device, program->module, program->image, size, true, &program->constructors));
    YARD_TRY(cuda_phase_prepare(device, program->module, program->image, size, false, &program->destructors));
    YARD_TRY(
        cuda_check(device, cuda_phase_run(device, &program->constructors), "run the program's constructors"));
    program->constructed = true;
    return YARD_OK;
}

static void unload(yard_backend_program *program) {
    CUDA_ENTER(program->device);
    if (program->constructed) {
        cuda_phase_run(program->device, &program->destructors);
    }
    cuda_phase_release(&program->constructors);
    cuda_phase_release(&program->destructors);
    if (program->module != nullptr) {
        cuModuleUnload(program->module);
    }
    free(program);
}

static yard_status load(yard_backend_device *device, const void *image, size_t size,
                        const yard_program_options *, yard_backend_program **out) {
    const char *fault = cuda_image_fault(image, size);
    if (fault != nullptr) {
        return device->host->fail(YARD_INVALID_IMAGE, "cannot load the image: %s", fault);
    }
    yard_backend_program *program = calloc(1, sizeof *program + size + 1);
    if (program == nullptr) {
        return cuda_out_of_host_memory(device->host);
    }
    program->device = device;
    memcpy(program->image, image, size);
    CUDA_ENTER(device);
    yard_status status = bring_up(program, size);
    if (status != YARD_OK) {
        unload(program);
        return status;
    }
    *out = program;
    return YARD_OK;
}

static yard_status check_found(const yard_backend_device *device, CUresult result, const char *what,
                               const char *name) {
    // The driver calls an empty name invalid.
    if (result == CUDA_ERROR_NOT_FOUND || result == CUDA_ERROR_INVALID_VALUE) {
        return device->host->fail(YARD_NOT_FOUND, "the program has no %s \"%s\"", what, name);
    }
    return cuda_check(device, result, "look up a symbol");
}

static yard_status global_find(yard_backend_program *program, const char *name, yard_backend_memory *out) {
    CUDA_ENTER(program->device);
    CUdeviceptr address = 0;
    size_t size = 0;
    CUresult result = cuModuleGetGlobal(&address, &size, program->module, name);
    *out = (yard_backend_memory){.pointer = cuda_pointer(address), .size = size, .kind = YARD_MEMORY_DEVICE};
    return check_found(program->device, result, "global variable", name);
}

/// The driver gives no count: the first index that it refuses is the end.
static CUresult read_parameters(CUfunction function, parameter *parameters, signature *out) {
    for (;; out->count++) {
        size_t offset = 0, size = 0;
        CUresult result = cuFuncGetParamInfo(function, out->count, &offset, &size);
        if (result == CUDA_ERROR_INVALID_VALUE) {
            return CUDA_SUCCESS;
        }
        CUDA_TRY(result == CUDA_SUCCESS && out->count == MAX_PARAMETERS ? CUDA_ERROR_NOT_SUPPORTED : result);
        parameters[out->count] = (parameter){(uint32_t)offset, (uint32_t)size};
        out->size = MAX(out->size, offset + size);
    }
}

/// A kernel gets over 48 KiB of shared memory only if it asks. Asking for all costs nothing until a launch
/// uses it.
static CUresult read_limits(yard_backend_kernel *kernel) {
    int threads = 0, static_bytes = 0;
    CUDA_TRY(cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel->function));
    CUDA_TRY(cuFuncGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel->function));
    int dynamic_bytes = (int)kernel->device->max_shared_bytes - static_bytes;
    cuFuncSetAttribute(kernel->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, dynamic_bytes);
    CUDA_TRY(cuFuncGetAttribute(&dynamic_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                kernel->function));
    kernel->max_threads = (unsigned)threads;
    kernel->max_shared_bytes = (unsigned)dynamic_bytes;
    return CUDA_SUCCESS;
}

static yard_status kernel_find(yard_backend_program *program, const char *name, yard_backend_kernel **out) {
    yard_backend_device *device = program->device;
    CUDA_ENTER(device);
    yard_backend_kernel found = {.device = device};
    parameter parameters[MAX_PARAMETERS];
    YARD_TRY(
        check_found(device, cuModuleGetFunction(&found.function, program->module, name), "kernel", name));
    YARD_TRY(cuda_check(device, read_parameters(found.function, parameters, &found.signature),
                        "read the kernel's parameters, of which it may have 1024"));
    YARD_TRY(cuda_check(device, read_limits(&found), "read the kernel's limits"));

    size_t parameters_size = found.signature.count * sizeof *parameters;
    yard_backend_kernel *kernel = malloc(sizeof *kernel + parameters_size);
    if (kernel == nullptr) {
        return cuda_out_of_host_memory(device->host);
    }
    *kernel = found;
    kernel->signature.parameters = memcpy(kernel->parameters, parameters, parameters_size);
    *out = kernel;
    return YARD_OK;
}

static void kernel_destroy(yard_backend_kernel *kernel) {
    free(kernel);
}

static yard_status check_limits(const yard_backend_kernel *kernel, uint64_t threads, size_t shared_bytes) {
    if (threads > kernel->max_threads) {
        return kernel->device->host->fail(YARD_INVALID_ARGUMENT,
                                          "a group of %llu threads is past the limit of %u for this kernel",
                                          (unsigned long long)threads, kernel->max_threads);
    }
    if (shared_bytes > kernel->max_shared_bytes) {
        return kernel->device->host->fail(
            YARD_INVALID_ARGUMENT, "%zu bytes of shared memory are past the limit of %u for this kernel",
            shared_bytes, kernel->max_shared_bytes);
    }
    return YARD_OK;
}

static yard_status occupancy(yard_backend_kernel *kernel, size_t shared_bytes, yard_occupancy *out) {
    YARD_TRY(check_limits(kernel, 1, shared_bytes));
    CUDA_ENTER(kernel->device);
    int least_groups = 0, threads = 0, groups = 0;
    CUresult result =
        cuOccupancyMaxPotentialBlockSize(&least_groups, &threads, kernel->function, nullptr, shared_bytes, 0);
    if (result == CUDA_SUCCESS) {
        result =
            cuOccupancyMaxActiveBlocksPerMultiprocessor(&groups, kernel->function, threads, shared_bytes);
    }
    *out = (yard_occupancy){.max_group_threads = kernel->max_threads,
                            .best_group_threads = (uint32_t)threads,
                            .groups_per_unit = (uint32_t)groups};
    return cuda_check(kernel->device, result, "work out the kernel's occupancy");
}

static yard_status launch_kernel(yard_backend_queue *queue, yard_backend_kernel *kernel,
                                 const yard_launch *launch, const yard_backend_argument *arguments) {
    const uint32_t *count = launch->group_count, *size = launch->group_size;
    YARD_TRY(check_limits(kernel, (uint64_t)size[0] * size[1] * size[2], launch->shared_bytes));
    YARD_TRY(arguments_check(queue->device->host, &kernel->signature, launch, arguments));
    const void *values[MAX_PARAMETERS];
    for (size_t i = 0; i < kernel->signature.count; i++) {
        values[i] = launch->packed == nullptr ? argument_value(&arguments[i])
                                              : (const char *)launch->packed + kernel->parameters[i].offset;
    }
    CUDA_ENTER_TO_QUEUE(queue->device);
    CUresult result =
        cuLaunchKernel(kernel->function, count[0], count[1], count[2], size[0], size[1], size[2],
                       (unsigned)launch->shared_bytes, queue->stream, (void **)values, nullptr);
    return cuda_check(queue->device, result, "launch the kernel");
}

const yard_backend_kernels cuda_kernels = {
    .load = load,
    .unload = unload,
    .kernel_find = kernel_find,
    .kernel_destroy = kernel_destroy,
    .global_find = global_find,
    .occupancy = occupancy,
    .launch = launch_kernel,
};
