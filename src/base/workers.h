// The thread pool. It allocates nothing, starts its threads on first use, and sleeps when idle.
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "base/list.h"
#include "base/lock.h"

enum {
    WORKERS_MAX = 256
};

typedef void (*job_function)(void *context, size_t index);

/// One call of a function for each index below `count`. The caller owns it.
typedef struct job {
    job_function run;
    void *context;
    size_t count, claimed;
    atomic_size_t finished;
    list link;
} job;

typedef struct workers {
    lock guard;
    condition work_arrived, job_finished;
    list jobs;               ///< Those with unclaimed indices, oldest first.
    atomic_size_t unclaimed; ///< Over all jobs. Spinning threads read it without the lock.
    unsigned limit, started, sleeping;
    bool stopping;
    pthread_t threads[WORKERS_MAX];
} workers;

/// `threads` counts the caller, so 1 means that no thread is ever started.
void workers_init(workers *pool, unsigned threads);
void workers_destroy(workers *pool);

/// Offers `task` to the threads and returns. It must be passed to workers_finish().
void workers_start(workers *pool, job *task, size_t count, job_function run, void *context);

/// Runs what is left of `task` on this thread, and waits for the rest. This works with no threads at all.
void workers_finish(workers *pool, job *task);

static inline bool job_is_finished(const job *task) {
    return task->finished == task->count;
}

/// Starts a job and finishes it.
void workers_run(workers *pool, size_t count, job_function run, void *context);
