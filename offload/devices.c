// What devices and platforms say of themselves.
#include <limits.h>

#include "library.h"

/// All of IEEE 754 that the API can name.
static const ol_device_fp_capability_flags_t full_arithmetic =
    OL_DEVICE_FP_CAPABILITY_FLAG_CORRECTLY_ROUNDED_DIVIDE_SQRT |
    OL_DEVICE_FP_CAPABILITY_FLAG_ROUND_TO_NEAREST | OL_DEVICE_FP_CAPABILITY_FLAG_ROUND_TO_ZERO |
    OL_DEVICE_FP_CAPABILITY_FLAG_ROUND_TO_INF | OL_DEVICE_FP_CAPABILITY_FLAG_INF_NAN |
    OL_DEVICE_FP_CAPABILITY_FLAG_DENORM | OL_DEVICE_FP_CAPABILITY_FLAG_FMA;

/// What OpenCL demands of every device's floats. It does not demand doubles at all.
static const ol_device_fp_capability_flags_t least_arithmetic =
    OL_DEVICE_FP_CAPABILITY_FLAG_ROUND_TO_NEAREST | OL_DEVICE_FP_CAPABILITY_FLAG_INF_NAN;

static bool has_full_arithmetic(ol_device_handle_t device) {
    return device->platform->backend == OL_PLATFORM_BACKEND_CUDA || device->info->type == YARD_DEVICE_CPU;
}

static ol_device_type_t type_of(ol_device_handle_t device) {
    if (device == library.host) {
        return OL_DEVICE_TYPE_HOST;
    }
    return device->info->type == YARD_DEVICE_CPU ? OL_DEVICE_TYPE_CPU : OL_DEVICE_TYPE_GPU;
}

/// LLVM never gives 0 for these, and programs divide by them. So a number that the driver lacks is 1.
static ol_result_t answer_positive(answer to, uint32_t number) {
    return ANSWER(to, uint32_t, number > 0 ? number : 1);
}

static ol_result_t answer_dimensions(answer to, const uint32_t sizes[3]) {
    return ANSWER(to, ol_dimensions_t, sizes[0], sizes[1], sizes[2]);
}

static ol_result_t describe_arithmetic(ol_device_handle_t device, ol_device_info_t property, answer to) {
    bool is_full = has_full_arithmetic(device);
    switch (property) {
    case OL_DEVICE_INFO_SINGLE_FP_CONFIG:
        return ANSWER(to, uint32_t, is_full ? full_arithmetic : least_arithmetic);
    case OL_DEVICE_INFO_DOUBLE_FP_CONFIG:
        return ANSWER(to, uint32_t, is_full ? full_arithmetic : 0);
    case OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_DOUBLE:
        return ANSWER(to, uint32_t, is_full ? 1 : 0);
    case OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_CHAR:
    case OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_SHORT:
    case OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_INT:
    case OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_LONG:
    case OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_FLOAT:
        return ANSWER(to, uint32_t, 1);
    case OL_DEVICE_INFO_HALF_FP_CONFIG:
    case OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_HALF:
        return ANSWER(to, uint32_t, 0);
    default:
        REFUSE(INVALID_ENUMERATION, "devices have no such property");
    }
}

static ol_result_t describe_device(ol_device_handle_t device, ol_device_info_t property, answer to) {
    TRY(device_check(device));
    const yard_device_info *info = device->info;
    switch (property) {
    case OL_DEVICE_INFO_TYPE:
        return ANSWER(to, ol_device_type_t, type_of(device));
    case OL_DEVICE_INFO_PLATFORM:
        return ANSWER(to, ol_platform_handle_t, device->platform);
    case OL_DEVICE_INFO_NAME:
    case OL_DEVICE_INFO_PRODUCT_NAME:
        return answer_text(to, device == library.host ? "Virtual Host Device" : info->name);
    case OL_DEVICE_INFO_UID:
        return answer_text(to, device == library.host ? "HOST" : info->uid);
    case OL_DEVICE_INFO_VENDOR:
        return answer_text(to, info->vendor);
    case OL_DEVICE_INFO_DRIVER_VERSION:
        return answer_text(to, info->driver_version);
    case OL_DEVICE_INFO_MAX_WORK_GROUP_SIZE:
        return answer_positive(to, info->max_group_threads);
    case OL_DEVICE_INFO_MAX_WORK_GROUP_SIZE_PER_DIMENSION:
        return answer_dimensions(to, info->max_group_size);
    case OL_DEVICE_INFO_MAX_WORK_SIZE:
        return ANSWER(to, uint32_t, UINT32_MAX);
    case OL_DEVICE_INFO_MAX_WORK_SIZE_PER_DIMENSION:
        return answer_dimensions(to, info->max_group_count);
    case OL_DEVICE_INFO_VENDOR_ID:
        return answer_positive(to, info->vendor_id);
    case OL_DEVICE_INFO_NUM_COMPUTE_UNITS:
        return answer_positive(to, info->compute_units);
    case OL_DEVICE_INFO_MAX_CLOCK_FREQUENCY:
        return answer_positive(to, info->clock_mhz);
    case OL_DEVICE_INFO_MEMORY_CLOCK_RATE:
        return answer_positive(to, info->memory_clock_mhz);
    case OL_DEVICE_INFO_ADDRESS_BITS:
        return ANSWER(to, uint32_t, sizeof(void *) * CHAR_BIT);
    case OL_DEVICE_INFO_MAX_MEM_ALLOC_SIZE:
        return ANSWER(to, uint64_t, info->max_allocation_size);
    case OL_DEVICE_INFO_GLOBAL_MEM_SIZE:
        return ANSWER(to, uint64_t, info->memory_size);
    case OL_DEVICE_INFO_WORK_GROUP_LOCAL_MEM_SIZE:
        return ANSWER(to, uint64_t, info->max_shared_bytes);
    default:
        return describe_arithmetic(device, property, to);
    }
}

static ol_result_t platform_check(ol_platform_handle_t platform) {
    TRY(library_check());
    REQUIRE(platform != nullptr, INVALID_NULL_HANDLE, "the platform is NULL");
    for (size_t index = 0; index < library.device_count; index++) {
        if (library.devices[index].platform == platform) {
            return OL_SUCCESS;
        }
    }
    REFUSE(INVALID_PLATFORM, "no device has this platform");
}

static ol_result_t describe_platform(ol_platform_handle_t platform, ol_platform_info_t property, answer to) {
    TRY(platform_check(platform));
    switch (property) {
    case OL_PLATFORM_INFO_NAME:
        return answer_text(to, platform->name);
    case OL_PLATFORM_INFO_VENDOR_NAME:
        return answer_text(to, "memyard");
    case OL_PLATFORM_INFO_VERSION:
        return answer_text(to, yard_version());
    case OL_PLATFORM_INFO_BACKEND:
        return ANSWER(to, ol_platform_backend_t, platform->backend);
    default:
        REFUSE(INVALID_ENUMERATION, "platforms have no such property");
    }
}

ol_result_t olIterateDevices(ol_device_iterate_cb_t visit, void *context) {
    TRY(library_check());
    REQUIRE_POINTER(visit, "the callback");
    for (size_t index = 0; index < library.device_count && visit(&library.devices[index], context); index++) {
        if (&library.devices[index] == library.host) {
            TRY(library_list_remaining_devices());
        }
    }
    return OL_SUCCESS;
}

ol_result_t olGetDeviceInfo(ol_device_handle_t device, ol_device_info_t property, size_t size, void *value) {
    return describe_device(device, property, answer_to(value, size));
}

ol_result_t olGetDeviceInfoSize(ol_device_handle_t device, ol_device_info_t property, size_t *size) {
    return describe_device(device, property, answer_size_to(size));
}

ol_result_t olGetPlatformInfo(ol_platform_handle_t platform, ol_platform_info_t property, size_t size,
                              void *value) {
    return describe_platform(platform, property, answer_to(value, size));
}

ol_result_t olGetPlatformInfoSize(ol_platform_handle_t platform, ol_platform_info_t property, size_t *size) {
    return describe_platform(platform, property, answer_size_to(size));
}
