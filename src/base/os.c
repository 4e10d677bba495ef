// What we ask of the operating system: the time, processors, threads and pages.
#include "base/os.h"

#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

uint64_t os_nanoseconds() {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/// Reads the first two numbers of a file. What is missing, or is a word such as "max", reads as 0.
static void read_numbers(const char *path, long *first, long *second) {
    char line[64] = "";
    FILE *file = fopen(path, "re");
    if (file != nullptr) {
        if (fgets(line, sizeof line, file) == nullptr) {
            line[0] = '\0';
        }
        fclose(file);
    }
    char *rest;
    *first = strtol(line, &rest, 10);
    *second = strtol(rest, nullptr, 10);
}

/// The processors that the control group's quota pays for, or 0 if it has none.
static long quota_processors() {
    long quota, period, unused;
    read_numbers("/sys/fs/cgroup/cpu.max", &quota, &period);
    if (quota <= 0) {
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", &quota, &unused);
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", &period, &unused);
    }
    return quota > 0 && period > 0 ? (quota + period - 1) / period : 0;
}

unsigned os_processor_count() {
    cpu_set_t allowed;
    long count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                     : sysconf(_SC_NPROCESSORS_ONLN);
    long quota = quota_processors();
    if (quota > 0 && quota < count) {
        count = quota;
    }
    return count > 0 ? (unsigned)count : 1;
}

bool os_thread_start(pthread_t *thread, void *(*run)(void *), void *context) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        sigdelset(&blocked, faults[i]);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool started = pthread_create(thread, nullptr, run, context) == 0;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return started;
}

void os_sleep_while(_Atomic uint32_t *word, uint32_t value) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, nullptr);
}

void os_wake(_Atomic uint32_t *word, int threads) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, threads);
}

void os_prefer_huge_pages(void *block, size_t size) {
    if (block != nullptr && size >= HUGE_PAGE) {
        // Whole pages: advice for a part would split the mapping, and realloc could no longer move it.
        size_t lead = (uintptr_t)block % (size_t)getpagesize();
        madvise((char *)block - lead, size + lead, MADV_HUGEPAGE);
    }
}
