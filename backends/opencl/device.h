// The driver's devices, and what an open one holds.
#pragma once

#include <stdatomic.h>

#include "traits.h"

struct yard_backend_device {
    const yard_backend_host *host;
    device_traits traits;
    cl_context context;
    /// For blocking calls on memory that no work uses. Nothing in it ever waits for a caller's queue.
    cl_command_queue service;

    atomic_uint_least64_t allocated_bytes;
    atomic_uint_least64_t release_count; ///< Tells a kernel that an address may have a new meaning.

    /// The imports' extensions. Each is null if the device lacks it.
    typeof(&clImportMemoryARM) import_arm;
    typeof(&clEnqueueAcquireExternalMemObjectsKHR) acquire_external, release_external;
    pthread_mutex_t external_guard; ///< Held by the one submission that has external memory acquired.

    pthread_mutex_t copier_guard;
    cl_kernel copier; ///< Built on first use.
};

yard_status devices_start(const yard_backend_host *host, yard_backend_state **out, size_t *device_count);
void devices_stop(yard_backend_state *state);
yard_status device_describe(yard_backend_state *state, size_t index, yard_device_info *info);
yard_status device_open(yard_backend_state *state, size_t index, yard_backend_device **out);
void device_close(yard_backend_device *device);
void *device_context(yard_backend_device *device);
