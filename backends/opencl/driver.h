// What every file needs to talk to the driver: its headers, its errors, and a lock for those that need one.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
// clCreateCommandQueue() is the one way to make a queue that drivers of every version have.
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <pthread.h>

#include "memyard/backend.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/// Whether the driver ran out of something, as opposed to finding fault with the call.
static inline bool driver_is_short(cl_int error) {
    return error == CL_OUT_OF_HOST_MEMORY || error == CL_OUT_OF_RESOURCES ||
           error == CL_MEM_OBJECT_ALLOCATION_FAILURE;
}

/// Such as "CL_INVALID_VALUE".
const char *driver_error_name(cl_int error);

/// Fails with "cannot `action`" and the driver's `error`.
[[gnu::cold]] yard_status driver_fail(const yard_backend_host *host, cl_int error, const char *action);

static inline yard_status driver_check(const yard_backend_host *host, cl_int error, const char *action) {
    return error == CL_SUCCESS ? YARD_OK : driver_fail(host, error, action);
}

/// Positive while the event's command is pending, CL_COMPLETE, or the error with which it ended.
///
/// Once it is complete, the host sees what it wrote. Only inside a driver section.
cl_int driver_event_state(cl_event event, bool block);

/// Waits for a command and releases its event, if queueing it gave no `error`. Unlike clFinish(), it reports
/// the command's failure.
cl_int driver_finish(cl_int error, const cl_event *event);

/// Keeps the process's other threads out of the driver if `is_serial`, which it returns. Sections may nest.
bool driver_enter(bool is_serial);
void driver_leave(const bool *is_serial);

/// Holds the driver until the end of the enclosing block.
#define DRIVER_SECTION(device)                                                                               \
    [[gnu::cleanup(driver_leave), maybe_unused]] const bool driver_section =                                 \
        driver_enter((device)->traits.is_serial)
