// The lock, the condition that waits on it, and a latch for the hottest paths.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

#include "base/os.h"

typedef pthread_mutex_t lock;
typedef pthread_cond_t condition;

#define LOCK_INITIALIZER PTHREAD_MUTEX_INITIALIZER

static inline void lock_init(lock *guard) {
    pthread_mutex_init(guard, nullptr);
}

static inline void lock_destroy(lock *guard) {
    pthread_mutex_destroy(guard);
}

static inline void lock_acquire(lock *guard) {
    pthread_mutex_lock(guard);
}

static inline bool lock_try(lock *guard) {
    return pthread_mutex_trylock(guard) == 0;
}

static inline void lock_release(lock *guard) {
    pthread_mutex_unlock(guard);
}

static inline void condition_init(condition *change) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(change, &attributes);
    pthread_condattr_destroy(&attributes);
}

static inline void condition_destroy(condition *change) {
    pthread_cond_destroy(change);
}

static inline void condition_wait(condition *change, lock *guard) {
    pthread_cond_wait(change, guard);
}

/// False once os_nanoseconds() has reached `deadline`.
static inline bool condition_wait_until(condition *change, lock *guard, uint64_t deadline) {
    struct timespec when = {(time_t)(deadline / 1000000000), (long)(deadline % 1000000000)};
    return pthread_cond_timedwait(change, guard, &when) == 0;
}

static inline void condition_wake_one(condition *change) {
    pthread_cond_signal(change);
}

static inline void condition_wake_all(condition *change) {
    pthread_cond_broadcast(change);
}

/// Guards a few instructions with one atomic operation, where a lock takes two and two calls. Zero is free.
typedef atomic_bool latch;

static inline void latch_acquire(latch *guard) {
    constexpr unsigned SPINS = 1000;
    constexpr unsigned YIELDS = 100;
    for (unsigned tries = 0; atomic_exchange_explicit(guard, true, memory_order_acquire);) {
        while (atomic_load_explicit(guard, memory_order_relaxed)) {
            // Only sleeping lets a holder of lower priority run.
            if (++tries > SPINS + YIELDS) {
                nanosleep(&(struct timespec){0, 1000}, nullptr);
            } else if (tries > SPINS) {
                sched_yield();
            }
        }
    }
}

static inline void latch_release(latch *guard) {
    atomic_store_explicit(guard, false, memory_order_release);
}
