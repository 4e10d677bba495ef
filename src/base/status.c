// The per-thread error message, and the text of statuses and sizes.
#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define QUOTED(text) #text
#define VERSION_TEXT(major, minor, patch) QUOTED(major) "." QUOTED(minor) "." QUOTED(patch)

static thread_local char message[MESSAGE_CAPACITY];

const char *yard_version() {
    return VERSION_TEXT(YARD_VERSION_MAJOR, YARD_VERSION_MINOR, YARD_VERSION_PATCH);
}

const char *yard_status_name(yard_status status) {
    static const char *const names[] = {
        [YARD_OK] = "ok",
        [YARD_INVALID_ARGUMENT] = "invalid argument",
        [YARD_OUT_OF_MEMORY] = "out of memory",
        [YARD_OUT_OF_RANGE] = "out of range",
        [YARD_OVERFLOW] = "overflow",
        [YARD_NOT_FOUND] = "not found",
        [YARD_UNSUPPORTED] = "unsupported",
        [YARD_NOT_READY] = "not ready",
        [YARD_CANCELLED] = "cancelled",
        [YARD_INVALID_PLAN] = "invalid plan",
        [YARD_INVALID_IMAGE] = "invalid image",
        [YARD_DEVICE_ERROR] = "device error",
        [YARD_SYSTEM_ERROR] = "system error",
    };
    return (size_t)status < sizeof names / sizeof *names ? names[status] : "unknown status";
}

const char *yard_error_message() {
    return message;
}

#undef yard_fail
yard_status yard_fail(yard_status status, const char *format, ...) {
    // Formatted apart, because an argument may be the current message.
    char text[MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
    return status;
}

yard_size_text yard_size_text_of(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024; unit++) {
        value /= 1024;
    }
    yard_size_text size;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit == 0 ? 0 : 1, value, units[unit]);
    return size;
}
