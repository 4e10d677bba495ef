// Tensors and views, for engines that walk their own graph.
//
//     YARD_TRY(yard_tensor_create(factory, "image", YARD_SHAPE(YARD_F32, 3, 224, 224), &tensor));
//     YARD_TRY(yard_tensor_allocate(tensor)); // Or import memory, or have a recorder plan it.
//     YARD_TRY(yard_tensor_write(tensor, NULL, queue, yard_span_at(pixels, sizeof pixels), NULL));
//     yard_tensor_destroy(tensor);
//
// A tensor holds no address of planned memory. Calls that need one take the run's backing, which may be NULL
// for other tensors. Calls on a const tensor are thread-safe while none changes its root or views.
#ifndef MEMYARD_TENSOR_H
#define MEMYARD_TENSOR_H

#include "memyard/copy.h"
#include "memyard/factory.h"
#include "memyard/recorder.h"

typedef enum yard_type {
    YARD_U8,
    YARD_I8,
    YARD_BOOL,
    YARD_U16,
    YARD_I16,
    YARD_F16,
    YARD_BF16,
    YARD_U32,
    YARD_I32,
    YARD_F32,
    YARD_U64,
    YARD_I64,
    YARD_F64,
} yard_type;

/// In bytes, or 0 for a number that is no type.
YARD_API size_t yard_type_size(yard_type type);

/// The outermost dimension comes first. Rank 0 is a scalar.
typedef struct yard_shape {
    yard_type type;
    size_t rank;
    size_t extents[YARD_MAX_RANK];
} yard_shape;

/// A shape as an expression, such as YARD_SHAPE(YARD_F32, 64, 3, 3).
#ifdef __cplusplus
#define YARD_SHAPE(...) yard_shape_of(__VA_ARGS__)
extern "C++" template <typename... Extents>
constexpr yard_shape yard_shape_of(yard_type type, Extents... extents) {
    return {type, sizeof...(extents), {static_cast<size_t>(extents)...}};
}
#else
#define YARD_SHAPE(type, ...)                                                                                \
    ((yard_shape){(type), sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t), {__VA_ARGS__}})
#endif

/// How a tensor lies in its span. All numbers but the extents are bytes.
typedef struct yard_layout {
    yard_shape shape;
    size_t strides[YARD_MAX_RANK];
    size_t offset;    ///< Of the first element.
    size_t size;      ///< Of the span, with all padding.
    size_t alignment; ///< What imported memory must have, beside the device's own `import_alignment`.
} yard_layout;

typedef struct yard_tensor yard_tensor;

typedef enum yard_tensor_state {
    YARD_TENSOR_WAITING, ///< It has no memory, and its layout can still change.
    YARD_TENSOR_RECORDING,
    YARD_TENSOR_PLANNED,
    YARD_TENSOR_ALLOCATED,
    YARD_TENSOR_IMPORTED,
} yard_tensor_state;

/// Makes a waiting tensor, with the padding that its factory needs. The factory must outlive it.
/// `name` is for messages, is copied, and may be NULL.
YARD_API yard_status yard_tensor_create(const yard_factory *factory, const char *name, yard_shape shape,
                                        yard_tensor **out);

/// Makes a window of `extents` elements from `origin` on a tensor or a view. It shares its root's span, state
/// and strides, and keeps that root alive, in a plan too.
///
/// Returns YARD_OUT_OF_RANGE if it is outside its parent, and YARD_UNSUPPORTED for a factory without views.
YARD_API yard_status yard_tensor_view(yard_tensor *parent, const char *name, const size_t *origin,
                                      const size_t *extents, yard_tensor **out);

/// The memory goes with the last of a root and its views, after the work that uses it. NULL is ignored.
YARD_API void yard_tensor_destroy(yard_tensor *tensor);

/// What an operator needs of a tensor.
typedef struct yard_requirements {
    size_t before[YARD_MAX_RANK],
        after[YARD_MAX_RANK]; ///< Elements of padding, whose contents are undefined.
    size_t alignment;         ///< A power of two, or 0.
    uint64_t reserved[4];
} yard_requirements;

/// Grows a root's padding and alignment to at least these. Refused once it is planned or has memory.
YARD_API yard_status yard_tensor_require(yard_tensor *tensor, const yard_requirements *requirements);

/// Both work in every state, so the size to import can be asked beforehand.
YARD_API yard_layout yard_tensor_layout(const yard_tensor *tensor);
YARD_API yard_tensor_state yard_tensor_state_of(const yard_tensor *tensor);

/// Starts the life of a waiting root in a recording. It is planned with its layout at the time of sealing.
YARD_API yard_status yard_tensor_begin(yard_tensor *tensor, yard_recorder *recorder);

/// Says that no later operator uses this tensor or view. The root's memory can be reused once it and all its
/// views have ended or been destroyed. Until then it lives to the end of the recording.
YARD_API yard_status yard_tensor_end(yard_tensor *tensor);

/// Gives a waiting root memory of its own from its factory's heap.
YARD_API yard_status yard_tensor_allocate(yard_tensor *tensor);

/// Has a root borrow memory, in place of any earlier import. It never copies.
///
/// It refuses a source that the factory lacks (YARD_UNSUPPORTED), memory shorter than the padded size
/// (YARD_OUT_OF_RANGE), misalignment, a foreign context, and a tensor that is allocated or planned.
YARD_API yard_status yard_tensor_import(yard_tensor *tensor, const yard_external *external);

/// Returns what yard_tensor_import() would, and changes nothing.
YARD_API yard_status yard_tensor_probe(const yard_tensor *tensor, const yard_external *external);

/// Ends a root's import, frees its allocation or takes it out of its plan, so that it is waiting again.
YARD_API yard_status yard_tensor_unback(yard_tensor *tensor);

/// Gives the span that the layout describes. Fails while there is no memory behind it.
YARD_API yard_status yard_tensor_span(const yard_tensor *tensor, const yard_backing *backing, yard_span *out);

/// As yard_map(), with `pointer` at the first element. End it with yard_unmap().
YARD_API yard_status yard_tensor_map(const yard_tensor *tensor, const yard_backing *backing, unsigned access,
                                     yard_mapping *out);

/// Each queues a copy between the tensor and an array of its shape that starts a span. `strides` are the
/// array's, in bytes, and NULL means dense. Both need a factory that maps.
YARD_API yard_status yard_tensor_write(const yard_tensor *tensor, const yard_backing *backing,
                                       yard_queue *queue, yard_span from, const size_t *strides);
YARD_API yard_status yard_tensor_read(const yard_tensor *tensor, const yard_backing *backing,
                                      yard_queue *queue, yard_span to, const size_t *strides);

#endif
