// The thread beside each queue, which runs its host functions and flushes its commands.
//
// OpenCL's own callbacks may not block, and a driver may sit on commands until it is told to flush them.
#pragma once

#include "common/spares.h"
#include "device.h"

typedef struct host_call host_call;

typedef struct attendant {
    yard_backend_device *device;
    cl_command_queue queue;
    pthread_t thread;
    atomic_bool is_flush_due;
    atomic_uint_least64_t calls_queued, calls_done;
    spares spare_calls;

    pthread_mutex_t guard;
    pthread_cond_t has_work, call_ended;
    host_call *first_call, *last_call;
    bool is_stopping;
} attendant;

/// `self` is all-zero.
yard_status attendant_start(attendant *self, yard_backend_device *device, cl_command_queue queue);

/// Ends the thread after its last call. attendant_wait() works until attendant_destroy().
void attendant_stop(attendant *self);
void attendant_destroy(attendant *self);

/// Queues a host function. Only within a submission.
yard_status attendant_call(attendant *self, void (*function)(void *context), void *context);

/// Whether the first `count` calls have returned. Do not block inside a driver section.
bool attendant_wait(attendant *self, uint64_t count, bool block);

/// Only inside a driver section.
void attendant_flush(attendant *self);
void attendant_flush_soon(attendant *self);
