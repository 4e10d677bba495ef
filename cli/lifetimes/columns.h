// The columns that a lifetimes file may have, and their names.
#pragma once

#include "lifetimes/table.h"

typedef enum column {
    COLUMN_ID,
    COLUMN_LOWER,
    COLUMN_UPPER,
    COLUMN_SIZE,
    COLUMN_ALIGNMENT,
    COLUMN_OFFSET,
    COLUMN_HINT,
    COLUMN_GAPS,
    COLUMN_PARENT,
    COLUMN_PARENT_OFFSET,
    COLUMN_MEMORY,
    COLUMN_WEIGHT,
    COLUMN_ARENA,
    COLUMN_UNKNOWN, ///< Also the number of known ones.
} column;

/// Which of a table's columns is which.
typedef struct layout {
    column at[TABLE_MAX_COLUMNS];
    const char *name[COLUMN_UNKNOWN]; ///< The one of its names that the file uses, or null if it is absent.
    bool upper_is_inclusive;
    const char *first_row; ///< The cell after the header's last.
} layout;

header_rule lifetimes_header_rule();

/// Fails if a column is missing or stands twice.
yard_status layout_of(const table *source, layout *out);

const char *column_name(column which);
