// Recognises the columns of a lifetimes file by their names.
#include "lifetimes/columns.h"

#include <ctype.h>
#include <string.h>

constexpr int REQUIRED_COLUMNS = COLUMN_SIZE + 1;

typedef struct spelling {
    const char *name;
    column meaning;
} spelling;

/// The usual names come first, in the order of the enum.
static const spelling spellings[] = {
    {"id", COLUMN_ID},
    {"lower", COLUMN_LOWER},
    {"upper", COLUMN_UPPER},
    {"size", COLUMN_SIZE},
    {"alignment", COLUMN_ALIGNMENT},
    {"offset", COLUMN_OFFSET},
    {"hint", COLUMN_HINT},
    {"gaps", COLUMN_GAPS},
    {"parent", COLUMN_PARENT},
    {"parent_offset", COLUMN_PARENT_OFFSET},
    {"memory", COLUMN_MEMORY},
    {"weight", COLUMN_WEIGHT},
    {"arena", COLUMN_ARENA},
    {"buffer", COLUMN_ID},
    {"buffer_id", COLUMN_ID},
    {"start", COLUMN_LOWER},
    {"begin", COLUMN_LOWER},
    {"end", COLUMN_UPPER},
    {nullptr, COLUMN_UNKNOWN},
};

const char *column_name(column which) {
    return spellings[which].name;
}

static const char *skip_spacing(const char *text) {
    return text + strspn(text, " \t_-\xC2\xA0");
}

static bool is_spelled(const char *cell, const char *name) {
    for (;; cell++, name++) {
        cell = skip_spacing(cell);
        name = skip_spacing(name);
        if (tolower((unsigned char)*cell) != *name) {
            return false;
        }
        if (*name == '\0') {
            return true;
        }
    }
}

static const spelling *spelling_of(const char *cell) {
    const spelling *known = spellings;
    while (known->name != nullptr && !is_spelled(cell, known->name)) {
        known++;
    }
    return known;
}

static unsigned required_bit(const char *cell) {
    unsigned meaning = spelling_of(cell)->meaning;
    return meaning < REQUIRED_COLUMNS ? 1U << meaning : 0;
}

header_rule lifetimes_header_rule() {
    return (header_rule){required_bit, REQUIRED_COLUMNS};
}

yard_status layout_of(const table *source, layout *out) {
    static const char advice[] =
        "the header needs id, lower, upper and size, between commas, semicolons or tabs";
    if (source->row_count == 0) {
        return table_fail(source, 1, "no header: %s", advice);
    }
    const char *cell = source->cells;
    for (size_t i = 0; i < source->column_count; i++, cell += strlen(cell) + 1) {
        const spelling *known = spelling_of(cell);
        out->at[i] = known->meaning;
        if (known->meaning == COLUMN_UNKNOWN) {
            continue;
        }
        if (out->name[known->meaning] != nullptr) {
            return table_fail(source, source->lines[0],
                              "the columns \"%s\" and \"%s\" both give %s: remove one",
                              out->name[known->meaning], known->name, column_name(known->meaning));
        }
        out->name[known->meaning] = known->name;
        out->upper_is_inclusive |= strcmp(known->name, "end") == 0;
    }
    out->first_row = cell;
    for (unsigned required = 0; required < REQUIRED_COLUMNS; required++) {
        if (out->name[required] == nullptr) {
            return table_fail(source, source->lines[0], "missing column \"%s\": %s", column_name(required),
                              advice);
        }
    }
    return YARD_OK;
}
