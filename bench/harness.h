// What the benchmarks share: timing beside a peer, and rows of results.
//
// Every figure is a cost, so the ratio is the peer's over ours and higher is better. A program's arguments
// are words, and it measures the rows whose names contain one of them.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "memyard/status.h"

constexpr size_t BENCH_KIB = (size_t)1 << 10;
constexpr size_t BENCH_MIB = (size_t)1 << 20;
#define BENCH_COUNT(array) (sizeof(array) / sizeof *(array))

/// The bar for "never over 1.1 times the peer's time".
constexpr double BENCH_PAR = 1 / 1.1;

constexpr int BENCH_SKIPPED = 77; ///< The exit status of a program that has nothing to run on.

void bench_start(int argument_count, char **arguments);

typedef struct bench_row {
    char name[96];
    const char *peer;  ///< Null if there is none.
    double must;       ///< The least ratio, or 0.
    size_t operations; ///< In one step. The figure is the time of one, and 0 means 1.
    size_t bytes;      ///< In one operation. If it is not 0, the row shows our rate too.
    size_t samples;    ///< The least number. The default suits steps of up to 50 ms.
    bool pauses;       ///< Before each step, for long enough that idle threads go to sleep.
} bench_row;

/// Names the row, and says whether it is wanted.
[[gnu::format(printf, 2, 3)]] bool bench_name(bench_row *row, const char *format, ...);

/// One side of a comparison. `round` differs at each call of either side, so that buffers can rotate.
typedef struct bench_side {
    void (*step)(void *context, size_t round);
    void *context;
} bench_side;

/// Times the sides in turn, and prints their medians. `peer.step` may be null.
void bench_compare(const bench_row *row, bench_side ours, bench_side peer);

/// The median time of one operation, for a side that cannot share a process with the other.
double bench_time(const bench_row *row, bench_side side);

/// Prints figures that the caller measured. `unit` is "s" or "B", which are scaled, or any other word.
void bench_report(const bench_row *row, const char *unit, double ours, double peer);

double bench_seconds();

/// Where the window of `size` bytes for `round` starts, within `capacity` bytes.
size_t bench_rotate(size_t round, size_t size, size_t capacity);

/// Writes bytes that depend on `seed` and never repeat.
void bench_scribble(void *bytes, size_t size, uint64_t seed);

// These end the program if they fail.

[[gnu::format(printf, 1, 2), noreturn]] void bench_fail(const char *format, ...);
void bench_verify(const bench_row *row, const void *actual, const void *expected, size_t size);

/// Zeroed, aligned to a page, and touched.
void *bench_allocate(size_t size);

static inline void bench_ok(yard_status status) {
    if (status != YARD_OK) {
        bench_fail("%s", yard_error_message());
    }
}
