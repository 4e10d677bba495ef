// memyard replay: runs a trace through a device's pool, and compares what that held with a plan.
#include <inttypes.h>
#include <stdlib.h>

#include "commands.h"
#include "memyard/pool.h"
#include "progress.h"
#include "timeline.h"

/// Reading the clock takes about as long as an allocation, so the progress bar rarely does.
constexpr int OPERATIONS_BETWEEN_CLOCK_READS = 4096;

/// A pool knows only a size and an alignment, so the plan that it is compared with knows no more.
static void keep_only_what_a_pool_sees(lifetimes *file, uint64_t device_alignment) {
    for (unsigned which = COLUMN_OFFSET; which < COLUMN_UNKNOWN; which++) {
        if (file->columns.name[which] != nullptr) {
            complain("%s: note: the column \"%s\" has no effect on a pool", file->source.name,
                     column_name(which));
        }
    }
    free(file->arena);
    file->arena = nullptr;
    file->problem = (yard_problem){.count = file->problem.count,
                                   .name = file->name,
                                   .lower = file->lower,
                                   .upper = file->upper,
                                   .size = file->size,
                                   .alignment = file->alignment,
                                   .min_alignment = device_alignment};
}

static size_t clamped(uint64_t bytes) {
    return bytes < SIZE_MAX ? (size_t)bytes : SIZE_MAX;
}

static yard_status replay_moment(const invocation *call, yard_pool *pool, const moment *now,
                                 yard_span *span) {
    if (!now->is_birth) {
        return yard_free(call->queue, *span);
    }
    if (call->file->alignment == nullptr) {
        return yard_pool_alloc(pool, call->queue, clamped(now->size), nullptr, span);
    }
    yard_alloc_options aligned = {.alignment = clamped(call->file->alignment[now->buffer])};
    return yard_pool_alloc(pool, call->queue, clamped(now->size), &aligned, span);
}

static yard_status replay_trace(const invocation *call, yard_pool *pool, timeline trace, double *seconds) {
    yard_span *spans = calloc(call->file->problem.count + 1, sizeof *spans);
    if (spans == nullptr) {
        return out_of_memory();
    }
    progress bar = progress_start("replaying");
    yard_status status = YARD_OK;
    double start = seconds_now();
    for (size_t i = 0; i < trace.count && status == YARD_OK; i++) {
        const moment *now = &trace.moments[i];
        status = replay_moment(call, pool, now, &spans[now->buffer]);
        if (status != YARD_OK) {
            lifetimes_fail(call->file, now->buffer, "at time %" PRId64 ": %s", now->time,
                           yard_error_message());
        } else if (i % OPERATIONS_BETWEEN_CLOCK_READS == 0 && progress_is_due(&bar)) {
            progress_draw(&bar, (double)i / (double)trace.count, "");
        }
    }
    *seconds = seconds_now() - start;
    progress_finish(&bar);
    free(spans);
    return status;
}

static void report_peaks(const invocation *call, const yard_pool_statistics *pool) {
    const report *out = &call->out;
    report_heading(call);
    report_device_in_use(call);
    report_size(out, "peak_live", "peak live", pool->peak_live, "");
    report_size(out, "peak_held", "peak held", pool->peak_held,
                phrase_of_ratio(pool->peak_held, pool->peak_live, "peak live").text);
}

static void report_replay(const invocation *call, const yard_pool_statistics *pool, size_t operations,
                          double seconds) {
    const report *out = &call->out;
    uint64_t planned = call->plan->arena_size;
    double ns_per_op = operations > 0 ? seconds * 1e9 / (double)operations : 0;
    report_size(out, "arena_size", "a plan needs", planned,
                phrase_of_ratio(planned, pool->peak_live, "peak live").text);
    report_field(out, "operations", json_integer((json_int_t)operations));
    report_field(out, "ns_per_op", json_real(ns_per_op));
    report_field(out, "driver_calls", json_integer((json_int_t)pool->driver_calls));
    report_line(out, "operations", "%zu at %.0f ns each, with %" PRIu64 " driver calls", operations,
                ns_per_op, pool->driver_calls);
}

yard_status replay_command(invocation *call) {
    YARD_TRY(read_input(call));
    YARD_TRY(open_device(call));
    keep_only_what_a_pool_sees(call->file, yard_device_describe(call->device)->alignment);

    yard_pool *pool = nullptr;
    YARD_TRY(yard_device_pool(call->device, YARD_MEMORY_DEVICE, &pool));
    YARD_TRY(yard_pool_set_limit(pool, clamped(call->given.pool_limit)));

    timeline trace;
    double seconds = 0;
    YARD_TRY(timeline_of(&call->file->problem, &trace));
    yard_status status = replay_trace(call, pool, trace, &seconds);
    free(trace.moments);

    // After a failure too: the peaks say how far the trace got.
    yard_pool_statistics statistics;
    YARD_TRY(yard_pool_measure(pool, &statistics));
    report_peaks(call, &statistics);
    YARD_TRY(status);
    YARD_TRY(make_plan(call));
    report_replay(call, &statistics, trace.count, seconds);
    return YARD_OK;
}
