// The arithmetic of shapes, strides, padding and windows.
#pragma once

#include "memyard/tensor.h"

/// Refuses an unknown type or too high a rank.
yard_status shape_check(const char *name, const yard_shape *shape);

/// Refuses a window that is not within `parent`.
yard_status window_check(const char *name, const size_t *origin, const size_t *extents,
                         const char *parent_name, const yard_shape *parent);

/// The bytes of the elements alone. The shape has had a layout made, so this fits.
size_t shape_bytes(const yard_shape *shape);

/// Whether the elements match in number along each dimension and in size, whatever their types.
bool shapes_coincide(const yard_shape *first, const yard_shape *second);

/// Lays a tensor out by itself, row-major, as its factory and its operators need. Either may be null.
yard_status layout_create(const char *name, const yard_shape *shape, const yard_factory *factory,
                          const yard_requirements *requirements, yard_layout *out);

/// A window on `parent`, in the same span.
yard_layout layout_window(const yard_layout *parent, const size_t *origin, const yard_shape *shape);

/// The bytes from the first element to the end of the last.
size_t layout_reach(const yard_layout *layout);

/// Whether the elements lie side by side in row-major order.
bool layout_is_dense(const yard_layout *layout);

/// Queues a copy between two layouts of one shape.
yard_status layout_copy(yard_queue *queue, yard_span to, const yard_layout *to_layout, yard_span from,
                        const yard_layout *from_layout);
