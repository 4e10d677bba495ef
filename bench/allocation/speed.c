// The time of a free and an allocate, on one thread and on several, and of a pointer lookup.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "allocation.h"
#include "support/random.h"

constexpr int LIVE = 10000;
/// Enough that refilling the caches after the other side's turn is a small part of a step.
constexpr int STEP_OPERATIONS = 100000;
constexpr int WARM_STEPS = 1;
constexpr int THREADS = 8;
constexpr int THREAD_LIVE = 2000;
constexpr int THREAD_STEPS = 10; ///< Enough that starting the threads is a small part of a sample.
constexpr int SOAK_PARTS = 10;
constexpr int SOAK_PART_STEPS = 10;

typedef struct mix {
    const char *name;
    size_t live;
    size_t (*size)(uint64_t random);
    bool has_bar;
} mix;

/// From 256 B to 1 MiB.
static size_t power_of_two(uint64_t random) {
    return (size_t)256 << (random % 13);
}

/// The same range, with each doubling as likely as the next.
static size_t any_size(uint64_t random) {
    size_t floor = (size_t)256 << (random % 12);
    return floor + (random >> 8 & (floor - 1));
}

static size_t one_size(uint64_t) {
    return 64 * BENCH_KIB;
}

static size_t small_size(uint64_t random) {
    return 256 + random % 4096;
}

/// An allocator with all its slots full.
typedef struct heap {
    alignas(128) const allocator *allocator;
    void *state;
    mix mix;
    uint64_t random;
} heap;

static void take(heap *full, size_t slot, uint64_t random) {
    if (!full->allocator->take(full->state, slot, full->mix.size(random))) {
        bench_fail("%s is out of memory", full->allocator->name);
    }
}

static size_t pick(const heap *full, uint64_t random) {
    return (size_t)((random >> 32) * full->mix.live >> 32);
}

static void churn(void *context, size_t) {
    heap *full = context;
    for (size_t i = 0; i < STEP_OPERATIONS; i++) {
        uint64_t random = random_next(&full->random);
        size_t slot = pick(full, random);
        full->allocator->give(full->state, slot);
        take(full, slot, (uint32_t)random);
    }
}

static heap heap_fill(const allocator *from, yard_device *device, mix sizes, size_t warm_steps) {
    heap full = {from, from->open(device, sizes.live), sizes, 1};
    if (full.state == nullptr) {
        bench_fail("%s cannot start", from->name);
    }
    for (size_t slot = 0; slot < sizes.live; slot++) {
        take(&full, slot, random_next(&full.random));
    }
    for (size_t step = 0; step < warm_steps; step++) {
        churn(&full, step);
    }
    return full;
}

static void heap_empty(heap *full) {
    for (size_t slot = 0; slot < full->mix.live; slot++) {
        full->allocator->give(full->state, slot);
    }
    full->allocator->close(full->state);
}

static void compare_churn(const bench_row *row, yard_device *device, const allocator *peer, mix sizes) {
    heap own = heap_fill(&ours, device, sizes, WARM_STEPS);
    if (peer == nullptr) {
        bench_compare(row, (bench_side){churn, &own}, (bench_side){});
    } else {
        heap theirs = heap_fill(peer, device, sizes, WARM_STEPS);
        bench_compare(row, (bench_side){churn, &own}, (bench_side){churn, &theirs});
        heap_empty(&theirs);
    }
    heap_empty(&own);
}

static void measure_churn(yard_device *device, const char *peer_name, double must) {
    static const mix mixes[] = {{"powers of two", LIVE, power_of_two, true},
                                {"any size", LIVE, any_size, true},
                                {"64 KiB again", 1, one_size, false}};
    for (size_t i = 0; i < BENCH_COUNT(mixes); i++) {
        bench_row row = {.must = mixes[i].has_bar ? must : 0, .operations = STEP_OPERATIONS, .samples = 5};
        if (bench_name(&row, "%s free + allocate, %s", yard_device_describe(device)->id, mixes[i].name)) {
            const allocator *peer = load_peer(peer_name);
            row.peer = peer == nullptr ? nullptr : peer->name;
            compare_churn(&row, device, peer, mixes[i]);
        }
    }
}

static void *churn_alone(void *context) {
    for (size_t step = 0; step < THREAD_STEPS; step++) {
        churn(context, step);
    }
    return nullptr;
}

static void churn_together(void *context, size_t) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], nullptr, churn_alone, (heap *)context + i) != 0) {
            bench_fail("cannot start a thread");
        }
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], nullptr);
    }
}

static void churn_in_turn(void *context, size_t) {
    for (size_t i = 0; i < THREADS; i++) {
        churn_alone((heap *)context + i);
    }
}

/// The pool is still growing for the first million operations or so, under its lock.
static heap thread_heap(yard_device *device, size_t (*size)(uint64_t random), size_t thread) {
    heap full = heap_fill(&ours, device, (mix){.live = THREAD_LIVE, .size = size}, 0);
    full.random += thread << 32; // Or all would run short of the same size at the same moment.
    churn_alone(&full);
    return full;
}

/// Threads that share nothing show how much of a shortfall is the machine's.
static void compare_unshared(const bench_row *row, yard_device *device, heap *sharing) {
    yard_runtime *runtimes[THREADS];
    heap apart[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        yard_device *twin = nullptr;
        bench_ok(yard_runtime_open(nullptr, &runtimes[i]));
        bench_ok(yard_device_find(runtimes[i], yard_device_describe(device)->id, &twin));
        apart[i] = thread_heap(twin, sharing->mix.size, i);
    }
    bench_compare(row, (bench_side){churn_together, sharing}, (bench_side){churn_together, apart});
    for (size_t i = 0; i < THREADS; i++) {
        heap_empty(&apart[i]);
        yard_runtime_close(runtimes[i]);
    }
}

static void measure_threads(yard_device *device, const char *name, size_t (*size)(uint64_t random)) {
    bench_row row = {.peer = "one thread",
                     .must = sysconf(_SC_NPROCESSORS_ONLN) >= THREADS ? 5 : 0,
                     .operations = (size_t)THREADS * THREAD_STEPS * STEP_OPERATIONS,
                     .samples = 5};
    if (!bench_name(&row, "%s %d threads, %s", yard_device_describe(device)->id, THREADS, name)) {
        return;
    }
    heap heaps[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        heaps[i] = thread_heap(device, size, i);
    }
    bench_compare(&row, (bench_side){churn_together, heaps}, (bench_side){churn_in_turn, heaps});
    row.peer = "a runtime each";
    row.must = 0;
    compare_unshared(&row, device, heaps);
    for (size_t i = 0; i < THREADS; i++) {
        heap_empty(&heaps[i]);
    }
}

typedef struct lookups {
    heap heap;
    const char **bases;
} lookups;

static void look_up(void *context, size_t) {
    lookups *side = context;
    for (size_t i = 0; i < STEP_OPERATIONS; i++) {
        uint64_t random = random_next(&side->heap.random);
        const char *base = side->bases[pick(&side->heap, random)];
        if (!side->heap.allocator->finds(side->heap.state, base + random % 256, base)) {
            bench_fail("%s does not find a pointer", side->heap.allocator->name);
        }
    }
}

static lookups lookups_prepare(const allocator *from, yard_device *device, size_t live) {
    lookups side = {heap_fill(from, device, (mix){.live = live, .size = small_size}, 0),
                    bench_allocate(live * sizeof *side.bases)};
    for (size_t slot = 0; slot < live; slot++) {
        side.bases[slot] = from->pointer(side.heap.state, slot);
    }
    return side;
}

static void lookups_end(lookups *side) {
    heap_empty(&side->heap);
    free(side->bases);
}

static void measure_lookup(yard_device *device, const char *peer_name, size_t live) {
    bench_row row = {.operations = STEP_OPERATIONS};
    if (!bench_name(&row, "%s lookup, %zu live", yard_device_describe(device)->id, live)) {
        return;
    }
    const allocator *peer = load_peer(peer_name);
    lookups own = lookups_prepare(&ours, device, live);
    if (peer == nullptr) {
        bench_compare(&row, (bench_side){look_up, &own}, (bench_side){});
    } else {
        lookups theirs = lookups_prepare(peer, device, live);
        row.peer = peer->name;
        bench_compare(&row, (bench_side){look_up, &own}, (bench_side){look_up, &theirs});
        lookups_end(&theirs);
    }
    lookups_end(&own);
}

static double resident_bytes() {
    char pages[32] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    if (file == nullptr || fscanf(file, "%*s %31s", pages) != 1) {
        bench_fail("cannot read /proc/self/statm");
    }
    fclose(file);
    return strtod(pages, nullptr) * getpagesize();
}

typedef struct soak_part {
    double seconds, held, resident;
} soak_part;

static soak_part soak(heap *full, yard_device *device) {
    double start = bench_seconds();
    for (size_t step = 0; step < SOAK_PART_STEPS; step++) {
        churn(full, step);
    }
    double seconds = (bench_seconds() - start) / SOAK_PART_STEPS / STEP_OPERATIONS;
    yard_pool *pool = nullptr;
    yard_pool_statistics statistics;
    bench_ok(yard_device_pool(device, YARD_MEMORY_DEVICE, &pool));
    bench_ok(yard_pool_measure(pool, &statistics));
    return (soak_part){seconds, (double)statistics.held, resident_bytes()};
}

/// Compares the last million operations with the second, by when the pool has its size.
static void measure_soak(yard_device *device) {
    const char *id = yard_device_describe(device)->id;
    bench_row row = {.peer = "second million", .must = 0.8};
    if (!bench_name(&row, "%s soak, tenth million: time", id)) {
        return;
    }
    heap full = heap_fill(&ours, device, (mix){.live = LIVE, .size = any_size}, 0);
    soak_part parts[SOAK_PARTS];
    for (size_t i = 0; i < SOAK_PARTS; i++) {
        parts[i] = soak(&full, device);
    }
    heap_empty(&full);
    soak_part early = parts[1], last = parts[SOAK_PARTS - 1];
    bench_report(&row, "s", last.seconds, early.seconds);
    row.must = BENCH_PAR;
    bench_name(&row, "%s soak, tenth million: held", id);
    bench_report(&row, "B", last.held, early.held);
    bench_name(&row, "%s soak, tenth million: host memory", id);
    bench_report(&row, "B", last.resident, early.resident);
}

void measure_speed(yard_device *device) {
    bool is_cpu = yard_device_describe(device)->type == YARD_DEVICE_CPU;
    measure_churn(device, is_cpu ? "umf" : "torch", is_cpu ? 2 : 6);
    measure_churn(device, is_cpu ? "offset" : "cuda", is_cpu ? 0 : 15);
    measure_threads(device, "powers of two", power_of_two);
    measure_threads(device, "any size", any_size);
    measure_lookup(device, is_cpu ? "umf" : "cuda", 100);
    measure_lookup(device, is_cpu ? "umf" : "cuda", 100000);
    measure_soak(device);
}
