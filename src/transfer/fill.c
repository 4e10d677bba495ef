// Fills: by the driver where it can, else by copying a tile of the pattern.
#include <string.h>

#include "base/repeat.h"
#include "base/status.h"
#include "transfer/transfer.h"

constexpr size_t TILE_SIZE = 64 * KIB;

static yard_status copy_into(yard_queue *queue, const endpoint *target, size_t offset, const endpoint *source,
                             size_t size, size_t repeats) {
    transfer work = {{*target, *source},
                     {.size = size * repeats, .row = size, .rank = repeats > 1, .extents = {repeats}}};
    work.shape.strides[TO][0] = (ptrdiff_t)size;
    work.ends[TO].address = address_shift(target->address, (ptrdiff_t)offset);
    return transfer_submit(queue, &work);
}

/// The host copies one tile again and again from its cache. A device doubles what it has, in few calls.
static yard_status spread_tile(yard_queue *queue, const endpoint *target, size_t size,
                               const yard_span *tile) {
    endpoint source = endpoint_of(tile);
    size_t repeats = host_reaches(endpoint_reach(target, queue->device)) ? size / tile->size : 1;
    YARD_TRY(copy_into(queue, target, 0, &source, tile->size, repeats));
    for (size_t done = repeats * tile->size; done < size; done *= 2) {
        YARD_TRY(copy_into(queue, target, done, target, MIN(done, size - done), 1));
    }
    return YARD_OK;
}

static yard_status fill_with_tile(yard_queue *queue, const endpoint *target, size_t size, const void *pattern,
                                  size_t pattern_size) {
    if (endpoint_is_protected(target)) {
        return yard_fail(YARD_UNSUPPORTED, "protected memory can be filled only by its own device's driver");
    }
    yard_span tile;
    YARD_TRY(
        staging_alloc(queue, MIN(size, divide_up(TILE_SIZE, pattern_size) * pattern_size), false, &tile));
    repeat_pattern(tile.pointer, tile.size, pattern, pattern_size);
    yard_status status = spread_tile(queue, target, size, &tile);
    yard_free(queue, tile);
    return status;
}

static yard_status fill(yard_queue *queue, endpoint *target, size_t size, const void *pattern,
                        size_t pattern_size) {
    const yard_device *device = queue->device;
    endpoint_identify(target, device);
    endpoint_mark(target, queue);
    reach kind = endpoint_reach(target, device);
    if (host_reaches(kind) && size <= TILE_SIZE && host_takes_turn(queue, kind == REACH_ORDINARY, size)) {
        repeat_pattern(target->address.pointer, size, pattern, pattern_size);
        return YARD_OK;
    }
    bool for_driver =
        kind == REACH_DEVICE || (kind == REACH_BOTH && target->address.kind != YARD_MEMORY_HOST);
    if (for_driver && device->transfers.fill != nullptr) {
        YARD_TRY(queue_enlist(queue));
        yard_status status =
            device->transfers.fill(queue->native, target->address, size, pattern, pattern_size);
        if (status != YARD_UNSUPPORTED) {
            return queue_submitted(queue, status);
        }
    }
    return fill_with_tile(queue, target, size, pattern, pattern_size);
}

/// Most wide patterns are zeros or ones, and every driver is quickest with a narrow one.
static size_t narrow(const char *pattern, size_t size) {
    while (size > sizeof(uint32_t) && size % 2 == 0 && memcmp(pattern, pattern + size / 2, size / 2) == 0) {
        size /= 2;
    }
    return size;
}

yard_status yard_fill(yard_queue *queue, yard_span to, const void *pattern, size_t pattern_size,
                      yard_event **done) {
    REQUIRE_QUEUE(queue);
    REQUIRE(pattern);
    endpoint target;
    YARD_TRY(endpoint_resolve(queue->device->runtime, to, &target));
    YARD_TRY(region_check_writable(target.region));
    if (pattern_size == 0) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the pattern is empty");
    }
    if (to.size % pattern_size != 0) {
        return yard_fail(YARD_INVALID_ARGUMENT,
                         "the span's size (%zu) must be a multiple of the pattern's (%zu)", to.size,
                         pattern_size);
    }
    if (to.size > 0) {
        YARD_TRY(fill(queue, &target, to.size, pattern, narrow(pattern, pattern_size)));
    }
    return finish_with_event(YARD_OK, queue, done);
}
