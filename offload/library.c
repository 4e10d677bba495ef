// Starting and stopping, and the list of devices.
#include "library.h"

#include <stdlib.h>

#include "objects.h"

library_state library = {.globals = RANGE_SET_INITIALIZER};

static pthread_mutex_t init_lock = PTHREAD_MUTEX_INITIALIZER;
static size_t init_count;

/// Programs tend to take the first device that is not the host.
typedef enum device_rank {
    RANK_CUDA,
    RANK_CPU,
    RANK_OTHER,
    RANK_COUNT,
} device_rank;

/// A set of devices, with room for as many as it can be given.
typedef struct choice {
    yard_device **devices;
    size_t count;
} choice;

static device_rank rank_of(const yard_device *device) {
    const char *backend = yard_device_describe(device)->backend;
    if (strcmp(backend, "cuda") == 0) {
        return RANK_CUDA;
    }
    return strcmp(backend, "cpu") == 0 ? RANK_CPU : RANK_OTHER;
}

/// The API names memory by pointer and in no other way.
static bool has_pointers(const yard_device *device) {
    return (yard_device_describe(device)->capabilities & YARD_HAS_POINTERS) != 0;
}

static ol_result_t choose_all(choice *chosen) {
    size_t count = yard_device_count(library.runtime);
    chosen->devices = calloc(count, sizeof *chosen->devices);
    REQUIRE_MEMORY(chosen->devices);
    for (size_t index = 0; index < count; index++) {
        yard_device *device = yard_device_at(library.runtime, index);
        if (has_pointers(device)) {
            chosen->devices[chosen->count++] = device;
        }
    }
    return OL_SUCCESS;
}

static yard_status choose_one(choice *chosen, const char *id) {
    yard_device *device = nullptr;
    yard_status status = yard_device_find(library.runtime, id, &device);
    if (status != YARD_OK) {
        return yard_fail(status, "MEMYARD_OFFLOAD_DEVICES: %s", yard_error_message());
    }
    if (!has_pointers(device)) {
        return yard_fail(YARD_UNSUPPORTED, "MEMYARD_OFFLOAD_DEVICES: the memory of %s has no pointers", id);
    }
    for (size_t index = 0; index < chosen->count; index++) {
        if (chosen->devices[index] == device) {
            return YARD_OK;
        }
    }
    chosen->devices[chosen->count++] = device;
    return YARD_OK;
}

/// Only the drivers of these devices start.
static ol_result_t choose_named(choice *chosen, const char *ids) {
    chosen->devices = calloc(strlen(ids), sizeof *chosen->devices);
    REQUIRE_MEMORY(chosen->devices);
    char *words = strdup(ids), *rest = nullptr;
    REQUIRE_MEMORY(words);
    yard_status status = YARD_OK;
    for (char *id = strtok_r(words, ", ", &rest); id != nullptr && status == YARD_OK;
         id = strtok_r(nullptr, ", ", &rest)) {
        status = choose_one(chosen, id);
    }
    free(words);
    return result_of(status);
}

static void device_init(ol_device_handle_t device, yard_device *native) {
    *device = (struct ol_device_impl_t){
        .native = native,
        .info = yard_device_describe(native),
        .platform = &device->own_platform,
        .spares = SPARE_QUEUES_INITIALIZER,
        .registered = RANGE_SET_INITIALIZER,
    };
}

static void join_platform(ol_device_handle_t device) {
    ol_device_handle_t first = library.devices;
    while (strcmp(first->info->backend, device->info->backend) != 0) {
        first++;
    }
    device->platform = first->platform;
    *device->platform = rank_of(device->native) == RANK_CUDA
                            ? (struct ol_platform_impl_t){"CUDA", OL_PLATFORM_BACKEND_CUDA}
                            : (struct ol_platform_impl_t){first->info->backend, OL_PLATFORM_BACKEND_UNKNOWN};
}

static ol_result_t list_devices(choice chosen) {
    yard_device *cpu = nullptr;
    TRY(result_of(yard_device_find(library.runtime, "cpu", &cpu)));
    library.devices = calloc(chosen.count + 1, sizeof *library.devices);
    REQUIRE_MEMORY(library.devices);

    ol_device_handle_t next = library.devices;
    for (device_rank rank = 0; rank < RANK_COUNT; rank++) {
        for (size_t index = 0; index < chosen.count; index++) {
            if (rank_of(chosen.devices[index]) == rank) {
                device_init(next, chosen.devices[index]);
                join_platform(next++);
            }
        }
    }
    library.host = next;
    device_init(library.host, cpu);
    library.host->own_platform = (struct ol_platform_impl_t){"Host", OL_PLATFORM_BACKEND_HOST};
    return OL_SUCCESS;
}

static ol_result_t start() {
    TRY(result_of(yard_runtime_open(nullptr, &library.runtime)));
    const char *ids = getenv("MEMYARD_OFFLOAD_DEVICES");
    choice chosen = {};
    ol_result_t result = ids != nullptr && *ids != '\0' ? choose_named(&chosen, ids) : choose_all(&chosen);
    if (result == OL_SUCCESS) {
        result = list_devices(chosen);
    }
    free(chosen.devices);
    if (result != OL_SUCCESS) {
        yard_runtime_close(library.runtime);
    }
    library.is_ready = result == OL_SUCCESS;
    return result;
}

static ol_result_t stop() {
    ol_result_t first_failure = object_close_all();
    library.is_ready = false;
    for (ol_device_handle_t device = library.devices; device <= library.host; device++) {
        first_failure = first_of(first_failure, spare_queues_clear(&device->spares));
        range_set_clear(&device->registered);
    }
    free(library.devices);
    yard_runtime_close(library.runtime);
    return first_failure;
}

ol_result_t olInit() {
    pthread_mutex_lock(&init_lock);
    ol_result_t result = init_count == 0 ? start() : OL_SUCCESS;
    init_count += result == OL_SUCCESS;
    pthread_mutex_unlock(&init_lock);
    return result;
}

ol_result_t olShutDown() {
    pthread_mutex_lock(&init_lock);
    ol_result_t result = library_check();
    if (result == OL_SUCCESS && --init_count == 0) {
        result = stop();
    }
    pthread_mutex_unlock(&init_lock);
    return result;
}
