// The names of a graph's tensors and nodes.
#include "engine/names.h"

#include <string.h>

#include "base/checked.h"
#include "base/status.h"

constexpr size_t CHUNK_SIZE = 4 * KIB;

static yard_status add_chunk(name_store *store, size_t size) {
    YARD_TRY(VECTOR_RESERVE(&store->chunks, store->chunks.count + 1));
    char *chunk = malloc(size);
    if (chunk == nullptr) {
        return out_of_host_memory();
    }
    store->next = store->chunks.items[store->chunks.count++] = chunk;
    store->room = size;
    return YARD_OK;
}

/// Writes backwards from `end`, and returns the start. snprintf() took a third of the time to add a tensor.
static const char *spell_number(char *end, size_t number) {
    *--end = '\0';
    do {
        *--end = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    *--end = '#';
    return end;
}

yard_status names_keep(name_store *store, const char *name, size_t number, const char **out) {
    char spelled[24];
    name = name == nullptr ? spell_number(spelled + sizeof spelled, number) : name;
    size_t size = strlen(name) + 1;
    if (size > store->room) {
        YARD_TRY(add_chunk(store, MAX(size, CHUNK_SIZE)));
    }
    *out = memcpy(store->next, name, size);
    store->next += size;
    store->room -= size;
    return YARD_OK;
}

void names_destroy(name_store *store) {
    for (size_t i = 0; i < store->chunks.count; i++) {
        free(store->chunks.items[i]);
    }
    VECTOR_FREE(&store->chunks);
}
