// What the CUDA benchmarks share: a queue and a stream, and memory for each side.
#pragma once

#include <cuda.h>

#include "harness.h"
#include "memyard/memyard.h"

constexpr size_t LARGEST_COPY = 256 * BENCH_MIB;
/// More than the processor's caches hold, so that a rotating window is always cold.
constexpr size_t HOST_BYTES = 2 * LARGEST_COPY;

typedef struct rig {
    yard_device *device;
    yard_queue *queue;
    yard_span ours; ///< LARGEST_COPY bytes on the device.
    yard_span pinned;
    char *pageable;

    CUcontext context;
    CUstream stream;
    CUdeviceptr theirs;

    char *expected, *actual; ///< LARGEST_COPY bytes each, for checking.
} rig;

static inline void driver_ok(CUresult result) {
    if (result != CUDA_SUCCESS) {
        bench_fail("CUDA error %d", (int)result);
    }
}

/// The host's end of a transfer.
static inline yard_span rig_host(const rig *bench, bool pinned, size_t offset, size_t size) {
    return pinned ? yard_span_slice(bench->pinned, offset, size)
                  : yard_span_at(bench->pageable + offset, size);
}

/// These go through the driver alone, so that they can check us.
void rig_write_device(const rig *bench, const void *bytes, size_t size);
const char *rig_read_device(const rig *bench, size_t size);

/// Needs a process that has not started the driver.
void measure_startup();
void measure_copies(rig *bench);
void measure_pieces(rig *bench);
void measure_calls(rig *bench);
