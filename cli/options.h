// The command line: what each command takes, and its help.
#pragma once

#include <stdio.h>

#include "memyard/plan.h"

constexpr int MEMORY_NAME_CAPACITY = 64;

typedef struct options {
    const char *input, *output, *svg, *device;
    yard_problem limits; ///< What a lifetimes file cannot say. Points into the arrays below.
    yard_plan_options planning;
    uint64_t pool_limit;
    bool json, help;

    yard_plan_memory memories[YARD_PLAN_MAX_MEMORIES];
    char memory_names[YARD_PLAN_MAX_MEMORIES][MEMORY_NAME_CAPACITY];
} options;

/// A command takes whole groups of options.
typedef enum option_group {
    OPTIONS_COMMON = 1 << 0,
    OPTIONS_OUTPUT = 1 << 1,
    OPTIONS_LIMITS = 1 << 2,
    OPTIONS_ARENAS = 1 << 3,
    OPTIONS_PLANNING = 1 << 4,
    OPTIONS_DEVICE = 1 << 5,
    OPTIONS_POOL = 1 << 6,
} option_group;

/// `arguments[0]` is the command's name. `out` starts as zeros.
yard_status options_parse(int count, char **arguments, unsigned groups, options *out);

void options_print_help(unsigned groups, FILE *stream);
