// Choosing the way for a copy, and the ways that are the driver's own.
#include "transfer/transfer.h"

/// Below this, waking threads costs more than a driver loses by copying ordinary memory on one.
constexpr size_t SMALLEST_STAGED = MIB;
constexpr size_t LARGEST_TINY = 2 * KIB;

static yard_status queue_copy(yard_queue *queue, yard_backend_address to, yard_backend_address from,
                              size_t size) {
    YARD_TRY(queue_enlist(queue));
    return queue_submitted(queue, queue->device->table->copy(queue->native, to, from, size));
}

static yard_status queue_rectangle(yard_queue *queue, const part *piece, const rectangle *area) {
    const endpoint *ends = piece->whole->ends;
    const yard_backend_transfers *shortcuts = &queue->device->transfers;
    yard_backend_address to = address_shift(ends[TO].address, piece->shifts[TO] + area->offsets[TO]);
    yard_backend_address from = address_shift(ends[FROM].address, piece->shifts[FROM] + area->offsets[FROM]);
    if (area->rows > 1 && shortcuts->copy_rows != nullptr &&
        MIN(area->pitches[TO], area->pitches[FROM]) >= (ptrdiff_t)area->width) {
        yard_backend_rows rows = {area->width, area->rows, (size_t)area->pitches[TO],
                                  (size_t)area->pitches[FROM]};
        YARD_TRY(queue_enlist(queue));
        yard_status status = shortcuts->copy_rows(queue->native, to, from, &rows);
        if (status != YARD_UNSUPPORTED) {
            return queue_submitted(queue, status);
        }
    }
    for (ptrdiff_t row = 0; row < (ptrdiff_t)area->rows; row++) {
        YARD_TRY(queue_copy(queue, address_shift(to, row * area->pitches[TO]),
                            address_shift(from, row * area->pitches[FROM]), area->width));
    }
    return YARD_OK;
}

yard_status part_queue(yard_queue *queue, const part *piece) {
    shape_walk walk;
    rectangle area;
    for (shape_walk_start(&walk, &piece->whole->shape, piece->begin, piece->size);
         shape_walk_next(&walk, &area);) {
        YARD_TRY(queue_rectangle(queue, piece, &area));
    }
    return YARD_OK;
}

void transfer_split(const transfer *work, const yard_span *stop, transfer *first, transfer *second) {
    *first = *second = *work;
    first->ends[TO] = second->ends[FROM] = endpoint_of(stop);
    shape_pack(&first->shape, TO);
    shape_pack(&second->shape, FROM);
}

static yard_status submit_to_device(yard_queue *queue, const transfer *work) {
    if (work->shape.rank == 0) {
        return queue_copy(queue, work->ends[TO].address, work->ends[FROM].address, work->shape.size);
    }
    return part_queue(queue, &(part){.whole = work, .size = work->shape.size});
}

static yard_status submit_on_host(yard_queue *queue, const transfer *work, bool ordinary) {
    if (host_takes_turn(queue, ordinary, work->shape.size)) {
        host_copy_now(queue->device->runtime, work);
        return YARD_OK;
    }
    bool for_device = !ordinary && work->shape.rank == 0 && device_has(queue->device, YARD_HAS_HOST_ACCESS);
    return for_device ? submit_to_device(queue, work) : host_copy_later(queue, work);
}

static bool suits_driver(const yard_device *device, const transfer *work, side host_side) {
    if (work->shape.rank > 0) {
        return false;
    }
    // A device that is really the host's processor gains nothing from a second copy.
    if (device->info.type == YARD_DEVICE_CPU) {
        return true;
    }
    // Downloads are faster staged on NVIDIA's OpenCL (11 us against 19), and on CUDA if they are tiny.
    size_t size = work->shape.size;
    return size < SMALLEST_STAGED &&
           (host_side == FROM || (device->transfers.identify != nullptr && size > LARGEST_TINY));
}

/// A driver that cannot identify pointers does not know that a raw one may lie in an import.
static bool may_write_ordinary_memory(const yard_queue *queue) {
    const yard_device *device = queue->device;
    return queue_copies_on_host(queue) || (device->transfers.identify == nullptr &&
                                           device->has_imported_host_memory && !queue_is_idle(queue));
}

/// Hands ordinary memory to the driver as it is.
static yard_status submit_directly(yard_queue *queue, const transfer *work, side host_side) {
    yard_backend_address ends[SIDES] = {work->ends[TO].address, work->ends[FROM].address};
    ends[host_side] = (yard_backend_address){nullptr, 0, ends[host_side].pointer, YARD_MEMORY_ORDINARY};
    if (host_side == FROM && may_write_ordinary_memory(queue)) {
        queue_finish(queue, true);
    }
    YARD_TRY(queue_copy(queue, ends[TO], ends[FROM], work->shape.size));
    // With no download pending, a later upload may read its source at once.
    if (host_side == TO) {
        queue_finish(queue, true);
    }
    return YARD_OK;
}

static yard_status submit_with_ordinary_end(yard_queue *queue, transfer *work, side host_side) {
    if (suits_driver(queue->device, work, host_side) && queue_can_drain(queue)) {
        return submit_directly(queue, work, host_side);
    }
    endpoint_identify(&work->ends[host_side], queue->device);
    if (endpoint_reach(&work->ends[host_side], queue->device) != REACH_ORDINARY) {
        return submit_to_device(queue, work);
    }
    return host_takes_turn(queue, true, work->shape.size) ? stage_now(queue, work, host_side)
                                                          : stage_later(queue, work, host_side);
}

/// Asking about a pointer would slow a small copy by a tenth. With one end on the device it can be put off,
/// as the driver may be about to look for itself.
static void identify_if_needed(const yard_queue *queue, transfer *work) {
    const yard_device *device = queue->device;
    bool has_device_end = endpoint_reach(&work->ends[TO], device) == REACH_DEVICE ||
                          endpoint_reach(&work->ends[FROM], device) == REACH_DEVICE;
    if (!has_device_end) {
        endpoint_identify(&work->ends[TO], device);
        endpoint_identify(&work->ends[FROM], device);
    }
}

yard_status transfer_submit(yard_queue *queue, transfer *work) {
    if (work->shape.size == 0) {
        return YARD_OK;
    }
    if (work->ends[TO].region == nullptr || work->ends[FROM].region == nullptr) {
        identify_if_needed(queue, work);
    }
    endpoint_mark(&work->ends[TO], queue);
    endpoint_mark(&work->ends[FROM], queue);
    reach to = endpoint_reach(&work->ends[TO], queue->device);
    reach from = endpoint_reach(&work->ends[FROM], queue->device);
    bool ordinary = to == REACH_ORDINARY || from == REACH_ORDINARY;
    if (to == REACH_REMOTE || from == REACH_REMOTE) {
        return bridge_submit(queue, work);
    }
    if (host_reaches(to) && host_reaches(from)) {
        return submit_on_host(queue, work, ordinary);
    }
    return ordinary ? submit_with_ordinary_end(queue, work, to == REACH_ORDINARY ? TO : FROM)
                    : submit_to_device(queue, work);
}
