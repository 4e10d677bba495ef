// Starting and stopping, and the list of devices.
#include "library.h"

#include <stdio.h>
#include <stdlib.h>

#include "objects.h"

library_state library = {.globals = RANGE_SET_INITIALIZER};

/// Guards the two below, and adding devices.
static pthread_mutex_t init_lock = PTHREAD_MUTEX_INITIALIZER;
static size_t init_count;
static bool is_list_complete;

/// The API names memory by pointer and in no other way.
static bool has_pointers(const yard_device *device) {
    return (yard_device_describe(device)->capabilities & YARD_HAS_POINTERS) != 0;
}

/// The platform of an earlier device with this name, else the device's own.
static ol_platform_handle_t join_platform(ol_device_handle_t device) {
    ol_device_handle_t first = library.devices;
    while (strcmp(first->own_platform.name, device->own_platform.name) != 0) {
        first++;
    }
    return &first->own_platform;
}

static ol_result_t append(yard_device *native, struct ol_platform_impl_t platform) {
    REQUIRE(library.device_count < MAX_DEVICES, OUT_OF_RESOURCES,
            "there are too many devices: name those to use in MEMYARD_OFFLOAD_DEVICES");
    ol_device_handle_t device = &library.devices[library.device_count];
    *device = (struct ol_device_impl_t){
        .native = native,
        .info = yard_device_describe(native),
        .own_platform = platform,
        .spares = SPARE_QUEUES_INITIALIZER,
        .registered = RANGE_SET_INITIALIZER,
    };
    device->platform = join_platform(device);
    library.device_count++;
    return OL_SUCCESS;
}

static ol_result_t add_device(yard_device *native) {
    if (device_for(native) != nullptr) {
        return OL_SUCCESS;
    }
    const char *backend = yard_device_describe(native)->backend;
    return append(native, strcmp(backend, "cuda") == 0
                              ? (struct ol_platform_impl_t){"CUDA", OL_PLATFORM_BACKEND_CUDA}
                              : (struct ol_platform_impl_t){backend, OL_PLATFORM_BACKEND_UNKNOWN});
}

static ol_result_t add_cuda_devices() {
    for (unsigned index = 0;; index++) {
        char id[sizeof "cuda:4294967295"];
        snprintf(id, sizeof id, "cuda:%u", index);
        yard_device *native = nullptr;
        if (yard_device_find(library.runtime, id, &native) != YARD_OK) {
            return OL_SUCCESS;
        }
        TRY(add_device(native));
    }
}

static ol_result_t add_named_device(const char *id) {
    yard_device *native = nullptr;
    yard_status status = yard_device_find(library.runtime, id, &native);
    if (status == YARD_OK && !has_pointers(native)) {
        status = yard_fail(YARD_UNSUPPORTED, "the memory of %s has no pointers", id);
    }
    return status == YARD_OK
               ? add_device(native)
               : error_from(yard_fail(status, "MEMYARD_OFFLOAD_DEVICES: %s", yard_error_message()));
}

static ol_result_t add_named_devices(const char *ids) {
    char *words = strdup(ids), *rest = nullptr;
    REQUIRE_MEMORY(words);
    ol_result_t result = OL_SUCCESS;
    for (char *id = strtok_r(words, ", ", &rest); id != nullptr && result == OL_SUCCESS;
         id = strtok_r(nullptr, ", ", &rest)) {
        result = add_named_device(id);
    }
    free(words);
    return result;
}

/// The devices up to the host, which is all that most programs look at.
static ol_result_t list_first_devices() {
    yard_device *cpu = nullptr;
    TRY(result_of(yard_device_find(library.runtime, "cpu", &cpu)));
    const char *ids = getenv("MEMYARD_OFFLOAD_DEVICES");
    is_list_complete = ids != nullptr && *ids != '\0';
    library.device_count = 0;
    if (is_list_complete) {
        TRY(add_named_devices(ids));
    } else {
        TRY(add_cuda_devices());
        TRY(add_device(cpu));
    }
    library.host = &library.devices[library.device_count];
    return append(cpu, (struct ol_platform_impl_t){"Host", OL_PLATFORM_BACKEND_HOST});
}

ol_result_t library_list_remaining_devices() {
    ol_result_t result = OL_SUCCESS;
    pthread_mutex_lock(&init_lock);
    size_t count = is_list_complete ? 0 : yard_device_count(library.runtime);
    for (size_t index = 0; index < count && result == OL_SUCCESS; index++) {
        yard_device *native = yard_device_at(library.runtime, index);
        result = has_pointers(native) ? add_device(native) : OL_SUCCESS;
    }
    is_list_complete = result == OL_SUCCESS;
    pthread_mutex_unlock(&init_lock);
    return result;
}

static ol_result_t start() {
    TRY(result_of(yard_runtime_open(nullptr, &library.runtime)));
    ol_result_t result = list_first_devices();
    if (result != OL_SUCCESS) {
        yard_runtime_close(library.runtime);
    }
    library.is_ready = result == OL_SUCCESS;
    return result;
}

static ol_result_t stop() {
    ol_result_t first_failure = object_close_all();
    library.is_ready = false;
    for (size_t index = 0; index < library.device_count; index++) {
        first_failure = first_of(first_failure, spare_queues_clear(&library.devices[index].spares));
        range_set_clear(&library.devices[index].registered);
    }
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
