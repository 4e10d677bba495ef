// The mock driver's entry points, and what its device claims to be.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opencl/mock_internal.h"

#define EXPORTED [[gnu::visibility("default")]]

mock_driver mock;
const cl_icd_dispatch *below;

cl_int breach(cl_int error, const char *what) {
    fprintf(stderr, "OpenCL breach: %s\n", what);
    mock.breaches++;
    return error;
}

cl_mem no_buffer(cl_int *out, cl_int error) {
    if (out != nullptr) {
        *out = error;
    }
    return nullptr;
}

bool has_extension(const char *name) {
    return mock.profile.extensions != nullptr && strstr(mock.profile.extensions, name) != nullptr;
}

static cl_int answer(const void *value, size_t size, size_t capacity, void *out, size_t *size_out) {
    if (out != nullptr && capacity < size) {
        return CL_INVALID_VALUE;
    }
    if (out != nullptr) {
        memcpy(out, value, size);
    }
    if (size_out != nullptr) {
        *size_out = size;
    }
    return CL_SUCCESS;
}

#define ANSWER(type, value) answer(&(type){value}, sizeof(type), capacity, out, size_out)
#define ANSWER_TEXT(text) answer(text, strlen(text) + 1, capacity, out, size_out)

static cl_int get_gpu_info(cl_device_id device, cl_device_info name, size_t capacity, void *out,
                           size_t *size_out) {
    switch (name) {
    case CL_DEVICE_TYPE:
        return ANSWER(cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_SVM_CAPABILITIES:
        return ANSWER(cl_device_svm_capabilities, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER);
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
        return ANSWER(cl_bool, CL_FALSE);
    case CL_DEVICE_MEM_BASE_ADDR_ALIGN:
        return ANSWER(cl_uint, MOCK_GPU_ALIGNMENT * 8);
    default:
        return below->clGetDeviceInfo(device, name, capacity, out, size_out);
    }
}

static cl_int get_device_info(cl_device_id device, cl_device_info name, size_t capacity, void *out,
                              size_t *size_out) {
    if (name == CL_DEVICE_EXTENSIONS && mock.profile.extensions != nullptr) {
        return ANSWER_TEXT(mock.profile.extensions);
    }
    if (name == CL_DEVICE_SVM_CAPABILITIES && mock.profile.lacks_svm) {
        return ANSWER(cl_device_svm_capabilities, 0);
    }
    if (name == CL_DEVICE_ENDIAN_LITTLE && mock.profile.is_big_endian) {
        return ANSWER(cl_bool, CL_FALSE);
    }
    if (name == CL_DEVICE_PROFILE && mock.profile.is_embedded) {
        return ANSWER_TEXT("EMBEDDED_PROFILE");
    }
    if (name == CL_DEVICE_IL_VERSION) {
        return ANSWER_TEXT(mock.profile.takes_spirv ? "SPIR-V_1.0 SPIR-V_1.2" : "");
    }
    return (mock.profile.is_gpu ? get_gpu_info : below->clGetDeviceInfo)(device, name, capacity, out,
                                                                         size_out);
}

static cl_program create_from_il(cl_context context, const void *image, size_t size, cl_int *error) {
    if (!mock.profile.takes_spirv || image == nullptr || size == 0) {
        *error = breach(CL_INVALID_OPERATION, "SPIR-V for a device that takes none");
        return nullptr;
    }
    const char *source = "kernel void from_spirv(void) {}";
    return below->clCreateProgramWithSource(context, 1, &source, nullptr, error);
}

static cl_int build_program(cl_program program, cl_uint count, const cl_device_id *devices,
                            const char *options, void (*notify)(cl_program, void *), void *context) {
    size_t source_size = 0;
    below->clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, nullptr, &source_size);
    bool is_binary = source_size <= 1;
    if (mock.profile.lacks_compiler && !is_binary) {
        return CL_COMPILER_NOT_AVAILABLE;
    }
    if (mock.profile.is_gpu && is_binary && options != nullptr) {
        return CL_INVALID_BUILD_OPTIONS;
    }
    if (mock.profile.hides_parameters && options != nullptr &&
        strstr(options, "-cl-kernel-arg-info") != nullptr) {
        return CL_BUILD_PROGRAM_FAILURE;
    }
    return below->clBuildProgram(program, count, devices, options, notify, context);
}

static cl_int get_parameter_info(cl_kernel kernel, cl_uint index, cl_kernel_arg_info name, size_t capacity,
                                 void *out, size_t *size_out) {
    return mock.profile.hides_parameters
               ? CL_KERNEL_ARG_INFO_NOT_AVAILABLE
               : below->clGetKernelArgInfo(kernel, index, name, capacity, out, size_out);
}

static cl_int get_event_info(cl_event event, cl_event_info name, size_t capacity, void *out,
                             size_t *size_out) {
    if (mock.has_faulted && name == CL_EVENT_COMMAND_EXECUTION_STATUS) {
        return ANSWER(cl_int, CL_OUT_OF_RESOURCES);
    }
    cl_int error = below->clGetEventInfo(event, name, capacity, out, size_out);
    if (name == CL_EVENT_COMMAND_EXECUTION_STATUS && *(cl_int *)out == CL_COMPLETE) {
        mock.has_only_polled = true;
    }
    return error;
}

/// NVIDIA's driver has no time for a command that does nothing.
static cl_int get_time(cl_event event, cl_profiling_info name, size_t capacity, void *out, size_t *size_out) {
    cl_command_type type = 0;
    below->clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, nullptr);
    if (mock.profile.is_gpu && (type == CL_COMMAND_MARKER || type == CL_COMMAND_BARRIER)) {
        return ANSWER(cl_ulong, 0);
    }
    return below->clGetEventProfilingInfo(event, name, capacity, out, size_out);
}

static cl_int wait_for_events(cl_uint count, const cl_event *events) {
    if (mock.failing_waits > 0) {
        mock.failing_waits--;
        return CL_OUT_OF_HOST_MEMORY;
    }
    mock.has_only_polled = false;
    return mock.has_faulted ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
                            : below->clWaitForEvents(count, events);
}

// The loader's header names these parameters differently.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORTED cl_int clGetLayerInfo(cl_layer_info name, size_t capacity, void *out, size_t *size_out) {
    return name == CL_LAYER_API_VERSION ? ANSWER(cl_layer_api_version, CL_LAYER_API_VERSION_100)
                                        : CL_INVALID_VALUE;
}

EXPORTED cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *target, cl_uint *count_out,
                            const cl_icd_dispatch **out) {
    static cl_icd_dispatch table;
    *count_out = sizeof table / sizeof(void *);
    if (count < *count_out) {
        return CL_INVALID_VALUE;
    }
    below = target;
    table = *target;
    table.clGetDeviceInfo = get_device_info;
    table.clCreateProgramWithIL = create_from_il;
    table.clBuildProgram = build_program;
    table.clGetKernelArgInfo = get_parameter_info;
    table.clGetEventInfo = get_event_info;
    table.clGetEventProfilingInfo = get_time;
    table.clWaitForEvents = wait_for_events;
    imports_install(&table);
    commands_install(&table);
    mock.profile.is_gpu |= getenv("MOCK_OPENCL_GPU") != nullptr;
    mock.is_loaded = true;
    *out = &table;
    return CL_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
