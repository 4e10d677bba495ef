// Adopting and exposing the driver's own queues. A second yard_queue on one stands for another library.
#include "support/suite.h"

static void destroy_queue(void *queue) {
    (void)yard_queue_destroy(queue);
}

static yard_queue *adopt_subject_queue() {
    require(has(YARD_HAS_NATIVE_QUEUES));
    void *native = nullptr;
    yard_queue *adopted = nullptr;
    ok(yard_queue_native(subject.queue, &native));
    ok(yard_queue_adopt(subject.device, native, 0, &adopted));
    at_end(destroy_queue, adopted);
    return adopted;
}

CASE(native_queues_are_a_capability) {
    void *native = nullptr;
    yard_queue *adopted = nullptr;
    if (has(YARD_HAS_NATIVE_QUEUES)) {
        ok(yard_device_native(subject.device, &native));
        assert_non_null(native);
    } else {
        refused(yard_queue_native(subject.queue, &native), YARD_UNSUPPORTED, subject.info->id);
        refused(yard_queue_adopt(subject.device, &native, 0, &adopted), YARD_UNSUPPORTED, subject.info->id);
    }
}

CASE(adopted_queue_is_the_native_one_and_leaves_it_alone) {
    require(has(YARD_HAS_NATIVE_QUEUES));
    void *native = nullptr;
    void *same = nullptr;
    yard_queue *adopted = nullptr;
    yard_span span = place(YARD_MEMORY_DEVICE, KIB);
    ok(yard_queue_native(subject.queue, &native));
    ok(yard_queue_adopt(subject.device, native, 0, &adopted));
    ok(yard_queue_native(adopted, &same));
    assert_ptr_equal(same, native);
    queue_fill(adopted, span, 1);
    ok(yard_queue_destroy(adopted));
    queue_fill(subject.queue, span, 2);
    finish(subject.queue);
    expect_filled(span, 2);
}

CASE(waits_and_events_cover_what_others_submit) {
    yard_queue *adopted = adopt_subject_queue();
    finish(adopted);
    gate *closed = gate_close(subject.queue);
    yard_event *event = new_event(adopted, 0);
    refused(yard_queue_query(adopted), YARD_NOT_READY, nullptr);
    refused(yard_event_query(event), YARD_NOT_READY, nullptr);
    gate_open_soon(closed);
    finish(adopted);
    assert_true(gate_was_passed(closed));
}

CASE(ordinary_source_is_read_after_what_others_submit) {
    yard_queue *adopted = adopt_subject_queue();
    const size_t sizes[] = {64, 3 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        yard_span ordinary = place(YARD_MEMORY_ORDINARY, sizes[i]);
        yard_span device = place(YARD_MEMORY_DEVICE, sizes[i]);
        gate *closed = gate_close(subject.queue);
        ok(yard_copy(adopted, device, ordinary, nullptr));
        memset(ordinary.pointer, 7, ordinary.size);
        gate_open(closed);
        finish(adopted);
        expect_filled(device, 7);
    }
}

CASE(legacy_stream_can_be_adopted) {
    require(is_backend("cuda"));
    yard_queue *legacy = nullptr;
    yard_span span;
    ok(yard_queue_adopt(subject.device, nullptr, 0, &legacy));
    ok(yard_alloc(legacy, YARD_MEMORY_DEVICE, 20 * MIB, &span));
    const unsigned char *bytes = pattern(span.size, 1);
    ok(yard_copy(legacy, span, yard_span_at(bytes, span.size), nullptr));
    expect_bytes(span, bytes);
    ok(yard_queue_destroy(legacy));
}

CASE(pointers_of_other_libraries_can_be_copied_and_filled) {
    require(is_backend("cuda") || is_backend("discrete") || is_backend("cpu"));
    yard_device *twin = twin_device();

    const size_t sizes[] = {100, 9 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        yard_span foreign = yard_span_at(place_on(twin, YARD_MEMORY_DEVICE, sizes[i]).pointer, sizes[i]);
        yard_span ours = place(YARD_MEMORY_DEVICE, sizes[i]);
        const unsigned char *bytes = pattern(sizes[i], i);
        ok(yard_copy(subject.queue, foreign, yard_span_at(bytes, sizes[i]), nullptr));
        ok(yard_copy(subject.queue, ours, foreign, nullptr));
        gate_open(gate_close(subject.queue));
        queue_fill(subject.queue, foreign, 4);
        finish(subject.queue);
        expect_bytes(ours, bytes);
        expect_filled(foreign, 4);
    }
}
