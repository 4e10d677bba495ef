// Sets of address ranges that are no allocations, yet have spans: global variables and registered memory.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "memyard/span.h"
#include "results.h"

/// Its ranges do not overlap.
typedef struct range_set {
    pthread_mutex_t lock;
    void *tree;
    atomic_size_t count;
} range_set;

#define RANGE_SET_INITIALIZER {.lock = PTHREAD_MUTEX_INITIALIZER}

/// Adds `span`, or counts another use of the range that holds all of it. Any other overlap is refused.
///
/// If `pin_for` is not null, a new range is host memory, which is pinned for that device while it is in the
/// set.
ol_result_t range_set_add(range_set *set, yard_span span, yard_device *pin_for);

/// Ends one use of the range that holds `pointer`.
ol_result_t range_set_remove(range_set *set, const void *pointer);

/// Removes every range.
void range_set_clear(range_set *set);

/// If a range with a region holds `pointer`, gives its part from there on. Else `out` is left alone.
bool range_set_find(range_set *set, const void *pointer, yard_span *out);

/// Takes no lock, so that programs without such ranges do not pay for them.
static inline bool range_set_is_empty(range_set *set) {
    return atomic_load_explicit(&set->count, memory_order_relaxed) == 0;
}
