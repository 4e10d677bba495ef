// The planner's entry points.
#include <string.h>

#include "plan/arenas.h"
#include "plan/check.h"
#include "plan/layout.h"
#include "plan/result.h"

static const char *const strategy_names[] = {
    [YARD_STRATEGY_DEFAULT] = "default",   [YARD_STRATEGY_GREEDY] = "greedy",
    [YARD_STRATEGY_NO_REUSE] = "no-reuse", [YARD_STRATEGY_BINS] = "bins",
    [YARD_STRATEGY_CALLBACK] = "callback",
};

const char *yard_strategy_name(yard_strategy strategy) {
    return (size_t)strategy < COUNT_OF(strategy_names) ? strategy_names[strategy] : nullptr;
}

yard_status yard_strategy_from_name(const char *name, yard_strategy *out) {
    REQUIRE(name);
    REQUIRE(out);
    for (size_t i = 0; i < COUNT_OF(strategy_names); i++) {
        if (strcmp(name, strategy_names[i]) == 0) {
            *out = (yard_strategy)i;
            return YARD_OK;
        }
    }
    return yard_fail(YARD_NOT_FOUND,
                     "there is no strategy \"%s\": choose default, greedy, no-reuse, bins or callback", name);
}

static yard_status lay_out_one_memory(planner *self, const model *source, uint64_t deadline, layout *out) {
    const yard_problem *problem = source->work.problem;
    goal target = {capacity_of(problem, 0), deadline, source->hint, !splits_memories(problem)};
    solution placed = {.offsets = out->offset};
    YARD_TRY(arrange(self, problem, &source->whole, target, &placed, out->arena));
    out->size = placed.height;
    out->excess = subtract_or_zero(placed.height, target.capacity);
    out->lower_bound = MAX(out->lower_bound, placed.lower_bound);
    out->cannot_fit = out->lower_bound > target.capacity;
    return YARD_OK;
}

static yard_status lay_out(planner *self, const model *source, layout *out) {
    const yard_problem *problem = source->work.problem;
    bool has_parts = problem->memory_count > 1 || splits_memories(problem);
    bool enumerates = has_parts && source->whole.count != 0 && source->whole.count <= ENUMERATION_LIMIT &&
                      self->shared->options.strategy == YARD_STRATEGY_DEFAULT;
    uint64_t deadline = planner_share(self, self->shared->budget, 1, enumerates ? 2 : 1);
    YARD_TRY(layout_open(&self->memory, source, out));
    planner_report(self, 0, source->lower_bound);
    if (problem->memory_count > 1) {
        YARD_TRY(distribute(self, source, deadline, out));
    } else {
        YARD_TRY(lay_out_one_memory(self, source, deadline, out));
    }
    planner_report(self, out->size, out->lower_bound);
    if (enumerates && !out->is_cheapest && !out->cannot_fit) {
        YARD_TRY(enumerate(self, source, self->shared->budget, out));
    }
    return YARD_OK;
}

/// Gives each buffer the place of its block, and numbers arenas across the memories.
static void place_buffers(const model *source, const layout *blocks, const yard_placement *at) {
    uint32_t first_arena[YARD_PLAN_MAX_MEMORIES + 1] = {};
    for (uint32_t i = 0; i < source->work.count; i++) {
        uint32_t index = block_of(source, i);
        at->offset[i] = blocks->offset[index] + shift_of(&source->work, i);
        at->memory[i] = blocks->memory != nullptr ? blocks->memory[index] : 0;
        at->arena[i] = blocks->arena != nullptr ? blocks->arena[index] : at->memory[i];
        first_arena[at->memory[i] + 1] = MAX(first_arena[at->memory[i] + 1], at->arena[i] + 1);
    }
    for (size_t memory = 1; memory < COUNT_OF(first_arena); memory++) {
        first_arena[memory] += first_arena[memory - 1];
    }
    for (uint32_t i = 0; i < source->work.count && blocks->arena != nullptr; i++) {
        at->arena[i] += first_arena[at->memory[i]];
    }
}

static void state_bounds(const model *source, uint64_t lower_bound, yard_plan *plan) {
    plan->max_load = source->whole.max_load;
    plan->lower_bound = lower_bound;
    plan->optimal = source->work.problem->memory_count <= 1 && plan->arena_size == lower_bound;
}

static yard_status plan_by_strategy(planner *self, const model *source, yard_plan **plan) {
    layout blocks;
    YARD_TRY(lay_out(self, source, &blocks));
    YARD_TRY(result_create(self->shared->options.allocator, source->work.count, plan));
    place_buffers(source, &blocks, &(*plan)->placement);
    YARD_TRY(result_measure(source->work.problem, *plan));
    state_bounds(source, blocks.lower_bound, *plan);
    (*plan)->optimal |= blocks.is_cheapest;
    (*plan)->cancelled = self->shared->cancelled;
    if (blocks.excess != 0) {
        YARD_TRY(result_find_overload(&self->memory, source, *plan));
        (*plan)->verdict =
            blocks.cannot_fit || (*plan)->overload.count != 0 ? YARD_DOES_NOT_FIT : YARD_UNDECIDED;
    }
    return YARD_OK;
}

static yard_status plan_by_callback(planner *self, const model *source, yard_plan **plan) {
    const yard_plan_options *options = &self->shared->options;
    const yard_problem *problem = source->work.problem;
    YARD_TRY(result_create(options->allocator, problem->count, plan));
    yard_placement at = (*plan)->placement;
    YARD_TRY(options->place(options->context, problem, &at));
    if (!splits_memories(problem)) {
        memcpy(at.arena, at.memory, problem->count * sizeof *at.arena);
    }
    YARD_TRY(check_plan(&self->memory, &source->work, *plan));
    state_bounds(source, source->lower_bound, *plan);
    return YARD_OK;
}

static yard_status make_plan(planner *self, const yard_problem *problem, yard_plan **plan) {
    model source;
    YARD_TRY(model_build(self, problem, &source));
    if (self->shared->options.strategy == YARD_STRATEGY_CALLBACK) {
        YARD_TRY(plan_by_callback(self, &source, plan));
    } else {
        YARD_TRY(plan_by_strategy(self, &source, plan));
    }
    planner_finish(self, *plan);
    return YARD_OK;
}

/// Hands over a finished plan if it is wanted, and otherwise releases it.
static yard_status deliver(yard_status status, yard_plan *plan, yard_plan **out) {
    if (status == YARD_OK && out != nullptr) {
        *out = plan;
    } else {
        yard_plan_destroy(plan);
    }
    return status;
}

yard_status yard_plan_create(const yard_problem *problem, const yard_plan_options *options, yard_plan **out) {
    REQUIRE(problem);
    REQUIRE(out);
    supervisor shared;
    planner self;
    yard_plan *plan = nullptr;
    YARD_TRY(
        planner_open(&self, &shared, options != nullptr ? *options : (yard_plan_options){}, problem->count));
    yard_status status = make_plan(&self, problem, &plan);
    planner_close(&self);
    return deliver(status, plan, out);
}

static void copy_placement(const yard_placement *from, const yard_plan *plan) {
    for (size_t i = 0; i < plan->count; i++) {
        plan->placement.offset[i] = from->offset[i];
        plan->placement.memory[i] = from->memory != nullptr ? from->memory[i] : 0;
        plan->placement.arena[i] = from->arena != nullptr ? from->arena[i] : plan->placement.memory[i];
    }
}

static yard_status adopt_placement(planner *self, const yard_problem *problem,
                                   const yard_placement *placement, bool with_bounds, yard_plan **plan) {
    model source;
    YARD_TRY(workload_open(&self->memory, problem, &source.work));
    YARD_TRY(result_create(self->shared->options.allocator, problem->count, plan));
    copy_placement(placement, *plan);
    YARD_TRY(check_plan(&self->memory, &source.work, *plan));
    if (with_bounds) {
        YARD_TRY(model_build(self, problem, &source));
        state_bounds(&source, source.lower_bound, *plan);
    }
    return YARD_OK;
}

static yard_plan_options only_the_allocator_of(const yard_plan_options *options) {
    return (yard_plan_options){.allocator =
                                   options != nullptr ? options->allocator : (yard_plan_allocator){}};
}

yard_status yard_plan_check(const yard_problem *problem, const yard_placement *placement,
                            const yard_plan_options *options, yard_plan **out) {
    REQUIRE(problem);
    REQUIRE(placement);
    if (problem->count != 0) {
        REQUIRE(placement->offset);
    }
    supervisor shared;
    planner self;
    yard_plan *plan = nullptr;
    YARD_TRY(planner_open(&self, &shared, only_the_allocator_of(options), problem->count));
    yard_status status = adopt_placement(&self, problem, placement, out != nullptr, &plan);
    planner_close(&self);
    return deliver(status, plan, out);
}

yard_status yard_plan_lower_bound(const yard_problem *problem, const yard_plan_options *options,
                                  uint64_t *out) {
    REQUIRE(problem);
    REQUIRE(out);
    supervisor shared;
    planner self;
    model source;
    YARD_TRY(planner_open(&self, &shared, only_the_allocator_of(options), problem->count));
    yard_status status = model_build(&self, problem, &source);
    planner_close(&self);
    if (status == YARD_OK) {
        *out = source.lower_bound;
    }
    return status;
}
