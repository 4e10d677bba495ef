// The two innermost loops of a strided copy on the host.
#pragma once

#include <stddef.h>

#include "base/stream.h"

/// A shorter run does not repay starting a loop, and may not fill a vector.
constexpr ptrdiff_t SHORT_RUN = 16;

/// `count` elements that lie `to` bytes apart in the target, and `from` bytes apart in the source.
typedef struct axis {
    ptrdiff_t count, to, from;
} axis;

typedef struct plane {
    ptrdiff_t width; ///< Of an element.
    axis x, y;       ///< The inner loop runs along x.
} plane;

/// Copies the plane as far as `length` along x: all of it, or at least SHORT_RUN.
typedef void plane_loop(char *restrict to, const char *restrict from, const plane *area, ptrdiff_t length);

/// Whether the plane is a transposition that is done with vectors, however short x is.
bool plane_is_transposed(const plane *area);

/// `level` is a wish. TO_MEMORY needs stream_finish() afterwards.
plane_loop *plane_choose_loop(const plane *area, destination level);
