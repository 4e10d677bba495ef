// Copying past the processor's caches.
//
// That halves the traffic of a large copy. And a GPU reads lines that sit dirty in a core's cache at less
// than half its speed: 16 MiB uploads went from 21 to 40 GB/s.
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/lock.h"

// A memory checker would not see the stores.
#if defined(__SSE2__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#include <emmintrin.h>

/// Copies at least a cache line. Call stream_finish() before anyone else is told.
static inline void stream_copy(char *to, const char *from, size_t size) {
    enum {
        PREFETCH_DISTANCE = 4096
    };
    size_t done = -(uintptr_t)to % CACHE_LINE;
    memcpy(to, from, done);
    for (; done + CACHE_LINE <= size; done += CACHE_LINE) {
        _mm_prefetch(from + done + PREFETCH_DISTANCE, _MM_HINT_T1);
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
