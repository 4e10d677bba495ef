// Strided copies, against a plain loop.
#include "support/suite.h"

typedef struct layouts {
    yard_copy_shape shape;
    size_t to_size, from_size;
} layouts;

static void copy_by_loop(unsigned char *to, const unsigned char *from, const yard_copy_shape *shape) {
    size_t count = 1;
    for (size_t axis = 0; axis < shape->rank; axis++) {
        count *= shape->extents[axis];
    }
    for (size_t element = 0; element < count; element++) {
        ptrdiff_t to_offset = (ptrdiff_t)shape->to_offset;
        ptrdiff_t from_offset = (ptrdiff_t)shape->from_offset;
        for (size_t axis = 0, rest = element; axis < shape->rank; rest /= shape->extents[axis++]) {
            to_offset += (ptrdiff_t)(rest % shape->extents[axis]) * shape->to_strides[axis];
            from_offset += (ptrdiff_t)(rest % shape->extents[axis]) * shape->from_strides[axis];
        }
        memcpy(to + to_offset, from + from_offset, shape->element_size);
    }
}

static void check_strided(yard_memory_kind to_kind, yard_memory_kind from_kind, layouts array) {
    const unsigned char *source = pattern(array.from_size, 1);
    unsigned char *expected = pattern(array.to_size, 2);
    yard_span to = place(to_kind, array.to_size);
    yard_span from = place(from_kind, array.from_size);
    put_bytes(to, expected);
    put_bytes(from, source);
    copy_by_loop(expected, source, &array.shape);
    ok(yard_copy_strided(subject.queue, to, from, &array.shape, nullptr));
    finish(subject.queue);
    expect_bytes(to, expected);
}

/// Lays the axes out in some order, with some padding and some of them backwards. Returns the size.
static size_t random_layout(uint64_t *random, const yard_copy_shape *shape, ptrdiff_t *strides,
                            size_t *offset) {
    size_t order[YARD_MAX_RANK] = {};
    bool is_shuffled = random_below(random, 2);
    for (size_t i = 0; i < shape->rank; i++) {
        size_t other = is_shuffled ? random_below(random, i + 1) : i;
        order[i] = order[other];
        order[other] = i;
    }
    size_t size = shape->element_size;
    size_t lead = *offset = random_below(random, 3);
    for (size_t i = 0; i < shape->rank; i++) {
        size_t axis = order[i];
        size_t stride = size + (random_below(random, 3) == 0 ? random_below(random, 9) : 0);
        size_t reach = stride * (shape->extents[axis] - 1);
        bool is_backwards = random_below(random, 5) == 0;
        strides[axis] = is_backwards ? -(ptrdiff_t)stride : (ptrdiff_t)stride;
        *offset += is_backwards ? reach : 0;
        size += reach;
    }
    return lead + size;
}

static layouts random_array(uint64_t *random) {
    const size_t element_sizes[] = {1, 2, 3, 4, 8, 100};
    layouts array = {.shape = {.element_size = element_sizes[random_below(random, COUNT_OF(element_sizes))],
                               .rank = random_below(random, YARD_MAX_RANK + 1)}};
    yard_copy_shape *shape = &array.shape;
    for (size_t axis = 0; axis < shape->rank; axis++) {
        shape->extents[axis] = 1 + random_below(random, shape->rank <= 2 ? 20 : 1 + 12 / shape->rank);
    }
    array.to_size = random_layout(random, shape, shape->to_strides, &shape->to_offset);
    array.from_size = random_layout(random, shape, shape->from_strides, &shape->from_offset);
    if (shape->rank > 0 && random_below(random, 4) == 0) {
        shape->from_strides[random_below(random, shape->rank)] = 0;
    }
    return array;
}

CASE(random_layouts_between_all_kinds_match_a_plain_loop) {
    uint64_t random = 1;
    mock_set_delay(10);
    EACH_KIND(to, subject.device) {
        EACH_KIND(from, subject.device) {
            for (size_t round = 0; round < 20; round++) {
                check_strided(to, from, random_array(&random));
            }
        }
    }
}

static layouts rows_of(size_t width, size_t rows, size_t to_pitch, size_t from_pitch) {
    yard_copy_shape shape = {.element_size = width,
                             .rank = 1,
                             .extents = {rows},
                             .to_strides = {(ptrdiff_t)to_pitch},
                             .from_strides = {(ptrdiff_t)from_pitch}};
    return (layouts){shape, (rows - 1) * to_pitch + width, (rows - 1) * from_pitch + width};
}

CASE(padded_rows_go_up_across_and_down) {
    check_strided(YARD_MEMORY_DEVICE, YARD_MEMORY_ORDINARY, rows_of(100, 5, 128, 101));
    check_strided(YARD_MEMORY_DEVICE, YARD_MEMORY_DEVICE, rows_of(100, 5, 128, 101));
    check_strided(YARD_MEMORY_ORDINARY, YARD_MEMORY_DEVICE, rows_of(100, 5, 128, 101));
}

CASE(arrays_larger_than_the_staging_match_a_plain_loop) {
    const layouts arrays[] = {
        rows_of(256, 20000, 256, 300),
        rows_of(1000, 5000, 1024, 1000),
        rows_of(16 * KIB + 1, 300, 17 * KIB, 18 * KIB),
        rows_of(3 * MIB + 1, 2, 3 * MIB + 2, 3 * MIB + 64),
    };
    mock_set_delay(0);
    // That driver takes a call for each row, and failing thousands in turn takes their square.
    size_t first = is_sweeping() && is_backend("slabs") ? 2 : 0;
    for (size_t i = first; i < COUNT_OF(arrays); i++) {
        check_strided(YARD_MEMORY_DEVICE, YARD_MEMORY_ORDINARY, arrays[i]);
        check_strided(YARD_MEMORY_ORDINARY, YARD_MEMORY_DEVICE, arrays[i]);
    }
}

/// Two matrices, each transposed.
static layouts transposed(size_t element_size, size_t rows, size_t columns) {
    ptrdiff_t element = (ptrdiff_t)element_size, matrix = element * (ptrdiff_t)(rows * columns);
    yard_copy_shape shape = {.element_size = element_size,
                             .rank = 3,
                             .extents = {2, rows, columns},
                             .to_strides = {matrix, element, element * (ptrdiff_t)rows},
                             .from_strides = {matrix, element * (ptrdiff_t)columns, element}};
    return (layouts){shape, 2 * (size_t)matrix, 2 * (size_t)matrix};
}

CASE(transpositions_that_threads_cut_anywhere_match_a_plain_loop) {
    const layouts arrays[] = {transposed(4, 301, 512), transposed(4, 512, 301), transposed(1, 3, 200001),
                              transposed(3, 50001, 5)};
    mock_set_delay(0);
    for (size_t i = 0; i < COUNT_OF(arrays); i++) {
        check_strided(YARD_MEMORY_DEVICE, YARD_MEMORY_ORDINARY, arrays[i]);
        check_strided(YARD_MEMORY_ORDINARY, YARD_MEMORY_DEVICE, arrays[i]);
    }
}

CASE(contiguous_dimensions_merge_into_one_driver_call) {
    require(subject.is_mock);
    yard_span to = place(YARD_MEMORY_DEVICE, 480);
    yard_span from = place(YARD_MEMORY_DEVICE, 480);
    yard_copy_shape shape = {.element_size = 4,
                             .rank = 4,
                             .extents = {5, 4, 1, 6},
                             .to_strides = {24 * 4, 4, 999, 4 * 4},
                             .from_strides = {24 * 4, 4, -7, 4 * 4}};
    ok(yard_copy_strided(subject.queue, to, from, &shape, nullptr));
    end_if_disturbed();
    assert_int_equal(mock_calls(MOCK_COPY), 1);
    assert_int_equal(mock_calls(MOCK_COPY_ROWS) + mock_calls(MOCK_SCATTER), 0);
}

CASE(empty_array_copies_nothing) {
    yard_span span = place(YARD_MEMORY_DEVICE, 8);
    put_filled(span, 1);
    yard_copy_shape shape = {
        .element_size = 4, .rank = 2, .extents = {1000, 0}, .to_strides = {4, 4}, .from_strides = {4, 4}};
    ok(yard_copy_strided(subject.queue, span, place(YARD_MEMORY_ORDINARY, 8), &shape, nullptr));
    expect_filled(span, 1);
}

static void expect_refused(yard_copy_shape shape) {
    yard_span to = place(YARD_MEMORY_DEVICE, 100);
    put_filled(to, 1);
    yard_status status =
        yard_copy_strided(subject.queue, to, place(YARD_MEMORY_ORDINARY, 100), &shape, nullptr);
    assert_true(status == YARD_OUT_OF_RANGE || status == YARD_OVERFLOW || status == YARD_INVALID_ARGUMENT);
    expect_filled(to, 1);
}

CASE(arrays_that_leave_their_span_are_refused) {
    const ptrdiff_t quarter = PTRDIFF_MAX / 2 + 1;
    expect_refused(rows_of(1, 2, 100, 1).shape);
    expect_refused(rows_of(1, 2, 1, 100).shape);
    expect_refused(rows_of(1, 2, (size_t)-1, 1).shape);
    expect_refused(rows_of(1, 2, 1, (size_t)PTRDIFF_MIN).shape);
    expect_refused(rows_of(1, 5, (size_t)quarter, 1).shape);
    expect_refused(rows_of(1, SIZE_MAX, 1, 0).shape);
    expect_refused((yard_copy_shape){.element_size = 101});
    expect_refused((yard_copy_shape){.element_size = SIZE_MAX, .to_offset = 2, .from_offset = 2});
    expect_refused((yard_copy_shape){.element_size = 2, .to_offset = SIZE_MAX});
    expect_refused((yard_copy_shape){.element_size = 1, .rank = YARD_MAX_RANK + 1});
    expect_refused((yard_copy_shape){.element_size = 1,
                                     .rank = 4,
                                     .extents = {2, 2, 2, 2},
                                     .to_strides = {quarter, quarter, quarter, quarter}});
}
