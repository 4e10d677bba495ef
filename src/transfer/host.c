// Copies that the host's threads do.
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/stream.h"
#include "transfer/transfer.h"

/// Up to this, handing a copy to another thread takes longer than doing it.
constexpr size_t LARGEST_INLINE = 256 * KIB;
constexpr size_t SMALLEST_PIECE = 32 * KIB;
constexpr size_t LARGEST_PIECE = 4 * MIB;

/// About what the cores' own caches hold together. A longer copy gains nothing from them, and bypasses them.
/// Uploads are the reverse: in a short one the device would find its chunks dirty in a core's cache, and in
/// a long one plain stores were faster by a quarter.
constexpr size_t CACHED_COPY = 32 * MIB;

constexpr int PIECES_IN_PART = 32;
constexpr int NARROWEST_STREAMED_ROW = 4 * CACHE_LINE;
constexpr int TILE_ROWS = 16; ///< Of 8 to 64, this transposed 2048 x 2048 floats fastest.
constexpr int TILE_LAYERS = 256;
/// Rows that are a multiple of this apart share a few sets of the cache, and push each other out.
constexpr int CROWDED_PITCH = 512;

bool host_takes_turn(yard_queue *queue, bool ordinary, size_t size) {
    if (queue_is_idle(queue)) {
        return ordinary || size <= LARGEST_INLINE;
    }
    if (!ordinary || !queue_can_drain(queue)) {
        return false;
    }
    return queue->exposed || queue_finish(queue, true); // An exposed queue can drain only by being idle.
}

static inline void copy_rows(char *to, const char *from, const rectangle *area, size_t width) {
    ptrdiff_t to_pitch = area->pitches[TO], from_pitch = area->pitches[FROM];
    for (ptrdiff_t row = 0, rows = (ptrdiff_t)area->rows; row < rows; row++) {
        memcpy(to + row * to_pitch, from + row * from_pitch, width);
    }
}

/// With a constant width, the compiler turns each memcpy into one move.
static void copy_rectangle(char *to, const char *from, const rectangle *area) {
    switch (area->width) {
    case 1:
        copy_rows(to, from, area, 1);
        break;
    case 2:
        copy_rows(to, from, area, 2);
        break;
    case 4:
        copy_rows(to, from, area, 4);
        break;
    case 8:
        copy_rows(to, from, area, 8);
        break;
    default:
        copy_rows(to, from, area, area->width);
    }
}

/// Whether the next rectangle would have to fetch the same cache lines again, as in a transposition.
static bool refetches(const shape *form, side end) {
    const ptrdiff_t *strides = form->strides[end];
    return labs(strides[1]) < CACHE_LINE && strides[0] != 0 && strides[0] % CROWDED_PITCH == 0;
}

/// Going rectangle by rectangle is slow then, and also if each has few rows, as with a pixel's channels.
static bool wants_tiles(const shape *form) {
    return form->rank >= 2 && form->row < CACHE_LINE &&
           (form->extents[0] < TILE_ROWS || refetches(form, TO) || refetches(form, FROM));
}

/// Copies `layers` rectangles that follow each other along the second dimension.
static void copy_tiles(char *to, const char *from, const shape *form, const rectangle *area, size_t layers) {
    bool across = area->rows < TILE_ROWS; // The inner loop takes the longer way.
    size_t inner = across ? 1 : 0, outer = 1 - inner;
    size_t counts[] = {area->rows, layers}, most = across ? TILE_LAYERS : TILE_ROWS;
    const ptrdiff_t *to_strides = form->strides[TO], *from_strides = form->strides[FROM];
    rectangle run = {.pitches = {to_strides[inner], from_strides[inner]}, .width = area->width};
    for (size_t first = 0; first < counts[inner]; first += most) {
        run.rows = MIN(counts[inner] - first, most);
        for (ptrdiff_t i = 0; i < (ptrdiff_t)counts[outer]; i++) {
            copy_rectangle(to + ((ptrdiff_t)first * to_strides[inner] + i * to_strides[outer]),
                           from + ((ptrdiff_t)first * from_strides[inner] + i * from_strides[outer]), &run);
        }
    }
}

static void stream_rectangle(char *to, const char *from, const rectangle *area) {
    for (ptrdiff_t row = 0; row < (ptrdiff_t)area->rows; row++) {
        stream_copy(to + row * area->pitches[TO], from + row * area->pitches[FROM], area->width);
    }
}

static bool is_streamed(const part *piece) {
    return piece->for_device == (piece->whole->shape.size <= CACHED_COPY);
}

static void copy_piece(void *context, size_t index) {
    const part *piece = context;
    char *to = piece->whole->ends[TO].address.pointer;
    const char *from = piece->whole->ends[FROM].address.pointer;
    size_t skipped = index * piece->piece;
    shape_walk walk;
    rectangle area;
    shape_walk_start(&walk, &piece->whole->shape, piece->begin + skipped,
                     MIN(piece->piece, piece->size - skipped));
    bool streamed = is_streamed(piece);
    bool tiled = wants_tiles(walk.form);
    while (shape_walk_next(&walk, &area)) {
        char *target = to + (piece->shifts[TO] + area.offsets[TO]);
        const char *source = from + (piece->shifts[FROM] + area.offsets[FROM]);
        size_t repeats = tiled ? shape_walk_repeats(&walk, &area) : 0;
        if (repeats > 0) {
            copy_tiles(target, source, walk.form, &area, repeats + 1);
        } else if (streamed && area.width >= NARROWEST_STREAMED_ROW) {
            stream_rectangle(target, source, &area);
        } else {
            copy_rectangle(target, source, &area);
        }
    }
    if (streamed) {
        stream_finish();
    }
}

void part_start(workers *threads, part *piece) {
    piece->piece = MIN(align_up(divide_up(piece->size, PIECES_IN_PART), SMALLEST_PIECE), LARGEST_PIECE);
    workers_start(threads, &piece->job, divide_up(piece->size, piece->piece), copy_piece, piece);
}

void host_copy_now(yard_runtime *runtime, const transfer *work) {
    size_t size = work->shape.size;
    if (size == 0) {
        return;
    }
    if (size <= LARGEST_INLINE && work->shape.rank == 0) {
        memcpy(work->ends[TO].address.pointer, work->ends[FROM].address.pointer, size);
        return;
    }
    part all = {.whole = work, .size = size, .piece = size};
    if (size <= LARGEST_INLINE) {
        copy_piece(&all, 0);
    } else {
        part_start(&runtime->workers, &all);
        workers_finish(&runtime->workers, &all.job);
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
