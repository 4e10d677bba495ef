// Problems for the planner's tests: random ones with every constraint, and long ones.
#pragma once

#include "memyard/plan.h"

constexpr int SAMPLE_BUFFERS = 8;
constexpr int SAMPLE_TIMES = 7;
constexpr int SAMPLE_MEMORIES = 3;

/// Which constraints a sample may have.
typedef enum feature {
    WITH_ALIGNMENT = 1 << 0,
    WITH_FIXED = 1 << 1,
    WITH_GAPS = 1 << 2,
    WITH_ALIASES = 1 << 3,
    WITH_HINTS = 1 << 4,
    WITH_MEMORIES = 1 << 5,
    WITH_ARENA_LIMIT = 1 << 6,
    WITH_BINS = 1 << 7,
    ONE_ARENA_FEATURES = (1 << 5) - 1,
    ALL_FEATURES = (1 << 8) - 1,
} feature;

/// Every sample is well formed, but its constraints may contradict each other.
typedef struct sample {
    yard_problem problem;
    int64_t *lower, *upper;
    uint64_t *size, *alignment, *fixed_offset, *hint, *parent_offset, *weight;
    uint32_t *parent, *memory;
    yard_gap *gaps;
    yard_plan_memory memories[SAMPLE_MEMORIES];
} sample;

/// At most SAMPLE_BUFFERS small buffers, which live within SAMPLE_TIMES.
sample *sample_small(uint64_t seed, unsigned features);

/// Buffer i starts at about time i and lives for up to `life`. These constraints never contradict each other.
sample *sample_long(uint64_t seed, uint32_t count, uint32_t life, unsigned features);

/// A rectangle of `height` bytes cut into `count` buffers. `hint` has their places, but the problem omits it.
sample *sample_cut(uint64_t seed, uint32_t count, uint64_t height);

void sample_destroy(sample *made);
