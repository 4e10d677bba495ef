// Small records of one size, taken from malloc in batches and kept for reuse.
//
// How many events and host functions are pending depends on timing. With a batch in hand, a workload that
// repeats does not call malloc each time that it gets a little further ahead of its device.
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>

constexpr int SPARES_PER_BATCH = 64;

typedef union spare {
    union spare *next;
    max_align_t alignment;
} spare;

typedef struct spares {
    pthread_mutex_t guard;
    spare *idle;
    spare *batches; ///< Each starts with the link to the next.
} spares;

static inline void spares_init(spares *store) {
    store->idle = store->batches = nullptr;
    pthread_mutex_init(&store->guard, nullptr);
}

/// Frees every record, taken or not.
static inline void spares_destroy(spares *store) {
    for (spare *batch; (batch = store->batches) != nullptr;) {
        store->batches = batch->next;
        free(batch);
    }
    pthread_mutex_destroy(&store->guard);
}

static inline void spare_push(spare **head, spare *record) {
    record->next = *head;
    *head = record;
}

/// `size` is the same in every call on a store. The contents are undefined. Null if out of memory.
static inline void *spares_take(spares *store, size_t size) {
    size_t stride = (size + sizeof(spare) - 1) / sizeof(spare);
    pthread_mutex_lock(&store->guard);
    spare *batch = store->idle == nullptr ? malloc((1 + SPARES_PER_BATCH * stride) * sizeof *batch) : nullptr;
    if (batch != nullptr) {
        spare_push(&store->batches, batch);
        for (size_t i = 0; i < SPARES_PER_BATCH; i++) {
            spare_push(&store->idle, batch + 1 + i * stride);
        }
    }
    spare *record = store->idle;
    if (record != nullptr) {
        store->idle = record->next;
    }
    pthread_mutex_unlock(&store->guard);
    return record;
}

static inline void spares_give(spares *store, void *record) {
    pthread_mutex_lock(&store->guard);
    spare_push(&store->idle, record);
    pthread_mutex_unlock(&store->guard);
}
