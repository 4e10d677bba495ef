// Numbers as people write them. A parser returns null, or what is wrong, such as "is too large".
#pragma once

#include <stddef.h>
#include <stdint.h>

/// Reads the first `length` characters of a string. 1600, 1600.0, 1600,0 and 1.6e3 are equal.
const char *parse_integer(const char *text, size_t length, int64_t *out);

/// Reads a count of bytes with an optional unit. K and KiB are 1024, and kB is 1000.
const char *parse_size(const char *text, uint64_t *out);

/// Reads a time above zero.
const char *parse_seconds(const char *text, double *out);
