// A failure of queued work reaches everyone who depends on that work.
#include <pthread.h>

#include "memory/pools.h"

static yard_status fail_on_purpose(void *) {
    return yard_fail(YARD_CANCELLED, "the cause");
}

static yard_status succeed(void *) {
    return YARD_OK;
}

static void *wait_for(void *queue) {
    return (void *)(intptr_t)yard_queue_wait(queue);
}

static void *submit_and_wait(void *queue) {
    yard_status status = yard_queue_call(queue, succeed, nullptr);
    return status == YARD_OK ? wait_for(queue) : (void *)(intptr_t)status;
}

static pthread_t start(void *(*run)(void *queue)) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, nullptr, run, subject.queue), 0);
    return thread;
}

static yard_status result_of(pthread_t thread) {
    void *status;
    pthread_join(thread, &status);
    return (yard_status)(intptr_t)status;
}

CASE(failure_reaches_its_submitter_though_another_thread_waited_first) {
    yard_event *before = new_event(subject.queue, 0);
    ok(yard_queue_call(subject.queue, fail_on_purpose, nullptr));
    yard_event *after = new_event(subject.queue, 0);
    assert_int_equal(result_of(start(wait_for)), YARD_CANCELLED);
    assert_int_equal(result_of(start(submit_and_wait)), YARD_OK);
    ok(yard_event_wait(before));
    refused(yard_event_wait(after), YARD_CANCELLED, "the cause");
    refused(yard_queue_wait(subject.queue), YARD_CANCELLED, "the cause");
    ok(yard_queue_wait(subject.queue));
}

static void *fail_and_wait(void *queue) {
    yard_status status = yard_queue_call(queue, fail_on_purpose, nullptr);
    return status == YARD_OK ? wait_for(queue) : (void *)(intptr_t)status;
}

CASE(thread_that_has_waited_does_not_hear_of_later_failures_of_others) {
    ok(yard_queue_call(subject.queue, succeed, nullptr));
    finish(subject.queue);
    assert_int_equal(result_of(start(fail_and_wait)), YARD_CANCELLED);
    ok(yard_queue_call(subject.queue, succeed, nullptr));
    finish(subject.queue);
}

static void *fail_and_leave(void *queue) {
    return (void *)(intptr_t)yard_queue_call(queue, fail_on_purpose, nullptr);
}

// The system gives the second thread the first one's pthread_t.
CASE(new_thread_does_not_hear_what_an_ended_one_was_owed) {
    assert_int_equal(result_of(start(fail_and_leave)), YARD_OK);
    refused(yard_queue_wait(subject.queue), YARD_CANCELLED, "the cause");
    assert_int_equal(result_of(start(submit_and_wait)), YARD_OK);
}

CASE(failed_copy_from_another_device_does_not_fail_the_next) {
    require(!is_sweeping()); // A repeat of the copy would find the cue spent.
    yard_span remote = place_on(another_mock(), YARD_MEMORY_DEVICE, 64);
    yard_span seen = place(YARD_MEMORY_ORDINARY, 64), large = place(YARD_MEMORY_ORDINARY, 2 * MIB);
    yard_span source = place_on(another_mock(), YARD_MEMORY_DEVICE, large.size);
    mock_fail(MOCK_WORK, 1);
    refused(yard_copy(subject.queue, source, large, nullptr), YARD_DEVICE_ERROR, "failed on cue");
    ok(yard_copy_now(subject.device, seen, remote));
}

CASE(drivers_failure_reaches_its_submitter_among_waiting_threads) {
    require(subject.is_mock);
    yard_span first = place(YARD_MEMORY_DEVICE, 64), second = place(YARD_MEMORY_DEVICE, 64);
    for (size_t round = 0; round < 200; round++) {
        mock_fail(MOCK_WORK, 1);
        ok(yard_copy(subject.queue, first, second, nullptr));
        pthread_t rival = start(wait_for);
        yard_status status = yard_queue_wait(subject.queue);
        result_of(rival);
        assert_int_equal(status, YARD_DEVICE_ERROR);
    }
}

CASE(memory_of_a_failed_queue_is_not_read_until_the_failure_is_heard) {
    yard_span span = take_filled(default_pool(YARD_MEMORY_DEVICE), subject.queue, 64, 1);
    yard_span seen = place(YARD_MEMORY_ORDINARY, 64);
    yard_mapping mapping;
    ok(yard_queue_call(subject.queue, fail_on_purpose, nullptr));
    refused(yard_copy_now(subject.device, seen, span), YARD_CANCELLED, "the cause");
    refused(yard_map(span, YARD_READ, &mapping), YARD_CANCELLED, "the cause");
    refused(yard_queue_wait(subject.queue), YARD_CANCELLED, "the cause");
    expect_filled(span, 1);
}
