// The engine layer: how acquiring and compiling scale, and the arenas that a recorder gives real models.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "lifetimes/lifetimes.h"
#include "memyard/memyard.h"
#include "support/random.h"

constexpr size_t ACQUIRES = 20000;
constexpr size_t BLOCK_NODES = 5;

/// The second is the first OpenCL or CUDA device, or else another queue on the CPU.
static yard_context *contexts[2];

static yard_status launch_nothing(const yard_step *) {
    return YARD_OK;
}

static yard_id add_tensor(yard_graph *graph, size_t channels) {
    yard_id id = 0;
    bench_ok(yard_graph_add_tensor(graph, nullptr, YARD_SHAPE(YARD_F32, channels, 16, 16), &id));
    return id;
}

static yard_id add_node(yard_graph *graph, yard_context *context, yard_ids inputs, yard_id overwritten,
                        size_t channels) {
    yard_id output = add_tensor(graph, channels);
    yard_node node = {.context = context,
                      .inputs = inputs,
                      .outputs = YARD_IDS(output),
                      .launch = launch_nothing,
                      .in_place = YARD_IDS(overwritten)};
    bench_ok(yard_graph_add_node(graph, &node));
    return output;
}

/// Residual blocks of random widths, each with a branch on the other backend and a concatenation.
static yard_graph *describe(size_t nodes) {
    yard_graph *graph = nullptr;
    yard_id last = 0;
    uint64_t seed = 1;
    bench_ok(yard_graph_create(&graph));
    bench_ok(yard_graph_add_input(graph, nullptr, YARD_SHAPE(YARD_F32, 3, 16, 16), &last));
    for (size_t block = 0; block < nodes / BLOCK_NODES; block++) {
        size_t wide = 1 + (size_t)random_below(&seed, 256), narrow = 1 + (size_t)random_below(&seed, 64);
        yard_id first = add_node(graph, contexts[1], YARD_IDS(last), 0, wide);
        yard_id active = add_node(graph, contexts[1], YARD_IDS(first), first, wide);
        yard_id residual = add_node(graph, contexts[1], YARD_IDS(active, last), 0, wide);
        yard_id branch = add_node(graph, contexts[0], YARD_IDS(last), 0, narrow);
        last = add_tensor(graph, wide + narrow);
        bench_ok(yard_graph_add_concat(graph, contexts[1], YARD_IDS(residual, branch), 0, last));
    }
    return graph;
}

static void acquire_backings(void *graph, size_t) {
    yard_arena *arena = yard_graph_arena(graph);
    for (size_t i = 0; i < ACQUIRES; i++) {
        yard_backing *backing = nullptr;
        bench_ok(yard_arena_acquire(arena, YARD_FOREVER, &backing));
        bench_ok(yard_backing_release(backing, nullptr));
    }
}

static void acquire_runs(void *graph, size_t) {
    for (size_t i = 0; i < ACQUIRES; i++) {
        yard_run *run = nullptr;
        bench_ok(yard_run_acquire(graph, YARD_FOREVER, &run));
        bench_ok(yard_run_release(run));
    }
}

static void measure_acquire(const char *what, void (*step)(void *graph, size_t round)) {
    bench_row row = {.peer = "10 tensors", .must = 1 / 1.2, .operations = ACQUIRES};
    if (bench_name(&row, "engine: acquire and release %s, 10,000 tensors", what)) {
        yard_graph *large = describe(10000), *small = describe(10);
        bench_ok(yard_graph_compile(large, nullptr));
        bench_ok(yard_graph_compile(small, nullptr));
        bench_compare(&row, (bench_side){step, large}, (bench_side){step, small});
        yard_graph_destroy(large);
        yard_graph_destroy(small);
    }
}

static void compile(void *nodes, size_t) {
    yard_graph *graph = describe(*(const size_t *)nodes);
    bench_ok(yard_graph_compile(graph, nullptr));
    yard_graph_destroy(graph);
}

static void measure_compile() {
    bench_row row = {.peer = "10,000 nodes", .must = 1 / 15.0, .samples = 7};
    size_t large = 100000, small = 10000;
    if (bench_name(&row, "engine: describe and compile 100,000 nodes")) {
        bench_compare(&row, (bench_side){compile, &large}, (bench_side){compile, &small});
    }
}

/// A buffer's begin or end.
typedef struct moment {
    int64_t time;
    bool begins;
    size_t buffer;
} moment;

static int compare_moments(const void *left, const void *right) {
    const moment *a = left, *b = right;
    if (a->time != b->time) {
        return a->time < b->time ? -1 : 1;
    }
    return a->begins != b->begins ? a->begins - b->begins : (a->buffer > b->buffer) - (a->buffer < b->buffer);
}

static void replay(const yard_problem *problem, yard_recorder *recorder) {
    moment *moments = bench_allocate(2 * problem->count * sizeof *moments);
    size_t *numbers = bench_allocate(problem->count * sizeof *numbers);
    for (size_t i = 0; i < problem->count; i++) {
        moments[2 * i] = (moment){problem->lower[i], true, i};
        moments[2 * i + 1] = (moment){problem->upper[i], false, i};
    }
    qsort(moments, 2 * problem->count, sizeof *moments, compare_moments);
    for (const moment *next = moments; next < moments + 2 * problem->count; next++) {
        size_t i = next->buffer;
        bench_ok(next->begins ? yard_recorder_begin(recorder, 0, &numbers[i])
                              : yard_recorder_end(recorder, numbers[i], (size_t)problem->size[i], 1));
    }
    free(moments);
    free(numbers);
}

static double recorded_size(const yard_problem *problem) {
    yard_arena *arena = nullptr;
    yard_recorder *recorder = nullptr;
    yard_group *group = nullptr;
    bench_ok(yard_arena_create(&(yard_heap){.device = yard_context_device(contexts[0])}, 1, &arena));
    bench_ok(yard_recorder_create(arena, &recorder));
    replay(problem, recorder);
    bench_ok(yard_recorder_seal(recorder, nullptr, &group));
    double size = (double)yard_group_plan(group)->arena_size;
    yard_recorder_destroy(recorder);
    yard_arena_destroy(arena);
    return size;
}

/// Records a model, and reports its arena beside the planner's own.
static double measure_model(const char *folder, const char *model) {
    char path[4096];
    snprintf(path, sizeof path, "%s/models/%s.csv", folder, model);
    lifetimes *file = nullptr;
    yard_plan *plan = nullptr;
    bench_ok(lifetimes_read(path, nullptr, &file));
    bench_ok(yard_plan_create(&file->problem, nullptr, &plan));
    double size = recorded_size(&file->problem);
    bench_row row = {.peer = "the planner", .must = 1};
    bench_name(&row, "engine: arena of %s", model);
    bench_report(&row, "B", size, (double)plan->arena_size);
    yard_plan_destroy(plan);
    lifetimes_destroy(file);
    return size;
}

static void measure_models(const char *folder) {
    char line[4096], measured[64] = "";
    snprintf(line, sizeof line, "%s/peers.csv", folder);
    FILE *peers = fopen(line, "re");
    double ours = 0;
    while (peers != nullptr && fgets(line, sizeof line, peers) != nullptr) {
        char model[64], peer[16], theirs[24];
        bench_row row = {.peer = peer};
        if (sscanf(line, "models/%63[^,],%*[^,],%*[^,],%15[^,],%23[0-9]", model, peer, theirs) != 3 ||
            (strcmp(peer, "armnn") != 0 && strcmp(peer, "acl") != 0)) {
            continue;
        }
        model[strlen(model) - strlen(".csv")] = '\0';
        if (bench_name(&row, "engine: arena of %s", model)) {
            ours = strcmp(model, measured) == 0 ? ours : measure_model(folder, model);
            memcpy(measured, model, sizeof measured);
            bench_report(&row, "B", ours, strtod(theirs, nullptr));
        }
    }
    if (peers != nullptr) {
        fclose(peers);
    }
}

int main(int argument_count, char **arguments) {
    bench_start(argument_count, arguments);
    yard_runtime *runtime = nullptr;
    yard_registry *registry = nullptr;
    yard_device *cpu = nullptr;
    bench_ok(yard_runtime_open(nullptr, &runtime));
    bench_ok(yard_registry_create(&registry));
    bench_ok(yard_device_find(runtime, "cpu", &cpu));
    bench_ok(yard_context_create(registry, cpu, nullptr, &contexts[0]));
    bench_ok(yard_context_create(registry, yard_device_at(runtime, 0), nullptr, &contexts[1]));

    measure_acquire("a backing", acquire_backings);
    measure_acquire("a run", acquire_runs);
    measure_compile();
    const char *workloads = getenv("MEMYARD_WORKLOADS");
    if (workloads != nullptr) {
        measure_models(workloads);
    }
    yard_registry_destroy(registry);
    yard_runtime_close(runtime);
    return 0;
}
