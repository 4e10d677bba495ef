// The CUDA backend's table, and its devices.
#include <stdio.h>

#include "driver.h"

constexpr int NVIDIA_VENDOR_ID = 0x10de;
constexpr int ALIGNMENT = 256; ///< What cuMemAlloc gives, and so what kernels count on.

static yard_status status_of(CUresult result) {
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return YARD_OUT_OF_MEMORY;
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_HANDLE:
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
    case CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED:
        return YARD_INVALID_ARGUMENT;
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED:
        return YARD_UNSUPPORTED;
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_INVALID_SOURCE:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    case CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND:
    case CUDA_ERROR_SHARED_OBJECT_INIT_FAILED:
        return YARD_INVALID_IMAGE;
    default:
        return YARD_DEVICE_ERROR;
    }
}

yard_status cuda_failure(const yard_backend_host *host, CUresult result, const char *action) {
    const char *words = nullptr;
    cuGetErrorString(result, &words);
    return host->fail(status_of(result), "cannot %s: %s (CUDA error %d)", action,
                      words == nullptr ? "no description" : words, (int)result);
}

/// The state is the host and nothing more.
static const yard_backend_host *host_of(yard_backend_state *state) {
    return (const yard_backend_host *)state;
}

static yard_status start(const yard_backend_host *host, yard_backend_state **out, size_t *device_count) {
    int count = 0;
    CUresult result = cuInit(0);
    if (result == CUDA_SUCCESS) {
        result = cuDeviceGetCount(&count);
    }
    if (result != CUDA_SUCCESS) {
        return cuda_failure(host, result, "start the driver");
    }
    *out = (yard_backend_state *)host;
    *device_count = (size_t)count;
    return YARD_OK;
}

static void stop(yard_backend_state *) {}

/// 0 if the driver does not give it.
static uint32_t attribute(CUdevice device, CUdevice_attribute which) {
    int value = 0;
    return cuDeviceGetAttribute(&value, which, device) == CUDA_SUCCESS ? (uint32_t)value : 0;
}

/// Writes the id as nvidia-smi shows it.
static void write_uid(const CUuuid *uuid, char *out) {
    out += sprintf(out, "GPU");
    for (int i = 0; i < 16; i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        out += sprintf(out, "%s%02x", starts_group ? "-" : "", (unsigned char)uuid->bytes[i]);
    }
}

static CUresult describe_identity(CUdevice device, yard_device_info *info) {
    int version = 0;
    size_t memory_size = 0;
    CUuuid uuid;
    CUDA_TRY(cuDeviceGetName(info->name, sizeof info->name, device));
    CUDA_TRY(cuDeviceGetUuid(&uuid, device));
    CUDA_TRY(cuDriverGetVersion(&version));
    CUDA_TRY(cuDeviceTotalMem(&memory_size, device));
    write_uid(&uuid, info->uid);
    snprintf(info->vendor, sizeof info->vendor, "NVIDIA");
    snprintf(info->driver_version, sizeof info->driver_version, "%d.%d", version / 1000, version % 1000 / 10);
    snprintf(info->architecture, sizeof info->architecture, "sm_%u%u",
             attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
             attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    info->type = YARD_DEVICE_GPU;
    info->vendor_id = NVIDIA_VENDOR_ID;
    info->memory_size = info->max_allocation_size = memory_size;
    return CUDA_SUCCESS;
}

static void describe_abilities(CUdevice device, yard_device_info *info) {
    info->capabilities = YARD_HAS_POINTERS | YARD_HAS_NATIVE_QUEUES | YARD_HAS_KERNELS | YARD_HAS_GLOBALS |
                         YARD_HAS_HOST_ARGUMENTS;
    info->import_sources = YARD_SOURCE_NATIVE;
    if (attribute(device, CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY)) {
        info->capabilities |= YARD_HAS_MANAGED_MEMORY;
    }
    if (attribute(device, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM)) {
        info->import_sources |= YARD_SOURCE_HOST;
    }
    if (attribute(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)) {
        info->capabilities |= YARD_HAS_VIRTUAL_MEMORY;
        if (attribute(device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED)) {
            info->capabilities |= YARD_HAS_DESCRIPTOR_EXPORT;
            info->import_sources |= YARD_SOURCE_DESCRIPTOR;
        }
    }
    info->alignment = ALIGNMENT;
    info->import_alignment = 1;
}

static void describe_limits(CUdevice device, yard_device_info *info) {
    info->compute_units = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    info->clock_mhz = attribute(device, CU_DEVICE_ATTRIBUTE_CLOCK_RATE) / 1000;
    info->memory_clock_mhz = attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) / 1000;
    info->max_group_threads = attribute(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    info->max_shared_bytes = attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    for (int axis = 0; axis < 3; axis++) {
        info->max_group_size[axis] = attribute(device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + axis);
        info->max_group_count[axis] = attribute(device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + axis);
    }
}

static yard_status describe(yard_backend_state *state, size_t index, yard_device_info *info) {
    CUdevice device = 0;
    CUresult result = cuDeviceGet(&device, (int)index);
    if (result == CUDA_SUCCESS) {
        result = describe_identity(device, info);
    }
    if (result != CUDA_SUCCESS) {
        return cuda_failure(host_of(state), result, "describe the device");
    }
    describe_abilities(device, info);
    describe_limits(device, info);
    return YARD_OK;
}

/// The primary context is the one that other libraries use, so our pointers and theirs mix.
static CUresult attach(yard_backend_device *device, size_t index) {
    CUDA_TRY(cuDeviceGet(&device->id, (int)index));
    CUDA_TRY(cuDeviceTotalMem(&device->memory_size, device->id));
    device->has_direct_access =
        attribute(device->id, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
    device->reads_pageable_memory =
        attribute(device->id, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES);
    device->compute_units = attribute(device->id, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    device->max_shared_bytes = attribute(device->id, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    device->max_pitch = attribute(device->id, CU_DEVICE_ATTRIBUTE_MAX_PITCH);
    CUcontext context = nullptr;
    CUDA_TRY(cuDevicePrimaryCtxRetain(&context, device->id));
    device->context = context;
    return CUDA_SUCCESS;
}

/// Pinning and loading can wait for the device, which later on might be waiting for the caller.
static yard_status equip(yard_backend_device *device) {
    CUDA_ENTER(device);
    if (attribute(device->id, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)) {
        YARD_TRY(cuda_check(device, cuda_prepare_pages(device), "prepare virtual memory"));
    }
    YARD_TRY(
        cuda_check(device, cuStreamCreate(&device->own_stream, CU_STREAM_NON_BLOCKING), "create a stream"));
    yard_backend_memory words;
    YARD_TRY(cuda_allocate(device, YARD_MEMORY_HOST, CUDA_MAX_GATES * sizeof *device->gate_words, &words));
    device->gate_words = words.pointer;
    return cuda_load_own_kernels(device);
}

static void unequip(yard_backend_device *device) {
    CUDA_ENTER(device);
    cuda_destroy_spare_events(device);
    if (device->own_module != nullptr) {
        cuModuleUnload(device->own_module);
    }
    if (device->gate_words != nullptr) {
        cuMemFreeHost((void *)device->gate_words);
    }
    if (device->own_stream != nullptr) {
        cuStreamDestroy(device->own_stream);
    }
}

static void device_close(yard_backend_device *device) {
    if (device->context != nullptr) {
        unequip(device);
        cuDevicePrimaryCtxRelease(device->id);
    }
    pthread_cond_destroy(&device->call_finished);
    pthread_mutex_destroy(&device->call_guard);
    spares_destroy(&device->call_records);
    spares_destroy(&device->event_records);
    pthread_mutex_destroy(&device->event_guard);
    free(device);
}

static yard_status device_open(yard_backend_state *state, size_t index, yard_backend_device **out) {
    yard_backend_device *device = calloc(1, sizeof *device);
    if (device == nullptr) {
        return cuda_out_of_host_memory(host_of(state));
    }
    device->host = host_of(state);
    pthread_mutex_init(&device->event_guard, nullptr);
    pthread_mutex_init(&device->call_guard, nullptr);
    spares_init(&device->call_records);
    spares_init(&device->event_records);
    pthread_cond_init(&device->call_finished, nullptr);
    TAILQ_INIT(&device->unfinished_calls);
    yard_status status = cuda_check(device, attach(device, index), "open the device");
    if (status == YARD_OK) {
        status = equip(device);
    }
    if (status != YARD_OK) {
        device_close(device);
        return status;
    }
    *out = device;
    return YARD_OK;
}

const yard_backend *yard_backend_cuda() {
    static const yard_backend backend = {
        .major = YARD_BACKEND_MAJOR,
        .minor = YARD_BACKEND_MINOR,
        .name = "cuda",
        .start = start,
        .stop = stop,
        .describe = describe,
        .device_open = device_open,
        .device_close = device_close,
        .allocate = cuda_allocate,
        .release = cuda_release,
        .queue_create = cuda_queue_create,
        .queue_destroy = cuda_queue_destroy,
        .queue_wait = cuda_queue_wait,
        .queue_await = cuda_queue_await,
        .copy = cuda_copy,
        .call = cuda_queue_call,
        .event_record = cuda_event_record,
        .event_destroy = cuda_event_destroy,
        .event_wait = cuda_event_wait,
        .event_elapsed = cuda_event_elapsed,
        .transfers = &cuda_transfers,
        .natives = &cuda_natives,
        .pages = &cuda_pages,
        .sharing = &cuda_sharing,
        .kernels = &cuda_kernels,
    };
    return &backend;
}

/// Weak, so that a program can link this backend's archive beside another's.
[[gnu::weak]] const yard_backend *yard_backend_module() {
    return yard_backend_cuda();
}
