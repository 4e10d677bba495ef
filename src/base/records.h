// A thread-safe store of records of one size, which keep their type until the store is destroyed.
//
// So a stale handle can still be read and recognised, and a steady workload never calls malloc.
#pragma once

#include "base/lock.h"
#include "base/vector.h"

typedef struct records {
    latch guard;
    size_t stride;
    char *spare;
    VECTOR(char *) chunks;
} records;

void records_init(records *store, size_t record_size);
void records_destroy(records *store);

/// Gives a record on a cache line's edge: as it was given back, or all zero. Null if out of memory.
void *records_take(records *store);

/// Null is ignored.
void records_give(records *store, void *record);

/// Visits every record, taken or not. Other threads may be using them meanwhile.
void records_each(records *store, void (*visit)(void *record, void *context), void *context);
