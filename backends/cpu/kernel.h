// A kernel as it is looked up and launched.
#pragma once

#include "common/arguments.h"
#include "cpu.h"
#include "memyard/cpu_kernel.h"

constexpr int CPU_MAX_PARAMETERS = 16;
constexpr int CPU_MAX_ARGUMENT_BYTES = 4096;

struct yard_backend_kernel {
    void (*run)(const yard_cpu_group *group, const void *arguments);
    signature signature;
    parameter parameters[CPU_MAX_PARAMETERS];
    const char *name; ///< The end of `symbol`.
    char symbol[];
};
