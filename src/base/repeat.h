// Repeating a pattern of bytes.
#pragma once

#include <string.h>

#include "base/checked.h"

/// Fills `size` bytes, which is at least `pattern_size`. The last repetition may be cut short.
static inline void repeat_pattern(char *to, size_t size, const void *pattern, size_t pattern_size) {
    constexpr size_t CACHED_BLOCK = 8 * KIB; // What is copied again and again stays in the first-level cache.
    if (memcmp(pattern, (const char *)pattern + 1, pattern_size - 1) == 0) {
        memset(to, *(const char *)pattern, size);
        return;
    }
    memcpy(to, pattern, pattern_size);
    for (size_t done = pattern_size, block = done; done < size; done += block) {
        block = block < CACHED_BLOCK ? done : block;
        memcpy(to + done, to, MIN(block, size - done));
    }
}
