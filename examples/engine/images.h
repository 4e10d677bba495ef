// The kernels, as each backend loads them.
#pragma once

#include <stddef.h>

typedef struct kernel_image {
    const void *bytes;
    size_t size; ///< 0 if the program was built without kernels for that backend.
} kernel_image;

kernel_image image_for(const char *backend);
