// A hash table of sub-buffers, which starts afresh when it has grown to its limit.
#include "views.h"

#include <stdlib.h>

constexpr int FIRST_CAPACITY = 64;
/// Bounds what changing shapes can pile up in the driver. Half of it is in use at most.
constexpr int LAST_CAPACITY = 8192;

static view *slot_for(const view_cache *cache, cl_buffer_region region) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    size_t index = (size_t)(((region.origin * golden_ratio + region.size) * golden_ratio) >> 32);
    for (;; index++) {
        view *slot = &cache->slots[index & (cache->capacity - 1)];
        if (slot->buffer == nullptr ||
            (slot->region.origin == region.origin && slot->region.size == region.size)) {
            return slot;
        }
    }
}

void view_cache_clear(view_cache *cache) {
    for (size_t i = 0; i < cache->capacity; i++) {
        if (cache->slots[i].buffer != nullptr) {
            clReleaseMemObject(cache->slots[i].buffer);
        }
    }
    free(cache->slots);
    *cache = (view_cache){};
}

static cl_int make_room(view_cache *cache) {
    if (cache->capacity == LAST_CAPACITY) {
        view_cache_clear(cache); // Those that are still wanted come back by themselves.
    }
    view_cache grown = {nullptr, cache->count, cache->capacity == 0 ? FIRST_CAPACITY : 2 * cache->capacity};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (grown.slots == nullptr) {
        return CL_OUT_OF_HOST_MEMORY;
    }
    for (size_t i = 0; i < cache->capacity; i++) {
        if (cache->slots[i].buffer != nullptr) {
            *slot_for(&grown, cache->slots[i].region) = cache->slots[i];
        }
    }
    free(cache->slots);
    *cache = grown;
    return CL_SUCCESS;
}

cl_int view_cache_get(view_cache *cache, cl_mem parent, cl_buffer_region region, cl_mem *out) {
    cl_int error = 2 * cache->count >= cache->capacity ? make_room(cache) : CL_SUCCESS;
    if (error != CL_SUCCESS) {
        return error;
    }
    view *slot = slot_for(cache, region);
    if (slot->buffer == nullptr) {
        cl_mem buffer = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &error);
        if (error != CL_SUCCESS) {
            return error;
        }
        *slot = (view){region, buffer};
        cache->count++;
    }
    *out = slot->buffer;
    return clRetainMemObject(slot->buffer);
}
