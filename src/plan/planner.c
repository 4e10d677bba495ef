// The budget, callbacks and threads of one call.
#include "plan/planner.h"

#include "base/os.h"
#include "plan/numbers.h"

enum {
    DEFAULT_BUDGET = 600000000, ///< With the work before the first plan, under a second on one thread.
    POLL_WORK = 100000,
    CALLBACK_NANOSECONDS = 2000000,
};

#define MAX_SECONDS 1e9

static yard_status validate_options(const yard_plan_options *options) {
    if (yard_strategy_name(options->strategy) == NULL) {
        return yard_fail(YARD_INVALID_ARGUMENT, "there is no strategy %d", (int)options->strategy);
    }
    if (options->strategy == YARD_STRATEGY_CALLBACK && options->place == NULL) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the strategy \"callback\" needs a function in `place`");
    }
    if (!(options->time_limit >= 0)) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the time limit must be a number of seconds, 0 or more");
    }
    for (size_t i = 0; i < COUNT_OF(options->reserved); i++) {
        if (options->reserved[i] != 0) {
            return yard_fail(YARD_INVALID_ARGUMENT, "the options' reserved fields must be zero");
        }
    }
    return YARD_OK;
}

yard_status supervisor_init(supervisor *shared, const yard_plan_options *options) {
    *shared = (supervisor){.started = os_nanoseconds(), .caller = pthread_self()};
    if (options != NULL) {
        YARD_TRY(validate_options(options));
        shared->options = *options;
    }
    double seconds = MIN(shared->options.time_limit, MAX_SECONDS);
    shared->budget =
        seconds > 0 ? (uint64_t)(seconds * 1e9) : (uint64_t)DEFAULT_BUDGET * MAX(shared->options.effort, 1);
    lock_init(&shared->allocation);
    workers_init(&shared->pool, 1);
    return YARD_OK;
}

void supervisor_destroy(supervisor *shared) {
    workers_destroy(&shared->pool);
    lock_destroy(&shared->allocation);
}

void planner_init(planner *self, supervisor *shared, uint64_t seed) {
    *self = (planner){.shared = shared, .random = (seed + 1) * 0x9e3779b97f4a7c15U};
    scratch_init(&self->memory, shared->options.allocator, &shared->allocation);
}

uint64_t planner_clock(const planner *self) {
    return planner_is_timed(self) ? os_nanoseconds() - self->shared->started : self->work;
}

static void run_callbacks(planner *self) {
    supervisor *shared = self->shared;
    const yard_plan_options *options = &shared->options;
    if (options->progress != NULL) {
        double fraction = MIN((double)planner_clock(self) / (double)MAX(shared->budget, 1), 1.0);
        shared->progress.fraction = MAX(shared->progress.fraction, fraction);
        options->progress(options->context, &shared->progress);
    }
    if (options->cancel != NULL && !shared->cancelled && options->cancel(options->context)) {
        shared->cancelled = true;
        shared->halted = true;
    }
}

void planner_poll(planner *self) {
    supervisor *shared = self->shared;
    self->next_poll = self->work + POLL_WORK;
    uint64_t elapsed = os_nanoseconds() - shared->started;
    if (planner_is_timed(self) && elapsed >= shared->budget) {
        shared->halted = true;
    }
    if (pthread_equal(pthread_self(), shared->caller) && elapsed >= shared->next_callback) {
        shared->next_callback = elapsed + CALLBACK_NANOSECONDS;
        run_callbacks(self);
    }
}

uint64_t planner_share(const planner *self, uint64_t deadline, uint64_t part, uint64_t whole) {
    uint64_t now = planner_clock(self);
    return now + scale_down(subtract_or_zero(deadline, now), part, whole);
}

void planner_report(planner *self, uint64_t arena_size, uint64_t lower_bound) {
    self->shared->progress.arena_size = arena_size;
    self->shared->progress.lower_bound = lower_bound;
}

void planner_finish(planner *self, const yard_plan *plan) {
    const yard_plan_options *options = &self->shared->options;
    if (options->progress != NULL) {
        options->progress(options->context, &(yard_plan_progress){plan->arena_size, plan->lower_bound, 1});
    }
}
