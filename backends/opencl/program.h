// Programs: source, SPIR-V or the driver's own binaries.
#pragma once

#include "device.h"

struct yard_backend_program {
    yard_backend_device *device;
    cl_program native;
};

yard_status program_load(yard_backend_device *device, const void *image, size_t size,
                         const yard_program_options *options, yard_backend_program **out);
void program_unload(yard_backend_program *program);

/// Goes before each source, where the device has globals, and defines YARD_GLOBAL().
extern const char global_prelude[];

yard_status global_find(yard_backend_program *program, const char *name, yard_backend_memory *out);
