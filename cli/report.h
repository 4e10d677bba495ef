// What a command found. Each fact is stated once, and becomes a line for people or a field of JSON.
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "memyard/status.h"

typedef struct report {
    FILE *stream;
    json_t *object; ///< Null when the report is for people.
} report;

/// A line for people alone, with its text indented under `label`, or at the margin if that is null.
[[gnu::format(printf, 3, 4)]] void report_line(const report *out, const char *label, const char *format, ...);

/// A field for the JSON object alone. Takes over `value`.
void report_field(const report *out, const char *key, json_t *value);

/// Both. `remark` may be "".
void report_size(const report *out, const char *key, const char *label, uint64_t bytes, const char *remark);

/// A JSON string, even if `text` is not UTF-8.
json_t *json_text(const char *text);

/// Prints a line on standard error.
[[gnu::format(printf, 1, 2)]] void complain(const char *format, ...);

typedef struct phrase {
    char text[128];
} phrase;

[[gnu::format(printf, 1, 2)]] phrase phrase_of(const char *format, ...);

/// Such as "12 ms".
phrase phrase_of_seconds(double seconds);

/// Such as "1.25x the arena", or "" if `base` is 0.
phrase phrase_of_ratio(uint64_t value, uint64_t base, const char *base_name);
