// Picks a section at the bottom of a valley, and branches on whether a rectangle lies on its floor.
#include "plan/descent.h"

#include <string.h>

constexpr int BLAME_PER_REFUSAL = BLAME_UNIT / 2;

/// A run of sections at one level, with higher ones on both sides.
typedef struct valley {
    range sections;
    uint32_t focus;
} valley;

/// Counts, for each section, the rectangles that could lie on its floor.
static void count_candidates(descent *run, const frame *top) {
    const uint64_t *level = run->game.level;
    uint32_t *tally = run->tally;
    memset(&tally[top->sections.first], 0, (top->sections.end - top->sections.first + 1) * sizeof *tally);
    for (uint32_t i = 0; i < top->state.count; i++) {
        const entry *rectangle = &top->state.entries[i];
        uint32_t is_candidate =
            (rectangle->floor == level[rectangle->first]) & (rectangle->floor == level[rectangle->end - 1]);
        tally[rectangle->first] += is_candidate;
        tally[rectangle->end] -= is_candidate;
    }
    for (uint32_t section = top->sections.first + 1; section < top->sections.end; section++) {
        tally[section] += tally[section - 1];
    }
}

/// Prefers sections with few candidates and little slack, where the search has often failed.
static valley choose_valley(descent *run, const frame *top) {
    const board *game = &run->game;
    count_candidates(run, top);
    valley best = {};
    uint64_t best_freedom = 1;
    uint64_t best_blame = 0;
    for (uint32_t first = top->sections.first, end = first; first < top->sections.end; first = end) {
        uint64_t level = game->level[first];
        while (end < top->sections.end && game->level[end] == level) {
            end++;
        }
        bool is_valley = (first == top->sections.first || game->level[first - 1] > level) &&
                         (end == top->sections.end || game->level[end] > level);
        for (uint32_t section = first; section < end && is_valley; section++) {
            uint64_t freedom =
                (((game->room[section] - level) >> run->slack_shift) + run->slack_bias) * run->tally[section];
            if (freedom != 0 && freedom * best_blame < best_freedom * game->blame[section]) {
                best = (valley){{first, end}, section};
                best_freedom = freedom;
                best_blame = game->blame[section];
            }
        }
    }
    return best;
}

/// How many of a rectangle's two sides would meet the valley's rim exactly.
static int32_t flush_sides(const descent *run, const frame *top, range pit, const entry *rectangle) {
    const uint64_t *level = run->game.level;
    uint64_t height = rectangle->floor + run->game.items[rectangle->item].size;
    return (rectangle->first == pit.first && pit.first > top->sections.first &&
            level[pit.first - 1] == height) +
           (rectangle->end == pit.end && pit.end < top->sections.end && level[pit.end] == height);
}

static void choose(descent *run, frame *top) {
    valley pit = choose_valley(run, top);
    uint64_t level = run->game.level[pit.focus];
    int32_t best = INT32_MIN;
    top->focus = pit.focus;
    for (uint32_t i = top->state.count; i-- > 0;) {
        const entry *rectangle = &top->state.entries[i];
        if (rectangle->floor > level) {
            break;
        }
        if (rectangle->first <= pit.focus && pit.focus < rectangle->end) {
            int32_t merit = run->game.items[rectangle->item].priority +
                            run->flush_bonus * flush_sides(run, top, pit.sections, rectangle);
            top->choice = merit > best ? i : top->choice;
            best = MAX(best, merit);
        }
    }
}

/// Finds the independent part with the most blame, and tells whether there are others.
static bool find_hardest_part(descent *run, const frame *top, range *hardest) {
    uint32_t *reach = run->tally;
    memset(&reach[top->sections.first], 0, (top->sections.end - top->sections.first) * sizeof *reach);
    for (uint32_t i = 0; i < top->state.count; i++) {
        range span = run->spans[top->state.entries[i].item];
        reach[span.first] = MAX(reach[span.first], span.end);
    }
    uint32_t parts = 0;
    uint64_t most_blame = 0;
    for (uint32_t first = top->sections.first; first < top->sections.end;) {
        uint32_t end = reach[first];
        uint64_t blame = 0;
        for (uint32_t section = first; section < end; section++) {
            end = MAX(end, reach[section]);
            blame = MAX(blame, run->game.blame[section]);
        }
        *hardest = blame > most_blame ? (range){first, end} : *hardest;
        most_blame = MAX(most_blame, blame);
        parts += end != 0;
        first = MAX(end, first + 1);
    }
    run->game.work += (uint64_t)3 * (top->sections.end - top->sections.first);
    return parts > 1;
}

/// Moves the hardest part of a split to the end of its entries, and makes that a frame.
static frame take_part(descent *run, frame *split) {
    frame part = {.sections = split->sections};
    find_hardest_part(run, split, &part.sections);
    node *rest = &split->state;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < rest->count; i++) {
        entry rectangle = rest->entries[i];
        if (rectangle.first >= part.sections.first && rectangle.first < part.sections.end) {
            run->game.spare[part.state.count++] = rectangle;
        } else {
            rest->entries[kept++] = rectangle;
        }
    }
    rest->count = kept;
    part.state.entries = memcpy(&rest->entries[kept], run->game.spare, part.state.count * sizeof(entry));
    part.state.touched = (range){part.sections.end, part.sections.first};
    return part;
}

/// Puts the rectangles where they were in an earlier solution, if that still suits them.
static bool recall(descent *run, const node *state) {
    for (uint32_t i = 0; i < state->count; i++) {
        const entry *rectangle = &state->entries[i];
        memento past = run->mementos[rectangle->item];
        if (past.stamp == 0 || past.stamp != run->mementos[state->entries[0].item].stamp ||
            past.floor < rectangle->floor ||
            (rectangle->standing == STANDING_PINNED && past.floor != rectangle->floor)) {
            return false;
        }
        run->places[rectangle->item] = past.floor;
    }
    return true;
}

static void remember(descent *run, const node *state) {
    run->stamps++;
    for (uint32_t i = 0; i < state->count; i++) {
        uint16_t index = state->entries[i].item;
        run->mementos[index] = (memento){run->places[index], run->stamps};
    }
}

/// Looks at a frame that was just settled. It may be solved already, or fall into parts.
static outcome open_frame(descent *run, frame *top) {
    if (recall(run, &top->state)) {
        return OUTCOME_FITS;
    }
    range hardest = top->sections;
    top->is_split = find_hardest_part(run, top, &hardest);
    top->sections = top->is_split ? top->sections : hardest;
    return OUTCOME_UNKNOWN;
}

/// Fills in the frame after `top`, and tells what is known of it.
static outcome push(descent *run, frame *top) {
    frame *next = top + 1;
    if (top->is_split) {
        *next = take_part(run, top);
        return recall(run, &next->state) ? OUTCOME_FITS : OUTCOME_UNKNOWN;
    }
    choose(run, top);
    const entry *chosen = &top->state.entries[top->choice];
    run->places[chosen->item] = chosen->floor;
    *next = (frame){.state.entries = top->state.entries + top->state.count, .sections = top->sections};
    return node_place(&run->game, &top->state, top->choice, &next->state) ? open_frame(run, next)
                                                                          : OUTCOME_IMPOSSIBLE;
}

/// What the outcome of the frame after `top` means for `top`.
static outcome absorb(descent *run, frame *top, outcome below) {
    const node *child = &top[1].state;
    top->state.touched = range_join(top->state.touched, child->touched);
    if (top->is_split && below == OUTCOME_FITS) {
        remember(run, child);
        return top->state.count == 0 ? OUTCOME_FITS : OUTCOME_UNKNOWN;
    }
    if (top->is_split || below == OUTCOME_FITS) {
        return below;
    }
    run->game.blame[top->focus] += BLAME_PER_REFUSAL;
    return node_refuse(&run->game, &top->state, top->choice, child->touched) ? OUTCOME_UNKNOWN
                                                                             : OUTCOME_IMPOSSIBLE;
}

outcome descend(planner *self, descent *run, uint64_t node_limit, uint64_t work_limit) {
    const packing *problem = run->game.problem;
    frame *top = run->frames;
    *top = (frame){{run->entries, problem->rectangle_count, {0, 0}}, .sections = {0, problem->section_count}};
    outcome known =
        node_settle(&run->game, &top->state, top->sections) ? open_frame(run, top) : OUTCOME_IMPOSSIBLE;
    for (uint64_t nodes = 0; known == OUTCOME_UNKNOWN || top > run->frames;) {
        self->work += run->game.work;
        run->game.work = 0;
        if (known != OUTCOME_UNKNOWN) {
            known = absorb(run, --top, known);
        } else if (nodes++ < node_limit && self->work < work_limit && !planner_halted(self)) {
            known = push(run, top++);
        } else {
            break;
        }
    }
    return known;
}
