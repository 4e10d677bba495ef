// The reasoning of the exact search: raises floors, and detects that a section has run out of room.
#include "plan/node.h"

constexpr uint64_t NOWHERE = ADDRESS_LIMIT;

constexpr uint64_t WORK_PER_NODE = 120;
constexpr uint64_t WORK_PER_ENTRY = 9;

static bool overlap(const entry *a, const entry *b) {
    return (a->first < b->end) & (b->first < a->end);
}

static uint64_t top_of(const board *game, const entry *rectangle) {
    return rectangle->floor + game->items[rectangle->item].size;
}

static uint64_t align_floor(const board *game, const item *shape, uint64_t floor) {
    if (shape->is_plain || floor > shape->highest) {
        return floor;
    }
    return align_block(&game->problem->blocks[shape->block], floor - shape->low) + shape->low;
}

/// The lowest place from `floor` up that is aligned and clear of everything pinned.
static uint64_t lift(const board *game, const entry *rectangle, uint64_t floor) {
    const item *shape = &game->items[rectangle->item];
    floor = align_floor(game, shape, floor);
    for (uint32_t i = 0; i < game->pinned_count && game->pinned[i].floor < floor + shape->size; i++) {
        if (overlap(rectangle, &game->pinned[i]) && top_of(game, &game->pinned[i]) > floor) {
            floor = align_floor(game, shape, top_of(game, &game->pinned[i]));
        }
    }
    return floor;
}

static void gather_pinned(board *game, const node *state) {
    game->pinned_count = 0;
    for (uint32_t i = game->has_pins ? state->count : 0; i-- > 0;) {
        game->pinned[game->pinned_count] = state->entries[i];
        game->pinned_count += state->entries[i].standing == STANDING_PINNED;
    }
}

/// Raises the pieces of each block to the highest of them, and tells whether any moved.
static bool level_linked_pieces(board *game, node *state) {
    bool moved = false;
    for (int step = 0; step < 3; step++) {
        for (uint32_t i = 0; i < state->count; i++) {
            entry *part = &state->entries[i];
            const item *shape = &game->items[part->item];
            uint64_t *offset = &game->block_floor[shape->block];
            if (step < 2) {
                *offset = step == 0 ? 0 : MAX(*offset, part->floor - shape->low);
            } else if (part->floor < *offset + shape->low && shape->is_linked) {
                part->floor = *offset + shape->low;
                part->has_risen = moved = true;
            }
        }
    }
    game->work += WORK_PER_ENTRY * state->count;
    return moved;
}

static bool lift_risen(board *game, node *state) {
    do {
        for (uint32_t i = 0; i < state->count; i++) {
            entry *rectangle = &state->entries[i];
            if (rectangle->has_risen && rectangle->standing != STANDING_PINNED) {
                rectangle->floor = lift(game, rectangle, rectangle->floor);
                if (rectangle->floor > game->items[rectangle->item].highest) {
                    game->blame[(rectangle->first + rectangle->end) / 2] += BLAME_UNIT;
                    return false;
                }
            }
        }
    } while (game->has_links && level_linked_pieces(game, state));
    return true;
}

/// Puts the risen entries back in order, and adds their sections to `stale`.
static void reorder(board *game, node *state, range *stale) {
    entry *entries = state->entries;
    entry *risen = game->spare;
    uint32_t risen_count = 0;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < state->count; i++) {
        entry next = entries[i];
        if (!next.has_risen) {
            entries[kept++] = next;
            continue;
        }
        next.has_risen = false;
        *stale = range_join(*stale, (range){next.first, next.end});
        uint32_t slot = risen_count++;
        for (; slot > 0 && risen[slot - 1].floor < next.floor; slot--) {
            risen[slot] = risen[slot - 1];
        }
        risen[slot] = next;
    }
    for (uint32_t slot = state->count; risen_count > 0;) {
        bool is_kept_lower = kept > 0 && entries[kept - 1].floor < risen[risen_count - 1].floor;
        entries[--slot] = is_kept_lower ? entries[--kept] : risen[--risen_count];
    }
}

/// The lowest top among the neighbours that do not hang.
static uint64_t lowest_support(const board *game, const node *state, const entry *hanger) {
    uint64_t lowest = NOWHERE;
    for (uint32_t i = state->count; i > 0 && state->entries[i - 1].floor < lowest; i--) {
        const entry *other = &state->entries[i - 1];
        bool supports = overlap(hanger, other) & (other->standing != STANDING_HANGING);
        lowest = MIN(lowest, supports ? top_of(game, other) : NOWHERE);
    }
    return lowest;
}

/// Lets `hangers` rest on each other where that is lower, but never in a cycle.
static void rest_on_each_other(board *game, const node *state, entry *hangers, const uint16_t *slots,
                               uint32_t count) {
    for (bool changed = count > 1; changed; game->work += (uint64_t)count * count) {
        changed = false;
        for (uint32_t i = 0; i < count; i++) {
            uint64_t lowest = hangers[i].floor;
            for (uint32_t k = 0; k < count; k++) {
                lowest = MIN(lowest, overlap(&hangers[i], &hangers[k]) ? top_of(game, &hangers[k]) : NOWHERE);
            }
            if (lowest < hangers[i].floor) {
                lowest = lift(game, &hangers[i], MAX(lowest, state->entries[slots[i]].floor));
                changed |= lowest < hangers[i].floor;
                hangers[i].floor = MIN(lowest, hangers[i].floor);
            }
        }
    }
}

static bool raise_hangers(board *game, node *state, range *stale) {
    entry *hangers = game->spare;
    uint16_t *slots = game->slots;
    uint32_t count = 0;
    for (uint32_t i = 0; i < state->count; i++) {
        slots[count] = (uint16_t)i;
        count += state->entries[i].standing == STANDING_HANGING;
    }
    for (uint32_t i = 0; i < count; i++) {
        hangers[i] = state->entries[slots[i]];
        uint64_t support = lowest_support(game, state, &hangers[i]);
        hangers[i].floor = lift(game, &hangers[i], MAX(hangers[i].floor, support));
    }
    rest_on_each_other(game, state, hangers, slots, count);
    bool moved = false;
    for (uint32_t i = 0; i < count; i++) {
        if (hangers[i].floor > game->items[hangers[i].item].highest) {
            return false;
        }
        hangers[i].has_risen = hangers[i].floor != state->entries[slots[i]].floor;
        state->entries[slots[i]] = hangers[i];
        moved |= hangers[i].has_risen;
    }
    game->work += (uint64_t)count * state->count;
    game->has_hangers = count != 0;
    if (moved) {
        reorder(game, state, stale);
    }
    return true;
}

/// Takes a rectangle out of the room of its sections. The top bit is set if any has no room at its floor.
static uint64_t stack_downward(uint64_t *restrict room, uint64_t *restrict level, size_t count, uint64_t size,
                               uint64_t floor) {
    uint64_t shortfall = 0;
    for (size_t i = 0; i < count; i++) {
        room[i] -= size;
        level[i] = floor;
        shortfall |= room[i] - floor;
    }
    return shortfall;
}

/// A rectangle's floor, with all that must lie at or above it, may not pass the ceiling.
static bool measure_levels(board *game, const node *state, range stale) {
    for (uint32_t section = stale.first; section < stale.end; section++) {
        game->room[section] = game->ceiling[section];
        game->level[section] = NOWHERE; // A section that is empty must not pass for a valley.
    }
    for (uint32_t i = 0; i < state->count; i++) {
        const entry *rectangle = &state->entries[i];
        uint32_t first = MAX(stale.first, rectangle->first);
        uint32_t end = MIN(stale.end, rectangle->end);
        if (first >= end) {
            continue;
        }
        game->work += 6 + (end - first) / 2;
        uint64_t size = game->items[rectangle->item].size;
        if (stack_downward(&game->room[first], &game->level[first], end - first, size, rectangle->floor) >>
            63) {
            for (uint32_t section = first; section < end; section++) {
                game->blame[section] += BLAME_UNIT * ((game->room[section] - rectangle->floor) >> 63);
            }
            return false;
        }
    }
    return true;
}

/// If nothing can enter the place that a rectangle was refused, it could drop back there: we tried that.
static bool leaves_no_hole(const board *game, const node *state) {
    for (uint32_t i = 0; i < state->count && game->has_hangers; i++) {
        const entry *hanger = &state->entries[i];
        if (hanger->standing != STANDING_HANGING) {
            continue;
        }
        uint64_t hole_top = game->items[hanger->item].refused + game->items[hanger->item].size;
        uint32_t section = hanger->first;
        while (section < hanger->end && game->level[section] >= hole_top) {
            section++;
        }
        if (section == hanger->end) {
            return false;
        }
    }
    return true;
}

bool node_settle(board *game, node *state, range stale) {
    game->work += WORK_PER_NODE + WORK_PER_ENTRY * state->count;
    gather_pinned(game, state);
    bool fits = lift_risen(game, state);
    if (fits) {
        reorder(game, state, &stale);
        fits = raise_hangers(game, state, &stale) && measure_levels(game, state, stale) &&
               leaves_no_hole(game, state);
    }
    state->touched = range_join(state->touched, stale);
    return fits;
}

/// Whether two rectangles, one right on top of the other, could change places.
static bool are_twins(const board *game, const entry *a, const entry *b) {
    const item *one = &game->items[a->item];
    const item *other = &game->items[b->item];
    return a->first == b->first && a->end == b->end && one->is_plain && other->is_plain &&
           one->highest + one->size == other->highest + other->size;
}

static void hang(board *game, entry *rectangle) {
    rectangle->standing = STANDING_HANGING;
    game->items[rectangle->item].refused = rectangle->floor;
}

/// The rest of a placed piece's block cannot move any more, and everything else must now avoid it.
static void pin_block(const board *game, node *state, uint32_t owner) {
    for (uint32_t i = 0; i < state->count; i++) {
        entry *rectangle = &state->entries[i];
        if (game->items[rectangle->item].block == owner) {
            rectangle->standing = STANDING_PINNED;
        }
        rectangle->has_risen |= rectangle->standing != STANDING_PINNED;
    }
}

bool node_place(board *game, const node *parent, uint32_t index, node *child) {
    const entry placed = parent->entries[index];
    uint64_t top = top_of(game, &placed);
    child->count = 0;
    child->touched = (range){placed.first, placed.end};
    for (uint32_t i = 0; i < parent->count; i++) {
        if (i == index) {
            continue;
        }
        entry *next = &child->entries[child->count++];
        *next = parent->entries[i];
        if (!overlap(next, &placed) || next->standing == STANDING_PINNED) {
            continue;
        }
        next->standing = STANDING_FREE;
        next->has_risen = next->floor < top;
        next->floor = MAX(next->floor, top);
        // Of the two orders of twins, only the one with the higher priority below is searched.
        if (next->floor == top && are_twins(game, next, &placed) &&
            game->items[next->item].priority > game->items[placed.item].priority) {
            hang(game, next);
        }
    }
    if (game->items[placed.item].is_linked && placed.standing != STANDING_PINNED) {
        pin_block(game, child, game->items[placed.item].block);
    }
    return node_settle(game, child, child->touched);
}

/// The next offset worth trying for a block of several pieces, any of which may rest on something.
static uint64_t next_linked_offset(board *game, const node *state, uint32_t owner, uint64_t refused) {
    uint64_t lowest = NOWHERE;
    for (uint32_t i = 0; i < state->count; i++) {
        const entry *part = &state->entries[i];
        for (uint32_t k = 0; k < state->count && game->items[part->item].block == owner; k++) {
            const entry *other = &state->entries[k];
            if (overlap(part, other) && game->items[other->item].block != owner) {
                uint64_t offset = subtract_or_zero(top_of(game, other), game->items[part->item].low);
                bool skips = offset <= refused && game->is_hasty;
                game->has_skipped |= skips;
                lowest = skips ? lowest : MIN(lowest, MAX(offset, refused + game->problem->grain));
            }
            game->work++;
        }
    }
    return lowest;
}

bool node_refuse(board *game, node *state, uint32_t index, range stale) {
    const entry refused = state->entries[index];
    const item *shape = &game->items[refused.item];
    state->touched = range_join(state->touched, stale);
    if (refused.standing == STANDING_PINNED) {
        return false;
    }
    if (shape->is_linked) {
        uint64_t offset = next_linked_offset(game, state, shape->block, refused.floor - shape->low);
        state->entries[index].floor = MIN(offset + shape->low, NOWHERE);
        state->entries[index].has_risen = true;
        return node_settle(game, state, stale);
    }
    for (uint32_t i = 0; i < state->count; i++) {
        entry *other = &state->entries[i];
        if (i == index || (other->floor == refused.floor && are_twins(game, other, &refused) &&
                           game->items[other->item].size == shape->size)) {
            hang(game, other);
        }
    }
    return node_settle(game, state, stale);
}
