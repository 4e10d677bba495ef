// Making memory, queues and events for a case, and writing and checking what memory holds.
#include <stdlib.h>

#include "support/suite.h"

unsigned char *pattern(size_t size, uint64_t seed) {
    size_t count = size / sizeof(uint64_t) + 1;
    uint64_t *words = scratch(count * sizeof *words);
    uint64_t state = random_next(&seed);
    for (size_t i = 0; i < count; i++) {
        words[i] = random_next(&state);
    }
    return (unsigned char *)words;
}

yard_pool *default_pool(yard_memory_kind kind) {
    yard_pool *pool = nullptr;
    ok(yard_device_pool(subject.device, kind, &pool));
    return pool;
}

yard_span place_on(yard_device *device, yard_memory_kind kind, size_t size) {
    if (kind == YARD_MEMORY_ORDINARY) {
        return yard_span_at(scratch(size), size);
    }
    yard_pool *pool = nullptr;
    yard_span span = {};
    ok(yard_device_pool(device, kind, &pool));
    ok(yard_pool_alloc(pool, nullptr, size, nullptr, &span));
    return span;
}

yard_span place(yard_memory_kind kind, size_t size) {
    return place_on(subject.device, kind, size);
}

yard_queue *new_queue(yard_device *device) {
    yard_queue *queue = nullptr;
    ok(yard_queue_create(device, &queue));
    return queue;
}

yard_event *new_event(yard_queue *queue, unsigned flags) {
    yard_event *event = nullptr;
    ok(yard_event_record(queue, flags, &event));
    return event;
}

void put_bytes(yard_span span, const void *bytes) {
    ok(yard_copy_now(subject.device, span, yard_span_at(bytes, span.size)));
}

void put_filled(yard_span span, unsigned char byte) {
    put_bytes(span, memset(scratch(span.size), byte, span.size));
}

void queue_fill(yard_queue *queue, yard_span span, unsigned char byte) {
    ok(yard_fill(queue, span, &byte, 1, nullptr));
}

typedef struct host_write {
    void *bytes;
    unsigned char byte;
    size_t size;
} host_write;

static yard_status write_on_host(void *context) {
    const host_write *write = context;
    memset(write->bytes, write->byte, write->size);
    return YARD_OK;
}

void queue_memset(yard_queue *queue, void *bytes, unsigned char byte, size_t size) {
    host_write *write = scratch(sizeof *write);
    *write = (host_write){bytes, byte, size};
    ok(yard_queue_call(queue, write_on_host, write));
}

static size_t first_difference(const unsigned char *actual, const unsigned char *expected, size_t size) {
    if (memcmp(actual, expected, size) == 0) {
        return size;
    }
    size_t index = 0;
    while (actual[index] == expected[index]) {
        index++;
    }
    return index;
}

/// Room for the largest comparison so far. Fresh pages would cost more than the copies under test.
static unsigned char *comparison_room(size_t size) {
    static unsigned char *room;
    static size_t capacity;
    if (size >= capacity) {
        free(room);
        capacity = 2 * size + 1;
        room = malloc(capacity);
    }
    if (room == nullptr) {
        abort();
    }
    return room;
}

void check_contents(yard_span span, const void *bytes, int filling, const char *file, int line) {
    unsigned char *actual = comparison_room(span.size * (bytes != nullptr ? 1 : 2));
    const unsigned char *expected = bytes != nullptr ? bytes : memset(actual + span.size, filling, span.size);
    // What an earlier comparison left here must not pass for the contents.
    memset(actual, span.size == 0 ? 0 : ~expected[0], span.size);
    ok(yard_copy_now(subject.device, yard_span_at(actual, span.size), span));

    size_t index = first_difference(actual, expected, span.size);
    if (index < span.size) {
        print_error("byte %zu of %zu is 0x%02x, not 0x%02x\n", index, span.size, actual[index],
                    expected[index]);
        _fail(file, line);
    }
}
