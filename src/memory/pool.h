// The inside of a pool.
//
// A pool cuts blocks out of slabs, which are either for small blocks or for large ones. In a pool that lends
// pages, there is one slab for each, and both are parts of a large reservation of addresses.
// Free space is kept in lanes. A queue's lane has what only that queue may still be using, and so may have
// again at once. The settled lane has what nobody is using. What others may be using waits in quarantine.
// In front of each lane is a cache of small blocks, with a latch of its own.
#pragma once

#include "base/checked.h"
#include "memory/memory.h"
#include "memory/pages.h"
#include "memory/ranges.h"

constexpr size_t LARGEST_CACHED = MIB;
constexpr size_t LARGEST_POOL = SIZE_MAX / 4; ///< So that adding sizes and alignments cannot overflow.

/// Queues without a bit of their own have no lane either, and use the settled one.
constexpr int SETTLED_LANE = SHARED_QUEUE_INDEX;
constexpr int CLASS_BITS = 4; ///< 16 size classes for each doubling waste 2% of a small block on average.
constexpr int SIZE_CLASSES = 144;
constexpr int NO_CLASS = 255;

/// Kept apart, a small block that lives long cannot split the room of large ones, or hold on to their memory.
typedef enum zone {
    ZONE_LARGE,
    ZONE_SMALL,
    ZONE_OVERFLOW, ///< The driver's slabs, in a pool that lends but can get no page or no addresses.
    ZONES
} zone;

typedef struct slab {
    yard_region extent; ///< Its entry in the index of slabs.
    yard_backend_memory memory;
    size_t offset;    ///< Of its bytes within `memory`.
    size_t size;      ///< What counts as held.
    uintptr_t origin; ///< What `range.start` would be at offset 0 of `memory`.
    void *handle;     ///< From the custom allocator.
    bool indexed;
    zone zone;
    range *first;
    range *last; ///< In a pool that lends.
    list in_pool;
} slab;

/// A piece of a slab: allocated, cached or free. The first cache line has all that the fast paths touch.
typedef struct block {
    union {
        struct { // While allocated.
            yard_pool *pool;
            size_t trace_row;
        };
        struct { // In a cache or in quarantine.
            struct block *next;
            uint64_t freed_at; ///< While cached: the time of its lane's pending work, or 0.
        };
    };
    uint8_t lane; ///< Where it goes back to.
    uint8_t size_class;
    bool has_queue; ///< It was allocated for one, which is then among its users.
    bool observed;  ///< It has a label, a row in the trace or a checker watching it.
    yard_region region;

    range range;
    stamp work;      ///< While free: what may still be using it.
    size_t backed;   ///< Its size, unless it is resizable.
    size_t max_size; ///< 0 unless it is resizable.
    slab *slab;
} block;

static_assert(offsetof(block, region.handle) <= CACHE_LINE, "the fast paths would touch a second line");
static_assert(
    sizeof(block) + sizeof(void *) <= (size_t)3 * CACHE_LINE,
    "with an even number of lines, the first lines of all blocks would crowd into part of the cache");

/// Counts that are kept where the work happens, and added to the pool's now and then.
typedef struct tally {
    int64_t live, peak_live; ///< Relative to the start of the tally.
    uint64_t allocations, frees;
} tally;

typedef struct lane {
    /// Over the cache and the tally. The rest is under the pool's lock. Processors fetch lines in pairs.
    alignas(2 * CACHE_LINE) latch guard;
    atomic_bool churns; ///< Its user goes through so many small blocks that speed matters more than size.
    size_t cached_bytes;
    tally tally;
    block *cached[SIZE_CLASSES];

    uint64_t bit;      ///< 0 for the settled lane.
    uint64_t swept_at; ///< The timeline's progress when it was last searched for settled blocks.
    bins free[ZONES];
} lane;

struct yard_pool {
    yard_device *device;
    timeline *timeline;
    memory *memory;
    yard_memory_kind kind;
    size_t alignment;
    size_t natural_limit;
    size_t cache_bound, idle_bound;
    bool stable, lends, is_default, has_allocator;
    bool checked; ///< A memory checker is running, and the host can reach this pool's memory.
    yard_allocator allocator;
    _Atomic(lane *) lanes[QUEUE_BITS];
    atomic_size_t limit; ///< 0 if it has none.

    lock guard;
    uint64_t lanes_in_use;
    list slabs;
    pages pages;
    slab *reserved[ZONE_OVERFLOW];
    block *quarantine;
    uint64_t quarantine_swept_at;
    backlog freed; ///< Has every stamp before a free block or a page does.
    size_t taken;  ///< The backed bytes of allocated and cached blocks.
    size_t taken_blocks;
    size_t churn;      ///< Blocks that small requests have shaken out of the caches since a large one did.
    uint64_t churning; ///< The lanes whose requests have found no room since the caches were last shaken.
    unsigned unpolled; ///< Placements since the queues were last polled.
    holdings holdings;
    tally tally;
    yard_pressure_function on_pressure;
    void *pressure_context;
    list in_memory;
};

/// One allocation on its way through the slow path.
typedef struct request {
    yard_queue *queue; ///< Null if the memory has to be settled.
    uint8_t lane;
    zone zone;
    size_t size;     ///< As asked for.
    size_t capacity; ///< In addresses.
    size_t backed;
    size_t alignment;
    claim claim;
    bool resizable;
    bool pressed; ///< An earlier attempt ran out of memory.
    block *block; ///< The result.
} request;

static inline block *block_of_range(range *item) {
    return CONTAINER_OF(item, block, range);
}

static inline block *block_of_region(yard_region *region) {
    return CONTAINER_OF(region, block, region);
}

static inline uintptr_t slab_start(const slab *within) {
    return within->origin + within->offset;
}

static inline bool zone_is_paged(const yard_pool *pool, zone which) {
    return pool->lends && which != ZONE_OVERFLOW;
}

/// Whether a range is free space that the user of lane `index` may have.
static inline bool range_is_open(const yard_pool *pool, range *item, size_t index) {
    if (item == nullptr || item->bins == nullptr) {
        return false;
    }
    zone which = block_of_range(item)->slab->zone;
    return item->bins == &pool->lanes[index]->free[which] ||
           item->bins == &pool->lanes[SETTLED_LANE]->free[which];
}

static inline void tally_change(tally *counts, int64_t bytes) {
    counts->live += bytes;
    counts->peak_live = MAX(counts->peak_live, counts->live);
}

/// The most that the pool may hold.
static inline size_t pool_limit(const yard_pool *pool) {
    size_t limit = RELAXED(pool->limit);
    return limit != 0 ? MIN(limit, LARGEST_POOL) : pool->natural_limit;
}

// Unless a comment says otherwise, the caller of each function below holds the pool's lock.

// lanes.c

yard_status lane_create(yard_pool *pool, size_t index);

/// Adds a lane's tally to the pool's.
void lane_settle_tally(yard_pool *pool, lane *from);
void pool_settle_tallies(yard_pool *pool);

/// Makes a block free space, joined to the neighbours that the user of lane `index` could also have.
block *lane_insert(yard_pool *pool, size_t index, block *item);

/// Takes back an allocated or cached block.
void block_release(yard_pool *pool, block *item, stamp work);

/// Gives back the cached blocks of every lane, and says how many there were.
size_t pool_empty_caches(yard_pool *pool);

/// Polls the queues, and moves all free space that `user` may have to where its lane finds it.
void pool_reclaim(yard_pool *pool, size_t index, const claim *user);

// slabs.c

/// Adds a slab that has room for the request, and gives it as one free range.
yard_status slab_add(yard_pool *pool, const request *wanted, range **out);

/// Makes sure that a pool that lends has its addresses, and a slab of them for the zone.
yard_status pool_reserve(yard_pool *pool, zone which);

/// Gives back a slab with all its blocks, none of which is cached, in quarantine or in use by work.
void slab_destroy(yard_pool *pool, slab *victim);

/// Gives back idle memory whose work is known to be complete, until at most `keep` bytes are held.
void pool_release_idle(yard_pool *pool, size_t keep);

// place.c

/// Finds, backs and indexes a block, without waiting for anything.
yard_status pool_place(yard_pool *pool, request *wanted);

// pressure.c

typedef yard_status (*attempt_function)(yard_pool *pool, request *wanted);

/// Calls `attempt` under the lock, which the caller does not hold. While that runs out of memory, it does
/// ever more about it and tries again.
yard_status pool_insist(yard_pool *pool, request *wanted, attempt_function attempt);

/// Reclaims for nobody in particular, and then does pool_release_idle().
void pool_shrink(yard_pool *pool, size_t keep);

// observe.c; for observe_*, the caller does not hold the lock.

/// Tells a memory checker that these bytes may be touched again.
void pardon(memory *shared, char *bytes, size_t size);

/// Has it forbid the freed bytes whose work is now complete.
void poison_settled(memory *shared);

/// Takes over `label`.
void observe_alloc(yard_pool *pool, block *item, size_t size, char *label);
void observe_resize(yard_pool *pool, block *item, size_t size);
void observe_free(yard_pool *pool, block *item, stamp work);

// pool.c; the caller does not hold the lock.

/// Reports the live allocations as leaks and destroys the pool. No work may be pending.
void pool_discard(yard_pool *pool);
