// Copies that the host's threads do.
#include <string.h>

#include "base/status.h"
#include "base/stream.h"
#include "transfer/box.h"
#include "transfer/transfer.h"

/// Up to this, handing a copy to another thread takes longer than doing it.
constexpr size_t LARGEST_INLINE = 256 * KIB;

constexpr size_t SMALLEST_SHARE = 32 * KIB;
constexpr size_t LARGEST_SHARE = 4 * MIB;

/// About what the cores' own caches hold together. A longer copy gains nothing from them, and bypasses them.
constexpr size_t CACHED_COPY = 32 * MIB;

bool host_takes_turn(yard_queue *queue, bool ordinary, size_t size) {
    if (queue_is_idle(queue)) {
        return ordinary || size <= LARGEST_INLINE;
    }
    if (!ordinary || !queue_can_drain(queue)) {
        return false;
    }
    return queue->exposed || queue_finish(queue, true); // An exposed queue can drain only by being idle.
}

/// A GPU reads lines that sit dirty in a core's cache at half its speed. Uploads of 64 MiB ran at 28 GB/s
/// from there, 42 from memory and 48 from the shared cache.
static destination choose_destination(const part *piece) {
    if (piece->for_device) {
        return can_demote() ? TO_SHARED_CACHE : TO_MEMORY;
    }
    return piece->whole->shape.size <= CACHED_COPY ? TO_OWN_CACHE : TO_MEMORY;
}

static void copy_share(void *context, size_t index) {
    const part *piece = context;
    char *to = piece->whole->ends[TO].address.pointer;
    const char *from = piece->whole->ends[FROM].address.pointer;
    destination level = choose_destination(piece);
    shape_walk walk;
    box block;
    for (shape_walk_start(&walk, &piece->whole->shape, piece->begin, piece->size);
         shape_walk_next_box(&walk, &block);) {
        block.offsets[TO] += piece->shifts[TO];
        block.offsets[FROM] += piece->shifts[FROM];
        if (box_take_share(&block, index, piece->job.count)) {
            box_copy(to, from, block, level);
        }
    }
    if (level == TO_MEMORY) {
        stream_finish();
    }
}

void part_start(workers *threads, part *piece) {
    size_t share = MIN(align_up(divide_up(piece->size, SHARES_IN_PART), SMALLEST_SHARE), LARGEST_SHARE);
    workers_start(threads, &piece->job, divide_up(piece->size, share), copy_share, piece);
}

/// Out of line, so that a small plain copy needs no stack frame.
[[gnu::noinline]] static void copy_large_or_strided(yard_runtime *runtime, const transfer *work) {
    if (work->shape.size <= LARGEST_INLINE) {
        box_copy(work->ends[TO].address.pointer, work->ends[FROM].address.pointer, (box){work->shape},
                 TO_OWN_CACHE);
        return;
    }
    part all = {.whole = work, .size = work->shape.size};
    part_start(&runtime->workers, &all);
    workers_finish(&runtime->workers, &all.job);
}

void host_copy_now(yard_runtime *runtime, const transfer *work) {
    size_t size = work->shape.size;
    if (size > LARGEST_INLINE || work->shape.rank > 0) {
        copy_large_or_strided(runtime, work);
    } else if (size > 0) {
        memcpy(work->ends[TO].address.pointer, work->ends[FROM].address.pointer, size);
    }
}

typedef struct deferred_copy {
    yard_runtime *runtime;
    transfer work;
} deferred_copy;

static_assert(sizeof(deferred_copy) <= CALL_STATE_SIZE, "it is kept in the runtime's call states");

static yard_status run_deferred(void *context) {
    deferred_copy *deferred = context;
    host_copy_now(deferred->runtime, &deferred->work);
    records_give(&deferred->runtime->call_states, deferred);
    return YARD_OK;
}

yard_status host_copy_later(yard_queue *queue, const transfer *work) {
    yard_runtime *runtime = queue->device->runtime;
    deferred_copy *deferred = records_take(&runtime->call_states);
    if (deferred == nullptr) {
        return out_of_host_memory();
    }
    *deferred = (deferred_copy){runtime, *work};
    yard_status status = queue_call(queue, run_deferred, deferred, CALL_COPY);
    if (status != YARD_OK) {
        records_give(&runtime->call_states, deferred);
    }
    return status;
}
