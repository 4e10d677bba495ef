// What a pool does, step by step, before it says that it is out of memory.
#include <stdio.h>

#include "base/status.h"
#include "memory/pool.h"

/// Waiting for another queue makes the two run in turn, so a pool would rather grow: up to this much beyond
/// twice the most that was ever live.
constexpr size_t PATIENCE = 64 * MIB;

constexpr int WAITS_BEFORE_GIVING_UP = 8; ///< Other threads may free, and take, while we wait.

void pool_shrink(yard_pool *pool, size_t keep) {
    claim nobody = {.freed = &pool->freed};
    pool_empty_caches(pool);
    pool_reclaim(pool, SETTLED_LANE, &nobody);
    pool_release_idle(pool, keep);
}

static size_t ceiling_for(const yard_pool *pool, const request *wanted, bool patient) {
    size_t limit = pool_limit(pool);
    if (patient) {
        uint64_t peak = (uint64_t)MAX(pool->tally.peak_live, pool->tally.live + (int64_t)wanted->backed);
        return (size_t)MIN(limit, 2 * peak + PATIENCE);
    }
    // Rounding must not keep an empty pool from giving its whole limit.
    if (pool->taken_blocks == 0) {
        size_t rounded = zone_is_paged(pool, wanted->zone) ? align_up(wanted->backed, page_size(&pool->pages))
                                                           : wanted->backed + wanted->alignment;
        return MAX(limit, rounded);
    }
    return limit;
}

/// The state of the pool after a failed attempt.
typedef struct shortage {
    backlog freed;
    backlog followed; ///< For the request's claim to point to.
    obstacle obstacle;
    char cause[512];
    uint64_t live;
    yard_pressure_function on_pressure;
    void *context;
} shortage;

static yard_status try_once(yard_pool *pool, request *wanted, attempt_function attempt, bool patient,
                            shortage *after) {
    lock_acquire(&pool->guard);
    pool->holdings.obstacle = OBSTACLE_MEMORY;
    wanted->claim.ceiling = ceiling_for(pool, wanted, patient);
    yard_status status = attempt(pool, wanted);
    if (status == YARD_OK) {
        pool->holdings.peak_held = MAX(pool->holdings.peak_held, pool->holdings.held);
    } else {
        wanted->pressed = true;
        snprintf(after->cause, sizeof after->cause, "%s", yard_error_message());
        pool_settle_tallies(pool);
        after->freed = pool->freed;
        after->obstacle = pool->holdings.obstacle;
        after->live = (uint64_t)pool->tally.live;
        after->on_pressure = pool->on_pressure;
        after->context = pool->pressure_context;
    }
    lock_release(&pool->guard);
    return status;
}

/// Has the queue wait for the work of other queues, which frees their memory without stalling the host.
static void follow_others(request *wanted, shortage *state) {
    uint64_t own_bit = wanted->claim.own_bit;
    if (own_bit != 0 && (backlog_pending(&state->freed) & ~own_bit) != 0 &&
        !queue_is_capturing(wanted->queue) && backlog_precede(&state->freed, wanted->queue) == YARD_OK) {
        state->followed = state->freed;
        wanted->claim.followed = &state->followed;
    }
}

static void shrink_for_retry(yard_pool *pool) {
    lock_acquire(&pool->guard);
    pool_shrink(pool, pool->stable || pool->lends ? SIZE_MAX : 0);
    lock_release(&pool->guard);
}

/// Returns the work that keeps the rest of their freed memory.
static backlog shrink_other_pools(yard_pool *pool) {
    backlog rest = {.line = pool->timeline};
    lock_acquire(&pool->memory->guard);
    LIST_EACH(link, &pool->memory->pools) {
        yard_pool *other = CONTAINER_OF(link, yard_pool, in_memory);
        // A pool that is locked may be the one whose custom allocator has called us.
        if (other != pool && other->device == pool->device && !other->stable && lock_try(&other->guard)) {
            pool_shrink(other, 0);
            backlog_merge(&rest, &other->freed);
            lock_release(&other->guard);
        }
    }
    lock_release(&pool->memory->guard);
    return rest;
}

/// A slab needs neither a whole page nor the pool's addresses. Returns whether that is a change.
static bool turn_to_slabs(const yard_pool *pool, request *wanted) {
    bool turns = pool->lends && !wanted->resizable && wanted->zone != ZONE_OVERFLOW;
    wanted->zone = turns ? ZONE_OVERFLOW : wanted->zone;
    return turns;
}

static yard_status try_everything(yard_pool *pool, request *wanted, attempt_function attempt,
                                  shortage *state) {
    // A copy must not come to depend on another queue for its staging memory, of which each needs little.
    bool patient = wanted->claim.own_bit != 0 && pool->kind == YARD_MEMORY_DEVICE;
    yard_status status = try_once(pool, wanted, attempt, patient, state);
    if (status == YARD_OUT_OF_MEMORY && state->obstacle == OBSTACLE_ADDRESSES &&
        turn_to_slabs(pool, wanted)) {
        status = try_once(pool, wanted, attempt, patient, state);
    }
    if (status != YARD_OUT_OF_MEMORY) {
        return status;
    }
    follow_others(wanted, state);
    status = try_once(pool, wanted, attempt, false, state);
    for (int waits = 0; status == YARD_OUT_OF_MEMORY && waits < WAITS_BEFORE_GIVING_UP; waits++) {
        if (waits > 0 && backlog_pending(&state->freed) == 0) {
            break;
        }
        backlog_wait(&state->freed);
        shrink_for_retry(pool);
        status = try_once(pool, wanted, attempt, false, state);
    }
    if (status == YARD_OUT_OF_MEMORY && state->obstacle != OBSTACLE_LIMIT) {
        backlog others = shrink_other_pools(pool);
        backlog_wait(&others);
        shrink_other_pools(pool);
        status = try_once(pool, wanted, attempt, false, state);
    }
    if (status == YARD_OUT_OF_MEMORY && state->obstacle != OBSTACLE_LIMIT && turn_to_slabs(pool, wanted)) {
        status = try_once(pool, wanted, attempt, false, state);
    }
    return status;
}

static yard_status explain(const yard_pool *pool, const request *wanted, const shortage *state) {
    const char *id = pool->device->info.id;
    if (state->obstacle != OBSTACLE_LIMIT) {
        return yard_fail(
            YARD_OUT_OF_MEMORY, "%s: cannot allocate %s: %s is in use, and no more can be had (%s)", id,
            yard_size_text_of(wanted->size).text, yard_size_text_of(state->live).text, state->cause);
    }
    return yard_fail(YARD_OUT_OF_MEMORY, "%s: cannot allocate %s: %s is in use and the limit is %s", id,
                     yard_size_text_of(wanted->size).text, yard_size_text_of(state->live).text,
                     yard_size_text_of(pool_limit(pool)).text);
}

yard_status pool_insist(yard_pool *pool, request *wanted, attempt_function attempt) {
    shortage state;
    yard_status status;
    zone preferred = wanted->zone;
    do {
        wanted->zone = preferred;
        status = try_everything(pool, wanted, attempt, &state);
    } while (status == YARD_OUT_OF_MEMORY && state.on_pressure != nullptr &&
             state.on_pressure(state.context, wanted->size));
    wanted->claim.followed = nullptr;
    return status == YARD_OUT_OF_MEMORY ? explain(pool, wanted, &state) : status;
}
