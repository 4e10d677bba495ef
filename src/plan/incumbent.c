// Keeps the blocks of a plan ranked by height.
#include "plan/incumbent.h"

static int32_t rank_of(const incumbent *plan, uint32_t index) {
    uint64_t above = subtract_or_zero(incumbent_top(plan, index), plan->base);
    return ABSENT - 1 - (int32_t)(above == 0 ? 0 : ((above - 1) >> plan->shift) + 1);
}

static yard_status rank_blocks(scratch *memory, incumbent *plan) {
    const packing *problem = plan->problem;
    point *points;
    int32_t *ranks;
    TAKE(memory, points, problem->count);
    uint64_t lengths = 0;
    for (uint32_t i = 0; i < problem->count; i++) {
        points[i] = overlap_point(problem->blocks[i].first, problem->blocks[i].end);
        lengths += problem->blocks[i].end - problem->blocks[i].first;
    }
    plan->mean_length = (uint32_t)(lengths / MAX(problem->count, 1));
    YARD_TRY(finder_build(memory, points, problem->count, &plan->blocks));
    scratch_drop(memory, points);
    TAKE(memory, ranks, problem->count);
    for (uint32_t i = 0; i < problem->count; i++) {
        ranks[i] = rank_of(plan, i);
    }
    finder_rank_all(&plan->blocks, ranks);
    scratch_drop(memory, ranks);
    return YARD_OK;
}

static yard_status find_parts(scratch *memory, incumbent *plan) {
    const packing *problem = plan->problem;
    uint32_t *reach;
    TAKE(memory, plan->parts, problem->section_count);
    TAKE_ZEROED(memory, reach, problem->section_count);
    for (uint32_t i = 0; i < problem->count; i++) {
        reach[problem->blocks[i].first] = MAX(reach[problem->blocks[i].first], problem->blocks[i].end);
    }
    for (uint32_t section = 0, first = 0, end = 0; section < problem->section_count; section++) {
        end = MAX(end, reach[section]);
        if (end == section + 1) {
            plan->parts[plan->part_count++] = (range){first, end};
            first = end;
        }
    }
    scratch_drop(memory, reach);
    return YARD_OK;
}

yard_status incumbent_open(scratch *memory, const packing *problem, solution *best, incumbent *out) {
    *out = (incumbent){.problem = problem, .best = best, .base = best->lower_bound};
    out->shift = (unsigned)subtract_or_zero(floor_log2((best->height - best->lower_bound) | 1), 29);
    YARD_TRY(rank_blocks(memory, out));
    return find_parts(memory, out);
}

void incumbent_move(incumbent *plan, uint32_t index, uint64_t offset) {
    int32_t rank = rank_of(plan, index);
    plan->best->offsets[index] = offset;
    if (rank_of(plan, index) != rank) {
        finder_rank(&plan->blocks, index, rank_of(plan, index));
    }
}

void incumbent_measure(incumbent *plan) {
    uint32_t peak = incumbent_peak(plan, (range){0, plan->problem->section_count});
    bool is_rank_exact = plan->shift == 0;
    plan->best->height = is_rank_exact ? MAX(incumbent_top(plan, peak), plan->base)
                                       : packing_height(plan->problem, plan->best->offsets);
}

uint32_t incumbent_peak(const incumbent *plan, range sections) {
    uint64_t visits = 0;
    return finder_best(&plan->blocks, overlap_query(sections.first, sections.end), &visits);
}

range incumbent_part_around(const incumbent *plan, uint32_t section) {
    uint32_t low = 0;
    for (uint32_t high = plan->part_count - 1; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (plan->parts[middle].end <= section) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return plan->parts[low];
}
