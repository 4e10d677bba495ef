// The thread pool.
#include "base/workers.h"

#include "base/checked.h"
#include "base/os.h"
#include "base/spin.h"

/// Waking a thread takes tens of microseconds, which is as long as it takes to copy a piece.
constexpr uint64_t SPIN_NANOSECONDS = 200000;

void workers_init(workers *pool, unsigned threads) {
    *pool = (workers){.limit = MIN(MAX(threads, 1) - 1, WORKERS_MAX)};
    lock_init(&pool->guard);
    condition_init(&pool->job_finished);
}

// One system call wakes them all. When threads woke each other in turn, a download of 1 MiB took 2.5 times
// as long.
void workers_rouse(workers *pool, size_t count) {
    if (pool->sleeping > 0) {
        pool->bell++;
        os_wake(&pool->bell, (int)MIN(count, WORKERS_MAX));
    }
}

void workers_destroy(workers *pool) {
    pool->stopping = true;
    workers_rouse(pool, WORKERS_MAX);
    for (unsigned i = 0; i < pool->started; i++) {
        pthread_join(pool->threads[i], nullptr);
    }
    condition_destroy(&pool->job_finished);
    lock_destroy(&pool->guard);
}

/// Runs one index of the job on offer, if one is left.
static bool run_one(workers *pool, offer *from) {
    ptrdiff_t left = atomic_load_explicit(&from->unclaimed, memory_order_relaxed) > 0 ? from->unclaimed-- : 0;
    if (left <= 0) {
        return false;
    }
    job *task = from->task;
    size_t count = task->count;
    task->run(task->context, count - (size_t)left);
    if (++task->finished == count && pool->waiting > 0) { // The owner may now reuse the job.
        lock_acquire(&pool->guard);
        condition_wake_all(&pool->job_finished);
        lock_release(&pool->guard);
    }
    return true;
}

static void await_offer(workers *pool, uint64_t next) {
    if (spin_until(&pool->offered, next + 1, SPIN_NANOSECONDS)) {
        return;
    }
    // In this order, whoever makes an offer after our look at them sees a sleeper, and moves the bell.
    uint32_t bell = pool->bell;
    pool->sleeping++;
    if (pool->offered == next && !pool->stopping) {
        os_sleep_while(&pool->bell, bell);
    }
    pool->sleeping--;
}

static void *serve(void *context) {
    workers *pool = context;
    for (uint64_t next = 0; !pool->stopping;) {
        uint64_t offered = pool->offered;
        if (offered - next > WORKERS_OFFERS) {
            next = offered - WORKERS_OFFERS;
        }
        if (next == offered) {
            await_offer(pool, next);
        } else if (!run_one(pool, &pool->offers[next % WORKERS_OFFERS])) {
            next++;
        }
    }
    return nullptr;
}

/// If every offer is in use, the job is left to its owner.
static void make_offer(workers *pool, job *task) {
    uint64_t first = pool->offered;
    for (uint64_t place = first; place != first + WORKERS_OFFERS && task->offer == nullptr; place++) {
        offer *candidate = &pool->offers[place % WORKERS_OFFERS];
        if (candidate->task == nullptr) {
            task->offer = candidate;
            candidate->task = task;
            candidate->unclaimed = (ptrdiff_t)task->count;
            pool->offered = place + 1;
        }
    }
}

void workers_start(workers *pool, job *task, size_t count, job_function run, void *context) {
    *task = (job){.run = run, .context = context, .count = count};
    if (count == 0 || pool->limit == 0) {
        return;
    }
    lock_acquire(&pool->guard);
    make_offer(pool, task);
    // If a thread cannot start, the job still gets done: workers_finish() does the rest.
    while (pool->started < MIN(pool->limit, count) &&
           os_thread_start(&pool->threads[pool->started], serve, pool)) {
        pool->started++;
    }
    lock_release(&pool->guard);
    workers_rouse(pool, count);
}

static void await_finish(workers *pool, const job *task) {
    // The spinning goes on for as long as the others make progress.
    uint64_t seen = task->finished;
    while (seen != task->count && spin_until(&task->finished, seen + 1, SPIN_NANOSECONDS)) {
        seen = task->finished;
    }
    if (job_is_finished(task)) {
        return;
    }
    lock_acquire(&pool->guard);
    pool->waiting++;
    while (!job_is_finished(task)) {
        condition_wait(&pool->job_finished, &pool->guard);
    }
    pool->waiting--;
    lock_release(&pool->guard);
}

void workers_finish(workers *pool, job *task) {
    if (task->offer == nullptr) {
        for (; task->finished < task->count; task->finished++) {
            task->run(task->context, (size_t)task->finished);
        }
        return;
    }
    while (run_one(pool, task->offer)) {
    }
    await_finish(pool, task);
    task->offer->task = nullptr;
    task->offer = nullptr;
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
