// Random sequences of transfers among buffers of every sort, against the same sequence done with memcpy.
#include "support/suite.h"

constexpr size_t MAX_BUFFERS = 16;
constexpr size_t PIECES = 6;
/// A GPU blocks the caller once a held queue has a few hundred entries.
constexpr size_t LONGEST_HOLD = 12;

typedef struct buffer {
    yard_span span;
    void *host_pointer; ///< Null unless a host function may write there.
    unsigned char *model;
} buffer;

typedef struct shuffle {
    uint64_t random;
    size_t size, count;
    buffer buffers[MAX_BUFFERS];
    yard_queue *queues[3], *queue; ///< Each step comes after the one before, whichever queue it is on.
    gate *closed;
    size_t steps_held;
} shuffle;

static size_t pick(shuffle *self, size_t bound) {
    return (size_t)random_below(&self->random, bound);
}

static void add_buffer(shuffle *self, yard_span span, bool is_on_host) {
    unsigned char *model = pattern(span.size, self->count);
    put_bytes(span, model);
    self->buffers[self->count++] = (buffer){span, is_on_host ? span.pointer : nullptr, model};
}

static void add_buffers_of(shuffle *self, yard_device *device) {
    EACH_KIND(kind, device) {
        add_buffer(self, place_on(device, kind, self->size), kind != YARD_MEMORY_DEVICE);
    }
}

/// Sometimes by its raw pointer, which must make no difference.
static yard_span part_of(shuffle *self, const buffer *whole, size_t offset, size_t size) {
    yard_span part = yard_span_slice(whole->span, offset, size);
    return part.pointer != nullptr && pick(self, 4) == 0 ? yard_span_at(part.pointer, size) : part;
}

/// A copy that stays within one stretch of two different buffers.
static yard_copy_piece random_piece(shuffle *self, size_t start, size_t room) {
    size_t index = pick(self, self->count);
    const buffer *to = &self->buffers[index];
    const buffer *from = &self->buffers[(index + 1 + pick(self, self->count - 1)) % self->count];
    size_t size = pick(self, 2) == 0 ? room : 1 + pick(self, room < 300 ? room : 300);
    size_t to_offset = start + pick(self, room - size + 1);
    size_t from_offset = start + pick(self, room - size + 1);
    memcpy(to->model + to_offset, from->model + from_offset, size);
    return (yard_copy_piece){part_of(self, to, to_offset, size), part_of(self, from, from_offset, size)};
}

static void copy_batch(shuffle *self) {
    yard_copy_piece pieces[PIECES];
    for (size_t i = 0; i < PIECES; i++) {
        pieces[i] = random_piece(self, i * (self->size / PIECES), self->size / PIECES);
    }
    ok(yard_copy_batch(self->queue, pieces, PIECES, nullptr));
}

static void swap_halves(shuffle *self, const buffer *to) {
    const buffer *from = &self->buffers[(size_t)(to - self->buffers + 1) % self->count];
    size_t half = self->size / 2;
    yard_copy_shape shape = {.element_size = half,
                             .rank = 1,
                             .extents = {2},
                             .from_offset = half,
                             .to_strides = {(ptrdiff_t)half},
                             .from_strides = {-(ptrdiff_t)half}};
    memcpy(to->model, from->model + half, half);
    memcpy(to->model + half, from->model, half);
    ok(yard_copy_strided(self->queue, to->span, from->span, &shape, nullptr));
}

static void overwrite_start(shuffle *self, const buffer *target) {
    size_t size = 1 + pick(self, self->size / 2);
    unsigned char byte = (unsigned char)pick(self, 256);
    memset(target->model, byte, size);
    if (target->host_pointer != nullptr && pick(self, 2) == 0) {
        queue_memset(self->queue, target->host_pointer, byte, size);
    } else {
        queue_fill(self->queue, part_of(self, target, 0, size), byte);
    }
}

static void change_queue(shuffle *self) {
    yard_event *event = new_event(self->queue, 0);
    self->queue = self->queues[pick(self, COUNT_OF(self->queues))];
    ok(yard_queue_await(self->queue, event));
    yard_event_destroy(event);
}

static void hold_or_let_go(shuffle *self) {
    if (self->closed == nullptr) {
        self->closed = pick(self, 16) == 0 ? gate_close(self->queue) : nullptr;
        self->steps_held = 0;
    } else if (++self->steps_held == LONGEST_HOLD || pick(self, 8) == 0) {
        gate_open(self->closed);
        self->closed = nullptr;
    }
}

static void step(shuffle *self) {
    size_t draw = pick(self, 10);
    if (draw < 4) {
        yard_copy_piece piece = random_piece(self, 0, self->size);
        ok(yard_copy(self->queue, piece.to, piece.from, nullptr));
    } else if (draw < 6) {
        copy_batch(self);
    } else if (draw == 6) {
        swap_halves(self, &self->buffers[pick(self, self->count)]);
    } else if (draw == 7) {
        overwrite_start(self, &self->buffers[pick(self, self->count)]);
    } else if (draw == 8) {
        change_queue(self);
    } else if (self->closed == nullptr && pick(self, 2) == 0) {
        finish(self->queue);
        const buffer *checked = &self->buffers[pick(self, self->count)];
        expect_bytes(checked->span, checked->model);
    }
    hold_or_let_go(self);
}

static void run_shuffle(uint64_t seed, size_t size, size_t steps, yard_device *peer) {
    shuffle self = {.random = seed, .size = size, .queue = subject.queue};
    self.queues[0] = subject.queue;
    self.queues[1] = new_queue(subject.device);
    self.queues[2] = new_queue(peer);
    add_buffers_of(&self, subject.device);
    add_buffers_of(&self, peer);
    for (size_t i = 0; i < steps; i++) {
        step(&self);
    }
    if (self.closed != nullptr) {
        gate_open(self.closed);
    }
    finish(self.queue);
    for (size_t i = 0; i < self.count; i++) {
        expect_bytes(self.buffers[i].span, self.buffers[i].model);
        if (self.buffers[i].span.region != nullptr) {
            ok(yard_free(nullptr, self.buffers[i].span));
        }
    }
    ok(yard_queue_destroy(self.queues[1]));
    ok(yard_queue_destroy(self.queues[2]));
}

static void run_shuffles(yard_device *peer) {
    mock_set_delay(40);
    for (uint64_t seed = 0; seed < suite_seed_count(); seed++) {
        suite_watch(subject.info->id, "a random sequence of transfers");
        run_shuffle(2 * seed, 3000, 250, peer);
        run_shuffle(2 * seed + 1, 600 * KIB, 60, peer);
    }
}

CASE(random_transfers_on_one_device_match_the_model) {
    run_shuffles(subject.device);
}

CASE(random_transfers_across_devices_match_the_model) {
    with_each_peer(run_shuffles);
}
