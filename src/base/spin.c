// Waiting for another thread without sleeping.
#include "base/spin.h"

#include <sched.h>

#include "base/os.h"

/// After this, the thread that we wait for may be waiting for this very processor.
constexpr uint64_t SELFISH_NANOSECONDS = 2000;
constexpr int LOOKS_PER_CLOCK_READING = 8;

static bool look_awhile(const _Atomic uint64_t *counter, uint64_t wanted) {
    for (int look = 0; look < LOOKS_PER_CLOCK_READING; look++) {
        if (*counter >= wanted) {
            return true;
        }
#if defined(__x86_64__) || defined(__i386__)
        __builtin_ia32_pause();
#elifdef __aarch64__
        __asm__ volatile("yield");
#endif
    }
    return false;
}

bool spin_until(const _Atomic uint64_t *counter, uint64_t wanted, uint64_t nanoseconds) {
    if (*counter >= wanted) {
        return true;
    }
    for (uint64_t start = os_nanoseconds(); !look_awhile(counter, wanted);) {
        uint64_t spun = os_nanoseconds() - start;
        if (spun >= nanoseconds) {
            return false;
        }
        if (spun > SELFISH_NANOSECONDS) {
            sched_yield();
        }
    }
    return true;
}
