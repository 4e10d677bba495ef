// Reads a CSV file into a table, with libcsv.
#include "lifetimes/table.h"

#include <csv.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lifetimes/number.h"

/// The first chunk is where the header is looked for, so it has room for a title and the longest line.
constexpr int CHUNK_SIZE = 2 * TABLE_MAX_LINE_LENGTH;
constexpr int CELL_GROWTH = 1 << 16;
constexpr int NUMBERS_IN_A_DATA_ROW = 3;

yard_status table_fail(const table *source, uint32_t line, const char *format, ...) {
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    yard_fail(YARD_INVALID_ARGUMENT, "%s:%u: %s", source->name, line, cause);
    return YARD_INVALID_ARGUMENT;
}

/// One line, split at one separator, as a candidate for the header.
typedef struct candidate {
    const header_rule *rule;
    const char *start;
    uint32_t line;
    char separator;
    unsigned names;
    int numbers;
} candidate;

static void survey_cell(void *text, size_t length, void *context) {
    candidate *row = context;
    int64_t ignored = 0;
    row->names |= row->rule->bit_of(text);
    row->numbers += parse_integer(text, length, &ignored) == nullptr;
}

static void survey_line(candidate *row, size_t length) {
    struct csv_parser parser;
    csv_init(&parser, CSV_APPEND_NULL);
    csv_set_delim(&parser, (unsigned char)row->separator);
    csv_set_blk_size(&parser, length + 2);
    csv_parse(&parser, row->start, length, survey_cell, nullptr, row);
    csv_fini(&parser, survey_cell, nullptr, row);
    csv_free(&parser);
}

static int name_count(const candidate *row) {
    return __builtin_popcount(row->names);
}

/// `text` ends with a NUL.
static yard_status find_header(const table *source, const char *text, const header_rule *rule,
                               candidate *best) {
    uint32_t first_data_line = 0;
    *best = (candidate){.start = text, .line = 1, .separator = ','};
    for (uint32_t line = 1; line <= TABLE_MAX_TITLE_LINES && name_count(best) < rule->name_count; line++) {
        size_t length = strcspn(text, "\r\n");
        for (const char *separator = ",;\t"; *separator != '\0'; separator++) {
            candidate row = {.rule = rule, .start = text, .line = line, .separator = *separator};
            survey_line(&row, length);
            *best = name_count(&row) > name_count(best) ? row : *best;
            first_data_line =
                first_data_line == 0 && row.numbers >= NUMBERS_IN_A_DATA_ROW ? line : first_data_line;
        }
        text += length;
        if (*text == '\0') {
            break;
        }
        text += strncmp(text, "\r\n", 2) == 0 ? 2 : 1;
    }
    if (first_data_line != 0 && first_data_line < best->line) {
        return table_fail(source, first_data_line,
                          "this looks like data, but the header is below it, on line %u", best->line);
    }
    return YARD_OK;
}

typedef struct reader {
    table *out;
    yard_status status; ///< libcsv's callbacks cannot fail, so the first failure waits here.
    size_t used, cells_capacity, lines_capacity;
    uint32_t line;
    bool after_carriage_return;

    // Of the current row:
    uint32_t first_line;
    size_t start;  ///< In `out->cells`.
    size_t count;  ///< Of its cells.
    size_t filled; ///< Of its cells up to the last that is not empty.
} reader;

/// Returns `items` with room for `wanted` bytes, or as it was after a failure.
static void *grow(reader *input, void *items, size_t *capacity, size_t wanted) {
    if (wanted <= *capacity) {
        return items;
    }
    size_t larger = wanted + wanted / 2;
    void *grown = realloc(items, larger);
    if (grown == nullptr) {
        input->status = out_of_memory();
        return items;
    }
    *capacity = larger;
    return grown;
}

static yard_status line_too_long(const reader *input) {
    return table_fail(input->out, input->first_line,
                      "the row is longer than the limit of %s, or a quote is not closed",
                      yard_size_text_of(TABLE_MAX_LINE_LENGTH).text);
}

static yard_status file_too_large(const table *source) {
    return yard_fail(YARD_INVALID_ARGUMENT, "%s: the file is larger than the limit of %s", source->name,
                     yard_size_text_of(TABLE_MAX_BYTES).text);
}

static void add_cell(void *cell, size_t length, void *context) {
    reader *input = context;
    if (input->status == YARD_OK && input->used - input->start + length > TABLE_MAX_LINE_LENGTH) {
        input->status = line_too_long(input);
    }
    input->out->cells = grow(input, input->out->cells, &input->cells_capacity, input->used + length + 1);
    if (input->status != YARD_OK) {
        return;
    }
    const char *text = cell;
    char *copy = input->out->cells + input->used;
    for (size_t i = 0; i < length; i++) {
        copy[i] = text[i];
        if ((unsigned char)text[i] <= '\r') {
            input->line += text[i] == '\r' || (text[i] == '\n' && (i == 0 || text[i - 1] != '\r'));
        }
    }
    copy[length] = '\0';
    input->used += length + 1;
    input->count++;
    input->filled = length > 0 ? input->count : input->filled;
}

/// Gives the current row as many cells as the header has, and makes it part of the table.
static yard_status keep_row(reader *input) {
    table *out = input->out;
    if (out->row_count == 0) {
        out->column_count = input->filled;
    }
    if (out->column_count > TABLE_MAX_COLUMNS) {
        return table_fail(out, input->first_line, "there are more columns than the limit of %d",
                          TABLE_MAX_COLUMNS);
    }
    if (input->filled > out->column_count) {
        return table_fail(out, input->first_line, "the row has %zu cells, but the header names only %zu",
                          input->filled, out->column_count);
    }
    if (out->row_count > TABLE_MAX_ROWS) {
        return table_fail(out, input->first_line, "there are more rows than the limit of %d", TABLE_MAX_ROWS);
    }
    while (input->count < out->column_count && input->status == YARD_OK) {
        add_cell("", 0, input);
    }
    out->lines = grow(input, out->lines, &input->lines_capacity, (out->row_count + 1) * sizeof *out->lines);
    YARD_TRY(input->status);
    out->lines[out->row_count++] = input->first_line;
    input->start = input->used - (input->count - out->column_count);
    return input->start > TABLE_MAX_BYTES ? file_too_large(out) : YARD_OK;
}

static void end_row(int terminator, void *context) {
    reader *input = context;
    if (input->status == YARD_OK && input->filled > 0) {
        input->status = keep_row(input);
    }
    bool completes_crlf = terminator == '\n' && input->after_carriage_return && input->count == 0;
    input->after_carriage_return = terminator == '\r';
    input->line += !completes_crlf;
    input->first_line = input->line;
    input->used = input->start;
    input->count = input->filled = 0;
}

static yard_status parse_failure(const reader *input, struct csv_parser *parser) {
    if (csv_error(parser) != CSV_EPARSE) {
        return out_of_memory();
    }
    return table_fail(
        input->out, input->first_line,
        "a quote is out of place or not closed: quote the whole cell, and double the quotes in it");
}

static yard_status parse_chunk(reader *input, struct csv_parser *parser, const char *text, size_t length) {
    size_t text_length = strnlen(text, length);
    size_t parsed = csv_parse(parser, text, text_length, add_cell, end_row, input);
    YARD_TRY(input->status);
    if (parsed < text_length) {
        return parse_failure(input, parser);
    }
    if (text_length < length) {
        return table_fail(input->out, input->line, "a NUL byte: save the file as CSV in UTF-8");
    }
    return csv_get_buffer_size(parser) > TABLE_MAX_LINE_LENGTH + CELL_GROWTH ? line_too_long(input) : YARD_OK;
}

static yard_status read_chunk(const table *source, FILE *stream, char *chunk, size_t *length) {
    *length = fread(chunk, 1, CHUNK_SIZE, stream);
    chunk[*length] = '\0';
    return ferror(stream) ? yard_fail(YARD_INVALID_ARGUMENT, "%s: %s", source->name, strerror(errno))
                          : YARD_OK;
}

static yard_status parse_stream(FILE *stream, char *chunk, struct csv_parser *parser, const header_rule *rule,
                                table *out) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    size_t length = 0;
    YARD_TRY(read_chunk(out, stream, chunk, &length));
    size_t mark_length = strlen(byte_order_mark);
    candidate header;
    YARD_TRY(find_header(out, chunk + (strncmp(chunk, byte_order_mark, mark_length) == 0 ? mark_length : 0),
                         rule, &header));
    out->separator = header.separator;
    csv_set_delim(parser, (unsigned char)header.separator);

    reader input = {.out = out, .line = header.line, .first_line = header.line};
    size_t rest = length - (size_t)(header.start - chunk);
    // Without a whole header the rows mean nothing, and their faults would only hide the missing name.
    bool has_rows = name_count(&header) == rule->name_count || strlen(header.start) < rest;
    YARD_TRY(parse_chunk(&input, parser, header.start, has_rows ? rest : strcspn(header.start, "\r\n")));
    for (uint64_t total = length; has_rows && length == CHUNK_SIZE;) {
        YARD_TRY(read_chunk(out, stream, chunk, &length));
        YARD_TRY(parse_chunk(&input, parser, chunk, length));
        total += length;
        if (total > TABLE_MAX_BYTES) {
            return file_too_large(out);
        }
    }
    return csv_fini(parser, add_cell, end_row, &input) == 0 ? input.status : parse_failure(&input, parser);
}

yard_status table_read(FILE *stream, const char *name, header_rule rule, table *out) {
    *out = (table){.name = name};
    struct stat file;
    if (fstat(fileno(stream), &file) == 0 && file.st_size > TABLE_MAX_BYTES) {
        return file_too_large(out);
    }
    char *chunk = malloc(CHUNK_SIZE + 1);
    if (chunk == nullptr) {
        return out_of_memory();
    }
    // Strict, because a stray quote would otherwise swallow the rows after it.
    struct csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
    csv_set_blk_size(&parser, CELL_GROWTH);
    yard_status status = parse_stream(stream, chunk, &parser, &rule, out);
    csv_free(&parser);
    free(chunk);
    return status;
}

void table_destroy(table *source) {
    free(source->cells);
    free(source->lines);
}
