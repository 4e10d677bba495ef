// Timing beside a peer, and rows of results.
#include "harness.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "support/random.h"

constexpr double ROW_SECONDS = 0.15;
/// Long enough that reading the clock does not count.
constexpr double SAMPLE_SECONDS = 200e-6;

constexpr double PAUSE_SECONDS = 1e-3;

constexpr int LEAST_SAMPLES = 7;
constexpr int MOST_SAMPLES = 301;
constexpr int PAGE_SIZE = 4096;

static char **words;
static int word_count;

void bench_start(int argument_count, char **arguments) {
    words = arguments + 1;
    word_count = argument_count - 1;
    setvbuf(stdout, nullptr, _IOLBF, 0);
}

bool bench_name(bench_row *row, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(row->name, sizeof row->name, format, values);
    va_end(values);
    for (int i = 0; i < word_count; i++) {
        if (strstr(row->name, words[i]) != nullptr) {
            return true;
        }
    }
    return word_count == 0;
}

double bench_seconds() {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

typedef struct figure {
    char text[32];
} figure;

static figure show(double value, const char *unit) {
    static const char *const times[] = {"ns", "us", "ms", "s"};
    figure shown;
    if (strcmp(unit, "s") == 0) {
        size_t scale = 0;
        for (value *= 1e9; value >= 1000 && scale + 1 < BENCH_COUNT(times); scale++) {
            value /= 1000;
        }
        snprintf(shown.text, sizeof shown.text, "%.*f %s", value < 10 ? 2 : 1, value, times[scale]);
    } else if (strcmp(unit, "B") == 0) {
        snprintf(shown.text, sizeof shown.text, "%.1f MiB", value / (double)BENCH_MIB);
    } else {
        snprintf(shown.text, sizeof shown.text, "%.4g %s", value, unit);
    }
    return shown;
}

/// The columns are name, ours, peer, ratio and must, and scripts/bench sorts by the fourth.
void bench_report(const bench_row *row, const char *unit, double ours, double peer) {
    char rate[32] = "", ratio[32] = "", must[32] = "";
    if (row->bytes > 0) {
        snprintf(rate, sizeof rate, "%.1f GB/s", (double)row->bytes / ours / 1e9);
    }
    if (row->peer != nullptr) {
        snprintf(ratio, sizeof ratio, "%.3fx", peer / ours);
    }
    if (row->peer != nullptr && row->must > 0) {
        snprintf(must, sizeof must, "must %.3g%s", row->must, peer >= ours * row->must ? "" : " MISSED");
    }
    printf("%-54s | %11s %11s | %11s %-20s | %9s | %s\n", row->name, show(ours, unit).text, rate,
           row->peer == nullptr ? "" : show(peer, unit).text, row->peer == nullptr ? "" : row->peer, ratio,
           must);
}

typedef struct timing {
    bench_side side;
    bool pauses;
    size_t repeats;
    double samples[MOST_SAMPLES];
} timing;

static double time_steps(const timing *timed, size_t *round) {
    if (timed->side.step == nullptr) {
        return SAMPLE_SECONDS;
    }
    double start = bench_seconds();
    for (double end = start + PAUSE_SECONDS; timed->pauses && start < end;) {
        start = bench_seconds();
    }
    for (size_t i = 0; i < timed->repeats; i++) {
        timed->side.step(timed->side.context, (*round)++);
    }
    return (bench_seconds() - start) / (double)timed->repeats;
}

/// The first step pays for what happens once, such as starting threads.
static void warm_up(timing *timed, size_t *round) {
    timed->repeats = 1;
    time_steps(timed, round);
    while (!timed->pauses && time_steps(timed, round) * (double)timed->repeats < SAMPLE_SECONDS) {
        timed->repeats *= 2;
    }
}

static int by_value(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double *samples, size_t count) {
    qsort(samples, count, sizeof *samples, by_value);
    return (samples[count / 2] + samples[(count - 1) / 2]) / 2;
}

static void time_in_turn(const bench_row *row, bench_side ours, bench_side peer, double seconds[2]) {
    timing sides[] = {{ours, row->pauses}, {peer, row->pauses}};
    size_t round = 0, count = 0, least = row->samples > 0 ? row->samples : LEAST_SAMPLES;
    warm_up(&sides[0], &round);
    warm_up(&sides[1], &round);
    for (double end = bench_seconds() + ROW_SECONDS;
         count < MOST_SAMPLES && (count < least || bench_seconds() < end); count++) {
        sides[0].samples[count] = time_steps(&sides[0], &round);
        sides[1].samples[count] = time_steps(&sides[1], &round);
    }
    double operations = row->operations > 0 ? (double)row->operations : 1;
    seconds[0] = median(sides[0].samples, count) / operations;
    seconds[1] = median(sides[1].samples, count) / operations;
}

void bench_compare(const bench_row *row, bench_side ours, bench_side peer) {
    double seconds[2];
    time_in_turn(row, ours, peer, seconds);
    bench_report(row, "s", seconds[0], seconds[1]);
}

double bench_time(const bench_row *row, bench_side side) {
    double seconds[2];
    time_in_turn(row, side, (bench_side){}, seconds);
    return seconds[0];
}

size_t bench_rotate(size_t round, size_t size, size_t capacity) {
    return round % (capacity / size) * size;
}

void bench_scribble(void *bytes, size_t size, uint64_t seed) {
    uint64_t state = random_next(&seed), word = 0;
    size_t at = 0;
    for (; size - at >= sizeof word; at += sizeof word) {
        word = random_next(&state);
        memcpy((char *)bytes + at, &word, sizeof word);
    }
    word = random_next(&state);
    memcpy((char *)bytes + at, &word, size - at);
}

void bench_fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputs("error: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
    exit(EXIT_FAILURE);
}

void bench_verify(const bench_row *row, const void *actual, const void *expected, size_t size) {
    if (memcmp(actual, expected, size) != 0) {
        bench_fail("%s: the bytes are wrong", row->name);
    }
}

void *bench_allocate(size_t size) {
    void *bytes = nullptr;
    if (posix_memalign(&bytes, PAGE_SIZE, size) != 0) {
        bench_fail("cannot allocate %zu bytes", size);
    }
    return memset(bytes, 0, size);
}
