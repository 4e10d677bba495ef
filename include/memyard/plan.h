// The static planner: gives each buffer an offset, so that buffers which live together never share a byte.
//
//     int64_t lower[] = {0, 1, 2}, upper[] = {2, 3, 4};
//     uint64_t size[] = {4096, 1024, 4096};
//     yard_problem problem = {.count = 3, .lower = lower, .upper = upper, .size = size};
//     yard_plan *plan;
//     YARD_TRY(yard_plan_create(&problem, NULL, &plan));
//     char *arena = malloc(plan->arena_size); // 5120
//     char *second = arena + plan->placement.offset[1];
//     yard_plan_destroy(plan);
//
// The planner needs no runtime and no device. No call keeps a pointer into a problem.
#ifndef MEMYARD_PLAN_H
#define MEMYARD_PLAN_H

#include "memyard/status.h"

/// An empty cell in a column of offsets, and in one of indices. Both are -1 when read as signed.
#define YARD_NO_OFFSET UINT64_MAX
#define YARD_NO_INDEX UINT32_MAX

#define YARD_PLAN_MAX_BUFFERS 100000000 ///< Buffers and gaps together.
#define YARD_PLAN_MAX_MEMORIES 64

/// A time within a buffer's life when it holds only some of its bytes, or none. A buffer's gaps are disjoint.
typedef struct yard_gap {
    uint64_t buffer;                     ///< Its index. Gaps may come in any order.
    int64_t lower, upper;                ///< Half-open.
    uint64_t window_lower, window_upper; ///< The bytes still held, from the buffer's start. Equal for none.
} yard_gap;

/// One of several places where buffers can go, such as SRAM beside DRAM.
typedef struct yard_plan_memory {
    const char *name;  ///< For messages and pictures. May be NULL.
    uint64_t capacity; ///< For its arenas together. 0 is no limit.
    uint64_t cost;     ///< A buffer here costs this times its weight. The planner minimises the sum.
} yard_plan_memory;

/// The buffers to place, as columns of `count` values each. Only the first three columns are required.
///
/// Laid end to end, the buffers must take less than 2^63 bytes.
typedef struct yard_problem {
    size_t count;
    const int64_t *lower, *upper; ///< A buffer lives from `lower` up to, but not at, `upper`.
    const uint64_t *size;         ///< May be 0.

    const char *const *name;   ///< For messages and pictures. Without one, a buffer is named by its index.
    const uint64_t *alignment; ///< The offset is a multiple of this, which may be any number. 0 means 1.
    /// Or YARD_NO_OFFSET. A fixed buffer is in the first arena of its memory, or of memory 0 if it has none.
    const uint64_t *fixed_offset;
    /// Where to start from, such as an earlier plan, or YARD_NO_OFFSET. A bad hint is harmless.
    const uint64_t *hint;

    /// Makes a buffer an alias, which lies `parent_offset` bytes into its parent, or YARD_NO_INDEX.
    ///
    /// An alias has a life of its own, which may begin before its parent's (the input of a concatenation) or
    /// end after it (an in-place result). Buffers with the same root may overlap. At each moment they hold
    /// everything from their lowest live byte to their highest.
    const uint32_t *parent;
    const uint64_t *parent_offset;

    const uint32_t *memory; ///< Ties a buffer to one of `memories`, or YARD_NO_INDEX.
    /// What a cheap memory is worth to it, such as bytes accessed. Default: its size.
    const uint64_t *weight;

    const yard_gap *gaps;
    size_t gap_count;
    const yard_plan_memory *memories; ///< Without any there is one, of `capacity` bytes.
    size_t memory_count;

    uint64_t capacity;       ///< With one, planning stops at the first plan that fits. Not with `memories`.
    uint64_t min_alignment;  ///< A further alignment for every buffer that is not an alias.
    uint64_t max_arena_size; ///< With one, a memory is split into as many arenas as it takes.
    /// For memory that cannot be subdivided: each arena is a bin that holds one buffer at a time, with its
    /// aliases, at offset 0, from their first moment to their last. Not with fixed offsets.
    bool bins;
    uint64_t reserved[4];
} yard_problem;

/// Where the buffers are, as columns.
typedef struct yard_placement {
    uint64_t *offset; ///< Within the buffer's arena.
    uint32_t *arena;  ///< Numbered from 0 across all memories. NULL means one arena for each memory.
    uint32_t *memory; ///< NULL means memory 0.
} yard_placement;

/// One allocation that a plan needs.
typedef struct yard_plan_arena {
    uint64_t size;
    uint64_t alignment; ///< The largest power of two that divides the alignment of one of its buffers.
    uint32_t memory;
} yard_plan_arena;

typedef enum yard_verdict {
    YARD_FITS = 0,     ///< Always so when there is no capacity.
    YARD_DOES_NOT_FIT, ///< Proven: no plan does.
    YARD_UNDECIDED,    ///< This plan is too large, but one that fits may exist.
} yard_verdict;

/// A moment when more is live than a memory can hold.
typedef struct yard_overload {
    int64_t time;
    uint64_t load, capacity;
    uint32_t memory;   ///< YARD_NO_INDEX for all memories together.
    size_t count;      ///< 0 if there is no such moment.
    uint32_t *buffers; ///< Those that make up the load, largest first.
} yard_overload;

/// Where the planner gets all its memory. One thread calls it at a time.
typedef struct yard_plan_allocator {
    void *(*allocate)(void *context, size_t size);              ///< Aligned as by malloc, or NULL.
    void (*release)(void *context, void *pointer, size_t size); ///< May be NULL.
    void *context;
} yard_plan_allocator;

/// Plain data. It meets every constraint of its problem, except the capacities if the verdict says so.
typedef struct yard_plan {
    size_t count;
    yard_placement placement; ///< No column is NULL.
    /// Unless arenas are capped or are bins, there is one for each memory, in their order, even if empty.
    yard_plan_arena *arenas;
    size_t arena_count;

    uint64_t arena_size;  ///< Of all arenas together.
    uint64_t lower_bound; ///< No plan has a smaller arena_size. At least max_load.
    uint64_t max_load;    ///< The most bytes that are live at one moment.
    uint64_t cost;        ///< Over all buffers, with several memories.
    bool optimal;         ///< Proven: no plan is smaller or, with several memories, cheaper.
    bool cancelled;       ///< This is the best plan that was found before `cancel` said to stop.
    yard_verdict verdict;
    yard_overload overload;        ///< Why it does not fit, where the load is the reason.
    yard_plan_allocator allocator; ///< The options' own, which yard_plan_draw() uses too.
} yard_plan;

typedef enum yard_strategy {
    YARD_STRATEGY_DEFAULT = 0, ///< "default": the skyline, then search. The only one to use hints and effort.
    YARD_STRATEGY_GREEDY,      ///< "greedy": largest first, each in the tightest hole.
    YARD_STRATEGY_NO_REUSE,    ///< "no-reuse": end to end, for debugging and for comparison.
    YARD_STRATEGY_BINS,        ///< "bins": buffers share only whole bins, which lie end to end.
    YARD_STRATEGY_CALLBACK,    ///< "callback": the options' `place`.
} yard_strategy;

typedef struct yard_plan_progress {
    uint64_t arena_size; ///< The best so far, or 0 before the first plan.
    uint64_t lower_bound;
    double fraction; ///< How much of the budget is spent, from 0 to 1.
} yard_plan_progress;

typedef struct yard_plan_options {
    yard_strategy strategy;
    /// Multiplies the budget, which counts work: the plan is the same on any machine and thread count.
    uint32_t effort;
    double time_limit; ///< In seconds. Replaces the budget of work, so plans may differ from run to run.
    uint32_t threads;  ///< At most this many, the caller's included. Default: as the processors allow.

    /// These three are called only on the caller's thread, with `context`.
    void (*progress)(void *context, const yard_plan_progress *progress);
    /// Polled every few milliseconds. True ends planning with the best so far.
    bool (*cancel)(void *context);
    /// Fills in columns that start as zeros. What it gives passes through the checker.
    yard_status (*place)(void *context, const yard_problem *problem, const yard_placement *placement);
    void *context;

    yard_plan_allocator allocator; ///< Default: malloc and free.
    uint64_t reserved[4];
} yard_plan_options;

/// Plans `problem`. Release the plan with yard_plan_destroy().
///
/// Exceeding a capacity is no failure: see the plan's verdict. Returns YARD_INVALID_ARGUMENT, naming the
/// buffers, if constraints are malformed or contradict each other, and YARD_OVERFLOW if sizes are too large.
YARD_API yard_status yard_plan_create(const yard_problem *problem, const yard_plan_options *options,
                                      yard_plan **out);

/// Checks a placement from anywhere against every constraint, capacities too, in O(n log n).
///
/// Returns YARD_INVALID_PLAN, naming the buffers, for the first that it breaks. Otherwise, unless `out` is
/// NULL, it makes a plan from a copy of the placement. Of the options only the allocator matters.
YARD_API yard_status yard_plan_check(const yard_problem *problem, const yard_placement *placement,
                                     const yard_plan_options *options, yard_plan **out);

/// A size that no plan can go below, found without planning. Of the options only the allocator matters.
YARD_API yard_status yard_plan_lower_bound(const yard_problem *problem, const yard_plan_options *options,
                                           uint64_t *out);

/// `plan` may be NULL.
YARD_API void yard_plan_destroy(yard_plan *plan);

/// Takes the next piece of a text. A failure ends the writing and is passed on.
typedef yard_status (*yard_text_writer)(void *context, const char *text, size_t length);

/// Writes an SVG picture of a plan of `problem`: buffers over time and offset, the load and the capacity.
///
/// It stays under about a megabyte: of very many buffers the largest are drawn, and the rest are shaded.
YARD_API yard_status yard_plan_draw(const yard_problem *problem, const yard_plan *plan,
                                    yard_text_writer write, void *context);

/// NULL past the last strategy, so that a caller can list them.
YARD_API const char *yard_strategy_name(yard_strategy strategy);

/// Returns YARD_NOT_FOUND, listing the names, if `name` is none of them.
YARD_API yard_status yard_strategy_from_name(const char *name, yard_strategy *out);

#endif
