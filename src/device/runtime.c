// Setting up and taking down the device layer of a runtime.
#include "device/runtime.h"

#include <dlfcn.h>

#include "base/checked.h"
#include "base/os.h"
#include "device/queue.h"
#include "device/region.h"

unsigned process_forks;

static void count_fork() {
    process_forks++;
}

static void watch_forks() {
    pthread_atfork(nullptr, nullptr, count_fork);
}

static void parallel_for(const yard_backend_host *host, size_t count, job_function run, void *context) {
    workers_run(&CONTAINER_OF(host, yard_runtime, host)->workers, count, run, context);
}

static yard_status choose_threads(const yard_runtime_options *options, unsigned *threads) {
    const char *text = secure_getenv("MEMYARD_THREADS");
    unsigned long count = options->threads;
    if (count == 0 && text != nullptr && *text != '\0') {
        char *end;
        count = strtoul(text, &end, 10);
        if (*end != '\0' || count > WORKERS_MAX) {
            return yard_fail(YARD_INVALID_ARGUMENT,
                             "MEMYARD_THREADS is \"%s\", but must be a number up to %d", text, WORKERS_MAX);
        }
    }
    *threads = (unsigned)MIN(count == 0 ? os_processor_count() : count, WORKERS_MAX);
    return YARD_OK;
}

yard_status runtime_init(yard_runtime *runtime, const yard_runtime_options *options) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);

    runtime->forks = process_forks;
    runtime->host = (yard_backend_host){yard_fail, yard_error_message, parallel_for, 1, os_thread_start};
    yard_status status = choose_threads(options, &runtime->host.threads);
    workers_init(&runtime->workers, runtime->host.threads);
    timeline_init(&runtime->timeline);
    lock_init(&runtime->guard);
    records_init(&runtime->events, sizeof(yard_event));
    records_init(&runtime->calls, sizeof(host_call));
    records_init(&runtime->call_states, CALL_STATE_SIZE);
    records_init(&runtime->globals, sizeof(yard_region));
    return status == YARD_OK ? modules_list(runtime, options) : status;
}

static void discard_event(void *record, void *) {
    yard_event *event = record;
    if (event->references > 0) {
        event->references = 1;
        yard_event_destroy(event);
    }
}

void runtime_destroy(yard_runtime *runtime) {
    list *queues = &runtime->timeline.queues;
    // Newest first, because a queue may have adopted the native one of an older queue.
    while (!list_is_empty(queues)) {
        yard_queue_destroy(CONTAINER_OF(queues->previous, yard_queue, in_timeline));
    }
    records_each(&runtime->events, discard_event, nullptr);
    for (size_t i = 0; i < runtime->backends.count; i++) {
        backend *entry = &runtime->backends.items[i];
        backend_stop(entry);
        if (entry->module != nullptr) {
            dlclose(entry->module);
        }
        free(entry->path);
    }
    VECTOR_FREE(&runtime->backends);
    workers_destroy(&runtime->workers);
    records_destroy(&runtime->globals);
    records_destroy(&runtime->call_states);
    records_destroy(&runtime->calls);
    records_destroy(&runtime->events);
    lock_destroy(&runtime->guard);
    timeline_destroy(&runtime->timeline);
}
