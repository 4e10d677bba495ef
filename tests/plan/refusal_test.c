// Malformed problems, contradictions and invalid plans are refused with a message that names the buffers.
#include <math.h>

#include "memyard/plan.h"
#include "support/test.h"

constexpr uint32_t NONE = YARD_NO_INDEX;
constexpr uint64_t FREE = YARD_NO_OFFSET;

static const int64_t lower[] = {0, 1, 2};
static const int64_t upper[] = {2, 3, 4};
static const uint64_t size[] = {64, 16, 64};
static const char *const names[] = {"input", "hidden", "output"};
static const yard_plan_memory memories[] = {{"sram", 32, 1}, {"dram", 0, 9}};

#define PROBLEM(...) (&(yard_problem){3, lower, upper, size, names, __VA_ARGS__})

static yard_status plan_with(const yard_problem *problem, const yard_plan_options *options) {
    yard_plan *plan = nullptr;
    yard_status status = yard_plan_create(problem, options, &plan);
    assert_true((plan != nullptr) == (status == YARD_OK));
    yard_plan_destroy(plan);
    return status;
}

#define assert_refused(problem, words) assert_fails(plan_with(problem, nullptr), YARD_INVALID_ARGUMENT, words)

static void malformed_buffers_are_named(void **) {
    assert_refused((&(yard_problem){3, upper, upper, size, .name = names}),
                   "\"input\": upper (2) must be greater than lower (2)");
    assert_refused((&(yard_problem){3, upper, lower, .size = size}), "buffer 0: upper");
    assert_refused((&(yard_problem){3, lower, .upper = upper}), "columns");
    assert_refused((&(yard_problem){.count = YARD_PLAN_MAX_BUFFERS + 1}), "limit of 100000000");
    assert_refused(PROBLEM(.memory = (uint32_t[]){NONE, 1, NONE}), "\"hidden\": there is no memory 1");
    assert_refused(PROBLEM(.memories = memories, .memory_count = 2, .capacity = 9), "either");
    assert_refused(PROBLEM(.reserved = {0, 1}), "reserved");
    assert_refused(nullptr, "NULL");
}

static void malformed_gaps_are_named(void **) {
    assert_refused(PROBLEM(.gaps = &(yard_gap){3, 1, 2, 0, 0}, .gap_count = 1), "not a buffer");
    assert_refused(PROBLEM(.gaps = &(yard_gap){1, 2, 2, 0, 0}, .gap_count = 1), "must end after");
    assert_refused(PROBLEM(.gaps = &(yard_gap){1, 0, 2, 0, 0}, .gap_count = 1),
                   "\"hidden\": the gap from 0 to 2");
    assert_refused(PROBLEM(.gaps = &(yard_gap){1, 1, 2, 0, 17}, .gap_count = 1), "window");
    assert_refused(PROBLEM(.gaps = (yard_gap[]){{1, 2, 3, 0, 0}, {1, 1, 3, 0, 0}}, .gap_count = 2),
                   "overlaps another");
}

static void contradictions_name_the_buffers(void **) {
    const uint32_t inside[] = {NONE, 0, NONE};
    const uint64_t eight_in[] = {0, 8, 0};
    assert_refused(PROBLEM(.fixed_offset = (uint64_t[]){0, 60, FREE}),
                   "\"input\" and \"hidden\" overlap at time 1");
    assert_refused(PROBLEM(.fixed_offset = (uint64_t[]){FREE, 4, FREE}, .min_alignment = 8),
                   "\"hidden\" is fixed at 4");
    assert_refused(PROBLEM(.fixed_offset = (uint64_t[]){0, FREE, FREE}, .bins = true),
                   "\"input\" has a fixed offset");
    assert_refused(PROBLEM(.parent = (uint32_t[]){2, NONE, 0}), "cycle: \"input\" lies in \"output\"");
    assert_refused(PROBLEM(.parent = (uint32_t[]){NONE, 1, NONE}), "cycle: \"hidden\"");
    assert_refused(PROBLEM(.parent = (uint32_t[]){NONE, 3, NONE}), "\"hidden\": its parent 3");
    assert_refused(PROBLEM(.parent = inside, .parent_offset = (uint64_t[]){0, 49, 0}),
                   "\"hidden\" (16 bytes at 49) goes past the end of its parent \"input\"");
    assert_refused(PROBLEM(.alignment = (uint64_t[]){16, 16, 1}, .parent = inside, .parent_offset = eight_in),
                   "\"hidden\" cannot be aligned to 16 at byte 8 of \"input\"");
    assert_refused(
        PROBLEM(.fixed_offset = (uint64_t[]){0, 9, FREE}, .parent = inside, .parent_offset = eight_in),
        "\"input\" and \"hidden\" are aliases of one root, but their fixed offsets");
    assert_refused(
        PROBLEM(.fixed_offset = (uint64_t[]){FREE, 4, FREE}, .parent = inside, .parent_offset = eight_in),
        "would put \"input\" before");
    assert_refused(PROBLEM(.parent = inside, .memory = (uint32_t[]){0, 1, NONE}, .memories = memories,
                           .memory_count = 2),
                   "\"input\" and \"hidden\" are aliases of one root, but their memories");
    assert_refused(PROBLEM(.max_arena_size = 63), "\"input\" needs an arena of 64 bytes");
}

static void sizes_are_exact_up_to_the_limit_and_refused_beyond(void **) {
    const uint64_t half = (uint64_t)1 << 62;
    uint64_t huge[] = {half, half - 2, 1};
    yard_problem problem = {3, (int64_t[]){INT64_MIN, 0, 1}, (int64_t[]){2, INT64_MAX, 2}, huge,
                            .name = names};
    yard_plan *plan = nullptr;
    assert_ok(yard_plan_create(&problem, nullptr, &plan));
    assert_true(plan->arena_size == 2 * half - 1 && plan->optimal);
    assert_ok(yard_plan_check(&problem, &plan->placement, nullptr, nullptr));
    yard_plan_destroy(plan);
    huge[2] = 2;
    assert_fails(plan_with(&problem, nullptr), YARD_OVERFLOW, "\"output\"");
    huge[2] = UINT64_MAX;
    assert_fails(plan_with(&problem, nullptr), YARD_OVERFLOW, "\"output\"");
    assert_fails(plan_with(PROBLEM(.min_alignment = half), nullptr), YARD_OVERFLOW, "\"hidden\"");
    assert_fails(
        plan_with(PROBLEM(.weight = (uint64_t[]){1, half, 1}, .memories = memories, .memory_count = 2),
                  nullptr),
        YARD_OVERFLOW, "\"hidden\"");
}

static void bad_options_are_refused(void **) {
    const yard_plan_options bad[] = {{.strategy = (yard_strategy)9},
                                     {.strategy = YARD_STRATEGY_CALLBACK},
                                     {.time_limit = -1},
                                     {.time_limit = NAN},
                                     {.reserved = {1}}};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        assert_fails(plan_with(PROBLEM(.capacity = 0), &bad[i]), YARD_INVALID_ARGUMENT, nullptr);
    }
    yard_strategy strategy;
    assert_fails(yard_strategy_from_name("best", &strategy), YARD_NOT_FOUND, "no-reuse");
    for (int i = 0; yard_strategy_name((yard_strategy)i) != nullptr; i++) {
        assert_ok(yard_strategy_from_name(yard_strategy_name((yard_strategy)i), &strategy));
        assert_int_equal(strategy, i);
    }
}

#define assert_invalid(problem, words, ...)                                                                  \
    assert_fails(                                                                                            \
        yard_plan_check(problem, &(yard_placement){.offset = (uint64_t[]){__VA_ARGS__}}, nullptr, nullptr),  \
        YARD_INVALID_PLAN, words)

static void the_checker_says_what_is_wrong(void **) {
    assert_invalid(PROBLEM(.capacity = 0), "\"input\" and \"hidden\" overlap at time 1, from byte 63 to 64",
                   0, 63, 128);
    assert_invalid(PROBLEM(.capacity = 0), "\"hidden\" has no offset", 0, FREE, 0);
    assert_invalid(PROBLEM(.capacity = 0), "beyond 2^64", 0, UINT64_MAX - 8, 0);
    assert_invalid(PROBLEM(.capacity = 79), "\"hidden\" ends at 80, beyond the capacity of 79", 0, 64, 0);
    assert_invalid(PROBLEM(.alignment = (uint64_t[]){1, 48, 1}), "not aligned to 48", 0, 64, 0);
    assert_invalid(PROBLEM(.fixed_offset = (uint64_t[]){FREE, FREE, 80}), "is fixed at 80", 0, 64, 0);
    assert_invalid(PROBLEM(.parent = (uint32_t[]){NONE, 0, NONE}), "must lie 0 bytes into \"input\"", 0, 64,
                   128);
    assert_invalid(PROBLEM(.bins = true), "start of its bin", 0, 64, 0);
}

static yard_status place_as_told(void *context, const yard_problem *problem,
                                 const yard_placement *placement) {
    if (context == nullptr) {
        return yard_fail(YARD_CANCELLED, "no offsets today");
    }
    memcpy(placement->offset, context, problem->count * sizeof *placement->offset);
    return YARD_OK;
}

static void a_callback_passes_through_the_checker(void **) {
    uint64_t offsets[] = {16, 0, 32};
    yard_plan_options options = {
        .strategy = YARD_STRATEGY_CALLBACK, .place = place_as_told, .context = offsets};
    yard_plan *plan = nullptr;
    assert_ok(yard_plan_create(PROBLEM(.capacity = 0), &options, &plan));
    assert_memory_equal(plan->placement.offset, offsets, sizeof offsets);
    assert_true(plan->arena_size == 96 && plan->lower_bound == 80 && !plan->optimal);
    yard_plan_destroy(plan);
    offsets[2] = 15;
    assert_fails(plan_with(PROBLEM(.capacity = 0), &options), YARD_INVALID_PLAN, "\"hidden\" and \"output\"");
    options.context = nullptr;
    assert_fails(plan_with(PROBLEM(.capacity = 0), &options), YARD_CANCELLED, "no offsets today");
}

static void an_overload_names_its_moment_and_buffers(void **) {
    yard_plan *plan = nullptr;
    yard_problem problem = {3, lower, upper, (uint64_t[]){10, 16, 64}, .capacity = 79};
    assert_ok(yard_plan_create(&problem, nullptr, &plan));
    yard_overload why = plan->overload;
    assert_true(plan->verdict == YARD_DOES_NOT_FIT && why.time == 2 && why.load == 80 && why.capacity == 79);
    assert_true(why.count == 2 && why.buffers[0] == 2 && why.buffers[1] == 1);
    yard_plan_destroy(plan);

    assert_ok(yard_plan_create(
        PROBLEM(.memory = (uint32_t[]){NONE, NONE, 0}, .memories = memories, .memory_count = 2), nullptr,
        &plan));
    why = plan->overload;
    assert_true(plan->verdict == YARD_DOES_NOT_FIT && why.memory == 0 && why.count == 1 &&
                why.buffers[0] == 2);
    yard_plan_destroy(plan);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(malformed_buffers_are_named),
        cmocka_unit_test(malformed_gaps_are_named),
        cmocka_unit_test(contradictions_name_the_buffers),
        cmocka_unit_test(sizes_are_exact_up_to_the_limit_and_refused_beyond),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(the_checker_says_what_is_wrong),
        cmocka_unit_test(a_callback_passes_through_the_checker),
        cmocka_unit_test(an_overload_names_its_moment_and_buffers),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
