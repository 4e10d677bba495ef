// Random programs on several threads and queues. Each allocation is filled with a number of its own, and
// queued reads must find that number however late they run.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "memory/pools.h"

constexpr int STREAMS = 3;
constexpr int SLOTS = 24;
constexpr int MAX_THREADS = 4;
constexpr int STEPS = 700;
constexpr int SAMPLES = 4;
constexpr size_t MAX_READS = (size_t)(STEPS + SLOTS) * SAMPLES;
constexpr size_t RESIZABLE_SIZE = 12 * MIB;

/// Memory is allocated and freed on `queue`, and used on `worker`. They differ if work goes behind its back.
typedef struct stream {
    yard_queue *queue, *worker;
} stream;

typedef struct object {
    yard_span span;
    uint64_t number;
    size_t stream; ///< The one that is ordered after its fill.
    bool is_resizable;
} object;

typedef struct world {
    yard_pool *pools[2]; ///< Of device and of host memory.
    yard_device *twin;   ///< If set, the same device in another runtime, which does all the work.
    pthread_mutex_t guard;
    object parcel; ///< On its way from one thread to another.
    yard_event *parcel_is_ready;
} world;

typedef struct program {
    world *world;
    pthread_t thread;
    uint64_t random;
    stream streams[STREAMS];
    object objects[SLOTS];
    yard_span results;
    uint64_t expected[MAX_READS];
    size_t read_count;
    char failure[300];
} program;

static size_t pick(program *self, size_t bound) {
    return (size_t)random_below(&self->random, bound);
}

static yard_status stream_open(const world *shared, stream *out) {
    YARD_TRY(yard_queue_create(shared->twin != nullptr ? shared->twin : subject.device, &out->worker));
    out->queue = out->worker;
    void *native = nullptr;
    if (shared->twin != nullptr) {
        YARD_TRY(yard_queue_native(out->worker, &native));
        YARD_TRY(yard_queue_adopt(subject.device, native, 0, &out->queue));
    }
    return YARD_OK;
}

static yard_status stream_close(const stream *closing) {
    YARD_TRY(yard_queue_destroy(closing->queue));
    return closing->worker == closing->queue ? YARD_OK : yard_queue_destroy(closing->worker);
}

static yard_span part_of(const program *self, const object *item, size_t offset, size_t size) {
    yard_span part = yard_span_slice(item->span, offset, size);
    return self->world->twin != nullptr ? yard_span_at(part.pointer, size) : part;
}

static yard_status fill_from(program *self, const object *item, size_t offset) {
    yard_span rest = part_of(self, item, offset, item->span.size - offset);
    return yard_fill(self->streams[item->stream].worker, rest, &item->number, sizeof item->number, nullptr);
}

static size_t pick_size(program *self) {
    size_t draw = pick(self, 100);
    size_t largest = draw < 55 ? 2 * KIB : 200 * KIB;
    return 8 + pick(self, (draw < 92 ? largest : 5 * MIB) / 8) * 8;
}

static yard_status allocate(program *self, object *item) {
    bool is_host = self->world->twin == nullptr && pick(self, 4) == 0;
    object made = {.number = random_next(&self->random), .stream = pick(self, STREAMS)};
    made.is_resizable = !is_host && has(YARD_HAS_VIRTUAL_MEMORY) && pick(self, 16) == 0;
    yard_alloc_options options = {.alignment = pick(self, 8) == 0 ? (size_t)1 << pick(self, 20) : 0,
                                  .max_size = made.is_resizable ? RESIZABLE_SIZE : 0};
    yard_queue *queue = pick(self, 8) == 0 ? nullptr : self->streams[made.stream].queue;
    yard_status status =
        yard_pool_alloc(self->world->pools[is_host], queue, pick_size(self), &options, &made.span);
    if (status != YARD_OK) {
        return status == YARD_OUT_OF_MEMORY ? YARD_OK : status;
    }
    *item = made;
    if (is_host) {
        for (size_t i = 0; i < made.span.size / sizeof made.number; i++) {
            ((uint64_t *)made.span.pointer)[i] = made.number;
        }
        return YARD_OK;
    }
    if (queue == nullptr && self->world->twin != nullptr) {
        YARD_TRY(yard_span_use(made.span, self->streams[made.stream].queue));
    }
    return fill_from(self, item, 0);
}

/// Reads the first word, the last, and some between.
static yard_status read_samples(program *self, const object *item) {
    size_t words = item->span.size / 8;
    for (size_t i = 0; i < SAMPLES; i++) {
        size_t word = i < 2 ? i * (words - 1) : pick(self, words);
        yard_span result = yard_span_slice(self->results, self->read_count * 8, 8);
        YARD_TRY(
            yard_copy(self->streams[item->stream].worker, result, part_of(self, item, word * 8, 8), nullptr));
        self->expected[self->read_count++] = item->number;
    }
    return YARD_OK;
}

static yard_status release(program *self, object *item) {
    YARD_TRY(read_samples(self, item));
    size_t how = pick(self, 8);
    yard_queue *queue = self->streams[how < 5 ? item->stream : pick(self, STREAMS)].queue;
    YARD_TRY(how == 0 ? yard_free_in_order(item->span) : yard_free(how == 1 ? nullptr : queue, item->span));
    *item = (object){};
    return YARD_OK;
}

static yard_status receive(program *self, object *item, yard_event *is_ready) {
    item->stream = pick(self, STREAMS);
    yard_queue *queue = self->streams[item->stream].queue;
    yard_status status = yard_queue_await(queue, is_ready);
    yard_event_destroy(is_ready);
    return status == YARD_OK && self->world->twin != nullptr ? yard_span_use(item->span, queue) : status;
}

static yard_status move_to_another_queue(program *self, object *item) {
    yard_event *is_ready = nullptr;
    YARD_TRY(yard_event_record(self->streams[item->stream].queue, 0, &is_ready));
    return receive(self, item, is_ready);
}

static yard_status swap_with_another_thread(program *self, object *item) {
    world *shared = self->world;
    yard_event *is_ready = nullptr;
    YARD_TRY(yard_event_record(self->streams[item->stream].queue, 0, &is_ready));
    pthread_mutex_lock(&shared->guard);
    object arrived = shared->parcel;
    yard_event *has_arrived = shared->parcel_is_ready;
    shared->parcel = *item;
    shared->parcel_is_ready = is_ready;
    pthread_mutex_unlock(&shared->guard);
    *item = arrived;
    return has_arrived == nullptr ? YARD_OK : receive(self, item, has_arrived);
}

static yard_status resize(program *self, object *item) {
    YARD_TRY(read_samples(self, item));
    size_t old_size = item->span.size;
    size_t size = pick(self, 2) == 0 ? pick_size(self) : 8 + pick(self, RESIZABLE_SIZE / 8) * 8;
    yard_status status = yard_span_resize(self->streams[item->stream].queue, &item->span, size);
    if (status != YARD_OK) {
        return status == YARD_OUT_OF_MEMORY ? YARD_OK : status;
    }
    return size > old_size ? fill_from(self, item, old_size) : YARD_OK;
}

static yard_status stall(void *microseconds) {
    usleep((useconds_t)(uintptr_t)microseconds);
    return YARD_OK;
}

static yard_status disturb(program *self) {
    stream *chosen = &self->streams[pick(self, STREAMS)];
    switch (pick(self, 12)) {
    case 0:
        return yard_pool_trim(self->world->pools[pick(self, 2)], pick(self, 2) * 16 * MIB);
    case 1:
        return yard_queue_wait(chosen->queue);
    case 2:
        YARD_TRY(stream_close(chosen));
        YARD_TRY(stream_open(self->world, chosen));
        for (size_t i = 0; i < SLOTS && self->world->twin != nullptr; i++) {
            const object *item = &self->objects[i];
            YARD_TRY(item->span.region == nullptr
                         ? YARD_OK
                         : yard_span_use(item->span, self->streams[item->stream].queue));
        }
        return YARD_OK;
    default:
        return yard_queue_call(chosen->worker, stall, (void *)pick(self, 1500));
    }
}

static yard_status step(program *self) {
    object *item = &self->objects[pick(self, SLOTS)];
    size_t draw = pick(self, 100);
    if (draw < 10) {
        return disturb(self);
    }
    if (item->span.region == nullptr) {
        return allocate(self, item);
    }
    if (item->is_resizable && draw < 60) {
        return resize(self, item);
    }
    if (draw < 35) {
        YARD_TRY(read_samples(self, item));
        return draw < 25 ? move_to_another_queue(self, item) : swap_with_another_thread(self, item);
    }
    return release(self, item);
}

static yard_status run_steps(program *self) {
    for (size_t i = 0; i < STREAMS; i++) {
        YARD_TRY(stream_open(self->world, &self->streams[i]));
    }
    for (size_t i = 0; i < STEPS; i++) {
        YARD_TRY(step(self));
    }
    for (size_t i = 0; i < SLOTS; i++) {
        YARD_TRY(self->objects[i].span.region == nullptr ? YARD_OK : release(self, &self->objects[i]));
    }
    for (size_t i = 0; i < STREAMS; i++) {
        YARD_TRY(stream_close(&self->streams[i]));
    }
    return YARD_OK;
}

static void *run_program(void *context) {
    program *self = context;
    if (run_steps(self) != YARD_OK) {
        (void)snprintf(self->failure, sizeof self->failure, "%s", yard_error_message());
    }
    return nullptr;
}

static void run_threads(world *shared, uint64_t seed, size_t thread_count) {
    program *programs = scratch(thread_count * sizeof *programs);
    for (size_t i = 0; i < thread_count; i++) {
        programs[i].world = shared;
        programs[i].random = seed * MAX_THREADS + i;
        programs[i].results = place_on(shared->twin != nullptr ? shared->twin : subject.device,
                                       YARD_MEMORY_HOST, MAX_READS * 8);
    }
    for (size_t i = 0; i < thread_count; i++) {
        assert_int_equal(pthread_create(&programs[i].thread, nullptr, run_program, &programs[i]), 0);
    }
    for (size_t i = 0; i < thread_count; i++) {
        pthread_join(programs[i].thread, nullptr);
    }
    for (size_t i = 0; i < thread_count; i++) {
        assert_string_equal(programs[i].failure, "");
        assert_true(programs[i].read_count > STEPS / 2);
        if (memcmp(programs[i].results.pointer, programs[i].expected, programs[i].read_count * 8) != 0) {
            fail_msg("with seed %llu, an allocation was overwritten", (unsigned long long)seed);
        }
    }
}

static void run_worlds(size_t thread_count, size_t limit, yard_device *twin) {
    require(!is_sweeping()); // Its calls are not in ok().
    mock_set_delay(60);
    for (uint64_t seed = 0; seed < suite_seed_count(); seed++) {
        suite_watch(subject.info->id, "a random program");
        world shared = {.twin = twin, .guard = PTHREAD_MUTEX_INITIALIZER};
        shared.pools[0] = limited_pool(limit);
        shared.pools[1] = new_pool((yard_pool_options){.kind = YARD_MEMORY_HOST, .limit = limit});
        run_threads(&shared, seed * 16 + thread_count + (limit != 0) * 8, thread_count);
        if (shared.parcel.span.region != nullptr) {
            ok(yard_free(nullptr, shared.parcel.span));
        }
        yard_event_destroy(shared.parcel_is_ready);
        for (size_t i = 0; i < COUNT_OF(shared.pools); i++) {
            yard_pool_statistics statistics = measure(shared.pools[i]);
            assert_int_equal(statistics.live, 0);
            assert_int_equal(statistics.allocations, statistics.frees);
            assert_true(limit == 0 || statistics.peak_held <= limit);
            ok(yard_pool_trim(shared.pools[i], 0));
            assert_int_equal(measure(shared.pools[i]).held, 0);
            ok(yard_pool_destroy(shared.pools[i]));
        }
    }
}

CASE(random_program_on_one_thread_matches_the_model) {
    run_worlds(1, 0, nullptr);
}

CASE(random_program_near_the_limit_matches_the_model) {
    run_worlds(1, 12 * MIB, nullptr);
}

CASE(random_programs_on_several_threads_match_the_model) {
    run_worlds(3, 0, nullptr);
}

CASE(random_programs_on_several_threads_near_the_limit_match_the_model) {
    run_worlds(3, 24 * MIB, nullptr);
}

CASE(random_programs_on_more_queues_than_a_word_has_bits_match_the_model) {
    for (size_t i = 0; i < 59; i++) {
        new_queue(subject.device);
    }
    run_worlds(3, 0, nullptr);
    run_worlds(3, 24 * MIB, nullptr);
}

CASE(random_programs_on_a_driver_that_runs_dry_match_the_model) {
    require(subject.is_mock);
    mock_set_capacity(24 * MIB);
    run_worlds(3, 0, nullptr);
}

CASE(random_programs_that_work_behind_the_pools_back_match_the_model) {
    require(is_backend("cuda") || is_backend("discrete"));
    yard_device *twin = twin_device();
    run_worlds(2, 0, twin);
    run_worlds(2, 16 * MIB, twin);
}
