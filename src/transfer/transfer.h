// A checked copy on its way to whoever does it: the host, the device, or both through staging memory.
#pragma once

#include "base/checked.h"
#include "memory/memory.h"
#include "transfer/shape.h"

/// One end of a copy.
typedef struct endpoint {
    yard_backend_address address;
    yard_region *region; ///< Null for memory that is not ours.
} endpoint;

/// What an end is to the device that does the copy.
typedef enum reach {
    REACH_ORDINARY, ///< Only the host can reach it.
    REACH_BOTH,     ///< Host memory that the device reaches too.
    REACH_DEVICE,   ///< It is for the device to copy.
    REACH_REMOTE,   ///< Only another device can reach it.
} reach;

typedef struct transfer {
    endpoint ends[SIDES];
    shape shape;
} transfer;

/// Some bytes of a transfer's stream. `shifts` move each end, to where a staging chunk has those bytes.
typedef struct part {
    const transfer *whole;
    size_t begin, size;
    ptrdiff_t shifts[SIDES];
    bool for_device; ///< The device is about to read what the host writes.
    job job;
} part;

static inline bool host_reaches(reach kind) {
    return kind == REACH_ORDINARY || kind == REACH_BOTH;
}

static inline yard_backend_address address_shift(yard_backend_address address, ptrdiff_t bytes) {
    address.offset += (size_t)bytes;
    address.pointer = address.pointer == nullptr ? nullptr : (char *)address.pointer + bytes;
    return address;
}

static inline endpoint endpoint_of(const yard_span *checked) {
    return (endpoint){span_address(checked), checked->region};
}

static inline yard_status endpoint_resolve(yard_runtime *runtime, yard_span span, endpoint *out) {
    YARD_TRY(span.region != nullptr ? span_check(&span, runtime) : span_resolve(runtime, &span));
    *out = endpoint_of(&span);
    return YARD_OK;
}

static inline reach endpoint_reach(const endpoint *end, const yard_device *device) {
    const yard_region *region = end->region;
    yard_memory_kind kind = end->address.kind;
    if (region == nullptr) {
        reach of_drivers = kind == YARD_MEMORY_HOST ? REACH_BOTH : REACH_DEVICE;
        return kind == YARD_MEMORY_ORDINARY ? REACH_ORDINARY : of_drivers;
    }
    if (region->device != device) {
        return region->host_accessible ? REACH_ORDINARY : REACH_REMOTE;
    }
    bool for_host = kind == YARD_MEMORY_HOST || device_has(device, YARD_HAS_HOST_ACCESS);
    return region->host_accessible && for_host ? REACH_BOTH : REACH_DEVICE;
}

/// Asks the driver whether a raw pointer is memory that another library got from it.
static inline void endpoint_identify(endpoint *end, const yard_device *device) {
    if (end->address.kind == YARD_MEMORY_ORDINARY && end->region == nullptr &&
        device->transfers.identify != nullptr) {
        end->address.kind = device->transfers.identify(device->native, end->address.pointer);
    }
}

static inline void endpoint_mark(const endpoint *end, const yard_queue *queue) {
    if (end->region != nullptr) {
        mark_user(&end->region->users, queue);
    }
}

/// A spare queue goes on to other work, which must not hold up whoever waits for the users of these ends.
static inline void transfer_unmark(const transfer *work, const yard_queue *spare) {
    for (side end = TO; end < SIDES; end++) {
        if (work->ends[end].region != nullptr) {
            work->ends[end].region->users &= ~spare->own_bit;
        }
    }
}

static inline bool endpoint_is_protected(const endpoint *end) {
    return end->region != nullptr && region_is(end->region, REGION_PROTECTED);
}

/// Passes on a status and, if it is good and `done` is not null, records the event.
static inline yard_status finish_with_event(yard_status status, yard_queue *queue, yard_event **done) {
    return status == YARD_OK && done != nullptr ? yard_event_record(queue, 0, done) : status;
}

// copy.c

/// Checks a copy of all of `from`, for a queue on `device`.
yard_status transfer_prepare(const yard_device *device, const yard_span *to, const yard_span *from,
                             transfer *out);

// route.c

/// Does or queues a checked transfer, by the fastest way that keeps the queue's order.
yard_status transfer_submit(yard_queue *queue, transfer *work);

/// Queues a part whose ends the device reaches.
yard_status part_queue(yard_queue *queue, const part *piece);

/// The two transfers that together do `work` by way of `stop`, which holds the stream with no gaps.
void transfer_split(const transfer *work, const yard_span *stop, transfer *first, transfer *second);

// host.c

/// Whether the calling thread may do the queue's next step itself. If need be, it waits for the queue.
///
/// Work on ordinary memory is done at once if it safely can be, because callers count on that. Other work is
/// done at once only if it is small and nothing is pending.
bool host_takes_turn(yard_queue *queue, bool ordinary, size_t size);

/// At most. A share is what one thread copies at a time.
constexpr size_t SHARES_IN_PART = 32;

/// Offers a part whose ends the host reaches to the worker threads. Pass its job to workers_finish().
void part_start(workers *threads, part *piece);

void host_copy_now(yard_runtime *runtime, const transfer *work);
yard_status host_copy_later(yard_queue *queue, const transfer *work);

// staging.c: between ordinary memory and a device. `host_side` is the end that is ordinary.

/// The queue has been drained. The ordinary memory is done with on return.
yard_status stage_now(yard_queue *queue, const transfer *work, side host_side);
yard_status stage_later(yard_queue *queue, const transfer *work, side host_side);

// bridge.c

/// For a transfer with an end that only another device can reach.
yard_status bridge_submit(yard_queue *queue, transfer *work);
