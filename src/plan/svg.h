// Writes SVG text through the caller's function. After a failure it writes nothing more.
#pragma once

#include "memyard/plan.h"

typedef struct svg {
    yard_text_writer write;
    void *context;
    yard_status status;
    size_t written;
} svg;

/// Markup. Its numbers must be integers, since a locale may put a comma in a fraction.
[[gnu::format(printf, 2, 3)]] void svg_print(svg *out, const char *format, ...);

/// A user's text, whatever its bytes, as character data.
void svg_text(svg *out, const char *text);
