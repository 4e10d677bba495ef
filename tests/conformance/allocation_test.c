// Allocating, freeing and looking up each kind of memory.
#include "support/suite.h"

#define EACH_POOL(kind)                                                                                      \
    EACH_KIND(kind, subject.device)                                                                          \
    if ((kind) != YARD_MEMORY_ORDINARY)

static yard_span allocate_with(yard_memory_kind kind, size_t size, yard_alloc_options options) {
    yard_pool *pool = default_pool(kind);
    yard_span span = {};
    ok(yard_pool_alloc(pool, subject.queue, size, &options, &span));
    return span;
}

CASE(allocations_hold_their_own_bytes) {
    const size_t sizes[] = {1, 255, 257, 4 * KIB, 70 * KIB + 3};
    EACH_POOL(kind) {
        yard_span spans[COUNT_OF(sizes)];
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            ok(yard_alloc(subject.queue, kind, sizes[i], &spans[i]));
            assert_int_equal(spans[i].size, sizes[i]);
            assert_int_equal((uintptr_t)spans[i].pointer % 256, 0);
            assert_int_equal(spans[i].pointer != nullptr,
                             kind != YARD_MEMORY_DEVICE || has(YARD_HAS_POINTERS));
            queue_fill(subject.queue, spans[i], (unsigned char)(i + 1));
        }
        finish(subject.queue);
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            expect_filled(spans[i], (int)i + 1);
            ok(yard_free(subject.queue, spans[i]));
        }
    }
}

CASE(host_can_use_memory_that_is_said_to_be_accessible) {
    EACH_POOL(kind) {
        yard_span span = place(kind, 10000);
        yard_allocation allocation;
        ok(yard_span_describe(span, &allocation));
        assert_int_equal(allocation.host_accessible, kind != YARD_MEMORY_DEVICE || has(YARD_HAS_HOST_ACCESS));
        if (allocation.host_accessible) {
            const unsigned char *bytes = pattern(span.size, kind);
            yard_span device = place(YARD_MEMORY_DEVICE, span.size);
            memcpy(span.pointer, bytes, span.size);
            ok(yard_copy(subject.queue, device, span, nullptr));
            queue_fill(subject.queue, span, 9);
            finish(subject.queue);
            assert_int_equal(((unsigned char *)span.pointer)[span.size - 1], 9);
            expect_bytes(device, bytes);
        }
    }
}

CASE(any_power_of_two_alignment_is_honoured) {
    EACH_POOL(kind) {
        yard_span spans[25];
        size_t count = kind == YARD_MEMORY_MANAGED ? 21 : COUNT_OF(spans);
        for (size_t power = 0; power < count; power++) {
            size_t alignment = (size_t)1 << power;
            spans[power] = allocate_with(kind, 100 + power, (yard_alloc_options){.alignment = alignment});
            assert_int_equal((uintptr_t)spans[power].pointer % alignment, 0);
            queue_fill(subject.queue, spans[power], (unsigned char)power);
        }
        for (size_t power = 0; power < count; power++) {
            expect_filled(spans[power], (int)power);
            ok(yard_free(subject.queue, spans[power]));
        }
    }
}

CASE(empty_allocation_can_be_copied_and_freed) {
    yard_span empty;
    ok(yard_alloc(subject.queue, YARD_MEMORY_DEVICE, 0, &empty));
    assert_int_equal(empty.size, 0);
    ok(yard_copy(subject.queue, empty, yard_span_at(nullptr, 0), nullptr));
    refused(yard_copy(subject.queue, empty, yard_span_at("x", 1), nullptr), YARD_OUT_OF_RANGE, nullptr);
    ok(yard_free(subject.queue, empty));
}

CASE(impossible_requests_are_refused) {
    yard_pool *pool = default_pool(YARD_MEMORY_DEVICE);
    yard_span span;
    refused(yard_pool_alloc(pool, nullptr, 64, &(yard_alloc_options){.alignment = 48}, &span),
            YARD_INVALID_ARGUMENT, "48");
    refused(yard_pool_alloc(pool, nullptr, 64, &(yard_alloc_options){.reserved = {0, 1}}, &span),
            YARD_INVALID_ARGUMENT, "reserved");
    refused(yard_alloc(subject.queue, YARD_MEMORY_ORDINARY, 64, &span), YARD_INVALID_ARGUMENT, nullptr);
    refused(yard_alloc(subject.queue, (yard_memory_kind)77, 64, &span), YARD_INVALID_ARGUMENT, nullptr);
    if (!has(YARD_HAS_MANAGED_MEMORY)) {
        refused(yard_alloc(subject.queue, YARD_MEMORY_MANAGED, 64, &span), YARD_UNSUPPORTED, "managed");
    }
}

CASE(absurd_sizes_run_out_of_memory_and_leave_the_device_usable) {
    const size_t sizes[] = {SIZE_MAX, SIZE_MAX - 255, SIZE_MAX - 2 * MIB, SIZE_MAX / 2 + 1};
    EACH_POOL(kind) {
        yard_pool *pool = default_pool(kind);
        yard_span span;
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            refused(yard_alloc(subject.queue, kind, sizes[i], &span), YARD_OUT_OF_MEMORY, subject.info->id);
        }
        yard_alloc_options aligned = {.alignment = SIZE_MAX / 2 + 1};
        assert_int_not_equal(yard_pool_alloc(pool, nullptr, SIZE_MAX / 2 + 1, &aligned, &span), YARD_OK);
        span = place(kind, 100);
        put_filled(span, 5);
        expect_filled(span, 5);
    }
}

static void expect_lookup(const void *pointer, yard_span span, yard_memory_kind kind) {
    yard_allocation found;
    ok(yard_pointer_lookup(subject.runtime, pointer, &found));
    assert_ptr_equal(found.span.pointer, span.pointer);
    assert_int_equal(found.span.size, span.size);
    assert_ptr_equal(found.device, subject.device);
    assert_int_equal(found.kind, kind);
    assert_string_equal(found.label, "weights");
}

CASE(every_byte_of_an_allocation_is_found_and_no_other) {
    const size_t sizes[] = {1, 300, 64 * KIB + 1, 5 * MIB + 7};
    yard_allocation found;
    EACH_POOL(kind) {
        for (size_t i = 0; i < COUNT_OF(sizes) && (kind != YARD_MEMORY_DEVICE || has(YARD_HAS_POINTERS));
             i++) {
            char label[] = "weights";
            yard_span span = allocate_with(kind, sizes[i], (yard_alloc_options){.label = label});
            label[0] = 'x';
            const char *first = span.pointer;
            expect_lookup(first, span, kind);
            expect_lookup(first + span.size / 2, span, kind);
            expect_lookup(first + span.size - 1, span, kind);
            refused(yard_pointer_lookup(subject.runtime, first + span.size, &found), YARD_NOT_FOUND, nullptr);
            refused(yard_pointer_lookup(subject.runtime, first - 1, &found), YARD_NOT_FOUND, nullptr);
            ok(yard_free(subject.queue, span));
            refused(yard_pointer_lookup(subject.runtime, first, &found), YARD_NOT_FOUND, nullptr);
        }
    }
}

CASE(foreign_pointers_are_not_found) {
    yard_allocation found;
    place(YARD_MEMORY_HOST, 100);
    const void *pointers[] = {nullptr, &found, scratch(100), "text", (void *)UINTPTR_MAX};
    for (size_t i = 0; i < COUNT_OF(pointers); i++) {
        refused(yard_pointer_lookup(subject.runtime, pointers[i], &found), YARD_NOT_FOUND, nullptr);
    }
}

CASE(slice_describes_its_whole_allocation) {
    yard_span whole = place(YARD_MEMORY_DEVICE, 1000);
    yard_allocation found;
    ok(yard_span_describe(yard_span_slice(whole, 10, 20), &found));
    assert_int_equal(found.span.size, 1000);
    assert_null(found.label);
    ok(yard_free(nullptr, found.span));
}

CASE(double_interior_and_foreign_frees_change_nothing) {
    EACH_POOL(kind) {
        yard_span span = place(kind, 1000);
        put_filled(span, 3);
        refused(yard_free(subject.queue, yard_span_slice(span, 256, 744)), YARD_INVALID_ARGUMENT, nullptr);
        refused(yard_free(subject.queue, yard_span_slice(span, 0, 999)), YARD_INVALID_ARGUMENT, nullptr);
        refused(yard_free(subject.queue, place(YARD_MEMORY_ORDINARY, 1000)), YARD_INVALID_ARGUMENT, nullptr);
        expect_filled(span, 3);
        ok(yard_free(subject.queue, span));
        refused(yard_free(subject.queue, span), YARD_INVALID_ARGUMENT, "free");

        // The next allocation probably takes the same place, and the old span must not free it.
        yard_span next;
        ok(yard_alloc(subject.queue, kind, 1000, &next));
        refused(yard_free(subject.queue, span), YARD_INVALID_ARGUMENT, "free");
        refused(yard_free_in_order(span), YARD_INVALID_ARGUMENT, "free");
        ok(yard_free_in_order(next));
    }
}

CASE(every_call_refuses_a_freed_span) {
    yard_span live = place(YARD_MEMORY_DEVICE, 64);
    yard_span freed = place(YARD_MEMORY_DEVICE, 64);
    ok(yard_free(nullptr, freed));
    place(YARD_MEMORY_DEVICE, 64);

    yard_allocation allocation;
    yard_mapping mapping;
    yard_external external;
    yard_copy_piece piece = {live, freed};
    yard_copy_shape shape = {.element_size = 64};
    refused(yard_span_describe(freed, &allocation), YARD_INVALID_ARGUMENT, "freed");
    refused(yard_span_use(freed, subject.queue), YARD_INVALID_ARGUMENT, "freed");
    refused(yard_span_resize(subject.queue, &freed, 1), YARD_INVALID_ARGUMENT, "freed");
    refused(yard_copy(subject.queue, freed, live, nullptr), YARD_INVALID_ARGUMENT, "freed");
    refused(yard_copy_now(subject.device, live, freed), YARD_INVALID_ARGUMENT, "freed");
    refused(yard_copy_batch(subject.queue, &piece, 1, nullptr), YARD_INVALID_ARGUMENT, "freed");
    refused(yard_copy_strided(subject.queue, live, freed, &shape, nullptr), YARD_INVALID_ARGUMENT, "freed");
    refused(yard_fill(subject.queue, freed, "x", 1, nullptr), YARD_INVALID_ARGUMENT, "freed");
    refused(yard_map(freed, YARD_READ, &mapping), YARD_INVALID_ARGUMENT, "freed");
    refused(yard_export(freed, YARD_SOURCE_NATIVE, &external), YARD_INVALID_ARGUMENT, "freed");
}
