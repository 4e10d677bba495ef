// Allocating, freeing and looking up.
#include <sys/param.h>

#include "rows.h"
#include "support/random.h"

constexpr size_t BLOCK_SIZE = 256;
constexpr size_t MOST_LIVE = 100000;
constexpr size_t LOOKUPS = 1000; ///< In one step.

/// Small device allocations that stay live during a row.
static char *live[MOST_LIVE];
static size_t live_count;

static void keep_live(size_t count) {
    for (size_t i = live_count; i < count; i++) {
        live[i] = allocate(OL_ALLOC_TYPE_DEVICE, BLOCK_SIZE);
    }
    for (size_t i = MIN(live_count, MOST_LIVE); i > count; i--) {
        offload_ok(olMemFree(live[i - 1]));
    }
    live_count = count;
}

typedef struct request {
    ol_alloc_type_t type;
    size_t size;
} request;

static void allocate_and_free(void *context, size_t) {
    const request *asked = context;
    offload_ok(olMemFree(allocate(asked->type, asked->size)));
}

static void measure_pair(request asked, size_t others) {
    static const char *const type_names[] = {[OL_ALLOC_TYPE_HOST] = "host",
                                             [OL_ALLOC_TYPE_DEVICE] = "device",
                                             [OL_ALLOC_TYPE_MANAGED] = "managed"};
    bench_row row = {.must = asked.size < 64 * BENCH_KIB ? 2 : 20};
    if (bench_name(&row, "offload: alloc + free %s %s, %zu live", type_names[asked.type],
                   yard_size_text_of(asked.size).text, others)) {
        keep_live(others);
        measure(&row, allocate_and_free, &asked);
    }
}

void measure_allocations() {
    static const size_t sizes[] = {256, 64 * BENCH_KIB, 4 * BENCH_MIB, 256 * BENCH_MIB};
    for (size_t others = 0; others <= 10000; others += 10000) {
        for (ol_alloc_type_t type = 0; type < OL_ALLOC_TYPE_LAST; type++) {
            for (size_t index = 0; index < BENCH_COUNT(sizes); index++) {
                measure_pair((request){type, sizes[index]}, others);
            }
        }
    }
    keep_live(0);
}

static void look_up_interiors(void *, size_t round) {
    uint64_t state = round;
    for (size_t lookup = 0; lookup < LOOKUPS; lookup++) {
        char *expected = live[(random_next(&state) >> 32) * live_count >> 32], *base = nullptr;
        offload_ok(olGetMemInfo(expected + BLOCK_SIZE / 2, OL_MEM_INFO_BASE, sizeof base, &base));
        if (base != expected) {
            bench_fail("olGetMemInfo gave the wrong base");
        }
    }
}

static void measure_filling_and_emptying() {
    bench_row row = {};
    if (bench_name(&row, "offload: alloc %zu blocks, then free them", MOST_LIVE)) {
        double began = bench_seconds();
        keep_live(MOST_LIVE);
        keep_live(0);
        record(&row, (bench_seconds() - began) / MOST_LIVE);
    }
}

void measure_lookups() {
    measure_filling_and_emptying();
    for (size_t count = 100; count <= MOST_LIVE; count *= 1000) {
        bench_row row = {.operations = LOOKUPS, .must = count == MOST_LIVE ? 5 : 0};
        if (bench_name(&row, "offload: olGetMemInfo of an interior, %zu live", count)) {
            keep_live(count);
            measure(&row, look_up_interiors, nullptr);
        }
    }
    keep_live(0);
}
