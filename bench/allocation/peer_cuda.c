// The CUDA driver's stream-ordered pool as a peer.
#include <cuda.h>
#include <stdlib.h>

#include "allocator.h"

typedef struct driver_pool {
    CUstream stream;
    CUmemoryPool pool;
    CUdeviceptr slots[];
} driver_pool;

static void *open_pool(void *, size_t slot_count) {
    CUcontext context = nullptr;
    cuuint64_t keep = UINT64_MAX; // By default the pool gives everything back at each wait.
    driver_pool *state = calloc(1, sizeof *state + slot_count * sizeof *state->slots);
    if (state == nullptr || cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxPushCurrent(context) ||
        cuStreamCreate(&state->stream, CU_STREAM_NON_BLOCKING) ||
        cuDeviceGetDefaultMemPool(&state->pool, 0) ||
        cuMemPoolSetAttribute(state->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep)) {
        free(state);
        return nullptr;
    }
    return state;
}

static void close_pool(void *context) {
    driver_pool *state = context;
    CUcontext popped = nullptr;
    cuStreamSynchronize(state->stream);
    cuMemPoolTrimTo(state->pool, 0);
    cuStreamDestroy(state->stream);
    cuCtxPopCurrent(&popped);
    cuDevicePrimaryCtxRelease(0);
    free(state);
}

static bool take(void *context, size_t slot, size_t size) {
    driver_pool *state = context;
    return cuMemAllocAsync(&state->slots[slot], size, state->stream) == CUDA_SUCCESS;
}

static void give(void *context, size_t slot) {
    driver_pool *state = context;
    cuMemFreeAsync(state->slots[slot], state->stream);
}

static const char *pointer(void *context, size_t slot) {
    return (const char *)((driver_pool *)context)->slots[slot];
}

static bool finds(void *, const char *interior, const char *base) {
    CUdeviceptr start = 0;
    size_t size = 0;
    return cuMemGetAddressRange(&start, &size, (CUdeviceptr)interior) == CUDA_SUCCESS &&
           start <= (CUdeviceptr)base;
}

const allocator *bench_peer() {
    static const allocator peer = {
        "the driver's pool", open_pool, close_pool, take, give, pointer, finds, nullptr};
    return &peer;
}
