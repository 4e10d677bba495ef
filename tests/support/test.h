// What every test includes: cmocka, assertions on statuses, and seeded random numbers.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "memyard/status.h"
#include "support/random.h"

/// The exit status that CTest counts as skipped.
constexpr int TEST_SKIPPED = 77;

static inline void check_status(yard_status actual, yard_status expected, const char *words, const char *file,
                                int line) {
    if (actual != expected || (words != nullptr && strstr(yard_error_message(), words) == nullptr)) {
        print_error("expected %s \"%s\", got %s \"%s\"\n", yard_status_name(expected), words ? words : "",
                    yard_status_name(actual), actual == YARD_OK ? "" : yard_error_message());
        _fail(file, line);
    }
}

#define assert_ok(call) check_status((call), YARD_OK, nullptr, __FILE__, __LINE__)

/// Asserts that `call` returns `status` with a message that contains `words`.
#define assert_fails(call, status, words) check_status((call), (status), (words), __FILE__, __LINE__)
