// memyard plan: plans a lifetimes file, and writes the plan and its picture.
#include <inttypes.h>
#include <signal.h>

#include "commands.h"
#include "output_file.h"

constexpr int CULPRITS_IN_MESSAGE = 5;

static volatile sig_atomic_t interrupted;

static void note_interrupt(int) {
    interrupted = 1;
}

static bool is_interrupted(void *) {
    return interrupted != 0;
}

/// From here on Ctrl-C ends the search, not the program. A job that was started to ignore it still does.
static void catch_interrupts(invocation *call) {
    struct sigaction before;
    sigaction(SIGINT, nullptr, &before);
    if (before.sa_handler != SIG_IGN) {
        sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interrupt}, nullptr);
    }
    call->given.planning.cancel = is_interrupted;
}

static yard_status check_output(invocation *call, const char *path) {
    if (path == nullptr) {
        return YARD_OK;
    }
    if (is_standard_output(path)) {
        if (call->given.json || call->out.stream == stderr) {
            return yard_fail(YARD_INVALID_ARGUMENT,
                             "only one of --output, --svg and --json can have standard output");
        }
        call->out.stream = stderr;
    }
    return output_check(path);
}

static yard_status check_outputs(invocation *call) {
    const options *given = &call->given;
    YARD_TRY(check_output(call, given->output));
    YARD_TRY(check_output(call, given->svg));
    if (given->svg != nullptr && !is_standard_output(given->svg) &&
        (is_same_file(given->svg, given->input) ||
         (given->output != nullptr && is_same_file(given->svg, given->output)))) {
        return yard_fail(YARD_INVALID_ARGUMENT, "--svg (%s) would overwrite the input or the plan",
                         given->svg);
    }
    return YARD_OK;
}

static yard_status write_plan(const void *context, FILE *stream) {
    const invocation *call = context;
    lifetimes_write_plan(call->file, call->plan, stream);
    return YARD_OK;
}

static yard_status write_text(void *stream, const char *text, size_t length) {
    fwrite(text, 1, length, stream);
    return YARD_OK;
}

static yard_status write_picture(const void *context, FILE *stream) {
    const invocation *call = context;
    return yard_plan_draw(&call->file->problem, call->plan, write_text, stream);
}

static yard_status write_outputs(const invocation *call) {
    // A plan that does not fit could be picked up by mistake. Its picture helps to see why it does not.
    if (call->given.output != nullptr && (call->plan->verdict == YARD_FITS || call->plan->cancelled)) {
        YARD_TRY(output_write(call->given.output, write_plan, call));
    }
    return call->given.svg != nullptr ? output_write(call->given.svg, write_picture, call) : YARD_OK;
}

static void report_overload(const invocation *call) {
    const yard_overload *overload = &call->plan->overload;
    json_t *ids = json_array();
    for (size_t i = 0; i < overload->count; i++) {
        json_array_append_new(ids, json_text(call->file->name[overload->buffers[i]]));
    }
    report_field(&call->out, "overload",
                 json_pack("{s:I, s:I, s:I, s:o}", "time", (json_int_t)overload->time, "load",
                           (json_int_t)overload->load, "capacity", (json_int_t)overload->capacity, "buffers",
                           ids));
}

static yard_status explain_overload(const invocation *call) {
    const yard_problem *problem = &call->file->problem;
    const yard_overload *overload = &call->plan->overload;
    const char *memory =
        overload->memory < problem->memory_count ? problem->memories[overload->memory].name : nullptr;
    yard_fail(YARD_INVALID_PLAN,
              "does not fit: at time %" PRId64 ", %" PRIu64 " bytes are live and the capacity%s is %" PRIu64
              ":",
              overload->time, overload->load, memory != nullptr ? phrase_of(" of %s", memory).text : "",
              overload->capacity);
    for (size_t i = 0; i < overload->count && i < CULPRITS_IN_MESSAGE; i++) {
        uint32_t buffer = overload->buffers[i];
        yard_fail(YARD_INVALID_PLAN, "%s%s \"%.100s\" (%s)", yard_error_message(), i > 0 ? "," : "",
                  problem->name[buffer], yard_size_text_of(problem->size[buffer]).text);
    }
    if (overload->count > CULPRITS_IN_MESSAGE) {
        yard_fail(YARD_INVALID_PLAN, "%s and %zu more", yard_error_message(),
                  overload->count - CULPRITS_IN_MESSAGE);
    }
    return YARD_INVALID_PLAN;
}

static yard_status give_verdict(const invocation *call) {
    static const char *const names[] = {
        [YARD_FITS] = "fits", [YARD_DOES_NOT_FIT] = "does not fit", [YARD_UNDECIDED] = "undecided"};
    const yard_plan *plan = call->plan;
    const yard_problem *problem = &call->file->problem;
    report_field(&call->out, "interrupted", json_boolean(plan->cancelled));
    report_field(&call->out, "verdict", json_string(names[plan->verdict]));
    if (problem->capacity != 0) {
        report_size(&call->out, "capacity", "capacity", problem->capacity, names[plan->verdict]);
    }
    if (plan->verdict == YARD_FITS) {
        return YARD_OK;
    }
    if (plan->verdict == YARD_UNDECIDED) {
        return yard_fail(YARD_INVALID_PLAN,
                         "undecided: the best plan found takes %" PRIu64
                         " bytes, but one that fits may exist: "
                         "search longer with --effort or --time-limit",
                         plan->arena_size);
    }
    if (plan->overload.count == 0) {
        return yard_fail(YARD_INVALID_PLAN,
                         "does not fit: it is proven that no arrangement of the buffers does");
    }
    report_overload(call);
    return explain_overload(call);
}

yard_status plan_command(invocation *call) {
    YARD_TRY(check_outputs(call));
    YARD_TRY(read_input(call));
    catch_interrupts(call);
    YARD_TRY(make_plan(call));
    YARD_TRY(write_outputs(call));
    report_heading(call);
    report_plan(call);
    report_planning_time(call);
    return blame_input(call, give_verdict(call));
}
