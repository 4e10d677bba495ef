// The caller's plan.
#include "plan/result.h"

typedef struct result {
    yard_plan plan;
    scratch storage; ///< Everything that the plan points at.
} result;

static scratch *storage_of(yard_plan *plan) {
    return &CONTAINER_OF(plan, result, plan)->storage;
}

static yard_status take_placement(yard_plan *plan) {
    TAKE_ZEROED(storage_of(plan), plan->placement.offset, plan->count);
    TAKE_ZEROED(storage_of(plan), plan->placement.arena, plan->count);
    TAKE_ZEROED(storage_of(plan), plan->placement.memory, plan->count);
    return YARD_OK;
}

yard_status result_create(yard_plan_allocator allocator, size_t count, yard_plan **out) {
    scratch outside;
    result *record;
    scratch_init(&outside, allocator, nullptr);
    TAKE(&outside, record, 1);
    list_remove(&outside.arrays); // The record outlives this function.
    record->plan = (yard_plan){.count = count, .allocator = allocator};
    scratch_init(&record->storage, allocator, nullptr);
    *out = &record->plan;
    return take_placement(*out);
}

void yard_plan_destroy(yard_plan *plan) {
    if (plan == nullptr) {
        return;
    }
    scratch outside;
    scratch_init(&outside, storage_of(plan)->allocator, nullptr);
    scratch_rewind(storage_of(plan), 0);
    scratch_drop(&outside, CONTAINER_OF(plan, result, plan));
}

static uint64_t lowest_bit(uint64_t value) {
    return value & (~value + 1);
}

yard_status result_measure(const yard_problem *problem, yard_plan *plan) {
    const yard_placement *at = &plan->placement;
    plan->arena_count = splits_memories(problem) ? 0 : memory_count_of(problem);
    for (size_t i = 0; i < plan->count; i++) {
        plan->arena_count = MAX(plan->arena_count, (size_t)at->arena[i] + 1);
    }
    TAKE(storage_of(plan), plan->arenas, plan->arena_count);
    for (uint32_t i = 0; i < plan->arena_count; i++) {
        plan->arenas[i] = (yard_plan_arena){.alignment = 1, .memory = splits_memories(problem) ? 0 : i};
    }
    for (uint32_t i = 0; i < plan->count; i++) {
        yard_plan_arena *arena = &plan->arenas[at->arena[i]];
        arena->size = MAX(arena->size, at->offset[i] + problem->size[i]);
        arena->alignment = MAX(arena->alignment, lowest_bit(alignment_of(problem, i)));
        arena->alignment = MAX(arena->alignment, lowest_bit(min_alignment_of(problem, i)));
        arena->memory = at->memory[i];
        plan->cost += weight_of(problem, i) * cost_of(problem, at->memory[i]);
    }
    for (size_t i = 0; i < plan->arena_count; i++) {
        if (ckd_add(&plan->arena_size, plan->arena_size, plan->arenas[i].size)) {
            return yard_fail(YARD_OVERFLOW, "together the arenas take 2^64 bytes or more");
        }
    }
    return YARD_OK;
}

/// Whether a holding must be in `memory`. YARD_NO_INDEX stands for all memories together.
static bool weighs_on(const model *source, const holding *part, uint32_t memory) {
    return memory == YARD_NO_INDEX || source->work.problem->memory_count <= 1 ||
           source->tie[block_of(source, part->owner)] == memory;
}

static yard_overload find_peak(const model *source, holdings held, timeline events, uint32_t memory) {
    yard_overload peak = {.memory = memory};
    uint64_t load = 0;
    uint32_t index;
    for (bool is_birth; timeline_next(&events, &index, &is_birth);) {
        const holding *part = &held.items[index];
        if (weighs_on(source, part, memory)) {
            load += is_birth ? part->high - part->low : part->low - part->high;
            peak.time = load > peak.load ? part->lower : peak.time;
            peak.load = MAX(peak.load, load);
        }
    }
    for (uint32_t i = 0; i < memory_count_of(source->work.problem); i++) {
        if ((memory == YARD_NO_INDEX || memory == i) &&
            ckd_add(&peak.capacity, peak.capacity, capacity_of(source->work.problem, i))) {
            peak.capacity = UINT64_MAX;
        }
    }
    return peak;
}

static yard_status list_overload(scratch *memory, const model *source, holdings held, yard_plan *plan) {
    yard_overload *overload = &plan->overload;
    keyed *live;
    TAKE(memory, live, held.count);
    for (size_t i = 0; i < held.count; i++) {
        const holding *part = &held.items[i];
        if (part->lower <= overload->time && overload->time < part->upper &&
            weighs_on(source, part, overload->memory)) {
            live[overload->count++] = (keyed){~(part->high - part->low), part->owner};
        }
    }
    YARD_TRY(sort_keyed(memory, live, overload->count));
    TAKE(storage_of(plan), overload->buffers, overload->count);
    for (size_t i = 0; i < overload->count; i++) {
        overload->buffers[i] = live[i].item;
    }
    return YARD_OK;
}

yard_status result_find_overload(scratch *memory, const model *source, yard_plan *plan) {
    if (!may_overload(source)) {
        return YARD_OK;
    }
    holdings held;
    timeline events;
    YARD_TRY(holdings_of_families(memory, &source->work, &held));
    YARD_TRY(timeline_open(memory, held, &events));
    uint32_t count = memory_count_of(source->work.problem);
    for (uint32_t i = 0; i < count + (count > 1); i++) {
        yard_overload peak = find_peak(source, held, events, i < count ? i : YARD_NO_INDEX);
        if (peak.load > peak.capacity) {
            plan->overload = peak;
            return list_overload(memory, source, held, plan);
        }
    }
    return YARD_OK;
}
