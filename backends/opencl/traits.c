// Asks the driver about a device, and puts the answers in memyard's terms.
#include "traits.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr int OLDEST_VERSION = 12;
constexpr int SVM_VERSION = 20;
constexpr int IL_VERSION = 21;
constexpr int BUFFER_PROPERTIES_VERSION = 30;
constexpr size_t MAX_DIMENSIONS = 16;

/// Leaves `variable` as it was if the driver has no answer.
#define QUERY(id, name, variable) clGetDeviceInfo(id, name, sizeof(variable), &(variable), nullptr)

/// The longest is the list of extensions, which has a few KiB. It is empty if the driver has no answer.
typedef char device_text[32 << 10];

static char *query_text(cl_device_id id, cl_device_info name, device_text text) {
    if (clGetDeviceInfo(id, name, sizeof(device_text), text, nullptr) != CL_SUCCESS) {
        text[0] = '\0';
    }
    return text;
}

static void copy_text(cl_device_id id, cl_device_info name, char *out, size_t capacity) {
    device_text text;
    snprintf(out, capacity, "%.*s", (int)capacity - 1, query_text(id, name, text));
}

/// Whether `word` is in a list that spaces separate.
static bool lists(cl_device_id id, cl_device_info name, const char *word) {
    device_text text;
    for (char *rest = query_text(id, name, text); rest != nullptr;) {
        if (strcmp(strsep(&rest, " "), word) == 0) {
            return true;
        }
    }
    return false;
}

static bool has_extension(cl_device_id id, const char *name) {
    return lists(id, CL_DEVICE_EXTENSIONS, name);
}

/// 12 for "OpenCL 1.2".
static int query_version(cl_device_id id) {
    char text[sizeof "OpenCL 1.2"] = "";
    copy_text(id, CL_DEVICE_VERSION, text, sizeof text);
    const char *number = text + strlen("OpenCL ");
    return (number[0] - '0') * 10 + (number[2] - '0');
}

static void read_limits(device_traits *traits) {
    cl_uint alignment_bits = 8, address_bits = 32;
    QUERY(traits->id, CL_DEVICE_GLOBAL_MEM_SIZE, traits->memory_size);
    QUERY(traits->id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, traits->max_allocation_size);
    QUERY(traits->id, CL_DEVICE_LOCAL_MEM_SIZE, traits->local_memory_size);
    QUERY(traits->id, CL_DEVICE_MEM_BASE_ADDR_ALIGN, alignment_bits);
    QUERY(traits->id, CL_DEVICE_ADDRESS_BITS, address_bits);
    traits->buffer_alignment = alignment_bits / 8;
    bool has_longs =
        lists(traits->id, CL_DEVICE_PROFILE, "FULL_PROFILE") || has_extension(traits->id, "cles_khr_int64");
    traits->largest_type_size = has_longs ? sizeof(cl_long16) : sizeof(cl_int16);
    traits->max_global_size = address_bits == 32 ? UINT32_MAX : SIZE_MAX;
}

static void read_memory_model(device_traits *traits, int version) {
    cl_bool is_unified = CL_FALSE;
    QUERY(traits->id, CL_DEVICE_HOST_UNIFIED_MEMORY, is_unified);
    traits->has_unified_memory = is_unified;

    const char *wish = getenv("MEMYARD_OPENCL_SVM");
    cl_device_svm_capabilities svm = 0;
    if (version >= SVM_VERSION && (wish == nullptr || strcmp(wish, "0") != 0)) {
        QUERY(traits->id, CL_DEVICE_SVM_CAPABILITIES, svm);
    }
    traits->has_svm = (svm & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER) != 0;
    traits->has_fine_svm = (svm & CL_DEVICE_SVM_FINE_GRAIN_BUFFER) != 0;

    // On any other processor, no command can reach a variable by its address.
    size_t largest_global = 0;
    if (traits->has_svm && traits->is_host_processor) {
        QUERY(traits->id, CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE, largest_global);
    }
    traits->has_globals = largest_global != 0;
}

static void read_imports(device_traits *traits, int version) {
    traits->arm_imports_host = has_extension(traits->id, "cl_arm_import_memory_host");
    traits->arm_imports_dma_buf = has_extension(traits->id, "cl_arm_import_memory_dma_buf");
    traits->arm_imports_protected =
        traits->arm_imports_dma_buf && has_extension(traits->id, "cl_arm_import_memory_protected");
    if (version >= BUFFER_PROPERTIES_VERSION) {
        traits->khr_imports_dma_buf = has_extension(traits->id, "cl_khr_external_memory_dma_buf");
        traits->khr_imports_opaque = has_extension(traits->id, "cl_khr_external_memory_opaque_fd");
    }
}

static bool takes_spirv(cl_device_id id) {
    device_text languages;
    return strstr(query_text(id, CL_DEVICE_IL_VERSION, languages), "SPIR-V") != nullptr;
}

bool traits_read(cl_platform_id platform, cl_device_id id, device_traits *out) {
    cl_bool is_available = CL_FALSE, is_little_endian = CL_TRUE;
    QUERY(id, CL_DEVICE_ENDIAN_LITTLE, is_little_endian);
    QUERY(id, CL_DEVICE_AVAILABLE, is_available);
    int version = query_version(id);
    if (!is_available || version < OLDEST_VERSION || is_little_endian != (BYTE_ORDER == LITTLE_ENDIAN)) {
        return false;
    }
    *out = (device_traits){.platform = platform, .id = id};
    QUERY(id, CL_DEVICE_TYPE, out->type);
    out->is_serial = lists(id, CL_DEVICE_VENDOR, "Oclgrind");
    out->is_host_processor = (out->type & CL_DEVICE_TYPE_CPU) != 0;
    out->takes_spirv = version >= IL_VERSION && takes_spirv(id);
    read_limits(out);
    read_memory_model(out, version);
    read_imports(out, version);
    return true;
}

static yard_device_type type_of(const device_traits *traits) {
    // A simulator claims every type at once, and should not become anybody's default GPU.
    switch (traits->type & ~(cl_device_type)CL_DEVICE_TYPE_DEFAULT) {
    case CL_DEVICE_TYPE_CPU:
        return YARD_DEVICE_CPU;
    case CL_DEVICE_TYPE_GPU:
        return YARD_DEVICE_GPU;
    default:
        return YARD_DEVICE_OTHER;
    }
}

static uint32_t capabilities_of(const device_traits *traits) {
    uint32_t capabilities = YARD_HAS_KERNELS;
    if (traits->has_svm) {
        capabilities |= YARD_HAS_POINTERS;
    }
    if (traits->has_fine_svm) {
        capabilities |= YARD_HAS_MANAGED_MEMORY | YARD_HAS_HOST_ARGUMENTS;
    }
    if (traits->has_globals) {
        capabilities |= YARD_HAS_GLOBALS;
    }
    // Whoever else submitted to a serial driver's queue would race with that queue's thread.
    if (!traits->is_serial) {
        capabilities |= YARD_HAS_NATIVE_QUEUES;
    }
    return capabilities;
}

static uint32_t import_sources_of(const device_traits *traits) {
    uint32_t sources = YARD_SOURCE_NATIVE;
    if (traits->arm_imports_host || traits->is_host_processor) {
        sources |= YARD_SOURCE_HOST | YARD_SOURCE_DESCRIPTOR;
    }
    if (traits->arm_imports_dma_buf || traits->khr_imports_dma_buf || traits->khr_imports_opaque) {
        sources |= YARD_SOURCE_DESCRIPTOR;
    }
    if (traits->arm_imports_protected) {
        sources |= YARD_SOURCE_PROTECTED;
    }
    return sources;
}

static void describe_identity(cl_device_id id, yard_device_info *info) {
    copy_text(id, CL_DEVICE_NAME, info->name, sizeof info->name);
    copy_text(id, CL_DEVICE_VENDOR, info->vendor, sizeof info->vendor);
    copy_text(id, CL_DRIVER_VERSION, info->driver_version, sizeof info->driver_version);
    copy_text(id, CL_DEVICE_VERSION, info->architecture, sizeof "OpenCL 1.2");
    QUERY(id, CL_DEVICE_VENDOR_ID, info->vendor_id);

    cl_uchar uuid[CL_UUID_SIZE_KHR];
    if (has_extension(id, "cl_khr_device_uuid") && QUERY(id, CL_DEVICE_UUID_KHR, uuid) == CL_SUCCESS) {
        for (size_t i = 0; i < sizeof uuid; i++) {
            snprintf(info->uid + 2 * i, sizeof "ff", "%02x", uuid[i]);
        }
    }
}

static uint32_t saturated(uint64_t value) {
    return value > UINT32_MAX ? UINT32_MAX : (uint32_t)value;
}

static void describe_launch_limits(const device_traits *traits, yard_device_info *info) {
    size_t group_threads = 0, group_size[MAX_DIMENSIONS] = {};
    QUERY(traits->id, CL_DEVICE_MAX_WORK_GROUP_SIZE, group_threads);
    QUERY(traits->id, CL_DEVICE_MAX_WORK_ITEM_SIZES, group_size);
    info->max_group_threads = saturated(group_threads);
    for (size_t i = 0; i < COUNT_OF(info->max_group_size); i++) {
        info->max_group_size[i] = saturated(group_size[i]);
        // OpenCL limits only the number of threads, which each launch checks.
        info->max_group_count[i] = INT32_MAX;
    }
    info->max_shared_bytes = saturated(traits->local_memory_size);
}

void traits_describe(const device_traits *traits, yard_device_info *info) {
    describe_identity(traits->id, info);
    describe_launch_limits(traits, info);
    QUERY(traits->id, CL_DEVICE_MAX_COMPUTE_UNITS, info->compute_units);
    QUERY(traits->id, CL_DEVICE_MAX_CLOCK_FREQUENCY, info->clock_mhz);
    info->type = type_of(traits);
    info->capabilities = capabilities_of(traits);
    info->import_sources = import_sources_of(traits);
    info->memory_size = traits->memory_size;
    info->max_allocation_size = traits->max_allocation_size;
    // An SVM argument need only be aligned for its type.
    info->alignment = saturated(traits->has_svm ? traits->largest_type_size : traits->buffer_alignment);
    // Drivers take any address, and kernels that assume a buffer's alignment then crash.
    if (info->import_sources & YARD_SOURCE_HOST) {
        info->import_alignment = saturated(traits->buffer_alignment);
    }
}
