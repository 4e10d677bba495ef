// Arithmetic on sizes and offsets.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> // MIN and MAX

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/// Each stores the result in `*out` and is true if it fits the type of `*out`.
#define CHECKED_ADD(a, b, out) (!__builtin_add_overflow(a, b, out))
#define CHECKED_MULTIPLY(a, b, out) (!__builtin_mul_overflow(a, b, out))

static inline bool is_power_of_two(uint64_t value) {
    return value != 0 && (value & (value - 1)) == 0;
}

/// `value` must not be 0.
static inline unsigned floor_log2(uint64_t value) {
    return 63 - (unsigned)__builtin_clzll(value);
}

/// `alignment` is a power of two, and the caller knows that the result fits.
static inline size_t align_up(size_t value, size_t alignment) {
    return (value + alignment - 1) & ~(alignment - 1);
}

static inline size_t divide_up(size_t value, size_t divisor) {
    return value / divisor + (value % divisor != 0);
}

/// Whether `size` bytes at `offset` lie within `capacity` bytes.
static inline bool range_fits(uint64_t offset, uint64_t size, uint64_t capacity) {
    return offset <= capacity && size <= capacity - offset;
}
