// Checking and launching kernels.
#include <inttypes.h>

#include "base/checked.h"
#include "base/status.h"
#include "device/program.h"

constexpr int ARGUMENTS_ON_STACK = 64;

static yard_status check_limit(uint64_t value, uint64_t limit, const char *what, const char *axis) {
    return limit == 0 || value <= limit
               ? YARD_OK
               : yard_fail(YARD_INVALID_ARGUMENT, "%s%s is %" PRIu64 ", and the device's limit is %" PRIu64,
                           what, axis, value, limit);
}

static yard_status check_shared_bytes(const yard_device_info *info, size_t shared_bytes) {
    return check_limit(shared_bytes, info->max_shared_bytes, "the shared memory", "");
}

/// Also turns each 0 into 1.
static yard_status check_dimensions(const yard_device_info *info, yard_launch *launch) {
    static const char *const axes[] = {" in x", " in y", " in z"};
    uint64_t threads = 1;
    for (size_t i = 0; i < COUNT_OF(axes); i++) {
        launch->group_count[i] = MAX(launch->group_count[i], 1);
        launch->group_size[i] = MAX(launch->group_size[i], 1);
        YARD_TRY(check_limit(launch->group_count[i], info->max_group_count[i], "the group count", axes[i]));
        YARD_TRY(check_limit(launch->group_size[i], info->max_group_size[i], "the group size", axes[i]));
        threads = MIN(threads, UINT32_MAX) * launch->group_size[i];
    }
    YARD_TRY(check_limit(threads, info->max_group_threads, "the number of threads in a group", ""));
    return check_shared_bytes(info, launch->shared_bytes);
}

static yard_status check_span(yard_queue *queue, const yard_span *span) {
    yard_device *device = queue->device;
    yard_region *region = span->region;
    if (region == nullptr) {
        YARD_TRY(raw_span_check(span));
        return span->pointer == nullptr ? YARD_OK : device_require(device, YARD_HAS_POINTERS, "raw pointers");
    }
    YARD_TRY(span_check(span, device->runtime));
    if (region->device != device && !(region->host_accessible && device->table == yard_backend_cpu())) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the span is on %s: copy or import it",
                         region->device->info.id);
    }
    if (region->kind == YARD_MEMORY_HOST && region->role == REGION_POOLED) {
        YARD_TRY(device_require(device, YARD_HAS_HOST_ARGUMENTS, "access to host memory from kernels"));
    }
    mark_user(&region->users, queue);
    return YARD_OK;
}

static yard_status translate_argument(yard_queue *queue, const yard_argument *argument,
                                      yard_backend_argument *out) {
    if (argument->span != nullptr) {
        YARD_TRY(check_span(queue, argument->span));
        *out = (yard_backend_argument){nullptr, argument->span->size, span_address(argument->span)};
    } else if (argument->value != nullptr && argument->size > 0) {
        *out = (yard_backend_argument){.value = argument->value, .size = argument->size};
    } else {
        return yard_fail(YARD_INVALID_ARGUMENT, "it has neither a span nor a value");
    }
    return YARD_OK;
}

static yard_status translate_arguments(yard_queue *queue, const yard_launch *launch,
                                       yard_backend_argument *out) {
    if (launch->packed != nullptr || launch->packed_size > 0) {
        REQUIRE(launch->packed);
        if (launch->argument_count > 0) {
            return yard_fail(YARD_INVALID_ARGUMENT, "give either listed or packed arguments, not both");
        }
        return device_require(queue->device, YARD_HAS_POINTERS, "pointers, which packed arguments need");
    }
    for (size_t i = 0; i < launch->argument_count; i++) {
        REQUIRE(launch->arguments);
        yard_status status = translate_argument(queue, &launch->arguments[i], &out[i]);
        if (status != YARD_OK) {
            yard_fail(status, "argument %zu: %s", i, yard_error_message());
            return status;
        }
    }
    return YARD_OK;
}

static yard_status launch_with(yard_queue *queue, yard_kernel *kernel, yard_launch launch,
                               yard_backend_argument *arguments) {
    yard_program *program = kernel->program;
    if (program->device != queue->device) {
        return yard_fail(YARD_INVALID_ARGUMENT, "it was loaded on %s, and the queue is on %s",
                         program->device->info.id, queue->device->info.id);
    }
    YARD_TRY(check_dimensions(&queue->device->info, &launch));
    YARD_TRY(translate_arguments(queue, &launch, arguments));
    YARD_TRY(queue_enlist(queue));
    mark_user(&program->users, queue);
    return queue_submitted(queue, program->table->launch(queue->native, kernel->native, &launch, arguments));
}

yard_status yard_kernel_launch(yard_queue *queue, yard_kernel *kernel, const yard_launch *launch) {
    REQUIRE_QUEUE(queue);
    REQUIRE(kernel);
    REQUIRE(launch);
    REQUIRE_UNRESERVED(launch);
    yard_backend_argument few[ARGUMENTS_ON_STACK];
    yard_backend_argument *many = nullptr;
    if (launch->argument_count > COUNT_OF(few)) {
        many = calloc(launch->argument_count, sizeof *many);
        if (many == nullptr) {
            return out_of_host_memory();
        }
    }
    yard_status status = launch_with(queue, kernel, *launch, many == nullptr ? few : many);
    free(many);
    return status == YARD_OK ? status
                             : yard_fail(status, "kernel \"%s\": %s", kernel->name, yard_error_message());
}

yard_status yard_kernel_occupancy(yard_kernel *kernel, size_t shared_bytes, yard_occupancy *out) {
    REQUIRE(kernel);
    REQUIRE(out);
    yard_device *device = kernel->program->device;
    YARD_TRY(runtime_check(device->runtime));
    YARD_TRY(device_result(device, check_shared_bytes(&device->info, shared_bytes)));
    yard_occupancy occupancy = {};
    YARD_TRY(
        device_result(device, kernel->program->table->occupancy(kernel->native, shared_bytes, &occupancy)));
    *out = occupancy;
    return YARD_OK;
}
