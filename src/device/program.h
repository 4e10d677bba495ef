// Programs and kernels, as loading and launching share them.
#pragma once

#include "device/region.h"

/// A name that has been looked up in a program: a kernel or a global variable.
struct yard_kernel {
    yard_program *program;
    yard_backend_kernel *native;
    yard_region *global;
    list in_program;
    char name[];
};

struct yard_program {
    yard_device *device;
    const yard_backend_kernels *table;
    yard_backend_program *native;
    _Atomic uint64_t users; ///< The bits of the queues that have launched its kernels.
    lock guard;
    list kernels, globals;
};
