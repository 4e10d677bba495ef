// Free space: which lane it is in, how it coalesces, and how it passes between queues.
#include <string.h>

#include "base/status.h"
#include "memory/pool.h"

/// Differs from any value of the timeline's progress.
constexpr uint64_t NEVER_SWEPT = UINT64_MAX;

yard_status lane_create(yard_pool *pool, size_t index) {
    if (pool->lanes[index] != nullptr) {
        return YARD_OK;
    }
    lane *created = aligned_alloc(alignof(lane), sizeof *created);
    if (created == nullptr) {
        return out_of_host_memory();
    }
    memset(created, 0, sizeof *created);
    created->bit = index == SETTLED_LANE ? 0 : (uint64_t)1 << index;
    pool->lanes[index] = created;
    pool->lanes_in_use |= (uint64_t)1 << index;
    return YARD_OK;
}

void lane_settle_tally(yard_pool *pool, lane *from) {
    latch_acquire(&from->guard);
    tally counts = from->tally;
    from->tally = (tally){};
    latch_release(&from->guard);
    tally_change(&pool->tally, counts.peak_live);
    tally_change(&pool->tally, counts.live - counts.peak_live);
    pool->tally.allocations += counts.allocations;
    pool->tally.frees += counts.frees;
}

void pool_settle_tallies(yard_pool *pool) {
    QUEUES_EACH(index, pool->lanes_in_use) {
        lane_settle_tally(pool, pool->lanes[index]);
    }
}

static block *merge_with_next(yard_pool *pool, block *item) {
    block *next = block_of_range(item->range.after);
    item->work = stamp_join(pool->timeline, item->work, next->work);
    range_absorb_next(&item->range);
    if (item->range.after == nullptr) {
        item->slab->last = &item->range;
    }
    records_give(&pool->memory->blocks, next);
    return item;
}

block *lane_insert(yard_pool *pool, size_t index, block *item) {
    while (range_is_open(pool, item->range.before, index)) {
        bins_remove(item->range.before);
        item = merge_with_next(pool, block_of_range(item->range.before));
    }
    while (range_is_open(pool, item->range.after, index)) {
        bins_remove(item->range.after);
        merge_with_next(pool, item);
    }
    item->work = stamp_remainder(pool->timeline, item->work);
    lane *home = pool->lanes[item->work.queues == 0 ? SETTLED_LANE : index];
    bins_add(&home->free[item->slab->zone], &item->range);
    return item;
}

void block_release(yard_pool *pool, block *item, stamp work) {
    backlog_add(&pool->freed, work);
    if (item->slab->indexed) {
        index_remove(&pool->memory->allocations, item->range.start, item->range.size, &item->region);
    }
    if (zone_is_paged(pool, item->slab->zone)) {
        pages_detach(&pool->pages, item->range.start, item->backed, work);
    }
    pool->taken -= item->backed;
    pool->taken_blocks--;
    item->work = work;
    lane *home = pool->lanes[item->lane];
    if ((work.queues & ~home->bit) == 0) {
        lane_insert(pool, item->lane, item);
    } else {
        item->next = pool->quarantine;
        pool->quarantine = item;
        // Its work may have completed, and the last sweep have come, since the stamp was taken.
        if (stamp_is_settled(pool->timeline, work)) {
            pool->quarantine_swept_at = NEVER_SWEPT;
        }
    }
}

static void empty_cache(yard_pool *pool, lane *from) {
    block *cached[SIZE_CLASSES];
    latch_acquire(&from->guard);
    size_t classes = from->cached_bytes == 0 ? 0 : SIZE_CLASSES;
    memcpy(cached, from->cached, classes * sizeof(block *));
    memset(from->cached, 0, classes * sizeof(block *));
    from->cached_bytes = 0;
    latch_release(&from->guard);

    for (size_t i = 0; i < classes; i++) {
        for (block *item = cached[i], *next; item != nullptr; item = next) {
            next = item->next;
            block_release(pool, item, (stamp){item->freed_at == 0 ? 0 : from->bit, item->freed_at});
        }
    }
}

size_t pool_empty_caches(yard_pool *pool) {
    size_t before = pool->taken_blocks;
    QUEUES_EACH(index, pool->lanes_in_use) {
        empty_cache(pool, pool->lanes[index]);
    }
    return before - pool->taken_blocks;
}

/// Moves a block that the claim covers. What is pending is now behind a wait in the claimant's queue.
static void hand_over(yard_pool *pool, size_t index, const claim *user, block *item) {
    bool settled = stamp_is_settled(pool->timeline, item->work);
    item->work = settled ? (stamp){} : stamp_free(pool->timeline, user->own_bit);
    backlog_add(&pool->freed, item->work);
    lane_insert(pool, index, item);
}

/// Whether a sweep could find anything that the last one did not.
static bool sweep_is_due(const yard_pool *pool, uint64_t *swept_at, const claim *user) {
    uint64_t progress = pool->timeline->progress;
    bool due = *swept_at != progress || user->followed != nullptr;
    *swept_at = progress;
    return due;
}

static void sweep_quarantine(yard_pool *pool, size_t index, const claim *user) {
    for (block **link = &pool->quarantine; *link != nullptr;) {
        block *item = *link;
        if (claim_covers(user, item->work)) {
            *link = item->next;
            hand_over(pool, index, user, item);
        } else {
            link = &item->next;
        }
    }
}

static void sweep_bins(yard_pool *pool, bins *from, size_t index, const claim *user) {
    for (range *item = bins_first(from, 0), *next; item != nullptr; item = next) {
        next = bins_next(item);
        if (claim_covers(user, block_of_range(item)->work)) {
            bins_remove(item);
            hand_over(pool, index, user, block_of_range(item));
        }
    }
}

void pool_reclaim(yard_pool *pool, size_t index, const claim *user) {
    backlog_poll(&pool->freed);
    pool->unpolled = 0;
    if (sweep_is_due(pool, &pool->quarantine_swept_at, user)) {
        sweep_quarantine(pool, index, user);
    }
    QUEUES_EACH(other, pool->lanes_in_use) {
        lane *from = pool->lanes[other];
        if (other != index && other != SETTLED_LANE && sweep_is_due(pool, &from->swept_at, user)) {
            for (zone which = 0; which < ZONES; which++) {
                sweep_bins(pool, &from->free[which], index, user);
            }
        }
    }
}
