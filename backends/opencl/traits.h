// What a device can do, as far as the driver tells without opening it.
#pragma once

#include "driver.h"

typedef struct device_traits {
    cl_platform_id platform;
    cl_device_id id;
    cl_device_type type;
    cl_ulong memory_size, max_allocation_size, local_memory_size;
    size_t buffer_alignment; ///< Of a sub-buffer's origin.
    size_t largest_type_size;
    size_t max_global_size; ///< Of one dimension of a launch.

    /// The driver is not thread-safe, and runs work only inside a flush or a wait, on the caller's thread.
    bool is_serial;
    bool is_host_processor; ///< Kernels run on the CPU, in this process.
    bool has_unified_memory;
    bool has_svm, has_fine_svm;
    bool has_globals;
    bool takes_spirv;

    bool arm_imports_host, arm_imports_dma_buf, arm_imports_protected;
    bool khr_imports_dma_buf, khr_imports_opaque;
} device_traits;

/// False if the device is unavailable, older than OpenCL 1.2, or of another byte order than the host.
bool traits_read(cl_platform_id platform, cl_device_id id, device_traits *out);

void traits_describe(const device_traits *traits, yard_device_info *info);
