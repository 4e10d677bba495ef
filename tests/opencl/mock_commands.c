// The mock's checks on buffers, SVM pointers and the commands that use them.
#include <pthread.h>
#include <stdint.h>

#include "opencl/mock_internal.h"

constexpr int MAX_SVM_BLOCKS = 4096;
constexpr int MAX_BUFFER_ARGUMENTS = 32;
constexpr int REMEMBERED_KERNELS = 256;

#define CHECK(call)                                                                                          \
    do {                                                                                                     \
        cl_int checked = (call);                                                                             \
        if (checked != CL_SUCCESS) {                                                                         \
            return checked;                                                                                  \
        }                                                                                                    \
    } while (0)

#define WAIT_PARAMETERS cl_uint wait_count, const cl_event *waits, cl_event *done
#define WAITS wait_count, waits, done

typedef struct svm_block {
    uintptr_t start;
    size_t size;
    bool is_coarse;
} svm_block;

/// NVIDIA's driver does not launch a kernel once a parameter that took SVM has been given anything else.
typedef struct kernel_history {
    cl_kernel kernel;
    uint64_t svm_parameters; ///< A bit for each.
    bool is_spoiled;
} kernel_history;

static svm_block blocks[MAX_SVM_BLOCKS];
static kernel_history histories[REMEMBERED_KERNELS];
static size_t history_count;
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;

/// The buffers that this thread has set as arguments since its last launch.
static thread_local cl_mem arguments[MAX_BUFFER_ARGUMENTS];
static thread_local cl_kernel argument_kernels[MAX_BUFFER_ARGUMENTS];
static thread_local size_t argument_count;

/// The block that holds `pointer`, or one of size 0. If `is_freed`, the mock forgets it.
static svm_block find_block(const void *pointer, bool is_freed) {
    svm_block found = {};
    pthread_mutex_lock(&guard);
    for (int i = 0; i < mock.live_svm_blocks && found.size == 0; i++) {
        if ((uintptr_t)pointer - blocks[i].start < blocks[i].size) {
            found = blocks[i];
            blocks[i] = is_freed ? blocks[--mock.live_svm_blocks] : found;
        }
    }
    pthread_mutex_unlock(&guard);
    return found;
}

static void *allocate_svm(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment) {
    bool is_coarse = (flags & CL_MEM_SVM_FINE_GRAIN_BUFFER) == 0;
    if (mock.profile.is_gpu && !is_coarse) {
        breach(0, "fine-grained SVM on a device without it");
    }
    void *pointer = below->clSVMAlloc(context, flags, size, alignment);
    pthread_mutex_lock(&guard);
    if (pointer != nullptr && mock.live_svm_blocks < MAX_SVM_BLOCKS) {
        blocks[mock.live_svm_blocks++] = (svm_block){(uintptr_t)pointer, size, is_coarse};
    }
    pthread_mutex_unlock(&guard);
    return pointer;
}

static void free_svm(cl_context context, void *pointer) {
    if (find_block(pointer, true).start != (uintptr_t)pointer) {
        breach(0, "clSVMFree of what clSVMAlloc did not give");
    }
    below->clSVMFree(context, pointer);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *error) {
    if (mock.profile.copies_host_pointers && (flags & CL_MEM_USE_HOST_PTR) &&
        find_block(host, false).size == 0) {
        flags ^= CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR;
    }
    return below->clCreateBuffer(context, flags, size, host, error);
}

static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type,
                                const void *region, cl_int *error) {
    if (imports_forbid_sub_buffers(parent)) {
        return no_buffer(error, CL_INVALID_OPERATION);
    }
    if (mock.profile.is_gpu && ((const cl_buffer_region *)region)->origin % MOCK_GPU_ALIGNMENT != 0) {
        return no_buffer(error, breach(CL_MISALIGNED_SUB_BUFFER_OFFSET, "a misaligned sub-buffer"));
    }
    mock.sub_buffers_created++;
    return below->clCreateSubBuffer(parent, flags, type, region, error);
}

static cl_int check_transfer(cl_command_queue queue, cl_mem buffer, const void *host) {
    if (find_block(host, false).is_coarse) {
        return breach(CL_INVALID_VALUE, "coarse SVM used as host memory");
    }
    return imports_check_command(queue, buffer);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks_caller, size_t offset,
                          size_t size, void *host, WAIT_PARAMETERS) {
    CHECK(check_transfer(queue, buffer, host));
    return below->clEnqueueReadBuffer(queue, buffer, blocks_caller, offset, size, host, WAITS);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks_caller, size_t offset,
                           size_t size, const void *host, WAIT_PARAMETERS) {
    CHECK(check_transfer(queue, buffer, host));
    return below->clEnqueueWriteBuffer(queue, buffer, blocks_caller, offset, size, host, WAITS);
}

static cl_int copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                          size_t to_offset, size_t size, WAIT_PARAMETERS) {
    CHECK(imports_check_command(queue, from));
    CHECK(imports_check_command(queue, to));
    return below->clEnqueueCopyBuffer(queue, from, to, from_offset, to_offset, size, WAITS);
}

#define RECTANGLE_PARAMETERS                                                                                 \
    const size_t *first_origin, const size_t *second_origin, const size_t *region, size_t first_row,         \
        size_t first_slice, size_t second_row, size_t second_slice
#define RECTANGLE first_origin, second_origin, region, first_row, first_slice, second_row, second_slice

static cl_int read_rectangle(cl_command_queue queue, cl_mem buffer, cl_bool blocks_caller,
                             RECTANGLE_PARAMETERS, void *host, WAIT_PARAMETERS) {
    CHECK(check_transfer(queue, buffer, host));
    return below->clEnqueueReadBufferRect(queue, buffer, blocks_caller, RECTANGLE, host, WAITS);
}

static cl_int write_rectangle(cl_command_queue queue, cl_mem buffer, cl_bool blocks_caller,
                              RECTANGLE_PARAMETERS, const void *host, WAIT_PARAMETERS) {
    CHECK(check_transfer(queue, buffer, host));
    return below->clEnqueueWriteBufferRect(queue, buffer, blocks_caller, RECTANGLE, host, WAITS);
}

static cl_int copy_rectangle(cl_command_queue queue, cl_mem from, cl_mem to, RECTANGLE_PARAMETERS,
                             WAIT_PARAMETERS) {
    CHECK(imports_check_command(queue, from));
    CHECK(imports_check_command(queue, to));
    return below->clEnqueueCopyBufferRect(queue, from, to, RECTANGLE, WAITS);
}

static cl_int fill_buffer(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t pattern_size,
                          size_t offset, size_t size, WAIT_PARAMETERS) {
    CHECK(imports_check_command(queue, buffer));
    return below->clEnqueueFillBuffer(queue, buffer, pattern, pattern_size, offset, size, WAITS);
}

static void *map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks_caller, cl_map_flags flags,
                        size_t offset, size_t size, WAIT_PARAMETERS, cl_int *error) {
    cl_int refusal = imports_check_command(queue, buffer);
    return refusal != CL_SUCCESS
               ? no_buffer(error, refusal)
               : below->clEnqueueMapBuffer(queue, buffer, blocks_caller, flags, offset, size, WAITS, error);
}

static cl_int fill_svm(cl_command_queue queue, void *pointer, const void *pattern, size_t pattern_size,
                       size_t size, WAIT_PARAMETERS) {
    svm_block block = find_block(pointer, false);
    if ((uintptr_t)pointer + size > block.start + block.size) {
        return breach(CL_INVALID_VALUE, "a fill of what is not SVM");
    }
    if (mock.profile.is_embedded && pattern_size > sizeof(cl_int16)) {
        return breach(CL_INVALID_VALUE, "a pattern that is larger than the device's largest type");
    }
    return below->clEnqueueSVMMemFill(queue, pointer, pattern, pattern_size, size, WAITS);
}

/// Starts a new history, in place of the oldest, for a kernel that has none.
static kernel_history *history_of(cl_kernel kernel) {
    pthread_mutex_lock(&guard);
    kernel_history *found = nullptr;
    for (size_t i = 0; i < REMEMBERED_KERNELS && found == nullptr; i++) {
        found = histories[i].kernel == kernel ? &histories[i] : nullptr;
    }
    if (found == nullptr) {
        found = &histories[history_count++ % REMEMBERED_KERNELS];
        *found = (kernel_history){.kernel = kernel};
    }
    pthread_mutex_unlock(&guard);
    return found;
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *error) {
    cl_kernel kernel = below->clCreateKernel(program, name, error);
    kernel_history *history = history_of(kernel);
    history->svm_parameters = 0;
    history->is_spoiled = false;
    return kernel;
}

static cl_int set_svm_argument(cl_kernel kernel, cl_uint index, const void *pointer) {
    if (pointer != nullptr && find_block(pointer, false).size == 0) {
        return breach(CL_INVALID_ARG_VALUE, "an SVM argument that is not SVM");
    }
    history_of(kernel)->svm_parameters |= UINT64_C(1) << index % 64;
    return below->clSetKernelArgSVMPointer(kernel, index, pointer);
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    cl_kernel_arg_address_qualifier space = 0;
    below->clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof space, &space, nullptr);
    if (space == CL_KERNEL_ARG_ADDRESS_GLOBAL && value != nullptr && *(const cl_mem *)value != nullptr &&
        argument_count < MAX_BUFFER_ARGUMENTS && mock.live_imports > 0) {
        argument_kernels[argument_count] = kernel;
        arguments[argument_count] = *(const cl_mem *)value;
        below->clRetainMemObject(arguments[argument_count++]);
    }
    kernel_history *history = history_of(kernel);
    history->is_spoiled |= (history->svm_parameters >> index % 64 & 1) != 0;
    // NVIDIA's driver takes null for a buffer with any size.
    bool ignores_size = mock.profile.is_gpu && space == CL_KERNEL_ARG_ADDRESS_GLOBAL && value == nullptr;
    return below->clSetKernelArg(kernel, index, ignores_size ? sizeof(cl_mem) : size, value);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *threads, const size_t *group, WAIT_PARAMETERS) {
    cl_int refusal = CL_SUCCESS;
    for (; argument_count > 0; argument_count--) {
        if (refusal == CL_SUCCESS && argument_kernels[argument_count - 1] == kernel) {
            refusal = imports_check_kernel(queue, arguments[argument_count - 1]);
        }
        below->clReleaseMemObject(arguments[argument_count - 1]);
    }
    CHECK(refusal);
    if (mock.profile.is_gpu && history_of(kernel)->is_spoiled) {
        return CL_INVALID_KERNEL_ARGS;
    }
    mock.unflushed_launches++;
    return below->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, threads, group, WAITS);
}

static cl_int flush(cl_command_queue queue) {
    mock.unflushed_launches = 0;
    return below->clFlush(queue);
}

void commands_install(cl_icd_dispatch *table) {
    table->clSVMAlloc = allocate_svm;
    table->clSVMFree = free_svm;
    table->clCreateBuffer = create_buffer;
    table->clCreateSubBuffer = create_sub_buffer;
    table->clEnqueueReadBuffer = read_buffer;
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueCopyBuffer = copy_buffer;
    table->clEnqueueReadBufferRect = read_rectangle;
    table->clEnqueueWriteBufferRect = write_rectangle;
    table->clEnqueueCopyBufferRect = copy_rectangle;
    table->clEnqueueFillBuffer = fill_buffer;
    table->clEnqueueMapBuffer = map_buffer;
    table->clEnqueueSVMMemFill = fill_svm;
    table->clCreateKernel = create_kernel;
    table->clSetKernelArgSVMPointer = set_svm_argument;
    table->clSetKernelArg = set_argument;
    table->clEnqueueNDRangeKernel = launch;
    table->clFlush = flush;
}
