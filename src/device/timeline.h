// Knowing when the work that used some memory is complete, without an event for each free.
//
// The runtime has one logical clock, and each queue has one bit. A stamp names some queues and a time, and
// stands for the work that they had been given by then, by us or by anyone else. Taking a stamp only reads
// the clock. The clock ticks just before a queue is waited for or an event is recorded, so when that
// completes, it settles every earlier stamp of the queue.
#pragma once

#include "base/atomic.h"
#include "base/checked.h"
#include "base/list.h"
#include "base/lock.h"
#include "memyard/queue.h"

constexpr int QUEUE_BITS = 64;
/// Queues beyond the 63rd share the last bit, and so cannot tell their own work from each other's.
constexpr int SHARED_QUEUE_INDEX = QUEUE_BITS - 1;

constexpr uint64_t ALL_QUEUES = UINT64_MAX;

/// Loops over the indexes of the bits in `queues`.
#define QUEUES_EACH(index, queues)                                                                           \
    for (uint64_t rest = (queues), (index) = 0;                                                              \
         rest != 0 && ((index) = (uint64_t)__builtin_ctzll(rest), true); rest &= rest - 1)

typedef struct stamp {
    uint64_t queues; ///< If 0, the stamp stands for no work.
    uint64_t time;
} stamp;

typedef struct timeline {
    _Atomic uint64_t now;
    _Atomic uint64_t busy;     ///< The queues that may have pending work.
    _Atomic uint64_t unmarked; ///< Those that may be named by a free's stamp since timeline_mark().
    _Atomic uint64_t failed;   ///< Those whose work has ever failed.
    _Atomic uint64_t progress; ///< Changes whenever a stamp may have become settled.
    _Atomic uint64_t settled[QUEUE_BITS];
    lock guard;
    condition visit_ended;
    list queues;
    uint64_t taken;
    size_t sharing; ///< How many queues have the shared bit.
} timeline;

void timeline_init(timeline *line);
void timeline_destroy(timeline *line);

/// Gives the queue its bit.
void timeline_join(timeline *line, yard_queue *queue);

/// Takes the bit back from an idle queue, once no other thread is looking at the queue.
void timeline_leave(timeline *line, yard_queue *queue);

/// The work that `queues` have been given so far.
static inline stamp stamp_now(const timeline *line, uint64_t queues) {
    uint64_t time = line->now; // First, so that a queue that goes idle meanwhile settles this time too.
    return (stamp){queues & line->busy, time};
}

/// The same, for memory that is being freed.
static inline stamp stamp_free(timeline *line, uint64_t queues) {
    stamp work = stamp_now(line, queues);
    if ((work.queues & ~RELAXED(line->unmarked)) != 0) {
        line->unmarked |= work.queues;
    }
    return work;
}

/// Records an event that settles the queue's stamps so far, whatever the queue is given next.
yard_status timeline_mark(yard_queue *queue);

/// The part of `work` that is not yet known to be complete. This asks no driver.
static inline stamp stamp_remainder(const timeline *line, stamp work) {
    work.queues &= work.queues == 0 ? 0 : line->busy;
    QUEUES_EACH(index, work.queues) {
        if (line->settled[index] >= work.time) {
            work.queues &= ~((uint64_t)1 << index);
        }
    }
    return work;
}

static inline bool stamp_is_settled(const timeline *line, stamp work) {
    return stamp_remainder(line, work).queues == 0;
}

/// A stamp that stands for at least the work of both.
static inline stamp stamp_join(const timeline *line, stamp first, stamp second) {
    first = stamp_remainder(line, first);
    second = stamp_remainder(line, second);
    if (first.queues == 0 || second.queues == 0) {
        return first.queues == 0 ? second : first;
    }
    return (stamp){first.queues | second.queues, first.time > second.time ? first.time : second.time};
}

/// Blocks until the work is complete. Only a queue that is capturing a graph can make this return false.
bool stamp_wait(timeline *line, stamp work);

/// Blocks until the work that `queues` have been given so far is complete, or fails as stamp_wait() does.
yard_status timeline_finish(timeline *line, uint64_t queues);

/// The work of many stamps, with a time for each queue. Their join would stand for more: all that one queue
/// was given until the latest stamp of any other.
typedef struct backlog {
    timeline *line;
    uint64_t queues; ///< The others' work is complete.
    uint64_t times[QUEUE_BITS];
} backlog;

static inline void backlog_add(backlog *all, stamp work) {
    all->queues |= work.queues;
    QUEUES_EACH(index, work.queues) {
        all->times[index] = MAX(all->times[index], work.time);
    }
}

/// The queues that are not known to be done with `work`, which is a join of stamps that are in the backlog.
static inline uint64_t backlog_holders(const backlog *all, stamp work) {
    uint64_t holders = work.queues == 0 ? 0 : work.queues & all->line->busy;
    QUEUES_EACH(index, holders) {
        if (all->line->settled[index] >= MIN(work.time, all->times[index])) {
            holders &= ~((uint64_t)1 << index);
        }
    }
    return holders;
}

/// The queues that are not known to be done with all of it.
static inline uint64_t backlog_pending(const backlog *all) {
    return backlog_holders(all, (stamp){all->queues, UINT64_MAX});
}

void backlog_merge(backlog *all, const backlog *more);

/// Asks the drivers, without blocking, how much of the work is complete. For the rest, it records the events
/// that will let a later call tell.
void backlog_poll(backlog *all);

/// As stamp_wait().
bool backlog_wait(const backlog *all);

/// Makes the later work of `follower` come after the backlog, without blocking.
yard_status backlog_precede(const backlog *all, yard_queue *follower);
