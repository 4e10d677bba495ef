// Problems too large for brute force: validity, repeatability, hints, budgets and the caller's allocator.
#include <pthread.h>
#include <stdlib.h>

#include "plan/finder.h"
#include "plan/sample.h"
#include "support/test.h"

static yard_plan *checked_plan(const yard_problem *problem, const yard_plan_options *options) {
    yard_plan *plan = nullptr;
    assert_ok(yard_plan_create(problem, options, &plan));
    assert_true(plan->max_load <= plan->lower_bound && plan->lower_bound <= plan->arena_size);
    yard_problem checked = *problem;
    yard_plan_memory unlimited[SAMPLE_MEMORIES] = {};
    if (plan->verdict != YARD_FITS) {
        checked.capacity = 0;
        checked.memories = unlimited;
    }
    assert_ok(yard_plan_check(&checked, &plan->placement, nullptr, nullptr));
    return plan;
}

static uint64_t checked_size(const yard_problem *problem, const yard_plan_options *options) {
    yard_plan *plan = checked_plan(problem, options);
    uint64_t size = plan->arena_size;
    yard_plan_destroy(plan);
    return size;
}

static void every_strategy_meets_every_constraint(void **) {
    for (unsigned features = 0; features <= ALL_FEATURES; features++) {
        sample *made = sample_long(features, 200 + features, 5 + features % 23, features);
        for (int strategy = 0; strategy < YARD_STRATEGY_CALLBACK; strategy++) {
            // A time limit only keeps this short. Whatever plan it leads to must be valid.
            checked_size(&made->problem,
                         &(yard_plan_options){(yard_strategy)strategy, .time_limit = 0.01, .threads = 1});
        }
        sample_destroy(made);
    }
}

static void long_problems_stay_valid_through_their_windows(void **) {
    const unsigned features[] = {0, WITH_ALIGNMENT | WITH_FIXED, ONE_ARENA_FEATURES,
                                 ALL_FEATURES & ~WITH_BINS};
    for (size_t i = 0; i < sizeof features / sizeof *features; i++) {
        sample *made = sample_long(i, 6000, 60, features[i]);
        checked_size(&made->problem, &(yard_plan_options){.time_limit = 0.25, .threads = 3});
        sample_destroy(made);
    }
}

static void strategies_differ_as_their_names_say(void **) {
    sample *made = sample_long(1, 400, 20, 0);
    uint64_t sizes[YARD_STRATEGY_CALLBACK];
    uint64_t total = 0;
    for (int strategy = 0; strategy < YARD_STRATEGY_CALLBACK; strategy++) {
        sizes[strategy] =
            checked_size(&made->problem, &(yard_plan_options){.strategy = (yard_strategy)strategy});
    }
    for (size_t i = 0; i < made->problem.count; i++) {
        total += made->size[i];
    }
    assert_true(sizes[YARD_STRATEGY_DEFAULT] < sizes[YARD_STRATEGY_GREEDY]);
    assert_true(sizes[YARD_STRATEGY_GREEDY] < total / 10);
    assert_int_equal(sizes[YARD_STRATEGY_NO_REUSE], total);
    made->problem.bins = true;
    assert_int_equal(sizes[YARD_STRATEGY_BINS], checked_size(&made->problem, nullptr));
    sample_destroy(made);
}

static void perfect_packings_are_found_and_proven(void **) {
    for (uint64_t seed = 0; seed < 10; seed++) {
        sample *made = sample_cut(seed, 150, 1 << 20);
        yard_plan *plan = checked_plan(&made->problem, nullptr);
        assert_true(plan->arena_size == 1 << 20 && plan->optimal);
        yard_plan_destroy(plan);
        sample_destroy(made);
    }
}

/// Each buffer is held for up to `use` steps at each end of its life, as when it is swapped out between them.
static sample *swapped_sample(uint32_t count, uint32_t life, uint32_t use) {
    sample *made = sample_long(4, count, life, 0);
    uint64_t random = 1;
    for (uint32_t i = 0; i < count; i++) {
        int64_t leaves = made->lower[i] + 1 + (int64_t)random_below(&random, use);
        int64_t returns = made->upper[i] - 1 - (int64_t)random_below(&random, use);
        if (leaves < returns) {
            made->gaps[made->problem.gap_count++] = (yard_gap){i, leaves, returns};
        }
    }
    return made;
}

static uint64_t fingerprint(const yard_plan *plan) {
    uint64_t hash = 0;
    for (size_t i = 0; i < plan->count; i++) {
        hash = hash * 31 + plan->placement.offset[i] + plan->placement.arena[i];
    }
    return hash;
}

/// The fingerprints change with any tuning. What matters is that every machine and compiler gets the same.
static void a_plan_is_the_same_on_any_machine_and_thread_count(void **) {
    const struct {
        sample *made;
        uint64_t fingerprint;
    } cases[] = {{sample_long(7, 300, 80, WITH_GAPS | WITH_ALIGNMENT), 0xa91fcff88c2a95de},
                 {sample_long(7, 3000, 90, WITH_FIXED), 0xa03077606b7e86a8},
                 {swapped_sample(3000, 400, 10), 0x4fc2d8378aa08a78}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        sample *made = cases[i].made;
        for (uint32_t threads = 1; threads <= 4; threads += 3) {
            yard_plan *plan = checked_plan(&made->problem, &(yard_plan_options){.threads = threads});
            assert_int_equal(fingerprint(plan), cases[i].fingerprint);
            yard_plan_destroy(plan);
        }
        sample_destroy(made);
    }
}

typedef struct watcher {
    pthread_t caller;
    yard_plan_progress last;
    unsigned calls, patience;
} watcher;

static void watch(void *context, const yard_plan_progress *progress) {
    watcher *seen = context;
    assert_true(pthread_equal(seen->caller, pthread_self()));
    assert_true(seen->last.arena_size == 0 || progress->arena_size <= seen->last.arena_size);
    assert_true(progress->lower_bound >= seen->last.lower_bound && progress->fraction >= seen->last.fraction);
    seen->last = *progress;
}

static bool lose_patience(void *context) {
    watcher *seen = context;
    assert_true(pthread_equal(seen->caller, pthread_self()));
    return seen->calls++ >= seen->patience;
}

static void cancelling_gives_the_best_plan_so_far_and_proves_nothing(void **) {
    sample *made = sample_long(3, 1000, 200, 0);
    assert_ok(yard_plan_lower_bound(&made->problem, nullptr, &made->problem.capacity));
    for (unsigned patience = 0; patience <= 30; patience += 30) {
        watcher seen = {pthread_self(), .patience = patience};
        yard_plan_options options = {
            .effort = 100000, .threads = 3, .progress = watch, .cancel = lose_patience, .context = &seen};
        yard_plan *plan = checked_plan(&made->problem, &options);
        assert_true(plan->cancelled && plan->verdict == YARD_UNDECIDED && !plan->optimal);
        assert_true(seen.calls == patience + 1 && seen.last.arena_size == plan->arena_size);
        yard_plan_destroy(plan);
    }
    yard_plan *plan = checked_plan(&made->problem, &(yard_plan_options){.time_limit = 0.02});
    assert_true(!plan->cancelled && plan->verdict == YARD_UNDECIDED);
    yard_plan_destroy(plan);
    sample_destroy(made);
}

/// Both ways of halting come before the first plan here, whatever the machine's speed.
static void a_large_problem_halted_at_once_gets_a_valid_plan_in_haste(void **) {
    const unsigned features[] = {0, ONE_ARENA_FEATURES, ALL_FEATURES & ~WITH_BINS, ALL_FEATURES, WITH_BINS};
    for (size_t i = 0; i < sizeof features / sizeof *features; i++) {
        sample *made = sample_long(i, 20000, 100, features[i]);
        for (yard_strategy strategy = 0; strategy < YARD_STRATEGY_CALLBACK; strategy++) {
            watcher seen = {.caller = pthread_self()};
            yard_plan_options cancelled = {strategy, .cancel = lose_patience, .context = &seen};
            yard_plan *plan =
                checked_plan(&made->problem, &(yard_plan_options){strategy, .time_limit = 1e-9});
            assert_true(strategy == YARD_STRATEGY_NO_REUSE || features[i] != 0 ||
                        (plan->arena_size > plan->max_load * 5 / 4 && plan->arena_size < 2 * plan->max_load));
            assert_int_equal(checked_size(&made->problem, &cancelled), plan->arena_size);
            yard_plan_destroy(plan);
        }
        sample_destroy(made);
    }
}

static void a_valid_hint_is_never_made_worse(void **) {
    sample *made = sample_cut(1, 5000, 1 << 20);
    yard_plan_options at_once = {.cancel = lose_patience, .context = &(watcher){.caller = pthread_self()}};
    assert_true(checked_size(&made->problem, &at_once) > 1 << 20);
    made->problem.hint = made->hint;
    assert_int_equal(checked_size(&made->problem, &at_once), 1 << 20);
    made->hint[17] = YARD_NO_OFFSET; // Its place is the only hole.
    assert_int_equal(checked_size(&made->problem, &at_once), 1 << 20);
    made->hint[18] = UINT64_MAX - 1;
    assert_int_equal(checked_size(&made->problem, &at_once), 1 << 20);
    sample_destroy(made);
}

static void many_fixed_offsets_leave_an_easy_problem(void **) {
    sample *made = sample_cut(2, 600, 1 << 20);
    made->problem.fixed_offset = made->fixed_offset;
    for (size_t i = 0; i < made->problem.count; i += 2) {
        made->fixed_offset[i] = made->hint[i];
    }
    assert_int_equal(checked_size(&made->problem, nullptr), 1 << 20);
    sample_destroy(made);
}

static void the_room_in_long_gaps_is_used_however_large_the_problem(void **) {
    const struct {
        uint32_t count, life, use, percent;
    } cases[] = {{30000, 400, 10, 105}, {30000, 15000, 700, 165}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        sample *made = swapped_sample(cases[i].count, cases[i].life, cases[i].use);
        yard_plan *plan = checked_plan(&made->problem, nullptr);
        assert_in_range(plan->arena_size * 100 / plan->max_load, 100, cases[i].percent);
        yard_plan_destroy(plan);
        sample_destroy(made);
    }
}

static void a_limit_on_size_finds_one_of_many_equal_spans_in_few_steps(void **) {
    constexpr uint32_t count = 4096;
    static point points[count];
    static int32_t ranks[count];
    for (uint32_t i = 0; i < count; i++) {
        points[i] = span_point(0, 1, (int32_t)(i * 1237 % count));
        ranks[i] = (int32_t)count - points[i].size;
    }
    scratch memory;
    finder spans;
    uint64_t visits = 0;
    scratch_init(&memory, (yard_plan_allocator){}, nullptr);
    assert_ok(finder_build(&memory, points, count, &spans));
    finder_rank_all(&spans, ranks);
    assert_int_equal(points[finder_best(&spans, span_point(0, 1, 1000), &visits)].size, 1000);
    assert_in_range(visits, 1, 10);
    scratch_rewind(&memory, 0);
}

static void a_chain_of_aliases_may_be_as_deep_as_the_problem_is_long(void **) {
    const uint32_t count = 200000;
    sample *made = sample_long(0, count, 3, 0);
    made->problem.parent = made->parent;
    for (uint32_t i = 0; i < count; i++) {
        made->size[i] = i + 1;
        made->parent[i] = i + 1 < count ? i + 1 : YARD_NO_INDEX;
        made->parent_offset[i] = i % 2;
    }
    assert_int_equal(checked_size(&made->problem, nullptr), count);
    sample_destroy(made);
}

static void fast_memory_goes_to_the_buffers_that_gain_most(void **) {
    sample *made = sample_long(5, 1000, 10, 0);
    made->problem.memories = (yard_plan_memory[]){{"dram", 0, 10}, {"sram", 40000, 1}};
    made->problem.memory_count = 2;
    made->problem.weight = made->weight;
    for (size_t i = 0; i < made->problem.count; i++) {
        made->size[i] *= i % 5 == 0 ? 1 : 10;
        made->weight[i] = i % 5 == 0 ? 1000000 : 1;
    }
    yard_plan *plan = checked_plan(&made->problem, nullptr);
    size_t others = 0;
    for (size_t i = 0; i < made->problem.count; i++) {
        assert_true(i % 5 != 0 || plan->placement.memory[i] == 1);
        others += i % 5 != 0 && plan->placement.memory[i] == 1;
    }
    assert_true(others > 200 && plan->verdict == YARD_FITS && plan->arena_count == 2);
    yard_plan_destroy(plan);
    sample_destroy(made);
}

typedef struct ledger {
    size_t calls, failing_call, bytes;
} ledger;

static void *allocate_or_fail(void *context, size_t size) {
    ledger *books = context;
    if (books->calls++ == books->failing_call) {
        return nullptr;
    }
    books->bytes += size;
    return malloc(size);
}

static void release_and_count(void *context, void *pointer, size_t size) {
    ((ledger *)context)->bytes -= size;
    free(pointer);
}

static void any_allocation_may_fail_without_a_leak(void **) {
    size_t failures = 0;
    for (unsigned features = ONE_ARENA_FEATURES; features <= ALL_FEATURES;
         features += ONE_ARENA_FEATURES + 1) {
        sample *made = sample_long(features, 9, 8, features);
        yard_status status = YARD_OUT_OF_MEMORY;
        for (size_t call = 0; status != YARD_OK; call += 1 + call / 64, failures++) {
            ledger books = {.failing_call = call};
            yard_plan_options options = {.threads = 1,
                                         .allocator = {allocate_or_fail, release_and_count, &books}};
            yard_plan *plan = nullptr;
            status = yard_plan_create(&made->problem, &options, &plan);
            assert_int_equal(status, books.calls > call ? YARD_OUT_OF_MEMORY : YARD_OK);
            yard_plan_destroy(plan);
            assert_int_equal(books.bytes, 0);
        }
        sample_destroy(made);
    }
    assert_true(failures > 500);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_strategy_meets_every_constraint),
        cmocka_unit_test(long_problems_stay_valid_through_their_windows),
        cmocka_unit_test(strategies_differ_as_their_names_say),
        cmocka_unit_test(perfect_packings_are_found_and_proven),
        cmocka_unit_test(a_plan_is_the_same_on_any_machine_and_thread_count),
        cmocka_unit_test(cancelling_gives_the_best_plan_so_far_and_proves_nothing),
        cmocka_unit_test(a_large_problem_halted_at_once_gets_a_valid_plan_in_haste),
        cmocka_unit_test(a_valid_hint_is_never_made_worse),
        cmocka_unit_test(many_fixed_offsets_leave_an_easy_problem),
        cmocka_unit_test(the_room_in_long_gaps_is_used_however_large_the_problem),
        cmocka_unit_test(a_limit_on_size_finds_one_of_many_equal_spans_in_few_steps),
        cmocka_unit_test(a_chain_of_aliases_may_be_as_deep_as_the_problem_is_long),
        cmocka_unit_test(fast_memory_goes_to_the_buffers_that_gain_most),
        cmocka_unit_test(any_allocation_may_fail_without_a_leak),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
