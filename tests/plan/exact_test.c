// Compares optima, proofs and the checker with brute force, on small random problems with every constraint.
#include <inttypes.h>
#include <stdlib.h>

#include "plan/model.h"
#include "plan/oracle.h"
#include "plan/search.h"
#include "support/test.h"

#define assert_for_seed(seed, condition)                                                                     \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            fail_msg("seed %" PRIu64 ": %s (last error: %s)", seed, #condition, yard_error_message());       \
        }                                                                                                    \
    } while (0)

constexpr int AMPLE_WORK = 1000000000;

static const yard_plan_options one_thread = {.threads = 1};

/// MEMYARD_TEST_SEEDS multiplies the number of problems, for a longer run by hand.
static uint64_t scaled(uint64_t count) {
    const char *seeds = getenv("MEMYARD_TEST_SEEDS");
    return count * (seeds != nullptr ? strtoull(seeds, nullptr, 10) : 1);
}

static void expect_verdict(uint64_t seed, yard_problem problem, uint64_t capacity, yard_verdict verdict) {
    yard_plan *plan = nullptr;
    problem.capacity = capacity;
    assert_ok(yard_plan_create(&problem, &one_thread, &plan));
    assert_for_seed(seed, plan->verdict == verdict);
    assert_for_seed(seed, (plan->overload.count != 0) == (plan->max_load > capacity));
    problem.capacity = verdict == YARD_FITS ? capacity : 0;
    assert_for_seed(seed, oracle_accepts(&problem, &plan->placement));
    yard_plan_destroy(plan);
}

/// Returns whether the optimum is above the max load, so that it took a proof.
static bool expect_least_size(uint64_t seed, const yard_problem *problem) {
    uint64_t least = oracle_solve(problem).size;
    yard_plan *plan = nullptr;
    yard_status status = yard_plan_create(problem, &one_thread, &plan);
    assert_for_seed(seed, status == (least == IMPOSSIBLE ? YARD_INVALID_ARGUMENT : YARD_OK));
    if (status != YARD_OK) {
        return false;
    }
    assert_for_seed(seed, oracle_accepts(problem, &plan->placement));
    assert_for_seed(seed, plan->arena_size == least);
    assert_for_seed(seed, plan->optimal && plan->lower_bound == least);
    bool took_proof = least > plan->max_load;
    yard_plan_destroy(plan);
    if (least > 1) {
        expect_verdict(seed, *problem, least, YARD_FITS);
        expect_verdict(seed, *problem, least - 1, YARD_DOES_NOT_FIT);
    }
    return took_proof;
}

static void one_arena_is_as_small_as_brute_force_finds(void **) {
    uint64_t proofs = 0;
    for (uint64_t seed = 0; seed < scaled(3000); seed++) {
        sample *made = sample_small(seed, seed & ONE_ARENA_FEATURES);
        proofs += expect_least_size(seed, &made->problem);
        sample_destroy(made);
    }
    assert_true(proofs > 500);
}

static void capped_arenas_and_bins_are_as_small_as_brute_force_finds(void **) {
    for (uint64_t seed = 0; seed < scaled(900); seed++) {
        unsigned splits[] = {WITH_ARENA_LIMIT, WITH_BINS, WITH_ARENA_LIMIT | WITH_BINS};
        sample *made = sample_small(seed, (seed & ONE_ARENA_FEATURES) | splits[seed % 3]);
        expect_least_size(seed, &made->problem);
        sample_destroy(made);
    }
}

static void several_memories_cost_as_little_as_brute_force_finds(void **) {
    uint64_t refusals = 0;
    for (uint64_t seed = 0; seed < scaled(1000); seed++) {
        sample *made = sample_small(seed, (seed & ALL_FEATURES) | WITH_MEMORIES);
        truth least = oracle_solve(&made->problem);
        yard_plan *plan = nullptr;
        yard_status status = yard_plan_create(&made->problem, &one_thread, &plan);
        assert_for_seed(seed, status == (least.size == IMPOSSIBLE ? YARD_INVALID_ARGUMENT : YARD_OK));
        if (plan != nullptr) {
            assert_for_seed(seed,
                            plan->verdict == (least.cost == IMPOSSIBLE ? YARD_DOES_NOT_FIT : YARD_FITS));
            assert_for_seed(seed, least.cost == IMPOSSIBLE || (plan->cost == least.cost && plan->optimal));
            assert_for_seed(seed, plan->lower_bound <= least.size);
            for (size_t i = 0; i < SAMPLE_MEMORIES && least.cost == IMPOSSIBLE; i++) {
                made->memories[i].capacity = 0;
            }
            assert_for_seed(seed, oracle_accepts(&made->problem, &plan->placement));
            refusals += least.cost == IMPOSSIBLE;
        }
        yard_plan_destroy(plan);
        sample_destroy(made);
    }
    assert_true(refusals > 50);
}

/// Runs the search alone. Through the public call, a lucky skyline would hide a false proof.
static outcome search_alone(const yard_problem *problem, uint64_t capacity, uint64_t seed, uint64_t work) {
    supervisor shared;
    planner self;
    model source;
    outcome result;
    assert_ok(planner_open(&self, &shared, (yard_plan_options){}, 0));
    self.random = seed;
    assert_ok(model_build(&self, problem, &source));
    uint64_t *blocks = scratch_take(&self.memory, problem->count, sizeof *blocks);
    uint64_t *offsets = scratch_take(&self.memory, problem->count, sizeof *offsets);
    for (size_t i = 0; i < problem->count; i++) {
        blocks[i] = capacity + 1; // Nothing to start from.
    }
    assert_ok(search(&self, &source.whole, capacity, work, blocks, &result));
    for (uint32_t i = 0; i < problem->count; i++) {
        offsets[i] = blocks[block_of(&source, i)] + shift_of(&source.work, i);
    }
    yard_problem capped = *problem;
    capped.capacity = capacity;
    assert_for_seed(seed,
                    result != OUTCOME_FITS || yard_plan_check(&capped, &(yard_placement){.offset = offsets},
                                                              nullptr, nullptr) == YARD_OK);
    planner_close(&self);
    return result;
}

static void the_search_alone_agrees_with_brute_force(void **) {
    const uint64_t first = 1033000; // This range has a gap that leaves a section empty below a low ceiling.
    for (uint64_t seed = first; seed < first + scaled(4000); seed++) {
        sample *made = sample_small(seed, seed & ONE_ARENA_FEATURES);
        uint64_t least = oracle_solve(&made->problem).size;
        if (least != IMPOSSIBLE && least > 0) {
            assert_for_seed(seed, search_alone(&made->problem, least, seed, AMPLE_WORK) == OUTCOME_FITS);
            assert_for_seed(seed,
                            search_alone(&made->problem, least - 1, seed, AMPLE_WORK) == OUTCOME_IMPOSSIBLE);
        }
        sample_destroy(made);
    }
}

/// Adds constraints that the cut itself meets.
static void constrain_cut(sample *made, uint64_t seed) {
    uint64_t random = seed;
    made->problem.alignment = seed & 1 ? made->alignment : nullptr;
    made->problem.fixed_offset = seed & 2 ? made->fixed_offset : nullptr;
    made->problem.parent = seed & 4 ? made->parent : nullptr;
    for (uint32_t i = 0; i < made->problem.count; i++) {
        uint64_t alignment = 2 + random_below(&random, 3);
        uint32_t parent = (uint32_t)random_below(&random, i + 1);
        made->alignment[i] = made->hint[i] % alignment == 0 ? alignment : 1;
        made->fixed_offset[i] = random_below(&random, 8) == 0 ? made->hint[i] : YARD_NO_OFFSET;
        bool is_inside = made->hint[i] >= made->hint[parent] &&
                         made->hint[i] + made->size[i] <= made->hint[parent] + made->size[parent];
        if (parent != i && is_inside && made->parent[parent] == YARD_NO_INDEX &&
            made->weight[parent]++ == 0) {
            made->parent[i] = parent;
            made->parent_offset[i] = made->hint[i] - made->hint[parent];
        }
    }
}

static void the_search_never_refutes_a_perfect_packing(void **) {
    uint64_t found = 0;
    for (uint64_t seed = 0; seed < scaled(600); seed++) {
        sample *made = sample_cut(seed, 10 + (uint32_t)(seed % 37), 60);
        constrain_cut(made, seed);
        outcome result = search_alone(&made->problem, 60, seed, 5000000);
        assert_for_seed(seed, result != OUTCOME_IMPOSSIBLE);
        found += result == OUTCOME_FITS;
        sample_destroy(made);
    }
    assert_true(found > scaled(570));
}

static void the_checker_agrees_with_brute_force_on_damaged_plans(void **) {
    uint64_t verdicts[2] = {};
    for (uint64_t seed = 0; seed < scaled(3000); seed++) {
        sample *made = sample_small(seed, seed & ALL_FEATURES);
        const yard_problem *problem = &made->problem;
        yard_plan *plan = nullptr;
        uint64_t random = seed;
        yard_plan_options options = {.strategy = (yard_strategy)(YARD_STRATEGY_GREEDY + seed % 3)};
        for (int trial = 0; trial < 6 && yard_plan_create(problem, &options, &plan) == YARD_OK; trial++) {
            yard_placement at = plan->placement;
            size_t victim = (size_t)random_below(&random, problem->count);
            assert_for_seed(seed, oracle_accepts(problem, &at) == (plan->verdict == YARD_FITS));
            at.offset[victim] = trial < 4 ? random_below(&random, 12) : at.offset[victim];
            at.arena[victim] = trial >= 3 ? (uint32_t)random_below(&random, 3) : at.arena[victim];
            at.memory[victim] = trial == 5 ? (uint32_t)random_below(&random, 3) : at.memory[victim];
            bool is_valid = oracle_accepts(problem, &at);
            assert_for_seed(seed, yard_plan_check(problem, &at, nullptr, nullptr) ==
                                      (is_valid ? YARD_OK : YARD_INVALID_PLAN));
            verdicts[is_valid]++;
            yard_plan_destroy(plan);
        }
        sample_destroy(made);
    }
    assert_true(verdicts[false] > 1000 && verdicts[true] > 1000);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_arena_is_as_small_as_brute_force_finds),
        cmocka_unit_test(capped_arenas_and_bins_are_as_small_as_brute_force_finds),
        cmocka_unit_test(several_memories_cost_as_little_as_brute_force_finds),
        cmocka_unit_test(the_search_alone_agrees_with_brute_force),
        cmocka_unit_test(the_search_never_refutes_a_perfect_packing),
        cmocka_unit_test(the_checker_agrees_with_brute_force_on_damaged_plans),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
