// The sub-buffers of one buffer. They are kept, so that a repeating workload creates none.
#pragma once

#include "driver.h"

typedef struct view {
    cl_buffer_region region;
    cl_mem buffer; ///< Null in an empty slot.
} view;

/// All-zero is an empty cache. It is not thread-safe.
typedef struct view_cache {
    view *slots;
    size_t count, capacity;
} view_cache;

/// Gives a sub-buffer of `parent`, which the caller releases.
cl_int view_cache_get(view_cache *cache, cl_mem parent, cl_buffer_region region, cl_mem *out);

void view_cache_clear(view_cache *cache);
