// The OpenCL backend's tables.
#include "event.h"
#include "kernel.h"
#include "sharing.h"
#include "transfer.h"

static const yard_backend_transfers transfers = {
    .fill = transfer_fill,
    .copy_rows = transfer_rows,
    .map = memory_map,
    .unmap = memory_unmap,
};

static const yard_backend_natives natives = {
    .context = device_context,
    .queue = queue_expose,
    .adopt = queue_adopt,
};

static const yard_backend_sharing sharing = {
    .import = sharing_import,
    .export_native = sharing_export_native,
};

static const yard_backend_kernels kernels = {
    .load = program_load,
    .unload = program_unload,
    .kernel_find = kernel_find,
    .kernel_destroy = kernel_destroy,
    .global_find = global_find,
    .occupancy = kernel_occupancy,
    .launch = kernel_launch,
};

static const yard_backend backend = {
    .major = YARD_BACKEND_MAJOR,
    .minor = YARD_BACKEND_MINOR,
    .name = "opencl",
    .start = devices_start,
    .stop = devices_stop,
    .describe = device_describe,
    .device_open = device_open,
    .device_close = device_close,
    .allocate = memory_allocate,
    .release = memory_release,
    .queue_create = queue_create,
    .queue_destroy = queue_destroy,
    .queue_wait = queue_wait,
    .queue_await = queue_await,
    .copy = transfer_copy,
    .call = submission_call,
    .event_record = event_record,
    .event_destroy = event_destroy,
    .event_wait = event_wait,
    .event_elapsed = event_elapsed,
    .transfers = &transfers,
    .natives = &natives,
    .sharing = &sharing,
    .kernels = &kernels,
};

const yard_backend *yard_backend_opencl() {
    return &backend;
}

// Weak, so that one program can link several backends' archives.
[[gnu::weak]] const yard_backend *yard_backend_module() {
    return yard_backend_opencl();
}
