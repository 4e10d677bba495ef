// copy(), copy_many() and fill(): checks the arrays, and turns their layouts into the library's calls.
#include "streams.h"
#include "work.h"

/// From this size on, the library's threads move pageable memory faster than the driver does.
constexpr size_t SMALLEST_STAGED = 1 << 20;

static bool refuse_mismatch(PyObject *type, const char *noun, PyObject *target, PyObject *source) {
    if (target != nullptr && source != nullptr) {
        refuse(type, "the target's %s is %S, but the source's is %S", noun, target, source);
    }
    Py_XDECREF(target);
    Py_XDECREF(source);
    return false;
}

static bool check_match(const array_layout *to, const array_layout *from) {
    if (!dtype_equals(to->dtype, from->dtype)) {
        return refuse_mismatch(PyExc_TypeError, "dtype", dtype_name(to->dtype), dtype_name(from->dtype));
    }
    if (to->rank != from->rank || memcmp(to->shape, from->shape, to->rank * sizeof *to->shape) != 0) {
        return refuse_mismatch(PyExc_ValueError, "shape", layout_tuple(to, to->shape),
                               layout_tuple(from, from->shape));
    }
    return true;
}

static bool add_pair(queued_work *work, PyObject *target, PyObject *source) {
    return work_add_target(work, target) && work_add_source(work, source) &&
           check_match(&work->arrays[work->count - 2]->layout, &work->arrays[work->count - 1]->layout);
}

// Python's arrays can have more dimensions than a copy, so neighbours that step evenly become one.
static yard_status shape_of(const buffer_object *to, const buffer_object *from, yard_copy_shape *shape) {
    *shape = (yard_copy_shape){.element_size = (size_t)layout_item_size(&to->layout),
                               .to_offset = to->origin,
                               .from_offset = from->origin};
    for (int i = 0; i < to->layout.rank; i++) {
        ptrdiff_t extent = to->layout.shape[i];
        ptrdiff_t to_stride = to->layout.strides[i], from_stride = from->layout.strides[i];
        if (extent == 1) {
            continue;
        }
        bool joins = shape->rank > 0 && shape->to_strides[shape->rank - 1] == to_stride * extent &&
                     shape->from_strides[shape->rank - 1] == from_stride * extent;
        if (!joins && shape->rank == YARD_MAX_RANK) {
            return yard_fail(YARD_INVALID_ARGUMENT,
                             "a copy has at most %d dimensions that are not contiguous", YARD_MAX_RANK);
        }
        size_t last = joins ? shape->rank - 1 : shape->rank++;
        shape->extents[last] = (joins ? shape->extents[last] : 1) * (size_t)extent;
        shape->to_strides[last] = to_stride;
        shape->from_strides[last] = from_stride;
    }
    return YARD_OK;
}

// Whether the elements fill the span, in any order of the dimensions.
static bool is_dense(const buffer_object *buffer) {
    const array_layout *layout = &buffer->layout;
    Py_ssize_t covered = layout_item_size(layout);
    for (int round = 0; round < layout->rank; round++) {
        for (int i = 0; i < layout->rank; i++) {
            covered *= Py_ABS(layout->strides[i]) == covered ? layout->shape[i] : 1;
        }
    }
    return covered == layout_bytes(layout);
}

static bool have_same_dense_layout(const buffer_object *to, const buffer_object *from) {
    for (int i = 0; i < to->layout.rank; i++) {
        if (to->layout.shape[i] > 1 && to->layout.strides[i] != from->layout.strides[i]) {
            return false;
        }
    }
    return is_dense(to);
}

static bool overlap(yard_span a, yard_span b) {
    uintptr_t a_start = (uintptr_t)a.pointer, b_start = (uintptr_t)b.pointer;
    return a_start != 0 && b_start != 0 && a_start < b_start + b.size && b_start < a_start + a.size;
}

static bool is_one_piece(const buffer_object *to, const buffer_object *from) {
    return have_same_dense_layout(to, from) && !overlap(to->span, from->span);
}

// Reads all of the source before it writes, as NumPy does for arrays that overlap.
static yard_status copy_through_spare(yard_queue *queue, yard_span to, yard_span from,
                                      const yard_copy_shape *shape) {
    yard_span spare;
    YARD_TRY(yard_alloc(queue, YARD_MEMORY_DEVICE, from.size, &spare));
    yard_status status = yard_copy(queue, spare, from, nullptr);
    if (status == YARD_OK) {
        status = yard_copy_strided(queue, to, spare, shape, nullptr);
    }
    yard_free(queue, spare);
    return status;
}

static yard_status copy_by_shape(yard_queue *queue, const buffer_object *to, const buffer_object *from) {
    yard_copy_shape shape;
    YARD_TRY(shape_of(to, from, &shape));
    return overlap(to->span, from->span) ? copy_through_spare(queue, to->span, from->span, &shape)
                                         : yard_copy_strided(queue, to->span, from->span, &shape, nullptr);
}

static yard_status submit_pairs(yard_queue *queue, const queued_work *work, yard_copy_piece *pieces) {
    size_t piece_count = 0;
    for (size_t i = 0; i < work->count; i += 2) {
        const buffer_object *to = work->arrays[i], *from = work->arrays[i + 1];
        if (to == from || layout_bytes(&to->layout) == 0) {
            continue;
        }
        if (is_one_piece(to, from)) {
            pieces[piece_count++] = (yard_copy_piece){to->span, from->span};
        } else {
            YARD_TRY(copy_by_shape(queue, to, from));
        }
    }
    return piece_count == 1 ? yard_copy(queue, pieces->to, pieces->from, nullptr)
                            : yard_copy_batch(queue, pieces, piece_count, nullptr);
}

static yard_status submit_copies(yard_queue *queue, const queued_work *work, const void *) {
    if (work->count <= 2) {
        return submit_pairs(queue, work, &(yard_copy_piece){});
    }
    yard_copy_piece *pieces = calloc(work->count / 2, sizeof *pieces);
    if (pieces == nullptr) {
        return yard_fail(YARD_OUT_OF_MEMORY, "cannot allocate a list of %zu copies", work->count / 2);
    }
    yard_status status = submit_pairs(queue, work, pieces);
    free(pieces);
    return status;
}

static PyObject *run_if(bool is_valid, queued_work *work, queue_object *queue, work_submitter submit,
                        const void *context) {
    if (is_valid) {
        return work_run(work, queue, submit, context);
    }
    if (work != nullptr) {
        work_end(work);
    }
    return nullptr;
}

// Whether one call of the driver, in the stream of `produced`, is the fastest way to copy the pair.
static bool suits_producer_stream(const queued_work *pair, const buffer_object *produced,
                                  const buffer_object *other) {
    return produced->has_producer_stream &&
           (other->kind == YARD_MEMORY_ORDINARY || other->device == produced->device) &&
           produced->span.size > 0 && is_one_piece(produced, other) &&
           (produced->span.size < SMALLEST_STAGED || !work_touches_pageable_memory(pair));
}

// A queue of ours would first have to wait for that stream, which takes as long as a small copy.
static PyObject *copy_in_producer_stream(queued_work *pair, const buffer_object *produced,
                                         buffer_object *other) {
    const buffer_object *to = pair->arrays[0], *from = pair->arrays[1];
    bool is_ready = (other->has_producer_stream && other->producer_stream == produced->producer_stream) ||
                    buffer_wait(other);
    yard_status status = YARD_OK;
    if (is_ready) {
        WITHOUT_GIL(status = stream_copy_now(produced->device, produced->producer_stream, to->span.pointer,
                                             from->span.pointer, produced->span.size));
    }
    bool is_copied = is_ready && succeeds(status);
    work_end(pair);
    return none_if(is_copied);
}

static PyObject *copy_one(queue_object *queue, PyObject *target, PyObject *source) {
    queued_work *work = work_begin(2);
    bool is_valid = work != nullptr && add_pair(work, target, source);
    for (int i = 0; is_valid && queue == nullptr && i < 2; i++) {
        if (suits_producer_stream(work, work->arrays[i], work->arrays[1 - i])) {
            return copy_in_producer_stream(work, work->arrays[i], work->arrays[1 - i]);
        }
    }
    return run_if(is_valid, work, queue, submit_copies, nullptr);
}

bool copy_now(PyObject *target, PyObject *source) {
    PyObject *none = copy_one(nullptr, target, source);
    Py_XDECREF(none);
    return none != nullptr;
}

PyObject *queue_copy(queue_object *queue, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
    static const signature expected = {"copy", .required = 2, .positional = 2, {"dst", "src"}};
    PyObject *arrays[2] = {};
    return bind_arguments(&expected, values, count, keywords, arrays) ? copy_one(queue, arrays[0], arrays[1])
                                                                      : nullptr;
}

static bool add_pairs(queued_work *work, PyObject *pairs) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(pairs); i++) {
        PyObject *pair = PyTuple_GetItem(pairs, i);
        if (!PyTuple_Check(pair) || PyTuple_Size(pair) != 2) {
            return refuse(PyExc_TypeError, "item %zd is not a tuple (dst, src)", i);
        }
        if (!add_pair(work, PyTuple_GetItem(pair, 0), PyTuple_GetItem(pair, 1))) {
            return false;
        }
    }
    return true;
}

PyObject *queue_copy_many(queue_object *queue, PyObject *pairs) {
    PyObject *tuple = PySequence_Tuple(pairs);
    queued_work *work = tuple == nullptr ? nullptr : work_begin(2 * (size_t)PyTuple_Size(tuple));
    PyObject *result = run_if(work != nullptr && add_pairs(work, tuple), work, queue, submit_copies, nullptr);
    Py_XDECREF(tuple);
    return result;
}

// Plain bytes suit anything. The bytes of any other type would be wrong numbers in the target.
static bool check_pattern_dtype(DLDataType target, const Py_buffer *pattern) {
    DLDataType given = dtype_of_bytes;
    if (dtype_equals(target, dtype_of_bytes)) {
        return true;
    }
    if (pattern->format != nullptr && !dtype_from_format(pattern->format, pattern->itemsize, &given)) {
        return false;
    }
    return dtype_equals(given, dtype_of_bytes) || dtype_equals(given, target) ||
           refuse_mismatch(PyExc_TypeError, "dtype", dtype_name(target), dtype_name(given));
}

static bool add_fill_target(queued_work *work, PyObject *target, const Py_buffer *pattern) {
    if (!work_add_target(work, target) || !check_pattern_dtype(work->arrays[0]->layout.dtype, pattern)) {
        return false;
    }
    Py_ssize_t size = layout_bytes(&work->arrays[0]->layout);
    if (pattern->len == 0 || size % pattern->len != 0) {
        return refuse(PyExc_ValueError, "a pattern of %zd bytes does not tile %zd bytes", pattern->len, size);
    }
    return size == 0 || is_dense(work->arrays[0]) || refuse(PyExc_ValueError, "the target is not contiguous");
}

static yard_status submit_fill(yard_queue *queue, const queued_work *work, const void *context) {
    const Py_buffer *pattern = context;
    const buffer_object *target = work->arrays[0];
    return layout_bytes(&target->layout) == 0
               ? YARD_OK
               : yard_fill(queue, target->span, pattern->buf, (size_t)pattern->len, nullptr);
}

PyObject *queue_fill(queue_object *queue, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
    static const signature expected = {"fill", .required = 2, .positional = 2, {"dst", "pattern"}};
    PyObject *given[2] = {};
    Py_buffer pattern;
    if (!bind_arguments(&expected, values, count, keywords, given) ||
        PyObject_GetBuffer(given[1], &pattern, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0) {
        return nullptr;
    }
    queued_work *work = work_begin(1);
    bool is_valid = work != nullptr && add_fill_target(work, given[0], &pattern);
    PyObject *result = run_if(is_valid, work, queue, submit_fill, &pattern);
    PyBuffer_Release(&pattern);
    return result;
}

static PyObject *copy(PyObject *, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
    return queue_copy(nullptr, values, count, keywords);
}

static PyObject *copy_many(PyObject *, PyObject *pairs) {
    return queue_copy_many(nullptr, pairs);
}

static PyObject *fill(PyObject *, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
    return queue_fill(nullptr, values, count, keywords);
}

bool add_copies(PyObject *module) {
    static PyMethodDef functions[] = {
        {"copy", METHOD(copy), BOUND_CALL,
         "copy(dst, src)\n--\n\nCopies between two arrays of one shape and dtype, on any devices, and "
         "waits."},
        {"copy_many", copy_many, METH_O,
         "copy_many(pairs, /)\n--\n\nCopies each (dst, src), in no order, and waits. Small ones go "
         "together."},
        {"fill", METHOD(fill), BOUND_CALL,
         "fill(dst, pattern)\n--\n\nRepeats the bytes of a pattern over a contiguous array, and waits."},
        {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
