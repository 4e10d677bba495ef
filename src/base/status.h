// Failures that every layer reports the same way.
#pragma once

#include "memyard/status.h"

constexpr int MESSAGE_CAPACITY = 4096; ///< Room for the start of a compiler's log.

/// Fails with YARD_INVALID_ARGUMENT, naming the function and the argument, if `pointer` is null.
#define REQUIRE(pointer)                                                                                     \
    do {                                                                                                     \
        if ((pointer) == nullptr) {                                                                          \
            yard_fail(YARD_INVALID_ARGUMENT, "%s: %s is NULL", __func__, #pointer);                          \
            return YARD_INVALID_ARGUMENT;                                                                    \
        }                                                                                                    \
    } while (0)

/// Fails unless the struct's `reserved` words are zero. A program that was built for a later release must not
/// have its options ignored.
#define REQUIRE_UNRESERVED(options)                                                                          \
    do {                                                                                                     \
        uint64_t bits = 0;                                                                                   \
        for (size_t word = 0; word < sizeof(options)->reserved / sizeof bits; word++) {                      \
            bits |= (options)->reserved[word];                                                               \
        }                                                                                                    \
        if (bits != 0) {                                                                                     \
            yard_fail(YARD_INVALID_ARGUMENT, "%s: the reserved fields must be zero", __func__);              \
            return YARD_INVALID_ARGUMENT;                                                                    \
        }                                                                                                    \
    } while (0)

/// The failure of a malloc for our own records.
static inline yard_status out_of_host_memory() {
    yard_fail(YARD_OUT_OF_MEMORY, "out of host memory");
    return YARD_OUT_OF_MEMORY;
}
