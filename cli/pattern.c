// Makes and reads the stream of patterns.
#include "pattern.h"

#include <stdlib.h>
#include <string.h>

#include "lifetimes/table.h"

yard_status pattern_create(size_t buffer_count, size_t piece_size, pattern *out) {
    // Odd, so that data which is misplaced by a page or by a piece cannot look right.
    size_t period = ((size_t)1 << 20 | 1) + 2 * buffer_count + piece_size / 2 * 2;
    *out = (pattern){malloc(period + piece_size + sizeof(uint64_t)), period};
    if (out->bytes == nullptr) {
        return out_of_memory();
    }
    uint64_t state = 1;
    for (size_t at = 0; at < period; at += sizeof state) {
        state = (state ^ state >> 29) * 0xbf58476d1ce4e5b9U + 1;
        memcpy(out->bytes + at, &state, sizeof state);
    }
    memcpy(out->bytes + period, out->bytes, piece_size);
    return YARD_OK;
}

const unsigned char *pattern_at(const pattern *stream, uint32_t buffer, uint64_t position) {
    const uint64_t prime = 2654435761U; // Larger than the period, so no two buffers start at the same point.
    return stream->bytes + (buffer * prime % stream->period + position) % stream->period;
}
