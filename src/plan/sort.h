// A stable radix sort. qsort() is several times slower, calls malloc, and orders ties as each libc likes.
#pragma once

#include "plan/scratch.h"

/// Without padding, which would be a quarter of the planner's largest arrays.
typedef struct [[gnu::packed, gnu::aligned(4)]] keyed {
    uint64_t key;
    uint32_t item;
} keyed;

/// A key that orders signed times.
static inline uint64_t key_of_time(int64_t time) {
    return (uint64_t)time ^ ((uint64_t)1 << 63);
}

/// Sorts by rising key. `spare` has room for `count` entries.
void sort_with_spare(keyed *entries, size_t count, keyed *spare);

yard_status sort_keyed(scratch *memory, keyed *entries, size_t count);
