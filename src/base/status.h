// Failures that every layer reports the same way.
#pragma once

#include "memyard/status.h"

enum {
    MESSAGE_CAPACITY = 4096 ///< Room for the start of a compiler's log.
};

/// Fails with YARD_INVALID_ARGUMENT, naming the function and the argument, if `pointer` is NULL.
#define REQUIRE(pointer)                                                                                     \
    do {                                                                                                     \
        if ((pointer) == NULL) {                                                                             \
            yard_fail(YARD_INVALID_ARGUMENT, "%s: %s is NULL", __func__, #pointer);                          \
            return YARD_INVALID_ARGUMENT;                                                                    \
        }                                                                                                    \
    } while (0)

/// The failure of a malloc for our own records.
static inline yard_status out_of_host_memory(void) {
    yard_fail(YARD_OUT_OF_MEMORY, "out of host memory");
    return YARD_OUT_OF_MEMORY;
}
