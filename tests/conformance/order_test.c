// Every form of copy happens in queue order, whatever the memory and whichever device it is on.
#include "support/suite.h"

typedef enum copy_form {
    FORM_PLAIN,
    FORM_BATCH,
    FORM_STRIDED,
    FORM_COUNT,
} copy_form;

/// What comes before the copy, and writes its source.
typedef enum writer {
    WRITER_FILL,
    WRITER_DEVICE_COPY,
    WRITER_HELD_COPY,
    WRITER_HOST_FUNCTION,
    WRITER_AWAITED_QUEUE,
    WRITER_COUNT,
} writer;

constexpr size_t PARTS = 16;
constexpr size_t SMALL = PARTS * 8;
constexpr size_t LARGE = 2 * MIB + SMALL;

typedef struct route {
    yard_queue *queue, *helper;
    yard_span origin; ///< In the queue's own device memory.
    yard_span from, to;
} route;

static bool is_on_host(yard_span span) {
    yard_allocation allocation = {.host_accessible = true};
    if (span.region != nullptr) {
        ok(yard_span_describe(span, &allocation));
    }
    return allocation.host_accessible;
}

static void copy_as(copy_form form, yard_queue *queue, yard_span to, yard_span from) {
    size_t part = from.size / PARTS;
    yard_copy_piece pieces[PARTS];
    for (size_t i = 0; i < PARTS; i++) {
        pieces[i] = (yard_copy_piece){yard_span_slice(to, i * part, part),
                                      yard_span_slice(from, (PARTS - 1 - i) * part, part)};
    }
    // A transposition, whose dimensions cannot merge.
    ptrdiff_t step = (ptrdiff_t)part;
    yard_copy_shape shape = {.element_size = part,
                             .rank = 2,
                             .extents = {2, PARTS / 2},
                             .to_strides = {step, 2 * step},
                             .from_strides = {(ptrdiff_t)(PARTS / 2) * step, step}};
    ok(form == FORM_PLAIN   ? yard_copy(queue, to, from, nullptr)
       : form == FORM_BATCH ? yard_copy_batch(queue, pieces, PARTS, nullptr)
                            : yard_copy_strided(queue, to, from, &shape, nullptr));
}

/// Returns the gate that holds the write back, if there is one.
static gate *queue_write(writer how, const route *way, unsigned char byte) {
    if (how == WRITER_FILL) {
        queue_fill(way->queue, way->from, byte);
        return nullptr;
    }
    yard_queue *queue = how == WRITER_AWAITED_QUEUE ? way->helper : way->queue;
    gate *closed = how == WRITER_DEVICE_COPY ? nullptr : gate_close(queue);
    if (how == WRITER_HOST_FUNCTION && is_on_host(way->from)) {
        queue_memset(queue, way->from.pointer, byte, way->from.size);
    } else {
        queue_fill(queue, way->origin, byte);
        ok(yard_copy(queue, way->from, way->origin, nullptr));
    }
    if (queue != way->queue) {
        yard_event *written = new_event(queue, 0);
        ok(yard_queue_await(way->queue, written));
        yard_event_destroy(written);
    }
    return closed;
}

/// The copy must see the write before it, and not the one after it, and later work must see the copy.
static void check_order(const route *way, writer how, copy_form form) {
    static unsigned char byte;
    byte = (unsigned char)(byte % 250 + 1);
    gate *closed = queue_write(how, way, byte);
    copy_as(form, way->queue, way->to, way->from);
    queue_fill(way->queue, way->from, 0);
    queue_fill(way->queue, way->origin, 0);
    ok(yard_copy(way->queue, way->origin, way->to, nullptr));
    if (closed != nullptr) {
        gate_open(closed);
    }
    finish(way->queue);
    expect_filled(way->origin, byte);
}

static route route_between(yard_span to, yard_span from, yard_queue *helper) {
    return (route){subject.queue, helper, place(YARD_MEMORY_DEVICE, from.size), from, to};
}

static void check_all_kinds(copy_form form) {
    yard_queue *helper = new_queue(subject.device);
    mock_set_delay(50);
    EACH_KIND(to, subject.device) {
        EACH_KIND(from, subject.device) {
            route small = route_between(place(to, SMALL), place(from, SMALL), helper);
            for (writer how = 0; how < WRITER_COUNT; how++) {
                check_order(&small, how, form);
            }
            if (to == YARD_MEMORY_ORDINARY || from == YARD_MEMORY_ORDINARY) {
                route large = route_between(place(to, LARGE), place(from, LARGE), helper);
                check_order(&large, WRITER_DEVICE_COPY, form);
                check_order(&large, WRITER_HOST_FUNCTION, form);
            }
        }
    }
}

CASE(copy_keeps_its_place_in_the_queue) {
    check_all_kinds(FORM_PLAIN);
}

CASE(batch_keeps_its_place_in_the_queue) {
    check_all_kinds(FORM_BATCH);
}

CASE(strided_copy_keeps_its_place_in_the_queue) {
    check_all_kinds(FORM_STRIDED);
}

CASE(copies_of_ordinary_memory_queue_behind_a_host_function) {
    route way = route_between(place(YARD_MEMORY_DEVICE, SMALL), place(YARD_MEMORY_ORDINARY, SMALL), nullptr);
    for (copy_form form = 0; form < FORM_COUNT; form++) {
        gate_open_soon(gate_close(subject.queue));
        check_order(&way, WRITER_DEVICE_COPY, form);
    }
}

static void check_order_with(yard_device *peer) {
    yard_queue *helper = new_queue(peer);
    for (yard_memory_kind kind = YARD_MEMORY_DEVICE; kind <= YARD_MEMORY_HOST; kind++) {
        yard_span ours = place(YARD_MEMORY_DEVICE, SMALL);
        yard_span theirs = place_on(peer, kind, SMALL);
        const route ways[] = {route_between(ours, theirs, helper), route_between(theirs, ours, helper),
                              route_between(theirs, place(YARD_MEMORY_ORDINARY, SMALL), helper),
                              route_between(theirs, place_on(peer, YARD_MEMORY_DEVICE, SMALL), helper)};
        for (size_t i = 0; i < COUNT_OF(ways); i++) {
            for (writer how = 0; how < WRITER_COUNT; how++) {
                check_order(&ways[i], how, (copy_form)((i + how) % FORM_COUNT));
            }
        }
    }
}

CASE(copies_across_devices_keep_their_place_in_the_queue) {
    mock_set_delay(20);
    with_each_peer(check_order_with);
}

static void check_relay(yard_device *peer, size_t size) {
    const unsigned char *bytes = pattern(size, 1);
    yard_span start = place(YARD_MEMORY_DEVICE, size);
    yard_span end = place(YARD_MEMORY_DEVICE, size);
    yard_span theirs = yard_span_slice(place_on(peer, YARD_MEMORY_DEVICE, size + 1), 1, size);
    ok(yard_copy(subject.queue, start, yard_span_at(bytes, size), nullptr));
    ok(yard_copy(subject.queue, theirs, start, nullptr));
    finish(subject.queue);
    ok(yard_copy_now(peer, end, theirs));
    expect_bytes(end, bytes);
}

static void check_large_relay(yard_device *peer) {
    check_relay(peer, 9 * MIB + 3);
}

CASE(large_copies_reach_every_other_device_and_come_back) {
    with_each_peer(check_large_relay);
}

CASE(copy_reaches_another_backend_and_comes_back) {
    yard_device *peer = another_mock();
    check_relay(peer, 1000);

    yard_queue *theirs = new_queue(peer);
    yard_span span = place(YARD_MEMORY_HOST, 64);
    yard_span copy = place_on(peer, YARD_MEMORY_DEVICE, 64);
    yard_event *written = nullptr;
    ok(yard_fill(subject.queue, span, "w", 1, &written));
    ok(yard_queue_await(theirs, written));
    ok(yard_copy(theirs, copy, span, nullptr));
    finish(theirs);
    finish(subject.queue);
    expect_filled(copy, 'w');
}

static void check_await(yard_queue *waiter, yard_queue *signaller) {
    gate *closed = gate_close(signaller);
    yard_event *event = new_event(signaller, 0);
    ok(yard_queue_await(waiter, event));
    yard_event_destroy(event);
    dawdle();
    refused(yard_queue_query(waiter), YARD_NOT_READY, nullptr);
    gate_open_soon(closed);
    finish(waiter);
    assert_true(gate_was_passed(closed));
}

static void check_events_with(yard_device *peer) {
    yard_queue *theirs = new_queue(peer);
    check_await(subject.queue, theirs);
    check_await(theirs, subject.queue);

    // A wait for another device must not hold up the host function that this very wait depends on.
    yard_queue *second = new_queue(subject.device);
    gate *first = gate_close(theirs);
    ok(yard_queue_await(second, new_event(theirs, 0)));
    gate_open(gate_close(second));
    ok(yard_queue_await(theirs, new_event(second, 0)));
    ok(yard_queue_await(subject.queue, new_event(theirs, 0)));
    gate_open_soon(first);
    finish(subject.queue);
}

CASE(events_order_queues_of_different_devices) {
    with_each_peer(check_events_with);
}

static void check_free_with(yard_device *peer) {
    yard_queue *theirs = new_queue(peer);
    yard_span saved = place_on(peer, YARD_MEMORY_DEVICE, 4 * KIB);
    yard_span span = place(YARD_MEMORY_DEVICE, 4 * KIB);
    put_filled(span, 1);
    gate *closed = gate_close(theirs);
    ok(yard_copy(theirs, saved, span, nullptr));
    ok(yard_free(subject.queue, span));
    ok(yard_alloc(subject.queue, YARD_MEMORY_DEVICE, 4 * KIB, &span));
    queue_fill(subject.queue, span, 2);
    gate_open_soon(closed);
    finish(theirs);
    expect_filled(saved, 1);
}

CASE(free_comes_after_another_devices_use) {
    with_each_peer(check_free_with);
}

CASE(queued_copies_across_devices_share_one_helper_queue) {
    yard_span theirs = place_on(another_mock(), YARD_MEMORY_DEVICE, 100);
    yard_span ours = place(YARD_MEMORY_DEVICE, 100);
    const unsigned char *bytes = pattern(100, 1);
    put_bytes(theirs, bytes);
    size_t queues = mock_calls(MOCK_QUEUE_CREATE);
    gate *closed = gate_close(subject.queue);
    for (size_t i = 0; i < 30; i++) {
        ok(yard_copy(subject.queue, yard_span_slice(ours, i, 1), yard_span_slice(theirs, i, 1), nullptr));
    }
    gate_open(closed);
    assert_in_range(mock_calls(MOCK_QUEUE_CREATE) - queues, 0, 1);
    expect_bytes(yard_span_slice(ours, 0, 30), bytes);
}

CASE(failed_copy_across_devices_writes_nothing_after_the_queue_has_been_waited_for) {
    require(!is_sweeping());
    yard_span theirs = place_on(another_mock(), YARD_MEMORY_DEVICE, 100);
    put_filled(theirs, 1);
    mock_set_delay(2000);
    size_t failures = 0;
    for (size_t round = 0; round < 24; round++) {
        unsigned char *bytes = scratch(100);
        gate *closed = gate_close(subject.queue);
        mock_fail(MOCK_EVENT_RECORD, 1 + round % 3);
        failures += yard_copy(subject.queue, yard_span_at(bytes, 100), theirs, nullptr) != YARD_OK;
        mock_fail(MOCK_EVENT_RECORD, 0);
        gate_open(closed);
        finish(subject.queue);
        memset(bytes, 2, 100);
        expect_filled(theirs, 1); // Waits for the queue that was borrowed.
        assert_int_equal(bytes[0], 2);
    }
    assert_true(failures > 0);
}

CASE(copy_now_does_not_wait_for_an_unrelated_copy_across_devices) {
    yard_device *peer = another_mock();
    yard_span unrelated = place_on(peer, YARD_MEMORY_DEVICE, 100);
    yard_span theirs = place_on(peer, YARD_MEMORY_DEVICE, 100);
    yard_span ours = place(YARD_MEMORY_DEVICE, 100);
    put_filled(unrelated, 1);
    gate *closed = gate_close(subject.queue);
    ok(yard_copy(subject.queue, ours, theirs, nullptr));
    expect_filled(unrelated, 1);
    gate_open(closed);
}

CASE(copy_now_does_not_wait_for_the_successor_of_a_destroyed_user) {
    yard_span span = place(YARD_MEMORY_DEVICE, 100);
    yard_queue *user = new_queue(subject.device);
    queue_fill(user, span, 1);
    ok(yard_queue_destroy(user));
    gate *closed = gate_close(new_queue(subject.device));
    expect_filled(span, 1);
    gate_open(closed);
}

CASE(queued_copy_does_not_wait_for_other_queues_staging_memory) {
    require(subject.is_mock); // A real driver's streams may share a hardware channel.
    yard_device *cpu = find_device("cpu");
    yard_span from = place(YARD_MEMORY_ORDINARY, 32 * MIB);
    gate *closed[5];
    yard_queue *last = nullptr;
    for (size_t i = 0; i < COUNT_OF(closed); i++) {
        yard_queue *holder = new_queue(cpu);
        closed[i] = gate_close(holder);
        last = new_queue(subject.device);
        ok(yard_queue_await(last, new_event(holder, 0)));
        yard_span to = place(YARD_MEMORY_DEVICE, from.size);
        ok(yard_copy(last, to, from, nullptr));
    }
    gate_open(closed[COUNT_OF(closed) - 1]);
    finish(last);
    for (size_t i = 0; i < COUNT_OF(closed); i++) {
        gate_open(closed[i]);
    }
}
