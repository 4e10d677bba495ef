// Drives a backend's tables directly.
#include "rig.h"

#include <stdlib.h>

backend_rig rig;

/// Backwards, since nothing may depend on the order.
static bool start_thread(pthread_t *thread, void *(*run)(void *context), void *context) {
    return pthread_create(thread, nullptr, run, context) == 0;
}

static void run_each(const yard_backend_host *, size_t count, void (*run)(void *context, size_t index),
                     void *context) {
    while (count-- > 0) {
        run(context, count);
    }
}

yard_status rig_open(const yard_backend *table) {
    static const yard_backend_host host = {yard_fail, yard_error_message, run_each, 3, start_thread};
    size_t device_count = 0;
    rig = (backend_rig){.table = table};
    YARD_TRY(table->start(&host, &rig.state, &device_count));
    YARD_TRY(table->describe(rig.state, 0, &rig.info));
    YARD_TRY(table->device_open(rig.state, 0, &rig.device));
    YARD_TRY(table->queue_create(rig.device, &rig.queue));
    YARD_TRY(table->allocate(rig.device, YARD_MEMORY_DEVICE, RIG_BYTES, &rig.on_device));
    return table->allocate(rig.device, YARD_MEMORY_HOST, RIG_BYTES, &rig.on_host);
}

void rig_close() {
    rig.table->queue_destroy(rig.queue);
    rig.table->release(rig.device, &rig.on_device);
    rig.table->release(rig.device, &rig.on_host);
    rig.table->device_close(rig.device);
    rig.table->stop(rig.state);
}

yard_backend_address rig_address(const void *pointer, yard_memory_kind kind) {
    return (yard_backend_address){.pointer = (void *)pointer, .kind = kind};
}

void rig_write(void *device_pointer, const void *bytes, size_t size) {
    assert_ok(rig.table->copy(rig.queue, rig_address(device_pointer, YARD_MEMORY_DEVICE),
                              rig_address(bytes, YARD_MEMORY_ORDINARY), size));
    assert_ok(rig.table->queue_wait(rig.queue, true));
}

void rig_read(void *bytes, const void *device_pointer, size_t size) {
    assert_ok(rig.table->copy(rig.queue, rig_address(bytes, YARD_MEMORY_ORDINARY),
                              rig_address(device_pointer, YARD_MEMORY_DEVICE), size));
    assert_ok(rig.table->queue_wait(rig.queue, true));
}

unsigned char *rig_noise(size_t size, uint64_t seed) {
    size_t count = size / sizeof(uint64_t) + 1;
    uint64_t *words = malloc(count * sizeof *words);
    for (size_t i = 0; i < count && words != nullptr; i++) {
        words[i] = random_next(&seed);
    }
    assert_non_null(words);
    return (unsigned char *)words;
}
