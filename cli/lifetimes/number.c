// Numbers as people write them.
#include "lifetimes/number.h"

#include <math.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

constexpr int EXPONENT_LIMIT = 100000000; ///< Far past what fits in 64 bits, and short of overflowing an int.

static const char not_a_number[] = "is not a number";
static const char too_large[] = "is too large: the limit is 2^63 - 1";

typedef struct scanner {
    const char *next, *end;
} scanner;

/// The value is digits * 10^exponent. Trailing zeros go to the exponent, so a negative one means a fraction.
typedef struct decimal {
    int64_t digits;
    int exponent;
    int zeros; ///< Seen since the last other digit, and not yet in `digits`.
    bool overflowed;
} decimal;

static bool take(scanner *input, char wanted) {
    bool found = input->next < input->end && *input->next == wanted;
    input->next += found;
    return found;
}

static bool at_digit(const scanner *input) {
    return input->next < input->end && *input->next >= '0' && *input->next <= '9';
}

static int take_sign(scanner *input) {
    return !take(input, '+') && take(input, '-') ? -1 : 1;
}

static void append_digit(decimal *number, int digit) {
    number->overflowed |= ckd_mul(&number->digits, number->digits, 10);
    number->overflowed |= ckd_add(&number->digits, number->digits, digit);
}

/// Returns how many digits there were.
static int take_digits(scanner *input, decimal *number) {
    int count = 0;
    for (; at_digit(input); input->next++, count++) {
        if (*input->next == '0') {
            number->zeros++;
            continue;
        }
        for (; number->zeros > 0; number->zeros--) {
            append_digit(number, 0);
        }
        append_digit(number, *input->next - '0');
    }
    return count;
}

static bool take_exponent(scanner *input, decimal *number) {
    if (!take(input, 'e') && !take(input, 'E')) {
        return true;
    }
    int sign = take_sign(input), exponent = 0;
    bool any = at_digit(input);
    for (; at_digit(input); input->next++) {
        exponent = exponent < EXPONENT_LIMIT ? exponent * 10 + (*input->next - '0') : exponent;
    }
    number->exponent += sign * exponent;
    return any;
}

static const char *parse_decimal(scanner input, int64_t *out) {
    decimal number = {};
    int sign = take_sign(&input);
    int whole_digits = take_digits(&input, &number);
    int fraction_digits = take(&input, '.') || take(&input, ',') ? take_digits(&input, &number) : 0;
    if (whole_digits + fraction_digits == 0 || !take_exponent(&input, &number) || input.next != input.end) {
        return not_a_number;
    }
    number.exponent += number.zeros - fraction_digits;
    if (number.exponent < 0 && (number.digits != 0 || number.overflowed)) {
        return "is not a whole number";
    }
    for (; number.exponent > 0 && number.digits != 0 && !number.overflowed; number.exponent--) {
        append_digit(&number, 0);
    }
    *out = sign * (number.overflowed ? 0 : number.digits);
    return number.overflowed ? too_large : nullptr;
}

const char *parse_integer(const char *text, size_t length, int64_t *out) {
    // Nearly every number is a short run of digits, and 18 of those cannot overflow.
    scanner input = {text, text + length};
    if (length > 0 && length <= 18) {
        int64_t value = 0;
        for (scanner plain = input; at_digit(&plain);) {
            value = value * 10 + (*plain.next++ - '0');
            if (plain.next == plain.end) {
                *out = value;
                return nullptr;
            }
        }
    }
    return parse_decimal(input, out);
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
