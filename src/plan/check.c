// Checks each buffer, then each arena, then that no two families overlap.
#include "plan/check.h"

#include <inttypes.h>
#include <string.h>

#include "plan/clashes.h"
#include "plan/numbers.h"
#include "plan/result.h"

#define FAIL_BUFFER(problem, buffer, format, ...)                                                            \
    yard_fail(YARD_INVALID_PLAN, "buffer %s " format, buffer_label(problem, buffer).text, __VA_ARGS__)

static yard_status check_offset(const yard_problem *problem, uint32_t buffer, uint64_t offset) {
    if (offset == YARD_NO_OFFSET) {
        return FAIL_BUFFER(problem, buffer, "%s", "has no offset");
    }
    if (!range_fits(offset, problem->size[buffer], UINT64_MAX)) {
        return FAIL_BUFFER(problem, buffer, "at %" PRIu64 " ends beyond 2^64", offset);
    }
    uint64_t alignments[] = {alignment_of(problem, buffer), min_alignment_of(problem, buffer)};
    for (size_t i = 0; i < COUNT_OF(alignments); i++) {
        if (remainder_of(offset, alignments[i]) != 0) {
            return FAIL_BUFFER(problem, buffer, "at %" PRIu64 " is not aligned to %" PRIu64, offset,
                               alignments[i]);
        }
    }
    uint64_t fixed = fixed_offset_of(problem, buffer);
    if (fixed != YARD_NO_OFFSET && offset != fixed) {
        return FAIL_BUFFER(problem, buffer, "is at %" PRIu64 ", but is fixed at %" PRIu64, offset, fixed);
    }
    if (problem->bins && offset != 0 && parent_of(problem, buffer) == YARD_NO_INDEX) {
        return FAIL_BUFFER(problem, buffer, "is at %" PRIu64 ", not at the start of its bin", offset);
    }
    uint64_t end = offset + problem->size[buffer];
    if (problem->max_arena_size != 0 && end > problem->max_arena_size) {
        return FAIL_BUFFER(problem, buffer,
                           "ends at %" PRIu64 ", beyond the limit of %" PRIu64 " on one arena", end,
                           problem->max_arena_size);
    }
    return YARD_OK;
}

static yard_status check_home(const yard_problem *problem, const yard_placement *at, uint32_t buffer) {
    uint32_t memory = at->memory[buffer];
    uint32_t arena = at->arena[buffer];
    if (memory >= memory_count_of(problem)) {
        return FAIL_BUFFER(problem, buffer, "is in memory %" PRIu32 ", which does not exist", memory);
    }
    if (tie_of(problem, buffer) != YARD_NO_INDEX && memory != tie_of(problem, buffer)) {
        return FAIL_BUFFER(problem, buffer, "is in memory %s, but is tied to %s",
                           memory_label(problem, memory).text,
                           memory_label(problem, tie_of(problem, buffer)).text);
    }
    if (!splits_memories(problem) && arena != memory) {
        return FAIL_BUFFER(problem, buffer, "is in arena %" PRIu32 ", but each memory has only one", arena);
    }
    if (arena >= problem->count + memory_count_of(problem)) {
        return FAIL_BUFFER(problem, buffer, "is in arena %" PRIu32 ": there are more arenas than buffers",
                           arena);
    }
    uint64_t end = at->offset[buffer] + problem->size[buffer];
    if (end > capacity_of(problem, memory)) {
        return FAIL_BUFFER(problem, buffer, "ends at %" PRIu64 ", beyond the capacity of %" PRIu64, end,
                           capacity_of(problem, memory));
    }
    return YARD_OK;
}

static yard_status check_alias(const workload *work, const yard_placement *at, uint32_t buffer) {
    uint32_t root = root_of(work, buffer);
    if (at->arena[buffer] != at->arena[root] || at->offset[buffer] < at->offset[root] ||
        at->offset[buffer] - at->offset[root] != shift_of(work, buffer)) {
        return FAIL_BUFFER(work->problem, buffer, "is an alias, and must lie %" PRIu64 " bytes into %s",
                           shift_of(work, buffer), buffer_label(work->problem, root).text);
    }
    return YARD_OK;
}

/// An arena is in one memory, and a fixed buffer is in the first arena of its family's memory.
static yard_status check_arenas(scratch *memory, const workload *work, const yard_plan *plan) {
    const yard_problem *problem = work->problem;
    const yard_placement *at = &plan->placement;
    uint32_t first_arena[YARD_PLAN_MAX_MEMORIES];
    bool *is_tied;
    TAKE_ZEROED(memory, is_tied, work->count);
    memset(first_arena, 0xff, sizeof first_arena);
    for (uint32_t i = 0; i < work->count; i++) {
        if (plan->arenas[at->arena[i]].memory != at->memory[i]) {
            return FAIL_BUFFER(problem, i, "is in arena %" PRIu32 ", which is in another memory",
                               at->arena[i]);
        }
        first_arena[at->memory[i]] = MIN(first_arena[at->memory[i]], at->arena[i]);
        is_tied[root_of(work, i)] |= tie_of(problem, i) != YARD_NO_INDEX;
    }
    for (uint32_t i = 0; i < work->count; i++) {
        uint32_t home = is_tied[root_of(work, i)] ? at->memory[i] : 0;
        if (fixed_offset_of(problem, i) != YARD_NO_OFFSET && at->arena[i] != first_arena[home]) {
            return FAIL_BUFFER(problem, i, "is fixed, and must be in the first arena of memory %s",
                               memory_label(problem, home).text);
        }
    }
    return YARD_OK;
}

static yard_status check_capacities(const yard_problem *problem, const yard_plan *plan) {
    uint64_t used[YARD_PLAN_MAX_MEMORIES] = {};
    for (size_t i = 0; i < plan->arena_count; i++) {
        used[plan->arenas[i].memory] += plan->arenas[i].size;
    }
    for (uint32_t memory = 0; memory < memory_count_of(problem); memory++) {
        if (used[memory] > capacity_of(problem, memory)) {
            return yard_fail(YARD_INVALID_PLAN,
                             "the arenas of memory %s take %" PRIu64
                             " bytes, beyond the capacity of %" PRIu64,
                             memory_label(problem, memory).text, used[memory], capacity_of(problem, memory));
        }
    }
    return YARD_OK;
}

static yard_status check_overlaps(scratch *memory, const workload *work, const yard_placement *at) {
    holdings held;
    YARD_TRY(holdings_of_families(memory, work, &held));
    for (size_t i = 0; i < held.count; i++) {
        holding *part = &held.items[i];
        part->low += at->offset[part->owner];
        part->high += at->offset[part->owner];
        part->arena = at->arena[part->owner];
    }
    clash first;
    YARD_TRY(find_first_clash(memory, held, &first));
    return first.found ? fail_on_clash(YARD_INVALID_PLAN, "buffers", work->problem, &first) : YARD_OK;
}

yard_status check_plan(scratch *memory, const workload *work, yard_plan *plan) {
    size_t mark = scratch_mark(memory);
    for (uint32_t i = 0; i < work->count; i++) {
        YARD_TRY(check_offset(work->problem, i, plan->placement.offset[i]));
        YARD_TRY(check_home(work->problem, &plan->placement, i));
        YARD_TRY(check_alias(work, &plan->placement, i));
    }
    YARD_TRY(result_measure(work->problem, plan));
    YARD_TRY(check_arenas(memory, work, plan));
    YARD_TRY(check_capacities(work->problem, plan));
    YARD_TRY(check_overlaps(memory, work, &plan->placement));
    scratch_rewind(memory, mark);
    return YARD_OK;
}
