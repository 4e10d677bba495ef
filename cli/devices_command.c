// memyard devices: lists the devices, and says why a backend is absent.
#include "commands.h"

static const char *const type_names[] = {
    [YARD_DEVICE_CPU] = "cpu", [YARD_DEVICE_GPU] = "gpu", [YARD_DEVICE_OTHER] = "other"};

static const struct {
    yard_capability bit;
    const char *name;
} capabilities[] = {
    {YARD_HAS_POINTERS, "pointers"},
    {YARD_HAS_HOST_ACCESS, "host_access"},
    {YARD_HAS_MANAGED_MEMORY, "managed_memory"},
    {YARD_HAS_VIRTUAL_MEMORY, "virtual_memory"},
    {YARD_HAS_NATIVE_QUEUES, "native_queues"},
    {YARD_HAS_KERNELS, "kernels"},
    {YARD_HAS_GLOBALS, "globals"},
    {YARD_HAS_HOST_ARGUMENTS, "host_arguments"},
    {YARD_HAS_DESCRIPTOR_EXPORT, "descriptor_export"},
};

static json_t *report_capabilities(const report *out, uint32_t mask) {
    const size_t names_in_a_line = 4;
    json_t *names = json_array();
    phrase line = {""};
    const char *label = "has";
    for (size_t i = 0; i < sizeof capabilities / sizeof *capabilities; i++) {
        if ((mask & capabilities[i].bit) == 0) {
            continue;
        }
        if (json_array_size(names) > 0 && json_array_size(names) % names_in_a_line == 0) {
            report_line(out, label, "%s,", line.text);
            line = (phrase){""};
            label = "";
        }
        line = phrase_of("%s%s%s", line.text, *line.text != '\0' ? ", " : "", capabilities[i].name);
        json_array_append_new(names, json_string(capabilities[i].name));
    }
    report_line(out, label, "%s", line.text);
    return names;
}

static json_t *report_device(const report *out, const yard_device_info *info, bool is_default) {
    report_line(out, nullptr, "%s: %s%s", info->id, info->name, is_default ? " (default)" : "");
    report_line(out, "memory", "%s, aligned to %u", yard_size_text_of(info->memory_size).text,
                info->alignment);
    report_line(out, "compute", "%u units%s%s", info->compute_units, *info->architecture != '\0' ? ", " : "",
                info->architecture);
    if (*info->driver_version != '\0') {
        report_line(out, "driver", "%s", info->driver_version);
    }
    json_t *names = report_capabilities(out, info->capabilities);
    json_t *device =
        json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:s, s:b}", "id", json_text(info->id), "backend",
                  json_text(info->backend), "name", json_text(info->name), "vendor", json_text(info->vendor),
                  "driver_version", json_text(info->driver_version), "architecture",
                  json_text(info->architecture), "type", type_names[info->type], "default", is_default);
    json_object_set_new(device, "memory_size", json_integer((json_int_t)info->memory_size));
    json_object_set_new(device, "max_allocation_size", json_integer((json_int_t)info->max_allocation_size));
    json_object_set_new(device, "alignment", json_integer(info->alignment));
    json_object_set_new(device, "compute_units", json_integer(info->compute_units));
    json_object_set_new(device, "capabilities", names);
    return device;
}

static json_t *report_backend(const report *out, const yard_backend_info *info) {
    if (info->absence_reason != nullptr) {
        report_line(out, nullptr, "%s: absent", info->name);
        report_line(out, "reason", "%s", info->absence_reason);
    }
    return json_pack("{s:o, s:b, s:o?, s:o?}", "name", json_text(info->name), "present",
                     info->absence_reason == nullptr, "reason",
                     info->absence_reason != nullptr ? json_text(info->absence_reason) : nullptr, "path",
                     info->path != nullptr ? json_text(info->path) : nullptr);
}

yard_status devices_command(invocation *call) {
    YARD_TRY(yard_runtime_open(nullptr, &call->runtime));
    YARD_TRY(yard_device_find(call->runtime, nullptr, &call->device));

    json_t *devices = json_array();
    for (size_t i = 0; i < yard_device_count(call->runtime); i++) {
        const yard_device *device = yard_device_at(call->runtime, i);
        json_array_append_new(
            devices, report_device(&call->out, yard_device_describe(device), device == call->device));
    }
    report_field(&call->out, "devices", devices);

    json_t *backends = json_array();
    yard_status status = YARD_OK;
    for (size_t i = 0; i < yard_backend_count(call->runtime) && status == YARD_OK; i++) {
        yard_backend_info info;
        status = yard_backend_describe(call->runtime, i, &info);
        json_array_append_new(backends, status == YARD_OK ? report_backend(&call->out, &info) : nullptr);
    }
    report_field(&call->out, "backends", backends);
    return status;
}
