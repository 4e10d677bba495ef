// Pools: limits, trimming, statistics, private pools and custom allocators.
#ifndef MEMYARD_POOL_H
#define MEMYARD_POOL_H

#include "memyard/memory.h"
#include "memyard/share.h"

/// The user's own source of memory. Its handles are opaque, need not allow arithmetic, and may repeat.
typedef struct yard_allocator {
    void *context;
    yard_source source; ///< What `region_at` describes.
    yard_status (*allocate)(void *context, size_t size, size_t alignment, void **handle);
    void (*free)(void *context, void *handle);
    /// Says where the bytes from `offset` are, by setting `pointer` or `descriptor`, and `offset` if it is
    /// not 0. `out` arrives with `source` and `size` filled in. NULL means that handles are such pointers.
    yard_status (*region_at)(void *context, void *handle, size_t offset, yard_external *out);
} yard_allocator;

typedef struct yard_pool_options {
    yard_memory_kind kind;
    size_t limit; ///< The most that the pool may hold. The default is all that the device has.
    /// Memory keeps its pages, and goes back to the driver only by a trim or with the pool. For CUDA graphs,
    /// which use memory after it is freed, and for libraries that register what they are given.
    bool stable;
    const yard_allocator *allocator; ///< Copied. The pool takes its slabs from it instead of the driver.
    uint64_t reserved[8];
} yard_pool_options;

YARD_API yard_status yard_pool_create(yard_device *device, const yard_pool_options *options, yard_pool **out);

/// Waits for the work that used the pool's memory, and gives that memory back.
///
/// Fails with YARD_INVALID_ARGUMENT for a default pool, or while allocations are live. NULL is ignored.
YARD_API yard_status yard_pool_destroy(yard_pool *pool);

/// Sets the most that the pool may hold, or 0 for no limit of its own, and trims to it.
///
/// Fails with YARD_OUT_OF_MEMORY if live allocations hold more. An empty pool can always give its whole limit
/// as one block; only then may it hold more, by the rest of a page.
YARD_API yard_status yard_pool_set_limit(yard_pool *pool, size_t limit);

/// Gives idle memory back until the pool holds at most `keep` bytes, waiting for the work that used it.
YARD_API yard_status yard_pool_trim(yard_pool *pool, size_t keep);

/// Called, with no lock held, before an allocation of `size` bytes fails. Returns true to have it tried
/// again, after freeing something.
typedef bool (*yard_pressure_function)(void *context, size_t size);

YARD_API yard_status yard_pool_on_pressure(yard_pool *pool, yard_pressure_function function, void *context);

typedef struct yard_pool_statistics {
    uint64_t live; ///< The sum of the sizes that were asked for.
    /// Exact for one queue. With several, it may be off by what they allocate from their caches meanwhile.
    uint64_t peak_live;
    uint64_t held; ///< All backing taken from the driver or the system, touched or not.
    uint64_t peak_held;
    uint64_t limit; ///< 0 if there is none.
    uint64_t allocations, frees;
    uint64_t driver_calls; ///< Those that take, map, unmap or give back memory.
    uint64_t reserved[8];
} yard_pool_statistics;

YARD_API yard_status yard_pool_measure(yard_pool *pool, yard_pool_statistics *out);

/// Starts the peaks again from the present values.
YARD_API yard_status yard_pool_reset_peaks(yard_pool *pool);

/// Calls `visit` for each live allocation. It must not use the pool.
YARD_API yard_status yard_pool_list(yard_pool *pool,
                                    void (*visit)(void *context, const yard_allocation *allocation),
                                    void *context);

#endif
