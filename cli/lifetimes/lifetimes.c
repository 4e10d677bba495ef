// Turns the cells of a lifetimes file into a problem for the planner.
#include "lifetimes/lifetimes.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lifetimes/name_index.h"
#include "lifetimes/number.h"

typedef struct cell {
    const char *text;
    size_t length;
} cell;

/// The reading of one row after another.
typedef struct row_reader {
    lifetimes *file;
    size_t buffer;
    cell cells[COLUMN_UNKNOWN + 1]; ///< Of the current row. Empty for a column that the file lacks.
    const char **parent_names;      ///< A parent may come after its alias, so these wait for the last row.
    size_t gap_capacity;
    int64_t total_size;
    bool memories_are_given;
} row_reader;

yard_status lifetimes_fail(const lifetimes *file, size_t buffer, const char *format, ...) {
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return table_fail(&file->source, file->source.lines[buffer + 1], "buffer \"%.200s\": %s",
                      file->name[buffer], cause);
}

/// Whether a number such as 1.000 or 37,632 has a mark that may separate thousands.
static bool may_be_grouped(cell number, char separator) {
    size_t mark = number.length - 4;
    if (number.length < 5 || (number.text[mark] != '.' && number.text[mark] != ',')) {
        return false;
    }
    // Where commas separate the cells, the decimal mark is the point.
    bool is_decimal_mark = number.text[mark] == '.' && separator == ',';
    return !is_decimal_mark && number.text[0] != '0' && strspn(number.text + mark + 1, "0123456789") == 3;
}

static yard_status bad_cell(const row_reader *row, column which, const char *complaint) {
    return lifetimes_fail(row->file, row->buffer, "%s (%.100s) %s", row->file->columns.name[which],
                          row->cells[which].text, complaint);
}

static yard_status read_integer(const row_reader *row, column which, int64_t *out) {
    cell number = row->cells[which];
    if (number.length == 0) {
        return lifetimes_fail(row->file, row->buffer, "%s is empty", row->file->columns.name[which]);
    }
    const char *complaint = may_be_grouped(number, row->file->source.separator)
                                ? "is ambiguous: write a whole number without a thousands separator"
                                : parse_integer(number.text, number.length, out);
    return complaint == nullptr ? YARD_OK : bad_cell(row, which, complaint);
}

static yard_status read_amount(const row_reader *row, column which, uint64_t *out) {
    int64_t value = 0;
    YARD_TRY(read_integer(row, which, &value));
    *out = (uint64_t)value;
    return value >= 0 ? YARD_OK : bad_cell(row, which, "is negative");
}

/// `values` is null if the file lacks the column.
static yard_status read_optional(const row_reader *row, column which, uint64_t if_empty, uint64_t *values) {
    if (values == nullptr) {
        return YARD_OK;
    }
    values[row->buffer] = if_empty;
    return row->cells[which].length == 0 ? YARD_OK : read_amount(row, which, &values[row->buffer]);
}

/// Makes an upper time half-open. False if that overflows.
static bool make_exclusive(const lifetimes *file, int64_t *upper) {
    return !ckd_add(upper, *upper, (int)file->columns.upper_is_inclusive);
}

static yard_status read_life(const row_reader *row) {
    lifetimes *file = row->file;
    int64_t *lower = &file->lower[row->buffer], *upper = &file->upper[row->buffer];
    YARD_TRY(read_integer(row, COLUMN_LOWER, lower));
    YARD_TRY(read_integer(row, COLUMN_UPPER, upper));
    if (!make_exclusive(file, upper)) {
        return bad_cell(row, COLUMN_UPPER, "is too large");
    }
    if (*upper <= *lower) {
        return lifetimes_fail(file, row->buffer, "%s (%.100s) must be %s %s (%" PRId64 ")",
                              file->columns.name[COLUMN_UPPER], row->cells[COLUMN_UPPER].text,
                              file->columns.upper_is_inclusive ? "at least" : "greater than",
                              file->columns.name[COLUMN_LOWER], *lower);
    }
    return YARD_OK;
}

/// A spreadsheet's row of totals would pass for one huge buffer.
static bool is_row_of_totals(const row_reader *row, uint64_t size) {
    return row->buffer > 1 && row->buffer + 1 == row->file->problem.count &&
           size == (uint64_t)row->total_size && strcasecmp(row->cells[COLUMN_ID].text, "total") == 0;
}

static yard_status read_size(row_reader *row) {
    uint64_t *size = &row->file->size[row->buffer];
    YARD_TRY(read_amount(row, COLUMN_SIZE, size));
    if (is_row_of_totals(row, *size)) {
        return bad_cell(row, COLUMN_SIZE,
                        "is the sum of the rows above: remove this row, or rename the buffer");
    }
    if (ckd_add(&row->total_size, row->total_size, *size)) {
        return bad_cell(row, COLUMN_SIZE, "is too large: the sum of the sizes overflows 2^63 - 1");
    }
    return YARD_OK;
}

static yard_status read_hint(const row_reader *row) {
    int64_t hint = -1; // Other tools write -1 for none.
    if (row->cells[COLUMN_HINT].length > 0) {
        YARD_TRY(read_integer(row, COLUMN_HINT, &hint));
    }
    if (row->file->hint != nullptr) {
        row->file->hint[row->buffer] = hint < 0 ? YARD_NO_OFFSET : (uint64_t)hint;
    }
    return YARD_OK;
}

/// Reads two numbers with `mark` between them. The first may have a sign, which is then not the mark.
static bool parse_pair(const char *text, const char *end, char mark, int64_t *first, int64_t *second) {
    const char *middle = text < end ? memchr(text + 1, mark, (size_t)(end - text - 1)) : nullptr;
    return middle != nullptr && parse_integer(text, (size_t)(middle - text), first) == nullptr &&
           parse_integer(middle + 1, (size_t)(end - middle - 1), second) == nullptr;
}

static bool parse_gap(const lifetimes *file, const char *text, size_t length, yard_gap *gap) {
    const char *end = text + length, *at = memchr(text, '@', length);
    int64_t window_lower = 0, window_upper = 0;
    if (at != nullptr && !parse_pair(at + 1, end, ':', &window_lower, &window_upper)) {
        return false;
    }
    gap->window_lower = (uint64_t)window_lower;
    gap->window_upper = (uint64_t)window_upper;
    // Commas would pass for decimal marks.
    return window_lower >= 0 && window_upper >= 0 && memchr(text, ',', length) == nullptr &&
           parse_pair(text, at != nullptr ? at : end, '-', &gap->lower, &gap->upper) &&
           make_exclusive(file, &gap->upper);
}

static yard_status add_gap(row_reader *row, yard_gap gap) {
    lifetimes *file = row->file;
    if (file->problem.gap_count == row->gap_capacity) {
        row->gap_capacity = 2 * row->gap_capacity + 1;
        yard_gap *grown = reallocarray(file->gaps, row->gap_capacity, sizeof gap);
        if (grown == nullptr) {
            return out_of_memory();
        }
        file->gaps = grown;
    }
    file->gaps[file->problem.gap_count++] = gap;
    return YARD_OK;
}

static yard_status read_gaps(row_reader *row) {
    if (row->cells[COLUMN_GAPS].length == 0) {
        return YARD_OK;
    }
    const char *text = row->cells[COLUMN_GAPS].text;
    while (*(text += strspn(text, " ")) != '\0') {
        size_t length = strcspn(text, " ");
        yard_gap gap = {.buffer = row->buffer};
        if (!parse_gap(row->file, text, length, &gap)) {
            return bad_cell(row, COLUMN_GAPS, "must look like 3-5 or 3-5@0:64, with spaces between gaps");
        }
        if (row->file->problem.gap_count == TABLE_MAX_ROWS) {
            return lifetimes_fail(row->file, row->buffer, "there are more gaps than the limit of %d",
                                  TABLE_MAX_ROWS);
        }
        YARD_TRY(add_gap(row, gap));
        text += length;
    }
    return YARD_OK;
}

static yard_status read_memory(const row_reader *row) {
    lifetimes *file = row->file;
    const char *name = row->cells[COLUMN_MEMORY].text;
    file->memory[row->buffer] = YARD_NO_INDEX;
    if (*name == '\0') {
        return YARD_OK;
    }
    uint32_t memory = 0;
    while (memory < file->problem.memory_count && strcmp(file->memories[memory].name, name) != 0) {
        memory++;
    }
    if (memory == file->problem.memory_count) {
        if (row->memories_are_given) {
            return bad_cell(row, COLUMN_MEMORY, "is none of those given with --memory");
        }
        if (memory == YARD_PLAN_MAX_MEMORIES) {
            return bad_cell(row, COLUMN_MEMORY, "is one more than the limit of 64 memories");
        }
        file->memories[file->problem.memory_count++] = (yard_plan_memory){.name = name, .cost = 1};
    }
    file->memory[row->buffer] = memory;
    return YARD_OK;
}

static yard_status read_arena(const row_reader *row) {
    uint64_t arena = 0;
    YARD_TRY(read_amount(row, COLUMN_ARENA, &arena));
    row->file->arena[row->buffer] = (uint32_t)arena;
    return arena < YARD_PLAN_MAX_BUFFERS ? YARD_OK : bad_cell(row, COLUMN_ARENA, "is too large");
}

static yard_status read_constraints(row_reader *row) {
    lifetimes *file = row->file;
    YARD_TRY(read_optional(row, COLUMN_ALIGNMENT, 1, file->alignment));
    if (file->alignment != nullptr && file->alignment[row->buffer] == 0) {
        return bad_cell(row, COLUMN_ALIGNMENT, "must be at least 1");
    }
    YARD_TRY(read_optional(row, COLUMN_OFFSET, YARD_NO_OFFSET, file->offset));
    YARD_TRY(read_optional(row, COLUMN_WEIGHT, file->size[row->buffer], file->weight));
    YARD_TRY(read_optional(row, COLUMN_PARENT_OFFSET, 0, file->parent_offset));
    if (file->parent_offset != nullptr && file->parent_offset[row->buffer] != 0 &&
        row->cells[COLUMN_PARENT].length == 0) {
        return bad_cell(row, COLUMN_PARENT_OFFSET, "needs a parent");
    }
    if (row->cells[COLUMN_PARENT].length > 0) {
        row->parent_names[row->buffer] = row->cells[COLUMN_PARENT].text;
    }
    YARD_TRY(read_hint(row));
    YARD_TRY(read_gaps(row));
    YARD_TRY(file->memory != nullptr ? read_memory(row) : YARD_OK);
    return file->arena != nullptr ? read_arena(row) : YARD_OK;
}

static yard_status read_rows(row_reader *row) {
    lifetimes *file = row->file;
    const char *text = file->columns.first_row;
    for (row->buffer = 0; row->buffer < file->problem.count; row->buffer++) {
        for (size_t i = 0; i < file->source.column_count; i++) {
            size_t length = strlen(text);
            row->cells[file->columns.at[i]] = (cell){text, length};
            text += length + 1;
        }
        file->name[row->buffer] = row->cells[COLUMN_ID].text;
        if (row->cells[COLUMN_ID].length == 0) {
            return table_fail(&file->source, file->source.lines[row->buffer + 1], "the id is empty");
        }
        YARD_TRY(read_life(row));
        YARD_TRY(read_size(row));
        YARD_TRY(read_constraints(row));
    }
    return YARD_OK;
}

static yard_status index_ids(const lifetimes *file, const name_index *index) {
    // Each look-up misses the cache. Asking this far ahead lets the misses overlap.
    const size_t look_ahead = 16;
    for (size_t buffer = 0; buffer < file->problem.count; buffer++) {
        if (buffer + look_ahead < file->problem.count) {
            __builtin_prefetch(&index->slots[name_hash(file->name[buffer + look_ahead]) & index->mask]);
        }
        name_slot *slot = name_index_find(index, file->name[buffer]);
        if (slot->position != 0) {
            return lifetimes_fail(file, buffer, "duplicate id: line %u has it too",
                                  file->source.lines[slot->position]);
        }
        slot->position = (uint32_t)buffer + 1;
    }
    return YARD_OK;
}

static yard_status find_parents(lifetimes *file, const name_index *index, const char *const *parent_names) {
    for (size_t buffer = 0; parent_names != nullptr && buffer < file->problem.count; buffer++) {
        const char *name = parent_names[buffer];
        uint32_t position = name != nullptr ? name_index_find(index, name)->position : 0;
        if (name != nullptr && position == 0) {
            return lifetimes_fail(file, buffer, "parent (%.200s) is the id of no buffer", name);
        }
        file->parent[buffer] = position == 0 ? YARD_NO_INDEX : position - 1;
    }
    return YARD_OK;
}

static yard_status resolve_ids(lifetimes *file, const char *const *parent_names) {
    name_index index;
    YARD_TRY(name_index_init(&index, file->name, file->problem.count));
    yard_status status = index_ids(file, &index);
    if (status == YARD_OK) {
        status = find_parents(file, &index, parent_names);
    }
    free(index.slots);
    return status;
}

/// Null if the file lacks the column, or with `*status` set if there is no room.
static void *new_column(const lifetimes *file, column which, size_t item_size, yard_status *status) {
    if (file->columns.name[which] == nullptr) {
        return nullptr;
    }
    void *values = calloc(file->problem.count + 1, item_size);
    *status = values == nullptr ? out_of_memory() : *status;
    return values;
}

static yard_status allocate_columns(lifetimes *file, row_reader *row) {
    yard_problem *problem = &file->problem;
    yard_status status = YARD_OK;
    problem->name = file->name = new_column(file, COLUMN_ID, sizeof *file->name, &status);
    problem->lower = file->lower = new_column(file, COLUMN_LOWER, sizeof(int64_t), &status);
    problem->upper = file->upper = new_column(file, COLUMN_UPPER, sizeof(int64_t), &status);
    problem->size = file->size = new_column(file, COLUMN_SIZE, sizeof(uint64_t), &status);
    problem->alignment = file->alignment = new_column(file, COLUMN_ALIGNMENT, sizeof(uint64_t), &status);
    problem->fixed_offset = file->offset = new_column(file, COLUMN_OFFSET, sizeof(uint64_t), &status);
    problem->hint = file->hint = new_column(file, COLUMN_HINT, sizeof(uint64_t), &status);
    problem->weight = file->weight = new_column(file, COLUMN_WEIGHT, sizeof(uint64_t), &status);
    problem->memory = file->memory = new_column(file, COLUMN_MEMORY, sizeof(uint32_t), &status);
    problem->parent = file->parent = new_column(file, COLUMN_PARENT, sizeof(uint32_t), &status);
    problem->parent_offset = file->parent_offset =
        new_column(file, COLUMN_PARENT_OFFSET, sizeof(uint64_t), &status);
    file->arena = new_column(file, COLUMN_ARENA, sizeof(uint32_t), &status);
    row->parent_names = new_column(file, COLUMN_PARENT, sizeof *row->parent_names, &status);
    return status;
}

static yard_status read_problem(row_reader *row, FILE *stream, const char *name) {
    lifetimes *file = row->file;
    YARD_TRY(table_read(stream, name, lifetimes_header_rule(), &file->source));
    YARD_TRY(layout_of(&file->source, &file->columns));
    file->problem.count = file->source.row_count - 1;
    YARD_TRY(allocate_columns(file, row));
    YARD_TRY(read_rows(row));
    file->problem.gaps = file->gaps;
    file->problem.memories = file->problem.memory_count > 0 ? file->memories : nullptr;
    return resolve_ids(file, row->parent_names);
}

yard_status lifetimes_read_stream(FILE *stream, const char *name, const yard_problem *limits,
                                  lifetimes **out) {
    lifetimes *file = calloc(1, sizeof *file);
    if (file == nullptr) {
        return out_of_memory();
    }
    if (limits != nullptr) {
        file->problem = *limits;
        for (size_t i = 0; i < limits->memory_count; i++) {
            file->memories[i] = limits->memories[i];
        }
    }
    row_reader row = {.file = file, .memories_are_given = file->problem.memory_count > 0};
    yard_status status = read_problem(&row, stream, name);
    free(row.parent_names);
    if (status != YARD_OK) {
        lifetimes_destroy(file);
        return status;
    }
    *out = file;
    return YARD_OK;
}

yard_status lifetimes_read(const char *path, const yard_problem *limits, lifetimes **out) {
    if (strcmp(path, "-") == 0) {
        return lifetimes_read_stream(stdin, "<stdin>", limits, out);
    }
    FILE *stream = fopen(path, "rbe");
    if (stream == nullptr) {
        yard_fail(YARD_INVALID_ARGUMENT, "%s: %s", path, strerror(errno));
        return YARD_INVALID_ARGUMENT;
    }
    yard_status status = lifetimes_read_stream(stream, path, limits, out);
    fclose(stream);
    return status;
}

void lifetimes_destroy(lifetimes *file) {
    if (file == nullptr) {
        return;
    }
    void *owned[] = {file->name,   file->lower, file->upper,  file->size,          file->alignment,
                     file->offset, file->hint,  file->weight, file->parent_offset, file->parent,
                     file->memory, file->arena, file->gaps};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) {
        free(owned[i]);
    }
    table_destroy(&file->source);
    free(file);
}
