// The greedy method.
#include "plan/greedy.h"

#include "plan/finder.h"

constexpr uint64_t WORK_PER_RECTANGLE = 200;
constexpr uint64_t WORK_PER_NEIGHBOUR = 22;

typedef struct greedy {
    const packing *problem;
    finder placed;
    piece *rectangles;         ///< Of all blocks. Once placed, they have their addresses.
    uint32_t *first_rectangle; ///< For each block.
    uint32_t *neighbours;
    /// The ranges of offsets at which the block at hand would hit a neighbour. The key is where one starts.
    keyed *barred, *spare;
    uint64_t *barred_until;
    uint32_t barred_count, barred_room;
    uint64_t floor, height; ///< Of the band at hand.
} greedy;

yard_status order_by_size(scratch *memory, const packing *problem, keyed **out) {
    keyed *order;
    TAKE(memory, order, problem->count);
    for (uint32_t i = 0; i < problem->count; i++) {
        order[i] = (keyed){~(uint64_t)(problem->blocks[i].end - problem->blocks[i].first), i};
    }
    YARD_TRY(sort_keyed(memory, order, problem->count));
    for (uint32_t i = 0; i < problem->count; i++) {
        order[i].key = ~problem->blocks[order[i].item].extent;
    }
    *out = order;
    return sort_keyed(memory, order, problem->count);
}

static yard_status greedy_open(scratch *memory, const packing *problem, greedy *out) {
    *out = (greedy){.problem = problem};
    point *points;
    TAKE(memory, out->rectangles, problem->rectangle_count);
    TAKE(memory, out->first_rectangle, problem->count);
    TAKE(memory, out->neighbours, problem->rectangle_count);
    TAKE(memory, points, problem->rectangle_count);
    for (uint32_t i = 0, count = 0; i < problem->count; i++) {
        out->first_rectangle[i] = count;
        for (uint32_t k = 0; k < rectangles_in(&problem->blocks[i]); k++, count++) {
            out->rectangles[count] = rectangle_of(problem, &problem->blocks[i], k);
            points[count] = overlap_point(out->rectangles[count].first, out->rectangles[count].end);
        }
    }
    YARD_TRY(finder_build(memory, points, problem->rectangle_count, &out->placed));
    scratch_drop(memory, points);
    return YARD_OK;
}

static void occupy(greedy *state, uint32_t index, uint64_t offset) {
    uint32_t first = state->first_rectangle[index];
    for (uint32_t k = first; k < first + rectangles_in(&state->problem->blocks[index]); k++) {
        state->rectangles[k].low += offset;
        state->rectangles[k].high += offset;
        finder_rank(&state->placed, k, 0);
    }
}

static yard_status reserve_barred(scratch *memory, greedy *state, size_t wanted) {
    if (wanted <= state->barred_room) {
        return YARD_OK;
    }
    if (wanted > UINT32_MAX / 2) {
        return out_of_host_memory();
    }
    greedy old = *state;
    state->barred_room = (uint32_t)(2 * wanted);
    TAKE(memory, state->barred, state->barred_room);
    TAKE(memory, state->spare, state->barred_room);
    TAKE(memory, state->barred_until, state->barred_room);
    for (uint32_t i = 0; i < old.barred_count; i++) {
        state->barred[i] = old.barred[i];
        state->barred_until[i] = old.barred_until[i];
    }
    scratch_drop(memory, old.barred);
    scratch_drop(memory, old.spare);
    scratch_drop(memory, old.barred_until);
    return YARD_OK;
}

static yard_status find_barred(scratch *memory, greedy *state, const block *item) {
    state->barred_count = 0;
    for (uint32_t k = 0; k < rectangles_in(item); k++) {
        piece part = rectangle_of(state->problem, item, k);
        uint32_t count =
            finder_list(&state->placed, overlap_query(part.first, part.end), state->neighbours, UINT32_MAX);
        YARD_TRY(reserve_barred(memory, state, (size_t)state->barred_count + count));
        for (uint32_t i = 0; i < count; i++) {
            const piece *other = &state->rectangles[state->neighbours[i]];
            uint32_t next = state->barred_count++;
            state->barred[next] = (keyed){subtract_or_zero(other->low + 1, part.high), next};
            state->barred_until[next] = subtract_or_zero(other->high, part.low);
        }
    }
    sort_with_spare(state->barred, state->barred_count, state->spare);
    return YARD_OK;
}

static uint64_t tightest_hole(const greedy *state, const block *item) {
    uint64_t floor = state->floor;
    uint64_t best = YARD_NO_OFFSET;
    uint64_t least_play = UINT64_MAX;
    for (uint32_t i = 0; i < state->barred_count; i++) {
        uint64_t start = state->barred[i].key;
        if (start > floor && start - floor < least_play &&
            lowest_offset(state->problem, item, floor) < start) {
            best = lowest_offset(state->problem, item, floor);
            least_play = start - floor;
        }
        floor = MAX(floor, state->barred_until[state->barred[i].item]);
    }
    return best != YARD_NO_OFFSET ? best : lowest_offset(state->problem, item, floor);
}

/// Later blocks go above these, and so need not know them. Fixed blocks may be anywhere, so they stay.
static void close_band(greedy *state, const keyed *band, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        const block *item = &state->problem->blocks[band[i].item];
        for (uint32_t k = 0; k < rectangles_in(item) && !is_fixed(item); k++) {
            finder_rank(&state->placed, state->first_rectangle[band[i].item] + k, ABSENT);
        }
    }
    state->floor = state->height;
}

uint64_t greedy_work(const packing *problem, const crowd *density) {
    return WORK_PER_RECTANGLE * problem->rectangle_count + WORK_PER_NEIGHBOUR * density->pairs;
}

yard_status greedy_place(planner *self, const packing *problem, const keyed *order, greedy_limits limits,
                         uint64_t *offsets) {
    size_t mark = scratch_mark(&self->memory);
    greedy state;
    YARD_TRY(greedy_open(&self->memory, problem, &state));
    for (uint32_t i = 0; i < problem->count; i++) {
        offsets[i] = is_fixed(&problem->blocks[i]) ? problem->blocks[i].phase : offsets[i];
        if (offsets[i] != YARD_NO_OFFSET) {
            occupy(&state, i, offsets[i]);
        }
    }
    uint32_t band_length = (uint32_t)divide_up(problem->count, limits.bands);
    for (uint32_t turn = 0; turn < problem->count && planner_has_time(self, limits.deadline); turn++) {
        if (turn != 0 && turn % band_length == 0) {
            close_band(&state, &order[turn - band_length], band_length);
        }
        uint32_t index = order[turn].item;
        const block *item = &problem->blocks[index];
        if (offsets[index] != YARD_NO_OFFSET) {
            continue;
        }
        YARD_TRY(find_barred(&self->memory, &state, item));
        uint64_t offset = tightest_hole(&state, item);
        if (offset + item->extent <= limits.ceiling) {
            state.height = MAX(state.height, offset + item->size);
            offsets[index] = offset;
            occupy(&state, index, offset);
        }
        self->work += WORK_PER_RECTANGLE * rectangles_in(item) + WORK_PER_NEIGHBOUR * state.barred_count;
    }
    scratch_rewind(&self->memory, mark);
    return YARD_OK;
}
