// What the tests of the CPU backend share with their kernels.
#pragma once

#include <stdint.h>

typedef struct pair {
    int32_t first, second;
} pair;
