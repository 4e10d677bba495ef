// A user's program: plans a workload, places it on the default device, and moves data there and back.
#include <memyard/memyard.h>
#include <stdio.h>

static yard_status there_and_back(yard_device *device, yard_span buffer) {
    char sent[] = "there and back", received[sizeof sent] = "";
    YARD_TRY(yard_copy_now(device, buffer, yard_span_at(sent, sizeof sent)));
    YARD_TRY(
        yard_copy_now(device, yard_span_at(received, sizeof sent), yard_span_slice(buffer, 0, sizeof sent)));
    puts(received);
    return YARD_OK;
}

static yard_status run(yard_runtime **runtime, yard_plan **plan, yard_arena **arena) {
    int64_t lower[] = {0, 1, 2}, upper[] = {2, 3, 4};
    uint64_t size[] = {4096, 1024, 4096};
    yard_problem problem = {.count = 3, .lower = lower, .upper = upper, .size = size, .min_alignment = 512};
    YARD_TRY(yard_plan_create(&problem, NULL, plan));

    yard_device *device = NULL;
    yard_group *group = NULL;
    yard_backing *backing = NULL;
    YARD_TRY(yard_runtime_open(NULL, runtime));
    YARD_TRY(yard_device_find(*runtime, NULL, &device));
    YARD_TRY(yard_arena_create(&(yard_heap){.device = device}, 1, arena));
    YARD_TRY(yard_arena_add_plan(*arena, &problem, &(*plan)->placement, &group));
    YARD_TRY(yard_arena_add_backings(*arena, 1));
    YARD_TRY(yard_arena_acquire(*arena, YARD_FOREVER, &backing));
    return there_and_back(device, yard_backing_span(backing, group, 2));
}

int main(void) {
    yard_runtime *runtime = NULL;
    yard_plan *plan = NULL;
    yard_arena *arena = NULL;
    yard_status status = run(&runtime, &plan, &arena);
    if (status != YARD_OK) {
        fprintf(stderr, "%s\n", yard_error_message());
    }
    yard_arena_destroy(arena);
    yard_runtime_close(runtime);
    yard_plan_destroy(plan);
    return status != YARD_OK;
}
