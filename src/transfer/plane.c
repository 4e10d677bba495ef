// The two innermost loops of a strided copy on the host.
//
// Each loop is written once, and inlined with constant widths and steps so that the compiler makes the moves
// and shuffles for each.
#include "transfer/plane.h"

#include <stdlib.h>

#include "base/repeat.h"

#define SPECIALISED [[gnu::always_inline]] static inline

// Older x86 processors cannot shuffle bytes, and move one element at a time instead.
#ifdef __x86_64__
#define VECTORISED [[gnu::target("avx2")]] static
#define HAS_VECTORS __builtin_cpu_supports("avx2")
#else
#define VECTORISED static
#define HAS_VECTORS true
#endif

/// Calls `loop(..., width)` with the width as a constant: 1, 2, 4 or 8.
#define WITH_WIDTH(width, loop, ...)                                                                         \
    ((width) == 1   ? loop(__VA_ARGS__, 1)                                                                   \
     : (width) == 2 ? loop(__VA_ARGS__, 2)                                                                   \
     : (width) == 4 ? loop(__VA_ARGS__, 4)                                                                   \
                    : loop(__VA_ARGS__, 8))

/// Calls `loop(..., channels, width)` with both as constants. There are 2, 3 or 4 channels.
#define WITH_CHANNELS(channels, width, loop, ...)                                                            \
    ((channels) == 2   ? WITH_WIDTH(width, loop, __VA_ARGS__, 2)                                             \
     : (channels) == 3 ? WITH_WIDTH(width, loop, __VA_ARGS__, 3)                                             \
                       : WITH_WIDTH(width, loop, __VA_ARGS__, 4))

typedef uint8_t vector [[gnu::vector_size(16)]];

constexpr ptrdiff_t VECTOR_SIZE = sizeof(vector);
constexpr ptrdiff_t MOST_CHANNELS = 4;
constexpr ptrdiff_t WIDEST_TRANSPOSED = 4; ///< Squares of two by two are no faster than single moves.
constexpr ptrdiff_t FEWEST_REPEATED = 256;
constexpr ptrdiff_t NARROWEST_STREAMED = 4 * CACHE_LINE;
constexpr ptrdiff_t SMALLEST_PREFETCHED = 4 * MIB;
constexpr ptrdiff_t PREFETCH_DISTANCE = 2 * CACHE_LINE; ///< Takes a quarter off a transposition of 24 MB.

/// Whether a large source is read across its lines, in more places at once than the processor can follow.
static inline bool wants_prefetch(const plane *area) {
    ptrdiff_t pitch = labs(area->x.from);
    return pitch * area->x.count >= SMALLEST_PREFETCHED && pitch > PREFETCH_DISTANCE && area->y.from > 0 &&
           area->y.from < CACHE_LINE && area->y.count * area->y.from > PREFETCH_DISTANCE;
}

/// Asks for the source of later rows, if `row` is the first in its cache line.
SPECIALISED void prefetch_run(const char *from, const plane *area, ptrdiff_t length, ptrdiff_t row) {
    ptrdiff_t offset = row * area->y.from;
    for (ptrdiff_t i = 0; offset % CACHE_LINE < area->y.from && i < length; i++) {
        __builtin_prefetch(from + i * area->x.from + offset + PREFETCH_DISTANCE);
    }
}

/// Moves an element of `unit` bytes, or with `twice` a wider one by two moves that overlap.
SPECIALISED void move(char *restrict to, const char *restrict from, ptrdiff_t width, bool twice,
                      ptrdiff_t unit) {
    memcpy(to, from, unit);
    if (twice) {
        memcpy(to + width - unit, from + width - unit, unit);
    }
}

/// Four at a time, or each move would wait for the addition that finds the one before.
SPECIALISED void move_each(char *restrict to, const char *restrict from, const plane *area, ptrdiff_t length,
                           bool twice, ptrdiff_t unit) {
    axis x = area->x, y = area->y;
    ptrdiff_t width = area->width;
    bool is_distant = wants_prefetch(area);
    for (ptrdiff_t row = 0; row < y.count; row++) {
        if (is_distant) {
            prefetch_run(from, area, length, row);
        }
        ptrdiff_t target = row * y.to, source = row * y.from, left = length;
        for (; left >= 4; left -= 4, target += 4 * x.to, source += 4 * x.from) {
            for (ptrdiff_t i = 0; i < 4; i++) {
                move(to + target + i * x.to, from + source + i * x.from, width, twice, unit);
            }
        }
        for (; left > 0; left--, target += x.to, source += x.from) {
            move(to + target, from + source, width, twice, unit);
        }
    }
}

static void copy_words(char *restrict to, const char *restrict from, const plane *area, ptrdiff_t length) {
    WITH_WIDTH(area->width, move_each, to, from, area, length, false);
}

static void copy_narrow(char *restrict to, const char *restrict from, const plane *area, ptrdiff_t length) {
    ptrdiff_t width = area->width;
    if (width > 32) {
        move_each(to, from, area, length, true, 32);
    } else if (width > 16) {
        move_each(to, from, area, length, true, 16);
    } else if (width == 16) {
        move_each(to, from, area, length, false, 16);
    } else if (width > 8) {
        move_each(to, from, area, length, true, 8);
    } else if (width > 4) {
        move_each(to, from, area, length, true, 4);
    } else {
        move_each(to, from, area, length, true, 2);
    }
}

static void copy_wide(char *restrict to, const char *restrict from, const plane *area, ptrdiff_t length) {
    move_each(to, from, area, length, false, area->width);
}

static inline void copy_each_with(char *to, const char *from, const plane *area, ptrdiff_t length,
                                  void (*copy)(char *to, const char *from, size_t size)) {
    axis x = area->x, y = area->y;
    for (ptrdiff_t row = 0; row < y.count; row++) {
        for (ptrdiff_t i = 0; i < length; i++) {
            copy(to + row * y.to + i * x.to, from + row * y.from + i * x.from, area->width);
        }
    }
}

static void copy_streamed(char *restrict to, const char *restrict from, const plane *area, ptrdiff_t length) {
    copy_each_with(to, from, area, length, stream_copy);
}

static void copy_demoted(char *restrict to, const char *restrict from, const plane *area, ptrdiff_t length) {
    copy_each_with(to, from, area, length, demote_copy);
}

static void copy_repeated(char *restrict to, const char *restrict from, const plane *area, ptrdiff_t length) {
    for (ptrdiff_t row = 0; row < area->y.count; row++) {
        repeat_pattern(to + row * area->y.to, length * area->width, from + row * area->y.from, area->width);
    }
}

/// Takes every `step`th element of the source.
SPECIALISED void gather(char *restrict to, const char *restrict from, const plane *area, ptrdiff_t length,
                        ptrdiff_t step, ptrdiff_t width) {
    axis y = area->y;
    for (ptrdiff_t row = 0; row < y.count; row++) {
        for (ptrdiff_t i = 0; i < length; i++) {
            memcpy(to + row * y.to + i * width, from + row * y.from + i * step * width, width);
        }
    }
}

VECTORISED void copy_gathered(char *restrict to, const char *restrict from, const plane *area,
                              ptrdiff_t length) {
    ptrdiff_t step = area->x.from / area->width;
    if (step == -1) {
        WITH_WIDTH(area->width, gather, to, from, area, length, -1);
    } else if (step == 0) {
        WITH_WIDTH(area->width, gather, to, from, area, length, 0);
    } else {
        WITH_CHANNELS(step, area->width, gather, to, from, area, length);
    }
}

/// Makes pixels from planes that are `pitch` apart.
SPECIALISED void interleave(char *restrict to, const char *restrict from, ptrdiff_t pixels, ptrdiff_t pitch,
                            ptrdiff_t channels, ptrdiff_t width) {
    for (ptrdiff_t i = 0; i < pixels; i++) {
        for (ptrdiff_t channel = 0; channel < channels; channel++) {
            memcpy(to + (i * channels + channel) * width, from + channel * pitch + i * width, width);
        }
    }
}

VECTORISED void copy_interleaved(char *restrict to, const char *restrict from, const plane *area,
                                 ptrdiff_t length) {
    WITH_CHANNELS(area->y.count, area->width, interleave, to, from, length, area->y.from);
}

/// Where byte `i` comes from when the first or second `half` of two vectors take turns, `width` at a time.
#define ZIP_INDEX(i, half, width)                                                                            \
    ((i) / (width) % 2 * 16 + (half) * 8 + (i) / (width) / 2 * (width) + (i) % (width))
#define ZIP_FOUR(i, ...)                                                                                     \
    ZIP_INDEX(i, __VA_ARGS__), ZIP_INDEX(i + 1, __VA_ARGS__), ZIP_INDEX(i + 2, __VA_ARGS__),                 \
        ZIP_INDEX(i + 3, __VA_ARGS__)
#define ZIP(a, b, ...)                                                                                       \
    __builtin_shufflevector(a, b, ZIP_FOUR(0, __VA_ARGS__), ZIP_FOUR(4, __VA_ARGS__),                        \
                            ZIP_FOUR(8, __VA_ARGS__), ZIP_FOUR(12, __VA_ARGS__))

/// Transposes a square with a vector in each row. Each round of zips rotates the bits of an element's index
/// by one, until its row and its column have changed places.
SPECIALISED void transpose_square(char *restrict to, ptrdiff_t to_pitch, const char *restrict from,
                                  ptrdiff_t from_pitch, ptrdiff_t width) {
    ptrdiff_t side = VECTOR_SIZE / width;
    vector rows[VECTOR_SIZE], zipped[VECTOR_SIZE];
    for (ptrdiff_t i = 0; i < side; i++) {
        memcpy(&rows[i], from + i * from_pitch, VECTOR_SIZE);
    }
#pragma GCC unroll 4
    for (ptrdiff_t rotated = 1; rotated < side; rotated *= 2) {
        for (ptrdiff_t i = 0; i < side / 2; i++) {
            zipped[2 * i] = WITH_WIDTH(width, ZIP, rows[i], rows[i + side / 2], 0);
            zipped[2 * i + 1] = WITH_WIDTH(width, ZIP, rows[i], rows[i + side / 2], 1);
        }
        for (ptrdiff_t i = 0; i < side; i++) {
            rows[i] = zipped[i];
        }
    }
    for (ptrdiff_t i = 0; i < side; i++) {
        memcpy(to + i * to_pitch, &rows[i], VECTOR_SIZE);
    }
}

/// The last square along each axis overlaps the one before.
SPECIALISED void transpose(char *restrict to, const char *restrict from, const plane *area, ptrdiff_t length,
                           ptrdiff_t width) {
    axis x = area->x, y = area->y;
    ptrdiff_t side = VECTOR_SIZE / width;
    bool is_distant = wants_prefetch(area);
    for (ptrdiff_t next_row = 0; next_row < y.count; next_row += side) {
        ptrdiff_t row = MIN(next_row, y.count - side);
        if (is_distant) {
            prefetch_run(from, area, length, next_row);
        }
        for (ptrdiff_t next = 0; next < length; next += side) {
            ptrdiff_t i = MIN(next, length - side);
            transpose_square(to + row * y.to + i * width, y.to, from + i * x.from + row * width, x.from,
                             width);
        }
    }
}

VECTORISED void copy_transposed(char *restrict to, const char *restrict from, const plane *area,
                                ptrdiff_t length) {
    WITH_WIDTH(area->width, transpose, to, from, area, length);
}

static bool is_word(ptrdiff_t width) {
    return width <= 8 && is_power_of_two(width);
}

bool plane_is_transposed(const plane *area) {
    ptrdiff_t width = area->width;
    return width <= WIDEST_TRANSPOSED && is_word(width) && area->x.to == width && area->y.from == width &&
           area->x.from != 0 && MIN(area->x.count, area->y.count) * width >= VECTOR_SIZE && HAS_VECTORS;
}

static bool is_interleaved(const plane *area) {
    ptrdiff_t width = area->width, channels = area->y.count;
    return channels > 1 && channels <= MOST_CHANNELS && area->x.from == width && area->y.to == width &&
           area->x.to == channels * width;
}

static bool is_gathered(const plane *area) {
    ptrdiff_t width = area->width, step = area->x.from / width;
    return area->x.to == width && area->x.from == step * width && step >= -1 && step != 1 &&
           step <= MIN(MOST_CHANNELS, VECTOR_SIZE / width);
}

plane_loop *plane_choose_loop(const plane *area, destination level) {
    ptrdiff_t width = area->width;
    if (level != TO_OWN_CACHE && width >= NARROWEST_STREAMED) {
        return level == TO_MEMORY ? copy_streamed : copy_demoted;
    }
    bool repeats = area->x.to == width && area->x.from == 0 && area->x.count >= FEWEST_REPEATED;
    if (repeats && (width == 1 || !is_word(width))) {
        return copy_repeated;
    }
    if (!is_word(width)) {
        return width <= CACHE_LINE ? copy_narrow : copy_wide;
    }
    if (plane_is_transposed(area)) {
        return copy_transposed;
    }
    if ((area->x.count < SHORT_RUN && area->x.count * width < 2 * VECTOR_SIZE) || !HAS_VECTORS) {
        return copy_words;
    }
    if (is_interleaved(area)) {
        return copy_interleaved;
    }
    return is_gathered(area) ? copy_gathered : copy_words;
}
