// Prints reports and messages. Names from a file reach the terminal as text, never as control codes.
#include "report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

constexpr int LINE_CAPACITY = 8192;

static bool is_control(const unsigned char *text) {
    bool is_c1_in_utf8 = text[0] == 0xC2 && text[1] >= 0x80 && text[1] < 0xA0;
    return text[0] < ' ' || text[0] == 0x7F || is_c1_in_utf8;
}

static void print_escaped(FILE *stream, const char *text, bool ascii_only) {
    bool escapes_next = false;
    for (const unsigned char *byte = (const unsigned char *)text; *byte != '\0'; byte++) {
        bool escapes = escapes_next || is_control(byte) || (ascii_only && *byte >= 0x80);
        escapes_next = escapes && *byte == 0xC2;
        fprintf(stream, escapes ? "\\x%02x" : "%c", *byte);
    }
}

[[gnu::format(printf, 2, 0)]] static void print_line(FILE *stream, const char *format, va_list arguments) {
    char line[LINE_CAPACITY];
    vsnprintf(line, sizeof line, format, arguments);
    print_escaped(stream, line, false);
    fputc('\n', stream);
}

void report_line(const report *out, const char *label, const char *format, ...) {
    if (out->object != nullptr) {
        return;
    }
    if (label != nullptr) {
        fprintf(out->stream, "  %-12s ", label);
    }
    va_list arguments;
    va_start(arguments, format);
    print_line(out->stream, format, arguments);
    va_end(arguments);
}

void report_field(const report *out, const char *key, json_t *value) {
    if (out->object != nullptr) {
        json_object_set(out->object, key, value);
    }
    json_decref(value);
}

void report_size(const report *out, const char *key, const char *label, uint64_t bytes, const char *remark) {
    report_field(out, key, json_integer((json_int_t)bytes));
    report_line(out, label, "%-10s  %" PRIu64 " bytes%s%s", yard_size_text_of(bytes).text, bytes,
                *remark != '\0' ? ", " : "", remark);
}

json_t *json_text(const char *text) {
    json_t *string = json_string(text);
    char *escaped = nullptr;
    size_t length = 0;
    FILE *stream = string == nullptr ? open_memstream(&escaped, &length) : nullptr;
    if (stream != nullptr) {
        print_escaped(stream, text, true);
        fclose(stream);
        string = json_string(escaped);
        free(escaped);
    }
    return string;
}

void complain(const char *format, ...) {
    fflush(stdout); // Keeps the two streams in order where they share a file.
    fputs("memyard: ", stderr);
    va_list arguments;
    va_start(arguments, format);
    print_line(stderr, format, arguments);
    va_end(arguments);
}

phrase phrase_of(const char *format, ...) {
    phrase words;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words.text, sizeof words.text, format, arguments);
    va_end(arguments);
    return words;
}

phrase phrase_of_seconds(double seconds) {
    return seconds < 1 ? phrase_of("%.1f ms", seconds * 1e3) : phrase_of("%.2f s", seconds);
}

phrase phrase_of_ratio(uint64_t value, uint64_t base, const char *base_name) {
    if (base == 0) {
        return (phrase){""};
    }
    double ratio = (double)value / (double)base;
    return phrase_of("%.*fx %s", ratio < 2 ? 3 : 1, ratio, base_name);
}
