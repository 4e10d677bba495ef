// Queues, events, and handles that are stale or shared between threads.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "fixture.h"

constexpr int THREADS = 4;
constexpr int ROUNDS = 500;

static bool is_complete(ol_event_handle_t event) {
    bool complete = false;
    assert_success(olGetEventInfo(event, OL_EVENT_INFO_IS_COMPLETE, sizeof complete, &complete));
    return complete;
}

static bool is_empty(ol_queue_handle_t asked) {
    bool empty = false;
    assert_success(olGetQueueInfo(asked, OL_QUEUE_INFO_EMPTY, sizeof empty, &empty));
    return empty;
}

static void count_call(void *calls) {
    ++*(atomic_int *)calls;
}

static void an_event_outlives_its_queue(void **) {
    sem_t gate;
    atomic_int calls = 0;
    ol_event_handle_t event = nullptr;
    ol_queue_handle_t source = nullptr, next = nullptr;
    block_queue(queue, &gate);
    assert_success(olLaunchHostFunction(queue, count_call, &calls));
    assert_success(olCreateEvent(queue, &event));
    assert_false(is_empty(queue));
    assert_success(olDestroyQueue(queue));

    assert_false(is_complete(event));
    assert_success(olGetEventInfo(event, OL_EVENT_INFO_QUEUE, sizeof source, &source));
    assert_ptr_equal(source, queue);
    assert_success(olCreateQueue(device, &next));
    assert_true(is_empty(next));

    sem_post(&gate);
    assert_success(olSyncEvent(event));
    assert_true(is_complete(event));
    assert_int_equal(calls, 1);
}

static void a_queue_waits_for_another_devices_event(void **) {
    sem_t gate;
    ol_queue_handle_t on_host = nullptr;
    ol_event_handle_t event = nullptr;
    char *between = allocate(device, OL_ALLOC_TYPE_HOST, 5),
         *memory = allocate(device, OL_ALLOC_TYPE_DEVICE, 5);
    assert_success(olCreateQueue(host, &on_host));
    block_queue(on_host, &gate);
    assert_success(olMemcpy(on_host, between, host, "late", host, 5));
    assert_success(olCreateEvent(on_host, &event));
    assert_success(olWaitEvents(queue, &event, 1));
    assert_success(olDestroyEvent(event));
    assert_success(olMemcpy(queue, memory, device, between, host, 5));
    assert_false(is_empty(queue));
    sem_post(&gate);
    assert_success(olSyncQueue(queue));
    assert_device_holds(memory, "late", 5);
}

static void a_bad_list_of_events_adds_no_wait(void **) {
    sem_t gate;
    ol_queue_handle_t other = nullptr;
    ol_event_handle_t events[2] = {nullptr, nullptr};
    assert_success(olCreateQueue(device, &other));
    block_queue(other, &gate);
    assert_success(olCreateEvent(other, &events[0]));
    assert_error(olWaitEvents(queue, events, 2), INVALID_NULL_HANDLE);
    assert_true(is_empty(queue));
    sem_post(&gate);
    assert_success(olSyncQueue(other));
}

static void destroyed_handles_are_refused_even_once_replaced(void **) {
    char byte = 0;
    ol_event_handle_t event = nullptr, next_event = nullptr;
    ol_queue_handle_t next_queue = nullptr;
    assert_success(olCreateEvent(queue, &event));
    assert_success(olDestroyEvent(event));
    assert_success(olDestroyQueue(queue));
    assert_success(olCreateQueue(device, &next_queue));
    assert_success(olCreateEvent(next_queue, &next_event));

    assert_error(olSyncQueue(queue), INVALID_QUEUE);
    assert_error(olMemcpy(queue, &byte, host, "", host, 1), INVALID_QUEUE);
    assert_error(olMemFill(queue, &byte, 1, "", 1), INVALID_QUEUE);
    assert_error(olDestroyQueue(queue), INVALID_QUEUE);
    assert_error(olSyncEvent(event), INVALID_EVENT);
    assert_error(olWaitEvents(next_queue, &event, 1), INVALID_EVENT);
    assert_error(olDestroyEvent(event), INVALID_EVENT);
    assert_error(olSyncQueue((ol_queue_handle_t)next_event), INVALID_QUEUE);
    assert_error(olSyncQueue((ol_queue_handle_t)&byte), INVALID_QUEUE);
    assert_success(olSyncEvent(next_event));
}

static void shutting_down_finishes_work_and_ends_handles(void **state) {
    atomic_int calls = 0;
    ol_queue_handle_t old = queue;
    for (int round = 0; round < 50; round++) {
        ol_queue_handle_t brief = nullptr;
        assert_success(olCreateQueue(device, &brief));
        assert_success(olLaunchHostFunction(brief, count_call, &calls));
        assert_success(round % 5 == 0 ? OL_SUCCESS : olDestroyQueue(brief));
    }
    assert_success(olShutDown());
    assert_int_equal(calls, 50);
    assert_error(olSyncQueue(old), UNINITIALIZED);
    fixture_open(state);
    assert_error(olSyncQueue(old), INVALID_QUEUE);
}

static void run_on_threads(void *(*body)(void *), void *context) {
    pthread_t threads[THREADS];
    for (int index = 0; index < THREADS; index++) {
        assert_int_equal(pthread_create(&threads[index], nullptr, body, context), 0);
    }
    for (int index = 0; index < THREADS; index++) {
        pthread_join(threads[index], nullptr);
    }
}

typedef struct contest {
    ol_event_handle_t events[ROUNDS];
    atomic_int wins, surprises;
} contest;

static void *use_and_destroy(void *context) {
    contest *shared = context;
    for (int round = 0; round < ROUNDS; round++) {
        ol_result_t used = olSyncEvent(shared->events[round]),
                    destroyed = olDestroyEvent(shared->events[round]);
        shared->wins += destroyed == OL_SUCCESS;
        shared->surprises += used != OL_SUCCESS && used->Code != OL_ERRC_INVALID_EVENT;
    }
    return nullptr;
}

static void one_of_many_threads_destroys_a_handle(void **) {
    contest shared = {};
    for (int round = 0; round < ROUNDS; round++) {
        assert_success(olCreateEvent(queue, &shared.events[round]));
    }
    run_on_threads(use_and_destroy, &shared);
    assert_int_equal(shared.wins, ROUNDS);
    assert_int_equal(shared.surprises, 0);
}

/// Fails at a different line each round, and reads all the errors only at the end.
static void *fail_and_read_later(void *right_errors) {
    ol_result_t errors[ROUNDS];
    for (uint32_t round = 0; round < ROUNDS; round++) {
        void *pointer = nullptr;
        ol_code_location_t location = {"main", "user.c", round, 1};
        errors[round] = olMemAllocWithCodeLoc(device, OL_ALLOC_TYPE_DEVICE, SIZE_MAX, &pointer, &location);
    }
    for (uint32_t round = 0; round < ROUNDS; round++) {
        char place[32];
        size_t length = snprintf(place, sizeof place, "user.c:%u: ", round);
        *(atomic_int *)right_errors += errors[round] != OL_SUCCESS &&
                                       errors[round]->Code == OL_ERRC_OUT_OF_RESOURCES &&
                                       strncmp(errors[round]->Details, place, length) == 0;
    }
    return nullptr;
}

static void errors_of_many_threads_stay_intact(void **) {
    atomic_int right_errors = 0;
    run_on_threads(fail_and_read_later, &right_errors);
    assert_int_equal(right_errors, THREADS * ROUNDS);
}

static void *copy_through_own_queue(void *matches) {
    for (int round = 0; round < ROUNDS / 5; round++) {
        uintptr_t sent = (uintptr_t)&sent + round, received = 0;
        ol_queue_handle_t own = nullptr;
        void *memory = nullptr;
        bool failed = olCreateQueue(device, &own) ||
                      olMemAlloc(device, OL_ALLOC_TYPE_DEVICE, sizeof sent, &memory) ||
                      olMemcpy(own, memory, device, &sent, host, sizeof sent) ||
                      olMemcpy(own, &received, host, memory, device, sizeof sent) || olMemFree(memory) ||
                      olSyncQueue(own) || olDestroyQueue(own);
        *(atomic_int *)matches += !failed && received == sent;
    }
    return nullptr;
}

static void threads_keep_their_data_apart(void **) {
    atomic_int matches = 0;
    run_on_threads(copy_through_own_queue, &matches);
    assert_int_equal(matches, THREADS * (ROUNDS / 5));
}

int main() {
    const struct CMUnitTest tests[] = {
        OFFLOAD_TEST(an_event_outlives_its_queue),
        OFFLOAD_TEST(a_queue_waits_for_another_devices_event),
        OFFLOAD_TEST(a_bad_list_of_events_adds_no_wait),
        OFFLOAD_TEST(destroyed_handles_are_refused_even_once_replaced),
        OFFLOAD_TEST(shutting_down_finishes_work_and_ends_handles),
        OFFLOAD_TEST(one_of_many_threads_destroys_a_handle),
        OFFLOAD_TEST(errors_of_many_threads_stay_intact),
        OFFLOAD_TEST(threads_keep_their_data_apart),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
