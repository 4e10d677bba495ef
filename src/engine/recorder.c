// Turning begin and end calls into lifetimes.
#include "base/checked.h"
#include "base/status.h"
#include "engine/factory.h"
#include "engine/tensor.h"

struct yard_recorder {
    yard_arena *arena;
    VECTOR(lifetime) buffers; ///< `upper` is 0 until the end.
    VECTOR(yard_tensor *) tensors;
    /// Moves only at the first end after a begin, so that each tick is a peak of live buffers.
    int64_t clock;
    bool just_began, is_sealed;
};

yard_status yard_recorder_create(yard_arena *arena, yard_recorder **out) {
    REQUIRE(arena);
    REQUIRE(out);
    yard_recorder *recorder = calloc(1, sizeof *recorder);
    if (recorder == nullptr) {
        return out_of_host_memory();
    }
    recorder->arena = arena;
    *out = recorder;
    return YARD_OK;
}

static void finish(yard_recorder *recorder, yard_group *group) {
    for (size_t i = 0; i < recorder->tensors.count; i++) {
        tensor_leave_recorder(recorder->tensors.items[i], group);
    }
    VECTOR_FREE(&recorder->tensors);
    VECTOR_FREE(&recorder->buffers);
    recorder->is_sealed = true;
}

void yard_recorder_destroy(yard_recorder *recorder) {
    if (recorder != nullptr) {
        finish(recorder, nullptr);
        free(recorder);
    }
}

static yard_status check_open(const yard_recorder *recorder) {
    REQUIRE(recorder);
    return recorder->is_sealed ? yard_fail(YARD_INVALID_ARGUMENT, "the recorder is sealed") : YARD_OK;
}

yard_status yard_recorder_begin(yard_recorder *recorder, size_t heap, size_t *buffer) {
    YARD_TRY(check_open(recorder));
    REQUIRE(buffer);
    if (arena_heap_at(recorder->arena, heap) == nullptr) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the arena has no heap %zu", heap);
    }
    if (recorder->buffers.count == YARD_PLAN_MAX_BUFFERS) {
        return yard_fail(YARD_INVALID_ARGUMENT, "a recording has at most %d buffers", YARD_PLAN_MAX_BUFFERS);
    }
    YARD_TRY(VECTOR_PUSH(&recorder->buffers, (lifetime){.lower = recorder->clock, .heap = heap}));
    recorder->just_began = true;
    *buffer = recorder->buffers.count - 1;
    return YARD_OK;
}

yard_status recorder_begin_tensor(yard_recorder *recorder, yard_tensor *root) {
    YARD_TRY(check_open(recorder));
    heap_route route;
    YARD_TRY(arena_route(recorder->arena, &root->factory->heap, root->factory->device, ANY_SOURCE, &route));
    YARD_TRY(VECTOR_RESERVE(&recorder->tensors, recorder->tensors.count + 1));
    YARD_TRY(yard_recorder_begin(recorder, route.heap, &root->buffer));
    recorder->tensors.items[recorder->tensors.count++] = root;
    recorder->buffers.items[root->buffer].name = root->name;
    root->port = route.port;
    return YARD_OK;
}

void recorder_mark_end(yard_recorder *recorder, size_t buffer) {
    recorder->clock += recorder->just_began;
    recorder->just_began = false;
    recorder->buffers.items[buffer].upper = recorder->clock;
}

yard_status yard_recorder_end(yard_recorder *recorder, size_t buffer, size_t size, size_t alignment) {
    YARD_TRY(check_open(recorder));
    if (buffer >= recorder->buffers.count || recorder->buffers.items[buffer].upper != 0) {
        return yard_fail(YARD_INVALID_ARGUMENT, "buffer %zu is not live", buffer);
    }
    if (alignment != 0 && !is_power_of_two(alignment)) {
        return yard_fail(YARD_INVALID_ARGUMENT, "buffer %zu: alignment %zu is not a power of two", buffer,
                         alignment);
    }
    lifetime *life = &recorder->buffers.items[buffer];
    if (alignment == 0) {
        alignment = tensor_alignment_on(arena_heap_at(recorder->arena, life->heap)->device);
    }
    life->size = size;
    life->alignment = alignment;
    recorder_mark_end(recorder, buffer);
    return YARD_OK;
}

static void measure_tensors(yard_recorder *recorder) {
    for (size_t i = 0; i < recorder->tensors.count; i++) {
        const yard_tensor *root = recorder->tensors.items[i];
        lifetime *life = &recorder->buffers.items[root->buffer];
        life->size = root->layout.size;
        life->alignment = MAX(root->layout.alignment, tensor_alignment_on(root->factory->device));
        if (root->open_count > 0) {
            life->upper = recorder->clock + 1;
        }
    }
}

yard_status yard_recorder_seal(yard_recorder *recorder, const yard_planning *planning, yard_group **out) {
    YARD_TRY(check_open(recorder));
    REQUIRE(out);
    measure_tensors(recorder);
    for (size_t i = 0; i < recorder->buffers.count; i++) {
        if (recorder->buffers.items[i].upper == 0) {
            return yard_fail(YARD_INVALID_ARGUMENT, "buffer %zu has not ended, so its size is unknown", i);
        }
    }
    YARD_TRY(arena_plan(recorder->arena, recorder->buffers.items, recorder->buffers.count, planning, out));
    finish(recorder, *out);
    return YARD_OK;
}
