// Decides what each round tries. Methods share the work, and those that stop gaining get less.
#include "plan/improve.h"

#include "plan/round.h"
#include "plan/search.h"

/// Attempts in a round. Under a budget of work it cannot follow the threads, or the plan would.
constexpr int LANES = 4;
constexpr int FEW_BLOCKS = 64; ///< With these, what is not found soon is most likely not there.
constexpr uint64_t ATTEMPT_WORK = 3000000;
constexpr int WINDOW_REACH = 3; ///< In mean lengths of a block, on each side of a peak.
constexpr uint64_t WORK_PER_BLOCK = 100;
constexpr int FOLLOWER_RATE = 2;
constexpr int MAX_RATE = 16;

constexpr uint64_t NEVER = UINT64_MAX;

typedef struct account {
    uint64_t debt; ///< The work spent, times the rate. The method with the least goes next.
    uint64_t rate; ///< Rises while attempts gain nothing.
} account;

typedef struct improver {
    planner *self;
    const goal *target;
    passes *sky;
    const crowd *density;
    incumbent plan;
    account accounts[METHOD_COUNT];
    method leader; ///< The one that gained last.
    attempt *attempts;
    squeeze *presses;
    unsigned lanes, press_count, open_presses;
    uint64_t rounds;
    uint64_t pass_work;
    uint64_t window_work; ///< Of the latest. A window that succeeds stops far short of its limit.
} improver;

/// Of one attempt. It is enough for a few descents of the search.
static uint64_t least_work(const packing *problem) {
    return MIN(ATTEMPT_WORK, (uint64_t)100 * problem->rectangle_count * problem->rectangle_count);
}

static yard_status improver_open(improver *state, solution *best) {
    planner *self = state->self;
    const packing *problem = state->sky->sky.problem;
    YARD_TRY(incumbent_open(&self->memory, problem, best, &state->plan));
    bool suits_squeeze = squeeze_suits(problem, state->density, best->height);
    state->lanes = planner_is_timed(self) ? MIN(supervisor_threads(self->shared), MAX_LANES) : LANES;
    state->press_count = planner_is_timed(self) ? (state->lanes + 1) / 2 : 1;
    TAKE(&self->memory, state->attempts, state->lanes);
    TAKE(&self->memory, state->presses, state->press_count);
    // A window must be small beside the whole, or it is only a pass with obstacles.
    bool suits_windows =
        problem->section_count / 16 > state->plan.mean_length && problem->count > SEARCH_MAX_RECTANGLES;
    // The head starts follow which method is the first to end most problems.
    uint64_t unit = least_work(problem);
    state->accounts[METHOD_FUSED] = (account){.rate = 1};
    state->accounts[METHOD_WINDOW] = (account){.debt = suits_windows ? 0 : NEVER, .rate = 1};
    state->accounts[METHOD_SEARCH] = (account){.debt = 4 * unit, .rate = 1};
    state->accounts[METHOD_PASSES] = (account){.debt = 4 * unit + 3 * state->pass_work, .rate = 1};
    state->accounts[METHOD_SQUEEZE] = (account){.debt = suits_squeeze ? 8 * unit : NEVER, .rate = 1};
    self->work += WORK_PER_BLOCK * problem->count;
    return YARD_OK;
}

/// The height that would end the planning.
static uint64_t final_height(const improver *state) {
    return state->target->capacity != UINT64_MAX ? state->target->capacity : state->plan.best->lower_bound;
}

/// Easy targets make steady progress, bold ones skip ahead, and a single byte can prove the plan optimal.
static uint64_t choose_target(improver *state, method kind, uint64_t height) {
    static const uint8_t search_shifts[] = {0, 0, 1, 2, 3, 4, 5, 63};
    uint64_t gap = height - final_height(state);
    unsigned shift = 0;
    if (is_search(kind) && state->target->capacity == UINT64_MAX) {
        shift = search_shifts[draw_below(&state->self->random, COUNT_OF(search_shifts))];
    } else if (kind == METHOD_WINDOW) {
        shift = 1;
    }
    return height - MAX(gap >> shift, 1);
}

/// The `nth` attempt of a kind takes the peak of its own stripe of time, if that is above its target.
static const block *choose_peak(improver *state, unsigned nth, uint64_t target) {
    const packing *problem = state->plan.problem;
    uint64_t sections = problem->section_count;
    uint32_t highest = incumbent_peak(&state->plan, (range){0, problem->section_count});
    uint64_t stripe =
        (problem->blocks[highest].first * (uint64_t)state->lanes / sections + nth) % state->lanes;
    range own = {(uint32_t)(stripe * sections / state->lanes),
                 (uint32_t)((stripe + 1) * sections / state->lanes)};
    uint32_t peak = nth != 0 && own.first < own.end ? incumbent_peak(&state->plan, own) : YARD_NO_INDEX;
    bool is_above = peak != YARD_NO_INDEX && incumbent_top(&state->plan, peak) > target;
    return &problem->blocks[is_above ? peak : highest];
}

static range choose_sections(improver *state, method kind, unsigned nth, uint64_t target) {
    if (kind == METHOD_PASSES || kind == METHOD_SQUEEZE) {
        return (range){0, state->plan.problem->section_count};
    }
    const block *peak = choose_peak(state, nth, target);
    range part = incumbent_part_around(&state->plan, peak->first);
    if (kind == METHOD_WINDOW) {
        uint32_t reach = WINDOW_REACH * (state->plan.mean_length + 2);
        uint32_t before = reach + draw_below(&state->self->random, reach);
        uint32_t after = reach + draw_below(&state->self->random, reach);
        part.first = MAX(part.first, (uint32_t)subtract_or_zero(peak->first, before));
        part.end = MIN(part.end, peak->end + after);
    }
    return part;
}

/// The skyline and each press keep their state between attempts, so only one attempt can have it.
static unsigned most_at_once(const improver *state, method kind) {
    if (kind == METHOD_PASSES) {
        return 1;
    }
    return kind == METHOD_SQUEEZE ? state->press_count : MAX_LANES;
}

/// The method with the least debt after `taken` attempts of `work` each, or METHOD_COUNT for none.
static method choose_method(const improver *state, const unsigned *taken, uint64_t work) {
    method best = METHOD_COUNT;
    uint64_t least = NEVER;
    uint64_t least_of_all = NEVER;
    for (int kind = 0; kind < METHOD_COUNT; kind++) {
        const account *owed = &state->accounts[kind];
        uint64_t expected = kind == METHOD_WINDOW ? MIN(work, state->window_work) : work;
        uint64_t debt = owed->debt == NEVER ? NEVER : owed->debt + taken[kind] * expected * owed->rate;
        least_of_all = MIN(least_of_all, debt);
        if (taken[kind] < most_at_once(state, (method)kind) && debt < least) {
            best = (method)kind;
            least = debt;
        }
    }
    // Against the clock, any method beats an idle thread. A budget of work is saved for whose turn it is.
    bool fills_thread = planner_is_timed(state->self) && best != METHOD_PASSES;
    return least == least_of_all || fills_thread ? best : METHOD_COUNT;
}

/// Attempts get longer on Luby's schedule, so that the search can finish a proof in the end.
static uint64_t choose_work(improver *state) {
    uint64_t work = least_work(state->plan.problem) * luby(state->rounds++);
    uint64_t left = subtract_or_zero(state->target->deadline, planner_clock(state->self));
    return MIN(work, left / (planner_is_timed(state->self) ? 2 : LANES)) + 1;
}

static yard_status prepare(improver *state, method kind, unsigned nth, uint64_t work, attempt *task) {
    planner *self = state->self;
    if (kind == METHOD_SQUEEZE && nth == state->open_presses) {
        YARD_TRY(squeeze_open(&self->memory, state->plan.problem, state->density, &state->plan.blocks,
                              &state->presses[state->open_presses++]));
    }
    *task = (attempt){.method = kind, .work_limit = work, .sky = state->sky, .height = UINT64_MAX};
    task->press = kind == METHOD_SQUEEZE ? &state->presses[nth] : nullptr;
    task->target = choose_target(state, kind, state->plan.best->height);
    task->sections = choose_sections(state, kind, nth, task->target);
    planner_init(&task->self, self->shared, draw_below(&self->random, UINT32_MAX));
    return YARD_OK;
}

/// On small problems the searches gain seldom but decisively, so their rates stay low.
static void charge(improver *state, const attempt *task, uint64_t height_before) {
    account *owed = &state->accounts[task->method];
    bool is_small = state->plan.problem->count <= SEARCH_MAX_RECTANGLES;
    state->window_work = task->method == METHOD_WINDOW ? task->self.work : state->window_work;
    if (task->height < height_before) {
        state->leader = task->method;
        owed->rate = 1;
    } else if (!task->is_futile &&
               (is_search(task->method) || (task->method == METHOD_SQUEEZE && is_small))) {
        owed->rate = state->leader == task->method || state->leader == METHOD_COUNT ? 1 : FOLLOWER_RATE;
    } else {
        owed->rate = MIN(owed->rate + 1, MAX_RATE);
    }
    owed->debt += owed->rate * (task->is_futile ? MAX_RATE * task->work_limit : task->self.work + 1);
}

static yard_status run_round(improver *state) {
    unsigned taken[METHOD_COUNT] = {};
    uint64_t work = choose_work(state);
    uint64_t height = state->plan.best->height;
    unsigned count = 0;
    for (; count < state->lanes; count++) {
        method kind = choose_method(state, taken, work);
        if (kind == METHOD_COUNT) {
            break;
        }
        YARD_TRY(prepare(state, kind, taken[kind]++, work, &state->attempts[count]));
    }
    YARD_TRY(round_run(state->self, &state->plan, state->target, state->attempts, count));
    for (unsigned i = 0; i < count; i++) {
        charge(state, &state->attempts[i], height);
    }
    return YARD_OK;
}

/// How long to go on without a gain. The less there is to win, the sooner it ends.
static uint64_t patience(const improver *state, uint64_t budget) {
    const solution *best = state->plan.best;
    uint64_t gap = best->height - best->lower_bound;
    if (planner_is_timed(state->self) || state->target->capacity != UINT64_MAX) {
        return budget;
    }
    if (gap <= best->lower_bound >> 11) {
        return budget / (gap >= state->plan.problem->grain ? 8 : 64); // Less than a grain is only padding.
    }
    if (state->plan.problem->count <= FEW_BLOCKS) {
        return budget / (gap > best->lower_bound >> 7 ? 8 : 32);
    }
    return budget / (gap > best->lower_bound >> 7 ? 2 : 4);
}

yard_status improve(planner *self, passes *sky, uint64_t pass_work, const crowd *density, const goal *target,
                    solution *best) {
    if (is_decided(best, target) || !planner_has_time(self, target->deadline) ||
        !planner_may_begin(self, sky->sky.problem->rectangle_count)) {
        return YARD_OK;
    }
    improver state = {
        self, target, sky, density, .leader = METHOD_COUNT, .pass_work = pass_work, .window_work = NEVER};
    YARD_TRY(improver_open(&state, best));
    uint64_t last_gain = planner_clock(self);
    uint64_t budget = subtract_or_zero(target->deadline, last_gain);
    while (!is_decided(best, target) &&
           planner_has_time(self, MIN(target->deadline, last_gain + patience(&state, budget)))) {
        uint64_t height = best->height;
        YARD_TRY(run_round(&state));
        last_gain = best->height < height ? planner_clock(self) : last_gain;
        if (target->is_whole) {
            planner_report(self, best->height, best->lower_bound);
        }
    }
    return YARD_OK;
}
