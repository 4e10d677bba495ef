// One call of the planner: its budget, its callbacks and its threads.
//
// Work is counted in units of about a nanosecond on a fast core. The planner's clock is that count, so that
// plans are repeatable, or the real time if there is a time limit.
#pragma once

#include "base/workers.h"
#include "plan/scratch.h"

/// What all the threads of a call share.
typedef struct supervisor {
    yard_plan_options options;
    uint64_t started, budget; ///< The budget is on the planner's clock.
    pthread_t caller;
    atomic_bool halted; ///< By `cancel` or the time limit.
    bool cancelled;
    uint64_t pace; ///< The nanoseconds that the model took for each rectangle, if there is a time limit.
    yard_plan_progress progress;
    uint64_t next_callback;
    lock allocation;
    workers pool;
    unsigned threads; ///< 0 until the pool is first needed.
} supervisor;

/// What one thread works with.
typedef struct planner {
    supervisor *shared;
    scratch memory;
    uint64_t work, next_poll;
    uint64_t random;
    /// For one of several attempts at a time: it ends early once `*winner` is below its `turn`.
    const atomic_uint *winner;
    unsigned turn;
    bool is_beaten;
} planner;

/// Begins a call, with `self` for the caller's thread. Closing releases all its memory.
yard_status planner_open(planner *self, supervisor *shared, yard_plan_options options, size_t buffer_count);
void planner_close(planner *self);

/// How many threads may work, the caller's included. Call it before using the pool.
unsigned supervisor_threads(supervisor *shared);

/// For an attempt. Release it by rewinding its memory to 0.
void planner_init(planner *self, supervisor *shared, uint64_t seed);

static inline bool planner_is_timed(const planner *self) {
    return self->shared->options.time_limit > 0;
}

uint64_t planner_clock(const planner *self);

/// Looks at the time, and on the caller's thread runs the callbacks that are due.
void planner_poll(planner *self);

/// Whether planning must end now. Cheap enough for an inner loop.
static inline bool planner_halted(planner *self) {
    if (self->work >= self->next_poll) {
        planner_poll(self);
    }
    return self->is_beaten || atomic_load_explicit(&self->shared->halted, memory_order_relaxed);
}

/// Whether planning may go on, given that this part of it should end at `deadline` on the planner's clock.
static inline bool planner_has_time(planner *self, uint64_t deadline) {
    return !planner_halted(self) && planner_clock(self) < deadline;
}

/// Call it once the model of so many `rectangles` is built. Its time foretells that of the steps that cannot
/// be interrupted, so a time limit comes forward by `reserve` quarters of it, to leave room for the last
/// ones.
void planner_set_pace(planner *self, uint32_t rectangles, unsigned reserve);

/// Whether a first plan takes so few milliseconds that it is completed even if planning has halted.
static inline bool is_brief(uint32_t rectangles) {
    return rectangles <= 8192;
}

/// Whether to begin a method, which has to index so many `rectangles` before it can be interrupted.
bool planner_may_begin(planner *self, uint32_t rectangles);

/// A deadline that leaves `part` in `whole` of what remains before `deadline`.
uint64_t planner_share(const planner *self, uint64_t deadline, uint64_t part, uint64_t whole);

/// Notes the best plan so far, for the progress callback.
void planner_report(planner *self, uint64_t arena_size, uint64_t lower_bound);

/// Runs the progress callback for the last time.
void planner_finish(planner *self, const yard_plan *plan);
