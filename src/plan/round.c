// One round of attempts.
#include "plan/round.h"

#include <time.h>

constexpr uint64_t LEAST_THREADED_WORK = 1000000; ///< Below this, starting threads costs more than it saves.
constexpr int NAP_NANOSECONDS = 100000;
constexpr uint64_t WORK_PER_ATTEMPT = 2000;
constexpr uint64_t WORK_PER_MOVE = 5;

typedef struct round_state {
    const incumbent *plan;
    const goal *target;
    attempt *attempts;
    unsigned count;
    atomic_uint claimed, finished;
    atomic_uint winner; ///< The first attempt that settles the goal, or else the last.
} round_state;

static bool places_everything(const round_state *state, const attempt *task) {
    return task->count == state->plan->problem->count;
}

static bool settles(const round_state *state, const attempt *task) {
    solution after = *state->plan->best;
    after.height = places_everything(state, task) ? MIN(after.height, task->height) : after.height;
    after.lower_bound = MAX(after.lower_bound, task->lower_bound);
    return is_decided(&after, state->target);
}

static void run_attempts(void *context, size_t) {
    round_state *state = context;
    for (unsigned turn = state->claimed++; turn < state->count; turn = state->claimed++, state->finished++) {
        attempt *task = &state->attempts[turn];
        unsigned winner = state->winner;
        if (turn > winner) {
            continue;
        }
        task->self.winner = &state->winner;
        task->self.turn = turn;
        task->status = attempt_run(task, state->plan);
        while (turn < winner && settles(state, task) &&
               !atomic_compare_exchange_weak(&state->winner, &winner, turn)) {
        }
    }
}

/// The caller's thread keeps polling while it waits, since no other may run the callbacks.
static void run_on_threads(planner *self, round_state *state) {
    unsigned helpers = MIN(supervisor_threads(self->shared), state->count) - 1;
    job help;
    workers_start(&self->shared->pool, &help, helpers, run_attempts, state);
    run_attempts(state, 0);
    while (state->finished < state->count) {
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, nullptr);
        planner_poll(self);
    }
    workers_finish(&self->shared->pool, &help);
}

static void apply(planner *self, incumbent *plan, const attempt *task) {
    for (uint32_t i = 0; i < task->count; i++) {
        incumbent_move(plan, task->members != nullptr ? task->members[i] : i, task->offsets[i]);
    }
    self->work += WORK_PER_MOVE * task->count;
}

/// Gains for the whole plan go first, and then the lowest results. Each shuts out those that it overlaps.
static void apply_best(planner *self, incumbent *plan, const round_state *state) {
    keyed order[MAX_LANES];
    keyed spare[MAX_LANES];
    range applied[MAX_LANES];
    unsigned count = 0;
    for (unsigned turn = 0; turn <= state->winner; turn++) {
        const attempt *task = &state->attempts[turn];
        bool is_gain = places_everything(state, task) && task->height < plan->best->height;
        order[count] = (keyed){task->height + (is_gain ? 0 : ADDRESS_LIMIT), turn};
        count += task->height != UINT64_MAX;
    }
    sort_with_spare(order, count, spare);
    for (unsigned i = 0, applied_count = 0; i < count; i++) {
        const attempt *task = &state->attempts[order[i].item];
        bool overlaps = false;
        for (unsigned k = 0; k < applied_count; k++) {
            overlaps |= applied[k].first < task->sections.end && task->sections.first < applied[k].end;
        }
        if (!overlaps) {
            applied[applied_count++] = task->sections;
            apply(self, plan, task);
        }
    }
    if (count != 0) {
        incumbent_measure(plan);
    }
}

yard_status round_run(planner *self, incumbent *plan, const goal *target, attempt *attempts, unsigned count) {
    round_state state = {plan, target, attempts, count, 0, 0, count - 1};
    if (attempts[0].work_limit >= LEAST_THREADED_WORK) {
        run_on_threads(self, &state);
    } else {
        run_attempts(&state, 0);
    }
    bool has_failed = false;
    for (unsigned turn = 0; turn <= state.winner; turn++) {
        has_failed |= attempts[turn].status != YARD_OK;
        plan->best->lower_bound = MAX(plan->best->lower_bound, attempts[turn].lower_bound);
        self->work += attempts[turn].self.work + WORK_PER_ATTEMPT;
    }
    apply_best(self, plan, &state);
    for (unsigned turn = 0; turn < count; turn++) {
        scratch_rewind(&attempts[turn].self.memory, 0);
    }
    // That is the only way to fail, and the attempt's own message may be on another thread.
    return has_failed ? out_of_host_memory() : YARD_OK;
}
