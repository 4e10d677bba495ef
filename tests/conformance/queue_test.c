// Queues, events and host functions.
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "support/suite.h"

typedef struct turn {
    atomic_size_t *counter;
    size_t taken;
    pthread_t thread;
} turn;

static yard_status take_turn(void *context) {
    turn *mine = context;
    mine->taken = ++*mine->counter;
    mine->thread = pthread_self();
    return YARD_OK;
}

static turn *queue_turn(yard_queue *queue, atomic_size_t *counter) {
    turn *next = scratch(sizeof *next);
    next->counter = counter;
    ok(yard_queue_call(queue, take_turn, next));
    return next;
}

static yard_status fail_with(void *message) {
    return yard_fail(YARD_CANCELLED, "%s", (const char *)message);
}

static yard_status poll_queue(yard_queue *queue) {
    yard_status status = yard_queue_query(queue);
    for (; status == YARD_NOT_READY; status = yard_queue_query(queue)) {
        usleep(100);
    }
    return status;
}

CASE(host_functions_run_once_each_in_order_on_another_thread) {
    atomic_size_t *counter = scratch(sizeof *counter);
    turn *turns[8];
    for (size_t i = 0; i < COUNT_OF(turns); i++) {
        turns[i] = queue_turn(subject.queue, counter);
    }
    finish(subject.queue);
    assert_int_equal(*counter, COUNT_OF(turns));
    for (size_t i = 0; i < COUNT_OF(turns); i++) {
        assert_int_equal(turns[i]->taken, i + 1);
        assert_false(pthread_equal(turns[i]->thread, pthread_self()));
    }
}

CASE(work_starts_without_being_waited_for) {
    atomic_size_t *counter = scratch(sizeof *counter);
    queue_fill(subject.queue, place(YARD_MEMORY_DEVICE, MIB), 1);
    queue_turn(subject.queue, counter);
    for (size_t tries = 0; *counter == 0 && tries < 5000; tries++) {
        dawdle();
    }
    assert_int_equal(*counter, 1);
}

CASE(later_work_waits_for_a_host_function) {
    yard_span device = place(YARD_MEMORY_DEVICE, 64);
    yard_span host = place(YARD_MEMORY_HOST, 64);
    put_filled(device, 1);
    put_filled(host, 2);
    gate *closed = gate_close(subject.queue);
    ok(yard_copy(subject.queue, host, device, nullptr));
    dawdle();
    assert_int_equal(*(unsigned char *)host.pointer, 2);
    gate_open(closed);
    finish(subject.queue);
    assert_int_equal(*(unsigned char *)host.pointer, 1);
}

CASE(queries_say_not_ready_and_keep_the_message) {
    ok(yard_queue_query(subject.queue));
    gate *closed = gate_close(subject.queue);
    yard_event *event = new_event(subject.queue, 0);
    yard_fail(YARD_CANCELLED, "an older message");
    refused(yard_queue_query(subject.queue), YARD_NOT_READY, "an older message");
    refused(yard_event_query(event), YARD_NOT_READY, "an older message");
    gate_open(closed);
    while (yard_event_query(event) == YARD_NOT_READY) {
        usleep(100);
    }
    ok(yard_event_query(event));
    assert_true(gate_was_passed(closed));
    ok(poll_queue(subject.queue));
}

CASE(event_covers_earlier_work_and_no_later) {
    gate *before = gate_close(subject.queue);
    yard_event *event = new_event(subject.queue, 0);
    gate *after = gate_close(subject.queue);
    gate_open_soon(before);
    ok(yard_event_wait(event));
    assert_true(gate_was_passed(before));
    ok(yard_event_query(event));
    refused(yard_queue_query(subject.queue), YARD_NOT_READY, nullptr);
    gate_open(after);
}

CASE(awaiting_orders_two_queues_without_blocking_the_host) {
    yard_queue *reader = new_queue(subject.device);
    yard_span first = place(YARD_MEMORY_DEVICE, 64 * KIB);
    yard_span second = place(YARD_MEMORY_DEVICE, 64 * KIB);
    put_filled(first, 1);

    gate *closed = gate_close(subject.queue);
    queue_fill(subject.queue, first, 2);
    yard_event *written = new_event(subject.queue, 0);
    ok(yard_queue_await(reader, written));
    yard_event_destroy(written);
    ok(yard_copy(reader, second, first, nullptr));
    dawdle();
    refused(yard_queue_query(reader), YARD_NOT_READY, nullptr);
    gate_open(closed);
    finish(reader);
    expect_filled(second, 2);
}

CASE(chain_of_events_orders_many_queues) {
    yard_span spans[4];
    yard_event *previous = nullptr;
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        spans[i] = place(YARD_MEMORY_DEVICE, 4 * KIB);
    }
    ok(yard_fill(subject.queue, spans[0], "*", 1, &previous));
    ok(yard_queue_await(subject.queue, previous));
    for (size_t i = 1; i < COUNT_OF(spans); i++) {
        yard_queue *queue = new_queue(subject.device);
        ok(yard_queue_await(queue, previous));
        yard_event_destroy(previous);
        ok(yard_copy(queue, spans[i], spans[i - 1], &previous));
    }
    ok(yard_event_wait(previous));
    expect_filled(spans[COUNT_OF(spans) - 1], '*');
}

CASE(destroying_a_queue_waits_and_its_events_live_on) {
    yard_queue *queue = new_queue(subject.device);
    gate *closed = gate_close(queue);
    yard_event *event = new_event(queue, 0);
    gate_open_soon(closed);
    ok(yard_queue_destroy(queue));
    assert_true(gate_was_passed(closed));

    // A new queue may take the old one's place, and its work is none of the event's business.
    gate *other = gate_close(new_queue(subject.device));
    ok(yard_event_query(event));
    gate_open(other);
    ok(yard_queue_await(subject.queue, event));
    finish(subject.queue);
    ok(yard_event_wait(event));
    yard_event_destroy(event);
    yard_event_destroy(nullptr);
    ok(yard_queue_destroy(nullptr));
}

static yard_status sleep_briefly(void *) {
    usleep(5000);
    return YARD_OK;
}

CASE(timed_events_measure_the_work_between_them) {
    yard_event *start = new_event(subject.queue, YARD_EVENT_TIMED);
    ok(yard_event_wait(start));
    ok(yard_queue_call(subject.queue, sleep_briefly, nullptr));
    yard_event *end = new_event(subject.queue, YARD_EVENT_TIMED);
    double seconds = 0;
    ok(yard_event_elapsed(start, end, &seconds));
    assert_true(seconds > 0.004 && seconds < 4);
    refused(yard_event_elapsed(start, new_event(subject.queue, 0), &seconds), YARD_INVALID_ARGUMENT, nullptr);
}

CASE(first_failure_is_reported_once_and_the_queue_goes_on) {
    atomic_size_t *counter = scratch(sizeof *counter);
    ok(yard_queue_call(subject.queue, fail_with, "the first cause"));
    ok(yard_queue_call(subject.queue, fail_with, "the second cause"));
    queue_turn(subject.queue, counter);
    refused(yard_queue_wait(subject.queue), YARD_CANCELLED, "the first cause");
    assert_int_equal(*counter, 1);
    ok(yard_queue_wait(subject.queue));

    ok(yard_queue_call(subject.queue, fail_with, "the third cause"));
    refused(poll_queue(subject.queue), YARD_CANCELLED, "the third cause");
    ok(yard_queue_query(subject.queue));
}

CASE(event_reports_only_failures_before_it) {
    yard_event *before = new_event(subject.queue, 0);
    ok(yard_queue_call(subject.queue, fail_with, "the cause"));
    yard_event *after = new_event(subject.queue, 0);
    refused(yard_event_wait(after), YARD_CANCELLED, "the cause");
    ok(yard_event_wait(before));
    refused(yard_queue_wait(subject.queue), YARD_CANCELLED, "the cause");
    ok(yard_event_wait(after));
}

CASE(failure_stays_with_its_own_queue_until_that_is_destroyed) {
    yard_queue *queue = new_queue(subject.device);
    ok(yard_queue_call(queue, fail_with, "the cause"));
    dawdle();
    ok(yard_queue_wait(subject.queue));
    refused(yard_queue_destroy(queue), YARD_CANCELLED, "the cause");
    ok(yard_queue_wait(new_queue(subject.device)));
}

CASE(failure_of_a_queued_copy_surfaces_at_the_next_wait) {
    require(subject.is_mock);
    yard_span first = place(YARD_MEMORY_DEVICE, 64);
    yard_span second = place(YARD_MEMORY_DEVICE, 64);
    mock_fail(MOCK_WORK, 1);
    ok(yard_copy(subject.queue, first, second, nullptr));
    // Waiting on the pool's behalf must not swallow the failure.
    ok(yard_free(subject.queue, first));
    ok(yard_free(subject.queue, second));
    (void)yard_pool_trim(default_pool(YARD_MEMORY_DEVICE), 0);
    refused(yard_queue_wait(subject.queue), YARD_DEVICE_ERROR, "failed on cue");
    ok(yard_queue_wait(subject.queue));
}

typedef struct submitter {
    pthread_t thread;
    yard_span device;
    size_t wrong_count;
} submitter;

static void *submit_round_trips(void *context) {
    submitter *self = context;
    for (uint64_t round = 1; round <= 60; round++) {
        uint64_t back = 0;
        atomic_size_t counter = 0;
        turn taken = {.counter = &counter};
        yard_event *done = nullptr;
        ok(yard_copy(subject.queue, self->device, yard_span_at(&round, 8), nullptr));
        ok(yard_queue_call(subject.queue, take_turn, &taken));
        ok(yard_copy(subject.queue, yard_span_at(&back, 8), self->device, &done));
        if (round % 2 == 0) {
            finish(subject.queue);
        } else {
            ok(yard_event_wait(done));
        }
        self->wrong_count += back != round;
        yard_event_destroy(done);
    }
    return nullptr;
}

CASE(threads_share_one_queue) {
    submitter submitters[4];
    for (size_t i = 0; i < COUNT_OF(submitters); i++) {
        submitters[i] = (submitter){.device = place(YARD_MEMORY_DEVICE, 8)};
    }
    for (size_t i = 0; i < COUNT_OF(submitters); i++) {
        assert_int_equal(pthread_create(&submitters[i].thread, nullptr, submit_round_trips, &submitters[i]),
                         0);
    }
    size_t wrong_count = 0;
    for (size_t i = 0; i < COUNT_OF(submitters); i++) {
        pthread_join(submitters[i].thread, nullptr);
        wrong_count += submitters[i].wrong_count;
    }
    assert_int_equal(wrong_count, 0);
}

typedef struct uploader {
    yard_span to, from;
    pthread_t thread;
    atomic_bool stops, has_failed;
} uploader;

static void *keep_uploading(void *context) {
    uploader *self = context;
    while (!self->stops && !self->has_failed) {
        self->has_failed = yard_copy(subject.queue, self->to, self->from, nullptr) != YARD_OK ||
                           yard_queue_wait(subject.queue) != YARD_OK;
    }
    return nullptr;
}

static void stop_uploading(void *context) {
    uploader *self = context;
    self->stops = true;
    pthread_join(self->thread, nullptr);
}

// The gate may close just after the other thread has found that it can wait for the queue.
CASE(upload_of_another_thread_does_not_hold_up_submissions_behind_a_gate) {
    require(!is_sweeping());
    yard_queue *second = new_queue(subject.device);
    uploader *other = scratch(sizeof *other);
    *other = (uploader){place(YARD_MEMORY_DEVICE, 64), place(YARD_MEMORY_ORDINARY, 64)};
    assert_int_equal(pthread_create(&other->thread, nullptr, keep_uploading, other), 0);
    at_end(stop_uploading, other);
    for (size_t round = 0; round < 200; round++) {
        yard_queue *held = round % 2 == 0 ? subject.queue : second;
        gate *closed = gate_close(held);
        ok(yard_queue_await(subject.queue, new_event(held, 0)));
        usleep(100);
        new_event(subject.queue, 0);
        gate_open(closed);
        finish(subject.queue);
        usleep((unsigned)round);
    }
    assert_false(other->has_failed);
}
