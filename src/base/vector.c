// The slow path of the growable array.
#include "base/vector.h"

#include <string.h>

#include "base/checked.h"
#include "base/os.h"
#include "base/status.h"

yard_status vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size) {
    size_t count = MAX(MAX(wanted, *capacity * 2), 8);
    size_t bytes;
    if (ckd_mul(&bytes, count, item_size) || bytes > PTRDIFF_MAX) {
        return out_of_host_memory();
    }
    void *storage;
    memcpy(&storage, items, sizeof storage);
    void *grown = realloc(storage, bytes);
    if (grown == nullptr) {
        return out_of_host_memory();
    }
    os_prefer_huge_pages(grown, bytes);
    memcpy(items, &grown, sizeof grown);
    *capacity = count;
    return YARD_OK;
}
