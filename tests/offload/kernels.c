// The program that programs_test.c loads on the CPU device.
#include "memyard/cpu_kernel.h"

YARD_CPU_GLOBAL uint32_t table[64];

YARD_CPU_KERNEL(write_table, uint8_t factor) {
    YARD_CPU_EACH_THREAD(group, index) {
        table[index] = (uint32_t)index * arguments->factor;
    }
}

YARD_CPU_KERNEL(read_table, uint8_t factor, uint32_t *out, uint16_t amount) {
    YARD_CPU_EACH_THREAD(group, index) {
        arguments->out[index] = table[index] * arguments->factor + arguments->amount;
    }
}

YARD_CPU_KERNEL(fail) {
    yard_cpu_fault(group, "failed on purpose");
}
