// Fills bins one after another: the largest block left opens one, and the best blocks fill its idle times.
#include "plan/bins.h"

#include <string.h>

#include "plan/finder.h"
#include "plan/greedy.h"
#include "plan/loads.h"

constexpr uint64_t WORK_PER_BLOCK = 300;
constexpr int PATIENCE = 64; ///< Attempts without a gain.
constexpr int SIZE_CLASSES = 64;

typedef struct binning {
    const packing *problem;
    keyed *by_size;
    finder waiting;
    int32_t *ranks;
    point *idle; ///< A stack of times when the bin at hand is free.
    uint32_t *bin_of;
} binning;

yard_status bins_lower_bound(planner *self, const packing *problem, uint64_t *out) {
    *out = problem->max_load;
    if (!planner_may_begin(self, 2 * problem->count)) {
        return YARD_OK;
    }
    size_t mark = scratch_mark(&self->memory);
    keyed *order;
    loads live;
    YARD_TRY(order_by_size(&self->memory, problem, &order));
    YARD_TRY(loads_open(&self->memory, problem->section_count, &live));
    // Against the clock, a plan matters more than its bound.
    uint64_t deadline = planner_is_timed(self) ? planner_share(self, self->shared->budget, 1, 4) : UINT64_MAX;
    uint64_t total = 0;
    // When k blocks of at least some size live together, there are k bins of at least that size.
    for (uint32_t i = 0; i < problem->count; i++) {
        const block *item = &problem->blocks[order[i].item];
        uint64_t bins_before = loads_greatest(&live);
        loads_add(&live, item->first, item->end, 1);
        total += loads_greatest(&live) > bins_before ? item->extent : 0;
        self->work += WORK_PER_LOAD;
        if (!is_brief(problem->count) && i % 256 == 0 && !planner_has_time(self, deadline)) {
            break;
        }
    }
    *out = MAX(*out, total);
    scratch_rewind(&self->memory, mark);
    return YARD_OK;
}

static yard_status binning_open(scratch *memory, const packing *problem, binning *out) {
    *out = (binning){.problem = problem};
    YARD_TRY(order_by_size(memory, problem, &out->by_size));
    TAKE(memory, out->ranks, problem->count);
    TAKE(memory, out->idle, (size_t)problem->count + 1);
    TAKE(memory, out->bin_of, problem->count);
    for (uint32_t i = 0; i < problem->count; i++) {
        out->idle[i] = span_point(problem->blocks[i].first, problem->blocks[i].end, 0);
    }
    return finder_build(memory, out->idle, problem->count, &out->waiting);
}

/// Larger blocks go first. Attempt 0 breaks ties by length and attempt 1 by time; the others add noise.
static void rank_blocks(planner *self, binning *state, unsigned attempt) {
    const packing *problem = state->problem;
    uint32_t noise = (uint32_t)LOG_ONE >> draw_below(&self->random, 6);
    for (uint32_t turn = 0; turn < problem->count; turn++) {
        uint32_t index = state->by_size[turn].item;
        const block *item = &problem->blocks[index];
        int32_t rank = (int32_t)turn;
        if (attempt > 0) {
            int32_t by_time = (int32_t)((uint64_t)item->first * (LOG_ONE / 64) / problem->section_count);
            rank = 64 * LOG_ONE - fixed_log2(item->extent) + by_time;
            rank += attempt > 1 ? (int32_t)draw_below(&self->random, noise) : 0;
        }
        state->ranks[index] = is_fixed(item) ? ABSENT : rank;
        state->bin_of[index] = YARD_NO_INDEX;
    }
    finder_rank_all(&state->waiting, state->ranks);
}

static void fill_bin(planner *self, binning *state, uint32_t bin, uint32_t opener) {
    uint64_t visits = 0;
    state->idle[0] = span_point(0, state->problem->section_count, 0);
    for (size_t depth = 1; depth > 0; opener = YARD_NO_INDEX) {
        point idle = state->idle[--depth];
        uint32_t index = opener != YARD_NO_INDEX ? opener : finder_best(&state->waiting, idle, &visits);
        if (index != YARD_NO_INDEX) {
            const block *item = &state->problem->blocks[index];
            state->bin_of[index] = bin;
            finder_rank(&state->waiting, index, ABSENT);
            state->idle[depth++] = span_point(item->end, (uint32_t)idle.y, 0);
            state->idle[depth++] = span_point((uint32_t)idle.x, item->first, 0);
            self->work += WORK_PER_BLOCK;
        }
    }
    self->work += WORK_PER_VISIT * visits;
}

/// Returns the total size, or UINT64_MAX if planning halts.
static uint64_t fill_bins(planner *self, binning *state) {
    uint64_t total = 0;
    for (uint32_t turn = 0, bin = 0; turn < state->problem->count; turn++) {
        uint32_t index = state->by_size[turn].item;
        if (state->bin_of[index] == YARD_NO_INDEX && state->ranks[index] != ABSENT) {
            fill_bin(self, state, bin++, index);
            total += state->problem->blocks[index].extent;
        }
        if (!is_brief(state->problem->count) && planner_halted(self)) {
            return UINT64_MAX;
        }
    }
    return total;
}

/// `*best` is the least total size, and stays as it is if planning halts during the first attempt.
static yard_status make_attempts(planner *self, const packing *problem, uint64_t goal, uint64_t deadline,
                                 uint32_t *bin_of, uint64_t *best) {
    size_t mark = scratch_mark(&self->memory);
    binning state;
    YARD_TRY(binning_open(&self->memory, problem, &state));
    for (unsigned attempt = 0, last_gain = 0;
         attempt == 0 || (*best > goal && attempt - last_gain < PATIENCE && planner_has_time(self, deadline));
         attempt++) {
        rank_blocks(self, &state, attempt);
        uint64_t total = fill_bins(self, &state);
        if (total < *best) {
            *best = total;
            last_gain = attempt;
            memcpy(bin_of, state.bin_of, problem->count * sizeof *bin_of);
        }
    }
    scratch_rewind(&self->memory, mark);
    return YARD_OK;
}

yard_status bins_assign(planner *self, const packing *problem, uint64_t goal, uint64_t deadline,
                        uint32_t *bin_of) {
    uint64_t best = UINT64_MAX;
    if (planner_may_begin(self, problem->count)) {
        YARD_TRY(make_attempts(self, problem, goal, deadline, bin_of, &best));
    }
    return best == UINT64_MAX ? bins_assign_hastily(&self->memory, problem, bin_of) : YARD_OK;
}

/// Lists of blocks, linked through one array. A block is in one at a time.
typedef struct block_lists {
    uint32_t *next;
    uint32_t *starting, *ending;    ///< At each section.
    uint32_t vacated[SIZE_CLASSES]; ///< Those that have ended, and whose bins are still free.
} block_lists;

static void push(block_lists *lists, uint32_t *head, uint32_t index) {
    lists->next[index] = *head;
    *head = index;
}

static uint32_t pop(block_lists *lists, uint32_t *head) {
    uint32_t index = *head;
    *head = lists->next[index];
    return index;
}

static uint32_t *vacated_like(block_lists *lists, const block *item) {
    return &lists->vacated[floor_log2((item->size - 1) | 1)];
}

yard_status bins_assign_hastily(scratch *memory, const packing *problem, uint32_t *bin_of) {
    size_t mark = scratch_mark(memory);
    size_t sections = (size_t)problem->section_count + 1;
    block_lists lists;
    TAKE(memory, lists.next, problem->count);
    TAKE(memory, lists.starting, sections);
    TAKE(memory, lists.ending, sections);
    memset(lists.starting, 0xff, sections * sizeof *lists.starting);
    memset(lists.ending, 0xff, sections * sizeof *lists.ending);
    memset(lists.vacated, 0xff, sizeof lists.vacated);
    for (uint32_t i = 0; i < problem->count; i++) {
        if (!is_fixed(&problem->blocks[i])) {
            push(&lists, &lists.starting[problem->blocks[i].first], i);
        }
    }
    for (uint32_t section = 0, bin_count = 0; section < problem->section_count; section++) {
        while (lists.ending[section] != YARD_NO_INDEX) {
            uint32_t index = pop(&lists, &lists.ending[section]);
            push(&lists, vacated_like(&lists, &problem->blocks[index]), index);
        }
        while (lists.starting[section] != YARD_NO_INDEX) {
            uint32_t index = pop(&lists, &lists.starting[section]);
            uint32_t *vacated = vacated_like(&lists, &problem->blocks[index]);
            bin_of[index] = *vacated != YARD_NO_INDEX ? bin_of[pop(&lists, vacated)] : bin_count++;
            push(&lists, &lists.ending[problem->blocks[index].end], index);
        }
    }
    scratch_rewind(memory, mark);
    return YARD_OK;
}

static uint32_t bin_at(const uint32_t *bin_of, uint32_t index) {
    return bin_of != nullptr ? bin_of[index] : index;
}

/// Lists by bin the blocks that decide its place and size. Of those aligned like its first, that is the
/// largest.
static yard_status list_deciders(scratch *memory, const packing *problem, const uint32_t *bin_of,
                                 keyed *deciders, uint32_t *count) {
    uint32_t *first_of_bin;
    TAKE(memory, first_of_bin, problem->count);
    memset(first_of_bin, 0xff, problem->count * sizeof *first_of_bin);
    for (uint32_t i = 0; i < problem->count; i++) {
        const block *item = &problem->blocks[i];
        if (is_fixed(item)) {
            continue;
        }
        uint32_t *first = &first_of_bin[bin_at(bin_of, i)];
        if (*first == YARD_NO_INDEX) {
            *first = *count;
            deciders[(*count)++] = (keyed){bin_at(bin_of, i), i};
        }
        const block *rival = &problem->blocks[deciders[*first].item];
        if (item->alignment != rival->alignment || item->phase != rival->phase) {
            deciders[(*count)++] = (keyed){bin_at(bin_of, i), i};
        } else if (item->extent > rival->extent) {
            deciders[*first].item = i;
        }
    }
    scratch_drop(memory, first_of_bin);
    return sort_keyed(memory, deciders, *count);
}

yard_status bins_lay_out(scratch *memory, const packing *problem, const uint32_t *bin_of, uint64_t *offsets) {
    size_t mark = scratch_mark(memory);
    keyed *deciders;
    uint64_t *bases;
    uint32_t count = 0;
    TAKE(memory, deciders, problem->count);
    YARD_TRY(list_deciders(memory, problem, bin_of, deciders, &count));
    TAKE(memory, bases, problem->count);
    uint64_t top = 0;
    for (uint32_t i = 0; i < problem->count; i++) {
        const block *item = &problem->blocks[i];
        top = is_fixed(item) ? MAX(top, item->phase + item->extent) : top;
    }
    for (uint32_t start = 0, end = 0; start < count; start = end) {
        uint64_t base = top;
        for (; end < count && deciders[end].key == deciders[start].key; end++) {
            base = MAX(base, lowest_offset(problem, &problem->blocks[deciders[end].item], top));
        }
        bases[deciders[start].key] = base;
        for (uint32_t i = start; i < end; i++) {
            const block *item = &problem->blocks[deciders[i].item];
            top = MAX(top, lowest_offset(problem, item, base) + item->extent);
        }
    }
    for (uint32_t i = 0; i < problem->count; i++) {
        const block *item = &problem->blocks[i];
        offsets[i] = is_fixed(item) ? item->phase : lowest_offset(problem, item, bases[bin_at(bin_of, i)]);
    }
    scratch_rewind(memory, mark);
    return YARD_OK;
}
