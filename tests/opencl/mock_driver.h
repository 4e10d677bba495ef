// A strict driver for hardware that the tests do not have, written from the specifications.
//
// It is a layer in the ICD loader above PoCL, which compiles and runs the kernels. The mock changes what the
// device claims to be, adds the extensions, and counts what the specifications forbid and PoCL lets pass.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_ext.h>
#include <stdatomic.h>

constexpr int MOCK_GPU_ALIGNMENT = 512;

/// Set it before opening a runtime. All-zero is PoCL as it is.
typedef struct mock_profile {
    const char *extensions;
    bool is_gpu;                 ///< With memory of its own, coarse SVM only, and buffers aligned as above.
    bool copies_host_pointers;   ///< Under CL_MEM_USE_HOST_PTR, as a Mali does.
    bool has_consistency_option; ///< For Arm's dma-buf imports.
    bool takes_spirv;            ///< Any image stands for an empty kernel, `from_spirv`.
    bool hides_parameters;       ///< And fails a build that asks for them.
    bool lacks_svm, lacks_compiler, is_big_endian;
    bool is_embedded; ///< With no 64-bit integers.
} mock_profile;

typedef struct mock_driver {
    mock_profile profile;
    atomic_bool has_faulted;     ///< Set it, and every event has ended with an error.
    atomic_int failing_waits;    ///< So many calls of clWaitForEvents() run out of host memory.
    atomic_bool has_only_polled; ///< A query found an event complete, and no wait has followed.

    atomic_bool is_loaded;
    atomic_int breaches; ///< Each is also printed.
    atomic_int live_imports, acquired_imports, live_svm_blocks;
    atomic_int protected_imports, consistent_imports, sub_buffers_created, unflushed_launches;
} mock_driver;

/// MOCK_OPENCL_GPU in the environment sets `is_gpu`, for programs that do not link the mock.
[[gnu::visibility("default")]] extern mock_driver mock;
