// A hash table of sub-buffers, which starts afresh when it has grown to its limit.
#include "views.h"

#include <stdlib.h>

constexpr size_t FIRST_CAPACITY = 64;
constexpr size_t MOST_VIEWS = 4096; ///< Bounds what changing shapes can pile up in the driver.

typedef struct view {
    cl_buffer_region region;
    cl_mem buffer; ///< Null in an empty slot.
} view;

static atomic_uint_least64_t generations;

static view *slot_for(view *slots, size_t capacity, cl_buffer_region region) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    size_t index = (size_t)(((region.origin * golden_ratio + region.size) * golden_ratio) >> 32);
    for (;; index++) {
        view *slot = &slots[index & (capacity - 1)];
        if (slot->buffer == nullptr ||
            (slot->region.origin == region.origin && slot->region.size == region.size)) {
            return slot;
        }
    }
}

static void clear(view_cache *cache) {
    for (size_t i = 0; i < cache->capacity; i++) {
        if (cache->slots[i].buffer != nullptr) {
            clReleaseMemObject(cache->slots[i].buffer);
        }
    }
    free(cache->slots);
    cache->slots = nullptr;
    cache->capacity = 0;
    cache->count = 0;
    cache->generation = ++generations;
}

void view_cache_init(view_cache *cache) {
    pthread_rwlock_init(&cache->users, nullptr);
    pthread_mutex_init(&cache->guard, nullptr);
    cache->generation = ++generations;
}

void view_cache_destroy(view_cache *cache) {
    clear(cache);
    pthread_mutex_destroy(&cache->guard);
    pthread_rwlock_destroy(&cache->users);
}

void view_cache_enter(view_cache *cache) {
    pthread_rwlock_rdlock(&cache->users);
}

void view_cache_leave(view_cache *cache) {
    pthread_rwlock_unlock(&cache->users);
    if (cache->count > MOST_VIEWS && pthread_rwlock_trywrlock(&cache->users) == 0) {
        clear(cache); // Those that are still wanted come back by themselves.
        pthread_rwlock_unlock(&cache->users);
    }
}

static cl_int grow(view_cache *cache) {
    size_t capacity = cache->capacity == 0 ? FIRST_CAPACITY : 2 * cache->capacity;
    view *slots = calloc(capacity, sizeof *slots);
    if (slots == nullptr) {
        return CL_OUT_OF_HOST_MEMORY;
    }
    for (size_t i = 0; i < cache->capacity; i++) {
        if (cache->slots[i].buffer != nullptr) {
            *slot_for(slots, capacity, cache->slots[i].region) = cache->slots[i];
        }
    }
    free(cache->slots);
    cache->slots = slots;
    cache->capacity = capacity;
    return CL_SUCCESS;
}

cl_int view_cache_get(view_cache *cache, cl_mem parent, cl_buffer_region region, cl_mem *out) {
    pthread_mutex_lock(&cache->guard);
    cl_int error = 2 * cache->count >= cache->capacity ? grow(cache) : CL_SUCCESS;
    if (error == CL_SUCCESS) {
        view *slot = slot_for(cache->slots, cache->capacity, region);
        if (slot->buffer == nullptr) {
            *slot =
                (view){region, clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &error)};
            cache->count += slot->buffer != nullptr;
        }
        *out = slot->buffer;
    }
    pthread_mutex_unlock(&cache->guard);
    return error;
}
