// Shorthands for the tests of pools.
#pragma once

#include "support/suite.h"

static inline yard_pool *new_pool(yard_pool_options options) {
    yard_pool *pool = nullptr;
    ok(yard_pool_create(subject.device, &options, &pool));
    return pool;
}

static inline yard_pool *limited_pool(size_t limit) {
    return new_pool((yard_pool_options){.limit = limit});
}

static inline yard_span take(yard_pool *pool, yard_queue *queue, size_t size) {
    yard_span span = {};
    ok(yard_pool_alloc(pool, queue, size, nullptr, &span));
    return span;
}

static inline yard_span take_filled(yard_pool *pool, yard_queue *queue, size_t size, unsigned char byte) {
    yard_span span = take(pool, queue, size);
    queue_fill(queue, span, byte);
    return span;
}

static inline yard_pool_statistics measure(yard_pool *pool) {
    yard_pool_statistics statistics = {};
    ok(yard_pool_measure(pool, &statistics));
    return statistics;
}
