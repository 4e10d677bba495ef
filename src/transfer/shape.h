// The shape of a copy, seen as a stream of bytes that can be cut anywhere.
#pragma once

#include "memyard/copy.h"

typedef enum side {
    TO,
    FROM,
    SIDES
} side;

/// Rows of bytes that are contiguous on both sides, repeated over dimensions from the innermost out.
typedef struct shape {
    size_t size; ///< Of the whole stream.
    size_t row;
    size_t rank;
    size_t extents[YARD_MAX_RANK];
    ptrdiff_t strides[SIDES][YARD_MAX_RANK];
} shape;

static inline void shape_set_contiguous(shape *out, size_t size) {
    out->size = out->row = size;
    out->rank = 0;
}

/// Checks that the array lies within spans of these sizes, and converts it. `offsets` locate its first byte.
yard_status shape_from_user(const yard_copy_shape *given, const size_t sizes[SIDES], shape *out,
                            ptrdiff_t offsets[SIDES]);

/// Orders the stream as the bytes lie on the `lead` side, and merges dimensions. That may move its start.
void shape_arrange(shape *form, side lead, ptrdiff_t offsets[SIDES]);

/// Makes one side the stream itself, with no gaps.
void shape_pack(shape *form, side packed);

/// Rows that are evenly spaced on both sides.
typedef struct rectangle {
    ptrdiff_t offsets[SIDES];
    ptrdiff_t pitches[SIDES];
    size_t width, rows;
} rectangle;

typedef struct shape_walk {
    const shape *form;
    size_t remaining;
    size_t column;
    size_t indices[YARD_MAX_RANK];
    ptrdiff_t offsets[SIDES]; ///< Of the current row.
} shape_walk;

/// Starts a walk over `size` bytes of the stream.
void shape_walk_start(shape_walk *walk, const shape *form, size_t begin, size_t size);
bool shape_walk_next(shape_walk *walk, rectangle *out);

/// A shape, and where on each side its first byte is.
typedef struct box {
    shape form;
    ptrdiff_t offsets[SIDES];
} box;

/// Gives as much of the stream as one shape can describe, so a walk takes at most two for each dimension.
bool shape_walk_next_box(shape_walk *walk, box *out);

/// Narrows the box to one of `count` shares, cut where that suits both sides. False if the share is empty.
bool box_take_share(box *block, size_t index, size_t count);
