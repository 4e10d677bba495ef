// Sets the search up, and restarts it with new priorities. Blame and solved parts carry over.
#include "plan/search.h"

#include "plan/descent.h"

constexpr int FEW_RECTANGLES = 16;
constexpr int LONG_ATTEMPT = 20000000;
constexpr int LEAST_NODES = 32;
constexpr int SLACK_BITS = 12; ///< Slack is compared in this many bits of the capacity.

static yard_status take_arrays(scratch *memory, const packing *problem, descent *run) {
    size_t count = problem->rectangle_count;
    size_t sections = (size_t)problem->section_count + 1;
    board *game = &run->game;
    TAKE(memory, game->items, count);
    TAKE_ZEROED(memory, game->ceiling, sections);
    TAKE(memory, game->level, sections);
    TAKE(memory, game->room, sections);
    TAKE_ZEROED(memory, game->blame, sections);
    TAKE(memory, game->spare, count);
    TAKE(memory, game->pinned, count + 1);
    TAKE(memory, game->slots, count + 1);
    TAKE(memory, game->block_floor, problem->count);
    TAKE(memory, run->frames, 2 * count + 2);
    TAKE(memory, run->entries, count * (count + 1) / 2);
    TAKE(memory, run->spans, count);
    TAKE(memory, run->tally, sections);
    TAKE(memory, run->places, count);
    TAKE(memory, run->mementos, count);
    return YARD_OK;
}

/// Describes the rectangles, and lists their entries for the root in `order`, keyed by falling floor.
static void describe(descent *run, uint64_t capacity, const uint64_t *offsets, entry *roots, keyed *order) {
    board *game = &run->game;
    const packing *problem = game->problem;
    uint16_t count = 0;
    for (uint32_t i = 0; i < problem->count; i++) {
        const block *owner = &problem->blocks[i];
        uint64_t highest =
            is_fixed(owner) ? owner->phase : (capacity - owner->extent) / problem->grain * problem->grain;
        bool is_linked = !is_fixed(owner) && owner->piece_count > 1;
        game->has_links |= is_linked;
        game->has_pins |= is_linked || is_fixed(owner);
        for (uint32_t k = 0; k < rectangles_in(owner); k++, count++) {
            piece part = rectangle_of(problem, owner, k);
            game->items[count] = (item){part.high - part.low,     highest + part.low, part.low, 0, i, 0,
                                        is_plain(problem, owner), is_linked};
            roots[count] = (entry){owner->phase + part.low,
                                   (uint16_t)part.first,
                                   (uint16_t)part.end,
                                   count,
                                   is_fixed(owner) ? STANDING_PINNED : STANDING_FREE,
                                   !is_fixed(owner)};
            order[count] = (keyed){~roots[count].floor, count};
            run->spans[count] = is_linked ? (range){owner->first, owner->end} : (range){part.first, part.end};
            run->mementos[count] = (memento){offsets[i] + part.low, offsets[i] + owner->extent <= capacity};
            for (uint32_t section = part.first; section < part.end; section++) {
                game->ceiling[section] = MAX(game->ceiling[section], highest + part.high);
            }
        }
    }
    run->stamps = 1;
    run->slack_shift = (unsigned)subtract_or_zero(floor_log2(capacity | 1), SLACK_BITS);
}

/// Long rectangles go first. How much size and chance count beside length changes with each run.
static void choose_style(planner *self, descent *run, const entry *roots) {
    static const int32_t size_weights[] = {1, 1, 6, 21, 64, 64}; // In 64ths.
    static const uint32_t slack_biases[] = {1 << (SLACK_BITS - 5), 1 << (SLACK_BITS - 4), 1 << SLACK_BITS};
    int32_t size_weight = size_weights[draw_below(&self->random, COUNT_OF(size_weights))];
    uint32_t noise = draw_below(&self->random, LOG_ONE) + 1;
    uint32_t salt = draw_below(&self->random, UINT32_MAX);
    run->slack_bias = slack_biases[draw_below(&self->random, COUNT_OF(slack_biases))];
    run->flush_bonus = draw_below(&self->random, 2) == 0 ? 0 : 4 * LOG_ONE;
    for (uint32_t i = 0; i < run->game.problem->rectangle_count; i++) {
        item *shape = &run->game.items[i];
        uint64_t likeness =
            (shape->size * 0x9e3779b97f4a7c15U + salt) ^ ((uint64_t)roots[i].first << 16 | roots[i].end);
        draw_below(&likeness, 1);
        likeness ^= likeness >> 29;
        shape->priority = fixed_log2(roots[i].end - roots[i].first) +
                          fixed_log2(shape->size) / 64 * size_weight + (int32_t)draw_below(&likeness, noise);
    }
    for (uint32_t section = 0; section < run->game.problem->section_count; section++) {
        run->game.blame[section] = run->game.blame[section] / 2 + BLAME_UNIT / 2;
    }
}

static outcome run_with_restarts(planner *self, descent *run, const entry *roots, const keyed *order,
                                 uint64_t work_limit) {
    uint32_t count = run->game.problem->rectangle_count;
    // Restarts help to find a plan, but a proof needs one long run.
    bool restarts = count > FEW_RECTANGLES &&
                    (work_limit - self->work < LONG_ATTEMPT || draw_below(&self->random, 4) != 0);
    run->game.is_hasty = true;
    for (uint64_t restart = 0; self->work < work_limit && !planner_halted(self); restart++) {
        choose_style(self, run, roots);
        for (uint32_t i = 0; i < count; i++) {
            run->entries[i] = roots[order[i].item];
        }
        run->game.has_skipped = false;
        uint64_t node_limit = restarts ? luby(restart) * (count + count / 2 + LEAST_NODES) : UINT64_MAX;
        outcome result = descend(self, run, node_limit, work_limit);
        if (result == OUTCOME_IMPOSSIBLE && run->game.has_skipped) {
            run->game.is_hasty = false;
        } else if (result != OUTCOME_UNKNOWN) {
            return result;
        }
    }
    return OUTCOME_UNKNOWN;
}

yard_status search(planner *self, const packing *problem, uint64_t capacity, uint64_t work_limit,
                   uint64_t *offsets, outcome *out) {
    *out = OUTCOME_IMPOSSIBLE;
    if (capacity < problem->lower_bound) {
        return YARD_OK;
    }
    size_t mark = scratch_mark(&self->memory);
    descent run = {.game.problem = problem};
    entry *roots;
    keyed *order;
    YARD_TRY(take_arrays(&self->memory, problem, &run));
    TAKE(&self->memory, roots, problem->rectangle_count);
    TAKE(&self->memory, order, problem->rectangle_count);
    describe(&run, capacity, offsets, roots, order);
    YARD_TRY(sort_keyed(&self->memory, order, problem->rectangle_count));
    *out = run_with_restarts(self, &run, roots, order, work_limit);
    for (uint32_t i = 0; i < problem->rectangle_count && *out == OUTCOME_FITS; i++) {
        offsets[run.game.items[i].block] = run.places[i] - run.game.items[i].low;
    }
    scratch_rewind(&self->memory, mark);
    return YARD_OK;
}
