// The budget, callbacks and threads of one call.
#include "plan/planner.h"

#include "base/os.h"
#include "plan/numbers.h"

constexpr uint64_t BASE_BUDGET = 600000000; ///< With the work before the first plan, under a second.
constexpr uint64_t BUDGET_PER_BUFFER = 400; ///< About what the first pass of the skyline takes.
constexpr int MAX_EFFORT = 100000000;
constexpr uint64_t POLL_WORK = 100000;
constexpr int CALLBACK_NANOSECONDS = 2000000;
constexpr double MAX_SECONDS = 1e9;

static yard_status validate_options(const yard_plan_options *options) {
    if (yard_strategy_name(options->strategy) == nullptr) {
        return yard_fail(YARD_INVALID_ARGUMENT, "there is no strategy %d", (int)options->strategy);
    }
    if (options->strategy == YARD_STRATEGY_CALLBACK && options->place == nullptr) {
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

yard_status planner_open(planner *self, supervisor *shared, yard_plan_options options, size_t buffer_count) {
    YARD_TRY(validate_options(&options));
    *shared = (supervisor){.options = options, .started = os_nanoseconds(), .caller = pthread_self()};
    double seconds = MIN(options.time_limit, MAX_SECONDS);
    uint64_t work = BASE_BUDGET + BUDGET_PER_BUFFER * MIN(buffer_count, YARD_PLAN_MAX_BUFFERS);
    shared->budget = seconds > 0 ? (uint64_t)(seconds * 1e9) : work * MIN(MAX(options.effort, 1), MAX_EFFORT);
    lock_init(&shared->allocation);
    planner_init(self, shared, 0);
    return YARD_OK;
}

unsigned supervisor_threads(supervisor *shared) {
    if (shared->threads == 0) {
        shared->threads = shared->options.threads != 0 ? shared->options.threads : os_processor_count();
        workers_init(&shared->pool, shared->threads);
    }
    return shared->threads;
}

void planner_close(planner *self) {
    supervisor *shared = self->shared;
    scratch_rewind(&self->memory, 0);
    if (shared->threads != 0) {
        workers_destroy(&shared->pool);
    }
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
    if (options->progress != nullptr) {
        options->progress(options->context, &shared->progress);
    }
    if (options->cancel != nullptr && !shared->cancelled && options->cancel(options->context)) {
        shared->cancelled = true;
        shared->halted = true;
    }
}

void planner_poll(planner *self) {
    supervisor *shared = self->shared;
    self->next_poll = self->work + POLL_WORK;
    self->is_beaten = self->winner != nullptr && *self->winner < self->turn;
    uint64_t elapsed = os_nanoseconds() - shared->started;
    if (planner_is_timed(self) && elapsed >= shared->budget) {
        shared->halted = true;
    }
    if (self->winner == nullptr) { // An attempt's work is only its own.
        shared->progress.fraction = MIN((double)planner_clock(self) / (double)MAX(shared->budget, 1), 1.0);
    }
    if (pthread_equal(pthread_self(), shared->caller) && elapsed >= shared->next_callback) {
        shared->next_callback = elapsed + CALLBACK_NANOSECONDS;
        run_callbacks(self);
    }
}

void planner_set_pace(planner *self, uint32_t rectangles, unsigned reserve) {
    if (planner_is_timed(self) && !is_brief(rectangles)) {
        uint64_t elapsed = planner_clock(self);
        self->shared->pace = elapsed / rectangles;
        self->shared->budget = subtract_or_zero(self->shared->budget, elapsed / 4 * reserve);
    }
}

bool planner_may_begin(planner *self, uint32_t rectangles) {
    if (is_brief(rectangles)) {
        return true;
    }
    planner_poll(self);
    const supervisor *shared = self->shared;
    return !planner_halted(self) &&
           (!planner_is_timed(self) || planner_clock(self) + shared->pace * rectangles < shared->budget);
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
    if (options->progress != nullptr) {
        options->progress(options->context, &(yard_plan_progress){plan->arena_size, plan->lower_bound, 1});
    }
}
