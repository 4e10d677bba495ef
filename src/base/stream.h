// Copies whose results do not stay in the core's own caches.
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/checked.h"
#include "base/os.h"

/// Where a copy leaves its bytes.
typedef enum destination {
    TO_OWN_CACHE,
    TO_SHARED_CACHE,
    TO_MEMORY, ///< This halves the traffic of a large copy.
} destination;

static inline bool can_demote() {
#ifdef __x86_64__
    return __builtin_cpu_supports("cldemote");
#else
    return false;
#endif
}

/// Copies, and pushes each line out to the shared cache if can_demote().
static inline void demote_copy(char *to, const char *from, size_t size) {
    constexpr size_t STEP = 4096; // Stays in the first cache. A whole share at a time was a tenth slower.
    for (size_t done = 0; done < size; done += STEP) {
        size_t run = MIN(STEP, size - done);
        memcpy(to + done, from + done, run);
#ifdef __x86_64__
        for (size_t line = done; line < done + run; line += CACHE_LINE) {
            __asm__ volatile("cldemote %0" : : "m"(to[line]));
        }
#endif
    }
}

// A memory checker would not see the stores.
#if defined(__SSE2__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#include <emmintrin.h>

/// Copies at least a cache line. Call stream_finish() before anyone else is told.
static inline void stream_copy(char *to, const char *from, size_t size) {
    constexpr size_t LOOK_AHEAD = 4096;
    size_t done = -(uintptr_t)to % CACHE_LINE;
    memcpy(to, from, done);
    for (; done + CACHE_LINE <= size; done += CACHE_LINE) {
        _mm_prefetch(from + done + LOOK_AHEAD, _MM_HINT_T1);
        for (size_t i = done; i < done + CACHE_LINE; i += sizeof(__m128i)) {
            _mm_stream_si128((void *)(to + i), _mm_loadu_si128((const void *)(from + i)));
        }
    }
    memcpy(to + done, from + done, size - done);
}

static inline void stream_finish() {
    _mm_sfence();
}

#else

static inline void stream_copy(char *to, const char *from, size_t size) {
    memcpy(to, from, size);
}

static inline void stream_finish() {}

#endif
