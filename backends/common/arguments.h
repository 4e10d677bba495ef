// Checks a launch's arguments against a kernel's parameters.
#pragma once

#include <string.h>

#include "memyard/backend.h"

typedef struct parameter {
    uint32_t offset, size;
} parameter;

typedef struct signature {
    const parameter *parameters;
    size_t count;
    size_t size; ///< Up to the end of the last parameter.
} signature;

static inline yard_status check_listed(const yard_backend_host *host, const signature *kernel,
                                       const yard_backend_argument *arguments, size_t count) {
    if (count != kernel->count) {
        return host->fail(YARD_INVALID_ARGUMENT, "it takes %zu arguments, not %zu", kernel->count, count);
    }
    for (size_t i = 0; i < count; i++) {
        size_t size = arguments[i].value == nullptr ? sizeof(void *) : arguments[i].size;
        if (size != kernel->parameters[i].size) {
            return host->fail(YARD_INVALID_ARGUMENT, "argument %zu must have %u bytes, not %zu", i,
                              kernel->parameters[i].size, size);
        }
    }
    return YARD_OK;
}

/// A packed block may be longer than the parameters, since a struct may end in padding.
static inline yard_status arguments_check(const yard_backend_host *host, const signature *kernel,
                                          const yard_launch *launch, const yard_backend_argument *arguments) {
    if (launch->packed == nullptr) {
        return check_listed(host, kernel, arguments, launch->argument_count);
    }
    if (launch->packed_size < kernel->size) {
        return host->fail(YARD_INVALID_ARGUMENT, "it takes %zu bytes of arguments, not %zu", kernel->size,
                          launch->packed_size);
    }
    return YARD_OK;
}

/// Where the bytes of an argument's value are.
static inline const void *argument_value(const yard_backend_argument *argument) {
    return argument->value == nullptr ? (const void *)&argument->address.pointer : argument->value;
}
