// Ordering tasks across queues.
//
// The plan assumes that tasks run one after another. With several queues, a task therefore waits for the
// latest task on each other queue that wrote bytes it reads, or touched bytes it writes. That one rule covers
// data dependencies, in-place nodes and reused memory, and leaves everything else free to overlap.
#include <string.h>

#include "base/checked.h"
#include "base/status.h"
#include "engine/layout.h"
#include "engine/schedule.h"

/// Half-open: first in bytes along one line that holds all memory, then in cells between neighbouring ends.
typedef struct extent {
    uint64_t start, end;
} extent;

/// A node of a segment tree over the cells. Stamps are task numbers plus one, and only ever grow.
typedef struct stamps {
    uint32_t all; ///< The latest that covered every cell below.
    uint32_t any; ///< The latest that covered any.
} stamps;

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

static void stamp_cells(stamps *tree, size_t leaf_count, extent cells, uint32_t stamp) {
    size_t first = (size_t)cells.start + leaf_count, end = (size_t)cells.end + leaf_count;
    for (size_t left = first, right = end - 1; left > 0; left /= 2, right /= 2) {
        tree[left].any = tree[right].any = stamp;
    }
    for (; first < end; first /= 2, end /= 2) {
        if (first % 2 == 1) {
            tree[first++] = (stamps){stamp, stamp};
        }
        if (end % 2 == 1) {
            tree[--end] = (stamps){stamp, stamp};
        }
    }
}

static uint32_t latest_stamp(const stamps *tree, size_t leaf_count, extent cells) {
    size_t first = (size_t)cells.start + leaf_count, end = (size_t)cells.end + leaf_count;
    uint32_t latest = 0;
    for (size_t left = first, right = end - 1; left > 0; left /= 2, right /= 2) {
        latest = MAX(latest, MAX(tree[left].all, tree[right].all));
    }
    for (; first < end; first /= 2, end /= 2) {
        if (first % 2 == 1) {
            latest = MAX(latest, tree[first].any);
            first++;
        }
        if (end % 2 == 1) {
            end--;
            latest = MAX(latest, tree[end].any);
        }
    }
    return latest;
}

/// Lays an area's blocks, or the outputs, end to end from `*line`, and finds its places among them.
static yard_status lay_out(ordering *state, area where, uint64_t *line) {
    const schedule *plan = state->plan;
    const yard_plan *group = where == AREA_CALLER ? nullptr : yard_group_plan(plan->groups[where]);
    size_t count = group == nullptr ? plan->boundaries.count : group->arena_count;
    uint64_t *starts = calloc(count + 1, sizeof *starts);
    if (starts == nullptr) {
        return out_of_host_memory();
    }
    for (size_t i = 0; i < count; i++) {
        starts[i] = *line;
        *line += group == nullptr ? plan->boundaries.items[i].size : group->arenas[i].size;
    }
    for (size_t i = 0; i < plan->places.count; i++) {
        const place *self = &plan->places.items[i];
        if (self->area != where || self->buffer == NONE) {
            continue;
        }
        uint64_t start =
            self->span_offset + (group == nullptr ? starts[self->buffer]
                                                  : starts[group->placement.arena[self->buffer]] +
                                                        group->placement.offset[self->buffer]);
        // Operators may write their padding.
        state->extents[i] = (extent){start + (factory_pads(self->factory) ? 0 : self->layout.offset),
                                     start + self->layout.size};
    }
    free(starts);
    return YARD_OK;
}

static int compare_ends(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static uint64_t index_of(uint64_t end, const uint64_t *ends, size_t count) {
    return (uint64_t)((const uint64_t *)bsearch(&end, ends, count, sizeof end, compare_ends) - ends);
}

static yard_status count_in_cells(ordering *state) {
    size_t place_count = state->plan->places.count, count = 1;
    uint64_t *ends = calloc(2 * place_count + 1, sizeof *ends);
    if (ends == nullptr) {
        return out_of_host_memory();
    }
    memcpy(ends, state->extents, place_count * sizeof(extent));
    qsort(ends, 2 * place_count, sizeof *ends, compare_ends);
    for (size_t i = 1; i < 2 * place_count; i++) {
        if (ends[i] != ends[count - 1]) {
            ends[count++] = ends[i];
        }
    }
    for (extent *bytes = state->extents; bytes < state->extents + place_count; bytes++) {
        *bytes = (extent){index_of(bytes->start, ends, count), index_of(bytes->end, ends, count)};
    }
    free(ends);
    state->leaf_count = (size_t)2 << floor_log2(count);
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
    for (size_t other = 0; other < plan->graph->context_count; other++) {
        uint32_t stamp = other == work->context ? 0 : latest_conflict(state, work, other);
        if (stamp > state->awaited[work->context][other]) {
            state->awaited[work->context][other] = stamp;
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
    uint64_t line = 0;
    YARD_TRY(lay_out(state, AREA_PLANNED, &line));
    YARD_TRY(lay_out(state, AREA_CALLER, &line));
    if (plan->groups[AREA_SCRATCH] != nullptr) {
        YARD_TRY(lay_out(state, AREA_SCRATCH, &line));
    }
    YARD_TRY(count_in_cells(state));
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
