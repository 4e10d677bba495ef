// Integer arithmetic for the planner. No decision rests on floating point, so plans match on every machine.
#pragma once

#include "base/checked.h"

constexpr int LOG_FRACTION_BITS = 20;
constexpr int LOG_ONE = 1 << LOG_FRACTION_BITS;

/// Every offset and size in a problem is below this, so the sum of two cannot wrap.
constexpr uint64_t ADDRESS_LIMIT = (uint64_t)1 << 63;

static inline uint64_t greatest_common_divisor(uint64_t a, uint64_t b) {
    while (b != 0) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static inline uint64_t remainder_of(uint64_t value, uint64_t divisor) {
    return is_power_of_two(divisor) ? value & (divisor - 1) : value % divisor;
}

/// `multiple` need not be a power of two.
static inline uint64_t round_up(uint64_t value, uint64_t multiple) {
    uint64_t rest = remainder_of(value, multiple);
    return rest == 0 ? value : value + (multiple - rest);
}

static inline uint64_t subtract_or_zero(uint64_t a, uint64_t b) {
    return a > b ? a - b : 0;
}

/// About value * part / whole, for a part that is at most the whole.
static inline uint64_t scale_down(uint64_t value, uint64_t part, uint64_t whole) {
    unsigned shift = (unsigned)subtract_or_zero(floor_log2(whole | 1), 30);
    part >>= shift;
    whole = MAX(whole >> shift, 1);
    return value / whole * part + value % whole * part / whole;
}

/// log2(value) in units of 1 / LOG_ONE, linear between powers of two. 0 counts as 1.
static inline int32_t fixed_log2(uint64_t value) {
    unsigned whole = floor_log2(value | 1);
    uint64_t fraction = (value << (63 - whole) << 1) >> (64 - LOG_FRACTION_BITS);
    return (int32_t)((whole << LOG_FRACTION_BITS) + fraction);
}

/// A number below `bound` from a linear congruential generator, whose high bits are good.
static inline uint32_t draw_below(uint64_t *state, uint32_t bound) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(((*state >> 32) * bound) >> 32);
}
