// Recording lifetimes, groups that share a backing, bins and strategies.
#include "engine/kit.h"

constexpr int BUFFERS = 40;

typedef struct recording {
    yard_group *group;
    size_t began[BUFFERS], ended[BUFFERS], size[BUFFERS], alignment[BUFFERS];
} recording;

static yard_arena *plain_arena(bool bins) {
    return new_arena(&(yard_heap){.device = subject.device, .bins = bins}, 1);
}

/// Begins or ends a buffer at random. False once all have ended.
static bool record_step(yard_recorder *recorder, recording *log, size_t time, size_t scale, uint64_t *seed) {
    size_t live[BUFFERS], live_count = 0, next = 0;
    for (; next < BUFFERS && log->began[next] != 0; next++) {
        if (log->ended[next] == 0) {
            live[live_count++] = next;
        }
    }
    if (next < BUFFERS && (live_count == 0 || random_below(seed, 5) < 3)) {
        size_t buffer = 0;
        ok(yard_recorder_begin(recorder, 0, &buffer));
        assert_int_equal(buffer, next);
        log->began[buffer] = time;
    } else if (live_count > 0) {
        size_t buffer = live[random_below(seed, live_count)];
        log->ended[buffer] = time;
        log->size[buffer] = 1 + random_below(seed, scale);
        log->alignment[buffer] = (size_t)1 << random_below(seed, 9);
        ok(yard_recorder_end(recorder, buffer, log->size[buffer], log->alignment[buffer]));
    }
    return next < BUFFERS || live_count > 0;
}

static void check_recording(const recording *log, const yard_backing *backing) {
    for (size_t i = 0; i < BUFFERS; i++) {
        yard_span a = yard_backing_span(backing, log->group, i);
        assert_int_equal(a.size, log->size[i]);
        assert_int_equal(((uintptr_t)a.pointer | a.offset) % log->alignment[i], 0);
        for (size_t j = 0; j < i; j++) {
            yard_span b = yard_backing_span(backing, log->group, j);
            bool together = log->began[i] < log->ended[j] && log->began[j] < log->ended[i];
            assert_false(together && a.region == b.region && a.offset < b.offset + b.size &&
                         b.offset < a.offset + a.size);
        }
    }
}

static size_t total_size(yard_arena *arena) {
    yard_block blocks[BUFFERS];
    size_t total = 0;
    for (size_t count = yard_arena_blocks(arena, blocks, BUFFERS); count > 0; count--) {
        total += blocks[count - 1].size;
    }
    return total;
}

CASE(groups_share_one_backing_the_size_of_the_largest_and_live_tensors_never_overlap) {
    yard_arena *arena = plain_arena(false);
    size_t scales[] = {1000, 50000, 7000};
    yard_recorder *recorders[] = {new_recorder(arena), new_recorder(arena), new_recorder(arena)};
    recording logs[3] = {};
    uint64_t seed = 1;
    for (size_t time = 1; time <= 2 * BUFFERS; time++) {
        for (size_t i = 0; i < 3; i++) {
            assert_true(record_step(recorders[i], &logs[i], time, scales[i], &seed));
        }
    }
    // With odd alignments the lower bound is out of reach, and the search would spend its whole budget.
    yard_planning quick = {&(yard_planner){.strategy = "greedy"}, .planner_count = 1};
    for (size_t i = 0; i < 3; i++) {
        ok(yard_recorder_seal(recorders[i], &quick, &logs[i].group));
    }
    assert_int_equal(yard_arena_blocks(arena, nullptr, 0), 1);
    assert_int_equal(total_size(arena), yard_group_plan(logs[1].group)->arena_size);

    yard_backing *backing = new_backing(arena);
    for (size_t i = 0; i < 3; i++) {
        check_recording(&logs[i], backing);
        assert_ptr_equal(yard_backing_span(backing, logs[i].group, 0).region,
                         yard_backing_span(backing, logs[0].group, 0).region);
    }
    ok(yard_backing_release(backing, nullptr));

    yard_group_withdraw(logs[1].group);
    assert_int_equal(total_size(arena), yard_group_plan(logs[2].group)->arena_size);
    ok(yard_arena_acquire(arena, 0, &backing));
    yard_allocation block;
    ok(yard_span_describe(yard_backing_span(backing, logs[2].group, 0), &block));
    assert_int_equal(block.span.size, total_size(arena));
}

/// Buffers that all live together.
static yard_recorder *record_together(yard_arena *arena, const size_t *sizes, const size_t *alignments,
                                      size_t count) {
    yard_recorder *recorder = new_recorder(arena);
    size_t buffer = 0;
    for (size_t i = 0; i < count; i++) {
        ok(yard_recorder_begin(recorder, 0, &buffer));
    }
    for (size_t i = 0; i < count; i++) {
        ok(yard_recorder_end(recorder, i, sizes[i], alignments[i]));
    }
    return recorder;
}

CASE(shared_bins_take_the_largest_size_and_alignment_at_each_rank) {
    yard_arena *arena = plain_arena(true);
    yard_group *first = nullptr, *second = nullptr;
    ok(yard_recorder_seal(record_together(arena, (size_t[]){100, 900}, (size_t[]){512, 4}, 2), nullptr,
                          &first));
    ok(yard_recorder_seal(record_together(arena, (size_t[]){300, 20, 400}, (size_t[]){8, 2, 64}, 3), nullptr,
                          &second));
    yard_block blocks[4];
    assert_int_equal(yard_arena_blocks(arena, blocks, 4), 3);
    assert_true(blocks[0].size == 900 && blocks[1].size == 300 && blocks[2].size == 20);
    assert_true(blocks[0].alignment == 64 && blocks[1].alignment == 512 && blocks[2].alignment == 2);

    yard_backing *backing = new_backing(arena);
    yard_span small = yard_backing_span(backing, first, 0), middle = yard_backing_span(backing, second, 0);
    assert_true(small.region == middle.region && small.offset == 0 && middle.offset == 0);
}

CASE(a_bin_holds_one_buffer_at_a_time) {
    yard_arena *arena = plain_arena(true);
    yard_recorder *recorder = new_recorder(arena);
    recording log = {};
    uint64_t seed = 2;
    for (size_t time = 1; record_step(recorder, &log, time, 5000, &seed);) {
        time++;
    }
    ok(yard_recorder_seal(recorder, nullptr, &log.group));
    assert_in_range(yard_arena_blocks(arena, nullptr, 0), 2, BUFFERS - 1);
    yard_backing *backing = new_backing(arena);
    check_recording(&log, backing);
    for (size_t i = 0; i < BUFFERS; i++) {
        assert_int_equal(yard_backing_span(backing, log.group, i).offset, 0);
    }
}

/// In each heap, two buffers of 1 KiB of which one follows the other.
static yard_recorder *record_in_turn(yard_arena *arena, size_t heap_count) {
    yard_recorder *recorder = new_recorder(arena);
    for (size_t i = 0; i < 2 * heap_count; i++) {
        size_t buffer = 0;
        ok(yard_recorder_begin(recorder, i / 2, &buffer));
        ok(yard_recorder_end(recorder, buffer, KIB, 0));
    }
    return recorder;
}

CASE(each_device_can_have_its_own_strategy_and_the_plan_can_be_stored) {
    yard_device *other = find_device(is_backend("slabs") ? "cpu" : "slabs");
    yard_arena *arena = new_arena((yard_heap[]){{.device = subject.device}, {.device = other}}, 2);
    yard_planner planners[] = {{other, .strategy = "no-reuse"}, {nullptr, .strategy = "greedy"}};
    yard_group *group = nullptr, *again = nullptr;
    ok(yard_recorder_seal(record_in_turn(arena, 2), &(yard_planning){planners, .planner_count = 2}, &group));
    const yard_plan *plan = yard_group_plan(group);
    assert_true(plan->arenas[0].size == KIB && plan->arenas[1].size == 2 * KIB);

    ok(yard_recorder_seal(record_in_turn(arena, 2), &(yard_planning){.stored = plan}, &again));
    assert_memory_equal(yard_group_plan(again)->placement.offset, plan->placement.offset,
                        4 * sizeof(uint64_t));
    refused(yard_recorder_seal(record_in_turn(arena, 1), &(yard_planning){.stored = plan}, &again),
            YARD_INVALID_PLAN, "4 buffers");
}

static yard_status place_a_step_apart(void *step, const yard_problem *problem,
                                      const yard_placement *placement) {
    for (size_t i = 0; i < problem->count; i++) {
        placement->offset[i] = i * *(const uint64_t *)step;
    }
    return YARD_OK;
}

CASE(callbacks_and_stored_plans_pass_through_the_checker) {
    yard_recorder *recorder = record_together(plain_arena(false), (size_t[]){64, 64}, (size_t[]){1, 1}, 2);
    uint64_t step = 63;
    yard_planner planner = {nullptr, "callback", {.place = place_a_step_apart, .context = &step}};
    yard_planning planning = {&planner, .planner_count = 1};
    yard_plan stored = {2, .placement.offset = (uint64_t[]){0, 63}};
    yard_group *group = nullptr;
    refused(yard_recorder_seal(recorder, &planning, &group), YARD_INVALID_PLAN, nullptr);
    refused(yard_recorder_seal(recorder, &(yard_planning){.stored = &stored}, &group), YARD_INVALID_PLAN,
            nullptr);
    planner.strategy = "best";
    refused(yard_recorder_seal(recorder, &planning, &group), YARD_NOT_FOUND, "greedy");
    planner.strategy = "callback";
    step = 100;
    ok(yard_recorder_seal(recorder, &planning, &group));
    assert_int_equal(yard_group_plan(group)->arena_size, 164);
}

CASE(a_recorder_refuses_calls_out_of_order) {
    yard_recorder *recorder = new_recorder(plain_arena(false));
    size_t buffer = 0;
    yard_group *group = nullptr;
    refused(yard_recorder_begin(recorder, 1, &buffer), YARD_INVALID_ARGUMENT, "no heap 1");
    refused(yard_recorder_end(recorder, 0, 8, 0), YARD_INVALID_ARGUMENT, "not live");
    ok(yard_recorder_begin(recorder, 0, &buffer));
    refused(yard_recorder_seal(recorder, nullptr, &group), YARD_INVALID_ARGUMENT, "has not ended");
    refused(yard_recorder_end(recorder, buffer, 8, 3), YARD_INVALID_ARGUMENT, "power of two");
    ok(yard_recorder_end(recorder, buffer, 0, 0));
    refused(yard_recorder_end(recorder, buffer, 8, 0), YARD_INVALID_ARGUMENT, "not live");
    ok(yard_recorder_seal(recorder, nullptr, &group));
    refused(yard_recorder_begin(recorder, 0, &buffer), YARD_INVALID_ARGUMENT, "sealed");
}
