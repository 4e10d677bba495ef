// Keeps destroyed queues until their work ends, and hands them out again.
#include "spare_queues.h"

#include <stdlib.h>

typedef struct busy_queue {
    yard_queue *queue;
    /// Asking the queue itself would use up a failure, which its events and olShutDown() have yet to report.
    yard_event *end;
    bool has_failed;
    struct busy_queue *next;
} busy_queue;

static void put_idle(spare_queues *spares, yard_queue *queue, bool has_failed) {
    if (!has_failed && spares->idle_count < MAX_IDLE_QUEUES) {
        spares->idle[spares->idle_count++] = queue;
    } else {
        yard_queue_destroy(queue);
    }
}

static yard_queue *unlink_busy(busy_queue **link) {
    busy_queue busy = **link;
    free(*link);
    *link = busy.next;
    yard_event_destroy(busy.end);
    return busy.queue;
}

static void collect_finished(spare_queues *spares) {
    for (busy_queue **link = &spares->busy; *link != nullptr;) {
        if (yard_event_query((*link)->end) == YARD_OK) {
            bool has_failed = (*link)->has_failed;
            put_idle(spares, unlink_busy(link), has_failed);
        } else {
            link = &(*link)->next;
        }
    }
}

static ol_result_t put_busy(spare_queues *spares, yard_queue *queue, bool has_failed) {
    busy_queue *busy = malloc(sizeof *busy);
    if (busy == nullptr || yard_event_record(queue, 0, &busy->end) != YARD_OK) {
        free(busy);
        return result_of(yard_queue_destroy(queue)); // Waiting is the only way left to be rid of it.
    }
    busy->queue = queue;
    busy->has_failed = has_failed;
    pthread_mutex_lock(&spares->lock);
    busy->next = spares->busy;
    spares->busy = busy;
    pthread_mutex_unlock(&spares->lock);
    return OL_SUCCESS;
}

ol_result_t spare_queues_take(spare_queues *spares, yard_device *device, yard_queue **out) {
    pthread_mutex_lock(&spares->lock);
    if (spares->idle_count == 0) {
        collect_finished(spares);
    }
    *out = spares->idle_count > 0 ? spares->idle[--spares->idle_count] : nullptr;
    pthread_mutex_unlock(&spares->lock);
    return *out != nullptr ? OL_SUCCESS : result_of(yard_queue_create(device, out));
}

ol_result_t spare_queues_put(spare_queues *spares, yard_queue *queue, bool has_failed) {
    yard_status status = yard_queue_query(queue);
    if (status == YARD_NOT_READY) {
        return put_busy(spares, queue, has_failed);
    }
    ol_result_t result = result_of(status);
    pthread_mutex_lock(&spares->lock);
    put_idle(spares, queue, has_failed || status != YARD_OK);
    pthread_mutex_unlock(&spares->lock);
    return result;
}

ol_result_t spare_queues_finish(spare_queues *spares, yard_queue *queue, ol_result_t submitted) {
    ol_result_t waited = result_of(yard_queue_wait(queue));
    return first_of(first_of(submitted, waited), spare_queues_put(spares, queue, waited != OL_SUCCESS));
}

ol_result_t spare_queues_clear(spare_queues *spares) {
    ol_result_t first_failure = OL_SUCCESS;
    while (spares->busy != nullptr) {
        first_failure = first_of(first_failure, result_of(yard_queue_destroy(unlink_busy(&spares->busy))));
    }
    while (spares->idle_count > 0) {
        yard_queue_destroy(spares->idle[--spares->idle_count]);
    }
    return first_failure;
}
