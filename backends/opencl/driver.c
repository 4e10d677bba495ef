// The driver's errors and events, and the lock around drivers that are not thread-safe.
#include "driver.h"

#include <time.h>

constexpr long RETRY_NANOSECONDS = 100000;

#define NAMED(error) [-(error)] = #error

static const char *const error_names[] = {
    NAMED(CL_DEVICE_NOT_FOUND),
    NAMED(CL_DEVICE_NOT_AVAILABLE),
    NAMED(CL_COMPILER_NOT_AVAILABLE),
    NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE),
    NAMED(CL_OUT_OF_RESOURCES),
    NAMED(CL_OUT_OF_HOST_MEMORY),
    NAMED(CL_PROFILING_INFO_NOT_AVAILABLE),
    NAMED(CL_MEM_COPY_OVERLAP),
    NAMED(CL_BUILD_PROGRAM_FAILURE),
    NAMED(CL_MAP_FAILURE),
    NAMED(CL_MISALIGNED_SUB_BUFFER_OFFSET),
    NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
    NAMED(CL_INVALID_VALUE),
    NAMED(CL_INVALID_PLATFORM),
    NAMED(CL_INVALID_DEVICE),
    NAMED(CL_INVALID_CONTEXT),
    NAMED(CL_INVALID_QUEUE_PROPERTIES),
    NAMED(CL_INVALID_COMMAND_QUEUE),
    NAMED(CL_INVALID_HOST_PTR),
    NAMED(CL_INVALID_MEM_OBJECT),
    NAMED(CL_INVALID_SAMPLER),
    NAMED(CL_INVALID_BINARY),
    NAMED(CL_INVALID_BUILD_OPTIONS),
    NAMED(CL_INVALID_PROGRAM),
    NAMED(CL_INVALID_PROGRAM_EXECUTABLE),
    NAMED(CL_INVALID_KERNEL_NAME),
    NAMED(CL_INVALID_KERNEL_DEFINITION),
    NAMED(CL_INVALID_KERNEL),
    NAMED(CL_INVALID_ARG_INDEX),
    NAMED(CL_INVALID_ARG_VALUE),
    NAMED(CL_INVALID_ARG_SIZE),
    NAMED(CL_INVALID_KERNEL_ARGS),
    NAMED(CL_INVALID_WORK_DIMENSION),
    NAMED(CL_INVALID_WORK_GROUP_SIZE),
    NAMED(CL_INVALID_WORK_ITEM_SIZE),
    NAMED(CL_INVALID_EVENT_WAIT_LIST),
    NAMED(CL_INVALID_EVENT),
    NAMED(CL_INVALID_OPERATION),
    NAMED(CL_INVALID_BUFFER_SIZE),
    NAMED(CL_INVALID_GLOBAL_WORK_SIZE),
    NAMED(CL_INVALID_PROPERTY),
    NAMED(CL_INVALID_DEVICE_QUEUE),
    NAMED(CL_MAX_SIZE_RESTRICTION_EXCEEDED),
};

const char *driver_error_name(cl_int error) {
    bool is_named = error < 0 && error > -(cl_int)COUNT_OF(error_names) && error_names[-error] != nullptr;
    return is_named ? error_names[-error] : "an error of the driver's own";
}

yard_status driver_fail(const yard_backend_host *host, cl_int error, const char *action) {
    bool is_exhausted = error == CL_OUT_OF_HOST_MEMORY || error == CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return host->fail(is_exhausted ? YARD_OUT_OF_MEMORY : YARD_DEVICE_ERROR, "cannot %s: %s (%d)", action,
                      driver_error_name(error), error);
}

/// A query that the host had no memory for says nothing about the command.
static cl_int query_state(cl_event event) {
    cl_int state = CL_QUEUED;
    cl_int error = clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr);
    return error == CL_SUCCESS || error == CL_OUT_OF_HOST_MEMORY ? state : error;
}

cl_int driver_event_state(cl_event event, bool block) {
    // A query does not make the command's writes visible, so a wait follows even one that finds it complete.
    cl_int state = block ? CL_COMPLETE : query_state(event);
    if (state != CL_COMPLETE) {
        return state;
    }
    cl_int error = clWaitForEvents(1, &event);
    while (error == CL_OUT_OF_HOST_MEMORY && query_state(event) >= CL_COMPLETE) {
        nanosleep(&(struct timespec){.tv_nsec = RETRY_NANOSECONDS}, nullptr);
        error = clWaitForEvents(1, &event);
    }
    state = error == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST ? query_state(event) : error;
    return state < CL_COMPLETE ? state : error;
}

cl_int driver_finish(cl_int error, const cl_event *event) {
    if (error == CL_SUCCESS) {
        error = driver_event_state(*event, true);
        clReleaseEvent(*event);
    }
    return error;
}

// One for the process and not one for each runtime, because what it guards is the driver's global state.
static pthread_mutex_t serial_guard = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

bool driver_enter(bool is_serial) {
    if (is_serial) {
        pthread_mutex_lock(&serial_guard);
    }
    return is_serial;
}

void driver_leave(const bool *is_serial) {
    if (*is_serial) {
        pthread_mutex_unlock(&serial_guard);
    }
}
