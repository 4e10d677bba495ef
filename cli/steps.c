// The steps that several commands share: reading, opening a device, planning, and reporting a plan.
#include <inttypes.h>
#include <string.h>

#include "commands.h"
#include "progress.h"

/// A misspelt column would otherwise drop its constraint unnoticed.
static void mention_unknown_columns(const lifetimes *file) {
    const char *name = file->source.cells;
    for (size_t i = 0; i < file->source.column_count; i++, name += strlen(name) + 1) {
        if (file->columns.at[i] == COLUMN_UNKNOWN && *name != '\0') {
            complain("%s: note: the column \"%.100s\" has no effect", file->source.name, name);
        }
    }
}

yard_status read_input(invocation *call) {
    YARD_TRY(lifetimes_read(call->given.input, &call->given.limits, &call->file));
    mention_unknown_columns(call->file);
    return YARD_OK;
}

yard_status open_device(invocation *call) {
    YARD_TRY(yard_runtime_open(nullptr, &call->runtime));
    YARD_TRY(yard_device_find(call->runtime, call->given.device, &call->device));
    return yard_queue_create(call->device, &call->queue);
}

void report_device_in_use(const invocation *call) {
    const yard_device_info *info = yard_device_describe(call->device);
    report_field(&call->out, "device", json_text(info->id));
    report_line(&call->out, "device", "%s (%s)", info->id, info->name);
}

yard_status blame_input(const invocation *call, yard_status status) {
    return status == YARD_OK ? status
                             : yard_fail(status, "%s: %s", call->file->source.name, yard_error_message());
}

static void show_planning(void *context, const yard_plan_progress *state) {
    progress *bar = context;
    if (progress_is_due(bar)) {
        phrase best =
            phrase_of("%s, %s", yard_size_text_of(state->arena_size).text,
                      phrase_of_ratio(state->arena_size, state->lower_bound, "the lower bound").text);
        progress_draw(bar, state->fraction, state->arena_size != 0 ? best.text : "");
    }
}

yard_status make_plan(invocation *call) {
    const lifetimes *file = call->file;
    for (size_t buffer = 0; file->arena != nullptr && buffer < file->problem.count; buffer++) {
        if (file->arena[buffer] != 0) {
            return lifetimes_fail(file, buffer, "only the planner can choose an arena: remove that column");
        }
    }
    progress bar = progress_start("planning");
    yard_plan_options planning = call->given.planning;
    planning.progress = bar.enabled ? show_planning : nullptr;
    planning.context = &bar;

    double start = seconds_now();
    yard_status status = yard_plan_create(&file->problem, &planning, &call->plan);
    call->planning_seconds = seconds_now() - start;
    progress_finish(&bar);
    return blame_input(call, status);
}

void report_heading(const invocation *call) {
    size_t count = call->file->problem.count;
    report_field(&call->out, "buffers", json_integer((json_int_t)count));
    report_line(&call->out, nullptr, "%s: %zu buffer%s", call->file->source.name, count,
                count == 1 ? "" : "s");
}

static void report_memories(const invocation *call) {
    const yard_problem *problem = &call->file->problem;
    json_t *memories = json_array();
    for (size_t index = 0; index < problem->memory_count; index++) {
        const yard_plan_memory *memory = &problem->memories[index];
        uint64_t size = 0;
        for (size_t arena = 0; arena < call->plan->arena_count; arena++) {
            size += call->plan->arenas[arena].memory == index ? call->plan->arenas[arena].size : 0;
        }
        report_line(
            &call->out, "memory", "%-10s  in %s%s", yard_size_text_of(size).text, memory->name,
            memory->capacity != 0 ? phrase_of(", of %s", yard_size_text_of(memory->capacity).text).text : "");
        json_array_append_new(
            memories, json_pack("{s:o, s:I}", "name", json_text(memory->name), "size", (json_int_t)size));
    }
    report_field(&call->out, "memories", memories);
    uint64_t cost = call->plan->cost;
    report_field(&call->out, "cost",
                 cost <= INT64_MAX ? json_integer((json_int_t)cost) : json_real((double)cost));
    report_line(&call->out, "cost", "%" PRIu64 "%s", cost, call->plan->optimal ? ", optimal" : "");
}

static void report_arenas(const invocation *call) {
    json_t *sizes = json_array();
    for (size_t arena = 0; arena < call->plan->arena_count; arena++) {
        json_array_append_new(sizes, json_integer((json_int_t)call->plan->arenas[arena].size));
    }
    report_field(&call->out, "arenas", sizes);
    report_line(&call->out, "arenas", "%zu", call->plan->arena_count);
}

/// What the buffers take if each has memory of its own.
static uint64_t size_without_reuse(const yard_problem *problem) {
    uint64_t total = 0;
    for (size_t buffer = 0; buffer < problem->count; buffer++) {
        bool is_alias = problem->parent != nullptr && problem->parent[buffer] != YARD_NO_INDEX;
        total += is_alias ? 0 : problem->size[buffer];
    }
    return total;
}

void report_plan(const invocation *call) {
    const yard_problem *problem = &call->file->problem;
    const yard_plan *plan = call->plan;
    const report *out = &call->out;
    uint64_t no_reuse = size_without_reuse(problem);
    // With several memories it is the cost that is optimal.
    bool is_smallest = plan->optimal && problem->memory_count <= 1;
    report_size(out, "arena_size", "arena", plan->arena_size,
                is_smallest ? "optimal"
                            : phrase_of_ratio(plan->arena_size, plan->lower_bound, "the lower bound").text);
    report_size(out, "lower_bound", "lower bound", plan->lower_bound, "");
    report_field(out, "max_load", json_integer((json_int_t)plan->max_load));
    report_size(out, "no_reuse", "no reuse", no_reuse,
                phrase_of_ratio(no_reuse, plan->arena_size, "the arena").text);
    report_field(out, "optimal", json_boolean(plan->optimal));
    if (problem->memory_count > 0) {
        report_memories(call);
    }
    if (problem->bins || problem->max_arena_size != 0) {
        report_arenas(call);
    }
}

void report_planning_time(const invocation *call) {
    report_field(&call->out, "seconds", json_real(call->planning_seconds));
    report_line(&call->out, "planning", "%s%s", phrase_of_seconds(call->planning_seconds).text,
                call->plan->cancelled ? ", interrupted" : "");
}
