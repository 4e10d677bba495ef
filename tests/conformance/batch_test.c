// Batches of copies, against a plain loop.
#include "support/suite.h"

/// Pieces of random sizes up to `largest`, from random places to slots of their own.
static void check_batch(yard_memory_kind to_kind, yard_memory_kind from_kind, size_t count, size_t largest) {
    uint64_t random = count + largest;
    size_t slot = largest + 3;
    size_t size = count * slot;
    const unsigned char *source = pattern(size, 1);
    unsigned char *expected = pattern(size, 2);
    yard_span to = place(to_kind, size);
    yard_span from = place(from_kind, size);
    put_bytes(to, expected);
    put_bytes(from, source);

    yard_copy_piece *pieces = scratch(count * sizeof *pieces);
    for (size_t i = 0; i < count; i++) {
        size_t length = random_below(&random, largest + 1);
        size_t to_offset = (count - 1 - i) * slot + random_below(&random, 4);
        size_t from_offset = random_below(&random, size - length + 1);
        pieces[i] = (yard_copy_piece){yard_span_slice(to, to_offset, length),
                                      yard_span_slice(from, from_offset, length)};
        memcpy(expected + to_offset, source + from_offset, length);
    }
    ok(yard_copy_batch(subject.queue, pieces, count, nullptr));
    memset(pieces, 0xff, count * sizeof *pieces);
    finish(subject.queue);
    expect_bytes(to, expected);
}

CASE(batches_between_all_kinds_match_a_plain_loop) {
    EACH_KIND(to, subject.device) {
        EACH_KIND(from, subject.device) {
            check_batch(to, from, 1, 100);
            check_batch(to, from, 150, 200);
            check_batch(to, from, 6, 300 * KIB);
        }
    }
}

CASE(small_batches_go_up_across_and_down) {
    check_batch(YARD_MEMORY_DEVICE, YARD_MEMORY_ORDINARY, 12, 64);
    check_batch(YARD_MEMORY_DEVICE, YARD_MEMORY_DEVICE, 12, 64);
    check_batch(YARD_MEMORY_ORDINARY, YARD_MEMORY_DEVICE, 12, 64);
}

CASE(batches_larger_than_the_staging_match_a_plain_loop) {
    // Without a kernel for it, each piece is a driver call, and failing each in turn takes their square.
    size_t singly = is_sweeping() ? 1 : 25;
    size_t scale = is_backend("cuda") || is_backend("discrete") || is_backend("cpu") ? 500 : singly;
    mock_set_delay(0);
    check_batch(YARD_MEMORY_DEVICE, YARD_MEMORY_ORDINARY, 200 * scale, 64);
    check_batch(YARD_MEMORY_ORDINARY, YARD_MEMORY_DEVICE, 200 * scale, 64);
    check_batch(YARD_MEMORY_DEVICE, YARD_MEMORY_ORDINARY, 6 * scale, 4 * KIB);
    check_batch(YARD_MEMORY_ORDINARY, YARD_MEMORY_DEVICE, 6 * scale, 4 * KIB);
}

static yard_span place_anywhere(uint64_t *random, size_t size) {
    yard_memory_kind kind = (yard_memory_kind)random_below(random, YARD_MEMORY_ORDINARY + 1);
    return place(has_kind(subject.device, kind) ? kind : YARD_MEMORY_DEVICE, size);
}

CASE(one_batch_mixes_kinds_directions_and_sizes) {
    uint64_t random = 7;
    yard_copy_piece pieces[100];
    const unsigned char *contents[COUNT_OF(pieces)];
    for (size_t is_held = 0; is_held < 2; is_held++) {
        for (size_t i = 0; i < COUNT_OF(pieces); i++) {
            size_t size = i % 25 == 0 ? MIB + i : random_below(&random, 500);
            pieces[i].to = place_anywhere(&random, size);
            pieces[i].from = place_anywhere(&random, size);
            put_bytes(pieces[i].from, contents[i] = pattern(size, random_next(&random)));
        }
        gate *closed = is_held ? gate_close(subject.queue) : nullptr;
        ok(yard_copy_batch(subject.queue, pieces, COUNT_OF(pieces), nullptr));
        if (is_held) {
            gate_open(closed);
        }
        finish(subject.queue);
        for (size_t i = 0; i < COUNT_OF(pieces); i++) {
            expect_bytes(pieces[i].to, contents[i]);
        }
    }
}

CASE(batches_in_flight_do_not_share_their_staging) {
    constexpr size_t ROUNDS = 40;
    constexpr size_t PIECES = 20;
    const size_t size = ROUNDS * PIECES * 16;
    const unsigned char *bytes = pattern(size, 1);
    yard_span device = place(YARD_MEMORY_DEVICE, size);
    yard_queue *queues[] = {subject.queue, new_queue(subject.device)};
    for (size_t round = 0; round < ROUNDS; round++) {
        yard_copy_piece pieces[PIECES];
        for (size_t i = 0; i < PIECES; i++) {
            size_t offset = (i * ROUNDS + round) * 16;
            pieces[i] =
                (yard_copy_piece){yard_span_slice(device, offset, 16), yard_span_at(bytes + offset, 16)};
        }
        ok(yard_copy_batch(queues[round % 2], pieces, PIECES, nullptr));
    }
    expect_bytes(device, bytes);
}

CASE(one_invalid_piece_stops_the_whole_batch) {
    yard_span target = place(YARD_MEMORY_DEVICE, 100);
    const unsigned char *bytes = pattern(100, 1);
    put_filled(target, 1);
    yard_copy_piece pieces[100];
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        pieces[i] = (yard_copy_piece){yard_span_slice(target, i, 1), yard_span_at(bytes + i, 1)};
    }
    pieces[99].from.size = 2;
    refused(yard_copy_batch(subject.queue, pieces, 100, nullptr), YARD_OUT_OF_RANGE, "99");
    finish(subject.queue);
    expect_filled(target, 1);
}

CASE(small_pieces_cost_few_driver_calls) {
    require(is_backend("discrete"));
    check_batch(YARD_MEMORY_DEVICE, YARD_MEMORY_ORDINARY, 10000, 64);
    check_batch(YARD_MEMORY_ORDINARY, YARD_MEMORY_DEVICE, 10000, 64);
    assert_in_range(mock_calls(MOCK_SCATTER) + mock_calls(MOCK_COPY), 2, 200);
}
