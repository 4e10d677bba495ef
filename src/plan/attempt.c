// Runs one method for a while.
#include "plan/attempt.h"

#include <string.h>

#include "plan/fuse.h"
#include "plan/search.h"
#include "plan/window.h"

constexpr int WINDOW_MAX_BLOCKS = 20000;
constexpr uint64_t WORK_PER_NEIGHBOUR = 120;
constexpr int MAX_SKIPPED = 8; ///< Of 64 joins. Some wrong guess must be left out now and then.
/// The ceiling falls by this share of the way left. Steps of 8 end 0.5% higher.
constexpr int SQUEEZE_STEPS = 32;

static bool has_work_left(attempt *task) {
    return task->self.work < task->work_limit && !planner_halted(&task->self);
}

/// Keeps the best pass that is no higher than `height`.
static void run_passes(attempt *task, passes *sky, uint64_t height) {
    do {
        if (passes_next(&task->self, sky, task->target) <= MIN(height, task->height)) {
            task->height = sky->height;
            memcpy(task->offsets, sky->offsets, task->count * sizeof *task->offsets);
        }
    } while (task->height > task->target && has_work_left(task));
}

static void run_squeeze(attempt *task, const incumbent *plan) {
    squeeze *press = task->press;
    uint64_t height = plan->best->height;
    if (press->ceiling >= height) { // Another method has got there first.
        squeeze_load(press, plan->best->offsets);
    }
    while (height > task->target) {
        if (press->ceiling >= height || press->ceiling < task->target) {
            squeeze_set_ceiling(&task->self, press, height - 1 - (height - 1 - task->target) / SQUEEZE_STEPS);
        }
        if (!squeeze_run(&task->self, press, task->work_limit, task->offsets)) {
            return;
        }
        task->height = height = packing_height(plan->problem, task->offsets);
    }
}

/// If nothing fits the target, the next height that a block's top can have is a bound.
static uint64_t next_height(const packing *problem, uint64_t target) {
    uint64_t next = UINT64_MAX;
    for (uint32_t i = 0; i < problem->count; i++) {
        uint64_t extent = problem->blocks[i].extent;
        next = MIN(next, extent + round_up(subtract_or_zero(target + 1, extent), problem->grain));
    }
    return next;
}

static yard_status run_search(attempt *task, const packing *part) {
    outcome result = OUTCOME_UNKNOWN;
    task->is_futile = part->rectangle_count > SEARCH_MAX_RECTANGLES;
    if (!task->is_futile) {
        YARD_TRY(search(&task->self, part, task->target, task->work_limit, task->offsets, &result));
    }
    task->height = result == OUTCOME_FITS ? packing_height(part, task->offsets) : UINT64_MAX;
    task->lower_bound =
        result == OUTCOME_IMPOSSIBLE ? MAX(next_height(part, task->target), part->lower_bound) : 0;
    return YARD_OK;
}

static yard_status run_fused(attempt *task, const packing *part) {
    planner *self = &task->self;
    size_t mark = scratch_mark(&self->memory);
    for (outcome result = OUTCOME_IMPOSSIBLE; result == OUTCOME_IMPOSSIBLE && has_work_left(task);) {
        fusion fused;
        uint64_t *offsets;
        uint32_t skipped =
            (uint32_t)subtract_or_zero(draw_below(&self->random, 2 * MAX_SKIPPED), MAX_SKIPPED);
        YARD_TRY(fuse(self, part, skipped, &fused));
        task->is_futile = fused.problem.rectangle_count > SEARCH_MAX_RECTANGLES ||
                          part->count - fused.problem.count <= part->count / 8;
        if (task->is_futile) {
            break;
        }
        TAKE(&self->memory, offsets, fused.problem.count);
        for (uint32_t i = 0; i < fused.problem.count; i++) {
            offsets[i] = task->target + 1; // Nothing to start from.
        }
        YARD_TRY(search(self, &fused.problem, task->target, task->work_limit, offsets, &result));
        for (uint32_t i = 0; i < part->count && result == OUTCOME_FITS; i++) {
            task->offsets[i] = offsets[fused.group[i]] + fused.shift[i];
        }
        task->height = result == OUTCOME_FITS ? packing_height(part, task->offsets) : UINT64_MAX;
        scratch_rewind(&self->memory, mark);
    }
    return YARD_OK;
}

static yard_status run_on_window(attempt *task, const incumbent *plan) {
    scratch *memory = &task->self.memory;
    uint32_t limit = task->method == METHOD_SEARCH ? SEARCH_MAX_RECTANGLES : WINDOW_MAX_BLOCKS;
    uint32_t room = MIN(limit + 1, plan->problem->count);
    uint32_t *neighbours;
    TAKE(memory, neighbours, room);
    uint32_t count =
        finder_list(&plan->blocks, overlap_query(task->sections.first, task->sections.end), neighbours, room);
    task->self.work += WORK_PER_NEIGHBOUR * count;
    task->is_futile = count > limit;
    if (task->is_futile) {
        return YARD_OK;
    }
    window area;
    YARD_TRY(
        window_open(memory, plan->problem, plan->best->offsets, task->sections, neighbours, count, &area));
    task->members = area.members;
    task->count = area.member_count;
    task->offsets = area.offsets;
    if (task->method == METHOD_SEARCH) {
        return run_search(task, &area.problem);
    }
    if (task->method == METHOD_FUSED) {
        return run_fused(task, &area.problem);
    }
    passes sky;
    YARD_TRY(passes_open(memory, &area.problem, &sky));
    sky.count = 1; // There is a plan already, so even the first pass may vary, and may give up.
    run_passes(task, &sky, packing_height(&area.problem, area.offsets));
    return YARD_OK;
}

yard_status attempt_run(attempt *task, const incumbent *plan) {
    if (task->method != METHOD_PASSES && task->method != METHOD_SQUEEZE) {
        return run_on_window(task, plan);
    }
    task->count = plan->problem->count;
    TAKE(&task->self.memory, task->offsets, task->count);
    if (task->method == METHOD_PASSES) {
        run_passes(task, task->sky, plan->best->height - 1);
    } else {
        run_squeeze(task, plan);
    }
    return YARD_OK;
}
