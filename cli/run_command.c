// memyard run: backs a plan with a device's memory, and proves with real data that no byte is lost.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h> // MIN and MAX

#include "commands.h"
#include "memyard/arena.h"
#include "memyard/copy.h"
#include "pattern.h"
#include "progress.h"
#include "timeline.h"

/// Large enough for a copy to reach its full rate, and it bounds the host memory that a run takes.
constexpr uint64_t LARGEST_PIECE = 64 << 20;

typedef struct traffic {
    uint64_t bytes;
    double seconds;
} traffic;

/// Where a buffer lies in the one that it is an alias of, or in itself.
typedef struct origin {
    uint32_t root;
    uint64_t offset;
} origin;

typedef struct walk {
    const invocation *call;
    yard_arena *arena;
    yard_group *group;
    yard_backing *backing;
    timeline time;
    pattern stream;
    origin *origins;
    unsigned char *downloaded;
    size_t piece_size;
    double total_bytes; ///< Both ways.
    traffic up, down;
    progress bar;
} walk;

/// Aliases share bytes, so they take their pattern from their root and agree wherever they overlap.
static void find_origins(const yard_problem *problem, const yard_plan *plan, origin *origins) {
    for (uint32_t buffer = 0; buffer < problem->count; buffer++) {
        bool is_alias = problem->parent != nullptr && problem->parent[buffer] != YARD_NO_INDEX;
        origins[buffer].root = is_alias ? problem->parent[buffer] : buffer;
    }
    for (uint32_t buffer = 0; buffer < problem->count; buffer++) {
        uint32_t root = buffer;
        // Halving the path on the way keeps a long chain of in-place results from taking quadratic time.
        while (origins[root].root != root) {
            root = origins[root].root = origins[origins[root].root].root;
        }
        origins[buffer] = (origin){root, plan->placement.offset[buffer] - plan->placement.offset[root]};
    }
}

static yard_status prepare_host(walk *run) {
    const yard_problem *problem = &run->call->file->problem;
    YARD_TRY(timeline_of(problem, &run->time));
    for (size_t i = 0; i < run->time.count; i++) {
        uint64_t size = run->time.moments[i].size;
        run->piece_size = (size_t)MAX(run->piece_size, MIN(size, LARGEST_PIECE));
        run->total_bytes += (double)size;
    }
    YARD_TRY(pattern_create(problem->count, run->piece_size, &run->stream));
    run->downloaded = malloc(run->piece_size + 1);
    run->origins = calloc(problem->count + 1, sizeof *run->origins);
    if (run->downloaded == nullptr || run->origins == nullptr) {
        return out_of_memory();
    }
    find_origins(problem, run->call->plan, run->origins);
    return YARD_OK;
}

static yard_status prepare_device(walk *run) {
    const invocation *call = run->call;
    // The one device stands in for every memory that the file names.
    yard_heap heaps[YARD_PLAN_MAX_MEMORIES];
    size_t heap_count = MAX(call->file->problem.memory_count, 1);
    for (size_t i = 0; i < heap_count; i++) {
        heaps[i] = (yard_heap){.device = call->device};
    }
    YARD_TRY(yard_arena_create(heaps, heap_count, &run->arena));
    YARD_TRY(yard_arena_add_plan(run->arena, &call->file->problem, &call->plan->placement, &run->group));
    YARD_TRY(yard_arena_add_backings(run->arena, 1));
    return yard_arena_acquire(run->arena, YARD_FOREVER, &run->backing);
}

static yard_status timed_copy(const walk *run, yard_span to, yard_span from, traffic *total) {
    double start = seconds_now();
    YARD_TRY(yard_copy(run->call->queue, to, from, nullptr));
    YARD_TRY(yard_queue_wait(run->call->queue));
    total->seconds += seconds_now() - start;
    total->bytes += from.size;
    return YARD_OK;
}

static yard_status wrong_data(const walk *run, const moment *now, uint64_t position,
                              const unsigned char *expected) {
    size_t at = 0;
    while (run->downloaded[at] == expected[at]) {
        at++;
    }
    lifetimes_fail(run->call->file, now->buffer,
                   "wrong data at time %" PRId64 ": byte %" PRIu64 " is 0x%02x, not 0x%02x", now->time,
                   position + at, run->downloaded[at], expected[at]);
    return YARD_DEVICE_ERROR;
}

static yard_status move_piece(walk *run, const moment *now, uint64_t position, size_t size) {
    yard_span buffer = yard_backing_span(run->backing, run->group, now->buffer);
    yard_span piece = yard_span_slice(buffer, (size_t)position, size);
    origin place = run->origins[now->buffer];
    const unsigned char *expected = pattern_at(&run->stream, place.root, place.offset + position);
    if (now->is_birth) {
        return timed_copy(run, piece, yard_span_at(expected, size), &run->up);
    }
    YARD_TRY(timed_copy(run, yard_span_at(run->downloaded, size), piece, &run->down));
    return memcmp(run->downloaded, expected, size) == 0 ? YARD_OK : wrong_data(run, now, position, expected);
}

static yard_status walk_through_time(walk *run) {
    for (const moment *now = run->time.moments; now < run->time.moments + run->time.count; now++) {
        for (uint64_t done = 0; done < now->size; done += run->piece_size) {
            YARD_TRY(
                move_piece(run, now, now->first_byte + done, (size_t)MIN(now->size - done, run->piece_size)));
            if (progress_is_due(&run->bar)) {
                progress_draw(&run->bar, (double)(run->up.bytes + run->down.bytes) / run->total_bytes,
                              phrase_of("%s verified", yard_size_text_of(run->down.bytes).text).text);
            }
        }
    }
    return YARD_OK;
}

static void report_rate(const report *out, const char *key, const char *label, traffic total) {
    double rate = total.seconds > 0 ? (double)total.bytes / total.seconds : 0;
    report_field(out, key, json_real(rate));
    report_line(out, label, "%.1f GB/s", rate / 1e9);
}

static yard_status run_plan(walk *run) {
    YARD_TRY(prepare_device(run));
    YARD_TRY(prepare_host(run));
    run->bar = progress_start("running");
    yard_status status = walk_through_time(run);
    progress_finish(&run->bar);
    YARD_TRY(status);

    const report *out = &run->call->out;
    report_rate(out, "upload_bytes_per_second", "upload", run->up);
    report_rate(out, "download_bytes_per_second", "download", run->down);
    report_size(out, "bytes_verified", "verified", run->down.bytes, "all correct");
    return YARD_OK;
}

yard_status run_command(invocation *call) {
    YARD_TRY(read_input(call));
    YARD_TRY(open_device(call));
    call->file->problem.min_alignment = yard_device_describe(call->device)->alignment;
    YARD_TRY(make_plan(call));
    report_heading(call);
    report_device_in_use(call);
    report_plan(call);
    report_planning_time(call);

    walk run = {.call = call};
    yard_status status = run_plan(&run);
    yard_arena_destroy(run.arena);
    free(run.time.moments);
    free(run.stream.bytes);
    free(run.origins);
    free(run.downloaded);
    return status;
}
