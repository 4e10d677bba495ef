// Tensors and views: layouts, copies, mappings, plans and imports.
#include "engine/kit.h"

static yard_tensor *new_tensor(const yard_factory *factory, yard_shape shape) {
    yard_tensor *tensor = nullptr;
    ok(yard_tensor_create(factory, "subject", shape, &tensor));
    at_end(destroy_tensor, tensor);
    return tensor;
}

static const yard_factory *ranked(size_t rank) {
    return yard_context_factory(new_context(new_registry(), subject.device), rank);
}

static const void *read_all(const yard_tensor *tensor, const yard_backing *backing, size_t size) {
    void *bytes = scratch(size);
    ok(yard_tensor_read(tensor, backing, subject.queue, yard_span_at(bytes, size), nullptr));
    finish(subject.queue);
    return bytes;
}

/// As reported to Arm Compute Library: the padded size must be known in time to provide the memory.
CASE(the_padded_layout_can_be_asked_before_there_is_memory_and_freezes_after) {
    yard_tensor *tensor = new_tensor(ranked(0), YARD_SHAPE(YARD_F32, 2, 3, 5));
    assert_int_equal(yard_tensor_layout(tensor).size, 120);
    ok(yard_tensor_require(tensor,
                           &(yard_requirements){.before = {0, 1, 2}, .after = {0, 0, 1}, .alignment = 1024}));
    ok(yard_tensor_require(tensor, &(yard_requirements){.before = {0, 0, 1}, .after = {0, 2, 0}}));
    yard_layout layout = yard_tensor_layout(tensor);
    assert_true(layout.strides[2] == 4 && layout.strides[1] == 8 * 4 && layout.strides[0] == 6 * 8 * 4);
    assert_true(layout.offset == 8 * 4 + 2 * 4 && layout.size == 2 * 6 * 8 * 4 && layout.alignment == 1024);

    yard_span span;
    refused(yard_tensor_span(tensor, nullptr, &span), YARD_INVALID_ARGUMENT, "no memory");
    ok(yard_tensor_allocate(tensor));
    ok(yard_tensor_span(tensor, nullptr, &span));
    assert_true(span.size == layout.size && (uintptr_t)span.pointer % 1024 == 0);
    refused(yard_tensor_require(tensor, &(yard_requirements){.after = {1}}), YARD_INVALID_ARGUMENT,
            "already backed");
}

CASE(a_shape_that_cannot_be_is_refused) {
    yard_tensor *tensor = nullptr;
    refused(yard_tensor_create(ranked(0), "huge", YARD_SHAPE(YARD_F64, SIZE_MAX / 16, 4), &tensor),
            YARD_OVERFLOW, "huge");
    refused(yard_tensor_create(ranked(0), "deep", (yard_shape){.rank = 9}, &tensor), YARD_INVALID_ARGUMENT,
            "rank");
    refused(yard_tensor_create(ranked(0), "odd", (yard_shape){.type = 99}, &tensor), YARD_INVALID_ARGUMENT,
            "type");
}

CASE(copies_cross_differing_strides) {
    yard_tensor *tensor = new_tensor(ranked(0), YARD_SHAPE(YARD_U16, 3, 2));
    ok(yard_tensor_require(tensor, &(yard_requirements){.before = {1, 3}, .after = {0, 2}}));
    ok(yard_tensor_allocate(tensor));
    static const uint16_t transposed[] = {1, 3, 5, 2, 4, 6}, expected[] = {1, 2, 3, 4, 5, 6};
    yard_span from = yard_span_at(transposed, sizeof transposed);
    ok(yard_tensor_write(tensor, nullptr, subject.queue, from, (size_t[]){2, 6}));
    assert_memory_equal(read_all(tensor, nullptr, sizeof expected), expected, sizeof expected);
    refused(yard_tensor_write(tensor, nullptr, subject.queue, from, (size_t[]){6, 2}), YARD_OUT_OF_RANGE,
            "subject");
}

CASE(a_view_of_a_view_maps_its_own_elements_and_outlives_its_root) {
    yard_tensor *root = nullptr, *outer = nullptr, *inner = nullptr;
    ok(yard_tensor_create(ranked(0), "root", YARD_SHAPE(YARD_U8, 4, 4), &root));
    ok(yard_tensor_view(root, "outer", (size_t[]){1, 0}, (size_t[]){3, 4}, &outer));
    ok(yard_tensor_view(outer, "inner", (size_t[]){1, 1}, (size_t[]){2, 2}, &inner));
    refused(yard_tensor_view(outer, "stray", (size_t[]){1, 0}, (size_t[]){3, 4}, &inner), YARD_OUT_OF_RANGE,
            "view \"stray\" is outside \"outer\"");
    refused(yard_tensor_allocate(inner), YARD_INVALID_ARGUMENT, "view");
    ok(yard_tensor_require(root, &(yard_requirements){.before = {0, 1}}));
    ok(yard_tensor_allocate(root));
    ok(yard_tensor_write(root, nullptr, subject.queue, yard_span_at("abcdefghijklmnop", 16), nullptr));
    yard_tensor_destroy(root);
    at_end(destroy_tensor, inner);
    at_end(destroy_tensor, outer);

    yard_mapping mapping;
    ok(yard_tensor_map(inner, nullptr, YARD_WRITE, &mapping));
    memset(mapping.pointer, '1', 2);
    memset((char *)mapping.pointer + yard_tensor_layout(inner).strides[0], '2', 2);
    ok(yard_unmap(&mapping));
    assert_memory_equal(read_all(outer, nullptr, 12), "efghi11lm22p", 12);
}

CASE(a_view_prolongs_the_life_of_its_root_in_a_plan) {
    yard_arena *arena = new_arena(nullptr, 0);
    yard_recorder *recorder = new_recorder(arena);
    const yard_factory *factory = ranked(0);
    yard_shape shape = YARD_SHAPE(YARD_U8, 4096);
    yard_tensor *root = new_tensor(factory, shape), *during = new_tensor(factory, shape);
    yard_tensor *after = new_tensor(factory, shape), *view = nullptr;
    ok(yard_tensor_begin(root, recorder));
    ok(yard_tensor_view(root, nullptr, (size_t[]){16}, (size_t[]){16}, &view));
    at_end(destroy_tensor, view);
    ok(yard_tensor_end(root));
    ok(yard_tensor_begin(during, recorder));
    ok(yard_tensor_end(view));
    ok(yard_tensor_begin(after, recorder));
    ok(yard_tensor_require(during, &(yard_requirements){.after = {4096}}));
    yard_group *group = nullptr;
    ok(yard_recorder_seal(recorder, nullptr, &group));
    assert_int_equal(yard_group_plan(group)->arena_size, 3 * 4096);
    assert_int_equal(yard_tensor_state_of(view), YARD_TENSOR_PLANNED);

    yard_backing *backing = new_backing(arena);
    const unsigned char *bytes = pattern(4096, 1);
    ok(yard_tensor_write(root, backing, subject.queue, yard_span_at(bytes, 4096), nullptr));
    ok(yard_tensor_write(during, backing, subject.queue, yard_span_at(pattern(4096, 2), 4096), nullptr));
    assert_memory_equal(read_all(view, backing, 16), bytes + 16, 16);

    yard_span span;
    refused(yard_tensor_span(root, nullptr, &span), YARD_INVALID_ARGUMENT, "needs a backing");
    yard_group_withdraw(group);
    refused(yard_tensor_span(view, backing, &span), YARD_INVALID_ARGUMENT, "withdrawn");
}

CASE(a_tensor_is_probed_imported_reimported_and_unimported_without_a_copy) {
    require(imports(YARD_SOURCE_HOST));
    yard_tensor *tensor = new_tensor(ranked(1), YARD_SHAPE(YARD_U8, 256));
    unsigned char *first = aligned_pattern(300, 1), *second = aligned_pattern(256, 2);
    size_t *released = scratch(sizeof *released);
    yard_external memory = {YARD_SOURCE_HOST, first, .size = 300, .release = count_release,
                            .context = released};
    ok(yard_tensor_probe(tensor, &memory));
    assert_int_equal(yard_tensor_state_of(tensor), YARD_TENSOR_WAITING);
    ok(yard_tensor_import(tensor, &memory));
    ok(yard_tensor_write(tensor, nullptr, subject.queue, yard_span_at(second, 256), nullptr));
    finish(subject.queue);
    assert_memory_equal(first, second, 256);

    memory.pointer = aligned_pattern(300, 3);
    assert_int_equal(*released, 0);
    ok(yard_tensor_import(tensor, &memory));
    assert_int_equal(*released, 1);
    assert_memory_equal(read_all(tensor, nullptr, 256), memory.pointer, 256);
    ok(yard_tensor_unback(tensor));
    assert_true(*released == 2 && yard_tensor_state_of(tensor) == YARD_TENSOR_WAITING);
}

CASE(a_tensor_imports_a_descriptor) {
    yard_tensor *tensor = new_tensor(ranked(1), YARD_SHAPE(YARD_U8, 4096));
    const unsigned char *bytes = pattern(8192, 1);
    yard_external file = {YARD_SOURCE_DESCRIPTOR, .descriptor = new_descriptor(bytes, 8192), .offset = 4096,
                          .size = 4096};
    require(yard_import_probe(subject.device, &file) != YARD_UNSUPPORTED);
    ok(yard_tensor_import(tensor, &file));
    assert_memory_equal(read_all(tensor, nullptr, 4096), bytes + 4096, 4096);
}

CASE(a_tensor_imports_a_native_handle_of_its_own_context_only) {
    require(imports(YARD_SOURCE_NATIVE));
    yard_tensor *tensor = new_tensor(ranked(1), YARD_SHAPE(YARD_U8, 4096));
    const unsigned char *bytes = pattern(4096, 1);
    yard_span owner = place(YARD_MEMORY_DEVICE, 4096);
    put_bytes(owner, bytes);
    yard_external native;
    ok(yard_export(owner, YARD_SOURCE_NATIVE, &native));
    ok(yard_tensor_import(tensor, &native));
    assert_memory_equal(read_all(tensor, nullptr, 4096), bytes, 4096);
    if (is_backend("discrete")) {
        yard_device *other = find_device(subject.info->index == 0 ? "discrete:1" : "discrete:0");
        ok(yard_export(place_on(other, YARD_MEMORY_DEVICE, 4096), YARD_SOURCE_NATIVE, &native));
        refused(yard_tensor_import(tensor, &native), YARD_INVALID_ARGUMENT, "context");
        assert_memory_equal(read_all(tensor, nullptr, 4096), bytes, 4096);
    }
}

/// Among them, as reported to Arm Compute Library, an unpadded buffer for a padded tensor.
CASE(an_import_is_refused_with_the_reason) {
    require(imports(YARD_SOURCE_HOST));
    yard_shape shape = YARD_SHAPE(YARD_F32, 8, 8);
    size_t *released = scratch(sizeof *released);
    yard_external memory = {YARD_SOURCE_HOST, aligned_pattern(4096, 1), .size = 256, .release = count_release,
                            .context = released};
    refused(yard_tensor_import(new_tensor(ranked(0), shape), &memory), YARD_UNSUPPORTED, "source");

    yard_tensor *tensor = new_tensor(ranked(1), shape);
    ok(yard_tensor_require(tensor, &(yard_requirements){.after = {0, 4}}));
    refused(yard_tensor_import(tensor, &memory), YARD_OUT_OF_RANGE, "384 are needed");
    memory.size = 384;
    memory.offset = 2;
    refused(yard_tensor_probe(tensor, &memory), YARD_INVALID_ARGUMENT, "misaligned");
    memory.offset = 0;
    ok(yard_tensor_allocate(tensor));
    refused(yard_tensor_import(tensor, &memory), YARD_INVALID_ARGUMENT, "already backed");
    assert_int_equal(*released, 0);
}

CASE(a_protected_tensor_is_never_shown_to_the_host) {
    require(imports(YARD_SOURCE_PROTECTED));
    yard_context *context = protected_context(new_registry());
    yard_tensor *tensor = new_tensor(yard_context_factory(context, 0), YARD_SHAPE(YARD_U8, 64));
    ok(yard_tensor_allocate(tensor));
    yard_mapping mapping;
    yard_span host = yard_span_at(scratch(64), 64), span;
    refused(yard_tensor_map(tensor, nullptr, YARD_READ, &mapping), YARD_UNSUPPORTED, "protected");
    refused(yard_tensor_read(tensor, nullptr, subject.queue, host, nullptr), YARD_UNSUPPORTED, "protected");
    ok(yard_tensor_span(tensor, nullptr, &span));
    refused(yard_copy(subject.queue, host, span, nullptr), YARD_UNSUPPORTED, "protected");
}
