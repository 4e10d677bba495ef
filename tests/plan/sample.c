// Makes problems from a seed.
#include "plan/sample.h"

#include <stdlib.h>
#include <sys/param.h>

#include "support/test.h"

static void *take(size_t count, size_t size, int byte) {
    void *array = malloc((count + 1) * size);
    assert_non_null(array);
    return memset(array, byte, (count + 1) * size);
}

static sample *sample_create(uint32_t count, unsigned features) {
    sample *made = take(1, sizeof *made, 0);
    yard_problem *problem = &made->problem;
    problem->count = count;
    problem->lower = made->lower = take(count, sizeof *made->lower, 0);
    problem->upper = made->upper = take(count, sizeof *made->upper, 0);
    problem->size = made->size = take(count, sizeof *made->size, 0);
    problem->gaps = made->gaps = take((size_t)2 * count, sizeof *made->gaps, 0);
    problem->parent_offset = made->parent_offset = take(count, sizeof *made->parent_offset, 0);
    made->alignment = take(count, sizeof *made->alignment, 0);
    made->fixed_offset = take(count, sizeof *made->fixed_offset, 0xff);
    made->hint = take(count, sizeof *made->hint, 0xff);
    made->weight = take(count, sizeof *made->weight, 0);
    made->parent = take(count, sizeof *made->parent, 0xff);
    made->memory = take(count, sizeof *made->memory, 0xff);
    problem->alignment = features & WITH_ALIGNMENT ? made->alignment : nullptr;
    problem->fixed_offset = features & WITH_FIXED ? made->fixed_offset : nullptr;
    problem->hint = features & WITH_HINTS ? made->hint : nullptr;
    problem->parent = features & WITH_ALIASES ? made->parent : nullptr;
    problem->memory = features & WITH_MEMORIES ? made->memory : nullptr;
    problem->weight = features & WITH_MEMORIES ? made->weight : nullptr;
    problem->bins = features & WITH_BINS;
    return made;
}

void sample_destroy(sample *made) {
    void *arrays[] = {made->lower,        made->upper,  made->size,          made->alignment,
                      made->fixed_offset, made->hint,   made->gaps,          made->weight,
                      made->parent,       made->memory, made->parent_offset, made};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) {
        free(arrays[i]);
    }
}

static bool one_in(uint64_t *random, uint64_t chances) {
    return random_below(random, chances) == 0;
}

/// Cuts up to two gaps into a buffer, the later one first.
static void add_gaps(sample *made, uint32_t buffer, uint64_t *random) {
    int64_t end = made->upper[buffer];
    for (int i = 0; i < 2 && end > made->lower[buffer] && one_in(random, 2); i++) {
        yard_gap gap = {.buffer = buffer};
        gap.lower =
            made->lower[buffer] + (int64_t)random_below(random, (uint64_t)(end - made->lower[buffer]));
        gap.upper = gap.lower + 1 + (int64_t)random_below(random, (uint64_t)(end - gap.lower));
        if (!one_in(random, 3)) {
            gap.window_upper = random_below(random, made->size[buffer] + 1);
            gap.window_lower = random_below(random, gap.window_upper + 1);
        }
        made->gaps[made->problem.gap_count++] = gap;
        end = gap.lower;
    }
}

static void make_alias(sample *made, uint32_t buffer, uint32_t parent, uint64_t *random) {
    made->parent[buffer] = parent;
    made->size[buffer] = MIN(made->size[buffer], made->size[parent]);
    made->parent_offset[buffer] = random_below(random, made->size[parent] - made->size[buffer] + 1);
}

static void add_small_buffer(sample *made, uint32_t i, unsigned features, uint64_t unit, uint64_t *random) {
    made->lower[i] = (int64_t)random_below(random, SAMPLE_TIMES - 1);
    made->upper[i] =
        made->lower[i] + 1 + (int64_t)random_below(random, (uint64_t)(SAMPLE_TIMES - made->lower[i]));
    if (i > 0 && one_in(random, 6)) {
        made->lower[i] = made->lower[i - 1];
        made->upper[i] = made->upper[i - 1];
    }
    made->size[i] = one_in(random, 20) ? 0 : unit * (1 + random_below(random, 5 / unit));
    if ((features & WITH_ALIASES) && i > 0 && one_in(random, 3)) {
        make_alias(made, i, (uint32_t)random_below(random, i), random);
    }
    bool is_root = made->parent[i] == YARD_NO_INDEX;
    made->alignment[i] = one_in(random, is_root ? 2 : 5) ? random_below(random, 5) : 1;
    if (!(features & WITH_BINS) && one_in(random, is_root ? 4 : 12)) {
        made->fixed_offset[i] = random_below(random, 4);
        made->fixed_offset[i] *= one_in(random, 8) ? 1 : MAX(made->alignment[i], 2);
    }
    made->hint[i] = one_in(random, 3) ? YARD_NO_OFFSET : random_below(random, 12);
    made->weight[i] = random_below(random, 9);
    if (features & WITH_GAPS) {
        add_gaps(made, i, random);
    }
}

static void add_memories(sample *made, uint64_t scale, uint64_t *random) {
    made->problem.memories = made->memories;
    made->problem.memory_count = 2 + (size_t)random_below(random, SAMPLE_MEMORIES - 1);
    for (size_t i = 0; i < made->problem.memory_count; i++) {
        made->memories[i].capacity = one_in(random, 4) ? 0 : scale * (2 + random_below(random, 9));
        made->memories[i].cost = random_below(random, 5);
    }
    for (size_t i = 0; i < made->problem.count; i++) {
        if (one_in(random, 6) && (made->parent[i] == YARD_NO_INDEX || scale == 1)) {
            made->memory[i] = (uint32_t)random_below(random, made->problem.memory_count);
        }
    }
}

sample *sample_small(uint64_t seed, unsigned features) {
    uint64_t random = seed;
    uint32_t most = features & (WITH_ALIASES | WITH_BINS) ? SAMPLE_BUFFERS : SAMPLE_BUFFERS - 1;
    uint32_t count = most - (uint32_t)random_below(&random, 4);
    sample *made = sample_create(count, features);
    uint64_t unit = one_in(&random, 5) ? 2 : 1;
    for (uint32_t i = 0; i < count; i++) {
        add_small_buffer(made, i, features, unit, &random);
    }
    made->problem.min_alignment = (features & WITH_ALIGNMENT) && one_in(&random, 4) ? 2 : 0;
    made->problem.max_arena_size = features & WITH_ARENA_LIMIT ? 5 + random_below(&random, 6) : 0;
    if (features & WITH_MEMORIES) {
        add_memories(made, 1, &random);
    }
    return made;
}

sample *sample_long(uint64_t seed, uint32_t count, uint32_t life, unsigned features) {
    const uint64_t largest = 4096;
    uint64_t random = seed;
    sample *made = sample_create(count, features);
    for (uint32_t i = 0; i < count; i++) {
        made->lower[i] = (int64_t)i - 100 + (int64_t)random_below(&random, 3);
        made->upper[i] = made->lower[i] + 1 + (int64_t)random_below(&random, life);
        made->size[i] = one_in(&random, 50) ? 0 : 1 + random_below(&random, largest);
        made->hint[i] = one_in(&random, 2) ? YARD_NO_OFFSET : random_below(&random, largest * life);
        made->weight[i] = random_below(&random, 1000);
        if (i % (4 * life) == 0 && !(features & WITH_BINS)) {
            made->fixed_offset[i] = 48 * random_below(&random, life);
        } else if ((features & WITH_ALIASES) && i > 0 && one_in(&random, 4) && i % (4 * life) < life) {
            make_alias(made, i, i - 1, &random);
        } else {
            made->alignment[i] = (uint64_t[]){0, 1, 3, 16, 64}[random_below(&random, 5)];
        }
        if ((features & WITH_GAPS) && one_in(&random, 3)) {
            add_gaps(made, i, &random);
        }
    }
    made->problem.max_arena_size = features & WITH_ARENA_LIMIT ? 2 * largest + (uint64_t)48 * life : 0;
    if (features & WITH_MEMORIES) {
        add_memories(made, largest * life / 40, &random);
    }
    return made;
}

sample *sample_cut(uint64_t seed, uint32_t count, uint64_t height) {
    uint64_t random = seed;
    sample *made = sample_create(count, 0);
    made->upper[0] = 1000;
    made->size[0] = height;
    made->hint[0] = 0;
    for (uint32_t next = 1; next < count;) {
        uint32_t old = (uint32_t)random_below(&random, next);
        bool in_time = one_in(&random, 2);
        uint64_t length = in_time ? (uint64_t)(made->upper[old] - made->lower[old]) : made->size[old];
        if (length < 2) {
            continue;
        }
        uint64_t cut = 1 + random_below(&random, length - 1);
        made->lower[next] = made->lower[old] + (in_time ? (int64_t)cut : 0);
        made->upper[next] = made->upper[old];
        made->hint[next] = made->hint[old] + (in_time ? 0 : cut);
        made->size[next] = made->size[old] - (in_time ? 0 : cut);
        made->upper[old] = in_time ? made->lower[next] : made->upper[old];
        made->size[old] = in_time ? made->size[old] : cut;
        next++;
    }
    return made;
}
