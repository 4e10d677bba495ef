// The sub-buffers of one buffer. They are kept, so that a repeating workload creates none.
#pragma once

#include <stdatomic.h>

#include "driver.h"

typedef struct view_cache {
    /// Read-held by each launch that has taken a view, so that views need no references of their own.
    pthread_rwlock_t users;
    /// Changes when the views are released. No two caches ever have the same, unlike the driver's handles.
    uint64_t generation;

    pthread_mutex_t guard; ///< Of the table, among the users.
    struct view *slots;
    size_t capacity;
    atomic_size_t count;
} view_cache;

/// `cache` is all-zero.
void view_cache_init(view_cache *cache);
void view_cache_destroy(view_cache *cache);

/// Between these two, views stay alive and `generation` stays as it is. Pairs may nest.
void view_cache_enter(view_cache *cache);
void view_cache_leave(view_cache *cache);

/// Gives a sub-buffer of `parent`, which belongs to the cache. Only once it has been entered.
cl_int view_cache_get(view_cache *cache, cl_mem parent, cl_buffer_region region, cl_mem *out);
