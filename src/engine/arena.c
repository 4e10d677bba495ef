// An arena's heaps and groups, and the blocks that they need together.
#include "engine/arena.h"

#include <string.h>

#include "base/checked.h"
#include "base/status.h"

static yard_status add_heap(yard_arena *arena, const yard_heap *heap) {
    if (arena->heap_count == COUNT_OF(arena->heaps)) {
        return yard_fail(YARD_INVALID_ARGUMENT, "an arena has at most %zu heaps", COUNT_OF(arena->heaps));
    }
    YARD_TRY(supply_init(&arena->heaps[arena->heap_count].source, heap));
    arena->heap_count++;
    return YARD_OK;
}

yard_status yard_arena_create(const yard_heap *heaps, size_t count, yard_arena **out) {
    REQUIRE(out);
    if (count > 0) {
        REQUIRE(heaps);
    }
    yard_arena *arena = calloc(1, sizeof *arena);
    if (arena == nullptr) {
        return out_of_host_memory();
    }
    for (size_t i = 0; i < count; i++) {
        yard_status status = add_heap(arena, &heaps[i]);
        if (status != YARD_OK) {
            free(arena);
            return status;
        }
    }
    lock_init(&arena->layout_guard);
    lock_init(&arena->guard);
    condition_init(&arena->returned);
    list_init(&arena->groups);
    list_init(&arena->idle);
    list_init(&arena->held);
    *out = arena;
    return YARD_OK;
}

static void remove_group(yard_group *group) {
    list_remove(&group->link);
    group->withdrawn = true;
    group_release(group);
}

void yard_arena_destroy(yard_arena *arena) {
    if (arena == nullptr) {
        return;
    }
    arena_free_backings(arena);
    LIST_EACH(link, &arena->groups) {
        remove_group(CONTAINER_OF(link, yard_group, link));
    }
    for (size_t i = 0; i < arena->heap_count; i++) {
        VECTOR_FREE(&arena->heaps[i].needs);
    }
    condition_destroy(&arena->returned);
    lock_destroy(&arena->guard);
    lock_destroy(&arena->layout_guard);
    free(arena);
}

static yard_status find_route(yard_arena *arena, const yard_heap *heap, yard_device *device, unsigned sources,
                              heap_route *out) {
    out->heap = 0;
    while (out->heap < arena->heap_count && !heaps_are_same(&arena->heaps[out->heap].source.heap, heap)) {
        out->heap++;
    }
    if (out->heap == arena->heap_count) {
        YARD_TRY(add_heap(arena, heap));
    }
    // Backings get a new port when the group that uses it arrives.
    return supply_port(&arena->heaps[out->heap].source, device, sources, &out->port);
}

yard_status arena_route(yard_arena *arena, const yard_heap *heap, yard_device *device, unsigned sources,
                        heap_route *out) {
    lock_acquire(&arena->layout_guard);
    yard_status status = find_route(arena, heap, device, sources, out);
    lock_release(&arena->layout_guard);
    return status;
}

const yard_heap *arena_heap_at(yard_arena *arena, size_t index) {
    lock_acquire(&arena->layout_guard);
    const yard_heap *heap = index < arena->heap_count ? &arena->heaps[index].source.heap : nullptr;
    lock_release(&arena->layout_guard);
    return heap;
}

static void group_free(yard_group *group) {
    free(group->plan.placement.offset);
    free(group->plan.placement.arena);
    free(group->plan.placement.memory);
    free(group->plan.arenas);
    free(group->sizes);
    free(group->ranks);
    free(group);
}

yard_status group_create(size_t count, yard_group **out) {
    yard_group *group = calloc(1, sizeof *group);
    if (group == nullptr) {
        return out_of_host_memory();
    }
    group->references = 1;
    group->plan = (yard_plan){.count = count, .optimal = true};
    group->plan.placement.offset = calloc(count + 1, sizeof(uint64_t));
    group->plan.placement.arena = calloc(count + 1, sizeof(uint32_t));
    group->plan.placement.memory = calloc(count + 1, sizeof(uint32_t));
    group->sizes = calloc(count + 1, sizeof *group->sizes);
    const yard_placement *columns = &group->plan.placement;
    if (columns->offset == nullptr || columns->arena == nullptr || columns->memory == nullptr ||
        group->sizes == nullptr) {
        group_free(group);
        return out_of_host_memory();
    }
    *out = group;
    return YARD_OK;
}

void group_retain(yard_group *group) {
    group->references++;
}

void group_release(yard_group *group) {
    if (group != nullptr && --group->references == 0) {
        group_free(group);
    }
}

yard_status group_absorb(yard_group *group, const yard_plan *part, const uint32_t *buffers,
                         size_t first_heap) {
    yard_plan *plan = &group->plan;
    yard_plan_arena *arenas =
        realloc(plan->arenas, (plan->arena_count + part->arena_count + 1) * sizeof *arenas);
    if (arenas == nullptr) {
        return out_of_host_memory();
    }
    plan->arenas = arenas;
    for (size_t i = 0; i < part->count; i++) {
        size_t buffer = buffers == nullptr ? i : buffers[i];
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): a part has no more buffers than its group.
        plan->placement.offset[buffer] = part->placement.offset[i];
        plan->placement.arena[buffer] = (uint32_t)plan->arena_count + part->placement.arena[i];
        plan->placement.memory[buffer] = (uint32_t)first_heap + part->placement.memory[i];
    }
    for (size_t i = 0; i < part->arena_count; i++) {
        arenas[plan->arena_count] = part->arenas[i];
        arenas[plan->arena_count++].memory += (uint32_t)first_heap;
    }
    plan->arena_size += part->arena_size;
    plan->lower_bound += part->lower_bound;
    plan->max_load += part->max_load;
    plan->optimal &= part->optimal;
    plan->cancelled |= part->cancelled;
    return YARD_OK;
}

static int compare_by_heap_then_size(const void *left, const void *right) {
    const yard_plan_arena *a = *(const yard_plan_arena *const *)left,
                          *b = *(const yard_plan_arena *const *)right;
    if (a->memory != b->memory) {
        return a->memory < b->memory ? -1 : 1;
    }
    if (a->size != b->size) {
        return a->size > b->size ? -1 : 1;
    }
    return (a > b) - (a < b);
}

/// Pairing each group's largest with the others' largest, and so on down, gives the least total.
static yard_status rank_arenas(yard_group *group) {
    const yard_plan *plan = &group->plan;
    const yard_plan_arena **sorted = calloc(plan->arena_count + 1, sizeof *sorted);
    group->ranks = calloc(plan->arena_count + 1, sizeof *group->ranks);
    if (sorted == nullptr || group->ranks == nullptr) {
        free(sorted);
        return out_of_host_memory();
    }
    for (size_t i = 0; i < plan->arena_count; i++) {
        sorted[i] = &plan->arenas[i];
    }
    qsort(sorted, plan->arena_count, sizeof *sorted, compare_by_heap_then_size);
    for (size_t i = 1; i < plan->arena_count; i++) {
        if (sorted[i]->memory == sorted[i - 1]->memory) {
            group->ranks[sorted[i] - plan->arenas] = group->ranks[sorted[i - 1] - plan->arenas] + 1;
        }
    }
    free(sorted);
    return YARD_OK;
}

static yard_status reserve_needs(yard_arena *arena, const yard_group *group) {
    for (size_t i = 0; i < group->plan.arena_count; i++) {
        YARD_TRY(VECTOR_RESERVE(&arena->heaps[group->plan.arenas[i].memory].needs, group->ranks[i] + 1));
    }
    return YARD_OK;
}

/// The room for them is reserved.
static void raise_needs(yard_arena *arena, const yard_group *group) {
    for (size_t i = 0; i < group->plan.arena_count; i++) {
        const yard_plan_arena *wanted = &group->plan.arenas[i];
        arena_heap *heap = &arena->heaps[wanted->memory];
        if (wanted->size == 0) {
            continue;
        }
        while (heap->needs.count <= group->ranks[i]) {
            heap->needs.items[heap->needs.count++] =
                (yard_block){wanted->memory, heap->source.heap.device, 0, 1};
        }
        yard_block *need = &heap->needs.items[group->ranks[i]];
        need->size = MAX(need->size, (size_t)wanted->size);
        need->alignment = MAX(need->alignment, (size_t)wanted->alignment);
    }
}

static yard_status join(yard_arena *arena, yard_group *group) {
    if (group->plan.arena_size > SIZE_MAX) {
        return yard_fail(YARD_OVERFLOW, "a plan of %s does not fit this machine's addresses",
                         yard_size_text_of(group->plan.arena_size).text);
    }
    YARD_TRY(rank_arenas(group));
    lock_acquire(&arena->layout_guard);
    yard_status status = reserve_needs(arena, group);
    if (status == YARD_OK) {
        raise_needs(arena, group);
        group->arena = arena;
        group->version = ++arena->version;
        list_append(&arena->groups, &group->link);
    }
    lock_release(&arena->layout_guard);
    return status;
}

yard_status arena_adopt(yard_arena *arena, yard_status status, yard_group *group, yard_group **out) {
    if (status == YARD_OK) {
        status = join(arena, group);
    }
    if (status == YARD_OK) {
        *out = group;
    } else if (group != nullptr) {
        group_free(group);
    }
    return status;
}

static yard_status check_heaps(yard_arena *arena, const yard_problem *problem) {
    for (size_t i = 0; i < MAX(problem->memory_count, 1); i++) {
        const yard_heap *heap = arena_heap_at(arena, i);
        if (heap == nullptr) {
            return yard_fail(YARD_INVALID_ARGUMENT, "the arena has no heap for the plan's memory %zu", i);
        }
        if (heap->bins && !problem->bins) {
            return yard_fail(YARD_INVALID_PLAN, "heap %zu cannot be subdivided, so it needs a plan of bins",
                             i);
        }
    }
    return YARD_OK;
}

yard_status yard_arena_add_plan(yard_arena *arena, const yard_problem *problem,
                                const yard_placement *placement, yard_group **out) {
    REQUIRE(arena);
    REQUIRE(problem);
    REQUIRE(out);
    YARD_TRY(check_heaps(arena, problem));
    yard_plan *plan = nullptr;
    YARD_TRY(yard_plan_check(problem, placement, nullptr, &plan));
    yard_group *group = nullptr;
    yard_status status = group_create(problem->count, &group);
    if (status == YARD_OK) {
        for (size_t i = 0; i < problem->count; i++) {
            group->sizes[i] = problem->size[i];
        }
        status = group_absorb(group, plan, nullptr, 0);
    }
    yard_plan_destroy(plan);
    return arena_adopt(arena, status, group, out);
}

void yard_group_withdraw(yard_group *group) {
    if (group == nullptr) {
        return;
    }
    yard_arena *arena = group->arena;
    lock_acquire(&arena->layout_guard);
    remove_group(group);
    for (size_t i = 0; i < arena->heap_count; i++) {
        arena->heaps[i].needs.count = 0;
    }
    LIST_EACH(link, &arena->groups) {
        raise_needs(arena, CONTAINER_OF(link, yard_group, link));
    }
    arena->version++;
    lock_release(&arena->layout_guard);
}

const yard_plan *yard_group_plan(const yard_group *group) {
    return group == nullptr ? nullptr : &group->plan;
}

size_t yard_arena_blocks(yard_arena *arena, yard_block *blocks, size_t capacity) {
    if (arena == nullptr) {
        return 0;
    }
    size_t count = 0;
    lock_acquire(&arena->layout_guard);
    for (size_t heap = 0; heap < arena->heap_count; heap++) {
        for (size_t rank = 0; rank < arena->heaps[heap].needs.count; rank++, count++) {
            if (blocks != nullptr && count < capacity) {
                blocks[count] = arena->heaps[heap].needs.items[rank];
            }
        }
    }
    lock_release(&arena->layout_guard);
    return count;
}
