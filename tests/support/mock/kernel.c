// The one program that the mock drivers can load.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "support/mock/driver.h"

struct yard_backend_program {
    yard_backend_device *device;
    yard_backend_memory table;
    atomic_size_t kernel_count;
};

struct yard_backend_kernel {
    yard_backend_program *program;
    bool faults;
};

typedef struct add_parameters {
    void *words;
    uint32_t count, amount;
} add_parameters;

static yard_status load(yard_backend_device *device, const void *image, size_t size,
                        const yard_program_options *options, yard_backend_program **out) {
    YARD_TRY(mock_enter(MOCK_PROGRAM));
    if (options == nullptr) {
        return mock_report("load without options");
    }
    if (size < strlen(MOCK_IMAGE) || memcmp(image, MOCK_IMAGE, strlen(MOCK_IMAGE)) != 0) {
        return yard_fail(YARD_INVALID_IMAGE, "this is not the mock image");
    }
    yard_backend_memory table;
    YARD_TRY(mock_allocate(device, YARD_MEMORY_DEVICE, 64 * sizeof(uint32_t), &table));
    *out = mock_new(sizeof **out);
    **out = (yard_backend_program){device, table, 0};
    mock_count(MOCK_OBJECT_PROGRAM, 1);
    return YARD_OK;
}

static void unload(yard_backend_program *program) {
    if (program->kernel_count != 0 || mock_is_in_use((mock_range){nullptr, 0}, program)) {
        mock_report("unload of a program that has kernels or pending work");
    }
    mock_release(program->device, &program->table);
    mock_count(MOCK_OBJECT_PROGRAM, -1);
    free(program);
}

static yard_status kernel_find(yard_backend_program *program, const char *name, yard_backend_kernel **out) {
    YARD_TRY(mock_enter(MOCK_PROGRAM));
    bool faults = strcmp(name, "fault") == 0;
    if (!faults && strcmp(name, "add") != 0) {
        return yard_fail(YARD_NOT_FOUND, "no kernel is named \"%s\"", name);
    }
    *out = mock_new(sizeof **out);
    **out = (yard_backend_kernel){program, faults};
    program->kernel_count++;
    mock_count(MOCK_OBJECT_KERNEL, 1);
    return YARD_OK;
}

static void kernel_destroy(yard_backend_kernel *kernel) {
    kernel->program->kernel_count--;
    mock_count(MOCK_OBJECT_KERNEL, -1);
    free(kernel);
}

static yard_status global_find(yard_backend_program *program, const char *name, yard_backend_memory *out) {
    YARD_TRY(mock_enter(MOCK_PROGRAM));
    if (strcmp(name, "table") != 0) {
        return yard_fail(YARD_NOT_FOUND, "no global is named \"%s\"", name);
    }
    *out = program->table;
    return YARD_OK;
}

static yard_status occupancy(yard_backend_kernel *, size_t shared_bytes, yard_occupancy *out) {
    *out = (yard_occupancy){256, 128, shared_bytes > 0 ? 1 : 2, {}};
    return mock_enter(MOCK_PROGRAM);
}

static bool run_fault(mock_work *) {
    return false;
}

static bool run_add(mock_work *work) {
    const add_parameters *parameters = (const add_parameters *)(void *)work->copied;
    uint32_t *words = (uint32_t *)(void *)work->ranges[0].bytes;
    for (uint32_t i = 0; i < parameters->count; i++) {
        words[i] += parameters->amount;
    }
    return true;
}

static yard_status read_parameters(const yard_launch *launch, const yard_backend_argument *arguments,
                                   add_parameters *parameters, yard_backend_address *words) {
    if (launch->packed != nullptr && launch->packed_size == sizeof *parameters) {
        memcpy(parameters, launch->packed, sizeof *parameters);
        *words = (yard_backend_address){.pointer = parameters->words, .kind = YARD_MEMORY_DEVICE};
        return YARD_OK;
    }
    if (launch->argument_count != 3 || arguments[0].value != nullptr ||
        arguments[1].size != sizeof(uint32_t) || arguments[2].size != sizeof(uint32_t)) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the kernel takes a span and two numbers as arguments");
    }
    *words = arguments[0].address;
    memcpy(&parameters->count, arguments[1].value, sizeof(uint32_t));
    memcpy(&parameters->amount, arguments[2].value, sizeof(uint32_t));
    return YARD_OK;
}

static yard_status launch_kernel(yard_backend_queue *queue, yard_backend_kernel *kernel,
                                 const yard_launch *launch, const yard_backend_argument *arguments) {
    YARD_TRY(mock_enter(MOCK_LAUNCH));
    for (size_t axis = 0; axis < 3; axis++) {
        if (launch->group_count[axis] == 0 || launch->group_size[axis] == 0 ||
            launch->group_size[axis] > 256) {
            return mock_report("launch with a dimension of 0, or beyond the device's limits");
        }
    }
    if (kernel->faults) {
        return mock_submit(queue, mock_work_new(run_fault, 0), YARD_OK);
    }
    add_parameters parameters = {};
    yard_backend_address words = {};
    YARD_TRY(read_parameters(launch, arguments, &parameters, &words));
    mock_work *work = mock_work_new(run_add, 1);
    work->program = kernel->program;
    work->copied = mock_duplicate(&parameters, sizeof parameters);
    size_t size = parameters.count * sizeof(uint32_t);
    return mock_submit(queue, work, mock_resolve(mock_queue_device(queue), words, size, &work->ranges[0]));
}

const yard_backend_kernels mock_kernels = {load,        unload,    kernel_find,  kernel_destroy,
                                           global_find, occupancy, launch_kernel};
