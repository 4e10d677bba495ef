// What olInit() sets up. The API has no context argument, so this is global.
#pragma once

#include "memyard/memory.h"
#include "ranges.h"
#include "results.h"
#include "spare_queues.h"

struct ol_platform_impl_t {
    const char *name;
    ol_platform_backend_t backend;
};

struct ol_device_impl_t {
    yard_device *native; ///< The host device and the CPU device have the same one.
    const yard_device_info *info;
    ol_platform_handle_t platform; ///< `own_platform` of the first device of its backend.
    struct ol_platform_impl_t own_platform;
    yard_pool *_Atomic pools[OL_ALLOC_TYPE_LAST]; ///< Found on first use, which opens the device.
    spare_queues spares;
    range_set registered;
};

typedef struct library_state {
    atomic_bool is_ready;
    yard_runtime *runtime;
    struct ol_device_impl_t *devices; ///< In the order of olIterateDevices().
    ol_device_handle_t host;          ///< The last of them.
    range_set globals;                ///< The variables that olGetSymbol() has found, on all devices.
} library_state;

[[gnu::visibility("hidden")]] extern library_state library;

static inline ol_result_t library_check() {
    REQUIRE(library.is_ready, UNINITIALIZED, "call olInit() first");
    return OL_SUCCESS;
}

static inline ol_result_t device_check(ol_device_handle_t device) {
    TRY(library_check());
    REQUIRE(device != nullptr, INVALID_NULL_HANDLE, "the device is NULL");
    uintptr_t offset = (uintptr_t)device - (uintptr_t)library.devices;
    REQUIRE(offset % sizeof *device == 0 && offset <= (uintptr_t)library.host - (uintptr_t)library.devices,
            INVALID_DEVICE, "the device is not one that olIterateDevices() gives");
    return OL_SUCCESS;
}

/// The first device that stands for `native`.
static inline ol_device_handle_t device_for(const yard_device *native) {
    ol_device_handle_t device = library.devices;
    while (device->native != native && device != library.host) {
        device++;
    }
    return device;
}
