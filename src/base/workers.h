// The thread pool. It allocates nothing, starts its threads on first use, and sleeps when idle.
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "base/lock.h"

constexpr int WORKERS_MAX = 256;
constexpr int WORKERS_OFFERS = 64;

typedef void (*job_function)(void *context, size_t index);

/// One call of a function for each index below `count`. The caller owns it.
typedef struct job {
    job_function run;
    void *context;
    size_t count;
    struct offer *offer; ///< Null if the threads do not know of it.
    _Atomic uint64_t finished;
} job;

/// Where threads claim a job's indices. It outlives the job, so they need no lock: with one, sixteen threads
/// took turns for longer than they copied.
typedef struct offer {
    atomic_ptrdiff_t unclaimed; ///< Whoever takes one from above 0 has an index, and may look at the job.
    _Atomic(job *) task;        ///< Null while the offer is not in use.
    char rest_of_line[CACHE_LINE];
} offer;

typedef struct workers {
    offer offers[WORKERS_OFFERS]; ///< A ring, oldest first.
    _Atomic uint64_t offered;     ///< How far the ring has been filled, not wrapped.
    char rest_of_line[CACHE_LINE];
    lock guard;
    condition job_finished;
    _Atomic uint32_t bell; ///< Idle threads sleep until it moves.
    unsigned limit, started;
    atomic_uint sleeping, waiting;
    atomic_bool stopping;
    pthread_t threads[WORKERS_MAX];
} workers;

/// `threads` counts the caller, so 1 means that no thread is ever started.
void workers_init(workers *pool, unsigned threads);
void workers_destroy(workers *pool);

/// Wakes up to `count` threads. That takes a while, so it pays to do it shortly before there is a job.
void workers_rouse(workers *pool, size_t count);

/// Offers `task` to the threads and returns. It must be passed to workers_finish().
void workers_start(workers *pool, job *task, size_t count, job_function run, void *context);

/// Runs what is left of `task` on this thread, and waits for the rest. This works with no threads at all.
void workers_finish(workers *pool, job *task);

static inline bool job_is_finished(const job *task) {
    return task->finished == task->count;
}

/// Starts a job and finishes it.
void workers_run(workers *pool, size_t count, job_function run, void *context);
