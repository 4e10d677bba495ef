// What the files of the CUDA backend share: its objects, and how they call the driver.
#pragma once

#include <cuda.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "common/spares.h"
#include "memyard/backend.h"

constexpr int CUDA_MAX_PEERS = 32;
constexpr int CUDA_MAX_GATES = 4096; ///< Each has a thread, so the system's limits are not far beyond.

typedef struct cuda_call cuda_call;
typedef struct cuda_gate cuda_gate;

struct yard_backend_device {
    const yard_backend_host *host;
    CUdevice id;
    CUcontext context;
    CUstream own_stream; ///< For what the backend does on its own behalf.
    size_t memory_size;
    size_t granule;             ///< 0 without virtual memory.
    bool has_direct_access;     ///< Whether network cards can use its pages.
    bool reads_pageable_memory; ///< Whether it shares the host's page tables.
    unsigned compute_units, max_shared_bytes, max_pitch;
    CUmemAccessDesc peers[CUDA_MAX_PEERS]; ///< The other GPUs that can reach its memory.
    size_t peer_count;
    CUmodule own_module;
    CUfunction scatter, fill;

    spares call_records, event_records;

    pthread_mutex_t event_guard;
    SLIST_HEAD(, yard_backend_event) spare_events[2]; ///< Untimed, then timed.
    size_t spare_event_count;

    /// Of what follows, and of gates. The driver's callbacks take it, so it is never held over a driver call.
    pthread_mutex_t call_guard;
    pthread_cond_t call_finished;
    TAILQ_HEAD(, cuda_call) unfinished_calls;
    _Atomic uint64_t call_count;
    _Atomic uint32_t *gate_words; ///< Pinned.
    bool gate_taken[CUDA_MAX_GATES];
};

struct yard_backend_queue {
    yard_backend_device *device;
    CUstream stream;
    bool adopted;
    pthread_mutex_t gate_order; ///< Held while a blocking call is submitted.
    cuda_gate *gate;            ///< Null until the first such call.
};

struct yard_backend_event {
    yard_backend_device *device;
    CUevent event;
    bool timed;
    const yard_backend_queue *queue; ///< Only compared, since it may be gone.
    uint64_t call_count;             ///< The device's, when the event was recorded.
    SLIST_ENTRY(yard_backend_event) link;
};

static inline CUdeviceptr cuda_address(const void *pointer) {
    return (CUdeviceptr)(uintptr_t)pointer;
}

static inline void *cuda_pointer(CUdeviceptr address) {
    return (void *)(uintptr_t)address;
}

/// Fails with the status that suits `result`, and the message "cannot <action>: <the driver's words>".
[[gnu::cold]] yard_status cuda_failure(const yard_backend_host *host, CUresult result, const char *action);

static inline yard_status cuda_check(const yard_backend_device *device, CUresult result, const char *action) {
    return result == CUDA_SUCCESS ? YARD_OK : cuda_failure(device->host, result, action);
}

static inline yard_status cuda_out_of_host_memory(const yard_backend_host *host) {
    host->fail(YARD_OUT_OF_MEMORY, "out of host memory");
    return YARD_OUT_OF_MEMORY;
}

/// Returns from the calling function, which returns a CUresult, if `call` fails.
#define CUDA_TRY(call)                                                                                       \
    do {                                                                                                     \
        CUresult cuda_tried = (call);                                                                        \
        if (cuda_tried != CUDA_SUCCESS) {                                                                    \
            return cuda_tried;                                                                               \
        }                                                                                                    \
    } while (0)

typedef struct cuda_scope {
    bool pushed, relaxed;
    CUstreamCaptureMode mode;
} cuda_scope;

/// If this fails, so does the call that it is for, with the same cause.
static inline cuda_scope cuda_enter(const yard_backend_device *device, bool relaxed) {
    cuda_scope scope = {.mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    CUcontext current = nullptr;
    cuCtxGetCurrent(&current);
    scope.pushed = current != device->context && cuCtxPushCurrent(device->context) == CUDA_SUCCESS;
    scope.relaxed = relaxed && cuThreadExchangeStreamCaptureMode(&scope.mode) == CUDA_SUCCESS;
    return scope;
}

static inline void cuda_leave(cuda_scope *scope) {
    if (scope->relaxed) {
        cuThreadExchangeStreamCaptureMode(&scope->mode);
    }
    if (scope->pushed) {
        CUcontext ours;
        cuCtxPopCurrent(&ours);
    }
}

/// Makes the device's context current until the end of the block, for calls that only queue work.
#define CUDA_ENTER_TO_QUEUE(device)                                                                          \
    [[gnu::cleanup(cuda_leave), maybe_unused]] cuda_scope entered = cuda_enter(device, false)

/// The same for all other calls, which would otherwise break a graph that any thread is capturing.
#define CUDA_ENTER(device)                                                                                   \
    [[gnu::cleanup(cuda_leave), maybe_unused]] cuda_scope entered = cuda_enter(device, true)

// memory.c

/// Finds the granule and the peers of a device that has virtual memory.
CUresult cuda_prepare_pages(yard_backend_device *device);
CUmemAllocationProp cuda_page_properties(const yard_backend_device *device);
CUresult cuda_grant_access(const yard_backend_device *device, CUdeviceptr address, size_t size);

/// Fails if that much memory cannot exist, before the driver spends time or the system's memory on it.
yard_status cuda_check_size(const yard_backend_device *device, yard_memory_kind kind, size_t size);
yard_status cuda_allocate(yard_backend_device *device, yard_memory_kind kind, size_t size,
                          yard_backend_memory *out);
void cuda_release(yard_backend_device *device, const yard_backend_memory *memory);
extern const yard_backend_pages cuda_pages;

// pins.c

/// What the driver knows of a pointer. All but `kind` is 0 for ordinary memory.
typedef struct cuda_range {
    yard_memory_kind kind;
    CUdeviceptr start;
    size_t size;
    int ordinal;
    CUcontext context; ///< Null for virtual memory and the driver's pools.
} cuda_range;

cuda_range cuda_range_at(CUdeviceptr address);

/// Pins a range of host memory, which may overlap others that are pinned. Needs the context.
yard_status cuda_pin(const yard_backend_device *device, CUdeviceptr start, size_t size, bool read_only);
void cuda_unpin(CUdeviceptr start, size_t size);

/// How many of these bytes come before the next edge of a pinned piece.
size_t cuda_pin_run(CUdeviceptr start, size_t size);
bool cuda_pin_overlaps(CUdeviceptr start, size_t size);

// share.c

/// Needs the context.
void cuda_release_shared(const yard_backend_memory *memory);
extern const yard_backend_sharing cuda_sharing;

// queue.c

yard_status cuda_queue_create(yard_backend_device *device, yard_backend_queue **out);
void cuda_queue_destroy(yard_backend_queue *queue);
yard_status cuda_queue_wait(yard_backend_queue *queue, bool block);
yard_status cuda_queue_await(yard_backend_queue *queue, yard_backend_event *event);
bool cuda_is_capturing(yard_backend_queue *queue);
yard_status cuda_event_record(yard_backend_queue *queue, bool timed, yard_backend_event **out);
void cuda_event_destroy(yard_backend_event *event);
yard_status cuda_event_wait(yard_backend_event *event, bool block);
yard_status cuda_event_elapsed(yard_backend_event *start, yard_backend_event *end, double *seconds);

/// Needs the context.
void cuda_destroy_spare_events(yard_backend_device *device);
extern const yard_backend_natives cuda_natives;

// call.c

yard_status cuda_queue_call(yard_backend_queue *queue, void (*function)(void *context), void *context,
                            bool blocks);

/// Whether the queue's host functions, among the device's first `call_count`, have returned.
bool cuda_calls_finish(yard_backend_device *device, const yard_backend_queue *queue, uint64_t call_count,
                       bool block);
void cuda_gate_destroy(yard_backend_queue *queue);

// transfer.c

/// Needs the context.
yard_status cuda_load_own_kernels(yard_backend_device *device);
yard_status cuda_copy(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                      size_t size);
extern const yard_backend_transfers cuda_transfers;

// lifecycle.c

/// A program's constructors or its destructors, ready to run.
typedef struct cuda_phase {
    CUfunction kernel; ///< Null if there are none.
    CUdeviceptr table;
} cuda_phase;

/// These need the context. A phase must be released even if preparing it fails.
yard_status cuda_phase_prepare(const yard_backend_device *device, CUmodule module, const char *image,
                               size_t size, bool constructs, cuda_phase *out);
CUresult cuda_phase_run(const yard_backend_device *device, const cuda_phase *phase);
void cuda_phase_release(const cuda_phase *phase);

// program.c

/// Needs the context. Text must end in a NUL.
yard_status cuda_load_module(const yard_backend_device *device, const void *image, CUmodule *out);
extern const yard_backend_kernels cuda_kernels;
