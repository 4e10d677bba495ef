// Cuts each buffer's life at its gaps, and sorts the ends of the pieces.
#include "timeline.h"

#include <stdlib.h>

#include "lifetimes/table.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_gaps(const void *first, const void *second) {
    const yard_gap *a = first, *b = second;
    return a->buffer != b->buffer ? COMPARE(a->buffer, b->buffer) : COMPARE(a->lower, b->lower);
}

static int compare_moments(const void *first, const void *second) {
    const moment *a = first, *b = second;
    if (a->time != b->time) {
        return COMPARE(a->time, b->time);
    }
    return a->is_birth != b->is_birth ? COMPARE(a->is_birth, b->is_birth) : COMPARE(a->buffer, b->buffer);
}

static void add_stretch(timeline *out, uint32_t buffer, int64_t lower, int64_t upper, uint64_t first_byte,
                        uint64_t size) {
    if (lower < upper && size > 0) {
        out->moments[out->count++] = (moment){lower, first_byte, size, buffer, true};
        out->moments[out->count++] = (moment){upper, first_byte, size, buffer, false};
    }
}

static void add_buffers(timeline *out, const yard_problem *problem, const yard_gap *sorted_gaps) {
    const yard_gap *gap = sorted_gaps, *end = sorted_gaps + problem->gap_count;
    for (uint32_t buffer = 0; buffer < problem->count; buffer++) {
        int64_t whole_since = problem->lower[buffer];
        for (; gap < end && gap->buffer == buffer; gap++) {
            add_stretch(out, buffer, whole_since, gap->lower, 0, problem->size[buffer]);
            add_stretch(out, buffer, gap->lower, gap->upper, gap->window_lower,
                        gap->window_upper - gap->window_lower);
            whole_since = gap->upper;
        }
        add_stretch(out, buffer, whole_since, problem->upper[buffer], 0, problem->size[buffer]);
    }
}

yard_status timeline_of(const yard_problem *problem, timeline *out) {
    size_t most_stretches = problem->count + 2 * problem->gap_count;
    *out = (timeline){calloc(2 * most_stretches + 1, sizeof *out->moments), 0};
    yard_gap *gaps = calloc(problem->gap_count + 1, sizeof *gaps);
    if (out->moments == nullptr || gaps == nullptr) {
        free(out->moments);
        free(gaps);
        return out_of_memory();
    }
    for (size_t i = 0; i < problem->gap_count; i++) {
        gaps[i] = problem->gaps[i];
    }
    qsort(gaps, problem->gap_count, sizeof *gaps, compare_gaps);
    add_buffers(out, problem, gaps);
    free(gaps);
    qsort(out->moments, out->count, sizeof *out->moments, compare_moments);
    return YARD_OK;
}
