// What we ask of the operating system: the time, processors, threads and pages.
#pragma once

#include <pthread.h>
#include <stdint.h>

constexpr int CACHE_LINE = 64;
constexpr size_t HUGE_PAGE = 2 << 20;

/// A monotonic clock.
uint64_t os_nanoseconds();

/// How many processors this process may use, given its affinity and its control group's quota.
unsigned os_processor_count();

/// Starts a thread that leaves asynchronous signals to the application's threads.
bool os_thread_start(pthread_t *thread, void *(*run)(void *), void *context);

/// Sleeps until os_wake(), unless `*word` no longer has `value`. It may return early.
void os_sleep_while(_Atomic uint32_t *word, uint32_t value);
void os_wake(_Atomic uint32_t *word, int threads);

/// Asks for huge pages under a large block from malloc, which spares most of its page faults and TLB misses.
void os_prefer_huge_pages(void *block, size_t size);
