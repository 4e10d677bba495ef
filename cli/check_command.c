// memyard check: checks a plan file from any tool.
#include "commands.h"

static yard_status require_placement(const lifetimes *file) {
    if (file->offset == nullptr) {
        return table_fail(&file->source, file->source.lines[0],
                          "missing column \"offset\": make a plan with memyard plan -o PLAN.csv");
    }
    for (size_t buffer = 0; buffer < file->problem.count; buffer++) {
        if (file->offset[buffer] == YARD_NO_OFFSET) {
            return lifetimes_fail(file, buffer, "offset is empty");
        }
        if (file->problem.memory_count > 0 &&
            (file->memory == nullptr || file->memory[buffer] == YARD_NO_INDEX)) {
            return lifetimes_fail(file, buffer, "memory is empty");
        }
    }
    return YARD_OK;
}

yard_status check_command(invocation *call) {
    YARD_TRY(read_input(call));
    const lifetimes *file = call->file;
    YARD_TRY(require_placement(file));

    // In a plan file these columns are the answer, not constraints.
    yard_placement placement = {file->offset, file->arena,
                                file->problem.memory_count > 0 ? file->memory : nullptr};
    yard_problem problem = file->problem;
    problem.fixed_offset = nullptr;
    problem.memory = nullptr;
    // Arenas are welcome even if the cap that called for them is not given again.
    if (file->arena != nullptr && !problem.bins && problem.max_arena_size == 0) {
        problem.max_arena_size = INT64_MAX;
    }

    yard_status status = yard_plan_check(&problem, &placement, nullptr, &call->plan);
    report_field(&call->out, "valid", json_boolean(status == YARD_OK));
    YARD_TRY(blame_input(call, status));
    report_heading(call);
    report_plan(call);
    report_line(&call->out, "check", "valid");
    return YARD_OK;
}
