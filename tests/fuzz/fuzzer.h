// What every fuzz target shares.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "memyard/status.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void expect(bool holds, const char *claim) {
    if (!holds) {
        fprintf(stderr, "not so: %s (last message: %s)\n", claim, yard_error_message());
        abort();
    }
}

#define EXPECT(claim) expect(claim, #claim)
