// What the parts of the mock driver share.
#pragma once

#include "opencl/mock_driver.h"

#include <CL/cl_layer.h>

/// The driver below the mock.
extern const cl_icd_dispatch *below;

/// Counts and prints a breach of the specifications, and returns `error`.
cl_int breach(cl_int error, const char *what);

/// How the calls that create a buffer fail.
cl_mem no_buffer(cl_int *out, cl_int error);

bool has_extension(const char *name);

/// Each checks that a command in `queue` may touch `buffer`.
cl_int imports_check_command(cl_command_queue queue, cl_mem buffer);
cl_int imports_check_kernel(cl_command_queue queue, cl_mem buffer);

bool imports_forbid_sub_buffers(cl_mem buffer);

void imports_install(cl_icd_dispatch *table);
void commands_install(cl_icd_dispatch *table);
