// The runtime, its backends and their devices.
#pragma once

#include "base/records.h"
#include "base/workers.h"
#include "device/timeline.h"
#include "memyard/backend.h"

/// A backend as one runtime knows it, whether present or absent.
typedef struct backend {
    const yard_backend *table; ///< Null unless its module has loaded.
    char name[32];
    char *path;
    void *module;
    char absence_reason[512]; ///< Empty while it may be usable.
    bool started;
    yard_backend_state *state;
    yard_device *devices;
    size_t device_count;
} backend;

/// After the default pool of each kind comes the pinned memory that copies are staged through.
constexpr int POOL_STAGING = YARD_MEMORY_MANAGED + 1;
constexpr int DEVICE_POOLS = POOL_STAGING + 1;

constexpr size_t CALL_STATE_SIZE = 1016;

struct yard_device {
    yard_runtime *runtime;
    const yard_backend *table;
    yard_backend_state *state;
    _Atomic(yard_backend_device *) native; ///< Null until device_open().
    /// Copies of the table's optional parts, so that a missing part and a missing function look the same.
    yard_backend_transfers transfers;
    yard_backend_natives natives;
    yard_backend_sharing sharing;
    _Atomic(struct yard_pool *) pools[DEVICE_POOLS];
    atomic_size_t calls_pending; ///< Host functions, in all its queues.
    atomic_size_t user_calls_pending;
    atomic_size_t reservations; ///< Of addresses, by its pools.
    atomic_bool has_imported_host_memory;
    list spare_queues; ///< See queue_borrow().
    yard_device_info info;
};

struct yard_runtime {
    unsigned forks; ///< process_forks when it was opened.
    struct memory *memory;
    /// The memory layer's. Either is null while it has no need to know.
    void (*on_work_complete)(struct memory *shared);
    void (*on_queue_gone)(struct memory *shared, uint64_t bit);
    timeline timeline;
    yard_backend_host host;
    lock guard; ///< Over starting backends, opening devices and lending queues.
    VECTOR(backend) backends;
    records events, calls, globals;
    records call_states; ///< For what our own host functions work on.
    workers workers;
};

/// How many times fork() has led to this process.
extern unsigned process_forks;

/// Sets up all but `memory`. If it fails, call runtime_destroy() all the same.
yard_status runtime_init(yard_runtime *runtime, const yard_runtime_options *options);
void runtime_destroy(yard_runtime *runtime);

static inline bool runtime_is_inherited(const yard_runtime *runtime) {
    return runtime->forks != process_forks;
}

/// A child of fork() has neither the runtime's threads nor its drivers, and its locks may be held.
static inline yard_status runtime_check(const yard_runtime *runtime) {
    return runtime_is_inherited(runtime)
               ? yard_fail(YARD_UNSUPPORTED,
                           "this runtime was opened before fork(): open another in the child")
               : YARD_OK;
}

/// Lists the static backends, the modules and the CPU, in that order.
yard_status modules_list(yard_runtime *runtime, const yard_runtime_options *options);

/// Makes sure that the backend has a table or a reason for its absence. Only with the runtime's guard held.
void module_load(yard_runtime *runtime, backend *wanted);

/// Closes the backend's devices and its driver.
void backend_stop(backend *entry);

/// Makes sure that `native` is set.
yard_status device_open(yard_device *device);

/// Passes on a status, and puts the device's id before the message of a failure.
static inline yard_status device_result(const yard_device *device, yard_status status) {
    if (status != YARD_OK) {
        yard_fail(status, "%s: %s", device->info.id, yard_error_message());
    }
    return status;
}

static inline bool device_has(const yard_device *device, yard_capability capability) {
    return (device->info.capabilities & capability) != 0;
}

/// Fails with YARD_UNSUPPORTED, naming `what` the device lacks, unless it has the capability.
yard_status device_require(const yard_device *device, yard_capability capability, const char *what);
