// Validates a caller's problem and resolves its aliases.
#include "plan/problem.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "plan/numbers.h"

/// In place of a root while aliases are being resolved.
constexpr uint32_t UNRESOLVED = YARD_NO_INDEX;
constexpr uint32_t ON_PATH = YARD_NO_INDEX - 1;

static label label_of(const char *name, uint32_t index) {
    label result;
    if (name == nullptr) {
        snprintf(result.text, sizeof result.text, "%" PRIu32, index);
        return result;
    }
    int length = (int)strnlen(name, sizeof result.text - sizeof "\"...\"");
    while (length > 0 && (name[length] & 0xc0) == 0x80) { // Never cut inside a UTF-8 character.
        length--;
    }
    snprintf(result.text, sizeof result.text, "\"%.*s%s\"", length, name, name[length] != '\0' ? "..." : "");
    return result;
}

label buffer_label(const yard_problem *problem, uint32_t buffer) {
    return label_of(problem->name != nullptr ? problem->name[buffer] : nullptr, buffer);
}

label memory_label(const yard_problem *problem, uint32_t memory) {
    return label_of(problem->memory_count != 0 ? problem->memories[memory].name : nullptr, memory);
}

static yard_status validate_counts(const yard_problem *problem) {
    if (problem->count > YARD_PLAN_MAX_BUFFERS ||
        problem->gap_count > YARD_PLAN_MAX_BUFFERS - problem->count) {
        return yard_fail(YARD_INVALID_ARGUMENT, "%zu buffers and %zu gaps are more than the limit of %d",
                         problem->count, problem->gap_count, YARD_PLAN_MAX_BUFFERS);
    }
    if (problem->memory_count > YARD_PLAN_MAX_MEMORIES) {
        return yard_fail(YARD_INVALID_ARGUMENT, "%zu memories are more than the limit of %d",
                         problem->memory_count, YARD_PLAN_MAX_MEMORIES);
    }
    if (problem->count != 0 &&
        (problem->lower == nullptr || problem->upper == nullptr || problem->size == nullptr)) {
        return yard_fail(YARD_INVALID_ARGUMENT, "a problem needs the columns lower, upper and size");
    }
    if ((problem->gap_count != 0 && problem->gaps == nullptr) ||
        (problem->memory_count != 0 && problem->memories == nullptr)) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the problem counts gaps or memories, but they are NULL");
    }
    if (problem->memory_count != 0 && problem->capacity != 0) {
        return yard_fail(YARD_INVALID_ARGUMENT, "give either one capacity, or memories with their own");
    }
    for (size_t i = 0; i < COUNT_OF(problem->reserved); i++) {
        if (problem->reserved[i] != 0) {
            return yard_fail(YARD_INVALID_ARGUMENT, "the problem's reserved fields must be zero");
        }
    }
    return YARD_OK;
}

static yard_status validate_buffer(const yard_problem *problem, uint32_t buffer) {
    if (problem->upper[buffer] <= problem->lower[buffer]) {
        return yard_fail(YARD_INVALID_ARGUMENT,
                         "buffer %s: upper (%" PRId64 ") must be greater than lower (%" PRId64 ")",
                         buffer_label(problem, buffer).text, problem->upper[buffer], problem->lower[buffer]);
    }
    uint64_t fixed = fixed_offset_of(problem, buffer);
    if (problem->size[buffer] >= ADDRESS_LIMIT || alignment_of(problem, buffer) >= ADDRESS_LIMIT ||
        (fixed != YARD_NO_OFFSET && fixed >= ADDRESS_LIMIT)) {
        return yard_fail(YARD_OVERFLOW, "buffer %s: its size, alignment and offset must be below 2^63",
                         buffer_label(problem, buffer).text);
    }
    uint32_t tie = tie_of(problem, buffer);
    if (tie != YARD_NO_INDEX && tie >= memory_count_of(problem)) {
        return yard_fail(YARD_INVALID_ARGUMENT, "buffer %s: there is no memory %" PRIu32,
                         buffer_label(problem, buffer).text, tie);
    }
    if (problem->bins && fixed != YARD_NO_OFFSET) {
        return yard_fail(YARD_INVALID_ARGUMENT, "buffer %s has a fixed offset, which bins do not allow",
                         buffer_label(problem, buffer).text);
    }
    return YARD_OK;
}

static uint64_t parent_offset_of(const yard_problem *problem, uint32_t buffer) {
    return problem->parent_offset != nullptr ? problem->parent_offset[buffer] : 0;
}

static yard_status validate_alias(const yard_problem *problem, uint32_t buffer) {
    uint32_t parent = problem->parent[buffer];
    if (parent >= problem->count) {
        return yard_fail(YARD_INVALID_ARGUMENT, "buffer %s: its parent %" PRIu32 " is not a buffer",
                         buffer_label(problem, buffer).text, parent);
    }
    if (!range_fits(parent_offset_of(problem, buffer), problem->size[buffer], problem->size[parent])) {
        return yard_fail(YARD_INVALID_ARGUMENT,
                         "alias %s (%" PRIu64 " bytes at %" PRIu64
                         ") goes past the end of its parent %s (%" PRIu64 " bytes)",
                         buffer_label(problem, buffer).text, problem->size[buffer],
                         parent_offset_of(problem, buffer), buffer_label(problem, parent).text,
                         problem->size[parent]);
    }
    return YARD_OK;
}

/// Climbs from `buffer` to an ancestor whose root is known, then resolves the path on the way down.
static yard_status resolve_alias(workload *work, uint32_t buffer, uint32_t *path) {
    const yard_problem *problem = work->problem;
    size_t depth = 0;
    for (; work->root[buffer] == UNRESOLVED; buffer = problem->parent[buffer]) {
        YARD_TRY(validate_alias(problem, buffer));
        work->root[buffer] = ON_PATH;
        path[depth++] = buffer;
    }
    if (work->root[buffer] == ON_PATH) {
        return yard_fail(YARD_INVALID_ARGUMENT, "aliases form a cycle: %s lies in %s, which leads back to it",
                         buffer_label(problem, buffer).text,
                         buffer_label(problem, problem->parent[buffer]).text);
    }
    while (depth > 0) {
        uint32_t alias = path[--depth];
        work->root[alias] = work->root[problem->parent[alias]];
        work->shift[alias] = work->shift[problem->parent[alias]] + parent_offset_of(problem, alias);
    }
    return YARD_OK;
}

static yard_status resolve_aliases(scratch *memory, workload *work) {
    uint32_t *path;
    TAKE(memory, work->root, work->count);
    TAKE_ZEROED(memory, work->shift, work->count);
    TAKE(memory, path, work->count);
    for (uint32_t i = 0; i < work->count; i++) {
        work->root[i] = work->problem->parent[i] == YARD_NO_INDEX ? i : UNRESOLVED;
    }
    for (uint32_t i = 0; i < work->count; i++) {
        YARD_TRY(resolve_alias(work, i, path));
    }
    scratch_drop(memory, path);
    return YARD_OK;
}

/// `before` is the gap that comes before this one in order, or null.
static yard_status validate_gap(const yard_problem *problem, const yard_gap *gap, const yard_gap *before) {
    if (gap->buffer >= problem->count) {
        return yard_fail(YARD_INVALID_ARGUMENT, "a gap belongs to %" PRIu64 ", which is not a buffer",
                         gap->buffer);
    }
    uint32_t buffer = (uint32_t)gap->buffer;
    const char *fault = nullptr;
    if (gap->upper <= gap->lower) {
        fault = "must end after it begins";
    } else if (gap->lower < problem->lower[buffer] || gap->upper > problem->upper[buffer]) {
        fault = "is not within the buffer's life";
    } else if (gap->window_lower > gap->window_upper || gap->window_upper > problem->size[buffer]) {
        fault = "has a window that is not within the buffer";
    } else if (before != nullptr && before->buffer == gap->buffer && before->upper > gap->lower) {
        fault = "overlaps another";
    } else {
        return YARD_OK;
    }
    return yard_fail(YARD_INVALID_ARGUMENT, "buffer %s: the gap from %" PRId64 " to %" PRId64 " %s",
                     buffer_label(problem, buffer).text, gap->lower, gap->upper, fault);
}

static yard_status order_gaps(scratch *memory, workload *work) {
    const yard_gap *gaps = work->problem->gaps;
    size_t count = work->problem->gap_count;
    TAKE(memory, work->gaps, count);
    for (uint32_t i = 0; i < count; i++) {
        work->gaps[i] = (keyed){key_of_time(gaps[i].lower), i};
    }
    YARD_TRY(sort_keyed(memory, work->gaps, count));
    for (size_t i = 0; i < count; i++) {
        work->gaps[i].key = gaps[work->gaps[i].item].buffer;
    }
    YARD_TRY(sort_keyed(memory, work->gaps, count));
    for (size_t i = 0; i < count; i++) {
        const yard_gap *before = i > 0 ? &gaps[work->gaps[i - 1].item] : nullptr;
        YARD_TRY(validate_gap(work->problem, &gaps[work->gaps[i].item], before));
    }
    return YARD_OK;
}

yard_status workload_open(scratch *memory, const yard_problem *problem, workload *out) {
    YARD_TRY(validate_counts(problem));
    *out = (workload){.problem = problem, .count = (uint32_t)problem->count};
    for (uint32_t i = 0; i < out->count; i++) {
        YARD_TRY(validate_buffer(problem, i));
    }
    if (problem->parent != nullptr) {
        YARD_TRY(resolve_aliases(memory, out));
    }
    return order_gaps(memory, out);
}
