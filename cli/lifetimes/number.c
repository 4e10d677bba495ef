// Numbers as people write them.
#include "lifetimes/number.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char not_a_number[] = "is not a number";
static const char too_large[] = "is too large: the limit is 2^63 - 1";

/// Reads a number that has a fraction or an exponent, as far as floating point is exact.
static const char *parse_real(const char *text, size_t length, int64_t *out) {
    char copy[128] = {};
    if (length == 0 || length >= sizeof copy || strspn(text, "0123456789+-.,eE") < length) {
        return not_a_number;
    }
    char *comma = strchr(memcpy(copy, text, length), ',');
    if (comma != nullptr) {
        *comma = '.';
    }
    char *rest = nullptr;
    errno = 0;
    long double value = strtold(copy, &rest);
    if (*rest != '\0') {
        return not_a_number;
    }
    if (fabsl(value) >= 0x1p63L || fabsl(value) >= 2 / LDBL_EPSILON) {
        return too_large;
    }
    *out = (int64_t)value;
    return errno == 0 && (long double)*out == value ? nullptr : "is not a whole number";
}

const char *parse_integer(const char *text, size_t length, int64_t *out) {
    char *rest = nullptr;
    errno = 0;
    *out = strtoll(text, &rest, 10);
    if (rest != text && (*rest == '.' || *rest == ',')) {
        rest += 1 + strspn(rest + 1, "0");
    }
    if (rest == text || rest != text + length) {
        return parse_real(text, length, out);
    }
    return errno != 0 || *out == INT64_MIN ? too_large : nullptr;
}

/// The bytes in a unit such as "MiB", or 0 if it is none.
static uint64_t bytes_in_unit(const char *unit) {
    static const char prefixes[] = "KMGTPE";
    uint64_t binary = 1, metric = 1;
    for (const char *prefix = prefixes; *prefix != '\0'; prefix++) {
        binary *= 1024;
        metric *= 1000;
        if (strncasecmp(unit, prefix, 1) != 0) {
            continue;
        }
        const char *rest = unit + 1;
        if (*rest == '\0' || strcasecmp(rest, "i") == 0 || strcasecmp(rest, "iB") == 0) {
            return binary;
        }
        return strcasecmp(rest, "B") == 0 ? metric : 0;
    }
    return *unit == '\0' || strcasecmp(unit, "B") == 0;
}

const char *parse_size(const char *text, uint64_t *out) {
    char *end = nullptr;
    long double amount = strtold(text, &end);
    uint64_t unit = bytes_in_unit(end + strspn(end, " "));
    if (end == text || unit == 0 || isnan(amount) || strpbrk(text, "xX") != nullptr) {
        return "is not a size, such as 4096, 64K or 1.5GiB";
    }
    if (amount < 0) {
        return "is negative";
    }
    if (unit == 1) {
        int64_t bytes = 0;
        const char *complaint = parse_integer(text, (size_t)(end - text), &bytes);
        *out = (uint64_t)bytes;
        return complaint;
    }
    long double rounded = amount * (long double)unit + 0.5L;
    if (rounded >= 0x1p63L) {
        return too_large;
    }
    *out = (uint64_t)rounded;
    return nullptr;
}

const char *parse_seconds(const char *text, double *out) {
    char *end = nullptr;
    *out = strtod(text, &end);
    bool is_number = end != text && (*end == '\0' || strcmp(end, "s") == 0);
    return is_number && isfinite(*out) && *out > 0 ? nullptr : "is not a number of seconds above 0";
}
