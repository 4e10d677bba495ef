// Copying a box on the calling thread: the order of the loops, which decides how well the caches serve them.
#include "transfer/box.h"

#include <stdlib.h>

#include "base/checked.h"
#include "base/os.h"
#include "transfer/plane.h"

constexpr size_t CACHED_BOX = 128 * KIB; ///< Up to this, the order of the outer loops hardly matters.
constexpr size_t STRIP_SIZE = 8 * KIB;
constexpr size_t SHORTEST_STRIP = 64; ///< In elements. From 32 to 128 transposed equally fast, and 16 slower.
constexpr ptrdiff_t SMALL_PLANE = 64; ///< In elements.
constexpr ptrdiff_t LONGEST_UNCUT = 256;
constexpr size_t LEAST_RANK = 3; ///< A plane and its layers.

/// Nested loops, from the innermost out: a strip of the plane, its layers, the strips, and the outer axes.
typedef struct nest {
    plane area;
    plane_loop *loop;
    axis layers;
    ptrdiff_t strip; ///< The length of one, along x.
    const axis *outer;
} nest;

static void swap(axis *one, axis *other) {
    axis kept = *one;
    *one = *other;
    *other = kept;
}

static void promote(axis *axes, size_t from, size_t to) {
    for (; from > to; from--) {
        swap(&axes[from], &axes[from - 1]);
    }
}

/// The axis along which the source is closest together.
static size_t closest_in_source(const axis *axes, size_t rank) {
    size_t closest = 0;
    for (size_t i = 1; i < rank; i++) {
        closest = axes[i].from != 0 && labs(axes[i].from) < labs(axes[closest].from) ? i : closest;
    }
    return closest;
}

static size_t longest_outer(const axis *axes, size_t rank) {
    size_t longest = 2;
    for (size_t i = 3; i < rank; i++) {
        longest = axes[i].count > axes[longest].count ? i : longest;
    }
    return longest;
}

static bool is_short(axis along, ptrdiff_t width) {
    return along.count < SHORT_RUN / 2 && along.count * width < CACHE_LINE;
}

/// Whether starting the loop would take longer than the plane does, and the `next` axis makes a better y.
static bool wants_layers(const plane *area, axis next) {
    axis x = area->x, y = area->y;
    if (y.count >= SHORT_RUN || next.count <= y.count ||
        (plane_is_transposed(area) && x.count * y.count >= SMALL_PLANE)) {
        return false;
    }
    // Each layer is a pass over the same lines. They stay cached if `next` is cut into strips, or is short.
    return (is_short(x, area->width) && next.count > x.count) ||
           (x.count * y.count < SMALL_PLANE && next.count <= LONGEST_UNCUT);
}

/// Where one run along x shares cache lines with the next, strips keep those lines in the cache meanwhile.
static ptrdiff_t strip_length(const plane *area) {
    axis x = area->x, y = area->y;
    bool shares_lines =
        area->width < CACHE_LINE && y.count > 1 && (labs(y.to) < labs(x.to) || labs(y.from) < labs(x.from));
    if (!shares_lines) {
        return x.count;
    }
    return (ptrdiff_t)align_up(divide_up(STRIP_SIZE, MAX(labs(x.to), labs(x.from))), SHORTEST_STRIP);
}

/// `axes` are in the target's order, but for the second.
static nest nest_around(const axis *axes, ptrdiff_t width, destination level) {
    nest loops = {.area = {width, axes[0], axes[1]}, .layers = {.count = 1}, .outer = axes + 2};
    plane *area = &loops.area;
    if (wants_layers(area, *loops.outer)) {
        loops.layers = area->y;
        area->y = *loops.outer++;
    }
    if (is_short(area->x, width) && area->y.count > area->x.count && !plane_is_transposed(area)) {
        swap(&area->x, &area->y);
    }
    loops.loop = plane_choose_loop(area, level);
    loops.strip = strip_length(area);
    return loops;
}

/// A short remainder joins the last strip.
static inline void copy_strips(char *to, const char *from, const nest *loops) {
    axis x = loops->area.x, layers = loops->layers;
    for (ptrdiff_t done = 0, length; done < x.count; done += length) {
        length = x.count - done < loops->strip + SHORT_RUN ? x.count - done : loops->strip;
        for (ptrdiff_t i = 0; i < layers.count; i++) {
            loops->loop(to + (done * x.to + i * layers.to), from + (done * x.from + i * layers.from),
                        &loops->area, length);
        }
    }
}

/// Counts through the outer axes, up to `end`, as an odometer does.
static void copy_nest(char *to, const char *from, const nest *loops, const axis *end) {
    ptrdiff_t indices[YARD_MAX_RANK] = {};
    for (;;) {
        copy_strips(to, from, loops);
        const axis *along = loops->outer;
        for (ptrdiff_t *index = indices; along < end && ++*index == along->count; along++, index++) {
            *index = 0;
            to -= (along->count - 1) * along->to;
            from -= (along->count - 1) * along->from;
        }
        if (along == end) {
            return;
        }
        to += along->to;
        from += along->from;
    }
}

void box_copy(char *to, const char *from, box block, destination level) {
    const shape *form = &block.form;
    shape_arrange(&block.form, TO, block.offsets);
    axis axes[YARD_MAX_RANK];
    size_t rank = MAX(form->rank, LEAST_RANK);
    for (size_t i = 0; i < rank; i++) {
        axes[i] = i < form->rank
                      ? (axis){(ptrdiff_t)form->extents[i], form->strides[TO][i], form->strides[FROM][i]}
                      : (axis){.count = 1};
    }
    ptrdiff_t width = (ptrdiff_t)form->row;
    if (width < CACHE_LINE) {
        promote(axes, closest_in_source(axes, rank), 1);
    }
    if (form->size <= CACHED_BOX && axes[0].count * axes[1].count < SMALL_PLANE) {
        promote(axes, longest_outer(axes, rank), 2);
    }
    axis y = axes[1];
    if (y.from == -width) { // Backwards on both sides, it suits the vector loops.
        block.offsets[TO] += (y.count - 1) * y.to;
        block.offsets[FROM] += (y.count - 1) * y.from;
        axes[1] = (axis){y.count, -y.to, -y.from};
    }
    nest loops = nest_around(axes, width, level);
    copy_nest(to + block.offsets[TO], from + block.offsets[FROM], &loops, axes + rank);
}
