// Any bytes are refused or give a problem, whose plan file reads back as the same buffers in a valid plan.
#include <string.h>

#include "fuzzer.h"
#include "lifetimes/lifetimes.h"

static yard_status read_bytes(const void *bytes, size_t size, lifetimes **out) {
    FILE *stream = fmemopen((void *)bytes, size, "r");
    EXPECT(stream != nullptr);
    yard_status status = lifetimes_read_stream(stream, "input", nullptr, out);
    fclose(stream);
    return status;
}

static void expect_the_same_buffers(const lifetimes *file, const yard_plan *plan, const lifetimes *again) {
    EXPECT(again->problem.count == file->problem.count);
    EXPECT(again->problem.gap_count == file->problem.gap_count);
    for (size_t i = 0; i < file->problem.count; i++) {
        EXPECT(strcmp(again->name[i], file->name[i]) == 0);
        EXPECT(again->lower[i] == file->lower[i] && again->upper[i] == file->upper[i]);
        EXPECT(again->size[i] == file->size[i]);
        EXPECT(again->offset[i] == plan->placement.offset[i]);
    }
}

static void write_and_read_back(const lifetimes *file, const yard_plan *plan) {
    char *text = nullptr;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    lifetimes_write_plan(file, plan, stream);
    fclose(stream);
    lifetimes *again = nullptr;
    EXPECT(read_bytes(text, length, &again) == YARD_OK);
    expect_the_same_buffers(file, plan, again);
    lifetimes_destroy(again);
    free(text);
}

/// The file's own offsets are a plan from another tool, which may be wrong in any way.
static void check_own_offsets(const lifetimes *file) {
    yard_problem problem = file->problem;
    problem.fixed_offset = nullptr;
    problem.memory = nullptr;
    problem.max_arena_size = file->arena != nullptr ? INT64_MAX : 0;
    yard_placement placement = {file->offset, file->arena, file->memory};
    yard_plan *plan = nullptr;
    if (yard_plan_check(&problem, &placement, nullptr, &plan) == YARD_OK) {
        EXPECT(plan->lower_bound <= plan->arena_size);
    }
    yard_plan_destroy(plan);
}

static bool after_a_few_polls(void *polls) {
    return ++*(int *)polls > 3;
}

static yard_status discard(void *, const char *text, size_t length) {
    EXPECT(memchr(text, '\0', length) == nullptr);
    return YARD_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    lifetimes *file = nullptr;
    if (read_bytes(data, size, &file) != YARD_OK) {
        EXPECT(strncmp(yard_error_message(), "input:", strlen("input:")) == 0);
        return 0;
    }
    if (file->offset != nullptr) {
        check_own_offsets(file);
    }
    int polls = 0;
    yard_plan_options briefly = {.threads = 1, .cancel = after_a_few_polls, .context = &polls};
    yard_plan *plan = nullptr;
    if (yard_plan_create(&file->problem, &briefly, &plan) == YARD_OK) {
        EXPECT(yard_plan_check(&file->problem, &plan->placement, nullptr, nullptr) == YARD_OK);
        EXPECT(plan->lower_bound <= plan->arena_size);
        EXPECT(yard_plan_draw(&file->problem, plan, discard, nullptr) == YARD_OK);
        write_and_read_back(file, plan);
    }
    yard_plan_destroy(plan);
    lifetimes_destroy(file);
    return 0;
}
