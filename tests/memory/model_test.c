// Random programs on several threads and queues. Each allocation is filled with a number of its own, and
// queued reads must find that number however late they run.
#include <pthread.h>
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
} program;

static size_t pick(program *self, size_t bound) {
    return (size_t)random_below(&self->random, bound);
}

/// Running out of memory is part of these programs.
static yard_status unless_full(yard_status status, bool *is_full) {
    *is_full = status == YARD_OUT_OF_MEMORY;
    return *is_full ? YARD_OK : status;
}

static void stream_open(const world *shared, stream *out) {
    ok(yard_queue_create(shared->twin != nullptr ? shared->twin : subject.device, &out->worker));
    out->queue = out->worker;
    void *native = nullptr;
    if (shared->twin != nullptr) {
        ok(yard_queue_native(out->worker, &native));
        ok(yard_queue_adopt(subject.device, native, 0, &out->queue));
    }
}

static void stream_close(const stream *closing) {
    ok(yard_queue_destroy(closing->queue));
    if (closing->worker != closing->queue) {
        ok(yard_queue_destroy(closing->worker));
    }
}

static yard_span part_of(const program *self, const object *item, size_t offset, size_t size) {
    yard_span part = yard_span_slice(item->span, offset, size);
    return self->world->twin != nullptr ? yard_span_at(part.pointer, size) : part;
}

static void fill_from(program *self, const object *item, size_t offset) {
    yard_span rest = part_of(self, item, offset, item->span.size - offset);
    ok(yard_fill(self->streams[item->stream].worker, rest, &item->number, sizeof item->number, nullptr));
}

static size_t pick_size(program *self) {
    size_t draw = pick(self, 100);
    size_t largest = draw < 55 ? 2 * KIB : 200 * KIB;
    return 8 + pick(self, (draw < 92 ? largest : 5 * MIB) / 8) * 8;
}

static void allocate(program *self, object *item) {
    bool is_host = self->world->twin == nullptr && pick(self, 4) == 0;
    object made = {.number = random_next(&self->random), .stream = pick(self, STREAMS)};
    made.is_resizable = !is_host && has(YARD_HAS_VIRTUAL_MEMORY) && pick(self, 16) == 0;
    yard_alloc_options options = {.alignment = pick(self, 8) == 0 ? (size_t)1 << pick(self, 20) : 0,
                                  .max_size = made.is_resizable ? RESIZABLE_SIZE : 0};
    yard_queue *queue = pick(self, 8) == 0 ? nullptr : self->streams[made.stream].queue;
    size_t size = pick_size(self);
    bool is_full = false;
    ok(unless_full(yard_pool_alloc(self->world->pools[is_host], queue, size, &options, &made.span),
                   &is_full));
    if (is_full) {
        return;
    }
    *item = made;
    if (is_host) {
        for (size_t i = 0; i < made.span.size / sizeof made.number; i++) {
            ((uint64_t *)made.span.pointer)[i] = made.number;
        }
        return;
    }
    if (queue == nullptr && self->world->twin != nullptr) {
        ok(yard_span_use(made.span, self->streams[made.stream].queue));
    }
    fill_from(self, item, 0);
}

/// Reads the first word, the last, and some between.
static void read_samples(program *self, const object *item) {
    size_t words = item->span.size / 8;
    for (size_t i = 0; i < SAMPLES; i++) {
        size_t word = i < 2 ? i * (words - 1) : pick(self, words);
        yard_span result = yard_span_slice(self->results, self->read_count * 8, 8);
        ok(yard_copy(self->streams[item->stream].worker, result, part_of(self, item, word * 8, 8), nullptr));
        self->expected[self->read_count++] = item->number;
    }
}

static void release(program *self, object *item) {
    read_samples(self, item);
    size_t how = pick(self, 8);
    yard_queue *queue = self->streams[how < 5 ? item->stream : pick(self, STREAMS)].queue;
    ok(how == 0 ? yard_free_in_order(item->span) : yard_free(how == 1 ? nullptr : queue, item->span));
    *item = (object){};
}

static void receive(program *self, object *item, yard_event *is_ready) {
    item->stream = pick(self, STREAMS);
    yard_queue *queue = self->streams[item->stream].queue;
    ok(yard_queue_await(queue, is_ready));
    yard_event_destroy(is_ready);
    if (self->world->twin != nullptr) {
        ok(yard_span_use(item->span, queue));
    }
}

static void move_to_another_queue(program *self, object *item) {
    receive(self, item, new_event(self->streams[item->stream].queue, 0));
}

static void swap_with_another_thread(program *self, object *item) {
    world *shared = self->world;
    yard_event *is_ready = new_event(self->streams[item->stream].queue, 0);
    pthread_mutex_lock(&shared->guard);
    object arrived = shared->parcel;
    yard_event *has_arrived = shared->parcel_is_ready;
    shared->parcel = *item;
    shared->parcel_is_ready = is_ready;
    pthread_mutex_unlock(&shared->guard);
    *item = arrived;
    if (has_arrived != nullptr) {
        receive(self, item, has_arrived);
    }
}

static void resize(program *self, object *item) {
    read_samples(self, item);
    size_t old_size = item->span.size;
    size_t size = pick(self, 2) == 0 ? pick_size(self) : 8 + pick(self, RESIZABLE_SIZE / 8) * 8;
    bool is_full = false;
    ok(unless_full(yard_span_resize(self->streams[item->stream].queue, &item->span, size), &is_full));
    if (!is_full && size > old_size) {
        fill_from(self, item, old_size);
    }
}

static yard_status stall(void *microseconds) {
    usleep((useconds_t)(uintptr_t)microseconds);
    return YARD_OK;
}

static void replace_stream(program *self, stream *chosen) {
    stream_close(chosen);
    stream_open(self->world, chosen);
    for (size_t i = 0; i < SLOTS && self->world->twin != nullptr; i++) {
        const object *item = &self->objects[i];
        if (item->span.region != nullptr) {
            ok(yard_span_use(item->span, self->streams[item->stream].queue));
        }
    }
}

static void disturb(program *self) {
    stream *chosen = &self->streams[pick(self, STREAMS)];
    size_t draw = pick(self, 12);
    if (draw == 0) {
        yard_pool *pool = self->world->pools[pick(self, 2)];
        size_t keep = pick(self, 2) * 16 * MIB;
        ok(yard_pool_trim(pool, keep));
    } else if (draw == 1) {
        finish(chosen->queue);
    } else if (draw == 2) {
        replace_stream(self, chosen);
    } else {
        void *microseconds = (void *)pick(self, 1500);
        ok(yard_queue_call(chosen->worker, stall, microseconds));
    }
}

static void step(program *self) {
    object *item = &self->objects[pick(self, SLOTS)];
    size_t draw = pick(self, 100);
    if (draw < 10) {
        disturb(self);
    } else if (item->span.region == nullptr) {
        allocate(self, item);
    } else if (item->is_resizable && draw < 60) {
        resize(self, item);
    } else if (draw < 35) {
        read_samples(self, item);
        (draw < 25 ? move_to_another_queue : swap_with_another_thread)(self, item);
    } else {
        release(self, item);
    }
}

static void *run_program(void *context) {
    program *self = context;
    for (size_t i = 0; i < STREAMS; i++) {
        stream_open(self->world, &self->streams[i]);
    }
    for (size_t i = 0; i < STEPS; i++) {
        step(self);
    }
    for (size_t i = 0; i < SLOTS; i++) {
        if (self->objects[i].span.region != nullptr) {
            release(self, &self->objects[i]);
        }
    }
    for (size_t i = 0; i < STREAMS; i++) {
        stream_close(&self->streams[i]);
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
        assert_true(programs[i].read_count > STEPS / 2);
        if (memcmp(programs[i].results.pointer, programs[i].expected, programs[i].read_count * 8) != 0) {
            fail_msg("with seed %llu, an allocation was overwritten", (unsigned long long)seed);
        }
    }
}

static void run_worlds(size_t thread_count, size_t limit, yard_device *twin) {
    require(thread_count == 1 || !is_sweeping() || suite_seed_count() > 1); // Each would take seconds.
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
