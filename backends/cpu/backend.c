// The CPU backend's table, and its one device.
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/status.h"
#include "cpu.h"

/// The state is the host and nothing more.
static const yard_backend_host *host_of(yard_backend_state *state) {
    return (const yard_backend_host *)state;
}

static yard_status start(const yard_backend_host *host, yard_backend_state **out, size_t *device_count) {
    *out = (yard_backend_state *)host;
    *device_count = 1;
    return YARD_OK;
}

static void stop(yard_backend_state *) {}

static uint64_t memory_size() {
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
}

/// Reads only the first processor's lines, since the system takes its time over each.
static void read_processor(yard_device_info *info) {
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (file == nullptr) {
        return;
    }
    char line[256], clock[16] = "";
    while (clock[0] == '\0' && fgets(line, sizeof line, file) != nullptr && line[0] != '\n') {
        sscanf(line, "vendor_id : %63[^\n]", info->vendor);
        sscanf(line, "model name : %127[^\n]", info->name);
        sscanf(line, "cpu MHz : %15[0-9]", clock);
    }
    fclose(file);
    info->clock_mhz = (uint32_t)strtoul(clock, nullptr, 10);
}

/// The PCI id, as GPUs give theirs.
static uint32_t vendor_id(const yard_device_info *info) {
    if (strcmp(info->vendor, "GenuineIntel") == 0) {
        return 0x8086;
    }
    if (strcmp(info->vendor, "AuthenticAMD") == 0) {
        return 0x1022;
    }
    return strcmp(info->architecture, "aarch64") == 0 ? 0x13b5 : 0;
}

static yard_status describe(yard_backend_state *state, size_t, yard_device_info *info) {
    *info = (yard_device_info){
        .name = "Processor",
        .vendor = "Unknown",
        .uid = "cpu",
        .type = YARD_DEVICE_CPU,
        .capabilities = YARD_HAS_POINTERS | YARD_HAS_HOST_ACCESS | YARD_HAS_MANAGED_MEMORY |
                        YARD_HAS_KERNELS | YARD_HAS_GLOBALS | YARD_HAS_HOST_ARGUMENTS |
                        YARD_HAS_DESCRIPTOR_EXPORT,
        .import_sources = YARD_SOURCE_HOST | YARD_SOURCE_DESCRIPTOR | YARD_SOURCE_NATIVE,
        .memory_size = memory_size(),
        .max_allocation_size = memory_size(),
        .alignment = CPU_ALIGNMENT,
        .import_alignment = 1,
        .compute_units = host_of(state)->threads,
        .max_group_threads = CPU_MAX_GROUP_THREADS,
        .max_group_size = {CPU_MAX_GROUP_THREADS, CPU_MAX_GROUP_THREADS, CPU_MAX_GROUP_THREADS},
        .max_group_count = {INT32_MAX, UINT16_MAX, UINT16_MAX}, // Their product fits 64 bits.
        .max_shared_bytes = CPU_MAX_SHARED_BYTES,
    };
    if (cpu_file_may_hold(UINT64_MAX)) {
        info->capabilities |= YARD_HAS_VIRTUAL_MEMORY;
    }
    struct utsname system;
    if (uname(&system) == 0) {
        snprintf(info->architecture, sizeof info->architecture, "%.31s", system.machine);
    }
    snprintf(info->driver_version, sizeof info->driver_version, "%s", yard_version());
    read_processor(info);
    info->vendor_id = vendor_id(info);
    return YARD_OK;
}

static yard_status device_open(yard_backend_state *state, size_t, yard_backend_device **out) {
    yard_backend_device *device = malloc(sizeof *device);
    if (device == nullptr) {
        return out_of_host_memory();
    }
    *device = (yard_backend_device){.host = host_of(state), .memory_size = memory_size(), .page_file = -1};
    lock_init(&device->guard);
    *out = device;
    return YARD_OK;
}

static void device_close(yard_backend_device *device) {
    if (device->page_file >= 0) {
        close(device->page_file);
    }
    VECTOR_FREE(&device->unused_extents);
    lock_destroy(&device->guard);
    free(device);
}

const yard_backend *yard_backend_cpu() {
    static const yard_backend backend = {
        .major = YARD_BACKEND_MAJOR,
        .minor = YARD_BACKEND_MINOR,
        .name = "cpu",
        .start = start,
        .stop = stop,
        .describe = describe,
        .device_open = device_open,
        .device_close = device_close,
        .allocate = cpu_allocate,
        .release = cpu_release,
        .queue_create = cpu_queue_create,
        .queue_destroy = cpu_queue_destroy,
        .queue_wait = cpu_queue_wait,
        .queue_await = cpu_queue_await,
        .copy = cpu_copy,
        .call = cpu_call,
        .event_record = cpu_event_record,
        .event_destroy = cpu_event_destroy,
        .event_wait = cpu_event_wait,
        .event_elapsed = cpu_event_elapsed,
        .transfers = &cpu_transfers,
        .pages = &cpu_pages,
        .sharing = &cpu_sharing,
        .kernels = &cpu_kernels,
    };
    return &backend;
}
