// Many small copies as one: the host packs and unpacks them in pinned memory, and one kernel moves them.
#include <string.h>

#include "base/status.h"
#include "transfer/transfer.h"

/// A larger piece is worth a copy of the driver's.
constexpr size_t LARGEST_PACKED = 64 * KIB;
constexpr size_t LARGEST_SLICE = 16 * MIB;

constexpr int FEWEST_PACKED = 4; ///< Launching the kernel takes as long as this many copies.
constexpr int PACKED_ALIGNMENT = 16;
constexpr int MOVES_IN_TASK = 512;
constexpr int WINDOW_SHIFT = 21; ///< Drivers reserve addresses for device memory in whole windows of 2 MiB.
constexpr int WINDOWS_KEPT = 256;

typedef struct host_move {
    void *to;
    const void *from;
    size_t size;
} host_move;

typedef struct host_moves {
    workers *threads;
    host_move *items;
    size_t count, bytes;
    bool ordinary;
} host_moves;

/// The start of a slice's staging memory, which lasts until the queue is done with the slice.
typedef struct packing {
    host_moves before, after; ///< The kernel.
    yard_backend_move *moves;
    size_t move_count;
    char *data; ///< Where the next piece's bytes go.
} packing;

typedef struct batch {
    yard_queue *queue;
    /// What the driver said of raw pointers: the window's number, doubled, plus 1 if it is device memory.
    uintptr_t windows[WINDOWS_KEPT];
} batch;

static bool is_foreign_device_memory(batch *state, const endpoint *end) {
    const yard_device *device = state->queue->device;
    if (end->region != nullptr || device->transfers.identify == nullptr) {
        return false;
    }
    uintptr_t number = ((uintptr_t)end->address.pointer >> WINDOW_SHIFT) + 1;
    uintptr_t *known = &state->windows[number % WINDOWS_KEPT];
    if (*known / 2 != number) {
        *known = number * 2 +
                 (device->transfers.identify(device->native, end->address.pointer) == YARD_MEMORY_DEVICE);
    }
    return *known % 2 == 1;
}

static inline bool can_pack(batch *state, const transfer *work, reach to, reach from) {
    // Another library's device memory may be another GPU's, which our kernel cannot reach.
    if (work->shape.size > LARGEST_PACKED || to == REACH_REMOTE || from == REACH_REMOTE ||
        is_foreign_device_memory(state, &work->ends[TO]) ||
        is_foreign_device_memory(state, &work->ends[FROM])) {
        return false;
    }
    return (host_reaches(to) && host_reaches(from)) ||
           (state->queue->device->transfers.scatter != nullptr && work->ends[TO].address.pointer != nullptr &&
            work->ends[FROM].address.pointer != nullptr);
}

static inline void add_host_move(host_moves *moves, host_move move, bool ordinary) {
    moves->items[moves->count++] = move;
    moves->bytes += move.size;
    moves->ordinary |= ordinary;
}

static inline void pack(packing *packed, const transfer *work, reach to, reach from) {
    size_t size = work->shape.size;
    char *target = work->ends[TO].address.pointer, *source = work->ends[FROM].address.pointer;
    if (host_reaches(to) && host_reaches(from)) {
        add_host_move(&packed->before, (host_move){target, source, size},
                      to == REACH_ORDINARY || from == REACH_ORDINARY);
        return;
    }
    char *stop = packed->data;
    if (from == REACH_ORDINARY) {
        add_host_move(&packed->before, (host_move){stop, source, size}, true);
        source = stop;
    } else if (to == REACH_ORDINARY) {
        add_host_move(&packed->after, (host_move){target, stop, size}, true);
        target = stop;
    }
    packed->data += from == REACH_ORDINARY || to == REACH_ORDINARY ? align_up(size, PACKED_ALIGNMENT) : 0;
    packed->moves[packed->move_count++] = (yard_backend_move){(uintptr_t)target, (uintptr_t)source, size};
}

static void run_task(void *context, size_t index) {
    const host_moves *moves = context;
    const host_move *end = moves->items + MIN((index + 1) * MOVES_IN_TASK, moves->count);
    for (const host_move *move = moves->items + index * MOVES_IN_TASK; move < end; move++) {
        memcpy(move->to, move->from, move->size);
    }
}

static yard_status run_host_moves(void *context) {
    host_moves *moves = context;
    workers_run(moves->threads, divide_up(moves->count, MOVES_IN_TASK), run_task, moves);
    return YARD_OK;
}

static yard_status submit_host_moves(yard_queue *queue, host_moves *moves) {
    if (moves->count == 0) {
        return YARD_OK;
    }
    return host_takes_turn(queue, moves->ordinary, moves->bytes)
               ? run_host_moves(moves)
               : queue_call(queue, run_host_moves, moves, CALL_COPY);
}

static yard_status submit_packing(yard_queue *queue, packing *packed) {
    YARD_TRY(submit_host_moves(queue, &packed->before));
    if (packed->move_count > 0) {
        YARD_TRY(queue_enlist(queue));
        YARD_TRY(queue_submitted(
            queue, queue->device->transfers.scatter(queue->native, packed->moves, packed->move_count)));
    }
    return submit_host_moves(queue, &packed->after);
}

/// Checks each piece. With `packed`, it packs those that it can. Without, it submits the others.
static yard_status sort_pieces(batch *state, const yard_copy_piece *pieces, size_t count, packing *packed,
                               bool *others) {
    yard_queue *queue = state->queue;
    for (size_t i = 0; i < count; i++) {
        transfer work;
        YARD_TRY(transfer_prepare(queue->device, &pieces[i].to, &pieces[i].from, &work));
        reach to = endpoint_reach(&work.ends[TO], queue->device);
        reach from = endpoint_reach(&work.ends[FROM], queue->device);
        if (work.shape.size == 0) {
            continue;
        }
        if (!can_pack(state, &work, to, from)) {
            *others = true;
            YARD_TRY(packed == nullptr ? transfer_submit(queue, &work) : YARD_OK);
        } else if (packed != nullptr) {
            endpoint_mark(&work.ends[TO], queue);
            endpoint_mark(&work.ends[FROM], queue);
            pack(packed, &work, to, from);
        }
    }
    return YARD_OK;
}

// A slice's staging memory holds its packing, three lists with room for every piece, and then the data.
constexpr size_t LISTED_FOR_PIECE = sizeof(yard_backend_move) + 2 * sizeof(host_move);

static size_t data_offset(size_t count) {
    return align_up(sizeof(packing) + count * LISTED_FOR_PIECE, CACHE_LINE);
}

static packing *packing_start(void *space, size_t count, workers *threads) {
    packing *packed = space;
    yard_backend_move *moves = (void *)(packed + 1);
    host_move *items = (void *)(moves + count);
    *packed = (packing){.before = {.threads = threads, .items = items},
                        .after = {.threads = threads, .items = items + count},
                        .moves = moves,
                        .data = (char *)space + data_offset(count)};
    return packed;
}

/// How many pieces make the next slice, and how much staging memory they need at most.
static size_t measure_slice(const yard_copy_piece *pieces, size_t count, size_t *bytes) {
    size_t taken = 0, data = 0;
    for (; taken < count && taken * LISTED_FOR_PIECE + data < LARGEST_SLICE; taken++) {
        size_t size = pieces[taken].from.size;
        data += size <= LARGEST_PACKED ? align_up(size, PACKED_ALIGNMENT) : 0;
    }
    *bytes = data_offset(taken) + data;
    return taken;
}

static yard_status submit_slice(batch *state, const yard_copy_piece *pieces, size_t count, size_t bytes) {
    yard_queue *queue = state->queue;
    yard_span space;
    YARD_TRY(staging_alloc(queue, bytes, false, &space));
    packing *packed = packing_start(space.pointer, count, &queue->device->runtime->workers);
    bool others = false;
    yard_status status = sort_pieces(state, pieces, count, packed, &others);
    status = status == YARD_OK ? submit_packing(queue, packed) : status;
    yard_free(queue, space);
    return status == YARD_OK && others ? sort_pieces(state, pieces, count, nullptr, &others) : status;
}

static yard_status check_pieces(const yard_device *device, const yard_copy_piece *pieces, size_t count) {
    for (size_t i = 0; i < count; i++) {
        transfer work;
        yard_status status = transfer_prepare(device, &pieces[i].to, &pieces[i].from, &work);
        if (status != YARD_OK) {
            return yard_fail(status, "piece %zu: %s", i, yard_error_message());
        }
    }
    return YARD_OK;
}

static yard_status submit_one_by_one(yard_queue *queue, const yard_copy_piece *pieces, size_t count) {
    YARD_TRY(check_pieces(queue->device, pieces, count));
    for (size_t i = 0; i < count; i++) {
        YARD_TRY(yard_copy(queue, pieces[i].to, pieces[i].from, nullptr));
    }
    return YARD_OK;
}

static yard_status submit_in_slices(yard_queue *queue, const yard_copy_piece *pieces, size_t count) {
    batch state = {.queue = queue};
    for (size_t first = 0, taken, bytes; first < count; first += taken) {
        taken = measure_slice(pieces + first, count - first, &bytes);
        // A slice checks its own pieces before it copies any, so only later slices need checking ahead.
        if (first == 0 && taken < count) {
            YARD_TRY(check_pieces(queue->device, pieces, count));
        }
        if (first > 0) {
            host_takes_turn(queue, true, bytes); // Keeps the slices from piling up in pinned memory.
        }
        yard_status status = submit_slice(&state, pieces + first, taken, bytes);
        if (status != YARD_OK) {
            YARD_TRY(check_pieces(queue->device, pieces, count)); // For the number of the piece at fault.
            return status;
        }
    }
    return YARD_OK;
}

yard_status yard_copy_batch(yard_queue *queue, const yard_copy_piece *pieces, size_t count,
                            yard_event **done) {
    REQUIRE_QUEUE(queue);
    if (count > 0) {
        REQUIRE(pieces);
    }
    // A graph would read the staging memory long after it was freed.
    bool singly = count < FEWEST_PACKED || queue_is_capturing(queue);
    return finish_with_event((singly ? submit_one_by_one : submit_in_slices)(queue, pieces, count), queue,
                             done);
}
