// Branch and bound over which blocks share an arena, and in which memory. It makes small problems exact.
#include <string.h>

#include "plan/greedy.h"
#include "plan/layout.h"
#include "plan/pack.h"

constexpr uint64_t WORK_PER_TRIAL = 3000;

/// An arena or a bin. Its members are bits, by their turn.
typedef struct part {
    uint64_t members;
    uint64_t size;
    uint32_t memory;
} part;

/// The decision about one block. Options are the parts that exist, and then a new part in each memory.
typedef struct turn {
    uint32_t block;
    uint32_t next_option;
    uint32_t part; ///< Where it is now.
    uint64_t size_before;
    uint64_t least_cost_after; ///< Of all later blocks.
    uint64_t offset;
} turn;

typedef struct enumeration {
    planner *self;
    const model *source;
    const yard_problem *rules;
    layout *best;
    uint64_t deadline;
    turn turns[ENUMERATION_LIMIT];
    part parts[ENUMERATION_LIMIT];
    uint32_t part_count;
    bool is_exact; ///< False once a part was left unsolved.
} enumeration;

static uint32_t tie_of_block(const model *source, uint32_t index) {
    return source->tie != nullptr ? source->tie[index] : YARD_NO_INDEX;
}

static uint64_t cost_in(const enumeration *state, uint32_t index, uint32_t memory) {
    return state->source->weight != nullptr ? state->source->weight[index] * cost_of(state->rules, memory)
                                            : 0;
}

/// Fixed blocks go first, so that they open the first arena of their memory. Then the largest.
static yard_status order_turns(enumeration *state) {
    const packing *whole = &state->source->whole;
    keyed *order;
    YARD_TRY(order_by_size(&state->self->memory, whole, &order));
    for (uint32_t i = 0; i < whole->count; i++) {
        order[i].key = !is_fixed(&whole->blocks[order[i].item]);
    }
    YARD_TRY(sort_keyed(&state->self->memory, order, whole->count));
    uint64_t cost_after = 0;
    for (uint32_t depth = whole->count; depth-- > 0;) {
        uint32_t index = order[depth].item;
        state->turns[depth] = (turn){.block = index, .least_cost_after = cost_after};
        uint64_t least = UINT64_MAX;
        for (uint32_t memory = 0; memory < memory_count_of(state->rules); memory++) {
            uint32_t tie = tie_of_block(state->source, index);
            least = tie == YARD_NO_INDEX || tie == memory ? MIN(least, cost_in(state, index, memory)) : least;
        }
        cost_after += least;
    }
    return YARD_OK;
}

/// The size of a bin, or UINT64_MAX if two of its members live together.
static uint64_t bin_size(const packing *whole, const uint32_t *members, uint32_t count) {
    for (uint32_t i = 1; i < count; i++) {
        const block *one = &whole->blocks[members[i - 1]];
        const block *newest = &whole->blocks[members[count - 1]];
        if (one->first < newest->end && newest->first < one->end) {
            return UINT64_MAX;
        }
    }
    return whole->blocks[members[0]].extent;
}

/// Sets the size of a part and the offsets of its members. With `enough`, any size within that will do.
static yard_status measure(enumeration *state, part *group, uint64_t enough) {
    planner *self = state->self;
    uint32_t members[ENUMERATION_LIMIT] = {};
    uint64_t offsets[ENUMERATION_LIMIT] = {};
    uint32_t count = 0;
    for (uint64_t left = group->members; left != 0; left &= left - 1) {
        members[count++] = state->turns[__builtin_ctzll(left)].block;
    }
    if (state->rules->bins) {
        group->size = bin_size(&state->source->whole, members, count);
        return YARD_OK;
    }
    size_t mark = scratch_mark(&self->memory);
    packing chosen;
    YARD_TRY(packing_select(&self->memory, &state->source->whole, members, count, &chosen));
    goal target = {.capacity = enough, .deadline = planner_share(self, state->deadline, 1, 4)};
    solution placed = {offsets, UINT64_MAX, chosen.lower_bound};
    if (chosen.lower_bound <= enough) {
        YARD_TRY(pack(self, &chosen, target, &placed));
    }
    state->is_exact &= is_settled(&placed, &target) || placed.lower_bound > enough;
    group->size = placed.height;
    count = 0;
    for (uint64_t left = group->members; left != 0; left &= left - 1) {
        state->turns[__builtin_ctzll(left)].offset = offsets[count++];
    }
    self->work += WORK_PER_TRIAL;
    scratch_rewind(&self->memory, mark);
    return YARD_OK;
}

/// Arenas that share a limit, or whose total is the aim, must each be as small as can be.
static uint64_t enough_for(const enumeration *state, const part *group) {
    return splits_memories(state->rules) ? UINT64_MAX : capacity_of(state->rules, group->memory);
}

static uint64_t size_of_memory(const enumeration *state, uint32_t memory) {
    uint64_t size = 0;
    for (uint32_t i = 0; i < state->part_count; i++) {
        size += state->parts[i].memory == memory ? state->parts[i].size : 0;
    }
    return size;
}

/// The cost of the first `count` turns.
static uint64_t cost_of_turns(const enumeration *state, uint32_t count) {
    uint64_t cost = 0;
    for (uint32_t i = 0; i < count; i++) {
        cost += cost_in(state, state->turns[i].block, state->parts[state->turns[i].part].memory);
    }
    return cost;
}

static bool is_allowed(const enumeration *state, uint32_t index, uint32_t option, uint32_t memory) {
    uint32_t tie = tie_of_block(state->source, index);
    bool is_first_in_memory = true;
    for (uint32_t i = 0; i < MIN(option, state->part_count); i++) {
        is_first_in_memory &= state->parts[i].memory != memory;
    }
    bool needs_first = is_fixed(&state->source->whole.blocks[index]) || !splits_memories(state->rules);
    return (tie == YARD_NO_INDEX || tie == memory) && (is_first_in_memory || !needs_first);
}

static void take_back(enumeration *state, uint32_t depth) {
    part *group = &state->parts[state->turns[depth].part];
    group->members &= ~((uint64_t)1 << depth);
    group->size = state->turns[depth].size_before;
    state->part_count -= group->members == 0;
}

/// Whether the blocks up to `depth` can still lead to something better, the last of them having just joined.
static yard_status is_promising(enumeration *state, uint32_t depth, bool *out) {
    part *group = &state->parts[state->turns[depth].part];
    uint64_t capacity = capacity_of(state->rules, group->memory);
    bool by_cost = state->rules->memory_count > 1;
    *out = !by_cost || state->best->excess != 0 ||
           cost_of_turns(state, depth + 1) + state->turns[depth].least_cost_after < state->best->cost;
    if (!*out || (capacity == UINT64_MAX && !splits_memories(state->rules))) {
        return YARD_OK;
    }
    YARD_TRY(measure(state, group, enough_for(state, group)));
    uint64_t limit = state->rules->max_arena_size != 0 ? state->rules->max_arena_size : ADDRESS_LIMIT;
    *out =
        group->size <= MIN(limit, ADDRESS_LIMIT) &&
        size_of_memory(state, group->memory) <= (by_cost ? capacity : MIN(capacity, state->best->size - 1));
    return YARD_OK;
}

/// Puts the block of turn `depth` in its next promising part, if there is one.
static yard_status advance(enumeration *state, uint32_t depth, bool *found) {
    turn *now = &state->turns[depth];
    *found = false;
    while (!*found && now->next_option < state->part_count + memory_count_of(state->rules)) {
        uint32_t option = now->next_option++;
        bool is_new = option >= state->part_count;
        uint32_t memory = is_new ? option - state->part_count : state->parts[option].memory;
        state->self->work += (uint64_t)2 * ENUMERATION_LIMIT;
        if (!is_allowed(state, now->block, option, memory)) {
            continue;
        }
        now->part = is_new ? state->part_count++ : option;
        part *group = &state->parts[now->part];
        *group = is_new ? (part){.memory = memory} : *group;
        group->members |= (uint64_t)1 << depth;
        now->size_before = group->size;
        YARD_TRY(is_promising(state, depth, found));
        if (!*found) {
            take_back(state, depth);
        }
    }
    return YARD_OK;
}

/// Makes the complete assignment the best layout, unless the budget is too short to place it again.
static yard_status record(enumeration *state) {
    uint64_t size = 0;
    uint32_t arena_of_part[ENUMERATION_LIMIT] = {};
    uint32_t arena_counts[YARD_PLAN_MAX_MEMORIES] = {};
    for (uint32_t i = 0; i < state->part_count; i++) {
        part again = state->parts[i];
        YARD_TRY(measure(state, &again, enough_for(state, &again)));
        if (again.size > (splits_memories(state->rules) ? state->parts[i].size : enough_for(state, &again))) {
            state->is_exact = false;
            return YARD_OK;
        }
        size += again.size;
        arena_of_part[i] = arena_counts[again.memory]++;
    }
    layout *best = state->best;
    for (uint32_t depth = 0; depth < state->source->whole.count; depth++) {
        const turn *placed = &state->turns[depth];
        best->offset[placed->block] = placed->offset;
        if (best->arena != nullptr) {
            best->arena[placed->block] = arena_of_part[placed->part];
        }
        if (best->memory != nullptr) {
            best->memory[placed->block] = state->parts[placed->part].memory;
        }
    }
    best->size = size;
    best->cost = cost_of_turns(state, state->source->whole.count);
    best->excess = 0;
    return YARD_OK;
}

static bool is_good_enough(const enumeration *state) {
    const layout *best = state->best;
    bool has_capacity = capacity_of(state->rules, 0) != UINT64_MAX;
    return state->rules->memory_count <= 1 &&
           (best->size <= best->lower_bound || (has_capacity && best->excess == 0));
}

static void conclude(enumeration *state) {
    layout *best = state->best;
    best->cannot_fit = best->excess != 0;
    if (state->rules->memory_count > 1) {
        best->is_cheapest = best->excess == 0;
    } else {
        best->lower_bound =
            MAX(best->lower_bound, best->cannot_fit ? capacity_of(state->rules, 0) + 1 : best->size);
    }
}

yard_status enumerate(planner *self, const model *source, uint64_t deadline, layout *best) {
    enumeration state = {self, source, source->work.problem, best, deadline, .is_exact = true};
    YARD_TRY(order_turns(&state));
    for (uint32_t depth = 0; !is_good_enough(&state) && planner_has_time(self, deadline);) {
        bool found;
        YARD_TRY(advance(&state, depth, &found));
        if (found && depth + 1 < source->whole.count) {
            state.turns[++depth].next_option = 0;
        } else if (found) {
            YARD_TRY(record(&state));
            take_back(&state, depth);
        } else if (depth > 0) {
            take_back(&state, --depth);
        } else {
            if (state.is_exact) {
                conclude(&state);
            }
            break;
        }
    }
    return YARD_OK;
}
