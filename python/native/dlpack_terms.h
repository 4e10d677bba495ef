// DLPack's names for capsules and devices, for importing and exporting alike.
#pragma once

#include "layout.h"

#define PLAIN_CAPSULE "dltensor"
#define VERSIONED_CAPSULE "dltensor_versioned"

constexpr int NO_SYNCHRONIZATION = -1; ///< As a stream.

static inline bool has_streams(DLDeviceType type) {
    return type == kDLCUDA || type == kDLCUDAManaged;
}

static inline int to_dl_device(PyObject *pair, DLDevice *out) {
    int type;
    if (!PyArg_Parse(pair, "(ii)", &type, &out->device_id)) {
        return false;
    }
    out->device_type = (DLDeviceType)type;
    return true;
}

static inline bool locate(DLDevice place, yard_device **device, yard_memory_kind *kind) {
    if (place.device_type == kDLCPU || place.device_type == kDLCUDAHost) {
        *kind = YARD_MEMORY_ORDINARY;
        return find_cpu(device);
    }
    if (!has_streams(place.device_type)) {
        return refuse(PyExc_BufferError, "DLPack's device type %d is neither the CPU nor CUDA",
                      (int)place.device_type);
    }
    // Formatting would be a tenth of a small copy's work on the host.
    char id[32] = "cuda:0";
    if (place.device_id >= 0 && place.device_id <= 9) {
        id[strlen("cuda:")] = (char)('0' + place.device_id);
    } else {
        PyOS_snprintf(id, sizeof id, "cuda:%d", place.device_id);
    }
    *kind = place.device_type == kDLCUDA ? YARD_MEMORY_DEVICE : YARD_MEMORY_MANAGED;
    return find_device(id, device);
}
