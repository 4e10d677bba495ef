// SVG output.
#include "plan/svg.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/checked.h"

static void emit(svg *out, const char *text, size_t length) {
    if (out->status == YARD_OK && length > 0) {
        out->status = out->write(out->context, text, length);
        out->written += length;
    }
}

void svg_print(svg *out, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    emit(out, text, MIN((size_t)MAX(length, 0), sizeof text - 1));
}

/// The length of the UTF-8 character at `text` if XML allows it as it is, or else 0.
static size_t plain_length(const unsigned char *text) {
    static const uint32_t least[] = {0, ' ', 0x80, 0x800, 0x10000};
    size_t length = text[0] < 0x80 ? 1 : (size_t)__builtin_clz(~((uint32_t)text[0] << 24));
    if (text[0] >= 0x80 && (length < 2 || length > 4)) {
        return 0;
    }
    uint32_t code = length == 1 ? text[0] : text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool is_character =
        code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) && code != 0xfffe && code != 0xffff;
    return is_character && code >= least[length] && code != '<' && code != '>' && code != '&' ? length : 0;
}

static const char *escape_of(char byte) {
    switch (byte) {
    case '<':
        return "&lt;";
    case '>':
        return "&gt;";
    case '&':
        return "&amp;";
    case '\t':
    case '\n':
    case '\r':
        return " ";
    default:
        return "&#xfffd;";
    }
}

void svg_text(svg *out, const char *text) {
    while (*text != '\0') {
        size_t run = 0;
        for (size_t length = 1; length != 0; run += length) {
            length = plain_length((const unsigned char *)text + run);
        }
        emit(out, text, run);
        text += run;
        if (*text != '\0') {
            const char *escape = escape_of(*text++);
            emit(out, escape, strlen(escape));
        }
    }
}
