// The bytes that `memyard run` puts in each buffer.
//
// Every buffer shows one random, repeating stream from a different point. So no pattern is ever generated: a
// copy reads straight from the stream, and a check is a memcmp with it.
#pragma once

#include "memyard/status.h"

typedef struct pattern {
    unsigned char *bytes; ///< One period and then the start of the next. Release them with free().
    size_t period;
} pattern;

/// Makes a stream for `buffer_count` buffers that can be read in pieces of up to `piece_size` bytes.
yard_status pattern_create(size_t buffer_count, size_t piece_size, pattern *out);

/// The piece that belongs at `position` in `buffer`.
const unsigned char *pattern_at(const pattern *stream, uint32_t buffer, uint64_t position);
