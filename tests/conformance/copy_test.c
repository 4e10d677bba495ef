// Plain copies, fills and mappings, between each kind of memory.
#include "support/suite.h"

constexpr size_t MARGIN = 64;
constexpr int UNTOUCHED = 0xee;

/// A span at an odd offset, between margins that nothing may write.
typedef struct fenced {
    yard_span whole, inner;
} fenced;

static fenced place_fenced(yard_memory_kind kind, size_t size, size_t shift) {
    yard_span whole = place(kind, size + 2 * MARGIN + shift);
    queue_fill(subject.queue, whole, UNTOUCHED);
    finish(subject.queue);
    return (fenced){whole, yard_span_slice(whole, MARGIN + shift, size)};
}

static void expect_fenced(fenced target, const void *bytes) {
    size_t lead = target.inner.offset;
    expect_filled(yard_span_slice(target.whole, 0, lead), UNTOUCHED);
    expect_bytes(target.inner, bytes);
    expect_filled(yard_span_slice(target.whole, lead + target.inner.size, MARGIN), UNTOUCHED);
}

static void check_copy(yard_memory_kind to_kind, yard_memory_kind from_kind, size_t size) {
    const unsigned char *bytes = pattern(size, size + to_kind);
    yard_span from = yard_span_slice(place(from_kind, size + 3), 3, size);
    fenced to = place_fenced(to_kind, size, size % 7);
    put_bytes(from, bytes);
    // The target is longer than the source, and the rest of it must stay.
    ok(yard_copy(subject.queue, yard_span_slice(to.whole, to.inner.offset, size + MARGIN), from, nullptr));
    finish(subject.queue);
    expect_fenced(to, bytes);
}

CASE(copies_between_all_kinds_move_exactly_their_bytes) {
    const size_t sizes[] = {0, 1, 63, 4 * KIB + 1, 300 * KIB + 5};
    EACH_KIND(to, subject.device) {
        EACH_KIND(from, subject.device) {
            for (size_t i = 0; i < COUNT_OF(sizes); i++) {
                check_copy(to, from, sizes[i]);
            }
        }
    }
}

CASE(bytes_survive_a_tour_of_every_kind) {
    const size_t size = 1000;
    const unsigned char *bytes = pattern(size, 1);
    yard_span last = yard_span_at(bytes, size);
    const yard_memory_kind tour[] = {YARD_MEMORY_DEVICE, YARD_MEMORY_DEVICE,   YARD_MEMORY_HOST,
                                     YARD_MEMORY_HOST,   YARD_MEMORY_ORDINARY, YARD_MEMORY_HOST,
                                     YARD_MEMORY_DEVICE, YARD_MEMORY_ORDINARY, YARD_MEMORY_ORDINARY};
    for (size_t i = 0; i < COUNT_OF(tour); i++) {
        yard_span next = place(tour[i], size);
        ok(yard_copy(subject.queue, next, last, nullptr));
        last = next;
    }
    finish(subject.queue);
    expect_bytes(last, bytes);
}

static void check_round_trip(yard_span device, const unsigned char *bytes, unsigned char *back) {
    back[device.size] = UNTOUCHED;
    ok(yard_copy(subject.queue, device, yard_span_at(bytes, device.size), nullptr));
    ok(yard_copy(subject.queue, yard_span_at(back, device.size), device, nullptr));
    finish(subject.queue);
    assert_int_equal(memcmp(back, bytes, device.size), 0);
    assert_int_equal(back[device.size], UNTOUCHED);
}

CASE(staged_round_trip_keeps_every_byte) {
    const size_t size = 2 * MIB + 5;
    check_round_trip(place(YARD_MEMORY_DEVICE, size), pattern(size, 1), scratch(size + 1));
}

CASE(large_copies_are_exact_around_every_chunk_edge) {
    const size_t largest = 16 * MIB;
    const unsigned char *bytes = pattern(largest + 64, 1);
    unsigned char *back = scratch(largest + 64);
    yard_span device = place(YARD_MEMORY_DEVICE, largest + 64);
    size_t shift = 0;
    for (size_t edge = 32 * KIB; edge <= largest; edge *= 2) {
        for (size_t size = edge - 1; size <= edge + 1; size++, shift++) {
            check_round_trip(yard_span_slice(device, shift % 5, size), bytes + shift, back + shift % 3);
        }
    }
}

CASE(very_large_copy_takes_a_bounded_amount_of_pinned_memory) {
    const size_t size = 100 * MIB + 12345;
    require(subject.info->max_allocation_size > size + 8 * MIB);
    yard_span device = place(YARD_MEMORY_DEVICE, size);
    const unsigned char *bytes = pattern(size + 1, 1);
    unsigned char *back = scratch(size + 1);
    check_round_trip(device, bytes, back);

    gate *closed = gate_close(subject.queue);
    ok(yard_copy(subject.queue, device, yard_span_at(bytes + 1, size), nullptr));
    ok(yard_copy(subject.queue, yard_span_at(back, size), device, nullptr));
    gate_open(closed);
    finish(subject.queue);
    assert_int_equal(memcmp(back, bytes + 1, size), 0);
    assert_in_range(mock_bytes_held(subject.device, YARD_MEMORY_HOST), 0, size * 3 / 4);
}

CASE(call_is_done_with_ordinary_memory_when_it_returns) {
    const size_t sizes[] = {8, 5000, 200 * KIB, 6 * MIB + 1};
    // A host function that has ended is no reason to leave the copy queued.
    gate_open(gate_close(subject.queue));
    finish(subject.queue);
    yard_span busy = place(YARD_MEMORY_DEVICE, MIB);
    EACH_KIND(kind, subject.device) {
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            yard_span span = place(kind, sizes[i]);
            unsigned char *bytes = memset(scratch(sizes[i]), 1, sizes[i]);
            queue_fill(subject.queue, busy, 0);
            ok(yard_copy(subject.queue, span, yard_span_at(bytes, sizes[i]), nullptr));
            memset(bytes, 2, sizes[i]);
            queue_fill(subject.queue, busy, 0);
            ok(yard_copy(subject.queue, yard_span_at(bytes, sizes[i]), span, nullptr));
            assert_null(memchr(bytes, 2, sizes[i]));
            expect_filled(yard_span_at(bytes, sizes[i]), 1);
        }
    }
}

CASE(earlier_copies_on_the_host_do_not_leave_an_upload_queued) {
    yard_span first = place(YARD_MEMORY_HOST, 8 * MIB);
    yard_span second = place(YARD_MEMORY_HOST, 8 * MIB);
    yard_queue *other = new_queue(subject.device);
    for (size_t round = 0; round < 4; round++) {
        yard_span device = place(YARD_MEMORY_DEVICE, round % 2 == 0 ? 64 : MIB);
        yard_span ordinary = place(YARD_MEMORY_ORDINARY, device.size);
        yard_queue *copier = round < 2 ? subject.queue : other;
        queue_fill(copier, first, 0);
        ok(yard_copy(copier, second, first, nullptr));
        ok(yard_queue_await(subject.queue, new_event(copier, 0)));
        ok(yard_copy(subject.queue, device, ordinary, nullptr));
        memset(ordinary.pointer, 1, ordinary.size);
        expect_filled(device, 0);
    }
}

CASE(upload_sees_a_download_that_outlasts_its_host_function) {
    yard_span large = place(YARD_MEMORY_DEVICE, 16 * MIB);
    yard_span small = place(YARD_MEMORY_DEVICE, 64);
    yard_span ordinary = place(YARD_MEMORY_ORDINARY, large.size);
    gate *closed = gate_close(subject.queue);
    yard_event *passed = new_event(subject.queue, 0);
    queue_fill(subject.queue, large, 1);
    ok(yard_copy(subject.queue, ordinary, large, nullptr));
    gate_open(closed);
    ok(yard_event_wait(passed));
    ok(yard_copy(subject.queue, small, yard_span_slice(ordinary, large.size - 64, 64), nullptr));
    expect_filled(small, 1);
}

CASE(each_transfer_gives_an_event_for_its_end) {
    yard_span host = place(YARD_MEMORY_HOST, 64);
    yard_span device = place(YARD_MEMORY_DEVICE, 64);
    yard_copy_piece piece = {host, device};
    yard_event *events[7] = {nullptr};
    ok(yard_copy_batch(subject.queue, &piece, 1, nullptr));
    gate *closed = gate_close(subject.queue);
    ok(yard_fill(subject.queue, device, "f", 1, &events[0]));
    ok(yard_copy(subject.queue, host, device, &events[1]));
    ok(yard_copy_batch(subject.queue, &piece, 1, &events[2]));
    ok(yard_copy_strided(subject.queue, host, device, &(yard_copy_shape){.element_size = 64}, &events[3]));
    ok(yard_copy(subject.queue, host, yard_span_slice(device, 64, 0), &events[4]));
    ok(yard_copy_batch(subject.queue, nullptr, 0, &events[5]));
    ok(yard_fill(subject.queue, yard_span_slice(device, 0, 0), "f", 1, &events[6]));
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        refused(yard_event_query(events[i]), YARD_NOT_READY, nullptr);
    }
    gate_open(closed);
    ok(yard_event_wait(events[COUNT_OF(events) - 1]));
    assert_int_equal(((char *)host.pointer)[63], 'f');
}

CASE(copy_now_comes_after_the_queues_that_use_either_span) {
    EACH_KIND(kind, subject.device) {
        if (kind == YARD_MEMORY_ORDINARY) {
            continue;
        }
        yard_span span = place(kind, 5000);
        yard_span saved = place(YARD_MEMORY_DEVICE, 5000);
        gate *closed = gate_close(subject.queue);
        queue_fill(subject.queue, span, 1);
        gate_open_soon(closed);
        expect_filled(span, 1);

        closed = gate_close(subject.queue);
        ok(yard_copy(subject.queue, saved, span, nullptr));
        gate_open_soon(closed);
        put_filled(span, 2);
        expect_filled(saved, 1);
    }
}

CASE(copies_past_the_end_are_refused) {
    yard_span small = place(YARD_MEMORY_DEVICE, 100);
    yard_span large = place(YARD_MEMORY_DEVICE, 101);
    put_filled(small, 1);
    yard_event *done = nullptr;
    refused(yard_copy(subject.queue, small, large, &done), YARD_OUT_OF_RANGE, "101");
    assert_null(done);
    refused(yard_copy_now(subject.device, small, large), YARD_OUT_OF_RANGE, "101");
    refused(yard_copy(subject.queue, large, yard_span_slice(small, 1, 100), nullptr), YARD_OUT_OF_RANGE,
            nullptr);
    refused(yard_copy(subject.queue, yard_span_slice(small, SIZE_MAX, 2), yard_span_at("a", 1), nullptr),
            YARD_OUT_OF_RANGE, nullptr);
    refused(yard_fill(subject.queue, yard_span_slice(small, 101, 0), "a", 1, nullptr), YARD_OUT_OF_RANGE,
            nullptr);
    yard_span past = yard_span_slice(yard_span_slice(yard_span_at("abc", 3), 2, 2), 0, 1);
    refused(yard_copy(subject.queue, small, past, nullptr), YARD_OUT_OF_RANGE, nullptr);
    refused(yard_copy(subject.queue, small, yard_span_at(nullptr, 1), nullptr), YARD_INVALID_ARGUMENT,
            nullptr);
    expect_filled(small, 1);
}

CASE(raw_pointers_into_allocations_are_recognised_and_checked) {
    yard_span span = place(has(YARD_HAS_POINTERS) ? YARD_MEMORY_DEVICE : YARD_MEMORY_HOST, 1000);
    const unsigned char *bytes = pattern(1000, 1);
    char *middle = (char *)span.pointer + 500;
    ok(yard_copy(subject.queue, yard_span_at(middle, 500), yard_span_at(bytes, 500), nullptr));
    expect_bytes(yard_span_slice(span, 500, 500), bytes);
    refused(yard_copy(subject.queue, yard_span_at(middle, 501), yard_span_at(bytes, 501), nullptr),
            YARD_OUT_OF_RANGE, nullptr);
    refused(yard_fill(subject.queue, yard_span_at(middle, 501), "a", 1, nullptr), YARD_OUT_OF_RANGE, nullptr);
}

static void check_fill(yard_memory_kind kind, size_t length, size_t repeats, size_t shift) {
    unsigned char *unit = pattern(length, length);
    unsigned char *expected = scratch(length * repeats);
    for (size_t i = 0; i < repeats; i++) {
        memcpy(expected + i * length, unit, length);
    }
    fenced target = place_fenced(kind, length * repeats, shift);
    ok(yard_fill(subject.queue, target.inner, unit, length, nullptr));
    memset(unit, 0, length);
    finish(subject.queue);
    expect_fenced(target, expected);
}

CASE(fills_repeat_a_pattern_of_any_length_at_any_offset) {
    const size_t lengths[] = {1, 2, 3, 4, 8, 16, 24, 128, 256, 1001, 1024};
    EACH_KIND(kind, subject.device) {
        for (size_t i = 0; i < COUNT_OF(lengths); i++) {
            check_fill(kind, lengths[i], 1, 0);
            check_fill(kind, lengths[i], 333, 0);
            check_fill(kind, lengths[i], 64, 1);
            check_fill(kind, lengths[i], 9001 / lengths[i] + 1, 5);
        }
        check_fill(kind, 7, 500000, 2);
        check_fill(kind, 3 * MIB + 1, 2, 0);
    }
}

CASE(pattern_that_nearly_repeats_a_narrower_one_keeps_its_odd_byte) {
    constexpr size_t LENGTH = 32;
    yard_span target = place(YARD_MEMORY_DEVICE, 4 * LENGTH);
    for (size_t odd = 0; odd <= LENGTH; odd++) {
        unsigned char *expected = scratch(target.size);
        for (size_t i = 0; i < target.size; i++) {
            expected[i] = i % LENGTH == odd ? 0xff : (unsigned char)(i % 4);
        }
        ok(yard_fill(subject.queue, target, expected, LENGTH, nullptr));
        expect_bytes(target, expected);
    }
}

CASE(odd_pattern_fills_device_and_host_memory) {
    check_fill(YARD_MEMORY_DEVICE, 3, 10000, 1);
    check_fill(YARD_MEMORY_HOST, 3, 100, 1);
}

CASE(queued_fill_has_copied_its_pattern) {
    EACH_KIND(kind, subject.device) {
        yard_span target = place(kind, 30);
        char unit[] = "abc";
        gate *closed = gate_close(subject.queue);
        ok(yard_fill(subject.queue, target, unit, 3, nullptr));
        memset(unit, 0, sizeof unit);
        gate_open(closed);
        finish(subject.queue);
        expect_bytes(target, "abcabcabcabcabcabcabcabcabcabc");
    }
}

CASE(fill_needs_a_whole_number_of_patterns) {
    yard_span span = place(YARD_MEMORY_DEVICE, 100);
    refused(yard_fill(subject.queue, span, "abc", 3, nullptr), YARD_INVALID_ARGUMENT, "100");
    refused(yard_fill(subject.queue, span, "abc", 0, nullptr), YARD_INVALID_ARGUMENT, nullptr);
    refused(yard_fill(subject.queue, span, nullptr, 4, nullptr), YARD_INVALID_ARGUMENT, nullptr);
}

CASE(mapping_shows_queued_work_and_keeps_the_hosts_writes) {
    const unsigned char *bytes = pattern(1000, 1);
    fenced target = place_fenced(YARD_MEMORY_DEVICE, 1000, 5);
    yard_mapping mapping;
    queue_fill(subject.queue, target.inner, 1);
    ok(yard_map(target.inner, YARD_READ | YARD_WRITE, &mapping));
    assert_int_equal(((unsigned char *)mapping.pointer)[999], 1);
    memcpy(mapping.pointer, bytes, 1000);
    ok(yard_unmap(&mapping));
    expect_fenced(target, bytes);

    ok(yard_map(target.inner, YARD_READ, &mapping));
    assert_memory_equal(mapping.pointer, bytes, 1000);
    ok(yard_unmap(&mapping));

    ok(yard_map(target.inner, YARD_WRITE, &mapping));
    memcpy(mapping.pointer, bytes = pattern(1000, 2), 1000);
    ok(yard_unmap(&mapping));
    expect_fenced(target, bytes);
}

CASE(mapping_waits_for_the_queues_that_use_the_span) {
    EACH_KIND(kind, subject.device) {
        if (kind != YARD_MEMORY_ORDINARY) {
            yard_span span = place(kind, 100);
            yard_mapping mapping;
            gate *closed = gate_close(subject.queue);
            queue_fill(subject.queue, span, 6);
            gate_open_soon(closed);
            ok(yard_map(span, YARD_READ, &mapping));
            assert_int_equal(((unsigned char *)mapping.pointer)[99], 6);
            ok(yard_unmap(&mapping));
            ok(yard_map(yard_span_slice(span, 100, 0), YARD_READ, &mapping));
            ok(yard_unmap(&mapping));
            refused(yard_map(span, 0, &mapping), YARD_INVALID_ARGUMENT, nullptr);
        }
    }
}
