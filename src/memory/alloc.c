// Allocating and freeing: the checks, and the fast path through a lane's cache.
#include "base/status.h"
#include "memory/pool.h"

constexpr int RED_ZONE = RANGE_UNIT; ///< After each block, for a memory checker to catch overruns in.
/// Under churn a block this many classes too large will do, so that the classes even out each other's
/// luck.
constexpr int CLASSES_SHARED = 8;

constexpr size_t LARGEST_ALIGNMENT = SIZE_MAX / 8 + 1;

/// `capacity` is a multiple of the unit, up to LARGEST_CACHED.
static inline size_t class_of(size_t capacity) {
    size_t units = capacity / RANGE_UNIT - 1;
    unsigned shift = floor_log2(units | 1 << CLASS_BITS) - CLASS_BITS;
    return ((size_t)shift << CLASS_BITS) + (units >> shift);
}

static inline size_t class_size(size_t size_class) {
    size_t shift = MAX(size_class >> CLASS_BITS, 1) - 1;
    return ((size_class - (shift << CLASS_BITS) + 1) << shift) * RANGE_UNIT;
}

/// A block ends on the alignment that it asked for, if that is small, so that its neighbour starts on it too
/// and the cache can serve such requests.
static inline size_t capacity_for(const yard_pool *pool, size_t size, size_t alignment) {
    bool padded = pool->checked && RELAXED(pool->limit) == 0;
    size_t step = MAX(pool->alignment, MIN(alignment, (size_t)2 * RANGE_UNIT));
    return align_up(MAX(size, 1) + (padded ? RED_ZONE : 0), step);
}

/// The pointer is in the cache line that we have anyway, and the range is not.
static inline bool is_aligned(const block *item, size_t alignment) {
    uintptr_t pointer = (uintptr_t)RELAXED(item->region.pointer);
    return alignment == 0 || ((pointer != 0 ? pointer : item->range.start) & (alignment - 1)) == 0;
}

static inline block *take_cached(lane *from, size_t size_class, size_t size, size_t alignment) {
    latch_acquire(&from->guard);
    if (from->cached[size_class] == nullptr && from->churns) {
        size_t last = MIN(size_class + CLASSES_SHARED, SIZE_CLASSES - 1);
        while (size_class < last && from->cached[size_class] == nullptr) {
            size_class++;
        }
    }
    block *item = from->cached[size_class];
    if (item != nullptr && is_aligned(item, alignment)) {
        from->cached[size_class] = item->next;
        from->cached_bytes -= class_size(size_class);
        from->tally.allocations++;
        tally_change(&from->tally, (int64_t)size);
    } else {
        item = nullptr;
    }
    latch_release(&from->guard);
    return item;
}

static yard_status place_and_count(yard_pool *pool, request *wanted) {
    YARD_TRY(pool_place(pool, wanted));
    lane_settle_tally(pool, pool->lanes[wanted->lane]);
    if (pool->tally.live + (int64_t)wanted->size > pool->tally.peak_live) {
        pool_settle_tallies(pool);
    }
    pool->tally.allocations++;
    tally_change(&pool->tally, (int64_t)wanted->size);
    return YARD_OK;
}

/// The pool's page size is known only once it has its reservation.
static yard_status place_resizable(yard_pool *pool, request *wanted) {
    YARD_TRY(pool_reserve(pool, wanted->zone));
    size_t step = page_size(&pool->pages);
    wanted->alignment = MAX(wanted->alignment, step);
    wanted->capacity = align_up(wanted->capacity, step);
    wanted->backed = wanted->size;
    return place_and_count(pool, wanted);
}

static yard_status check_size(const yard_pool *pool, size_t size, size_t max_size) {
    const char *id = pool->device->info.id;
    if (size > pool_limit(pool)) {
        return yard_fail(YARD_OUT_OF_MEMORY, "%s: cannot allocate %s: the limit is %s", id,
                         yard_size_text_of(size).text, yard_size_text_of(pool_limit(pool)).text);
    }
    uint64_t largest = pool->device->info.max_allocation_size;
    if (pool->lends && largest != 0 && size > largest) {
        return yard_fail(YARD_OUT_OF_MEMORY,
                         "%s: cannot allocate %s: the device's limit for one allocation is %s", id,
                         yard_size_text_of(size).text, yard_size_text_of(largest).text);
    }
    if (max_size != 0 && !pool->lends) {
        return yard_fail(YARD_UNSUPPORTED,
                         "%s: only device memory in a pool that lends pages can be resizable", id);
    }
    if (max_size != 0 && (max_size < size || max_size > LARGEST_POOL)) {
        return yard_fail(max_size < size ? YARD_INVALID_ARGUMENT : YARD_OUT_OF_MEMORY,
                         "%s: cannot allocate %zu bytes with a max_size of %zu", id, size, max_size);
    }
    return YARD_OK;
}

[[gnu::noinline]] static yard_status take_slowly(yard_pool *pool, yard_queue *ordered, size_t size,
                                                 const yard_alloc_options *options, block **out) {
    YARD_TRY(check_size(pool, size, options->max_size));
    bool resizable = options->max_size != 0;
    size_t capacity = resizable ? options->max_size : capacity_for(pool, size, options->alignment);
    size_t size_class = !resizable && capacity <= LARGEST_CACHED ? class_of(capacity) : NO_CLASS;
    capacity = size_class == NO_CLASS ? capacity : class_size(size_class);
    request wanted = {.queue = ordered,
                      .lane = ordered == nullptr ? SETTLED_LANE : ordered->index,
                      .zone = size_class == NO_CLASS ? ZONE_LARGE : ZONE_SMALL,
                      .size = size,
                      .capacity = capacity,
                      .backed = capacity,
                      .resizable = resizable,
                      .alignment = MAX(options->alignment, pool->alignment),
                      .claim = {.freed = &pool->freed, .own_bit = ordered == nullptr ? 0 : ordered->own_bit}};
    YARD_TRY(pool_insist(pool, &wanted, resizable ? place_resizable : place_and_count));
    wanted.block->size_class = (uint8_t)size_class;
    wanted.block->max_size = options->max_size;
    *out = wanted.block;
    return YARD_OK;
}

/// If `ordered` is set, memory that `queue` may still be using will do.
static inline yard_status allocate(yard_pool *pool, yard_queue *queue, bool ordered, size_t size,
                                   const yard_alloc_options *options, char *label, yard_span *out) {
    lane *own = pool->lanes[ordered ? queue->index : SETTLED_LANE];
    size_t capacity = size <= LARGEST_CACHED ? capacity_for(pool, size, options->alignment) : SIZE_MAX;
    block *item = nullptr;
    if (capacity <= LARGEST_CACHED && own != nullptr && options->max_size == 0) {
        item = take_cached(own, class_of(capacity), size, options->alignment);
    }
    if (item == nullptr) {
        YARD_TRY(take_slowly(pool, ordered ? queue : nullptr, size, options, &item));
    }
    item->pool = pool;
    item->has_queue = queue != nullptr;
    item->observed = label != nullptr || pool->checked || pool->memory->traced;
    if (item->observed) {
        observe_alloc(pool, item, size, label);
    }
    *out = region_open(&item->region, size, queue == nullptr ? 0 : queue->bit);
    return YARD_OK;
}

static const yard_alloc_options default_options;

static inline yard_status check_queue(const yard_device *device, const yard_queue *queue) {
    YARD_TRY(runtime_check(device->runtime));
    if (queue != nullptr && queue->timeline != &device->runtime->timeline) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the queue and the memory belong to different runtimes");
    }
    return YARD_OK;
}

/// A graph goes on using its memory after the free, whenever it is launched.
static inline yard_status check_capture(const yard_pool *pool, const yard_queue *queue) {
    if (queue != nullptr && !pool->stable && !queue->caller_tracks_capture && queue_is_capturing(queue)) {
        return yard_fail(
            YARD_INVALID_ARGUMENT,
            "%s: the queue is capturing a graph: allocate from a stable pool that outlives the graph",
            pool->device->info.id);
    }
    return YARD_OK;
}

yard_status yard_alloc(yard_queue *queue, yard_memory_kind kind, size_t size, yard_span *out) {
    REQUIRE_QUEUE(queue);
    REQUIRE(out);
    yard_pool *pool = (size_t)kind < POOL_STAGING ? queue->device->pools[kind] : nullptr;
    if (pool == nullptr) {
        YARD_TRY(yard_device_pool(queue->device, kind, &pool));
    }
    YARD_TRY(check_capture(pool, queue));
    return allocate(pool, queue, kind == YARD_MEMORY_DEVICE, size, &default_options, nullptr, out);
}

yard_status yard_pool_alloc(yard_pool *pool, yard_queue *queue, size_t size,
                            const yard_alloc_options *options, yard_span *out) {
    REQUIRE(pool);
    REQUIRE(out);
    YARD_TRY(check_queue(pool->device, queue));
    YARD_TRY(check_capture(pool, queue));
    options = options == nullptr ? &default_options : options;
    REQUIRE_UNRESERVED(options);
    if (options->alignment != 0 && !is_power_of_two(options->alignment)) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the alignment (%zu) must be a power of two",
                         options->alignment);
    }
    if (options->alignment > LARGEST_ALIGNMENT) {
        return yard_fail(YARD_OUT_OF_MEMORY, "no address has an alignment of %zu", options->alignment);
    }
    if ((options->flags & YARD_ALLOC_EXPORTABLE) != 0) {
        return pool->kind == YARD_MEMORY_DEVICE && options->max_size == 0
                   ? exportable_alloc(pool->device, size, options, out)
                   : yard_fail(YARD_UNSUPPORTED, "only device memory of a fixed size can be exportable");
    }
    char *label;
    YARD_TRY(label_copy(options->label, &label));
    bool ordered = queue != nullptr && pool->kind == YARD_MEMORY_DEVICE;
    yard_status status = allocate(pool, queue, ordered, size, options, label, out);
    if (status != YARD_OK) {
        free(label);
    }
    return status;
}

yard_status staging_alloc(yard_queue *queue, size_t size, bool ordered, yard_span *out) {
    if (queue_is_capturing(queue)) {
        return yard_fail(YARD_INVALID_ARGUMENT,
                         "%s: the queue is capturing a graph, and this work needs staging memory",
                         queue->device->info.id);
    }
    yard_pool *pool;
    YARD_TRY(device_pool(queue->device, POOL_STAGING, &pool));
    return allocate(pool, queue, ordered, size, &default_options, nullptr, out);
}

static inline bool give_cached(yard_pool *pool, block *item, size_t size, stamp work) {
    lane *home = pool->lanes[item->lane];
    if (item->size_class == NO_CLASS || (work.queues & ~home->bit) != 0) {
        return false;
    }
    item->freed_at = work.queues == 0 ? 0 : work.time;
    latch_acquire(&home->guard);
    bool has_room = home->cached_bytes < pool->cache_bound;
    if (has_room) {
        item->next = home->cached[item->size_class];
        home->cached[item->size_class] = item;
        home->cached_bytes += class_size(item->size_class);
        home->tally.frees++;
        home->tally.live -= (int64_t)size;
    }
    latch_release(&home->guard);
    return has_room;
}

[[gnu::noinline]] static void give_slowly(yard_pool *pool, block *item, size_t size, stamp work) {
    lock_acquire(&pool->guard);
    lane_settle_tally(pool, pool->lanes[item->lane]);
    pool->tally.frees++;
    pool->tally.live -= (int64_t)size;
    block_release(pool, item, item->max_size != 0 ? stamp_join(pool->timeline, item->work, work) : work);
    // CUDA waits for the device when host memory is released, and a host function might keep it waiting.
    if (!pool->lends && pool->holdings.held - pool->taken > pool->idle_bound &&
        pool->device->calls_pending == 0) {
        pool_shrink(pool, pool->taken + pool->idle_bound);
    }
    lock_release(&pool->guard);
}

static yard_status refuse_part(const yard_span *span) {
    return yard_fail(YARD_INVALID_ARGUMENT,
                     "cannot free part of an allocation: the span has %zu of its %zu bytes, at offset %zu",
                     span->size, RELAXED(span->region->size), span->offset);
}

static inline yard_status check_whole(const yard_span *span) {
    YARD_TRY(span_check(span, nullptr));
    return span->offset == 0 && span->size == RELAXED(span->region->size) ? YARD_OK : refuse_part(span);
}

[[gnu::noinline]] static yard_status free_unpooled(const yard_span *span, uint64_t queues) {
    yard_region *region = span->region;
    if (region->role == REGION_GLOBAL) {
        return yard_fail(YARD_INVALID_ARGUMENT,
                         "a global variable belongs to its program, and cannot be freed");
    }
    YARD_TRY(timeline_finish(&region->device->runtime->timeline, region->users));
    if (!region_close(region, span->generation)) {
        return span_refuse(*span, nullptr);
    }
    shared_region_release(CONTAINER_OF(region, shared_region, region), queues | region->users);
    return YARD_OK;
}

/// Frees a whole allocation after the work of its users and of `queues`.
static inline yard_status free_after(const yard_queue *queue, const yard_span *span, uint64_t queues) {
    yard_region *region = span->region;
    YARD_TRY(check_queue(region->device, queue));
    if (region->role != REGION_POOLED) {
        return free_unpooled(span, queues);
    }
    if (!region_close(region, span->generation)) {
        return span_refuse(*span, nullptr);
    }
    block *item = block_of_region(region);
    yard_pool *pool = item->pool;
    stamp work = stamp_free(pool->timeline, queues | region->users);
    if (item->observed) {
        observe_free(pool, item, work);
    }
    if (!give_cached(pool, item, span->size, work)) {
        give_slowly(pool, item, span->size, work);
    }
    return YARD_OK;
}

yard_status yard_free(yard_queue *queue, yard_span span) {
    YARD_TRY(check_whole(&span));
    return free_after(queue, &span, queue == nullptr ? ALL_QUEUES : queue->bit);
}

yard_status yard_free_in_order(yard_span span) {
    YARD_TRY(check_whole(&span));
    bool has_queue = span.region->role == REGION_POOLED && block_of_region(span.region)->has_queue;
    return free_after(nullptr, &span, has_queue ? 0 : ALL_QUEUES);
}

yard_status yard_span_use(yard_span span, yard_queue *queue) {
    REQUIRE_QUEUE(queue);
    YARD_TRY(span_resolve(queue->device->runtime, &span));
    YARD_TRY(span_check(&span, nullptr));
    mark_user(&span.region->users, queue);
    return YARD_OK;
}
