// Replays recorded jobs: what the pool holds, the least limit that they run under, and calls to the driver.
#include <glob.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "allocation.h"
#include "lifetimes/lifetimes.h"

constexpr int LIMIT_PROBES = 7;

typedef struct moment {
    int64_t time;
    bool takes;
    size_t buffer;
} moment;

typedef struct trace {
    char name[48];
    lifetimes *file;
    moment *moments; ///< Two for each buffer, in order.
    size_t peak_live;
    size_t step_length; ///< In allocations, or 0 if the last two steps differ.
} trace;

static int by_time(const void *left, const void *right) {
    const moment *a = left, *b = right;
    if (a->time != b->time) {
        return a->time < b->time ? -1 : 1;
    }
    return a->takes != b->takes ? a->takes - b->takes : (a->buffer > b->buffer) - (a->buffer < b->buffer);
}

/// The longest run of sizes that ends the trace twice. A short one is a layer, not a step.
static size_t find_step_length(const yard_problem *problem) {
    const uint64_t *end = problem->size + problem->count;
    for (size_t length = problem->count / 2; length > problem->count / 10; length--) {
        if (memcmp(end - length, end - 2 * length, length * sizeof *end) == 0) {
            return length;
        }
    }
    return 0;
}

static trace trace_read(const char *path) {
    trace job = {};
    const char *file_name = basename(path);
    snprintf(job.name, sizeof job.name, "%.*s", (int)(strlen(file_name) - strlen(".csv")), file_name);
    bench_ok(lifetimes_read(path, nullptr, &job.file));
    const yard_problem *problem = &job.file->problem;
    job.moments = bench_allocate((2 * problem->count + 1) * sizeof *job.moments);
    for (size_t i = 0; i < problem->count; i++) {
        job.moments[2 * i] = (moment){problem->lower[i], true, i};
        job.moments[2 * i + 1] = (moment){problem->upper[i], false, i};
    }
    qsort(job.moments, 2 * problem->count, sizeof *job.moments, by_time);
    for (size_t i = 0, live = 0; i < 2 * problem->count; i++) {
        size_t size = problem->size[job.moments[i].buffer];
        live = job.moments[i].takes ? live + size : live - size;
        job.peak_live = live > job.peak_live ? live : job.peak_live;
    }
    job.step_length = find_step_length(problem);
    return job;
}

typedef struct outcome {
    bool fits;
    double peak_held, last_step_calls;
} outcome;

static yard_pool_statistics statistics_of(yard_pool *pool) {
    yard_pool_statistics statistics;
    bench_ok(yard_pool_measure(pool, &statistics));
    return statistics;
}

/// After an allocation fails, this only frees what is live.
static outcome replay_in(yard_pool *pool, yard_queue *queue, const trace *job) {
    const yard_problem *problem = &job->file->problem;
    yard_span *spans = bench_allocate((problem->count + 1) * sizeof *spans);
    outcome result = {.fits = true};
    uint64_t calls_before = 0;
    for (const moment *now = job->moments; now < job->moments + 2 * problem->count; now++) {
        yard_span *span = &spans[now->buffer];
        if (now->takes && result.fits) {
            if (now->buffer == problem->count - job->step_length) {
                calls_before = statistics_of(pool).driver_calls;
            }
            yard_status status = yard_pool_alloc(pool, queue, problem->size[now->buffer], nullptr, span);
            result.fits = status != YARD_OUT_OF_MEMORY;
            bench_ok(result.fits ? status : YARD_OK);
            if (now->buffer == problem->count - 1) {
                result.last_step_calls = (double)(statistics_of(pool).driver_calls - calls_before);
            }
        } else if (!now->takes && span->region != nullptr) {
            bench_ok(yard_free(queue, *span));
        }
    }
    free(spans);
    result.peak_held = result.fits ? (double)statistics_of(pool).peak_held : INFINITY;
    return result;
}

static outcome replay(yard_device *device, const trace *job, size_t limit) {
    yard_pool *pool = nullptr;
    yard_queue *queue = nullptr;
    bench_ok(yard_pool_create(device, &(yard_pool_options){.limit = limit}, &pool));
    bench_ok(yard_queue_create(device, &queue));
    outcome result = replay_in(pool, queue, job);
    bench_ok(yard_queue_destroy(queue));
    bench_ok(yard_pool_destroy(pool));
    return result;
}

static double replay_peer(const allocator *peer, const trace *job) {
    const yard_problem *problem = &job->file->problem;
    void *state = peer->open(nullptr, problem->count);
    for (const moment *now = job->moments; now < job->moments + 2 * problem->count; now++) {
        if (!now->takes) {
            peer->give(state, now->buffer);
        } else if (!peer->take(state, now->buffer, problem->size[now->buffer])) {
            bench_fail("%s is out of memory on %s", peer->name, job->name);
        }
    }
    double peak_held = (double)peer->peak_held(state);
    peer->close(state);
    return peak_held;
}

/// Returns the peak held over the peak live.
static double measure_held(bench_row *row, yard_device *device, const trace *job) {
    const yard_device_info *info = yard_device_describe(device);
    outcome result = replay(device, job, 0);
    double live = (double)job->peak_live;
    const allocator *peer = info->type == YARD_DEVICE_CPU ? nullptr : load_peer("torch_expandable");
    row->peer = peer == nullptr ? nullptr : peer->name;
    bench_report(row, "x live", result.peak_held / live, peer == nullptr ? 0 : replay_peer(peer, job) / live);
    if (job->step_length > 0 && result.fits) {
        bench_row calls = {.peer = "1 in 50 allocations", .must = 1};
        bench_name(&calls, "%s trace, last step, %s", info->id, job->name);
        bench_report(&calls, "calls", result.last_step_calls, (double)job->step_length / 50);
    }
    return result.peak_held / live;
}

/// A GPU takes seconds to map a trace's pages, so there we only see whether the trace runs at the bar.
static void measure_limit(yard_device *device, const trace *job) {
    const yard_device_info *info = yard_device_describe(device);
    bench_row row = {.peer = "1.01x live + 16 MiB", .must = 1};
    if (!bench_name(&row, "%s trace, least limit, %s", info->id, job->name)) {
        return;
    }
    size_t bar = job->peak_live + job->peak_live / 100 + 16 * BENCH_MIB;
    double least = replay(device, job, bar).peak_held;
    size_t low = isinf(least) ? bar : job->peak_live, high = isinf(least) ? bar + bar / 4 : bar;
    for (int probe = 0; probe < LIMIT_PROBES && info->type == YARD_DEVICE_CPU; probe++) {
        size_t middle = low + (high - low) / 2;
        outcome result = replay(device, job, middle);
        *(result.fits ? &high : &low) = middle;
        least = fmin(least, result.peak_held);
    }
    bench_report(&row, "B", least, (double)bar);
}

void measure_traces(yard_device *device, const char *folder) {
    char pattern[PATH_MAX + sizeof "/*.csv"];
    snprintf(pattern, sizeof pattern, "%s/*.csv", folder);
    glob_t found;
    if (glob(pattern, 0, nullptr, &found) != 0) {
        printf("# skipped: no traces in %s\n", folder);
        return;
    }
    const char *id = yard_device_describe(device)->id;
    double logarithms = 0;
    size_t measured = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        trace job = trace_read(found.gl_pathv[i]);
        bench_row row = {.must = 1};
        if (bench_name(&row, "%s trace, peak held, %s", id, job.name)) {
            logarithms += log(measure_held(&row, device, &job));
            measured++;
        }
        measure_limit(device, &job);
        free(job.moments);
        lifetimes_destroy(job.file);
    }
    if (measured > 1 && measured == found.gl_pathc) {
        bench_row row = {.peer = "the bar", .must = 1};
        bench_name(&row, "%s trace, peak held, geometric mean of %zu", id, measured);
        bench_report(&row, "x live", exp(logarithms / (double)measured), 1.025);
    }
    globfree(&found);
}
