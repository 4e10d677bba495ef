// Loading programs, and looking up their kernels and global variables.
#include "device/program.h"

#include <string.h>

#include "base/status.h"

typedef yard_kernel symbol;

yard_status yard_program_load(yard_device *device, const void *image, size_t size,
                              const yard_program_options *options, yard_program **out) {
    static const yard_program_options defaults;
    REQUIRE(device);
    REQUIRE(image);
    REQUIRE(out);
    options = options == nullptr ? &defaults : options;
    REQUIRE_UNRESERVED(options);
    YARD_TRY(device_require(device, YARD_HAS_KERNELS, "kernels"));
    if (size == 0) {
        return yard_fail(YARD_INVALID_IMAGE, "%s: the image is empty", device->info.id);
    }
    YARD_TRY(device_open(device));
    yard_program *program = calloc(1, sizeof *program);
    if (program == nullptr) {
        return out_of_host_memory();
    }
    program->device = device;
    program->table = device->table->kernels;
    yard_status status = program->table->load(device->native, image, size, options, &program->native);
    if (status != YARD_OK) {
        free(program);
        return device_result(device, status);
    }
    lock_init(&program->guard);
    list_init(&program->kernels);
    list_init(&program->globals);
    *out = program;
    return YARD_OK;
}

yard_status yard_program_destroy(yard_program *program) {
    if (program == nullptr || runtime_is_inherited(program->device->runtime)) {
        return YARD_OK;
    }
    yard_runtime *runtime = program->device->runtime;
    uint64_t users = program->users;
    LIST_EACH(link, &program->globals) {
        users |= CONTAINER_OF(link, symbol, in_program)->global->users;
    }
    YARD_TRY(timeline_finish(&runtime->timeline, users));
    LIST_EACH(link, &program->globals) {
        symbol *variable = CONTAINER_OF(link, symbol, in_program);
        region_close(variable->global, variable->global->generation);
        records_give(&runtime->globals, variable->global);
        free(variable);
    }
    LIST_EACH(link, &program->kernels) {
        symbol *kernel = CONTAINER_OF(link, symbol, in_program);
        program->table->kernel_destroy(kernel->native);
        free(kernel);
    }
    program->table->unload(program->native);
    lock_destroy(&program->guard);
    free(program);
    return YARD_OK;
}

static yard_status bind_kernel(symbol *kernel) {
    return kernel->program->table->kernel_find(kernel->program->native, kernel->name, &kernel->native);
}

static yard_status bind_global(symbol *variable) {
    yard_program *program = variable->program;
    yard_backend_memory memory = {};
    YARD_TRY(program->table->global_find(program->native, variable->name, &memory));
    variable->global = records_take(&program->device->runtime->globals);
    if (variable->global == nullptr) {
        return out_of_host_memory();
    }
    region_place(variable->global, program->device, REGION_GLOBAL, &memory, 0);
    region_open(variable->global, memory.size, 0);
    return YARD_OK;
}

static yard_status find_or_bind(yard_program *program, list *known, const char *name,
                                yard_status (*bind)(symbol *), symbol **out) {
    LIST_EACH(link, known) {
        symbol *candidate = CONTAINER_OF(link, symbol, in_program);
        if (strcmp(candidate->name, name) == 0) {
            *out = candidate;
            return YARD_OK;
        }
    }
    size_t name_size = strlen(name) + 1;
    symbol *added = calloc(1, sizeof *added + name_size);
    if (added == nullptr) {
        return out_of_host_memory();
    }
    added->program = program;
    memcpy(added->name, name, name_size);
    yard_status status = bind(added);
    if (status != YARD_OK) {
        free(added);
        return status;
    }
    list_append(known, &added->in_program);
    *out = added;
    return YARD_OK;
}

static yard_status look_up(yard_program *program, list *known, const char *name,
                           yard_status (*bind)(symbol *), symbol **out) {
    YARD_TRY(runtime_check(program->device->runtime));
    lock_acquire(&program->guard);
    yard_status status = find_or_bind(program, known, name, bind, out);
    lock_release(&program->guard);
    return device_result(program->device, status);
}

yard_status yard_program_kernel(yard_program *program, const char *name, yard_kernel **out) {
    REQUIRE(program);
    REQUIRE(name);
    REQUIRE(out);
    return look_up(program, &program->kernels, name, bind_kernel, out);
}

yard_status yard_program_global(yard_program *program, const char *name, yard_span *out) {
    REQUIRE(program);
    REQUIRE(name);
    REQUIRE(out);
    YARD_TRY(device_require(program->device, YARD_HAS_GLOBALS, "global variables that the host can find"));
    symbol *variable;
    YARD_TRY(look_up(program, &program->globals, name, bind_global, &variable));
    *out = region_span(variable->global);
    return YARD_OK;
}
