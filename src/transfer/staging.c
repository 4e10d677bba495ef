// Copies between ordinary memory and a device, through a ring of pinned chunks.
//
// The worker threads fill or drain some chunks while the device copies others. If the queue can be drained,
// the calling thread conducts. Otherwise the whole pipeline is queued, with a host function before each
// upload or after each download, so that the driver sees every dependency and nothing waits for work
// submitted later.
#include "base/status.h"
#include "transfer/transfer.h"

/// A driver's copy loses about 3 us, and takes 20 us for each MiB.
constexpr size_t SMALLEST_CHUNK = 512 * KIB;
constexpr size_t LARGEST_RING = 32 * MIB;

constexpr size_t CONDUCTED_SLOTS = 8;
/// Each host function leaves the device idle for a moment, so few large chunks are best.
constexpr size_t QUEUED_SLOTS = 2;

typedef struct ring {
    workers *threads;
    side host_side;
    transfer host_leg, device_leg;
    yard_span memory;
    size_t slots, chunk_size, chunks;
} ring;

static yard_status ring_open(ring *out, yard_queue *queue, const transfer *work, side host_side,
                             size_t slots) {
    size_t size = work->shape.size;
    out->threads = &queue->device->runtime->workers;
    out->host_side = host_side;
    out->slots = slots;
    out->chunk_size = MIN(align_up(divide_up(size, slots), SMALLEST_CHUNK), LARGEST_RING / slots);
    out->chunks = divide_up(size, out->chunk_size);
    YARD_TRY(staging_alloc(queue, MIN(size, slots * out->chunk_size), slots == QUEUED_SLOTS, &out->memory));
    transfer_split(work, &out->memory, host_side == FROM ? &out->host_leg : &out->device_leg,
                   host_side == FROM ? &out->device_leg : &out->host_leg);
    return YARD_OK;
}

static part chunk_of(const ring *chunks, const transfer *leg, side staged, size_t index) {
    size_t begin = index * chunks->chunk_size;
    part chunk = {.whole = leg, .begin = begin, .size = MIN(chunks->chunk_size, leg->shape.size - begin)};
    chunk.shifts[staged] = -(ptrdiff_t)((index - index % chunks->slots) * chunks->chunk_size);
    return chunk;
}

static void start_on_host(const ring *chunks, part *parts, size_t index) {
    part *chunk = &parts[index % chunks->slots];
    *chunk = chunk_of(chunks, &chunks->host_leg, chunks->host_side == FROM ? TO : FROM, index);
    chunk->for_device = chunks->host_side == FROM;
    part_start(chunks->threads, chunk);
}

static void finish_on_host(const ring *chunks, part *parts, size_t index) {
    workers_finish(chunks->threads, &parts[index % chunks->slots].job);
}

static void finish_all_on_host(const ring *chunks, part *parts) {
    for (size_t i = 0; i < chunks->slots; i++) {
        finish_on_host(chunks, parts, chunks->chunks + i);
    }
}

static yard_status queue_on_device(const ring *chunks, yard_queue *queue, size_t index) {
    part chunk = chunk_of(chunks, &chunks->device_leg, chunks->host_side, index);
    return part_queue(queue, &chunk);
}

typedef struct conductor {
    ring ring;
    yard_queue *queue;
    part parts[CONDUCTED_SLOTS];
    yard_event *copied[CONDUCTED_SLOTS]; ///< After the device's last copy of each slot, until that is seen.
} conductor;

static yard_status device_has_copied(conductor *state, size_t index, bool block) {
    yard_event **event = &state->copied[index % CONDUCTED_SLOTS];
    if (*event != nullptr) {
        YARD_TRY(event_finish(*event, block));
        yard_event_destroy(*event);
        *event = nullptr;
    }
    return YARD_OK;
}

static yard_status conduct_upload(conductor *state) {
    const ring *chunks = &state->ring;
    for (size_t index = 0, started = 0; index < chunks->chunks; index++) {
        for (; started < MIN(chunks->chunks, index + CONDUCTED_SLOTS); started++) {
            yard_status status = device_has_copied(state, started, started == index);
            if (status == YARD_NOT_READY) {
                break;
            }
            YARD_TRY(status);
            start_on_host(chunks, state->parts, started);
        }
        finish_on_host(chunks, state->parts, index);
        YARD_TRY(queue_on_device(chunks, state->queue, index));
        if (index + CONDUCTED_SLOTS < chunks->chunks) {
            YARD_TRY(yard_event_record(state->queue, 0, &state->copied[index % CONDUCTED_SLOTS]));
        }
    }
    return YARD_OK;
}

static yard_status conduct_download(conductor *state) {
    const ring *chunks = &state->ring;
    for (size_t index = 0, queued = 0; index < chunks->chunks; index++) {
        for (; queued < MIN(chunks->chunks, index + CONDUCTED_SLOTS); queued++) {
            if (queued > index + 1 && !job_is_finished(&state->parts[queued % CONDUCTED_SLOTS].job)) {
                break;
            }
            finish_on_host(chunks, state->parts, queued);
            YARD_TRY(queue_on_device(chunks, state->queue, queued));
            YARD_TRY(yard_event_record(state->queue, 0, &state->copied[queued % CONDUCTED_SLOTS]));
        }
        if (index == 0) {
            workers_rouse(chunks->threads, SHARES_IN_PART); // While the device fetches the first chunk.
        }
        YARD_TRY(device_has_copied(state, index, true));
        start_on_host(chunks, state->parts, index);
    }
    return YARD_OK;
}

/// With one chunk there is nothing to overlap, and waiting for the queue is quicker than for an event.
static yard_status download_whole(yard_queue *queue, const transfer *work) {
    ring chunk;
    YARD_TRY(ring_open(&chunk, queue, work, TO, 1));
    yard_status status = queue_on_device(&chunk, queue, 0);
    if (status == YARD_OK) {
        queue_finish(queue, true);
        host_copy_now(queue->device->runtime, &chunk.host_leg);
    }
    yard_free(queue, chunk.memory);
    return status;
}

yard_status stage_now(yard_queue *queue, const transfer *work, side host_side) {
    if (host_side == TO && work->shape.size <= SMALLEST_CHUNK) {
        return download_whole(queue, work);
    }
    conductor state = {.queue = queue};
    YARD_TRY(ring_open(&state.ring, queue, work, host_side, CONDUCTED_SLOTS));
    yard_status status = host_side == FROM ? conduct_upload(&state) : conduct_download(&state);
    finish_all_on_host(&state.ring, state.parts);
    for (size_t i = 0; i < CONDUCTED_SLOTS; i++) {
        yard_event_destroy(state.copied[i]);
    }
    yard_free(queue, state.ring.memory);
    return status;
}

typedef struct pipeline {
    ring ring;
    records *home;
    lock guard;
    part parts[QUEUED_SLOTS];
    size_t step;
    bool abandoned;
    atomic_size_t references; ///< The submitter's, and one for each step that has yet to run.
} pipeline;

static_assert(sizeof(pipeline) <= CALL_STATE_SIZE, "it is kept in the runtime's call states");

static void pipeline_release(pipeline *state) {
    if (--state->references == 0) {
        lock_destroy(&state->guard);
        records_give(state->home, state);
    }
}

/// Before the device uploads chunk `index`. It has uploaded the one before, whose slot is therefore free.
static void before_upload(pipeline *state, size_t index) {
    if (index == 0) {
        start_on_host(&state->ring, state->parts, index);
    }
    if (index + 1 < state->ring.chunks) {
        start_on_host(&state->ring, state->parts, index + 1);
    }
    finish_on_host(&state->ring, state->parts, index);
}

/// After the device has downloaded chunk `index`, and before it overwrites the other slot.
static void after_download(pipeline *state, size_t index) {
    start_on_host(&state->ring, state->parts, index);
    finish_on_host(&state->ring, state->parts, index + 1);
    if (index + 1 == state->ring.chunks) {
        finish_on_host(&state->ring, state->parts, index);
    }
}

static yard_status run_step(void *context) {
    pipeline *state = context;
    lock_acquire(&state->guard);
    if (!state->abandoned) {
        (state->ring.host_side == FROM ? before_upload : after_download)(state, state->step++);
    }
    lock_release(&state->guard);
    pipeline_release(state);
    return YARD_OK;
}

static yard_status queue_step(yard_queue *queue, pipeline *state) {
    state->references++;
    yard_status status = queue_call(queue, run_step, state, CALL_COPY);
    if (status != YARD_OK) {
        state->references--;
    }
    return status;
}

static yard_status queue_pipeline(yard_queue *queue, pipeline *state) {
    bool upload = state->ring.host_side == FROM;
    for (size_t index = 0; index < state->ring.chunks; index++) {
        YARD_TRY(upload ? queue_step(queue, state) : YARD_OK);
        YARD_TRY(queue_on_device(&state->ring, queue, index));
        YARD_TRY(upload ? YARD_OK : queue_step(queue, state));
    }
    return YARD_OK;
}

/// The step that would have waited for the threads was never queued, and the caller's memory is its own
/// again.
static void abandon(pipeline *state) {
    lock_acquire(&state->guard);
    state->abandoned = true;
    finish_all_on_host(&state->ring, state->parts);
    lock_release(&state->guard);
}

yard_status stage_later(yard_queue *queue, const transfer *work, side host_side) {
    records *home = &queue->device->runtime->call_states;
    pipeline *state = records_take(home);
    if (state == nullptr) {
        return out_of_host_memory();
    }
    *state = (pipeline){.home = home, .references = 1};
    lock_init(&state->guard);
    yard_status status = ring_open(&state->ring, queue, work, host_side, QUEUED_SLOTS);
    if (status == YARD_OK) {
        status = queue_pipeline(queue, state);
        if (status != YARD_OK) {
            abandon(state);
        }
        yard_free(queue, state->ring.memory);
    }
    pipeline_release(state);
    return status;
}
