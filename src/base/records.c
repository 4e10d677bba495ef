// A store of records that keep their type.
#include "base/records.h"

#include <string.h>

#include "base/checked.h"
#include "base/os.h"

/// Chunks double up to a huge page. With many records, that saves a TLB miss on each one.
constexpr size_t FIRST_CHUNK = 16 * KIB;
constexpr size_t LARGEST_CHUNK = HUGE_PAGE;

static size_t chunk_size(size_t index) {
    return index < floor_log2(LARGEST_CHUNK / FIRST_CHUNK) ? FIRST_CHUNK << index : LARGEST_CHUNK;
}

/// The link between spare records follows the record, so that it overwrites nothing.
static char **spare_link(const records *store, char *record) {
    return (char **)(void *)(record + store->stride - sizeof(char *));
}

void records_init(records *store, size_t record_size) {
    *store = (records){.stride = align_up(record_size + sizeof(char *), CACHE_LINE)};
}

void records_destroy(records *store) {
    for (size_t i = 0; i < store->chunks.count; i++) {
        free(store->chunks.items[i]);
    }
    VECTOR_FREE(&store->chunks);
}

static void add_chunk(records *store) {
    size_t size = chunk_size(store->chunks.count);
    if (VECTOR_RESERVE(&store->chunks, store->chunks.count + 1) != YARD_OK) {
        return;
    }
    char *chunk = aligned_alloc(size == LARGEST_CHUNK ? size : CACHE_LINE, size);
    if (chunk == nullptr) {
        return;
    }
    store->chunks.items[store->chunks.count++] = chunk;
    os_prefer_huge_pages(chunk, size);
    memset(chunk, 0, size);
    for (size_t i = size / store->stride; i-- > 0;) {
        char *record = chunk + i * store->stride;
        *spare_link(store, record) = store->spare;
        store->spare = record;
    }
}

void *records_take(records *store) {
    latch_acquire(&store->guard);
    if (store->spare == nullptr) {
        add_chunk(store);
    }
    char *record = store->spare;
    if (record != nullptr) {
        store->spare = *spare_link(store, record);
    }
    latch_release(&store->guard);
    return record;
}

void records_give(records *store, void *record) {
    if (record == nullptr) {
        return;
    }
    latch_acquire(&store->guard);
    *spare_link(store, record) = store->spare;
    store->spare = record;
    latch_release(&store->guard);
}

static char *chunk_at(records *store, size_t index) {
    latch_acquire(&store->guard);
    char *chunk = index < store->chunks.count ? store->chunks.items[index] : nullptr;
    latch_release(&store->guard);
    return chunk;
}

void records_each(records *store, void (*visit)(void *record, void *context), void *context) {
    char *chunk;
    for (size_t index = 0; (chunk = chunk_at(store, index)) != nullptr; index++) {
        for (size_t i = 0; i < chunk_size(index) / store->stride; i++) {
            visit(chunk + i * store->stride, context);
        }
    }
}
