// A user of the planner alone.
#include <inttypes.h>
#include <memyard/plan.h>
#include <stdio.h>

// The library has an internal function of this name, with which a user's must not clash.
int os_nanoseconds = 0;

int main(void) {
    int64_t lower[] = {0, 1, 2}, upper[] = {2, 3, 4};
    uint64_t size[] = {4096, 1024, 4096};
    yard_problem problem = {.count = 3, .lower = lower, .upper = upper, .size = size};
    yard_plan *plan = NULL;
    if (yard_plan_create(&problem, NULL, &plan) != YARD_OK) {
        fprintf(stderr, "%s\n", yard_error_message());
        return 1;
    }
    printf("arena of %" PRIu64 " bytes\n", plan->arena_size);
    yard_plan_destroy(plan);
    return os_nanoseconds;
}
