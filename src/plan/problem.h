// A caller's problem: its validation, its optional columns, and its aliases resolved into families.
#pragma once

#include "plan/scratch.h"
#include "plan/sort.h"

/// A problem that is known to be well formed. A family is a root buffer with all the aliases inside it.
typedef struct workload {
    const yard_problem *problem;
    uint32_t count;
    uint32_t *root;  ///< Null without aliases.
    uint64_t *shift; ///< From the start of the root.
    keyed *gaps;     ///< Indices of the problem's gaps, by buffer (the key) and then by time.
} workload;

yard_status workload_open(scratch *memory, const yard_problem *problem, workload *out);

static inline uint32_t root_of(const workload *work, uint32_t buffer) {
    return work->root != nullptr ? work->root[buffer] : buffer;
}

static inline uint64_t shift_of(const workload *work, uint32_t buffer) {
    return work->root != nullptr ? work->shift[buffer] : 0;
}

static inline uint32_t parent_of(const yard_problem *problem, uint32_t buffer) {
    return problem->parent != nullptr ? problem->parent[buffer] : YARD_NO_INDEX;
}

static inline uint64_t alignment_of(const yard_problem *problem, uint32_t buffer) {
    return problem->alignment != nullptr && problem->alignment[buffer] != 0 ? problem->alignment[buffer] : 1;
}

static inline uint64_t min_alignment_of(const yard_problem *problem, uint32_t buffer) {
    return problem->min_alignment != 0 && parent_of(problem, buffer) == YARD_NO_INDEX ? problem->min_alignment
                                                                                      : 1;
}

static inline uint64_t fixed_offset_of(const yard_problem *problem, uint32_t buffer) {
    return problem->fixed_offset != nullptr ? problem->fixed_offset[buffer] : YARD_NO_OFFSET;
}

/// The memory that a buffer must be in, or YARD_NO_INDEX.
static inline uint32_t tie_of(const yard_problem *problem, uint32_t buffer) {
    return problem->memory != nullptr ? problem->memory[buffer] : YARD_NO_INDEX;
}

static inline uint64_t weight_of(const yard_problem *problem, uint32_t buffer) {
    return problem->weight != nullptr ? problem->weight[buffer] : problem->size[buffer];
}

static inline uint32_t memory_count_of(const yard_problem *problem) {
    return problem->memory_count != 0 ? (uint32_t)problem->memory_count : 1;
}

/// UINT64_MAX if there is no limit.
static inline uint64_t capacity_of(const yard_problem *problem, uint32_t memory) {
    uint64_t capacity = problem->memory_count != 0 ? problem->memories[memory].capacity : problem->capacity;
    return capacity != 0 ? capacity : UINT64_MAX;
}

static inline uint64_t cost_of(const yard_problem *problem, uint32_t memory) {
    return problem->memory_count != 0 ? problem->memories[memory].cost : 0;
}

/// Whether a memory may have more than one arena.
static inline bool splits_memories(const yard_problem *problem) {
    return problem->bins || problem->max_arena_size != 0;
}

typedef struct label {
    char text[160];
} label;

/// A buffer or a memory as messages name it: its name in quotes, or else its index.
label buffer_label(const yard_problem *problem, uint32_t buffer);
label memory_label(const yard_problem *problem, uint32_t memory);
