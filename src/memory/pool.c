// Creating, controlling, inspecting and destroying pools.
#include "memory/pool.h"

#include "base/poison.h"
#include "base/status.h"

/// Pinned memory is taken from every other process, so only so much of it may idle.
constexpr size_t HOST_CACHE_BOUND = 16 * MIB;
constexpr size_t HOST_IDLE_BOUND = 512 * MIB;
constexpr size_t STAGING_IDLE_BOUND = 128 * MIB;

#define REQUIRE_POOL(pool)                                                                                   \
    do {                                                                                                     \
        REQUIRE(pool);                                                                                       \
        YARD_TRY(runtime_check((pool)->device->runtime));                                                    \
    } while (0)

static yard_status check_options(const yard_device *device, const yard_pool_options *options) {
    if ((size_t)options->kind > YARD_MEMORY_MANAGED) {
        return yard_fail(YARD_INVALID_ARGUMENT, "%d is no kind of memory that can be allocated",
                         options->kind);
    }
    if (options->allocator != nullptr) {
        REQUIRE(options->allocator->allocate);
        REQUIRE(options->allocator->free);
        return device_result(device, check_importable(device, options->allocator->source));
    }
    return options->kind == YARD_MEMORY_MANAGED
               ? device_require(device, YARD_HAS_MANAGED_MEMORY, "managed memory")
               : YARD_OK;
}

static void configure(yard_pool *pool, yard_device *device, const yard_pool_options *options) {
    bool is_host = options->kind != YARD_MEMORY_DEVICE;
    pool->device = device;
    pool->timeline = &device->runtime->timeline;
    pool->freed.line = pool->timeline;
    pool->memory = device->runtime->memory;
    pool->kind = options->kind;
    pool->limit = options->limit;
    pool->stable = options->stable;
    pool->has_allocator = options->allocator != nullptr;
    pool->allocator = pool->has_allocator ? *options->allocator : (yard_allocator){};
    pool->lends =
        !is_host && !pool->stable && !pool->has_allocator && device_has(device, YARD_HAS_VIRTUAL_MEMORY);
    pool->alignment = MAX(device->info.alignment, RANGE_UNIT);
    // The host overcommits, and what is never touched there costs nothing.
    bool bounded = !is_host && !pool->has_allocator && !device_has(device, YARD_HAS_HOST_ACCESS) &&
                   device->info.memory_size != 0;
    pool->natural_limit = bounded ? (size_t)MIN(device->info.memory_size, LARGEST_POOL) : LARGEST_POOL;
    pool->cache_bound = is_host ? HOST_CACHE_BOUND : SIZE_MAX;
    pool->idle_bound = is_host && !pool->stable ? HOST_IDLE_BOUND : SIZE_MAX;
    // What a graph does with a stable pool's memory after the free is no mistake.
    pool->checked =
        poison_is_checked() && !pool->stable && (is_host || device_has(device, YARD_HAS_HOST_ACCESS));
}

/// The caller holds the lock over the list of pools.
static yard_status pool_create(yard_device *device, const yard_pool_options *options, yard_pool **out) {
    yard_pool *pool = calloc(1, sizeof *pool);
    if (pool == nullptr || lane_create(pool, SETTLED_LANE) != YARD_OK) {
        free(pool);
        return out_of_host_memory();
    }
    configure(pool, device, options);
    lock_init(&pool->guard);
    list_init(&pool->slabs);
    pages_init(&pool->pages, device, &pool->holdings, &pool->freed);
    list_append(&pool->memory->pools, &pool->in_memory);
    *out = pool;
    return YARD_OK;
}

yard_status yard_pool_create(yard_device *device, const yard_pool_options *options, yard_pool **out) {
    static const yard_pool_options defaults;
    REQUIRE(device);
    REQUIRE(out);
    options = options == nullptr ? &defaults : options;
    REQUIRE_UNRESERVED(options);
    YARD_TRY(check_options(device, options));
    YARD_TRY(device_open(device));
    lock_acquire(&device->runtime->memory->guard);
    yard_status status = pool_create(device, options, out);
    lock_release(&device->runtime->memory->guard);
    return status;
}

static yard_status create_default(yard_device *device, size_t which) {
    bool stages = which == POOL_STAGING;
    yard_pool_options options = {.kind = stages ? YARD_MEMORY_HOST : (yard_memory_kind)which};
    yard_pool *pool;
    YARD_TRY(pool_create(device, &options, &pool));
    pool->is_default = true;
    pool->idle_bound = stages ? STAGING_IDLE_BOUND : pool->idle_bound;
    device->pools[which] = pool;
    return YARD_OK;
}

yard_status device_pool(yard_device *device, size_t which, yard_pool **out) {
    YARD_TRY(device_open(device));
    if (device->pools[which] == nullptr) {
        lock_acquire(&device->runtime->memory->guard);
        yard_status status = device->pools[which] == nullptr ? create_default(device, which) : YARD_OK;
        lock_release(&device->runtime->memory->guard);
        YARD_TRY(status);
    }
    *out = device->pools[which];
    return YARD_OK;
}

yard_status yard_device_pool(yard_device *device, yard_memory_kind kind, yard_pool **out) {
    REQUIRE(device);
    REQUIRE(out);
    YARD_TRY(check_options(device, &(yard_pool_options){.kind = kind}));
    return device_pool(device, kind, out);
}

static void visit_live(yard_pool *pool, void (*visit)(block *item, void *context), void *context) {
    LIST_EACH(link, &pool->slabs) {
        for (range *item = CONTAINER_OF(link, slab, in_pool)->first; item != nullptr; item = item->after) {
            if (region_is_live(&block_of_range(item)->region)) {
                visit(block_of_range(item), context);
            }
        }
    }
}

typedef struct visitor {
    void (*visit)(void *context, const yard_allocation *allocation);
    void *context;
} visitor;

static void describe_to(block *item, void *context) {
    const visitor *user = context;
    yard_allocation allocation = region_describe(region_span(&item->region));
    user->visit(user->context, &allocation);
}

yard_status yard_pool_list(yard_pool *pool, void (*visit)(void *context, const yard_allocation *allocation),
                           void *context) {
    REQUIRE_POOL(pool);
    REQUIRE(visit);
    lock_acquire(&pool->guard);
    visit_live(pool, describe_to, &(visitor){visit, context});
    lock_release(&pool->guard);
    return YARD_OK;
}

static void abandon(block *item, void *context) {
    yard_pool *pool = context;
    region_close(&item->region, item->region.generation);
    if (item->observed) {
        observe_free(pool, item, (stamp){});
    }
    if (zone_is_paged(pool, item->slab->zone)) {
        pages_detach(&pool->pages, item->range.start, item->backed, (stamp){});
    }
}

void pool_discard(yard_pool *pool) {
    memory *shared = pool->memory;
    lock_acquire(&shared->guard);
    list_remove(&pool->in_memory);
    lock_release(&shared->guard);

    pool_shrink(pool, SIZE_MAX);
    if (shared->on_leak != nullptr) {
        visit_live(pool, describe_to, &(visitor){shared->on_leak, shared->leak_context});
    }
    visit_live(pool, abandon, pool);
    LIST_EACH(link, &pool->slabs) {
        slab_destroy(pool, CONTAINER_OF(link, slab, in_pool));
    }
    for (size_t i = 0; i < QUEUE_BITS; i++) {
        free(pool->lanes[i]);
    }
    lock_destroy(&pool->guard);
    free(pool);
}

/// Shrinks, and if that is not enough waits for the work that used the freed memory. The caller holds the
/// lock, which is let go meanwhile.
static void trim(yard_pool *pool, size_t keep) {
    pool_shrink(pool, keep);
    if (pool->holdings.held > keep) {
        backlog freed = pool->freed;
        lock_release(&pool->guard);
        backlog_wait(&freed);
        lock_acquire(&pool->guard);
        pool_shrink(pool, keep);
    }
}

yard_status yard_pool_trim(yard_pool *pool, size_t keep) {
    REQUIRE_POOL(pool);
    lock_acquire(&pool->guard);
    trim(pool, keep);
    lock_release(&pool->guard);
    return YARD_OK;
}

yard_status yard_pool_destroy(yard_pool *pool) {
    if (pool == nullptr) {
        return YARD_OK;
    }
    REQUIRE_POOL(pool);
    if (pool->is_default) {
        return yard_fail(YARD_INVALID_ARGUMENT, "a device's default pool cannot be destroyed");
    }
    lock_acquire(&pool->guard);
    pool_shrink(pool, SIZE_MAX);
    size_t live = pool->taken_blocks;
    backlog freed = pool->freed;
    lock_release(&pool->guard);
    if (live > 0) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the pool still has %zu live allocations", live);
    }
    if (!backlog_wait(&freed)) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the pool is in use by a queue that is capturing a graph");
    }
    pool_discard(pool);
    return YARD_OK;
}

yard_status yard_pool_set_limit(yard_pool *pool, size_t limit) {
    REQUIRE_POOL(pool);
    lock_acquire(&pool->guard);
    if (limit != 0) {
        pool_shrink(pool, SIZE_MAX);
        trim(pool, pool->taken_blocks == 0 && pool->lends ? 0 : limit);
    }
    size_t held = pool->holdings.held;
    bool fits = limit == 0 || held <= limit;
    if (fits) {
        pool->limit = limit;
    }
    lock_release(&pool->guard);
    return fits ? YARD_OK
                : yard_fail(YARD_OUT_OF_MEMORY, "%s: cannot set a limit of %s: live allocations hold %s",
                            pool->device->info.id, yard_size_text_of(limit).text,
                            yard_size_text_of(held).text);
}

yard_status yard_pool_on_pressure(yard_pool *pool, yard_pressure_function function, void *context) {
    REQUIRE_POOL(pool);
    lock_acquire(&pool->guard);
    pool->on_pressure = function;
    pool->pressure_context = context;
    lock_release(&pool->guard);
    return YARD_OK;
}

yard_status yard_pool_measure(yard_pool *pool, yard_pool_statistics *out) {
    REQUIRE_POOL(pool);
    REQUIRE(out);
    lock_acquire(&pool->guard);
    pool_settle_tallies(pool);
    *out = (yard_pool_statistics){.live = (uint64_t)pool->tally.live,
                                  .peak_live = (uint64_t)pool->tally.peak_live,
                                  .held = pool->holdings.held,
                                  .peak_held = pool->holdings.peak_held,
                                  .limit = pool->limit,
                                  .allocations = pool->tally.allocations,
                                  .frees = pool->tally.frees,
                                  .driver_calls = pool->holdings.driver_calls};
    lock_release(&pool->guard);
    return YARD_OK;
}

yard_status yard_pool_reset_peaks(yard_pool *pool) {
    REQUIRE_POOL(pool);
    lock_acquire(&pool->guard);
    pool_settle_tallies(pool);
    pool->tally.peak_live = pool->tally.live;
    pool->holdings.peak_held = pool->holdings.held;
    lock_release(&pool->guard);
    return YARD_OK;
}
