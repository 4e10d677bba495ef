// Atomic accesses that order nothing, for values that a lock or a generation already orders.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define RELAXED(object) atomic_load_explicit(&(object), memory_order_relaxed)
#define SET_RELAXED(object, value) atomic_store_explicit(&(object), (value), memory_order_relaxed)

/// Raises `*value` to at least `floor`.
static inline void atomic_raise(_Atomic uint64_t *value, uint64_t floor) {
    uint64_t seen = *value;
    while (seen < floor && !atomic_compare_exchange_weak(value, &seen, floor)) {
    }
}
