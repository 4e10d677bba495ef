// The runtime, and the devices that it finds.
//
//     yard_runtime *runtime;
//     yard_device *device;
//     YARD_TRY(yard_runtime_open(NULL, &runtime));
//     YARD_TRY(yard_device_find(runtime, NULL, &device)); // The first GPU, else the CPU.
//     ...
//     yard_runtime_close(runtime);
#ifndef MEMYARD_DEVICE_H
#define MEMYARD_DEVICE_H

#include "memyard/status.h"

typedef struct yard_runtime yard_runtime;
typedef struct yard_device yard_device;
struct yard_allocation;
struct yard_backend;

typedef struct yard_runtime_options {
    /// Backends that are linked into the program. They win over modules of the same name.
    const struct yard_backend *const *backends;
    size_t backend_count;
    /// Absolute folders, separated by colons, that are searched for modules before the library's own.
    /// The default is MEMYARD_BACKEND_PATH.
    const char *backend_path;
    /// The backends to use, separated by commas. `cpu` is always there. The default is MEMYARD_BACKENDS,
    /// or else all.
    const char *backend_names;
    /// Threads for copies and CPU kernels. The default is MEMYARD_THREADS, or else one for each processor.
    unsigned threads;
    /// Called by yard_runtime_close() for each allocation that was never freed.
    void (*on_leak)(void *context, const struct yard_allocation *allocation);
    void *leak_context;
    uint64_t reserved[8];
} yard_runtime_options;

/// Opens a runtime. A backend's module loads, and its driver starts, only once its devices are asked for.
///
/// A backend that cannot load is no failure: see yard_backend_describe(). A child of fork() cannot use
/// its parent's runtime, and may open one of its own.
YARD_API yard_status yard_runtime_open(const yard_runtime_options *options, yard_runtime **out);

/// Waits for all work, then releases the runtime with its queues, events, pools and memory.
///
/// Destroy programs, arenas and graphs first. No other thread may be using the runtime. NULL is ignored.
YARD_API void yard_runtime_close(yard_runtime *runtime);

typedef struct yard_backend_info {
    const char *name;
    const char *path;           ///< The module's file, or NULL if the backend is linked in.
    const char *absence_reason; ///< Why it cannot be used, or NULL if it can.
    size_t device_count;
} yard_backend_info;

/// Counts the backends, absent ones too.
YARD_API size_t yard_backend_count(const yard_runtime *runtime);

/// Starts a backend and says how that went. The strings live as long as the runtime.
YARD_API yard_status yard_backend_describe(yard_runtime *runtime, size_t index, yard_backend_info *out);

typedef enum yard_device_type {
    YARD_DEVICE_CPU,
    YARD_DEVICE_GPU,
    YARD_DEVICE_OTHER,
} yard_device_type;

typedef enum yard_capability {
    YARD_HAS_POINTERS = 1 << 0,          ///< Device memory has addresses, so `yard_span.pointer` is set.
    YARD_HAS_HOST_ACCESS = 1 << 1,       ///< The host can read and write device memory through that pointer.
    YARD_HAS_MANAGED_MEMORY = 1 << 2,    ///< YARD_MEMORY_MANAGED can be allocated.
    YARD_HAS_VIRTUAL_MEMORY = 1 << 3,    ///< Pools lend pages, and spans can be resized.
    YARD_HAS_NATIVE_QUEUES = 1 << 4,     ///< Queues can be adopted and exposed.
    YARD_HAS_KERNELS = 1 << 5,           ///< Programs can be loaded.
    YARD_HAS_GLOBALS = 1 << 6,           ///< A program's global variables can be looked up.
    YARD_HAS_HOST_ARGUMENTS = 1 << 7,    ///< Kernels can take spans of YARD_MEMORY_HOST.
    YARD_HAS_DESCRIPTOR_EXPORT = 1 << 8, ///< YARD_ALLOC_EXPORTABLE works.
} yard_capability;

/// Ways to name memory that belongs to someone else. Each is one bit of a mask.
typedef enum yard_source {
    YARD_SOURCE_HOST = 1 << 0,       ///< A host pointer.
    YARD_SOURCE_DESCRIPTOR = 1 << 1, ///< A file descriptor: memfd, dma-buf or an exported CUDA allocation.
    YARD_SOURCE_PROTECTED = 1 << 2,  ///< A descriptor of memory that the host must never see.
    YARD_SOURCE_NATIVE = 1 << 3,     ///< The driver's own handle: a device pointer or a `cl_mem`.
} yard_source;

/// A number that the driver does not give is 0.
typedef struct yard_device_info {
    char id[48];      ///< Such as "cpu" or "cuda:0".
    char backend[32]; ///< Such as "cuda".
    char name[128];
    char vendor[64];
    char driver_version[64];
    char architecture[32]; ///< Such as "sm_90" or "x86_64".
    char uid[64];          ///< Tells this device from others, across processes.
    uint32_t index;        ///< Among the backend's devices. For CUDA, the ordinal.
    yard_device_type type;
    uint32_t capabilities;   ///< A mask of yard_capability.
    uint32_t import_sources; ///< A mask of yard_source.
    uint64_t memory_size;
    uint64_t max_allocation_size;
    uint32_t alignment;        ///< At which offsets in an allocation a kernel's argument may start.
    uint32_t import_alignment; ///< Of host pointers that can be imported.
    uint32_t vendor_id;
    uint32_t compute_units;
    uint32_t clock_mhz;
    uint32_t memory_clock_mhz;
    uint32_t max_group_threads; ///< The product of a launch's group sizes.
    uint32_t max_group_size[3];
    uint32_t max_group_count[3];
    uint32_t max_shared_bytes;
    uint64_t reserved[8];
} yard_device_info;

/// Starts every backend and counts the devices. The CPU comes last.
YARD_API size_t yard_device_count(yard_runtime *runtime);

/// Returns NULL past the last device. Devices live as long as the runtime.
YARD_API yard_device *yard_device_at(yard_runtime *runtime, size_t index);

/// Finds a device by id: "cpu", "cuda:1", or "cuda" for "cuda:0". NULL means the first GPU, else the CPU.
///
/// Returns YARD_NOT_FOUND, with the reason if the backend is absent.
YARD_API yard_status yard_device_find(yard_runtime *runtime, const char *id, yard_device **out);

YARD_API const yard_device_info *yard_device_describe(const yard_device *device);
YARD_API yard_runtime *yard_device_runtime(const yard_device *device);

/// Gives the driver's context: a `CUcontext` or a `cl_context`. It belongs to the device.
YARD_API yard_status yard_device_native(yard_device *device, void **out);

#endif
