// Starting backends, and listing, finding and opening their devices.
#include <stdio.h>
#include <string.h>

#include "base/status.h"
#include "device/runtime.h"

static yard_status device_init(yard_runtime *runtime, const backend *entry, size_t index,
                               yard_device *device) {
    const yard_backend *table = entry->table;
    device->runtime = runtime;
    device->table = table;
    device->state = entry->state;
    device->transfers = table->transfers ? *table->transfers : (yard_backend_transfers){};
    device->natives = table->natives ? *table->natives : (yard_backend_natives){};
    device->sharing = table->sharing ? *table->sharing : (yard_backend_sharing){};
    list_init(&device->spare_queues);

    yard_device_info *info = &device->info;
    YARD_TRY(table->describe(entry->state, index, info));
    info->index = (uint32_t)index;
    snprintf(info->backend, sizeof info->backend, "%s", entry->name);
    if (table == yard_backend_cpu()) {
        snprintf(info->id, sizeof info->id, "%s", entry->name);
    } else {
        snprintf(info->id, sizeof info->id, "%s:%u", entry->name, info->index);
    }
    return YARD_OK;
}

static yard_status list_devices(yard_runtime *runtime, backend *entry, size_t count) {
    if (count == 0) {
        return yard_fail(YARD_NOT_FOUND, "the driver reports no devices");
    }
    entry->devices = calloc(count, sizeof *entry->devices);
    if (entry->devices == nullptr) {
        return out_of_host_memory();
    }
    for (size_t i = 0; i < count; i++) {
        YARD_TRY(device_init(runtime, entry, i, &entry->devices[i]));
    }
    entry->device_count = count;
    return YARD_OK;
}

static yard_status start_driver(yard_runtime *runtime, backend *entry) {
    size_t count = 0;
    YARD_TRY(entry->table->start(&runtime->host, &entry->state, &count));
    entry->started = true;
    yard_status status = list_devices(runtime, entry, count);
    if (status != YARD_OK) {
        backend_stop(entry);
    }
    return status;
}

/// Afterwards the backend has devices or a reason for its absence, and neither changes again.
static backend *backend_start(yard_runtime *runtime, size_t index) {
    backend *entry = &runtime->backends.items[index];
    if (runtime_is_inherited(runtime)) {
        return entry;
    }
    lock_acquire(&runtime->guard);
    module_load(runtime, entry);
    if (!entry->started && entry->absence_reason[0] == '\0' && start_driver(runtime, entry) != YARD_OK) {
        snprintf(entry->absence_reason, sizeof entry->absence_reason, "%s", yard_error_message());
    }
    lock_release(&runtime->guard);
    return entry;
}

void backend_stop(backend *entry) {
    for (size_t i = 0; i < entry->device_count; i++) {
        if (entry->devices[i].native != nullptr) {
            entry->table->device_close(entry->devices[i].native);
        }
    }
    if (entry->started) {
        entry->table->stop(entry->state);
    }
    free(entry->devices);
    entry->devices = nullptr;
    entry->device_count = 0;
    entry->started = false;
}

size_t yard_backend_count(const yard_runtime *runtime) {
    return runtime == nullptr ? 0 : runtime->backends.count;
}

yard_status yard_backend_describe(yard_runtime *runtime, size_t index, yard_backend_info *out) {
    REQUIRE(runtime);
    REQUIRE(out);
    if (index >= runtime->backends.count) {
        return yard_fail(YARD_NOT_FOUND, "there is no backend %zu: there are %zu", index,
                         runtime->backends.count);
    }
    const backend *entry = backend_start(runtime, index);
    *out = (yard_backend_info){entry->name, entry->path, entry->started ? nullptr : entry->absence_reason,
                               entry->device_count};
    return YARD_OK;
}

size_t yard_device_count(yard_runtime *runtime) {
    size_t count = 0;
    for (size_t i = 0; i < yard_backend_count(runtime); i++) {
        count += backend_start(runtime, i)->device_count;
    }
    return count;
}

yard_device *yard_device_at(yard_runtime *runtime, size_t index) {
    for (size_t i = 0; i < yard_backend_count(runtime); i++) {
        backend *entry = backend_start(runtime, i);
        if (index < entry->device_count) {
            return &entry->devices[index];
        }
        index -= entry->device_count;
    }
    return nullptr;
}

static yard_device *first_gpu(yard_runtime *runtime) {
    yard_device *device = yard_device_at(runtime, 0);
    for (size_t i = 1; device != nullptr && device->info.type != YARD_DEVICE_GPU; i++) {
        device = yard_device_at(runtime, i);
    }
    return device;
}

/// Of several backends with one name, the one whose table was accepted.
static backend *backend_named(yard_runtime *runtime, const char *name, size_t length) {
    backend *found = nullptr;
    for (size_t i = 0; i < runtime->backends.count && (found == nullptr || found->table == nullptr); i++) {
        const char *candidate = runtime->backends.items[i].name;
        if (strlen(candidate) == length && strncasecmp(candidate, name, length) == 0) {
            found = backend_start(runtime, i);
        }
    }
    return found;
}

static yard_status find_by_id(yard_runtime *runtime, const char *id, yard_device **out) {
    size_t length = strcspn(id, ":");
    const char *number = id[length] == ':' ? id + length + 1 : "0";
    if (*number == '\0' || number[strspn(number, "0123456789")] != '\0') {
        return yard_fail(YARD_NOT_FOUND, "no device \"%s\": an id looks like cpu, cuda:0 or opencl:1", id);
    }
    const backend *entry = backend_named(runtime, id, length);
    if (entry == nullptr) {
        return yard_fail(YARD_NOT_FOUND,
                         "no device \"%s\": no backend is named \"%.*s\". Give an id such as cpu or cuda:0, "
                         "or the folder of that backend's module in MEMYARD_BACKEND_PATH",
                         id, (int)length, id);
    }
    if (!entry->started) {
        return yard_fail(YARD_NOT_FOUND, "no device \"%s\": the backend is absent: %s", id,
                         entry->absence_reason);
    }
    unsigned long index = strtoul(number, nullptr, 10);
    if (index >= entry->device_count) {
        return yard_fail(YARD_NOT_FOUND, "no device \"%s\": the backend has %zu", id, entry->device_count);
    }
    *out = &entry->devices[index];
    return YARD_OK;
}

yard_status yard_device_find(yard_runtime *runtime, const char *id, yard_device **out) {
    REQUIRE(runtime);
    REQUIRE(out);
    YARD_TRY(runtime_check(runtime));
    yard_device *gpu = id == nullptr ? first_gpu(runtime) : nullptr;
    if (gpu != nullptr) {
        *out = gpu;
        return YARD_OK;
    }
    return find_by_id(runtime, id == nullptr ? yard_backend_cpu()->name : id, out);
}

const yard_device_info *yard_device_describe(const yard_device *device) {
    return device == nullptr ? nullptr : &device->info;
}

yard_runtime *yard_device_runtime(const yard_device *device) {
    return device == nullptr ? nullptr : device->runtime;
}

yard_status device_open(yard_device *device) {
    YARD_TRY(runtime_check(device->runtime));
    if (device->native != nullptr) {
        return YARD_OK;
    }
    yard_status status = YARD_OK;
    lock_acquire(&device->runtime->guard);
    if (device->native == nullptr) {
        yard_backend_device *native = nullptr;
        status = device->table->device_open(device->state, device->info.index, &native);
        device->native = status == YARD_OK ? native : nullptr;
    }
    lock_release(&device->runtime->guard);
    return device_result(device, status);
}

yard_status device_require(const yard_device *device, yard_capability capability, const char *what) {
    return device_has(device, capability)
               ? YARD_OK
               : yard_fail(YARD_UNSUPPORTED, "%s: this device has no %s", device->info.id, what);
}

yard_status yard_device_native(yard_device *device, void **out) {
    REQUIRE(device);
    REQUIRE(out);
    if (device->natives.context == nullptr) {
        return yard_fail(YARD_UNSUPPORTED, "%s: this device has no native context", device->info.id);
    }
    YARD_TRY(device_open(device));
    *out = device->natives.context(device->native);
    return YARD_OK;
}
