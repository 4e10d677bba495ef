// Writes a plan file: the rows of a lifetimes file as plain CSV, with the placement filled in.
#include <csv.h>
#include <string.h>

#include "lifetimes/lifetimes.h"
#include "lifetimes/number.h"

typedef struct writer {
    const lifetimes *file;
    const yard_plan *plan;
    FILE *stream;
    column added[3]; ///< The columns of the placement that the file lacks.
    size_t added_count;
} writer;

static void write_plain(FILE *stream, const char *text) {
    for (; *text != '\0'; text++) {
        putc_unlocked(*text, stream);
    }
}

static void write_text(FILE *stream, const char *text, size_t length) {
    // A reader drops spaces around a cell, unless it is quoted.
    bool is_padded = length > 0 && (text[0] == ' ' || text[length - 1] == ' ');
    if (is_padded || strcspn(text, ",\"\r\n\t") < length) {
        csv_fwrite(stream, text, length);
    } else {
        write_plain(stream, text);
    }
}

/// Several times faster than fprintf, which would take most of the time of writing.
static void write_unsigned(FILE *stream, uint64_t value) {
    char digits[sizeof "18446744073709551615"];
    char *first = &digits[sizeof digits - 1];
    *first = '\0';
    do {
        *--first = (char)('0' + value % 10);
        value /= 10;
    } while (value != 0);
    write_plain(stream, first);
}

/// Writes 1600.0 as 1600, since a decimal comma would not survive the change of separator.
static void write_number(FILE *stream, const char *text, size_t length) {
    if (*text != '0' && strspn(text, "0123456789") == length) {
        write_plain(stream, text);
        return;
    }
    int64_t value = 0;
    parse_integer(text, length, &value); // The reader has accepted it.
    if (value < 0) {
        putc_unlocked('-', stream);
    }
    write_unsigned(stream, (uint64_t)(value < 0 ? -value : value));
}

static void write_cell(const writer *out, size_t buffer, column which, const char *text, size_t length) {
    const yard_placement *placement = &out->plan->placement;
    switch (which) {
    case COLUMN_OFFSET:
        write_unsigned(out->stream, placement->offset[buffer]);
        break;
    case COLUMN_ARENA:
        write_unsigned(out->stream, placement->arena[buffer]);
        break;
    case COLUMN_MEMORY:
        text = out->file->problem.memory_count > 0 ? out->file->memories[placement->memory[buffer]].name : "";
        write_text(out->stream, text, strlen(text));
        break;
    case COLUMN_ID:
    case COLUMN_GAPS:
    case COLUMN_PARENT:
    case COLUMN_UNKNOWN:
        write_text(out->stream, text, length);
        break;
    default:
        write_number(out->stream, text, length);
    }
}

static void add_column(writer *out, column which) {
    if (out->file->columns.name[which] == nullptr) {
        out->added[out->added_count++] = which;
    }
}

static void write_header(const writer *out) {
    const layout *columns = &out->file->columns;
    const char *text = out->file->source.cells;
    for (size_t i = 0; i < out->file->source.column_count; i++, text += strlen(text) + 1) {
        const char *name = columns->at[i] == COLUMN_UNKNOWN ? text : columns->name[columns->at[i]];
        fputs(i > 0 ? "," : "", out->stream);
        write_text(out->stream, name, strlen(name));
    }
    for (size_t i = 0; i < out->added_count; i++) {
        fprintf(out->stream, ",%s", column_name(out->added[i]));
    }
    fputc('\n', out->stream);
}

/// Returns the first cell of the next row.
static const char *write_row(const writer *out, size_t buffer, const char *text) {
    for (size_t i = 0; i < out->file->source.column_count; i++) {
        size_t length = strlen(text);
        if (i > 0) {
            putc_unlocked(',', out->stream);
        }
        write_cell(out, buffer, out->file->columns.at[i], text, length);
        text += length + 1;
    }
    for (size_t i = 0; i < out->added_count; i++) {
        putc_unlocked(',', out->stream);
        write_cell(out, buffer, out->added[i], "", 0);
    }
    putc_unlocked('\n', out->stream);
    return text;
}

void lifetimes_write_plan(const lifetimes *file, const yard_plan *plan, FILE *stream) {
    writer out = {.file = file, .plan = plan, .stream = stream};
    add_column(&out, COLUMN_OFFSET);
    if (file->problem.memory_count > 0) {
        add_column(&out, COLUMN_MEMORY);
    }
    if (file->problem.bins || file->problem.max_arena_size != 0) {
        add_column(&out, COLUMN_ARENA);
    }
    write_header(&out);
    const char *text = file->columns.first_row;
    for (size_t buffer = 0; buffer < file->problem.count && !ferror_unlocked(stream); buffer++) {
        text = write_row(&out, buffer, text);
    }
}
