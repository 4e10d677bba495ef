// Builds a program from an image, and hands on the compiler's log.
#include "program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "image.h"

static yard_status check_created(yard_backend_device *device, cl_int error, const char *format) {
    if (error == CL_INVALID_BINARY || error == CL_INVALID_VALUE) {
        return device->host->fail(YARD_INVALID_IMAGE, "the image is not %s that this device takes", format);
    }
    return driver_check(device->host, error, "create a program");
}

static yard_status create_from_spirv(yard_backend_device *device, const void *image, size_t size,
                                     cl_program *out) {
    if (!device->traits.takes_spirv) {
        return device->host->fail(YARD_INVALID_IMAGE, "the image is SPIR-V, which this driver does not take");
    }
    cl_int error;
    *out = clCreateProgramWithIL(device->context, image, size, &error);
    return check_created(device, error, "SPIR-V");
}

static yard_status create_from_source(yard_backend_device *device, const char *image, size_t size,
                                      cl_program *out) {
    const char *parts[] = {global_prelude, image};
    const size_t lengths[] = {strlen(global_prelude), strnlen(image, size)};
    cl_uint skipped = device->traits.has_globals ? 0 : 1;
    cl_int error;
    *out =
        clCreateProgramWithSource(device->context, 2 - skipped, parts + skipped, lengths + skipped, &error);
    return check_created(device, error, "source");
}

static yard_status create_from_binary(yard_backend_device *device, const unsigned char *image, size_t size,
                                      cl_program *out) {
    cl_int error;
    *out = clCreateProgramWithBinary(device->context, 1, &device->traits.id, &size, &image, nullptr, &error);
    return check_created(device, error, "a binary");
}

static yard_status create(yard_backend_device *device, const void *image, size_t size, cl_program *out) {
    switch (image_format_of(image, size)) {
    case IMAGE_SOURCE:
        return create_from_source(device, image, size, out);
    case IMAGE_SPIRV:
        return create_from_spirv(device, image, size, out);
    case IMAGE_BINARY:
        return create_from_binary(device, image, size, out);
    default:
        return device->host->fail(YARD_INVALID_IMAGE, "the image is truncated or damaged");
    }
}

static yard_status fail_with_log(const yard_backend_program *program, cl_int error) {
    yard_backend_device *device = program->device;
    size_t size = 0;
    clGetProgramBuildInfo(program->native, device->traits.id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
    char *log = calloc(size + 1, 1);
    if (log == nullptr) {
        return driver_fail(device->host, CL_OUT_OF_HOST_MEMORY, "read the log of a build that failed");
    }
    clGetProgramBuildInfo(program->native, device->traits.id, CL_PROGRAM_BUILD_LOG, size, log, nullptr);
    yard_status status = device->host->fail(YARD_INVALID_IMAGE, "the program does not build (%s):\n%s",
                                            driver_error_name(error), log);
    free(log);
    return status;
}

/// The parameters' types let a launch check its arguments, and unpack packed ones.
static cl_int build_with_parameter_types(const yard_backend_program *program, const char *options) {
    char *extended;
    if (asprintf(&extended, "-cl-kernel-arg-info %s", options) < 0) {
        return CL_OUT_OF_HOST_MEMORY;
    }
    cl_int error =
        clBuildProgram(program->native, 1, &program->device->traits.id, extended, nullptr, nullptr);
    free(extended);
    return error;
}

/// Null `options` build a binary as it was built before, which is all that a driver has to allow.
static yard_status build(const yard_backend_program *program, const char *options) {
    yard_backend_device *device = program->device;
    cl_int error = build_with_parameter_types(program, options == nullptr ? "" : options);
    // Our option must not cost anybody their program, and NVIDIA's compiler fails on some valid ones with it.
    if (error != CL_SUCCESS && !driver_is_short(error)) {
        error = clBuildProgram(program->native, 1, &device->traits.id, options, nullptr, nullptr);
    }
    if (error == CL_SUCCESS || driver_is_short(error)) {
        return driver_check(device->host, error, "build the program");
    }
    if (error == CL_COMPILER_NOT_AVAILABLE) {
        return device->host->fail(YARD_UNSUPPORTED,
                                  "the driver has no compiler, so it takes only its binaries");
    }
    return fail_with_log(program, error);
}

yard_status program_load(yard_backend_device *device, const void *image, size_t size,
                         const yard_program_options *options, yard_backend_program **out) {
    yard_backend_program *program = calloc(1, sizeof *program);
    if (program == nullptr) {
        return driver_fail(device->host, CL_OUT_OF_HOST_MEMORY, "load a program");
    }
    program->device = device;
    DRIVER_SECTION(device);
    yard_status status = create(device, image, size, &program->native);
    if (status == YARD_OK) {
        status = build(program, options->build_options);
    }
    if (status != YARD_OK) {
        program_unload(program);
        return status;
    }
    *out = program;
    return YARD_OK;
}

void program_unload(yard_backend_program *program) {
    DRIVER_SECTION(program->device);
    if (program->native != nullptr) {
        clReleaseProgram(program->native);
    }
    free(program);
}
