// Checking, simplifying, walking and cutting the shape of a copy.
#include "transfer/shape.h"

#include <stdlib.h>

#include "base/checked.h"
#include "base/os.h"

/// Shares are cut no finer than this on either side, so that threads seldom fetch the same cache line.
constexpr size_t GRAIN_SIZE = 2 * CACHE_LINE;
constexpr size_t ROW_GRAIN_SIZE = 4 * KIB; ///< Rows in pieces of 360 B took 1.6 times as long.

static yard_status check_bounds(const yard_copy_shape *given, const ptrdiff_t *strides, size_t offset,
                                size_t size, const char *name) {
    ptrdiff_t lowest, end;
    bool fits = !ckd_add(&lowest, offset, 0) && !ckd_add(&end, offset, given->element_size);
    for (size_t i = 0; fits && i < given->rank; i++) {
        ptrdiff_t reach;
        ptrdiff_t *edge = strides[i] < 0 ? &lowest : &end;
        fits = !ckd_mul(&reach, strides[i], given->extents[i] - 1) && !ckd_add(edge, *edge, reach);
    }
    if (!fits) {
        return yard_fail(YARD_OVERFLOW, "the %s's strides overflow", name);
    }
    if (lowest < 0 || (size_t)end > size) {
        return yard_fail(YARD_OUT_OF_RANGE, "the array covers bytes %td to %td of the %s, which has %zu",
                         lowest, end, name, size);
    }
    return YARD_OK;
}

yard_status shape_from_user(const yard_copy_shape *given, const size_t sizes[SIDES], shape *out,
                            ptrdiff_t offsets[SIDES]) {
    if (given->rank > YARD_MAX_RANK || given->element_size == 0) {
        return yard_fail(YARD_INVALID_ARGUMENT,
                         "the rank (%zu) must be at most %d, and the element size (%zu) must not be 0",
                         given->rank, YARD_MAX_RANK, given->element_size);
    }
    offsets[TO] = offsets[FROM] = 0;
    for (size_t i = 0; i < given->rank; i++) {
        if (given->extents[i] == 0) {
            shape_set_contiguous(out, 0);
            return YARD_OK;
        }
    }
    YARD_TRY(check_bounds(given, given->to_strides, given->to_offset, sizes[TO], "target"));
    YARD_TRY(check_bounds(given, given->from_strides, given->from_offset, sizes[FROM], "source"));
    offsets[TO] = (ptrdiff_t)given->to_offset;
    offsets[FROM] = (ptrdiff_t)given->from_offset;
    shape_set_contiguous(out, given->element_size);
    for (size_t i = 0; i < given->rank; i++) {
        if (given->extents[i] == 1) {
            continue;
        }
        if (ckd_mul(&out->size, out->size, given->extents[i]) || out->size > sizes[TO] ||
            (size_t)labs(given->to_strides[i]) < given->element_size) {
            return yard_fail(YARD_INVALID_ARGUMENT, "the target's strides make its elements overlap");
        }
        out->extents[out->rank] = given->extents[i];
        out->strides[TO][out->rank] = given->to_strides[i];
        out->strides[FROM][out->rank++] = given->from_strides[i];
    }
    return YARD_OK;
}

static void move_dimension(shape *form, size_t to, const shape *source, size_t from) {
    form->extents[to] = source->extents[from];
    form->strides[TO][to] = source->strides[TO][from];
    form->strides[FROM][to] = source->strides[FROM][from];
}

/// Whether dimension `outer` goes on where `inner` ends, on both sides.
static bool continues(const shape *form, size_t inner, size_t outer) {
    for (side end = TO; end < SIDES; end++) {
        ptrdiff_t length;
        if (ckd_mul(&length, form->strides[end][inner], form->extents[inner]) ||
            length != form->strides[end][outer]) {
            return false;
        }
    }
    return true;
}

static void merge(shape *form) {
    size_t kept = 0;
    for (size_t i = 0; i < form->rank; i++) {
        ptrdiff_t row = (ptrdiff_t)form->row;
        if (form->extents[i] == 1) {
            continue;
        }
        if (kept == 0 && form->strides[TO][i] == row && form->strides[FROM][i] == row) {
            form->row *= form->extents[i];
        } else if (kept > 0 && continues(form, kept - 1, i)) {
            form->extents[kept - 1] *= form->extents[i];
        } else {
            move_dimension(form, kept++, form, i);
        }
    }
    form->rank = kept;
}

/// A dimension that repeats the source goes outermost, where it cannot break up the others.
static size_t sort_key(ptrdiff_t stride) {
    return (size_t)stride - 1;
}

void shape_arrange(shape *form, side lead, ptrdiff_t offsets[SIDES]) {
    shape given = *form;
    for (size_t i = 0; i < given.rank; i++) {
        bool backwards = given.strides[lead][i] < 0;
        for (side end = TO; backwards && end < SIDES; end++) {
            offsets[end] += given.strides[end][i] * (ptrdiff_t)(given.extents[i] - 1);
            given.strides[end][i] = -given.strides[end][i];
        }
        size_t place = i;
        for (; place > 0 && sort_key(form->strides[lead][place - 1]) > sort_key(given.strides[lead][i]);
             place--) {
            move_dimension(form, place, form, place - 1);
        }
        move_dimension(form, place, &given, i);
    }
    merge(form);
}

void shape_pack(shape *form, side packed) {
    size_t stride = form->row;
    for (size_t i = 0; i < form->rank; i++) {
        form->strides[packed][i] = (ptrdiff_t)stride;
        stride *= form->extents[i];
    }
    merge(form);
}

static void step(shape_walk *walk, size_t dimension, ptrdiff_t count) {
    walk->indices[dimension] += (size_t)count;
    walk->offsets[TO] += count * walk->form->strides[TO][dimension];
    walk->offsets[FROM] += count * walk->form->strides[FROM][dimension];
}

void shape_walk_start(shape_walk *walk, const shape *form, size_t begin, size_t size) {
    *walk = (shape_walk){.form = form, .remaining = size, .column = begin % form->row};
    size_t rows = begin / form->row;
    for (size_t i = 0; i < form->rank; i++) {
        step(walk, i, (ptrdiff_t)(rows % form->extents[i]));
        rows /= form->extents[i];
    }
}

static void advance(shape_walk *walk, size_t dimension, size_t count) {
    const shape *form = walk->form;
    size_t i = dimension;
    for (; i < form->rank && walk->indices[i] + count == form->extents[i]; i++, count = 1) {
        step(walk, i, -(ptrdiff_t)walk->indices[i]);
    }
    if (i < form->rank) {
        step(walk, i, (ptrdiff_t)count);
    }
}

static bool next_box(shape_walk *walk, size_t most_rank, box *out) {
    if (walk->remaining == 0) {
        return false;
    }
    const shape *form = walk->form;
    shape *taken = &out->form;
    shape_set_contiguous(taken, MIN(form->row - walk->column, walk->remaining));
    size_t count = 1;
    for (bool whole = taken->row == form->row; whole && taken->rank < MIN(form->rank, most_rank);) {
        size_t i = taken->rank++;
        count = MIN(form->extents[i] - walk->indices[i], walk->remaining / taken->size);
        whole = count == form->extents[i];
        move_dimension(taken, i, form, i);
        taken->extents[i] = count;
        taken->size *= count;
    }
    for (side end = TO; end < SIDES; end++) {
        out->offsets[end] = walk->offsets[end] + (ptrdiff_t)walk->column;
    }
    walk->remaining -= taken->size;
    walk->column = 0;
    advance(walk, MAX(taken->rank, 1) - 1, count);
    return true;
}

bool shape_walk_next_box(shape_walk *walk, box *out) {
    return next_box(walk, YARD_MAX_RANK, out);
}

bool shape_walk_next(shape_walk *walk, rectangle *out) {
    box rows;
    if (!next_box(walk, 1, &rows)) {
        return false;
    }
    *out = (rectangle){.width = rows.form.row, .rows = rows.form.rank > 0 ? rows.form.extents[0] : 1};
    for (side end = TO; end < SIDES; end++) {
        out->offsets[end] = rows.offsets[end];
        out->pitches[end] = walk->form->rank > 0 ? walk->form->strides[end][0] : 0;
    }
    return true;
}

/// A dimension, or the row, as a way to cut a box into shares.
typedef struct cut {
    size_t *extent;
    ptrdiff_t strides[SIDES];
    size_t grain; ///< The fewest indices that a share may have.
    size_t grains;
} cut;

/// A source that inner dimensions repeat is so much less to fetch, and may be cut so much finer.
static cut cut_along(size_t *extent, ptrdiff_t to, ptrdiff_t from, size_t repeats) {
    size_t grain = divide_up(GRAIN_SIZE, labs(to));
    if (from != 0) {
        grain = MAX(grain, divide_up(divide_up(GRAIN_SIZE, repeats), labs(from)));
    }
    return (cut){extent, {to, from}, grain, MAX(*extent / grain, 1)};
}

/// The outermost dimension that has work for most of the shares, or else the one that has work for the most.
static cut choose_cut(shape *form, size_t shares) {
    cut best = {&form->row, {1, 1}, ROW_GRAIN_SIZE, MAX(form->row / ROW_GRAIN_SIZE, 1)};
    for (size_t i = 0, repeats = 1; i < form->rank; i++) {
        cut next = cut_along(&form->extents[i], form->strides[TO][i], form->strides[FROM][i], repeats);
        best = next.grains >= MIN(best.grains, shares / 2) ? next : best;
        repeats *= next.strides[FROM] == 0 ? form->extents[i] : 1;
    }
    return best;
}

static size_t share_start(const cut *along, size_t index, size_t count) {
    return index == count ? *along->extent : (uint64_t)along->grains * index / count * along->grain;
}

bool box_take_share(box *block, size_t index, size_t count) {
    cut along = choose_cut(&block->form, count);
    size_t first = share_start(&along, index, count), length = share_start(&along, index + 1, count) - first;
    block->form.size = block->form.size / *along.extent * length;
    *along.extent = length;
    for (side end = TO; end < SIDES; end++) {
        block->offsets[end] += (ptrdiff_t)first * along.strides[end];
    }
    return length > 0;
}
