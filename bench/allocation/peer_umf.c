// The scalable pool of the Unified Memory Framework as a peer.
#include <stdlib.h>
#include <umf/memory_pool.h>
#include <umf/pools/pool_scalable.h>
#include <umf/providers/provider_os_memory.h>

#include "allocator.h"

typedef struct scalable_pool {
    umf_memory_pool_handle_t pool;
    void *slots[];
} scalable_pool;

static void *open_pool(void *, size_t slot_count) {
    umf_os_memory_provider_params_handle_t parameters = nullptr;
    umf_memory_provider_handle_t provider = nullptr;
    scalable_pool *state = calloc(1, sizeof *state + slot_count * sizeof *state->slots);
    if (state == nullptr || umfOsMemoryProviderParamsCreate(&parameters) ||
        umfMemoryProviderCreate(umfOsMemoryProviderOps(), parameters, &provider) ||
        umfOsMemoryProviderParamsDestroy(parameters) ||
        umfPoolCreate(umfScalablePoolOps(), provider, nullptr, UMF_POOL_CREATE_FLAG_OWN_PROVIDER,
                      &state->pool)) {
        free(state);
        return nullptr;
    }
    return state;
}

static void close_pool(void *context) {
    umfPoolDestroy(((scalable_pool *)context)->pool);
    free(context);
}

static bool take(void *context, size_t slot, size_t size) {
    scalable_pool *state = context;
    state->slots[slot] = umfPoolMalloc(state->pool, size);
    return state->slots[slot] != nullptr;
}

static void give(void *context, size_t slot) {
    scalable_pool *state = context;
    umfPoolFree(state->pool, state->slots[slot]);
}

static const char *pointer(void *context, size_t slot) {
    return ((scalable_pool *)context)->slots[slot];
}

/// It knows only the pool that a pointer is from, not the allocation.
static bool finds(void *context, const char *interior, const char *) {
    umf_memory_pool_handle_t owner = nullptr;
    return umfPoolByPtr(interior, &owner) == UMF_RESULT_SUCCESS && owner == ((scalable_pool *)context)->pool;
}

const allocator *bench_peer() {
    static const allocator peer = {
        "UMF's scalable pool", open_pool, close_pool, take, give, pointer, finds, nullptr};
    return &peer;
}
