// Strided copies between ordinary arrays, beside nested loops in the target's order, which is NumPy's method.
#include "strided.h"

#include <string.h>

#include "harness.h"
#include "memyard/copy.h"

constexpr size_t HALF = 128 * BENCH_MIB;

/// Its dimensions go from the innermost out, and its strides are in elements.
typedef struct layout {
    const char *name;
    size_t extents[2];
    ptrdiff_t to[2], from[2];
} layout;

typedef struct side {
    yard_queue *queue;
    yard_span to, from;
    const yard_copy_shape *shape;
} side;

static void copy_ours(void *context, size_t) {
    const side *copy = context;
    bench_ok(yard_copy_strided(copy->queue, copy->to, copy->from, copy->shape, nullptr));
    bench_ok(yard_queue_wait(copy->queue));
}

static inline void loop_over(char *to, const char *from, yard_copy_shape shape, size_t width) {
    for (ptrdiff_t y = 0; y < (ptrdiff_t)shape.extents[1]; y++) {
        for (ptrdiff_t x = 0; x < (ptrdiff_t)shape.extents[0]; x++) {
            memcpy(to + x * shape.to_strides[0] + y * shape.to_strides[1],
                   from + x * shape.from_strides[0] + y * shape.from_strides[1], width);
        }
    }
}

static void copy_by_loop(void *context, size_t) {
    const side *copy = context;
    const char *from = (const char *)copy->from.pointer + copy->shape->from_offset;
    if (copy->shape->element_size == 1) {
        loop_over(copy->to.pointer, from, *copy->shape, 1);
    } else {
        loop_over(copy->to.pointer, from, *copy->shape, sizeof(float));
    }
}

static void measure(yard_queue *queue, char *to, char *from, const layout *array, size_t width) {
    bench_row row = {
        .peer = "plain loops", .must = BENCH_PAR, .bytes = array->extents[0] * array->extents[1] * width};
    if (!bench_name(&row, "cpu strided: %s, %zu B elements", array->name, width)) {
        return;
    }
    yard_copy_shape shape = {.element_size = width, .rank = 2, .from_offset = HALF};
    for (size_t i = 0; i < shape.rank; i++) {
        shape.extents[i] = array->extents[i];
        shape.to_strides[i] = array->to[i] * (ptrdiff_t)width;
        shape.from_strides[i] = array->from[i] * (ptrdiff_t)width;
    }
    size_t reach = shape.extents[1] * (size_t)shape.to_strides[1];
    memset(to, 0, reach);
    memset(to + HALF, 0, reach);
    side ours = {queue, yard_span_at(to, reach), yard_span_at(from, 2 * HALF), &shape}, theirs = ours;
    theirs.to = yard_span_at(to + HALF, reach);
    bench_compare(&row, (bench_side){copy_ours, &ours}, (bench_side){copy_by_loop, &theirs});
    bench_verify(&row, ours.to.pointer, theirs.to.pointer, reach);
}

void measure_strided(yard_queue *queue, char *to, char *from) {
    static const layout arrays[] = {
        {"transpose 37 x 53", {37, 53}, {1, 37}, {53, 1}},
        {"transpose 1999 x 2003", {1999, 2003}, {1, 1999}, {2003, 1}},
        {"transpose 2048 x 2048", {2048, 2048}, {1, 2048}, {2048, 1}},
        {"3 planes to pixels", {3, 224 * 224}, {1, 3}, {224 * 224, 1}},
        {"pixels to 3 planes", {224 * 224, 3}, {1, 224 * 224}, {3, 1}},
        {"3 channels of 4", {3, 640 * 480}, {1, 3}, {1, 4}},
        {"scatter to 1 channel of 3", {640, 480}, {3, 640 * 3}, {1, 640}},
        {"mirror", {641, 480}, {1, 641}, {-1, 641}},
        {"broadcast a column", {641, 480}, {1, 641}, {0, 1}},
    };
    for (size_t i = 0; i < BENCH_COUNT(arrays); i++) {
        measure(queue, to, from, &arrays[i], 1);
        measure(queue, to, from, &arrays[i], sizeof(float));
    }
}
