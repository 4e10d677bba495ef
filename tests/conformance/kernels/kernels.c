// The suite's kernels for the CPU device. kernels.cl and kernels.ptx have the same ones.
#include "memyard/cpu_kernel.h"

YARD_CPU_GLOBAL uint32_t table[64];

YARD_CPU_KERNEL(add, uint32_t *words, uint32_t count, uint32_t amount) {
    YARD_CPU_EACH_THREAD(group, i) {
        if (i < arguments->count) {
            arguments->words[i] += arguments->amount;
        }
    }
}

// Each thread writes its place in the launch, ten bits an axis.
YARD_CPU_KERNEL(coordinates, uint32_t *words) {
    const uint32_t *size = group->size;
    for (uint32_t thread = 0; thread < size[0] * size[1] * size[2]; thread++) {
        uint32_t x = group->id[0] * size[0] + thread % size[0];
        uint32_t y = group->id[1] * size[1] + thread / size[0] % size[1];
        uint32_t z = group->id[2] * size[2] + thread / size[0] / size[1];
        uint32_t row = z * group->count[1] * size[1] + y;
        arguments->words[row * group->count[0] * size[0] + x] = x | y << 10 | z << 20;
    }
}

// Each group reverses its words, by way of shared memory.
YARD_CPU_KERNEL(reverse, uint32_t *words) {
    uint32_t *shared = group->shared;
    YARD_CPU_EACH_THREAD(group, i) {
        shared[i % group->size[0]] = arguments->words[i];
    }
    YARD_CPU_EACH_THREAD(group, i) {
        arguments->words[i] = shared[group->size[0] - 1 - i % group->size[0]];
    }
}

YARD_CPU_KERNEL(widen, uint8_t tiny, uint64_t *out, uint16_t small, uint64_t large, float real) {
    arguments->out[0] = arguments->tiny;
    arguments->out[1] = arguments->small;
    arguments->out[2] = arguments->large;
    arguments->out[3] = (uint64_t)arguments->real;
}

YARD_CPU_KERNEL(double_table) {
    YARD_CPU_EACH_THREAD(group, i) {
        table[i] *= 2;
    }
}

YARD_CPU_KERNEL(fault) {
    yard_cpu_fault(group, "the kernel was written to fault");
}
