// Tensors and views: their states, their memory, and the host's access to it.
#include "engine/tensor.h"

#include <string.h>

#include "base/checked.h"
#include "base/status.h"
#include "engine/factory.h"
#include "engine/layout.h"

static const char *or_unnamed(const char *name) {
    return name == nullptr ? "unnamed" : name;
}

static yard_status refuse(const yard_tensor *tensor, yard_status status, const char *reason) {
    return yard_fail(status, "tensor \"%s\": %s", tensor->name, reason);
}

/// Puts the tensor's name before the message of a failure.
static yard_status named(const yard_tensor *tensor, yard_status status) {
    return status == YARD_OK ? YARD_OK : refuse(tensor, status, yard_error_message());
}

static yard_status create(const char *name, const yard_shape *shape, yard_tensor **out) {
    yard_tensor *tensor = calloc(1, sizeof *tensor);
    char *copy = strdup(name);
    if (tensor == nullptr || copy == nullptr) {
        free(tensor);
        free(copy);
        return out_of_host_memory();
    }
    tensor->name = copy;
    tensor->shape = *shape;
    *out = tensor;
    return YARD_OK;
}

static void attach(yard_tensor *tensor, yard_tensor *root) {
    tensor->root = root;
    root->references++;
    root->open_count++;
}

yard_status yard_tensor_create(const yard_factory *factory, const char *name, yard_shape shape,
                               yard_tensor **out) {
    REQUIRE(factory);
    REQUIRE(out);
    name = or_unnamed(name);
    yard_layout layout;
    YARD_TRY(factory_check(factory));
    YARD_TRY(shape_check(name, &shape));
    YARD_TRY(layout_create(name, &shape, factory, nullptr, &layout));
    YARD_TRY(create(name, &shape, out));
    (*out)->factory = factory;
    (*out)->layout = layout;
    attach(*out, *out);
    return YARD_OK;
}

yard_status yard_tensor_view(yard_tensor *parent, const char *name, const size_t *origin,
                             const size_t *extents, yard_tensor **out) {
    REQUIRE(parent);
    REQUIRE(origin);
    REQUIRE(extents);
    REQUIRE(out);
    name = or_unnamed(name);
    if (!parent->root->factory->has_views) {
        return refuse(parent, YARD_UNSUPPORTED, "its factory has no views");
    }
    YARD_TRY(window_check(name, origin, extents, parent->name, &parent->shape));
    YARD_TRY(create(name, &parent->shape, out));
    for (size_t axis = 0; axis < parent->shape.rank; axis++) {
        (*out)->shape.extents[axis] = extents[axis];
        (*out)->origin[axis] = parent->origin[axis] + origin[axis];
    }
    attach(*out, parent->root);
    return YARD_OK;
}

static void drop_memory(yard_tensor *root) {
    if (root->state == YARD_TENSOR_IMPORTED) {
        yard_free(nullptr, root->borrowed);
    }
    block_destroy(&root->factory->heap, &root->memory);
    group_release(root->group);
    root->group = nullptr;
    root->state = YARD_TENSOR_WAITING;
}

static void release(yard_tensor *root) {
    if (--root->references == 0) {
        drop_memory(root);
        free(root->name);
        free(root);
    }
}

static void end(yard_tensor *tensor) {
    yard_tensor *root = tensor->root;
    if (!tensor->has_ended && --root->open_count == 0 && root->state == YARD_TENSOR_RECORDING) {
        recorder_mark_end(root->recorder, root->buffer);
    }
    tensor->has_ended = true;
}

void yard_tensor_destroy(yard_tensor *tensor) {
    if (tensor == nullptr) {
        return;
    }
    yard_tensor *root = tensor->root;
    end(tensor);
    if (tensor != root) {
        free(tensor->name);
        free(tensor);
    }
    release(root);
}

static yard_status check_root(const yard_tensor *tensor) {
    REQUIRE(tensor);
    return tensor->root == tensor ? YARD_OK
                                  : refuse(tensor, YARD_INVALID_ARGUMENT, "it is a view: use its root");
}

/// Refuses a root that is neither waiting nor in the `other` state.
static yard_status check_waiting(const yard_tensor *tensor, yard_tensor_state other) {
    static const char *const reasons[] = {
        [YARD_TENSOR_RECORDING] = "it is already being recorded",
        [YARD_TENSOR_PLANNED] = "it is already backed by a plan",
        [YARD_TENSOR_ALLOCATED] = "it is already backed by an allocation",
        [YARD_TENSOR_IMPORTED] = "it is already backed by an import",
    };
    YARD_TRY(check_root(tensor));
    if (tensor->state != YARD_TENSOR_WAITING && tensor->state != other) {
        return refuse(tensor, YARD_INVALID_ARGUMENT, reasons[tensor->state]);
    }
    return YARD_OK;
}

static yard_status check_allocatable(const yard_tensor *tensor) {
    YARD_TRY(check_waiting(tensor, YARD_TENSOR_WAITING));
    return factory_allocates(tensor->factory) ? YARD_OK
                                              : refuse(tensor, YARD_UNSUPPORTED, "its factory only imports");
}

yard_status yard_tensor_require(yard_tensor *tensor, const yard_requirements *requirements) {
    YARD_TRY(check_waiting(tensor, YARD_TENSOR_RECORDING));
    REQUIRE(requirements);
    REQUIRE_UNRESERVED(requirements);
    if (requirements->alignment != 0 && !is_power_of_two(requirements->alignment)) {
        return refuse(tensor, YARD_INVALID_ARGUMENT, "the alignment is not a power of two");
    }
    yard_requirements merged = {.alignment = MAX(tensor->requirements.alignment, requirements->alignment)};
    for (size_t axis = 0; axis < tensor->shape.rank; axis++) {
        merged.before[axis] = MAX(tensor->requirements.before[axis], requirements->before[axis]);
        merged.after[axis] = MAX(tensor->requirements.after[axis], requirements->after[axis]);
    }
    yard_layout layout;
    YARD_TRY(layout_create(tensor->name, &tensor->shape, tensor->factory, &merged, &layout));
    tensor->layout = layout;
    tensor->requirements = merged;
    return YARD_OK;
}

yard_layout yard_tensor_layout(const yard_tensor *tensor) {
    return tensor == nullptr ? (yard_layout){}
                             : layout_window(&tensor->root->layout, tensor->origin, &tensor->shape);
}

yard_tensor_state yard_tensor_state_of(const yard_tensor *tensor) {
    return tensor == nullptr ? YARD_TENSOR_WAITING : tensor->root->state;
}

yard_status yard_tensor_begin(yard_tensor *tensor, yard_recorder *recorder) {
    YARD_TRY(check_allocatable(tensor));
    if (tensor->references > tensor->open_count + tensor->has_ended) {
        return refuse(tensor, YARD_INVALID_ARGUMENT,
                      "its views ended in an earlier recording: destroy them first");
    }
    YARD_TRY(named(tensor, recorder_begin_tensor(recorder, tensor)));
    tensor->open_count += tensor->has_ended;
    tensor->has_ended = false;
    tensor->references++;
    tensor->recorder = recorder;
    tensor->state = YARD_TENSOR_RECORDING;
    return YARD_OK;
}

yard_status yard_tensor_end(yard_tensor *tensor) {
    REQUIRE(tensor);
    if (tensor->has_ended || tensor->root->state != YARD_TENSOR_RECORDING) {
        return refuse(tensor, YARD_INVALID_ARGUMENT, "it is not live in a recording");
    }
    end(tensor);
    return YARD_OK;
}

void tensor_leave_recorder(yard_tensor *root, yard_group *group) {
    if (group != nullptr) {
        group_retain(group);
    }
    root->recorder = nullptr;
    root->group = group;
    root->state = group == nullptr ? YARD_TENSOR_WAITING : YARD_TENSOR_PLANNED;
    release(root);
}

yard_status yard_tensor_allocate(yard_tensor *tensor) {
    YARD_TRY(check_allocatable(tensor));
    supply source;
    YARD_TRY(supply_init(&source, &tensor->factory->heap));
    YARD_TRY(supply_port(&source, tensor->factory->device, ANY_SOURCE, &tensor->port));
    YARD_TRY(
        named(tensor, block_create(&source, tensor->layout.size, tensor->layout.alignment, &tensor->memory)));
    tensor->state = YARD_TENSOR_ALLOCATED;
    return YARD_OK;
}

static yard_status check_import(const yard_tensor *tensor, const yard_external *external) {
    YARD_TRY(check_waiting(tensor, YARD_TENSOR_IMPORTED));
    REQUIRE(external);
    return named(tensor, external_check(external, tensor->factory->import_sources, tensor->layout.size,
                                        tensor->layout.alignment));
}

yard_status yard_tensor_import(yard_tensor *tensor, const yard_external *external) {
    YARD_TRY(check_import(tensor, external));
    yard_span span;
    YARD_TRY(named(tensor, yard_import(tensor->factory->device, external, &span)));
    drop_memory(tensor);
    tensor->borrowed = span;
    tensor->state = YARD_TENSOR_IMPORTED;
    return YARD_OK;
}

yard_status yard_tensor_probe(const yard_tensor *tensor, const yard_external *external) {
    YARD_TRY(check_import(tensor, external));
    return named(tensor, yard_import_probe(tensor->factory->device, external));
}

yard_status yard_tensor_unback(yard_tensor *tensor) {
    YARD_TRY(check_root(tensor));
    if (tensor->state == YARD_TENSOR_RECORDING) {
        return refuse(tensor, YARD_INVALID_ARGUMENT, "it is still being recorded");
    }
    drop_memory(tensor);
    return YARD_OK;
}

yard_status yard_tensor_span(const yard_tensor *tensor, const yard_backing *backing, yard_span *out) {
    REQUIRE(tensor);
    REQUIRE(out);
    const yard_tensor *root = tensor->root;
    if (root->state == YARD_TENSOR_PLANNED) {
        if (!backing_holds(backing, root->group)) {
            return refuse(tensor, YARD_INVALID_ARGUMENT,
                          root->group->withdrawn ? "its group was withdrawn"
                                                 : "it needs a backing of its group");
        }
        *out = backing_span_through(backing, root->group, root->buffer, root->port);
    } else if (root->state == YARD_TENSOR_ALLOCATED) {
        *out = yard_span_slice(root->memory.spans[root->port], 0, root->layout.size);
    } else if (root->state == YARD_TENSOR_IMPORTED) {
        *out = yard_span_slice(root->borrowed, 0, root->layout.size);
    } else {
        return refuse(tensor, YARD_INVALID_ARGUMENT, "it has no memory yet");
    }
    return YARD_OK;
}

static yard_status span_for_host(const yard_tensor *tensor, const yard_backing *backing, yard_span *out) {
    YARD_TRY(yard_tensor_span(tensor, backing, out));
    const yard_factory *factory = tensor->root->factory;
    if (!factory->maps) {
        return refuse(tensor, YARD_UNSUPPORTED,
                      factory_is_protected(factory) ? "it is protected from the host"
                                                    : "its factory does not map");
    }
    return YARD_OK;
}

yard_status yard_tensor_map(const yard_tensor *tensor, const yard_backing *backing, unsigned access,
                            yard_mapping *out) {
    yard_span span = {};
    YARD_TRY(span_for_host(tensor, backing, &span));
    yard_layout layout = yard_tensor_layout(tensor);
    // What lies between the rows belongs to others, and must survive a mapping that is only written.
    if (access != 0 && !layout_is_dense(&layout)) {
        access |= YARD_READ;
    }
    return named(tensor, yard_map(yard_span_slice(span, layout.offset, layout_reach(&layout)), access, out));
}

static yard_status copy_array(const yard_tensor *tensor, const yard_backing *backing, yard_queue *queue,
                              yard_span array, const size_t *strides, yard_access access) {
    yard_span span = {};
    YARD_TRY(span_for_host(tensor, backing, &span));
    yard_layout theirs, ours = yard_tensor_layout(tensor);
    YARD_TRY(layout_create(tensor->name, &tensor->shape, nullptr, nullptr, &theirs));
    if (strides != nullptr) {
        memcpy(theirs.strides, strides, tensor->shape.rank * sizeof *strides);
    }
    return named(tensor, access == YARD_WRITE ? layout_copy(queue, span, &ours, array, &theirs)
                                              : layout_copy(queue, array, &theirs, span, &ours));
}

yard_status yard_tensor_write(const yard_tensor *tensor, const yard_backing *backing, yard_queue *queue,
                              yard_span from, const size_t *strides) {
    return copy_array(tensor, backing, queue, from, strides, YARD_WRITE);
}

yard_status yard_tensor_read(const yard_tensor *tensor, const yard_backing *backing, yard_queue *queue,
                             yard_span to, const size_t *strides) {
    return copy_array(tensor, backing, queue, to, strides, YARD_READ);
}
