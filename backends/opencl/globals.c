// Finds program-scope variables. OpenCL has no call for that, so two kernels beside each one report it.
#include <stdio.h>
#include <stdlib.h>

#include "program.h"

const char global_prelude[] =
    "#define YARD_GLOBAL_REPORTER(kernel_name, name) kernel void kernel_name(global ulong *yard_out) { "
    "yard_out[0] = (ulong)&name; yard_out[1] = sizeof name; }\n"
    "#define YARD_GLOBAL(name) YARD_GLOBAL_REPORTER(yard_global_0_##name, name) "
    "YARD_GLOBAL_REPORTER(yard_global_1_##name, name)\n"
    "#line 1\n";

typedef struct report {
    cl_ulong address, size;
} report;

static cl_int run_reporter(yard_backend_device *device, cl_kernel reporter, report *out) {
    cl_int error;
    cl_mem buffer = clCreateBuffer(device->context, CL_MEM_WRITE_ONLY, sizeof *out, nullptr, &error);
    if (error != CL_SUCCESS) {
        return error;
    }
    const size_t one = 1;
    error = clSetKernelArg(reporter, 0, sizeof buffer, &buffer);
    if (error == CL_SUCCESS) {
        error =
            clEnqueueNDRangeKernel(device->service, reporter, 1, nullptr, &one, &one, 0, nullptr, nullptr);
    }
    if (error == CL_SUCCESS) {
        error =
            clEnqueueReadBuffer(device->service, buffer, CL_TRUE, 0, sizeof *out, out, 0, nullptr, nullptr);
    }
    clReleaseMemObject(buffer);
    return error;
}

static yard_status ask(yard_backend_program *program, int witness, const char *name, report *out) {
    yard_backend_device *device = program->device;
    char *kernel_name;
    if (asprintf(&kernel_name, "yard_global_%d_%s", witness, name) < 0) {
        return driver_fail(device->host, CL_OUT_OF_HOST_MEMORY, "find a global");
    }
    cl_int error;
    cl_kernel reporter = clCreateKernel(program->native, kernel_name, &error);
    free(kernel_name);
    if (error == CL_INVALID_KERNEL_NAME) {
        return device->host->fail(YARD_NOT_FOUND, "the program has no global \"%s\" that YARD_GLOBAL() names",
                                  name);
    }
    if (error == CL_SUCCESS) {
        error = run_reporter(device, reporter, out);
        clReleaseKernel(reporter);
    }
    return driver_check(device->host, error, "find a global");
}

yard_status global_find(yard_backend_program *program, const char *name, yard_backend_memory *out) {
    DRIVER_SECTION(program->device);
    report first = {}, second = {};
    YARD_TRY(ask(program, 0, name, &first));
    YARD_TRY(ask(program, 1, name, &second));
    if (first.address != second.address) {
        return program->device->host->fail(YARD_UNSUPPORTED,
                                           "the driver gives each kernel its own copy of \"%s\"", name);
    }
    // Kernels run in this process, so the variable is host memory that they reach in place.
    *out = (yard_backend_memory){nullptr, (void *)(uintptr_t)first.address, (size_t)first.size,
                                 YARD_MEMORY_DEVICE, false};
    return YARD_OK;
}
