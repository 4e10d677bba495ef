// The tree of spans.
#include "plan/finder.h"

#include "base/checked.h"
#include "plan/sort.h"

/// Puts a zero between each two bits.
static uint64_t spread_bits(uint64_t value) {
    value = (value | value << 16) & 0x0000ffff0000ffffU;
    value = (value | value << 8) & 0x00ff00ff00ff00ffU;
    value = (value | value << 4) & 0x0f0f0f0f0f0f0f0fU;
    value = (value | value << 2) & 0x3333333333333333U;
    return (value | value << 1) & 0x5555555555555555U;
}

static uint64_t z_order(int32_t x, int32_t y) {
    return spread_bits((uint64_t)x) << 1 | spread_bits((uint64_t)y);
}

static size_t nodes_for(size_t children) {
    return MAX(divide_up(children, FINDER_FAN), 1);
}

static yard_status take_levels(scratch *memory, finder *index) {
    size_t nodes = index->count;
    do {
        nodes = nodes_for(nodes);
        finder_node *level;
        TAKE(memory, level, nodes);
        for (size_t i = 0; i < nodes; i++) {
            level[i] =
                (finder_node){.rank = {ABSENT, ABSENT, ABSENT, ABSENT, ABSENT, ABSENT, ABSENT, ABSENT}};
        }
        index->levels[index->level_count++] = level;
    } while (nodes > 1);
    return YARD_OK;
}

yard_status finder_build(scratch *memory, const point *points, uint32_t count, finder *out) {
    *out = (finder){.count = count};
    keyed *order;
    TAKE(memory, order, count);
    for (uint32_t i = 0; i < count; i++) {
        order[i] = (keyed){(uint64_t)points[i].size, i};
    }
    // Equal spans go by size, or a query with a limit on size would have to visit them all.
    YARD_TRY(sort_keyed(memory, order, count));
    for (uint32_t i = 0; i < count; i++) {
        order[i].key = z_order(points[order[i].item].x, points[order[i].item].y);
    }
    YARD_TRY(sort_keyed(memory, order, count));
    YARD_TRY(take_levels(memory, out));
    TAKE(memory, out->item_at, count);
    TAKE(memory, out->slot_of, count);
    for (uint32_t slot = 0; slot < count; slot++) {
        uint32_t item = order[slot].item;
        finder_node *leaf = &out->levels[0][slot / FINDER_FAN];
        leaf->x[slot % FINDER_FAN] = points[item].x;
        leaf->y[slot % FINDER_FAN] = points[item].y;
        leaf->size[slot % FINDER_FAN] = points[item].size;
        out->item_at[slot] = item;
        out->slot_of[item] = slot;
    }
    scratch_drop(memory, order);
    return YARD_OK;
}

/// Brings a node's entry in its parent up to date, and tells whether that changed it.
static bool summarise(finder *index, unsigned level, size_t position) {
    const finder_node *node = &index->levels[level][position];
    point bound = {0, INT32_MAX, INT32_MAX};
    int32_t rank = ABSENT;
    for (int i = 0; i < FINDER_FAN; i++) {
        int32_t absent = node->rank[i] == ABSENT ? INT32_MAX : 0; // A mask, since a branch would be a guess.
        bound.x = MAX(bound.x, node->x[i] & ~absent);
        bound.y = MIN(bound.y, node->y[i] | absent);
        bound.size = MIN(bound.size, node->size[i] | absent);
        rank = MIN(rank, node->rank[i]);
    }
    finder_node *parent = &index->levels[level + 1][position / FINDER_FAN];
    size_t lane = position % FINDER_FAN;
    bool changed = ((parent->x[lane] ^ bound.x) | (parent->y[lane] ^ bound.y) |
                    (parent->size[lane] ^ bound.size) | (parent->rank[lane] ^ rank)) != 0;
    parent->x[lane] = bound.x;
    parent->y[lane] = bound.y;
    parent->size[lane] = bound.size;
    parent->rank[lane] = rank;
    return changed;
}

void finder_rank_all(finder *index, const int32_t *ranks) {
    for (uint32_t slot = 0; slot < index->count; slot++) {
        index->levels[0][slot / FINDER_FAN].rank[slot % FINDER_FAN] = ranks[index->item_at[slot]];
    }
    size_t nodes = index->count;
    for (unsigned level = 0; level + 1 < index->level_count; level++) {
        nodes = nodes_for(nodes);
        for (size_t position = 0; position < nodes; position++) {
            summarise(index, level, position);
        }
    }
}

void finder_rank(finder *index, uint32_t item, int32_t rank) {
    size_t position = index->slot_of[item];
    index->levels[0][position / FINDER_FAN].rank[position % FINDER_FAN] = rank;
    for (unsigned level = 0; level + 1 < index->level_count; level++) {
        position /= FINDER_FAN;
        if (!summarise(index, level, position)) {
            return;
        }
    }
}

/// The ranks of the children that may hold a match, and ABSENT for the others.
static void match_children(const finder_node *restrict node, point query, int32_t *restrict ranks) {
    for (int i = 0; i < FINDER_FAN; i++) {
        int32_t miss = (node->x[i] < query.x) | (node->y[i] > query.y) | (node->size[i] > query.size);
        ranks[i] = node->rank[i] | (-miss & ABSENT);
    }
}

/// The least rank in the high half, and its lane in the low half.
static uint64_t best_lane(const int32_t *ranks) {
    uint64_t best = UINT64_MAX;
    for (unsigned i = 0; i < FINDER_FAN; i++) {
        best = MIN(best, (uint64_t)ranks[i] << 32 | i);
    }
    return best;
}

void finder_map_sections(const finder *index, uint32_t section_count, uint32_t *slots) {
    uint32_t section = 0;
    for (uint32_t slot = 0; slot < index->count; slot++) {
        const finder_node *leaf = &index->levels[0][slot / FINDER_FAN];
        uint32_t first = (uint32_t)leaf->x[slot % FINDER_FAN];
        // In Z-order a span comes after the points (s, s) that share its first's highest bits, up to the
        // highest one in which its ends differ.
        uint32_t last_before =
            first | (((uint32_t)1 << floor_log2(first ^ (uint32_t)leaf->y[slot % FINDER_FAN])) - 1);
        for (; section <= last_before; section++) {
            slots[section] = slot;
        }
    }
    for (; section <= section_count; section++) {
        slots[section] = index->count;
    }
}

uint32_t finder_best(const finder *index, point query, uint64_t *visits) {
    return finder_best_among(index, query, 0, index->count, visits);
}

uint32_t finder_best_among(const finder *index, point query, uint32_t first, uint32_t end, uint64_t *visits) {
    if (first == end) {
        return YARD_NO_INDEX;
    }
    int32_t untried[FINDER_MAX_LEVELS][FINDER_FAN];
    uint64_t best_rank = ABSENT;
    size_t best_slot = 0;
    unsigned top = floor_log2((first ^ (end - 1)) | 1) / FINDER_FAN_BITS;
    unsigned level = top;
    size_t position = first >> (FINDER_FAN_BITS * top) >> FINDER_FAN_BITS;
    match_children(&index->levels[level][position], query, untried[level]);
    while (level <= top) {
        uint64_t best = best_lane(untried[level]);
        size_t child = position * FINDER_FAN + (uint32_t)best;
        if (best >> 32 < best_rank && level > 0) {
            untried[level--][(uint32_t)best] = ABSENT;
            position = child;
            match_children(&index->levels[level][position], query, untried[level]);
            ++*visits;
            continue;
        }
        if (best >> 32 < best_rank) {
            best_rank = best >> 32;
            best_slot = child;
        }
        level++;
        position /= FINDER_FAN;
    }
    return best_rank == ABSENT ? YARD_NO_INDEX : index->item_at[best_slot];
}

uint32_t finder_list(const finder *index, point query, uint32_t *items, uint32_t room) {
    struct visit {
        uint32_t level, position;
    } pending[FINDER_MAX_LEVELS * FINDER_FAN] = {{index->level_count - 1, 0}};
    uint32_t found = 0;
    for (size_t depth = 1; depth > 0 && found < room;) {
        struct visit here = pending[--depth];
        int32_t ranks[FINDER_FAN];
        match_children(&index->levels[here.level][here.position], query, ranks);
        for (uint32_t i = 0; i < FINDER_FAN; i++) {
            uint32_t child = here.position * FINDER_FAN + i;
            if (ranks[i] != ABSENT && here.level > 0) {
                pending[depth++] = (struct visit){here.level - 1, child};
            } else if (ranks[i] != ABSENT && found < room) {
                items[found++] = index->item_at[child];
            }
        }
    }
    return found;
}
