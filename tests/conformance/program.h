// Loading and launching the suite's kernels, on whichever backend is under test.
#pragma once

#include "support/suite.h"

typedef struct image {
    const char *bytes;
    size_t size;
} image;

/// Skips the case if the file was not built.
image image_read(const char *name);

/// The usual image of the backend under test. Skips the case if it has no kernels.
image image_of_subject();

/// The program is destroyed when the case ends.
yard_program *program_from(image source);

/// Skips the case on a mock device, unless the mock program has this kernel.
yard_kernel *kernel_named(yard_program *program, const char *name);

/// Queues `add`, which adds `amount` to each 32-bit word of the span.
void launch_add(yard_queue *queue, yard_kernel *add, yard_span words, uint32_t amount);
