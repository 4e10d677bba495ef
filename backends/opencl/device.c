// Finds the devices of every platform, and opens each in a context of its own.
#include "device.h"

#include <stdio.h>
#include <stdlib.h>

constexpr cl_uint MAX_PLATFORMS = 32;
constexpr cl_uint MAX_DEVICES = 128;

struct yard_backend_state {
    const yard_backend_host *host;
    size_t count;
    device_traits devices[MAX_DEVICES];
};

static void add_devices(yard_backend_state *state, cl_platform_id platform) {
    cl_device_id ids[MAX_DEVICES];
    cl_uint count = 0;
    // One broken or empty platform must not hide the others.
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &count) != CL_SUCCESS) {
        return;
    }
    for (size_t i = 0; i < count && i < MAX_DEVICES && state->count < MAX_DEVICES; i++) {
        state->count += traits_read(platform, ids[i], &state->devices[state->count]);
    }
}

static yard_status find_devices(yard_backend_state *state) {
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    cl_int error = clGetPlatformIDs(MAX_PLATFORMS, platforms, &count);
    if (error == CL_PLATFORM_NOT_FOUND_KHR || (error == CL_SUCCESS && count == 0)) {
        return state->host->fail(YARD_NOT_FOUND, "no OpenCL driver is installed");
    }
    YARD_TRY(driver_check(state->host, error, "list the OpenCL platforms"));
    for (size_t i = 0; i < count && i < MAX_PLATFORMS; i++) {
        add_devices(state, platforms[i]);
    }
    if (state->count == 0) {
        return state->host->fail(YARD_NOT_FOUND,
                                 "no driver offers a device of OpenCL 1.2 or later in the host's byte order");
    }
    return YARD_OK;
}

yard_status devices_start(const yard_backend_host *host, yard_backend_state **out, size_t *device_count) {
    yard_backend_state *state = calloc(1, sizeof *state);
    if (state == nullptr) {
        return driver_fail(host, CL_OUT_OF_HOST_MEMORY, "start OpenCL");
    }
    state->host = host;
    // Which drivers are thread-safe is not known yet, and several initialise themselves in the first query.
    bool section = driver_enter(true);
    yard_status status = find_devices(state);
    driver_leave(&section);
    if (status != YARD_OK) {
        free(state);
        return status;
    }
    *out = state;
    *device_count = state->count;
    return YARD_OK;
}

void devices_stop(yard_backend_state *state) {
    free(state);
}

yard_status device_describe(yard_backend_state *state, size_t index, yard_device_info *info) {
    traits_describe(&state->devices[index], info);
    if (info->uid[0] == '\0') {
        snprintf(info->uid, sizeof info->uid, "opencl-%x-%zu", info->vendor_id, index);
    }
    return YARD_OK;
}

#define EXTENSION(traits, name)                                                                              \
    ((typeof(&(name)))clGetExtensionFunctionAddressForPlatform((traits)->platform, #name))

static void find_extensions(yard_backend_device *device) {
    const device_traits *traits = &device->traits;
    if (traits->arm_imports_host || traits->arm_imports_dma_buf) {
        device->import_arm = EXTENSION(traits, clImportMemoryARM);
    }
    if (traits->khr_imports_dma_buf || traits->khr_imports_opaque) {
        device->acquire_external = EXTENSION(traits, clEnqueueAcquireExternalMemObjectsKHR);
        device->release_external = EXTENSION(traits, clEnqueueReleaseExternalMemObjectsKHR);
    }
}

static yard_status create_context(yard_backend_device *device) {
    DRIVER_SECTION(device);
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                (cl_context_properties)device->traits.platform, 0};
    cl_int error;
    device->context = clCreateContext(properties, 1, &device->traits.id, nullptr, nullptr, &error);
    YARD_TRY(driver_check(device->host, error, "create a context"));
    device->service = clCreateCommandQueue(device->context, device->traits.id, 0, &error);
    return driver_check(device->host, error, "create a queue");
}

yard_status device_open(yard_backend_state *state, size_t index, yard_backend_device **out) {
    yard_backend_device *device = calloc(1, sizeof *device);
    if (device == nullptr) {
        return driver_fail(state->host, CL_OUT_OF_HOST_MEMORY, "open the device");
    }
    device->host = state->host;
    device->traits = state->devices[index];
    pthread_mutex_init(&device->external_guard, nullptr);
    pthread_mutex_init(&device->copier_guard, nullptr);
    yard_status status = create_context(device);
    if (status != YARD_OK) {
        device_close(device);
        return status;
    }
    find_extensions(device);
    *out = device;
    return YARD_OK;
}

void device_close(yard_backend_device *device) {
    DRIVER_SECTION(device);
    if (device->copier != nullptr) {
        clReleaseKernel(device->copier);
    }
    if (device->service != nullptr) {
        clReleaseCommandQueue(device->service);
    }
    if (device->context != nullptr) {
        clReleaseContext(device->context);
    }
    pthread_mutex_destroy(&device->external_guard);
    pthread_mutex_destroy(&device->copier_guard);
    free(device);
}

void *device_context(yard_backend_device *device) {
    return device->context;
}
