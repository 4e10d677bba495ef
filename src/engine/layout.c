// The arithmetic of shapes, strides, padding and windows.
#include "engine/layout.h"

#include <string.h>

#include "base/checked.h"

size_t yard_type_size(yard_type type) {
    static const uint8_t sizes[] = {
        [YARD_U8] = 1,  [YARD_I8] = 1,   [YARD_BOOL] = 1, [YARD_U16] = 2, [YARD_I16] = 2,
        [YARD_F16] = 2, [YARD_BF16] = 2, [YARD_U32] = 4,  [YARD_I32] = 4, [YARD_F32] = 4,
        [YARD_U64] = 8, [YARD_I64] = 8,  [YARD_F64] = 8,
    };
    return (size_t)type < COUNT_OF(sizes) ? sizes[type] : 0;
}

yard_status shape_check(const char *name, const yard_shape *shape) {
    if (yard_type_size(shape->type) == 0) {
        return yard_fail(YARD_INVALID_ARGUMENT, "tensor \"%s\": %d is not a type", name, (int)shape->type);
    }
    if (shape->rank > YARD_MAX_RANK) {
        return yard_fail(YARD_INVALID_ARGUMENT, "tensor \"%s\": its rank is %zu, and the most is %d", name,
                         shape->rank, YARD_MAX_RANK);
    }
    return YARD_OK;
}

yard_status window_check(const char *name, const size_t *origin, const size_t *extents,
                         const char *parent_name, const yard_shape *parent) {
    for (size_t axis = 0; axis < parent->rank; axis++) {
        if (!range_fits(origin[axis], extents[axis], parent->extents[axis])) {
            return yard_fail(YARD_OUT_OF_RANGE,
                             "view \"%s\" is outside \"%s\": along axis %zu it takes %zu from %zu, of %zu",
                             name, parent_name, axis, extents[axis], origin[axis], parent->extents[axis]);
        }
    }
    return YARD_OK;
}

size_t shape_bytes(const yard_shape *shape) {
    size_t bytes = yard_type_size(shape->type);
    for (size_t axis = 0; axis < shape->rank; axis++) {
        bytes *= shape->extents[axis];
    }
    return bytes;
}

bool shapes_coincide(const yard_shape *first, const yard_shape *second) {
    return yard_type_size(first->type) == yard_type_size(second->type) && first->rank == second->rank &&
           memcmp(first->extents, second->extents, first->rank * sizeof(size_t)) == 0;
}

/// Wraps the dimensions so far in one more. False if that overflows.
static bool add_dimension(yard_layout *layout, size_t axis, size_t before, size_t after, size_t alignment) {
    size_t stride = layout->strides[axis] = layout->size, padded = 0;
    if (ckd_add(&padded, before, layout->shape.extents[axis]) || ckd_add(&padded, padded, after) ||
        ckd_mul(&layout->size, stride, padded) || ckd_add(&layout->size, layout->size, alignment - 1)) {
        return false;
    }
    layout->size &= ~(alignment - 1);
    layout->offset += before * stride;
    return layout->size <= PTRDIFF_MAX;
}

yard_status layout_create(const char *name, const yard_shape *shape, const yard_factory *factory,
                          const yard_requirements *requirements, yard_layout *out) {
    static const yard_factory plain = {};
    static const yard_requirements none = {};
    factory = factory == nullptr ? &plain : factory;
    requirements = requirements == nullptr ? &none : requirements;
    size_t element_size = yard_type_size(shape->type);
    out->shape = *shape;
    memset(out->strides, 0, sizeof out->strides);
    out->offset = 0;
    out->size = element_size;
    out->alignment = MAX(element_size, MAX(factory->alignment, requirements->alignment));
    for (size_t axis = shape->rank; axis-- > 0;) {
        bool is_row = axis == shape->rank - 1;
        size_t padding = is_row ? factory->row_padding : 0;
        if (!add_dimension(out, axis, MAX(padding, requirements->before[axis]),
                           MAX(padding, requirements->after[axis]),
                           is_row ? MAX(factory->row_alignment, 1) : 1)) {
            return yard_fail(YARD_OVERFLOW, "tensor \"%s\": its size overflows", name);
        }
    }
    out->offset = MIN(out->offset, out->size); // An empty tensor has no first element.
    return YARD_OK;
}

yard_layout layout_window(const yard_layout *parent, const size_t *origin, const yard_shape *shape) {
    yard_layout window = *parent;
    window.shape = *shape;
    for (size_t axis = 0; axis < shape->rank; axis++) {
        window.offset += origin[axis] * parent->strides[axis];
    }
    if (shape_bytes(shape) == 0) {
        window.offset = 0;
    }
    return window;
}

size_t layout_reach(const yard_layout *layout) {
    size_t reach = yard_type_size(layout->shape.type);
    for (size_t axis = 0; axis < layout->shape.rank; axis++) {
        if (layout->shape.extents[axis] == 0) {
            return 0;
        }
        reach += (layout->shape.extents[axis] - 1) * layout->strides[axis];
    }
    return reach;
}

bool layout_is_dense(const yard_layout *layout) {
    // Strides only ever grow outwards, so a gap anywhere lengthens the reach.
    return layout_reach(layout) == shape_bytes(&layout->shape);
}

yard_status layout_copy(yard_queue *queue, yard_span to, const yard_layout *to_layout, yard_span from,
                        const yard_layout *from_layout) {
    const yard_shape *shape = &to_layout->shape;
    if (shape_bytes(shape) == 0) {
        return YARD_OK;
    }
    yard_copy_shape copy = {.element_size = yard_type_size(shape->type),
                            .rank = shape->rank,
                            .to_offset = to_layout->offset,
                            .from_offset = from_layout->offset};
    for (size_t axis = 0; axis < shape->rank; axis++) {
        copy.extents[axis] = shape->extents[axis];
        copy.to_strides[axis] = (ptrdiff_t)to_layout->strides[axis];
        copy.from_strides[axis] = (ptrdiff_t)from_layout->strides[axis];
    }
    return yard_copy_strided(queue, to, from, &copy, nullptr);
}
