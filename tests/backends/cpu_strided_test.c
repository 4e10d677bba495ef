// Strided copies on the host, in shapes that reach each of its loops, against a plain loop.
#include <stdlib.h>

#include "memyard/memyard.h"
#include "support/test.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static const size_t WIDTHS[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 40, 64, 100};

/// An array whose strides are in elements.
typedef struct view {
    size_t rank;
    size_t extents[YARD_MAX_RANK];
    ptrdiff_t to[YARD_MAX_RANK], from[YARD_MAX_RANK];
} view;

static yard_runtime *runtime;
static yard_queue *queue;
static uint64_t seed;

/// Returns exactly the bytes that the array covers, so that a sanitizer sees any access beyond them.
static yard_span lay_out(const yard_copy_shape *shape, const ptrdiff_t *steps, ptrdiff_t *strides,
                         size_t *offset) {
    size_t size = shape->element_size;
    for (size_t i = 0; i < shape->rank; i++) {
        strides[i] = steps[i] * (ptrdiff_t)shape->element_size;
        size_t reach = labs(strides[i]) * (shape->extents[i] - 1);
        *offset += strides[i] < 0 ? reach : 0;
        size += reach;
    }
    unsigned char *bytes = malloc(size);
    for (size_t i = 0; i < size; i++) {
        bytes[i] = (unsigned char)random_next(&seed);
    }
    return yard_span_at(bytes, size);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the rank.
static void copy_by_loop(char *to, const char *from, const yard_copy_shape *shape, size_t axis) {
    if (axis == shape->rank) {
        memcpy(to, from, shape->element_size);
        return;
    }
    for (ptrdiff_t i = 0; i < (ptrdiff_t)shape->extents[axis]; i++) {
        copy_by_loop(to + i * shape->to_strides[axis], from + i * shape->from_strides[axis], shape, axis + 1);
    }
}

static void check_width(view array, size_t width) {
    yard_copy_shape shape = {.element_size = width, .rank = array.rank};
    memcpy(shape.extents, array.extents, sizeof shape.extents);
    yard_span to = lay_out(&shape, array.to, shape.to_strides, &shape.to_offset);
    yard_span from = lay_out(&shape, array.from, shape.from_strides, &shape.from_offset);
    char *expected = malloc(to.size);
    memcpy(expected, to.pointer, to.size);
    copy_by_loop(expected + shape.to_offset, (char *)from.pointer + shape.from_offset, &shape, 0);
    assert_ok(yard_copy_strided(queue, to, from, &shape, nullptr));
    assert_ok(yard_queue_wait(queue));
    assert_int_equal(memcmp(to.pointer, expected, to.size), 0);
    free(expected);
    free(from.pointer);
    free(to.pointer);
}

static void check(view array) {
    for (size_t i = 0; i < COUNT_OF(WIDTHS); i++) {
        check_width(array, WIDTHS[i]);
    }
}

static void transpositions_and_rotations_of_any_size(void **) {
    const ptrdiff_t lengths[] = {2, 3, 4, 5, 8, 15, 16, 17, 64, 79, 80, 131};
    for (size_t i = 0; i < COUNT_OF(lengths) * COUNT_OF(lengths); i++) {
        ptrdiff_t rows = lengths[i / COUNT_OF(lengths)], columns = lengths[i % COUNT_OF(lengths)];
        check((view){2, {rows, columns}, {1, rows}, {columns, 1}});
        check((view){2, {rows, columns}, {1, rows + 1}, {columns + 128, -1}});
    }
}

static void gathers_scatters_reversals_and_broadcasts_of_any_length(void **) {
    for (ptrdiff_t step = -2; step <= 5; step++) {
        for (ptrdiff_t length = 1; length < 300; length += 1 + length / 8) {
            check((view){2, {length, 3}, {1, length + 1}, {step, 5 * length}});
            check((view){1, {length}, {step == 0 ? 1 : step}, {1}});
        }
    }
}

static void channels_come_together_and_apart(void **) {
    constexpr ptrdiff_t PIXELS = 4201;
    for (ptrdiff_t channels = 2; channels <= 5; channels++) {
        check((view){2, {channels, PIXELS}, {1, channels}, {PIXELS, 1}});
        check((view){2, {channels, PIXELS}, {1, channels + 1}, {PIXELS, 1}});
        check((view){2, {channels, PIXELS}, {1, channels}, {0, 1}});
        check((view){2, {channels, PIXELS}, {1, channels}, {-1, channels}});
        check((view){2, {channels, PIXELS}, {PIXELS, 1}, {1, channels}});
    }
}

/// Gives the axes strides in a random order, a few of them stepping, backwards or padded.
static void random_strides(const view *array, ptrdiff_t *strides) {
    size_t order[YARD_MAX_RANK] = {};
    for (size_t i = 0; i < array->rank; i++) {
        size_t other = random_below(&seed, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    ptrdiff_t stride = random_below(&seed, 4) == 0 ? 2 : 1;
    for (size_t i = 0; i < array->rank; i++) {
        strides[order[i]] = random_below(&seed, 6) == 0 ? -stride : stride;
        stride = stride * (ptrdiff_t)array->extents[order[i]] + (random_below(&seed, 4) == 0);
    }
}

static void check_random(size_t size) {
    size_t width = WIDTHS[random_below(&seed, random_below(&seed, 2) ? 6 : COUNT_OF(WIDTHS))];
    view array = {.rank = 1 + random_below(&seed, YARD_MAX_RANK)};
    size_t left = size / width;
    for (size_t i = 1; i < array.rank; i++) {
        size_t most = (size_t)2 << random_below(&seed, 8);
        array.extents[i] = 1 + random_below(&seed, most < left ? most : left);
        left /= array.extents[i];
    }
    array.extents[0] = left;
    random_strides(&array, array.to);
    random_strides(&array, array.from);
    if (random_below(&seed, 3) == 0) {
        array.from[random_below(&seed, array.rank)] = 0;
    }
    check_width(array, width);
}

static void random_small_arrays(void **) {
    for (size_t round = 0; round < 2000; round++) {
        check_random(100 + random_below(&seed, 10000));
    }
}

static void random_arrays_that_threads_share(void **) {
    for (size_t round = 0; round < 50; round++) {
        check_random(400000 + random_below(&seed, 400000));
    }
}

static int open_queue(void **) {
    yard_device *device;
    assert_ok(yard_runtime_open(&(yard_runtime_options){.backend_names = "cpu", .threads = 3}, &runtime));
    assert_ok(yard_device_find(runtime, "cpu", &device));
    assert_ok(yard_queue_create(device, &queue));
    return 0;
}

static int close_queue(void **) {
    yard_runtime_close(runtime);
    return 0;
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transpositions_and_rotations_of_any_size),
        cmocka_unit_test(gathers_scatters_reversals_and_broadcasts_of_any_length),
        cmocka_unit_test(channels_come_together_and_apart),
        cmocka_unit_test(random_small_arrays),
        cmocka_unit_test(random_arrays_that_threads_share),
    };
    return cmocka_run_group_tests(tests, open_queue, close_queue);
}
