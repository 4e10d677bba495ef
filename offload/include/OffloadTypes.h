// The types of the Offload API, with the names, values and layouts of LLVM 22. Include OffloadAPI.h.
//
// Each enumeration ends in a LAST, which is no valid value, and a FORCE_UINT32, which fixes its size.
#ifndef MEMYARD_OFFLOAD_TYPES_H
#define MEMYARD_OFFLOAD_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct ol_platform_impl_t *ol_platform_handle_t;
typedef struct ol_device_impl_t *ol_device_handle_t;
typedef struct ol_queue_impl_t *ol_queue_handle_t;
typedef struct ol_event_impl_t *ol_event_handle_t;
typedef struct ol_program_impl_t *ol_program_handle_t;
typedef struct ol_symbol_impl_t *ol_symbol_handle_t;
typedef struct ol_context_impl_t *ol_context_handle_t; ///< No function takes one.

typedef enum ol_errc_t {
    OL_ERRC_SUCCESS,
    OL_ERRC_UNKNOWN,
    OL_ERRC_HOST_IO,
    OL_ERRC_INVALID_BINARY,
    OL_ERRC_INVALID_NULL_POINTER,
    OL_ERRC_INVALID_ARGUMENT,
    OL_ERRC_NOT_FOUND,
    OL_ERRC_OUT_OF_RESOURCES,
    OL_ERRC_INVALID_SIZE,
    OL_ERRC_INVALID_ENUMERATION,
    OL_ERRC_HOST_TOOL_NOT_FOUND,
    OL_ERRC_INVALID_VALUE,
    OL_ERRC_UNIMPLEMENTED,
    OL_ERRC_UNSUPPORTED,
    OL_ERRC_ASSEMBLE_FAILURE,
    OL_ERRC_COMPILE_FAILURE,
    OL_ERRC_LINK_FAILURE,
    OL_ERRC_BACKEND_FAILURE,
    OL_ERRC_UNINITIALIZED,
    OL_ERRC_INVALID_NULL_HANDLE,
    OL_ERRC_INVALID_PLATFORM,
    OL_ERRC_INVALID_DEVICE,
    OL_ERRC_INVALID_QUEUE,
    OL_ERRC_INVALID_EVENT,
    OL_ERRC_SYMBOL_KIND,
    OL_ERRC_LAST,
    OL_ERRC_FORCE_UINT32 = INT32_MAX
} ol_errc_t;

typedef struct ol_error_struct_t {
    ol_errc_t Code;
    const char *Details; ///< Never NULL.
} ol_error_struct_t;

/// OL_SUCCESS, or an error that stays valid until the process ends. Never free one.
typedef const struct ol_error_struct_t *ol_result_t;

#define OL_SUCCESS NULL

/// Where a call was made.
typedef struct ol_code_location_t {
    const char *FunctionName;
    const char *SourceFile;
    uint32_t LineNumber;
    uint32_t ColumnNumber;
} ol_code_location_t;

typedef struct ol_dimensions_t {
    uint32_t x, y, z;
} ol_dimensions_t;

typedef enum ol_platform_backend_t {
    OL_PLATFORM_BACKEND_UNKNOWN, ///< The CPU device and OpenCL devices.
    OL_PLATFORM_BACKEND_CUDA,
    OL_PLATFORM_BACKEND_AMDGPU,
    OL_PLATFORM_BACKEND_LEVEL_ZERO,
    OL_PLATFORM_BACKEND_HOST,
    OL_PLATFORM_BACKEND_LAST,
    OL_PLATFORM_BACKEND_FORCE_UINT32 = INT32_MAX
} ol_platform_backend_t;

/// Beside each property stands the type of its value. Text ends in a NUL, which counts toward its size.
typedef enum ol_platform_info_t {
    OL_PLATFORM_INFO_NAME,        ///< Text.
    OL_PLATFORM_INFO_VENDOR_NAME, ///< Text.
    OL_PLATFORM_INFO_VERSION,     ///< Text.
    OL_PLATFORM_INFO_BACKEND,     ///< ol_platform_backend_t
    OL_PLATFORM_INFO_LAST,
    OL_PLATFORM_INFO_FORCE_UINT32 = INT32_MAX
} ol_platform_info_t;

typedef enum ol_device_type_t {
    OL_DEVICE_TYPE_DEFAULT,
    OL_DEVICE_TYPE_ALL,
    OL_DEVICE_TYPE_GPU,
    OL_DEVICE_TYPE_CPU,
    OL_DEVICE_TYPE_HOST,
    OL_DEVICE_TYPE_LAST,
    OL_DEVICE_TYPE_FORCE_UINT32 = INT32_MAX
} ol_device_type_t;

typedef enum ol_device_fp_capability_flag_t {
    OL_DEVICE_FP_CAPABILITY_FLAG_CORRECTLY_ROUNDED_DIVIDE_SQRT = 1 << 0,
    OL_DEVICE_FP_CAPABILITY_FLAG_ROUND_TO_NEAREST = 1 << 1,
    OL_DEVICE_FP_CAPABILITY_FLAG_ROUND_TO_ZERO = 1 << 2,
    OL_DEVICE_FP_CAPABILITY_FLAG_ROUND_TO_INF = 1 << 3,
    OL_DEVICE_FP_CAPABILITY_FLAG_INF_NAN = 1 << 4,
    OL_DEVICE_FP_CAPABILITY_FLAG_DENORM = 1 << 5,
    OL_DEVICE_FP_CAPABILITY_FLAG_FMA = 1 << 6,
    OL_DEVICE_FP_CAPABILITY_FLAG_SOFT_FLOAT = 1 << 7,
    OL_DEVICE_FP_CAPABILITY_FLAG_LAST = 1 << 8,
    OL_DEVICE_FP_CAPABILITY_FLAG_FORCE_UINT32 = INT32_MAX
} ol_device_fp_capability_flag_t;

/// A mask of ol_device_fp_capability_flag_t.
typedef uint32_t ol_device_fp_capability_flags_t;

typedef enum ol_device_info_t {
    OL_DEVICE_INFO_TYPE,                              ///< ol_device_type_t
    OL_DEVICE_INFO_PLATFORM,                          ///< ol_platform_handle_t
    OL_DEVICE_INFO_NAME,                              ///< Text.
    OL_DEVICE_INFO_PRODUCT_NAME,                      ///< Text.
    OL_DEVICE_INFO_UID,                               ///< Text.
    OL_DEVICE_INFO_VENDOR,                            ///< Text.
    OL_DEVICE_INFO_DRIVER_VERSION,                    ///< Text.
    OL_DEVICE_INFO_MAX_WORK_GROUP_SIZE,               ///< uint32_t
    OL_DEVICE_INFO_MAX_WORK_GROUP_SIZE_PER_DIMENSION, ///< ol_dimensions_t
    OL_DEVICE_INFO_MAX_WORK_SIZE,                     ///< uint32_t
    OL_DEVICE_INFO_MAX_WORK_SIZE_PER_DIMENSION,       ///< ol_dimensions_t, in groups.
    OL_DEVICE_INFO_VENDOR_ID,                         ///< uint32_t
    OL_DEVICE_INFO_NUM_COMPUTE_UNITS,                 ///< uint32_t
    OL_DEVICE_INFO_MAX_CLOCK_FREQUENCY,               ///< uint32_t, in MHz.
    OL_DEVICE_INFO_MEMORY_CLOCK_RATE,                 ///< uint32_t, in MHz.
    OL_DEVICE_INFO_ADDRESS_BITS,                      ///< uint32_t
    OL_DEVICE_INFO_MAX_MEM_ALLOC_SIZE,                ///< uint64_t
    OL_DEVICE_INFO_GLOBAL_MEM_SIZE,                   ///< uint64_t
    OL_DEVICE_INFO_WORK_GROUP_LOCAL_MEM_SIZE,         ///< uint64_t
    OL_DEVICE_INFO_SINGLE_FP_CONFIG, ///< ol_device_fp_capability_flags_t, as are the next two.
    OL_DEVICE_INFO_DOUBLE_FP_CONFIG,
    OL_DEVICE_INFO_HALF_FP_CONFIG,
    OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_CHAR, ///< uint32_t, as are the other widths.
    OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_SHORT,
    OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_INT,
    OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_LONG,
    OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_FLOAT,
    OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_DOUBLE,
    OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_HALF,
    OL_DEVICE_INFO_LAST,
    OL_DEVICE_INFO_FORCE_UINT32 = INT32_MAX
} ol_device_info_t;

/// Returns false to see no more devices.
typedef bool (*ol_device_iterate_cb_t)(ol_device_handle_t device, void *context);

typedef enum ol_alloc_type_t {
    OL_ALLOC_TYPE_HOST,    ///< Pinned host memory.
    OL_ALLOC_TYPE_DEVICE,  ///< The device's own.
    OL_ALLOC_TYPE_MANAGED, ///< Both sides use it through one pointer.
    OL_ALLOC_TYPE_LAST,
    OL_ALLOC_TYPE_FORCE_UINT32 = INT32_MAX
} ol_alloc_type_t;

typedef enum ol_mem_info_t {
    OL_MEM_INFO_DEVICE, ///< ol_device_handle_t
    OL_MEM_INFO_BASE,   ///< void *
    OL_MEM_INFO_SIZE,   ///< size_t
    OL_MEM_INFO_TYPE,   ///< ol_alloc_type_t
    OL_MEM_INFO_LAST,
    OL_MEM_INFO_FORCE_UINT32 = INT32_MAX
} ol_mem_info_t;

/// No flag has a meaning in this release.
typedef uint32_t ol_memory_register_flags_t;

typedef enum ol_queue_info_t {
    OL_QUEUE_INFO_DEVICE, ///< ol_device_handle_t
    OL_QUEUE_INFO_EMPTY,  ///< bool: no work is pending.
    OL_QUEUE_INFO_LAST,
    OL_QUEUE_INFO_FORCE_UINT32 = INT32_MAX
} ol_queue_info_t;

typedef void (*ol_host_function_cb_t)(void *context);

typedef enum ol_event_info_t {
    OL_EVENT_INFO_QUEUE,       ///< ol_queue_handle_t, which may have been destroyed since.
    OL_EVENT_INFO_IS_COMPLETE, ///< bool
    OL_EVENT_INFO_LAST,
    OL_EVENT_INFO_FORCE_UINT32 = INT32_MAX
} ol_event_info_t;

typedef enum ol_symbol_kind_t {
    OL_SYMBOL_KIND_KERNEL,
    OL_SYMBOL_KIND_GLOBAL_VARIABLE,
    OL_SYMBOL_KIND_LAST,
    OL_SYMBOL_KIND_FORCE_UINT32 = INT32_MAX
} ol_symbol_kind_t;

typedef enum ol_symbol_info_t {
    OL_SYMBOL_INFO_KIND,                    ///< ol_symbol_kind_t
    OL_SYMBOL_INFO_GLOBAL_VARIABLE_ADDRESS, ///< void *, on the device.
    OL_SYMBOL_INFO_GLOBAL_VARIABLE_SIZE,    ///< size_t
    OL_SYMBOL_INFO_LAST,
    OL_SYMBOL_INFO_FORCE_UINT32 = INT32_MAX
} ol_symbol_info_t;

typedef struct ol_kernel_launch_size_args_t {
    size_t Dimensions; ///< In the dimensions beyond these, 0 means 1.
    struct ol_dimensions_t NumGroups;
    struct ol_dimensions_t GroupSize;
    size_t DynSharedMemory; ///< In bytes, for each group.
} ol_kernel_launch_size_args_t;

#endif
