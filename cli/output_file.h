// Files that are written whole or not at all.
#pragma once

#include <stdio.h>

#include "memyard/status.h"

/// Whether `path` is "-" or another name for standard output.
bool is_standard_output(const char *path);

/// Whether writing to one path would replace what the other holds.
bool is_same_file(const char *first, const char *second);

/// Fails if `path` plainly cannot be written, so that nobody waits for a result that would then be lost.
yard_status output_check(const char *path);

typedef yard_status (*output_function)(const void *context, FILE *stream);

/// Replaces `path` with what `fill` writes, or leaves it as it was. Pipes and devices are written directly.
yard_status output_write(const char *path, output_function fill, const void *context);

/// Fails if anything written to `stream` was lost.
yard_status output_flush(FILE *stream, const char *name);
