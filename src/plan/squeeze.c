// The local search. A block with pieces counts as its whole size wherever it has any.
#include "plan/squeeze.h"

/// Tuned on rectangles cut at random. The results change by under 1% within a factor of three of each.
constexpr int MAX_PAIRS = 1 << 20;
constexpr int MAX_MEAN_DEGREE = 160;
constexpr int LEAST_WEIGHT = 16;
constexpr int WEIGHT_STEP = 8;
constexpr int MAX_WEIGHT = 1 << 18;
constexpr int SIZE_BITS = 43; ///< With the weights' bits, this keeps costs within 63.
constexpr int MOVES_PER_DECAY = 10000;
constexpr int QUEUE_CHOICE = 4;
constexpr int WORK_PER_MOVE = 60;
constexpr int WORK_PER_BORDER = 9;
constexpr int WORK_PER_PAIR = 30;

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

/// Counts each block's neighbours into `first_border`, or with `borders` lists them from there downward.
static void visit_pairs(squeeze *state, const keyed *by_start) {
    const packing *problem = state->problem;
    state->pair_count = 0;
    for (uint32_t i = 0; i < problem->count; i++) {
        const block *early = &problem->blocks[by_start[i].item];
        for (uint32_t k = i + 1; k < problem->count && by_start[k].key < early->end; k++) {
            uint32_t pair[] = {by_start[i].item, by_start[k].item};
            if (!live_together(problem, early, &problem->blocks[pair[1]])) {
                continue;
            }
            for (uint32_t side = 0; side < 4; side++) {
                uint32_t *next = &state->first_border[pair[side / 2]];
                if (state->borders == nullptr) {
                    ++*next;
                } else {
                    state->borders[--*next] = (border){2 * pair[1 - side / 2] + side % 2, state->pair_count};
                }
            }
            state->pair_count++;
        }
    }
}

yard_status squeeze_suits(scratch *memory, const packing *problem, uint64_t height, bool *out) {
    uint32_t *started;
    TAKE_ZEROED(memory, started, (size_t)problem->section_count + 1);
    for (uint32_t i = 0; i < problem->count; i++) {
        started[problem->blocks[i].first + 1]++;
    }
    for (uint32_t section = 0; section < problem->section_count; section++) {
        started[section + 1] += started[section];
    }
    uint64_t pairs =
        0; // Each block's rank by start, taken from the number of blocks that start before its end.
    uint64_t total = height;
    for (uint32_t i = 0; i < problem->count; i++) {
        total = MIN(total + problem->blocks[i].size, (uint64_t)1 << SIZE_BITS);
        pairs += started[problem->blocks[i].end] - (uint64_t)i - 1;
    }
    scratch_drop(memory, started);
    *out = pairs <= MAX_PAIRS && 2 * pairs <= (uint64_t)MAX_MEAN_DEGREE * problem->count &&
           total >> SIZE_BITS == 0;
    return YARD_OK;
}

yard_status squeeze_open(planner *self, const packing *problem, squeeze *out) {
    scratch *memory = &self->memory;
    *out = (squeeze){.problem = problem, .ceiling = UINT64_MAX};
    keyed *by_start;
    TAKE(memory, by_start, problem->count);
    for (uint32_t i = 0; i < problem->count; i++) {
        by_start[i] = (keyed){problem->blocks[i].first, i};
        out->contact += (int64_t)problem->blocks[i].size;
    }
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): an empty problem is never squeezed.
    out->contact = out->contact / problem->count / 2 + 1;
    YARD_TRY(sort_keyed(memory, by_start, problem->count));
    TAKE_ZEROED(memory, out->first_border, (size_t)problem->count + 1);
    visit_pairs(out, by_start);
    uint32_t most = 0;
    for (uint32_t i = 0; i < problem->count; i++) {
        most = MAX(most, out->first_border[i]);
    }
    for (uint32_t i = 0; i < problem->count; i++) {
        out->first_border[i + 1] += out->first_border[i];
    }
    TAKE(memory, out->borders, (size_t)4 * out->pair_count);
    visit_pairs(out, by_start);
    TAKE(memory, out->weights, out->pair_count);
    TAKE(memory, out->markers, (size_t)most + 2);
    TAKE(memory, out->sides, (size_t)2 * problem->count);
    TAKE(memory, out->queue, problem->count);
    TAKE_ZEROED(memory, out->is_queued, problem->count);
    for (uint32_t i = 0; i < out->pair_count; i++) {
        out->weights[i] = LEAST_WEIGHT;
    }
    self->work += (uint64_t)WORK_PER_PAIR * out->pair_count;
    return YARD_OK;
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
    border *borders = &state->borders[state->first_border[index]];
    uint32_t count = state->first_border[index + 1] - state->first_border[index];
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
        markers[slot + 1] =
            (marker){position, source.side % 2 ? -state->weights[source.pair] : state->weights[source.pair]};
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

/// Finds whether a block overlaps any neighbour. With `penalises`, those pairs gain weight and are queued.
static bool find_overlaps(squeeze *state, uint32_t index, bool penalises) {
    int64_t bottom = state->sides[(size_t)2 * index];
    int64_t top = state->sides[(size_t)2 * index + 1];
    bool found = false;
    for (uint32_t i = state->first_border[index]; i < state->first_border[index + 1]; i++) {
        border other = state->borders[i];
        if ((state->sides[other.side & ~1U] < top) & (bottom < state->sides[other.side]) & other.side) {
            if (!penalises) {
                return true;
            }
            int32_t *weight = &state->weights[other.pair];
            *weight = MIN(*weight + WEIGHT_STEP + *weight / 64, MAX_WEIGHT);
            enqueue(state, other.side / 2);
            enqueue(state, index);
            found = true;
        }
    }
    return found;
}

static void decay_weights(planner *self, squeeze *state) {
    for (uint32_t i = 0; i < state->pair_count; i++) {
        state->weights[i] -= (state->weights[i] - LEAST_WEIGHT + 7) / 8;
    }
    self->work += state->pair_count;
}

bool squeeze_run(planner *self, squeeze *state, uint64_t work_limit, uint64_t *offsets) {
    while (state->waiting > 0) {
        if (self->work >= work_limit || planner_halted(self)) {
            return false;
        }
        uint32_t index = dequeue(self, state);
        uint64_t border_count = state->first_border[index + 1] - state->first_border[index];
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
