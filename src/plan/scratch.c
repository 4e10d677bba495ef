// Working memory from the caller's allocator.
#include "plan/scratch.h"

#include <stdlib.h>
#include <string.h>

#include "base/checked.h"

typedef struct header {
    alignas(max_align_t) list link;
    size_t size, serial;
} header;

static void *allocate_with_malloc(void *, size_t size) {
    return malloc(size);
}

static void release_with_free(void *, void *pointer, size_t) {
    free(pointer);
}

void scratch_init(scratch *memory, yard_plan_allocator allocator, lock *guard) {
    *memory = (scratch){.allocator = allocator, .guard = guard};
    if (allocator.allocate == nullptr) {
        *memory = (scratch){.allocator = {allocate_with_malloc, release_with_free, nullptr}};
    }
    list_init(&memory->arrays);
}

static void enter(scratch *memory) {
    if (memory->guard != nullptr) {
        lock_acquire(memory->guard);
    }
}

static void leave(scratch *memory) {
    if (memory->guard != nullptr) {
        lock_release(memory->guard);
    }
}

void *scratch_take(scratch *memory, size_t count, size_t item_size) {
    size_t size;
    if (ckd_mul(&size, count, item_size) || ckd_add(&size, size, sizeof(header))) {
        return nullptr;
    }
    enter(memory);
    header *start = memory->allocator.allocate(memory->allocator.context, size);
    leave(memory);
    if (start == nullptr) {
        return nullptr;
    }
    *start = (header){.size = size, .serial = memory->taken++};
    list_append(&memory->arrays, &start->link);
    return start + 1;
}

void *scratch_take_zeroed(scratch *memory, size_t count, size_t item_size) {
    void *array = scratch_take(memory, count, item_size);
    return array == nullptr ? nullptr : memset(array, 0, count * item_size);
}

void scratch_drop(scratch *memory, void *array) {
    if (array == nullptr) {
        return;
    }
    header *start = (header *)array - 1;
    list_remove(&start->link);
    if (memory->allocator.release != nullptr) {
        enter(memory);
        memory->allocator.release(memory->allocator.context, start, start->size);
        leave(memory);
    }
}

void scratch_rewind(scratch *memory, size_t mark) {
    while (!list_is_empty(&memory->arrays)) {
        header *newest = CONTAINER_OF(memory->arrays.previous, header, link);
        if (newest->serial < mark) {
            return;
        }
        scratch_drop(memory, newest + 1);
    }
}
