// Ordering tasks across queues.
//
// The plan assumes that tasks run one after another. With several queues, a task therefore waits for the
// latest task on each other queue that wrote bytes it reads, or touched bytes it writes. That one rule covers
// data dependencies, in-place nodes and reused memory, and leaves everything else free to overlap.
#include "base/checked.h"
#include "base/status.h"
#include "engine/schedule.h"
#include "plan/sort.h"

/// Half-open, in cells. All memory lies along one line, and the places' ends cut that into cells.
typedef struct extent {
    uint32_t start, end;
} extent;

/// A node of a segment tree over the cells. Stamps are task numbers plus one, and only ever grow.
typedef struct stamps {
    uint32_t all; ///< The latest that covered every cell below.
    uint32_t any; ///< The latest that covered any.
} stamps;

constexpr size_t ROOT = 1;

typedef struct ordering {
    schedule *plan;
    extent *extents; ///< By place. Empty for those that nothing writes.
    size_t leaf_count;
    stamps *trees; ///< For each context, one of its writes and one of all its touches.
    uint32_t awaited[YARD_GRAPH_MAX_CONTEXTS][YARD_GRAPH_MAX_CONTEXTS];
} ordering;

static stamps *tree_of(const ordering *state, size_t context, bool writes_only) {
    return state->trees + (2 * context + writes_only) * 2 * state->leaf_count;
}

// Both walks go up from the extent's ends, and take the node beside each where that lies within. Which do is
// too random to predict, so there are no branches: node 0 is unused, and takes the other writes.

static void stamp_cells(stamps *tree, size_t leaf_count, extent cells, uint32_t stamp) {
    size_t left = cells.start + leaf_count, right = cells.end - 1 + leaf_count;
    tree[left] = tree[right] = (stamps){stamp, stamp};
    for (; left / 2 != right / 2; left /= 2, right /= 2) {
        tree[(left ^ 1) * (left % 2 == 0)] = tree[(right ^ 1) * (right % 2 == 1)] = (stamps){stamp, stamp};
        tree[left].any = tree[right].any = stamp;
    }
    tree[right].any = stamp;
    for (; left > 0; left /= 2) {
        tree[left].any = stamp;
    }
}

static uint32_t latest_stamp(const stamps *tree, size_t leaf_count, extent cells) {
    size_t left = cells.start + leaf_count, right = cells.end - 1 + leaf_count;
    uint32_t latest = 0;
    for (; left / 2 != right / 2; left /= 2, right /= 2) {
        uint32_t beside = MAX(tree[left ^ 1].any * (left % 2 == 0), tree[right ^ 1].any * (right % 2 == 1));
        latest = MAX(latest, MAX(beside, MAX(tree[left].all, tree[right].all)));
    }
    latest = MAX(latest, tree[right].all);
    for (; left > 0; left /= 2) {
        latest = MAX(latest, tree[left].all);
    }
    return latest;
}

/// The blocks of each group, and then the inputs and outputs, laid end to end.
typedef struct line {
    VECTOR(uint64_t) starts;
    size_t first_block[AREA_CALLER + 1];
} line;

static yard_status lay_blocks(const schedule *plan, line *out) {
    uint64_t length = 0;
    YARD_TRY(
        VECTOR_RESERVE(&out->starts, plan->boundaries.count + GROUP_AREAS)); // Most groups have one block.
    for (area where = AREA_PLANNED; where < AREA_CALLER; where++) {
        const yard_plan *group = yard_group_plan(plan->groups[where]);
        out->first_block[where] = out->starts.count;
        for (size_t i = 0; group != nullptr && i < group->arena_count; i++) {
            YARD_TRY(VECTOR_PUSH(&out->starts, length));
            length += group->arenas[i].size;
        }
    }
    out->first_block[AREA_CALLER] = out->starts.count;
    for (size_t i = 0; i < plan->boundaries.count; i++) {
        YARD_TRY(VECTOR_PUSH(&out->starts, length));
        length += plan->boundaries.items[i].size;
    }
    return YARD_OK;
}

static uint64_t buffer_start(const schedule *plan, const line *memory, const place *self) {
    size_t first = memory->first_block[self->area];
    if (self->area == AREA_CALLER) {
        return memory->starts.items[first + self->buffer];
    }
    const yard_placement *placement = &plan->groups[self->area]->plan.placement;
    return memory->starts.items[first + placement->arena[self->buffer]] + placement->offset[self->buffer];
}

/// Lists where each place that a task may write starts and ends, as items 2i and 2i + 1. Returns their
/// number.
static size_t list_ends(const schedule *plan, const line *memory, keyed *ends) {
    size_t count = 0;
    for (uint32_t i = 0; i < plan->places.count; i++) {
        places_prefetch_after(plan, i);
        const place *self = &plan->places.items[i];
        if (self->area == AREA_CONSTANT || self->area == AREA_CONSTANT_DATA || self->buffer == NONE) {
            continue;
        }
        uint64_t start = buffer_start(plan, memory, self) + self->span_offset;
        // Operators may write their padding.
        ends[count++] = (keyed){start + (factory_pads(self->factory) ? 0 : self->layout.offset), 2 * i};
        ends[count++] = (keyed){start + self->layout.size, 2 * i + 1};
    }
    return count;
}

static yard_status find_extents(ordering *state, const line *memory) {
    keyed *ends = malloc((4 * state->plan->places.count + 1) * sizeof *ends); // Half of it is to sort in.
    if (ends == nullptr) {
        return out_of_host_memory();
    }
    size_t count = list_ends(state->plan, memory, ends);
    sort_with_spare(ends, count, ends + count);
    uint32_t cell = 0;
    for (size_t i = 0; i < count; i++) {
        cell += i > 0 && ends[i].key != ends[i - 1].key;
        extent *cells = &state->extents[ends[i].item / 2];
        *(ends[i].item % 2 == 0 ? &cells->start : &cells->end) = cell;
    }
    free(ends);
    state->leaf_count = (size_t)2 << floor_log2(cell + 1);
    return YARD_OK;
}

/// The stamp of the latest task on `other` that this one conflicts with, or 0.
static uint32_t latest_conflict(const ordering *state, const task *work, size_t other) {
    uint32_t latest = 0;
    for (uint32_t i = 0; i < work->reads + work->writes; i++) {
        extent cells = state->extents[state->plan->touches.items[work->first_touch + i].place];
        if (cells.start < cells.end) {
            uint32_t stamp = latest_stamp(tree_of(state, other, i < work->reads), state->leaf_count, cells);
            latest = MAX(latest, stamp);
        }
    }
    return latest;
}

static yard_status order_task(ordering *state, uint32_t index) {
    schedule *plan = state->plan;
    task *work = &plan->tasks.items[index];
    work->first_wait = (uint32_t)plan->waits.count;
    uint32_t *awaited = state->awaited[work->context];
    awaited[work->context] = index + 1; // A queue keeps its own order.
    for (size_t other = 0; other < plan->graph->context_count; other++) {
        bool has_news = tree_of(state, other, false)[ROOT].any > awaited[other];
        uint32_t stamp = has_news ? latest_conflict(state, work, other) : 0;
        if (stamp > awaited[other]) {
            awaited[other] = stamp;
            YARD_TRY(VECTOR_PUSH(&plan->waits, (wait_for){stamp - 1, false}));
            work->wait_count++;
        }
    }
    for (uint32_t i = 0; i < work->reads + work->writes; i++) {
        extent cells = state->extents[plan->touches.items[work->first_touch + i].place];
        for (int writes_only = 0; cells.start < cells.end && writes_only <= (i >= work->reads);
             writes_only++) {
            stamp_cells(tree_of(state, work->context, writes_only), state->leaf_count, cells, index + 1);
        }
    }
    return YARD_OK;
}

static void number_events(schedule *plan) {
    for (size_t i = plan->waits.count; i-- > 0;) {
        task *awaited = &plan->tasks.items[plan->waits.items[i].task];
        if (awaited->event == NONE) {
            awaited->event = (uint32_t)plan->event_count++;
            plan->waits.items[i].is_last = true;
        }
    }
}

static yard_status order_all(ordering *state) {
    schedule *plan = state->plan;
    line memory = {};
    yard_status status = lay_blocks(plan, &memory);
    if (status == YARD_OK) {
        status = find_extents(state, &memory);
    }
    VECTOR_FREE(&memory.starts);
    YARD_TRY(status);
    state->trees = calloc(4 * plan->graph->context_count * state->leaf_count, sizeof *state->trees);
    if (state->trees == nullptr) {
        return out_of_host_memory();
    }
    for (uint32_t index = 0; index < plan->tasks.count; index++) {
        YARD_TRY(order_task(state, index));
    }
    number_events(plan);
    return YARD_OK;
}

yard_status order_tasks(schedule *plan) {
    if (plan->graph->context_count == 1) {
        return YARD_OK;
    }
    ordering state = {.plan = plan, .extents = calloc(plan->places.count + 1, sizeof(extent))};
    yard_status status = state.extents == nullptr ? out_of_host_memory() : order_all(&state);
    free(state.extents);
    free(state.trees);
    return status;
}
