// A store of records that keep their type.
#include "base/records.h"

#include <string.h>

#include "base/checked.h"

enum {
    CHUNK_RECORDS = 256
};

/// The link between spare records follows the record, so that it overwrites nothing.
static char **spare_link(const records *store, char *record) {
    return (char **)(void *)(record + store->stride - sizeof(char *));
}

void records_init(records *store, size_t record_size) {
    *store = (records){.stride = align_up(record_size + sizeof(char *), CACHE_LINE)};
    lock_init(&store->guard);
}

void records_destroy(records *store) {
    for (size_t i = 0; i < store->chunks.count; i++) {
        free(store->chunks.items[i]);
    }
    VECTOR_FREE(&store->chunks);
    lock_destroy(&store->guard);
}

static void add_chunk(records *store) {
    char *chunk = aligned_alloc(CACHE_LINE, CHUNK_RECORDS * store->stride);
    if (chunk == NULL || VECTOR_PUSH(&store->chunks, chunk) != YARD_OK) {
        free(chunk);
        return;
    }
    memset(chunk, 0, CHUNK_RECORDS * store->stride);
    for (size_t i = CHUNK_RECORDS; i-- > 0;) {
        char *record = chunk + i * store->stride;
        *spare_link(store, record) = store->spare;
        store->spare = record;
    }
}

void *records_take(records *store) {
    lock_acquire(&store->guard);
    if (store->spare == NULL) {
        add_chunk(store);
    }
    char *record = store->spare;
    if (record != NULL) {
        store->spare = *spare_link(store, record);
    }
    lock_release(&store->guard);
    return record;
}

void records_give(records *store, void *record) {
    if (record == NULL) {
        return;
    }
    lock_acquire(&store->guard);
    *spare_link(store, record) = store->spare;
    store->spare = record;
    lock_release(&store->guard);
}

void records_each(records *store, void (*visit)(void *record)) {
    for (size_t i = 0; i < store->chunks.count * CHUNK_RECORDS; i++) {
        visit(store->chunks.items[i / CHUNK_RECORDS] + i % CHUNK_RECORDS * store->stride);
    }
}
