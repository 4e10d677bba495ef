// Allocation on the CPU and the first CUDA device: its speed, and the memory that it holds.
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "allocation.h"

typedef struct our_state {
    yard_runtime *runtime;
    yard_queue *queue;
    yard_span slots[];
} our_state;

static void *open_ours(void *device, size_t slot_count) {
    our_state *state = bench_allocate(sizeof *state + slot_count * sizeof *state->slots);
    state->runtime = yard_device_runtime(device);
    bench_ok(yard_queue_create(device, &state->queue));
    return state;
}

static void close_ours(void *context) {
    our_state *state = context;
    yard_pool *pool = nullptr;
    bench_ok(yard_device_pool(yard_queue_device(state->queue), YARD_MEMORY_DEVICE, &pool));
    bench_ok(yard_queue_destroy(state->queue));
    bench_ok(yard_pool_trim(pool, 0));
    free(state);
}

static bool take_ours(void *context, size_t slot, size_t size) {
    our_state *state = context;
    return yard_alloc(state->queue, YARD_MEMORY_DEVICE, size, &state->slots[slot]) == YARD_OK;
}

static void give_ours(void *context, size_t slot) {
    our_state *state = context;
    bench_ok(yard_free(state->queue, state->slots[slot]));
}

static const char *pointer_ours(void *context, size_t slot) {
    return ((our_state *)context)->slots[slot].pointer;
}

static bool finds_ours(void *context, const char *interior, const char *base) {
    yard_allocation found;
    return yard_pointer_lookup(((our_state *)context)->runtime, interior, &found) == YARD_OK &&
           found.span.pointer == base;
}

const allocator ours = {"memyard", open_ours,    close_ours, take_ours,
                        give_ours, pointer_ours, finds_ours, nullptr};

const allocator *load_peer(const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "$ORIGIN/../lib/memyard/peers/%s.so", name);
    void *module = dlopen(path, RTLD_NOW);
    const allocator *(*entry)(void) = nullptr;
    *(void **)&entry = module == nullptr ? nullptr : dlsym(module, "bench_peer");
    if (entry == nullptr) {
        printf("# skipped: %s\n", dlerror());
        return nullptr;
    }
    return entry();
}

int main(int argument_count, char **arguments) {
    bench_start(argument_count, arguments);
    const char *workloads = getenv("MEMYARD_WORKLOADS");
    char traces[PATH_MAX] = "examples";
    if (workloads != nullptr && workloads[0] != '\0') {
        snprintf(traces, sizeof traces, "%s/torch", workloads);
    }
    yard_runtime *runtime = nullptr;
    bench_ok(yard_runtime_open(nullptr, &runtime));
    const char *const ids[] = {"cuda:0", "cpu"};
    for (size_t i = 0; i < BENCH_COUNT(ids); i++) {
        yard_device *device = nullptr;
        if (yard_device_find(runtime, ids[i], &device) != YARD_OK) {
            printf("# skipped: %s\n", yard_error_message());
            continue;
        }
        measure_speed(device);
        measure_traces(device, traces);
    }
    yard_runtime_close(runtime);
    return 0;
}
