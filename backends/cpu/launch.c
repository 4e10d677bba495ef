// Runs a kernel's groups on the runtime's threads.
#include <stdatomic.h>
#include <stdio.h>

#include "base/list.h"
#include "kernel.h"

/// More shares than threads, so that groups of unequal cost still keep all of them busy.
constexpr size_t SHARES_PER_THREAD = 8;
/// Shared memory up to this size is on the stack.
constexpr size_t STACK_SHARED_BYTES = 16 * KIB;
constexpr int BEST_GROUP_THREADS = 256;

typedef struct launch_task {
    const yard_backend_kernel *kernel;
    yard_cpu_group first;
    uint64_t group_total;
} launch_task;

typedef struct grid {
    const launch_task *task;
    const void *arguments;
    uint64_t groups_per_share;
    atomic_bool failed;
    yard_status failure; ///< This and `cause` belong to the thread that set `failed`.
    char cause[160];
} grid;

typedef struct running_group {
    yard_cpu_group group;
    grid *owner;
} running_group;

static void fail_grid(grid *whole, yard_status status, const char *cause) {
    if (!atomic_exchange(&whole->failed, true)) {
        whole->failure = status;
        snprintf(whole->cause, sizeof whole->cause, "%s", cause == nullptr ? "no cause given" : cause);
    }
}

static void report_fault(const yard_cpu_group *group, const char *cause) {
    fail_grid(CONTAINER_OF(group, running_group, group)->owner, YARD_DEVICE_ERROR, cause);
}

static void seek_group(yard_cpu_group *group, uint64_t number) {
    for (int axis = 0; axis < 3; axis++) {
        group->id[axis] = (uint32_t)(number % group->count[axis]);
        number /= group->count[axis];
    }
}

static void step_group(yard_cpu_group *group) {
    for (int axis = 0; axis < 3 && ++group->id[axis] == group->count[axis]; axis++) {
        group->id[axis] = 0;
    }
}

static void run_groups(grid *whole, size_t share, void *shared) {
    running_group running = {whole->task->first, whole};
    uint64_t first = share * whole->groups_per_share;
    running.group.shared = shared;
    seek_group(&running.group, first);
    for (uint64_t left = MIN(whole->groups_per_share, whole->task->group_total - first);
         left > 0 && !atomic_load_explicit(&whole->failed, memory_order_relaxed); left--) {
        whole->task->kernel->run(&running.group, whole->arguments);
        step_group(&running.group);
    }
}

static void run_share(void *context, size_t share) {
    grid *whole = context;
    size_t shared_bytes = whole->task->first.shared_bytes;
    if (shared_bytes <= STACK_SHARED_BYTES) {
        alignas(CPU_ALIGNMENT) char shared[STACK_SHARED_BYTES];
        run_groups(whole, share, shared);
        return;
    }
    void *shared = aligned_alloc(CPU_ALIGNMENT, align_up(shared_bytes, CPU_ALIGNMENT));
    if (shared == nullptr) {
        fail_grid(whole, YARD_OUT_OF_MEMORY, "out of host memory");
        return;
    }
    run_groups(whole, share, shared);
    free(shared);
}

static yard_status run_launch(const yard_backend_host *host, const void *task, const void *data) {
    grid whole = {.task = task, .arguments = data};
    uint64_t total = whole.task->group_total;
    whole.groups_per_share = divide_up(total, MAX(host->threads, 1) * SHARES_PER_THREAD);
    host->parallel_for(host, divide_up(total, whole.groups_per_share), run_share, &whole);
    if (whole.failed) {
        return yard_fail(whole.failure, "kernel \"%s\" faulted: %s", whole.task->kernel->name, whole.cause);
    }
    return YARD_OK;
}

yard_status cpu_launch(yard_backend_queue *queue, yard_backend_kernel *kernel, const yard_launch *launch,
                       const yard_backend_argument *arguments) {
    YARD_TRY(arguments_check(cpu_queue_host(queue), &kernel->signature, launch, arguments));
    launch_task task = {kernel, {.shared_bytes = launch->shared_bytes, .fault = report_fault}, 1};
    for (int axis = 0; axis < 3; axis++) {
        task.first.count[axis] = launch->group_count[axis];
        task.first.size[axis] = launch->group_size[axis];
        task.group_total *= launch->group_count[axis];
    }
    if (launch->packed != nullptr) {
        return cpu_submit(queue, run_launch, &task, sizeof task, launch->packed, kernel->signature.size);
    }
    char packed[CPU_MAX_ARGUMENT_BYTES];
    for (size_t i = 0; i < kernel->signature.count; i++) {
        memcpy(packed + kernel->parameters[i].offset, argument_value(&arguments[i]),
               kernel->parameters[i].size);
    }
    return cpu_submit(queue, run_launch, &task, sizeof task, packed, kernel->signature.size);
}

yard_status cpu_occupancy(yard_backend_kernel *, size_t shared_bytes, yard_occupancy *out) {
    if (shared_bytes > CPU_MAX_SHARED_BYTES) {
        return yard_fail(YARD_INVALID_ARGUMENT, "%zu bytes of shared memory are past the limit of %d",
                         shared_bytes, CPU_MAX_SHARED_BYTES);
    }
    *out = (yard_occupancy){.max_group_threads = CPU_MAX_GROUP_THREADS,
                            .best_group_threads = BEST_GROUP_THREADS,
                            .groups_per_unit = 1};
    return YARD_OK;
}
