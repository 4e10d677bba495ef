// Arithmetic on sizes and offsets.
#pragma once

#include <stdckdint.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> // MIN and MAX

constexpr size_t KIB = (size_t)1 << 10;
constexpr size_t MIB = (size_t)1 << 20;

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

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
