// One pass of the skyline.
//
// What happens in a valley cannot depend on any other valley, so they need not be taken lowest first. Taking
// the leftmost needs no heap, and keeps the work within a few cache lines.
#include "plan/skyline.h"

constexpr uint64_t SKY = UINT64_MAX;

constexpr uint64_t WORK_PER_STEP = 70;

constexpr int SHORT_WAITS = 200000;
constexpr int SHORT_WAITS_PER_BLOCK = 4;

typedef struct pass {
    skyline *sky;
    uint64_t *offsets;
    uint32_t valley; ///< The first section of the stretch at hand.
    uint32_t blocks_left, obstacles_left;
    uint64_t short_waits_left;
    uint64_t height, visits;
} pass;

static int32_t size_key(const skyline *sky, uint64_t bytes) {
    return (int32_t)MIN(bytes >> sky->size_shift, INT32_MAX);
}

static yard_status index_blocks(scratch *memory, skyline *sky) {
    const packing *problem = sky->problem;
    point *points;
    TAKE(memory, points, problem->count);
    sky->size_shift = (unsigned)subtract_or_zero(floor_log2(problem->lower_bound | 1), 29);
    for (uint32_t i = 0; i < problem->count; i++) {
        sky->obstacle_count += is_fixed(&problem->blocks[i]) ? rectangles_in(&problem->blocks[i]) : 0;
    }
    bool has_roofs = sky->obstacle_count != 0 || problem->stride != 0;
    for (uint32_t i = 0; i < problem->count; i++) {
        const block *item = &problem->blocks[i];
        points[i] =
            span_point(item->first, item->end, has_roofs ? size_key(sky, MIN(item->size, item->extent)) : 0);
    }
    YARD_TRY(finder_build(memory, points, problem->count, &sky->blocks));
    scratch_drop(memory, points);
    TAKE(memory, sky->slots, (size_t)problem->section_count + 1);
    finder_map_sections(&sky->blocks, problem->section_count, sky->slots);
    return YARD_OK;
}

static yard_status index_obstacles(scratch *memory, skyline *sky) {
    const packing *problem = sky->problem;
    piece *areas;
    keyed *order;
    point *points;
    TAKE(memory, sky->obstacles, sky->obstacle_count);
    TAKE(memory, areas, sky->obstacle_count);
    TAKE(memory, order, sky->obstacle_count);
    TAKE(memory, points, sky->obstacle_count);
    for (uint32_t i = 0, count = 0; count < sky->obstacle_count; i++) {
        const block *item = &problem->blocks[i];
        for (uint32_t k = 0; is_fixed(item) && k < rectangles_in(item); k++, count++) {
            piece part = rectangle_of(problem, item, k);
            areas[count] = (piece){part.first, part.end, item->phase + part.low, item->phase + part.high};
            order[count] = (keyed){areas[count].low, count};
        }
    }
    YARD_TRY(sort_keyed(memory, order, sky->obstacle_count));
    for (uint32_t i = 0; i < sky->obstacle_count; i++) {
        sky->obstacles[i].area = areas[order[i].item];
        points[i] = overlap_point(sky->obstacles[i].area.first, sky->obstacles[i].area.end);
    }
    YARD_TRY(finder_build(memory, points, sky->obstacle_count, &sky->obstacle_index));
    scratch_drop(memory, points);
    scratch_drop(memory, order);
    scratch_drop(memory, areas);
    return YARD_OK;
}

yard_status skyline_open(scratch *memory, const packing *problem, skyline *out) {
    *out = (skyline){.problem = problem};
    YARD_TRY(index_blocks(memory, out));
    YARD_TRY(index_obstacles(memory, out));
    TAKE(memory, out->stretches, (size_t)problem->section_count + 1);
    TAKE(memory, out->ranks, problem->count);
    TAKE(memory, out->next_waiting, out->obstacle_count != 0 ? problem->count : 0);
    TAKE(memory, out->waits, out->obstacle_count != 0 ? problem->count : 0);
    return YARD_OK;
}

static uint64_t height_before(const stretch *stretches, uint32_t first) {
    return first == 0 ? SKY : stretches[stretches[first].previous].height;
}

/// Splits the stretch at `start` where `section` begins.
static void split(stretch *stretches, uint32_t start, uint32_t section) {
    uint32_t next = stretches[start].next;
    if (start < section && section < next) {
        stretches[section] = (stretch){stretches[start].height, start, next};
        stretches[start].next = stretches[next].previous = section;
    }
}

static void join_with_next(stretch *stretches, uint32_t first) {
    uint32_t after = stretches[stretches[first].next].next;
    stretches[first].next = after;
    stretches[after].previous = first;
}

/// Raises some sections of the stretch at `within`, and returns the stretch that they end up in.
static uint32_t raise_to(stretch *stretches, uint32_t within, uint32_t first, uint32_t end, uint64_t height) {
    split(stretches, within, first);
    split(stretches, first, end);
    stretches[first].height = height;
    if (stretches[end].height == height) {
        join_with_next(stretches, first);
    }
    if (height_before(stretches, first) == height) {
        first = stretches[first].previous;
        join_with_next(stretches, first);
    }
    return first;
}

/// Raises part of the valley, and stays at its left.
static void raise_valley(pass *state, uint32_t first, uint32_t end, uint64_t height) {
    uint32_t raised = raise_to(state->sky->stretches, state->valley, first, end, height);
    state->valley = MIN(state->valley, raised);
}

static void walk_to_valley(pass *state) {
    const stretch *stretches = state->sky->stretches;
    while (height_before(stretches, state->valley) < stretches[state->valley].height) {
        state->valley = stretches[state->valley].previous;
    }
    while (stretches[stretches[state->valley].next].height < stretches[state->valley].height) {
        state->valley = stretches[state->valley].next;
    }
}

static obstacle *lowest_obstacle(pass *state, uint32_t first, uint32_t end) {
    if (state->obstacles_left == 0) {
        return nullptr;
    }
    uint32_t found = finder_best(&state->sky->obstacle_index, overlap_query(first, end), &state->visits);
    return found == YARD_NO_INDEX ? nullptr : &state->sky->obstacles[found];
}

/// The skyline never passes an obstacle, so one that a valley has reached lies wholly inside that valley.
static void take_in(pass *state, obstacle *reached) {
    skyline *sky = state->sky;
    finder_rank(&sky->obstacle_index, (uint32_t)(reached - sky->obstacles), ABSENT);
    state->obstacles_left--;
    reached->is_taken_in = true;
    for (uint32_t i = reached->waiting; i != YARD_NO_INDEX; i = sky->next_waiting[i]) {
        finder_rank(&sky->blocks, i, sky->ranks[i]);
    }
    raise_valley(state, reached->area.first, reached->area.end, reached->area.high);
}

/// A block could come back for each of thousands of obstacles. So once a pass has had many waits, each block
/// skips twice as many obstacles as the time before, and with them the holes that it might have fitted.
static void wait_for(pass *state, uint32_t index, obstacle *above) {
    skyline *sky = state->sky;
    const block *item = &sky->problem->blocks[index];
    if (state->short_waits_left > 0) {
        state->short_waits_left--;
    } else {
        size_t start = (size_t)(above - sky->obstacles);
        size_t next = MIN(start + ((size_t)4 << sky->waits[index]), sky->obstacle_count - 1);
        if (sky->obstacle_count >> sky->waits[index] > 4) {
            sky->waits[index]++;
        }
        for (; next > start; next--) {
            const obstacle *later = &sky->obstacles[next];
            if (!later->is_taken_in && later->area.first < item->end && item->first < later->area.end) {
                break;
            }
        }
        above = &sky->obstacles[next];
    }
    sky->next_waiting[index] = above->waiting;
    above->waiting = index;
}

/// Puts a block in the valley, or has it wait for the obstacle that is in its way.
static void place(pass *state, uint32_t index, bool has_obstacles) {
    skyline *sky = state->sky;
    const block *item = &sky->problem->blocks[index];
    uint64_t offset = lowest_offset(sky->problem, item, sky->stretches[state->valley].height);
    finder_rank(&sky->blocks, index, ABSENT);
    obstacle *above = has_obstacles ? lowest_obstacle(state, item->first, item->end) : nullptr;
    if (above != nullptr && above->area.low < offset + item->size) {
        wait_for(state, index, above);
        return;
    }
    state->offsets[index] = offset;
    state->height = MAX(state->height, offset + item->extent);
    state->blocks_left--;
    // From the right, so that the rest of the valley keeps its first section. Gaps stay open.
    for (uint32_t k = rectangles_in(item); k-- > 0;) {
        piece part = rectangle_of(sky->problem, item, k);
        raise_valley(state, part.first, part.end, offset + part.high);
    }
}

static void fill_valley(pass *state) {
    skyline *sky = state->sky;
    uint32_t first = state->valley;
    uint32_t end = sky->stretches[first].next;
    uint64_t floor = sky->stretches[first].height;
    uint64_t rim = MIN(height_before(sky->stretches, first), sky->stretches[end].height);
    uint64_t headroom = SKY;
    if (sky->problem->stride != 0) {
        uint64_t base = floor - floor % sky->problem->stride;
        headroom = subtract_or_zero(base + sky->problem->arena_limit, floor);
        rim = MIN(rim, base + sky->problem->stride);
    }
    obstacle *above = lowest_obstacle(state, first, end);
    if (above != nullptr && above->area.low == floor) {
        take_in(state, above);
        return;
    }
    if (above != nullptr) {
        bool is_roof = above->area.first <= first && above->area.end >= end;
        headroom = is_roof ? MIN(headroom, above->area.low - floor) : headroom;
        rim = MIN(rim, above->area.low);
    }
    point query = span_point(first, end, size_key(sky, headroom));
    uint32_t best =
        finder_best_among(&sky->blocks, query, sky->slots[first], sky->slots[end], &state->visits);
    if (best != YARD_NO_INDEX) {
        place(state, best, above != nullptr);
    } else {
        raise_valley(state, first, end, rim);
    }
}

static void begin(pass *state) {
    skyline *sky = state->sky;
    const packing *problem = sky->problem;
    state->blocks_left = problem->count;
    state->obstacles_left = sky->obstacle_count;
    state->short_waits_left = SHORT_WAITS + (uint64_t)SHORT_WAITS_PER_BLOCK * problem->count;
    for (uint32_t i = 0; i < problem->count && sky->obstacle_count != 0; i++) {
        const block *item = &problem->blocks[i];
        sky->waits[i] = 0;
        if (is_fixed(item)) {
            sky->ranks[i] = ABSENT;
            state->offsets[i] = item->phase;
            state->height = MAX(state->height, item->phase + item->extent);
            state->blocks_left--;
        }
    }
    finder_rank_all(&sky->blocks, sky->ranks);
    for (uint32_t i = 0; i < sky->obstacle_count; i++) {
        sky->obstacles[i] = (obstacle){.area = sky->obstacles[i].area, .waiting = YARD_NO_INDEX};
        finder_rank(&sky->obstacle_index, i, (int32_t)i);
    }
    sky->stretches[problem->section_count] = (stretch){SKY, 0, 0};
    sky->stretches[0] = (stretch){0, 0, problem->section_count};
}

uint64_t skyline_pass(planner *self, skyline *sky, bool may_halt, uint64_t *offsets) {
    pass state = {.sky = sky};
    state.offsets = offsets;
    begin(&state);
    while (state.blocks_left > 0) {
        walk_to_valley(&state);
        fill_valley(&state);
        self->work += WORK_PER_STEP + WORK_PER_VISIT * state.visits;
        state.visits = 0;
        if (planner_halted(self) && may_halt) {
            return UINT64_MAX;
        }
    }
    return state.height;
}
