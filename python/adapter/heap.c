// Best fit over a sorted array of blocks. The scan is linear: heaps serve captures, which happen once.
#include "heap.h"

#include <stdlib.h>
#include <string.h>

constexpr size_t MEBIBYTE = (size_t)1 << 20;
constexpr size_t SMALL_SEGMENT = 2 * MEBIBYTE;
constexpr size_t LARGE_SEGMENT = 16 * MEBIBYTE;

// One allocation adds at most a segment, or a free block on each side.
static yard_status make_room(block_heap *heap) {
    if (heap->count + 2 <= heap->capacity) {
        return YARD_OK;
    }
    size_t capacity = 2 * heap->capacity + 16;
    heap_block *blocks = realloc(heap->blocks, capacity * sizeof *blocks);
    if (blocks == nullptr) {
        return yard_fail(YARD_OUT_OF_MEMORY, "cannot allocate a list of %zu blocks", capacity);
    }
    heap->blocks = blocks;
    heap->capacity = capacity;
    return YARD_OK;
}

static void insert_block(block_heap *heap, size_t index, heap_block block) {
    memmove(&heap->blocks[index + 1], &heap->blocks[index], (heap->count - index) * sizeof block);
    heap->blocks[index] = block;
    heap->count++;
}

static void remove_block(block_heap *heap, size_t index) {
    heap->count--;
    memmove(&heap->blocks[index], &heap->blocks[index + 1], (heap->count - index) * sizeof *heap->blocks);
}

static size_t count_starting_up_to(const block_heap *heap, const void *pointer) {
    size_t low = 0, high = heap->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((uintptr_t)heap->blocks[middle].pointer <= (uintptr_t)pointer) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

const heap_block *heap_find(const block_heap *heap, const void *pointer) {
    size_t before = count_starting_up_to(heap, pointer);
    if (before == 0) {
        return nullptr;
    }
    const heap_block *block = &heap->blocks[before - 1];
    return (uintptr_t)pointer - (uintptr_t)block->pointer < block->size ? block : nullptr;
}

// Cuts a free block in two, `size` bytes from its start.
static void split_block(block_heap *heap, size_t index, size_t size) {
    heap_block *block = &heap->blocks[index];
    heap_block rest = {.pointer = block->pointer + size, .size = block->size - size, .stream = block->stream};
    block->size = size;
    insert_block(heap, index + 1, rest);
}

static void occupy_start(block_heap *heap, size_t index, size_t requested) {
    if (heap->blocks[index].size > heap_block_size(requested)) {
        split_block(heap, index, heap_block_size(requested));
    }
    heap->blocks[index].requested = requested;
}

// Returns the count if no block fits.
static size_t best_fit(const block_heap *heap, const void *stream, size_t size) {
    size_t best = heap->count, best_size = SIZE_MAX;
    for (size_t i = 0; i < heap->count; i++) {
        const heap_block *block = &heap->blocks[i];
        if (block->requested == 0 && block->stream == stream && block->size >= size &&
            block->size < best_size) {
            best = i;
            best_size = block->size;
        }
    }
    return best;
}

static size_t segment_size_for(size_t size) {
    if (size <= SMALL_SEGMENT / 2) {
        return SMALL_SEGMENT;
    }
    return size <= LARGE_SEGMENT / 2 ? LARGE_SEGMENT : heap_block_size(size);
}

static yard_status add_segment(block_heap *heap, yard_pool *pool, void *stream, size_t size, size_t *index) {
    // With no queue, the pool gives memory that any stream may use at once.
    yard_alloc_options options = {.alignment = HEAP_ALIGNMENT, .label = "PyTorch private pool"};
    yard_span span;
    YARD_TRY(yard_pool_alloc(pool, nullptr, size, &options, &span));
    heap_block block = {.pointer = span.pointer, .size = size, .stream = stream, .starts_segment = true};
    *index = count_starting_up_to(heap, span.pointer);
    insert_block(heap, *index, block);
    return YARD_OK;
}

yard_status heap_alloc(block_heap *heap, yard_pool *pool, void *stream, size_t size, void **out) {
    if (size > SIZE_MAX / 2) {
        return yard_fail(YARD_OUT_OF_MEMORY, "cannot allocate %s", yard_size_text_of(size).text);
    }
    YARD_TRY(make_room(heap));
    size_t index = best_fit(heap, stream, size);
    if (index == heap->count) {
        YARD_TRY(add_segment(heap, pool, stream, segment_size_for(size), &index));
    }
    occupy_start(heap, index, size);
    *out = heap->blocks[index].pointer;
    return YARD_OK;
}

yard_status heap_alloc_at(block_heap *heap, void *pointer, size_t size) {
    YARD_TRY(make_room(heap));
    const heap_block *block = heap_find(heap, pointer);
    size_t offset = block == nullptr ? 0 : (size_t)((char *)pointer - block->pointer);
    if (block == nullptr || block->requested != 0 || size > block->size - offset) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the %zu bytes at %p are not free in this pool", size,
                         pointer);
    }
    size_t index = (size_t)(block - heap->blocks);
    if (offset > 0) {
        split_block(heap, index++, offset);
    }
    occupy_start(heap, index, size);
    return YARD_OK;
}

static bool ends_segment(const block_heap *heap, size_t index) {
    return index + 1 == heap->count || heap->blocks[index + 1].starts_segment;
}

static void merge_with_next(block_heap *heap, size_t index) {
    heap_block *block = &heap->blocks[index];
    if (!ends_segment(heap, index) && block[0].requested == 0 && block[1].requested == 0) {
        block[0].size += block[1].size;
        remove_block(heap, index + 1);
    }
}

void heap_free(block_heap *heap, void *pointer) {
    size_t index = count_starting_up_to(heap, pointer) - 1;
    heap->blocks[index].requested = 0;
    merge_with_next(heap, index);
    if (index > 0) {
        merge_with_next(heap, index - 1);
    }
}

static bool free_segment(yard_queue *queue, const void *pointer) {
    yard_allocation segment;
    return yard_pointer_lookup(yard_device_runtime(yard_queue_device(queue)), pointer, &segment) == YARD_OK &&
           yard_free(queue, segment.span) == YARD_OK;
}

void heap_trim(block_heap *heap, yard_queue *queue) {
    for (size_t i = heap->count; i-- > 0;) {
        const heap_block *block = &heap->blocks[i];
        bool is_empty_segment = block->requested == 0 && block->starts_segment && ends_segment(heap, i);
        if (is_empty_segment && free_segment(queue, block->pointer)) {
            remove_block(heap, i);
        }
    }
    if (heap->count == 0) {
        free(heap->blocks);
        *heap = (block_heap){};
    }
}
