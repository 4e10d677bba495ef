// The local search. A block with pieces counts as its whole size wherever it has any.
#include "plan/squeeze.h"

#include <string.h>

/// Tuned on rectangles cut at random. The results change by under 1% within a factor of three of each.
constexpr int MAX_MEAN_DEGREE = 160;
constexpr int MAX_MEAN_DEGREE_WITH_HOLES = 1000;
constexpr int MAX_BORDERS = 1 << 22;
constexpr int LEAST_WEIGHT = 16;
constexpr int WEIGHT_STEP = 8;
constexpr int MAX_WEIGHT = 1 << 18;
constexpr int SIZE_BITS = 43; ///< With the weights' bits, this keeps costs within 63.
constexpr int MOVES_PER_DECAY = 10000;
constexpr int QUEUE_CHOICE = 4;
constexpr uint64_t WORK_PER_MOVE = 60;
constexpr uint64_t WORK_PER_BORDER = 9;
constexpr uint64_t WORK_PER_NEIGHBOUR = 30;

static bool live_together(const packing *problem, const block *a, const block *b) {
    for (uint32_t i = 0, k = 0; i < rectangles_in(a) && k < rectangles_in(b);) {
        piece one = rectangle_of(problem, a, i);
        piece other = rectangle_of(problem, b, k);
        if (one.first < other.end && other.first < one.end) {
            return true;
        }
        i += one.end <= other.end;
        k += one.end > other.end;
    }
    return false;
}

bool squeeze_suits(const packing *problem, const crowd *density, uint64_t height) {
    uint64_t total = height;
    for (uint32_t i = 0; i < problem->count && total >> SIZE_BITS == 0; i++) {
        total += problem->blocks[i].size;
    }
    uint64_t degree = density->has_holes ? MAX_MEAN_DEGREE_WITH_HOLES : MAX_MEAN_DEGREE;
    return 2 * density->pairs <= degree * problem->count && total >> SIZE_BITS == 0;
}

yard_status squeeze_open(scratch *memory, const packing *problem, const crowd *density, const finder *boxes,
                         squeeze *out) {
    *out = (squeeze){.problem = problem, .boxes = boxes, .ceiling = UINT64_MAX};
    for (uint32_t i = 0; i < problem->count; i++) {
        out->contact += (int64_t)problem->blocks[i].size;
    }
    out->contact = out->contact / MAX(problem->count, 1) / 2 + 1;
    size_t longest_list = (size_t)2 * density->most_neighbours;
    out->border_room = (uint32_t)MAX(MIN(4 * density->pairs, MAX_BORDERS), longest_list);
    TAKE(memory, out->borders, out->border_room);
    TAKE_ZEROED(memory, out->lists, problem->count);
    TAKE(memory, out->neighbours, problem->count);
    TAKE(memory, out->order, longest_list);
    TAKE(memory, out->spare, longest_list);
    TAKE(memory, out->markers, longest_list + 2);
    TAKE(memory, out->sides, (size_t)2 * problem->count);
    TAKE(memory, out->queue, problem->count);
    TAKE_ZEROED(memory, out->is_queued, problem->count);
    return YARD_OK;
}

static void list_borders(planner *self, squeeze *state, uint32_t index) {
    const packing *problem = state->problem;
    const block *item = &problem->blocks[index];
    uint32_t found =
        finder_list(state->boxes, overlap_query(item->first, item->end), state->neighbours, problem->count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < found; i++) {
        uint32_t other = state->neighbours[i];
        if (other != index && live_together(problem, item, &problem->blocks[other])) {
            for (uint32_t side = 2 * other; side < 2 * other + 2; side++) {
                state->order[count++] = (keyed){(uint64_t)state->sides[side], side};
            }
        }
    }
    sort_with_spare(state->order, count, state->spare);
    if (count > state->border_room - state->border_count) {
        memset(state->lists, 0, problem->count * sizeof *state->lists);
        state->border_count = 0;
    }
    state->lists[index] = (border_list){state->border_count, count, true};
    for (uint32_t i = 0; i < count; i++) {
        state->borders[state->border_count++] = (border){state->order[i].item, LEAST_WEIGHT};
    }
    self->work += WORK_PER_NEIGHBOUR * found;
}

static void enqueue(squeeze *state, uint32_t index) {
    if (!state->is_queued[index] && !is_fixed(&state->problem->blocks[index])) {
        uint32_t slot = state->head + state->waiting++;
        state->queue[slot - (slot >= state->problem->count ? state->problem->count : 0)] = index;
        state->is_queued[index] = true;
    }
}

/// Takes one of the first few, since a fixed order falls into cycles.
static uint32_t dequeue(planner *self, squeeze *state) {
    uint32_t slot = state->head + draw_below(&self->random, MIN(state->waiting, QUEUE_CHOICE));
    slot -= slot >= state->problem->count ? state->problem->count : 0;
    uint32_t index = state->queue[slot];
    state->queue[slot] = state->queue[state->head];
    state->head = state->head + 1 == state->problem->count ? 0 : state->head + 1;
    state->waiting--;
    state->is_queued[index] = false;
    return index;
}

static void put(squeeze *state, uint32_t index, int64_t offset) {
    state->sides[(size_t)2 * index] = offset;
    state->sides[(size_t)2 * index + 1] = offset + (int64_t)state->problem->blocks[index].size;
}

void squeeze_load(squeeze *state, const uint64_t *offsets) {
    for (uint32_t i = 0; i < state->problem->count; i++) {
        put(state, i, (int64_t)offsets[i]);
    }
}

static int64_t align_down(const block *item, int64_t offset) {
    return offset - (int64_t)remainder_of((uint64_t)offset - item->phase, item->alignment);
}

static int64_t highest_offset(const squeeze *state, const block *item) {
    uint64_t highest = state->ceiling - item->extent;
    return align_down(item, (int64_t)(highest - remainder_of(highest, state->problem->grain)));
}

void squeeze_set_ceiling(planner *self, squeeze *state, uint64_t ceiling) {
    self->work += (uint64_t)8 * state->problem->count;
    state->ceiling = ceiling;
    for (uint32_t i = 0; i < state->problem->count; i++) {
        const block *item = &state->problem->blocks[i];
        if ((uint64_t)state->sides[(size_t)2 * i] + item->extent > ceiling) {
            put(state, i, highest_offset(state, item));
            enqueue(state, i);
        }
    }
}

/// Sorts a block's borders into markers, between two weightless ones at 0 and far above.
static void sort_borders(squeeze *state, uint32_t index) {
    border *borders = &state->borders[state->lists[index].first];
    uint32_t count = state->lists[index].count;
    marker *markers = state->markers;
    markers[0] = (marker){0, 0};
    for (uint32_t i = 0; i < count; i++) {
        border source = borders[i];
        int64_t position = state->sides[source.side];
        uint32_t slot = i;
        for (; markers[slot].position > position; slot--) {
            markers[slot + 1] = markers[slot];
            borders[slot] = borders[slot - 1];
        }
        markers[slot + 1] = (marker){position, source.side % 2 ? -source.weight : source.weight};
        borders[slot] = source;
    }
    markers[count + 1] = (marker){INT64_MAX / 2, 0};
}

/// Slides a block upward. `lead` is the next marker that its top meets, and `trail` that for its bottom.
static int64_t cheapest_offset(const squeeze *state, int64_t size, int64_t highest, int64_t prefers_high) {
    const marker *lead = state->markers;
    const marker *trail = state->markers;
    int64_t offset = -size;
    int64_t cost = 0;
    int64_t slope = 0;
    int64_t best = 0;
    int64_t least = INT64_MAX;
    for (int64_t next = offset; next <= highest; next = MIN(trail->position, lead->position - size)) {
        bool is_trail = trail->position == next;
        int64_t weight = is_trail ? trail->weight : lead->weight;
        trail += is_trail;
        lead += !is_trail;
        cost += slope * (next - offset) + state->contact * (is_trail ? MIN(weight, 0) : 0);
        offset = next;
        bool is_better = (cost - prefers_high < least) & (offset >= 0);
        best = is_better ? offset : best;
        least = is_better ? cost : least;
        cost += state->contact * (is_trail ? 0 : MAX(weight, 0));
        slope += is_trail ? -weight : weight;
    }
    return cost + slope * (highest - offset) - prefers_high < least ? highest : best;
}

static void move(planner *self, squeeze *state, uint32_t index) {
    const block *item = &state->problem->blocks[index];
    int64_t highest = highest_offset(state, item);
    uint32_t chance = draw_below(&self->random, 4);
    sort_borders(state, index);
    int64_t best = cheapest_offset(state, (int64_t)item->size, highest, chance % 2);
    bool rounds_down = chance >= 2 && (uint64_t)best >= item->phase;
    put(state, index, rounds_down ? align_down(item, best) : (int64_t)align_block(item, (uint64_t)best));
}

static void set_weight(squeeze *state, uint32_t index, uint32_t other, int32_t weight) {
    border *borders = &state->borders[state->lists[index].first];
    for (uint32_t i = 0, count = state->lists[index].count; i < count; i++) {
        borders[i].weight = borders[i].side / 2 == other ? weight : borders[i].weight;
    }
}

/// Finds whether a block overlaps any neighbour. With `penalises`, those pairs gain weight and are queued.
static bool find_overlaps(squeeze *state, uint32_t index, bool penalises) {
    int64_t bottom = state->sides[(size_t)2 * index];
    int64_t top = state->sides[(size_t)2 * index + 1];
    border_list own = state->lists[index];
    bool found = false;
    for (uint32_t i = own.first; i < own.first + own.count; i++) {
        border other = state->borders[i];
        if ((state->sides[other.side & ~1U] < top) & (bottom < state->sides[other.side]) & other.side) {
            if (!penalises) {
                return true;
            }
            int32_t weight = MIN(other.weight + WEIGHT_STEP + other.weight / 64, MAX_WEIGHT);
            set_weight(state, index, other.side / 2, weight);
            set_weight(state, other.side / 2, index, weight);
            enqueue(state, other.side / 2);
            enqueue(state, index);
            found = true;
        }
    }
    return found;
}

static void decay_weights(planner *self, squeeze *state) {
    border *borders = state->borders;
    for (uint32_t i = 0, count = state->border_count; i < count; i++) {
        borders[i].weight -= (borders[i].weight - LEAST_WEIGHT + 7) / 8;
    }
    self->work += state->border_count / 2;
}

bool squeeze_run(planner *self, squeeze *state, uint64_t work_limit, uint64_t *offsets) {
    while (state->waiting > 0) {
        if (self->work >= work_limit || planner_halted(self)) {
            return false;
        }
        uint32_t index = dequeue(self, state);
        if (!state->lists[index].exists) {
            list_borders(self, state, index);
        }
        uint64_t border_count = state->lists[index].count;
        self->work += border_count;
        if (find_overlaps(state, index, false)) {
            move(self, state, index);
            find_overlaps(state, index, true);
            self->work += WORK_PER_MOVE + WORK_PER_BORDER * border_count;
            if (++state->moves % MOVES_PER_DECAY == 0) {
                decay_weights(self, state);
            }
        }
    }
    for (uint32_t i = 0; i < state->problem->count; i++) {
        offsets[i] = (uint64_t)state->sides[(size_t)2 * i];
    }
    return true;
}
