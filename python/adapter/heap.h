// Memory that its owner keeps after blocks in it are freed, as a CUDA graph must.
//
// A heap takes segments from a pool and cuts blocks from them. A segment serves one stream, so reuse needs no
// event and no call on a stream that may be capturing. A block can be put back at its old address, which is
// how a checkpoint is restored. A heap starts as all zeros, and is not thread-safe.
#pragma once

#include "memyard/pool.h"

#ifdef __cplusplus
extern "C" {
#endif

/// What PyTorch's own allocator gives, and so what kernels have come to rely on.
constexpr size_t HEAP_ALIGNMENT = 512;

typedef struct heap_block {
    char *pointer;
    size_t size;
    size_t requested; ///< 0 if the block is free.
    void *stream;
    bool starts_segment;
} heap_block;

typedef struct block_heap {
    heap_block *blocks; ///< By address. They cover the segments.
    size_t count, capacity;
} block_heap;

static inline size_t heap_block_size(size_t requested) {
    return (requested + HEAP_ALIGNMENT - 1) / HEAP_ALIGNMENT * HEAP_ALIGNMENT;
}

/// `size` is not 0. Segments have a label, which tells them from the pool's plain allocations.
yard_status heap_alloc(block_heap *heap, yard_pool *pool, void *stream, size_t size, void **out);

/// Allocates the bytes at `pointer`, which must be free and lie in one segment.
yard_status heap_alloc_at(block_heap *heap, void *pointer, size_t size);

/// The block that holds the byte at `pointer`, or null. Valid until the heap changes.
const heap_block *heap_find(const block_heap *heap, const void *pointer);

/// `pointer` is the start of an allocated block.
void heap_free(block_heap *heap, void *pointer);

/// Frees the empty segments on `queue`. Other streams must be done with them. A heap that this leaves without
/// blocks owns nothing.
void heap_trim(block_heap *heap, yard_queue *queue);

#ifdef __cplusplus
}
#endif
