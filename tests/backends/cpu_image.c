// The program that the tests of the CPU backend load. It is linked so that it can never be unloaded.
#include "cpu_image.h"

#include "memyard/cpu_kernel.h"

YARD_CPU_GLOBAL uint32_t launches;
YARD_CPU_GLOBAL const char motto[12] = "hello";
/// libc has a variable of this name.
YARD_CPU_GLOBAL int optind = 77;

YARD_CPU_KERNEL(count) {
    launches += (uint32_t)optind;
}

/// Its size would suggest a wider alignment for `both` than it has.
YARD_CPU_KERNEL(mixed, uint8_t tag, pair both, int64_t *out, short last) {
    arguments->out[0] = arguments->tag;
    arguments->out[1] = arguments->both.first;
    arguments->out[2] = arguments->both.second;
    arguments->out[3] = arguments->last;
}

YARD_CPU_KERNEL(visit, uint32_t *visits) {
    size_t row = (size_t)group->id[2] * group->count[1] + group->id[1];
    uint32_t *last_shared = (uint32_t *)group->shared + group->shared_bytes / sizeof(uint32_t) - 1;
    *last_shared = (uintptr_t)group->shared % 64 == 0;
    YARD_CPU_EACH_THREAD(group, x) {
        arguments->visits[row * group->count[0] * group->size[0] + x] += *last_shared;
    }
}

YARD_CPU_KERNEL(complain) {
    yard_cpu_fault(group, "index 9 is past the end");
}
