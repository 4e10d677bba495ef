// Spans that grow and shrink at a fixed address.
#include "base/status.h"
#include "memory/pool.h"

/// The block starts on a page's edge, so it touches the slots below this offset.
static size_t backed_end(const yard_pool *pool, size_t size) {
    return align_up(size, page_size(&pool->pages));
}

static void set_size(yard_pool *pool, block *item, size_t size) {
    pool_settle_tallies(pool);
    tally_change(&pool->tally, (int64_t)size - (int64_t)item->backed);
    pool->taken += size - item->backed;
    item->backed = size;
}

static yard_status grow(yard_pool *pool, request *wanted) {
    block *item = wanted->block;
    size_t from = backed_end(pool, item->backed);
    size_t added = backed_end(pool, wanted->size) - from;
    uintptr_t start = item->range.start + from;
    if (pages_quote(&pool->pages, start, added, &wanted->claim) != 0) {
        pool_empty_caches(pool);
        pool_reclaim(pool, wanted->lane, &wanted->claim);
    }
    if (pages_quote(&pool->pages, start, added, &wanted->claim) == QUOTE_REFUSED) {
        return fail_at_limit(&pool->holdings);
    }
    YARD_TRY(pages_attach(&pool->pages, start, added, &wanted->claim));
    set_size(pool, item, wanted->size);
    return YARD_OK;
}

static yard_status grow_for(yard_queue *queue, block *item, size_t size) {
    yard_pool *pool = item->pool;
    request wanted = {.lane = SETTLED_LANE,
                      .size = size,
                      .resizable = true,
                      .claim = {.freed = &pool->freed},
                      .block = item};
    wanted.backed = size - item->backed;
    if (queue != nullptr && queue->index == item->lane) {
        wanted.queue = queue;
        wanted.lane = item->lane;
        wanted.claim.own_bit = queue->own_bit;
    }
    // These addresses were last used before the block was allocated, or before it shrank.
    if (!stamp_wait(pool->timeline, (stamp){item->work.queues & ~wanted.claim.own_bit, item->work.time})) {
        return yard_fail(YARD_INVALID_ARGUMENT,
                         "the addresses are in use by a queue that is capturing a graph");
    }
    return pool_insist(pool, &wanted, grow);
}

static void shrink(const yard_queue *queue, block *item, size_t size) {
    yard_pool *pool = item->pool;
    stamp work = stamp_free(pool->timeline, queue == nullptr ? ALL_QUEUES : queue->bit | item->region.users);
    lock_acquire(&pool->guard);
    backlog_add(&pool->freed, work);
    size_t from = backed_end(pool, size);
    pages_detach(&pool->pages, item->range.start + from, backed_end(pool, item->backed) - from, work);
    item->work = stamp_join(pool->timeline, item->work, work);
    set_size(pool, item, size);
    lock_release(&pool->guard);
}

yard_status yard_span_resize(yard_queue *queue, yard_span *span, size_t size) {
    REQUIRE(span);
    YARD_TRY(span_check(span, queue == nullptr ? nullptr : queue->device->runtime));
    yard_region *region = span->region;
    YARD_TRY(runtime_check(region->device->runtime));
    if (region->role != REGION_POOLED || block_of_region(region)->max_size == 0 || span->offset != 0) {
        return yard_fail(YARD_INVALID_ARGUMENT,
                         "only a whole allocation that was given a max_size is resizable");
    }
    block *item = block_of_region(region);
    if (size > item->max_size) {
        return yard_fail(YARD_OUT_OF_RANGE, "cannot resize to %zu bytes: the max_size is %zu", size,
                         item->max_size);
    }
    if (size > item->backed) {
        YARD_TRY(grow_for(queue, item, size));
    } else {
        shrink(queue, item, size);
    }
    if (queue != nullptr) {
        mark_user(&region->users, queue);
    }
    if (item->observed) {
        observe_resize(item->pool, item, size);
    }
    region->size = size;
    *span = region_span(region);
    return YARD_OK;
}
