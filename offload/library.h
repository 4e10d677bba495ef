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

constexpr size_t MAX_DEVICES = 256;

typedef struct library_state {
    atomic_bool is_ready;
    yard_runtime *runtime;
    range_set globals; ///< The variables that olGetSymbol() has found, on all devices.
    ol_device_handle_t host;
    atomic_size_t device_count;                   ///< Only grows, while other threads use the devices.
    struct ol_device_impl_t devices[MAX_DEVICES]; ///< In the order of olIterateDevices().
} library_state;

[[gnu::visibility("hidden")]] extern library_state library;

/// Adds the devices that olInit() left out, because their drivers are slow to start and seldom wanted.
ol_result_t library_list_remaining_devices();

static inline ol_result_t library_check() {
    REQUIRE(library.is_ready, UNINITIALIZED, "call olInit() first");
    return OL_SUCCESS;
}

static inline ol_result_t device_check(ol_device_handle_t device) {
    TRY(library_check());
    REQUIRE(device != nullptr, INVALID_NULL_HANDLE, "the device is NULL");
    uintptr_t offset = (uintptr_t)device - (uintptr_t)library.devices;
    REQUIRE(offset % sizeof *device == 0 && offset < library.device_count * sizeof *device, INVALID_DEVICE,
            "the device is not one that olIterateDevices() gives");
    return OL_SUCCESS;
}

/// The first device that stands for `native`, or null if there is none.
static inline ol_device_handle_t device_for(const yard_device *native) {
    for (size_t index = 0; index < library.device_count; index++) {
        if (library.devices[index].native == native) {
            return &library.devices[index];
        }
    }
    return nullptr;
}
