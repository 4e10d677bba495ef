// Pools over the user's own allocator.
#include "memory/pools.h"

constexpr int MAX_SLABS = 1024;

/// Its handles are numbers, so any arithmetic on one is caught.
typedef struct numbered_allocator {
    char *slabs[MAX_SLABS];
    size_t sizes[MAX_SLABS];
    size_t taken, given_back, budget;
} numbered_allocator;

static yard_status allocate(void *context, size_t size, size_t alignment, void **handle) {
    numbered_allocator *self = context;
    if (size > self->budget || self->taken == MAX_SLABS) {
        return yard_fail(YARD_OUT_OF_MEMORY, "the budget is spent");
    }
    char *bytes = scratch(size + alignment);
    self->slabs[self->taken] = bytes + -(uintptr_t)bytes % alignment;
    self->sizes[self->taken] = size;
    self->budget -= size;
    *handle = (void *)self->taken++;
    return YARD_OK;
}

static void give_back(void *context, void *handle) {
    numbered_allocator *self = context;
    size_t number = (size_t)handle;
    // A checker that still thinks the memory is off limits would object.
    memset(self->slabs[number], 0, self->sizes[number]);
    self->slabs[number] = nullptr;
    self->budget += self->sizes[number];
    self->given_back++;
}

static yard_status region_at(void *context, void *handle, size_t offset, yard_external *out) {
    const numbered_allocator *self = context;
    out->pointer = self->slabs[(size_t)handle] + offset;
    return YARD_OK;
}

static bool starts_a_slab(const numbered_allocator *numbers, char byte) {
    bool found = false;
    for (size_t i = 0; i < numbers->taken; i++) {
        found |= numbers->slabs[i] != nullptr && numbers->slabs[i][0] == byte;
    }
    return found;
}

static yard_pool *pool_over(numbered_allocator *numbers) {
    require(subject.info->import_sources & YARD_SOURCE_HOST);
    yard_allocator allocator = {numbers, YARD_SOURCE_HOST, allocate, give_back, region_at};
    yard_pool *pool = new_pool((yard_pool_options){.allocator = &allocator});
    memset(&allocator, 0, sizeof allocator);
    return pool;
}

CASE(pool_carves_up_what_the_allocator_gives_and_returns_it) {
    numbered_allocator *numbers = scratch(sizeof *numbers);
    numbers->budget = 256 * MIB;
    yard_pool *pool = pool_over(numbers);
    yard_span spans[10];
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        spans[i] = take_filled(pool, subject.queue, 1000, (unsigned char)(i + 1));
    }
    finish(subject.queue);
    size_t slabs = numbers->taken - numbers->given_back;
    assert_true(starts_a_slab(numbers, 1));
    assert_int_equal(mock_bytes_held(subject.device, YARD_MEMORY_DEVICE), 0);
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        expect_filled(spans[i], (int)i + 1);
        queue_fill(subject.queue, spans[i], 0);
        ok(yard_free(subject.queue, spans[i]));
    }
    ok(yard_pool_destroy(pool));
    assert_int_equal(numbers->given_back, numbers->taken);
    end_if_disturbed();
    assert_in_range(slabs, 1, 2);
}

CASE(allocator_that_runs_dry_gets_its_idle_slabs_back_first) {
    numbered_allocator *numbers = scratch(sizeof *numbers);
    numbers->budget = 8 * MIB;
    yard_pool *pool = pool_over(numbers);
    ok(yard_free(subject.queue, take_filled(pool, subject.queue, 3 * MIB, 1)));
    expect_filled(take_filled(pool, subject.queue, 7 * MIB, 2), 2);
    yard_span span;
    refused(yard_pool_alloc(pool, subject.queue, 4 * MIB, nullptr, &span), YARD_OUT_OF_MEMORY, nullptr);
}

CASE(allocator_needs_a_source_that_the_device_imports) {
    require(!(subject.info->import_sources & YARD_SOURCE_PROTECTED));
    yard_allocator allocator = {nullptr, YARD_SOURCE_PROTECTED, allocate, give_back, region_at};
    yard_pool *pool = nullptr;
    refused(yard_pool_create(subject.device, &(yard_pool_options){.allocator = &allocator}, &pool),
            YARD_UNSUPPORTED, nullptr);
}
