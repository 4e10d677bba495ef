// A CSV file as rows of cells, whatever separator, line ends and title it was saved with.
#pragma once

#include <stdio.h>

#include "memyard/status.h"

constexpr int TABLE_MAX_ROWS = 20000000;
constexpr int TABLE_MAX_COLUMNS = 1000;
constexpr int TABLE_MAX_LINE_LENGTH = 1 << 20;
constexpr int TABLE_MAX_BYTES = INT32_MAX;
constexpr int TABLE_MAX_TITLE_LINES = 1000;

typedef struct table {
    const char *name; ///< For messages.
    char separator;
    size_t column_count;
    size_t row_count; ///< The header is row 0. Blank rows are left out.
    char *cells;      ///< Row after row, `column_count` strings each, every one right after the last.
    uint32_t *lines;  ///< Where each row starts, from 1.
} table;

/// What tells a header from a title.
typedef struct header_rule {
    unsigned (*bit_of)(const char *cell); ///< A bit for each name that a header must have, else 0.
    int name_count;
} header_rule;

/// Reads all of `stream`. The header is the first line that has every name, or else the one that has most.
///
/// Release the table with table_destroy(), after a failure too.
yard_status table_read(FILE *stream, const char *name, header_rule rule, table *out);

void table_destroy(table *source);

/// Fails with YARD_INVALID_ARGUMENT and a message that starts with the file's name and `line`.
[[gnu::format(printf, 3, 4), gnu::cold]] yard_status table_fail(const table *source, uint32_t line,
                                                                const char *format, ...);

static inline yard_status out_of_memory() {
    yard_fail(YARD_OUT_OF_MEMORY, "out of host memory");
    return YARD_OUT_OF_MEMORY;
}
