// Choosing the addresses of a block: the best fit that needs the least of the driver.
#include "base/status.h"
#include "memory/pool.h"

/// In each lane. With 8, training jobs far ahead of the device kept remapping.
constexpr int FITS_COMPARED = 32;
constexpr int MISFITS_IN_BIN = 8;
/// A slot can be mapped anew only when its work is known to be complete, and that takes an event from
/// around that time. One event costs as much as twenty placements.
constexpr int PLACEMENTS_BETWEEN_POLLS = 64;
/// No recorded job shakes this many blocks out of the caches between two large requests.
constexpr int CHURN_TOLERATED = 8192;
/// What the caches may keep under churn, in eighths of the live bytes, is one for each lane up to this many.
/// A miss takes the pool's lock, which one thread hardly notices and eight queue for.
constexpr int MOST_EIGHTHS_CACHED = 4;
/// Large blocks go among small ones once those have spread over this much, and over this share of the pool.
/// Any sooner, training jobs needed more steps to settle.
constexpr size_t WIDE_SMALL_ZONE = 32 * MIB;
constexpr int WIDE_SMALL_DIVISOR = 4;

typedef struct spot {
    range *hole; ///< Null if there is none.
    uintptr_t start;
    size_t quote;
} spot;

static size_t quote_for(yard_pool *pool, uintptr_t start, const request *wanted) {
    return zone_is_paged(pool, wanted->zone)
               ? pages_quote(&pool->pages, start, wanted->backed, &wanted->claim)
               : 0;
}

static bool is_better(const spot *one, const spot *other) {
    if (other->hole == nullptr || one->quote != other->quote) {
        return one->quote < other->quote;
    }
    // Ties go by address, so that the same free space gives the same choice, whatever its history.
    return one->hole->size != other->hole->size ? one->hole->size < other->hole->size
                                                : one->start < other->start;
}

/// The start of the hole, unless there are pages further in that need less mapping.
static spot best_in_hole(yard_pool *pool, range *hole, uintptr_t start, const request *wanted) {
    spot first = {hole, start, quote_for(pool, start, wanted)};
    if (first.quote == 0 || wanted->alignment > page_size(&pool->pages) ||
        wanted->backed != wanted->capacity) {
        return first;
    }
    size_t room = hole->start + hole->size - start;
    uintptr_t inner = pages_best_start(&pool->pages, start, room, wanted->backed, &wanted->claim);
    spot other = {hole, inner, inner == start ? first.quote : quote_for(pool, inner, wanted)};
    return other.quote < first.quote ? other : first;
}

static void search_bins(yard_pool *pool, const bins *within, const request *wanted, spot *best) {
    int fits = 0, misfits = 0;
    range *hole = bins_first(within, wanted->capacity);
    while (hole != nullptr && fits < FITS_COMPARED) {
        uintptr_t start = align_up(hole->start, wanted->alignment);
        if (start - hole->start + wanted->capacity > hole->size) {
            hole = ++misfits < MISFITS_IN_BIN ? bins_next(hole) : bins_next_larger(hole);
            continue;
        }
        spot candidate = best_in_hole(pool, hole, start, wanted);
        if (is_better(&candidate, best)) {
            *best = candidate;
        }
        fits++;
        hole = best->quote == 0 ? hole->next_free : bins_next(hole);
    }
}

static spot search(yard_pool *pool, const request *wanted, zone within) {
    spot best = {.quote = QUOTE_REFUSED};
    search_bins(pool, &pool->lanes[wanted->lane]->free[within], wanted, &best);
    if (wanted->lane != SETTLED_LANE) {
        search_bins(pool, &pool->lanes[SETTLED_LANE]->free[within], wanted, &best);
    }
    return best;
}

/// The end of the addresses that have ever been given out. No slot beyond it is mapped.
static uintptr_t frontier(const slab *within) {
    return within->last == nullptr ? slab_start(within) : within->last->start + within->last->size;
}

static bool has_addresses(const slab *within, uintptr_t start, const request *wanted) {
    return range_fits(start - slab_start(within), wanted->capacity, within->size);
}

static yard_status push_frontier(yard_pool *pool, const request *wanted, spot *out) {
    YARD_TRY(pool_reserve(pool, wanted->zone));
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): only paged zones have a frontier.
    slab *within = pool->reserved[wanted->zone];
    bool joins = range_is_open(pool, within->last, wanted->lane);
    uintptr_t start = joins ? align_up(within->last->start, wanted->alignment) : 0;
    if (!joins || !has_addresses(within, start, wanted) || quote_for(pool, start, wanted) == QUOTE_REFUSED) {
        start = align_up(frontier(within), wanted->alignment);
    }
    if (!has_addresses(within, start, wanted)) {
        pool->holdings.obstacle = OBSTACLE_ADDRESSES;
        return yard_fail(YARD_OUT_OF_MEMORY, "the pool has no %s of addresses left",
                         yard_size_text_of(wanted->capacity).text);
    }
    if (quote_for(pool, start, wanted) == QUOTE_REFUSED) {
        return fail_at_limit(&pool->holdings);
    }
    if (start + wanted->capacity > frontier(within)) {
        block *added = records_take(&pool->memory->blocks);
        if (added == nullptr) {
            return out_of_host_memory();
        }
        size_t size = align_up(start + wanted->capacity - frontier(within), page_size(&pool->pages));
        added->range = (range){.start = frontier(within), .size = size, .before = within->last};
        added->work = (stamp){};
        added->slab = within;
        *(within->last == nullptr ? &within->first : &within->last->after) = &added->range;
        within->last = &added->range;
        lane_insert(pool, wanted->lane, added);
    }
    *out = (spot){within->last, start, 0};
    return YARD_OK;
}

static yard_status add_slab(yard_pool *pool, const request *wanted, spot *out) {
    // Idle slabs are all too small, and keeping them would only add to the peak. Releasing host memory
    // makes CUDA wait for the device, so that is left until there is a need.
    if (!pool->stable && pool->kind == YARD_MEMORY_DEVICE) {
        pool_release_idle(pool, 0);
    }
    range *whole;
    YARD_TRY(slab_add(pool, wanted, &whole));
    *out = (spot){whole, align_up(whole->start, wanted->alignment), 0};
    return YARD_OK;
}

/// Whether the caches hold no more than they may under churn.
static bool caches_are_modest(yard_pool *pool) {
    pool_settle_tallies(pool);
    int64_t live = pool->tally.live;
    int eighths = MIN(__builtin_popcountll(pool->churning), MOST_EIGHTHS_CACHED);
    return (int64_t)pool->taken - live < live / 8 * eighths;
}

/// Emptying the caches before asking the driver keeps the pool small. But a program that churns through small
/// blocks would be refilling them all the time, so its caches may keep some.
static void shake_caches(yard_pool *pool, const request *wanted) {
    bool small = wanted->capacity <= LARGEST_CACHED;
    bool churns = small && pool->churn > CHURN_TOLERATED && pool->limit == 0 && !wanted->pressed;
    pool->lanes[wanted->lane]->churns = churns;
    pool->churning |= (uint64_t)1 << wanted->lane;
    if (churns && caches_are_modest(pool)) {
        return;
    }
    size_t shaken = pool_empty_caches(pool);
    pool->churn = small ? pool->churn + shaken : 0;
    pool->churning = 0;
}

/// A few small blocks that live on can keep the memory of many that did not, and only large ones may be left
/// to use it.
static bool small_zone_is_worth_sharing(const yard_pool *pool) {
    const slab *small = pool->reserved[ZONE_SMALL];
    size_t spread = small == nullptr ? 0 : frontier(small) - slab_start(small);
    return !pool->lends || spread > MAX(WIDE_SMALL_ZONE, pool->holdings.held / WIDE_SMALL_DIVISOR);
}

static yard_status find_spot(yard_pool *pool, const request *wanted, spot *out) {
    *out = search(pool, wanted, wanted->zone);
    if (out->quote == 0) {
        return YARD_OK;
    }
    shake_caches(pool, wanted);
    pool_reclaim(pool, wanted->lane, &wanted->claim);
    *out = search(pool, wanted, wanted->zone);
    if (out->quote != 0 && wanted->zone == ZONE_LARGE && small_zone_is_worth_sharing(pool)) {
        spot among_small = search(pool, wanted, ZONE_SMALL);
        *out = among_small.quote == 0 ? among_small : *out;
    }
    if (out->hole == nullptr && wanted->pressed && wanted->zone != ZONE_OVERFLOW) {
        *out = search(pool, wanted, wanted->zone == ZONE_SMALL ? ZONE_LARGE : ZONE_SMALL);
    }
    if (out->hole != nullptr) {
        return YARD_OK;
    }
    return zone_is_paged(pool, wanted->zone) ? push_frontier(pool, wanted, out) : add_slab(pool, wanted, out);
}

/// Splits a free block, and leaves both parts in its lane.
static yard_status split_hole(yard_pool *pool, range *hole, size_t size) {
    block *rest = records_take(&pool->memory->blocks);
    if (rest == nullptr) {
        return out_of_host_memory();
    }
    bins *set = hole->bins;
    bins_remove(hole);
    range_split(hole, size, &rest->range);
    rest->work = block_of_range(hole)->work;
    rest->slab = block_of_range(hole)->slab;
    if (rest->range.after == nullptr) {
        rest->slab->last = &rest->range;
    }
    bins_add(set, hole);
    bins_add(set, &rest->range);
    return YARD_OK;
}

/// Leaves `at->hole` as just the block's addresses.
static yard_status trim_hole(yard_pool *pool, spot *at, size_t capacity) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a spot that was found has a hole.
    if (at->start > at->hole->start) {
        YARD_TRY(split_hole(pool, at->hole, at->start - at->hole->start));
        at->hole = at->hole->after;
    }
    return at->hole->size > capacity ? split_hole(pool, at->hole, capacity) : YARD_OK;
}

static yard_status back_block(yard_pool *pool, block *item, const request *wanted) {
    address_index *index = &pool->memory->allocations;
    const range *place = &item->range;
    if (item->slab->indexed) {
        YARD_TRY(index_add(index, place->start, place->size, &item->region));
    }
    yard_status status = zone_is_paged(pool, wanted->zone)
                             ? pages_attach(&pool->pages, place->start, wanted->backed, &wanted->claim)
                             : YARD_OK;
    if (status != YARD_OK && item->slab->indexed) {
        index_remove(index, place->start, place->size, &item->region);
    }
    return status;
}

/// An empty pool may round its first block up beyond the limit, and that excess is not for other blocks.
static yard_status check_excess(yard_pool *pool, const request *wanted) {
    size_t limit = pool_limit(pool);
    if (pool->holdings.held > limit && pool->taken + wanted->backed > limit) {
        pool_empty_caches(pool);
        if (pool->taken_blocks > 0 && pool->taken + wanted->backed > limit) {
            return fail_at_limit(&pool->holdings);
        }
    }
    return YARD_OK;
}

yard_status pool_place(yard_pool *pool, request *wanted) {
    YARD_TRY(lane_create(pool, wanted->lane));
    YARD_TRY(check_excess(pool, wanted));
    if (pool->pages.mappings > pool->pages.count && ++pool->unpolled == PLACEMENTS_BETWEEN_POLLS) {
        backlog_poll(&pool->freed);
        pool->unpolled = 0;
    }
    spot at;
    YARD_TRY(find_spot(pool, wanted, &at));
    yard_status status = trim_hole(pool, &at, wanted->capacity);
    block *item = block_of_range(at.hole);
    status = status == YARD_OK ? back_block(pool, item, wanted) : status;
    bins_remove(at.hole);
    if (status != YARD_OK) {
        lane_insert(pool, wanted->lane, item);
        return status;
    }
    region_place(&item->region, pool->device, REGION_POOLED, &item->slab->memory,
                 item->range.start - item->slab->origin);
    item->lane = wanted->lane;
    item->backed = wanted->backed;
    pool->taken += item->backed;
    pool->taken_blocks++;
    wanted->block = item;
    return YARD_OK;
}
