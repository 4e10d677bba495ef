// Turning lifetimes into a group: each heap's buffers go to the planner, or a stored plan to the checker.
#include "base/checked.h"
#include "base/status.h"
#include "engine/arena.h"

/// One heap's buffers as the planner's columns, with room for all of a group's.
typedef struct columns {
    uint32_t *buffer; ///< The index in the group.
    int64_t *lower, *upper;
    uint64_t *size, *alignment;
    const char **name;
    yard_placement stored;
} columns;

static void columns_free(columns *table) {
    free(table->buffer);
    free(table->lower);
    free(table->upper);
    free(table->size);
    free(table->alignment);
    free(table->name);
    free(table->stored.offset);
    free(table->stored.arena);
}

static yard_status columns_allocate(columns *table, size_t count) {
    count++;
    *table = (columns){
        .buffer = calloc(count, sizeof(uint32_t)),
        .lower = calloc(count, sizeof(int64_t)),
        .upper = calloc(count, sizeof(int64_t)),
        .size = calloc(count, sizeof(uint64_t)),
        .alignment = calloc(count, sizeof(uint64_t)),
        .name = calloc(count, sizeof(char *)),
        .stored = {.offset = calloc(count, sizeof(uint64_t)), .arena = calloc(count, sizeof(uint32_t))},
    };
    bool complete = table->buffer && table->lower && table->upper && table->size && table->alignment &&
                    table->name && table->stored.offset && table->stored.arena;
    return complete ? YARD_OK : out_of_host_memory();
}

static yard_problem gather(const lifetime *buffers, size_t count, size_t heap, const columns *table) {
    yard_problem problem = {.lower = table->lower,
                            .upper = table->upper,
                            .size = table->size,
                            .alignment = table->alignment,
                            .name = table->name};
    for (size_t i = 0; i < count; i++) {
        if (buffers[i].heap == heap) {
            size_t row = problem.count++;
            table->buffer[row] = (uint32_t)i;
            table->lower[row] = buffers[i].lower;
            table->upper[row] = buffers[i].upper;
            table->size[row] = buffers[i].size;
            table->alignment[row] = buffers[i].alignment;
            table->name[row] = buffers[i].name;
        }
    }
    return problem;
}

static yard_status check_stored(yard_problem *problem, const yard_plan *stored, const yard_heap *heap,
                                const columns *table, yard_plan **out) {
    // A group numbers its arenas across heaps, and the checker sees one heap.
    uint32_t first = UINT32_MAX, last = 0;
    for (size_t row = 0; row < problem->count; row++) {
        size_t buffer = table->buffer[row];
        table->stored.offset[row] = stored->placement.offset[buffer];
        table->stored.arena[row] = stored->placement.arena == nullptr ? 0 : stored->placement.arena[buffer];
        first = MIN(first, table->stored.arena[row]);
        last = MAX(last, table->stored.arena[row]);
    }
    for (size_t row = 0; row < problem->count; row++) {
        table->stored.arena[row] -= first;
    }
    if (last > first && !problem->bins) {
        uint64_t limit = yard_device_describe(heap->device)->max_allocation_size;
        problem->max_arena_size = limit == 0 ? INT64_MAX : limit;
    }
    return yard_plan_check(problem, &table->stored, nullptr, out);
}

static yard_status options_for(const yard_planning *planning, const yard_device *device,
                               yard_plan_options *out) {
    const yard_planner *chosen = nullptr;
    for (size_t i = 0; i < planning->planner_count; i++) {
        const yard_planner *planner = &planning->planners[i];
        if (planner->device == device || (planner->device == nullptr && chosen == nullptr)) {
            chosen = planner;
        }
    }
    *out = chosen == nullptr ? (yard_plan_options){} : chosen->options;
    if (chosen == nullptr || chosen->strategy == nullptr) {
        return YARD_OK;
    }
    return yard_strategy_from_name(chosen->strategy, &out->strategy);
}

static yard_status solve(yard_problem *problem, const yard_planning *planning, const yard_heap *heap,
                         yard_plan **out) {
    yard_plan_options options;
    YARD_TRY(options_for(planning, heap->device, &options));
    YARD_TRY(yard_plan_create(problem, &options, out));
    uint64_t limit = yard_device_describe(heap->device)->max_allocation_size;
    if (problem->bins || limit == 0 || (*out)->arena_size <= limit) {
        return YARD_OK;
    }
    // OpenCL devices often cap one allocation at a quarter of their memory.
    yard_plan_destroy(*out);
    problem->max_arena_size = limit;
    return yard_plan_create(problem, &options, out);
}

static yard_status plan_heaps(yard_arena *arena, const lifetime *buffers, size_t count,
                              const yard_planning *planning, const columns *table, yard_group *group) {
    const yard_heap *heap = nullptr;
    for (size_t index = 0; (heap = arena_heap_at(arena, index)) != nullptr; index++) {
        yard_problem problem = gather(buffers, count, index, table);
        if (problem.count == 0) {
            continue;
        }
        problem.bins = heap->bins;
        yard_plan *part = nullptr;
        YARD_TRY(planning->stored != nullptr ? check_stored(&problem, planning->stored, heap, table, &part)
                                             : solve(&problem, planning, heap, &part));
        yard_status status = group_absorb(group, part, table->buffer, index);
        yard_plan_destroy(part);
        YARD_TRY(status);
    }
    return YARD_OK;
}

static yard_status check_planning(const yard_planning *planning, size_t count) {
    REQUIRE_UNRESERVED(planning);
    if (planning->planner_count > 0) {
        REQUIRE(planning->planners);
    }
    if (planning->stored != nullptr) {
        REQUIRE(planning->stored->placement.offset);
        if (planning->stored->count != count) {
            return yard_fail(YARD_INVALID_PLAN, "the stored plan has %zu buffers, but there are %zu",
                             planning->stored->count, count);
        }
    }
    return YARD_OK;
}

yard_status arena_plan(yard_arena *arena, const lifetime *buffers, size_t count,
                       const yard_planning *planning, yard_group **out) {
    static const yard_planning defaults = {};
    planning = planning == nullptr ? &defaults : planning;
    YARD_TRY(check_planning(planning, count));
    yard_group *group = nullptr;
    YARD_TRY(group_create(count, &group));
    for (size_t i = 0; i < count; i++) {
        group->sizes[i] = buffers[i].size;
    }
    columns table;
    yard_status status = columns_allocate(&table, count);
    if (status == YARD_OK) {
        status = plan_heaps(arena, buffers, count, planning, &table, group);
    }
    columns_free(&table);
    return arena_adopt(arena, status, group, out);
}
