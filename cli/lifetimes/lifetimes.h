// Lifetimes files and plan files, as docs/file-formats.md describes them.
//
//     lifetimes *file;
//     YARD_TRY(lifetimes_read("model.csv", nullptr, &file));
//     YARD_TRY(yard_plan_create(&file->problem, nullptr, &plan));
//     lifetimes_destroy(file);
#pragma once

#include <stdio.h>

#include "lifetimes/columns.h"
#include "memyard/plan.h"

typedef struct lifetimes {
    yard_problem problem; ///< Points into the fields below.
    table source;
    layout columns;

    int64_t *lower, *upper;
    uint64_t *size, *alignment, *offset, *hint, *parent_offset, *weight;
    uint32_t *parent, *memory, *arena;
    const char **name;
    yard_gap *gaps;
    yard_plan_memory memories[YARD_PLAN_MAX_MEMORIES];
} lifetimes;

/// Reads `path`, or standard input for "-". A failure's message names the file, the line and the cause.
///
/// The problem takes from `limits`, which may be null, what a file cannot say: capacity, memories and so on.
/// If `limits` has no memories, each one that the file names is unlimited.
yard_status lifetimes_read(const char *path, const yard_problem *limits, lifetimes **out);

/// The same for an open stream.
yard_status lifetimes_read_stream(FILE *stream, const char *name, const yard_problem *limits,
                                  lifetimes **out);

/// `file` may be null.
void lifetimes_destroy(lifetimes *file);

/// Fails with YARD_INVALID_ARGUMENT and a message that starts with the file, line and id of `buffer`.
[[gnu::format(printf, 3, 4), gnu::cold]] yard_status lifetimes_fail(const lifetimes *file, size_t buffer,
                                                                    const char *format, ...);

/// Writes the file's rows with the placement filled in. The caller checks `stream` for errors.
void lifetimes_write_plan(const lifetimes *file, const yard_plan *plan, FILE *stream);
