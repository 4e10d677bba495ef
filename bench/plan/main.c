// The planner beside its peers. Times are CPU seconds over all threads, and every plan passes the checker.
//
//   MEMYARD_WORKLOADS   a folder with hard/, cut/, models/, torch/ and peers.csv
//   MEMYARD_MINIMALLOC  minimalloc's command
//   MEMYARD_OMNIMALLOC  a Python that can import omnimalloc
//
// The words fit, smallest, networks, cut and uniform each choose one group of rows.
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "harness.h"
#include "lifetimes/lifetimes.h"
#include "peers.h"
#include "support/random.h"

constexpr int HARD_CAPACITY = 1 << 20;
constexpr int LARGE_NETWORK = 5000;
constexpr int SEARCH_SECONDS = 10;

typedef struct outcome {
    yard_plan plan; ///< Its arrays are gone.
    double cpu_seconds;
} outcome;

typedef struct workload {
    const char *folder;
    const char *name; ///< Within the folder.
    lifetimes *file;
} workload;

typedef struct totals {
    double ours, peer;
    size_t count;
} totals;

static double cpu_seconds() {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static outcome run_planner(const yard_problem *problem, yard_plan_options options) {
    yard_plan *plan;
    double start = cpu_seconds();
    bench_ok(yard_plan_create(problem, &options, &plan));
    outcome done = {*plan, cpu_seconds() - start};
    bench_ok(yard_plan_check(problem, &plan->placement, nullptr, nullptr));
    yard_plan_destroy(plan);
    return done;
}

static void report(bench_row row, const char *peer, double must, const char *unit, double ours,
                   double theirs) {
    row.peer = theirs > 0 ? peer : nullptr;
    row.must = must;
    bench_report(&row, unit, ours, theirs);
    fflush(stdout);
}

static void for_each_workload(const char *subfolder, void (*measure)(const workload *, totals *),
                              totals *sums) {
    const char *folder = getenv("MEMYARD_WORKLOADS");
    char pattern[PATH_MAX];
    glob_t paths;
    if (folder == nullptr) {
        return;
    }
    snprintf(pattern, sizeof pattern, "%s/%s/*.csv", folder, subfolder);
    if (glob(pattern, 0, nullptr, &paths) != 0) {
        return;
    }
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        workload next = {folder, paths.gl_pathv[i] + strlen(folder) + 1, nullptr};
        bench_ok(lifetimes_read(paths.gl_pathv[i], nullptr, &next.file));
        measure(&next, sums);
        lifetimes_destroy(next.file);
    }
    globfree(&paths);
}

static void measure_fit(const workload *job, totals *sums) {
    yard_problem problem = job->file->problem;
    problem.capacity = HARD_CAPACITY;
    sums->ours += run_planner(&problem, (yard_plan_options){.threads = 1}).cpu_seconds;
    sums->peer += run_minimalloc(&problem).cpu_seconds;
    sums->count++;
}

static void measure_mirrored_fit(const workload *job, totals *sums) {
    lifetimes *file = job->file;
    uint64_t random = 1;
    for (size_t i = 0; i < file->problem.count; i++) {
        size_t other = random_below(&random, i + 1);
        int64_t lower = INT32_MAX - file->upper[i];
        int64_t upper = INT32_MAX - file->lower[i];
        uint64_t size = file->size[i];
        file->lower[i] = file->lower[other];
        file->upper[i] = file->upper[other];
        file->size[i] = file->size[other];
        file->lower[other] = lower;
        file->upper[other] = upper;
        file->size[other] = size;
    }
    measure_fit(job, sums);
}

static void bench_fit(const char *variant, void (*measure)(const workload *, totals *)) {
    bench_row row = {};
    totals sums = {};
    if (bench_name(&row, "plan to fit, all of hard/, %s", variant)) {
        for_each_workload("hard", measure, &sums);
    }
    if (sums.count != 0) {
        report(row, "minimalloc", 20, "s", sums.ours, sums.peer);
    }
}

/// The harness rounds its figures, so the exact size goes on a line of its own.
static void print_exact(const yard_plan *plan, double seconds) {
    printf("#   %llu bytes, %.5f of max load, %s, %.3f CPU s\n", (unsigned long long)plan->arena_size,
           (double)plan->arena_size / (double)plan->max_load, plan->optimal ? "optimal" : "not proven",
           seconds);
}

static void report_size(bench_row row, const workload *job, const outcome *done) {
    report(row, "best recorded", 1, "B", (double)done->plan.arena_size,
           (double)best_recorded_size(job->folder, job->name));
    print_exact(&done->plan, done->cpu_seconds);
}

static void measure_smallest(const workload *job, totals *) {
    bench_row row = {};
    if (bench_name(&row, "plan smallest in 10 s, %s", job->name)) {
        outcome done = run_planner(&job->file->problem, (yard_plan_options){.time_limit = SEARCH_SECONDS});
        report_size(row, job, &done);
    }
}

static void measure_network(const workload *job, totals *sums) {
    bench_row row = {};
    if (!bench_name(&row, "plan networks, %s", job->name)) {
        return;
    }
    outcome done = run_planner(&job->file->problem, (yard_plan_options){});
    report_size(row, job, &done);
    if (job->file->problem.count > LARGE_NETWORK) {
        sums->ours += done.cpu_seconds;
        sums->peer += run_omnimalloc(&job->file->problem).cpu_seconds;
        sums->count++;
    }
}

static void bench_networks() {
    totals sums = {};
    for_each_workload("models", measure_network, &sums);
    for_each_workload("torch", measure_network, &sums);
    bench_row row = {};
    bench_name(&row, "plan networks, all %zu of over 5,000 buffers", sums.count);
    if (sums.count != 0) {
        report(row, "omnimalloc", 10, "s", sums.ours, sums.peer);
    }
}

static void report_waste(bench_row row, const char *peer, double must, const outcome *done,
                         uint64_t peer_size) {
    double load = (double)done->plan.max_load;
    report(row, peer, must, "%", 100 * ((double)done->plan.arena_size / load - 1),
           100 * ((double)peer_size / load - 1));
    print_exact(&done->plan, done->cpu_seconds);
}

static void measure_cut(const workload *job, totals *) {
    bench_row row = {};
    if (bench_name(&row, "plan waste after 10 s, %s", job->name)) {
        outcome done = run_planner(&job->file->problem, (yard_plan_options){.time_limit = SEARCH_SECONDS});
        report_waste(row, "best recorded", 2, &done, best_recorded_size(job->folder, job->name));
    }
}

typedef struct usage {
    size_t now, peak;
} usage;

static void *allocate_counted(void *context, size_t size) {
    usage *bytes = context;
    bytes->now += size;
    bytes->peak = bytes->now > bytes->peak ? bytes->now : bytes->peak;
    return malloc(size);
}

static void release_counted(void *context, void *pointer, size_t size) {
    ((usage *)context)->now -= size;
    free(pointer);
}

/// Buffer i starts at i, lives 1 to 200 steps, and takes 64 times 1 to 1,024 bytes.
static void bench_uniform() {
    const size_t count = 1000000;
    bench_row row = {};
    if (!bench_name(&row, "plan uniform million, time")) {
        return;
    }
    int64_t *lower = bench_allocate(count * sizeof *lower);
    int64_t *upper = bench_allocate(count * sizeof *upper);
    uint64_t *size = bench_allocate(count * sizeof *size);
    uint64_t random = 1;
    for (size_t i = 0; i < count; i++) {
        lower[i] = (int64_t)i;
        upper[i] = lower[i] + 1 + (int64_t)random_below(&random, 200);
        size[i] = 64 * (1 + random_below(&random, 1024));
    }
    yard_problem problem = {.count = count, .lower = lower, .upper = upper, .size = size};
    usage bytes = {};
    outcome done =
        run_planner(&problem, (yard_plan_options){.allocator = {allocate_counted, release_counted, &bytes}});
    result peer = run_omnimalloc(&problem);
    report(row, "omnimalloc", 5, "s", done.cpu_seconds, peer.cpu_seconds);
    bench_name(&row, "plan uniform million, waste");
    report_waste(row, "omnimalloc", 1.5, &done, peer.arena_size);
    bench_name(&row, "plan uniform million, memory with the input");
    report(row, "the limit", 1, "B", (double)(bytes.peak + 3 * count * sizeof *size), 250e6);
    problem.count = count / 10;
    bench_name(&row, "plan uniform million, time beside a tenth");
    report(row, "15 times 100,000", 1, "s", done.cpu_seconds,
           15 * run_planner(&problem, (yard_plan_options){}).cpu_seconds);
    free(lower);
    free(upper);
    free(size);
}

int main(int argument_count, char **arguments) {
    bench_start(argument_count, arguments);
    bench_networks();
    bench_uniform();
    bench_fit("as given", measure_fit);
    bench_fit("mirrored and shuffled", measure_mirrored_fit);
    for_each_workload("hard", measure_smallest, nullptr);
    for_each_workload("cut", measure_cut, nullptr);
    return 0;
}
