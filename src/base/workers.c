// The thread pool.
#include "base/workers.h"

#include "base/checked.h"
#include "base/os.h"

/// Waking a thread takes tens of microseconds, which is as long as it takes to copy a piece.
enum {
    SPIN_NANOSECONDS = 200000,
    LOCK_SPINS = 200
};

void workers_init(workers *pool, unsigned threads) {
    *pool = (workers){.limit = MIN(MAX(threads, 1) - 1, WORKERS_MAX)};
    lock_init(&pool->guard);
    condition_init(&pool->work_arrived);
    condition_init(&pool->job_finished);
    list_init(&pool->jobs);
}

void workers_destroy(workers *pool) {
    lock_acquire(&pool->guard);
    pool->stopping = true;
    condition_wake_all(&pool->work_arrived);
    lock_release(&pool->guard);
    for (unsigned i = 0; i < pool->started; i++) {
        pthread_join(pool->threads[i], NULL);
    }
    condition_destroy(&pool->job_finished);
    condition_destroy(&pool->work_arrived);
    lock_destroy(&pool->guard);
}

/// The lock is held for a few instructions, so going to sleep on it would be a loss.
static void enter(workers *pool) {
    for (int spin = 0; spin < LOCK_SPINS; spin++) {
        if (lock_try(&pool->guard)) {
            return;
        }
        os_relax();
    }
    lock_acquire(&pool->guard);
}

/// Runs the next index of `task`. The lock is held before and after, but not during.
static void run_one(workers *pool, job *task) {
    size_t index = task->claimed++;
    size_t count = task->count;
    if (task->claimed == count) {
        list_remove(&task->link);
    }
    // Each thread wakes the next, which spares the submitter a system call for every one.
    bool wake = --pool->unclaimed > 0 && pool->sleeping > 0;
    lock_release(&pool->guard);
    if (wake) {
        condition_wake_one(&pool->work_arrived);
        condition_wake_one(&pool->work_arrived);
    }
    task->run(task->context, index);
    bool last = ++task->finished == count; // The owner may now reuse the job.
    enter(pool);
    if (last) {
        condition_wake_all(&pool->job_finished);
    }
}

static void await_work(workers *pool) {
    lock_release(&pool->guard);
    uint64_t deadline = os_nanoseconds() + SPIN_NANOSECONDS;
    bool patient = true;
    while (atomic_load_explicit(&pool->unclaimed, memory_order_relaxed) == 0 && patient) {
        os_relax();
        patient = os_nanoseconds() < deadline;
    }
    enter(pool);
    if (!patient && list_is_empty(&pool->jobs) && !pool->stopping) {
        pool->sleeping++;
        condition_wait(&pool->work_arrived, &pool->guard);
        pool->sleeping--;
    }
}

static void *serve(void *context) {
    workers *pool = context;
    lock_acquire(&pool->guard);
    while (!pool->stopping) {
        if (list_is_empty(&pool->jobs)) {
            await_work(pool);
        } else {
            run_one(pool, CONTAINER_OF(pool->jobs.next, job, link));
        }
    }
    lock_release(&pool->guard);
    return NULL;
}

void workers_start(workers *pool, job *task, size_t count, job_function run, void *context) {
    *task = (job){.run = run, .context = context, .count = count};
    if (count == 0) {
        return;
    }
    enter(pool);
    list_append(&pool->jobs, &task->link);
    pool->unclaimed += count;
    // If a thread cannot start, the job still gets done: workers_finish() does the rest.
    while (pool->started < MIN(pool->limit, pool->unclaimed) &&
           os_thread_start(&pool->threads[pool->started], serve, pool)) {
        pool->started++;
    }
    bool wake = pool->sleeping > 0;
    lock_release(&pool->guard);
    if (wake) {
        condition_wake_one(&pool->work_arrived);
    }
}

void workers_finish(workers *pool, job *task) {
    if (job_is_finished(task)) {
        return;
    }
    enter(pool);
    while (task->claimed < task->count) {
        run_one(pool, task);
    }
    lock_release(&pool->guard);

    uint64_t deadline = os_nanoseconds() + SPIN_NANOSECONDS;
    while (!job_is_finished(task) && os_nanoseconds() < deadline) {
        os_relax();
    }
    if (!job_is_finished(task)) {
        lock_acquire(&pool->guard);
        while (!job_is_finished(task)) {
            condition_wait(&pool->job_finished, &pool->guard);
        }
        lock_release(&pool->guard);
    }
}

void workers_run(workers *pool, size_t count, job_function run, void *context) {
    if (count == 1) {
        run(context, 0);
        return;
    }
    job task;
    workers_start(pool, &task, count, run, context);
    workers_finish(pool, &task);
}
