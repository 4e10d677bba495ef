// One copy or fill on an idle queue, with its wait.
#include "rig.h"

typedef struct transfer {
    const rig *bench;
    size_t size;
    bool pinned, up, pauses;
} transfer;

static yard_span host_window(const transfer *copy, size_t round) {
    return rig_host(copy->bench, copy->pinned, bench_rotate(round, copy->size, HOST_BYTES), copy->size);
}

static void copy_ours(void *context, size_t round) {
    const transfer *copy = context;
    yard_span host = host_window(copy, round), device = yard_span_slice(copy->bench->ours, 0, copy->size);
    bench_ok(yard_copy(copy->bench->queue, copy->up ? device : host, copy->up ? host : device, nullptr));
    bench_ok(yard_queue_wait(copy->bench->queue));
}

static void copy_theirs(void *context, size_t round) {
    const transfer *copy = context;
    const rig *bench = copy->bench;
    void *host = host_window(copy, round).pointer;
    driver_ok(copy->up ? cuMemcpyHtoDAsync(bench->theirs, host, copy->size, bench->stream)
                       : cuMemcpyDtoHAsync(host, bench->theirs, copy->size, bench->stream));
    driver_ok(cuStreamSynchronize(bench->stream));
}

static void verify_copy(const bench_row *row, transfer *copy) {
    const rig *bench = copy->bench;
    void *host = host_window(copy, 0).pointer;
    if (copy->up) {
        bench_scribble(host, copy->size, copy->size + copy->pinned);
        copy_ours(copy, 0);
        bench_verify(row, rig_read_device(bench, copy->size), host, copy->size);
    } else {
        rig_write_device(bench, bench->expected, copy->size);
        bench_scribble(host, copy->size, 0);
        copy_ours(copy, 0);
        bench_verify(row, host, bench->expected, copy->size);
    }
}

static double bar(const transfer *copy) {
    if (!copy->pinned && copy->size == 256 * BENCH_MIB) {
        return copy->up ? 4 : 2.2;
    }
    if (!copy->pinned && copy->size == 16 * BENCH_MIB) {
        return copy->up ? 2.5 : 1.5;
    }
    return BENCH_PAR;
}

static void measure_copy(transfer copy) {
    const char *direction = copy.up ? "upload" : "download";
    yard_size_text size = yard_size_text_of(copy.size);
    bench_row row = {.peer = "the driver", .must = bar(&copy), .bytes = copy.size, .pauses = copy.pauses};
    if (!bench_name(&row, "cuda:0 %s %s, %s%s", copy.pinned ? "pinned" : "pageable", direction, size.text,
                    copy.pauses ? ", after a pause" : "")) {
        return;
    }
    bench_compare(&row, (bench_side){copy_ours, &copy}, (bench_side){copy_theirs, &copy});
    verify_copy(&row, &copy);
    if (row.must > 1) {
        transfer limit = copy;
        limit.pinned = true;
        row.peer = "pinned: the limit";
        row.must = 0;
        bench_compare(&row, (bench_side){copy_ours, &copy}, (bench_side){copy_theirs, &limit});
    }
}

static void within_ours(void *context, size_t) {
    const transfer *copy = context;
    yard_span whole = copy->bench->ours;
    bench_ok(
        yard_copy(copy->bench->queue, whole, yard_span_slice(whole, LARGEST_COPY / 2, copy->size), nullptr));
    bench_ok(yard_queue_wait(copy->bench->queue));
}

static void within_theirs(void *context, size_t) {
    const transfer *copy = context;
    const rig *bench = copy->bench;
    driver_ok(cuMemcpyDtoDAsync(bench->theirs, bench->theirs + LARGEST_COPY / 2, copy->size, bench->stream));
    driver_ok(cuStreamSynchronize(bench->stream));
}

static void measure_within(transfer copy) {
    const rig *bench = copy.bench;
    bench_row row = {.peer = "the driver", .must = BENCH_PAR, .bytes = copy.size};
    if (bench_name(&row, "cuda:0 copy within the device, %s", yard_size_text_of(copy.size).text)) {
        rig_write_device(bench, bench->expected, LARGEST_COPY);
        bench_compare(&row, (bench_side){within_ours, &copy}, (bench_side){within_theirs, &copy});
        bench_verify(&row, rig_read_device(bench, copy.size), bench->expected + LARGEST_COPY / 2, copy.size);
    }
}

typedef struct filling {
    const rig *bench;
    size_t size, pattern_size;
} filling;

static void fill_ours(void *context, size_t) {
    const filling *fill = context;
    const rig *bench = fill->bench;
    bench_ok(yard_fill(bench->queue, yard_span_slice(bench->ours, 0, fill->size), bench->expected,
                       fill->pattern_size, nullptr));
    bench_ok(yard_queue_wait(bench->queue));
}

static void fill_theirs(void *context, size_t round) {
    const filling *fill = context;
    driver_ok(cuMemsetD32Async(fill->bench->theirs, (unsigned)round, fill->size / 4, fill->bench->stream));
    driver_ok(cuStreamSynchronize(fill->bench->stream));
}

static void upload_theirs(void *context, size_t) {
    const filling *fill = context;
    const rig *bench = fill->bench;
    driver_ok(cuMemcpyHtoDAsync(bench->theirs, bench->pinned.pointer, fill->size, bench->stream));
    driver_ok(cuStreamSynchronize(bench->stream));
}

/// The driver has no pattern of over four bytes. Its way to a few such bytes is to upload them ready-made,
/// and for many its own fill is the limit.
static void measure_fill(const rig *bench, size_t size, size_t pattern_size) {
    filling fill = {bench, size / pattern_size * pattern_size, pattern_size};
    bool uploads = pattern_size > 4 && size < BENCH_MIB;
    bench_row row = {
        .peer = uploads ? "a pinned upload" : "cuMemsetD32Async", .must = BENCH_PAR, .bytes = fill.size};
    if (!bench_name(&row, "cuda:0 fill %s, pattern of %zu", yard_size_text_of(size).text, pattern_size)) {
        return;
    }
    bench_compare(&row, (bench_side){fill_ours, &fill},
                  (bench_side){uploads ? upload_theirs : fill_theirs, &fill});
    const char *filled = rig_read_device(bench, fill.size);
    bench_verify(&row, filled, bench->expected, pattern_size);
    bench_verify(&row, filled + pattern_size, filled, fill.size - pattern_size);
}

void measure_copies(rig *bench) {
    for (int kind = 0; kind < 4; kind++) {
        for (size_t size = 64; size <= LARGEST_COPY; size *= 4) {
            measure_copy((transfer){bench, size, .pinned = kind >= 2, .up = kind % 2 == 0});
        }
    }
    const size_t odd_sizes[] = {700001, 1100001, 3000001, 16 * BENCH_MIB};
    for (size_t i = 0; i < 2 * BENCH_COUNT(odd_sizes); i++) {
        measure_copy((transfer){bench, odd_sizes[i / 2], .up = i % 2 == 0, .pauses = true});
    }
    measure_within((transfer){.bench = bench, .size = 64});
    measure_within((transfer){.bench = bench, .size = 64 * BENCH_MIB});
    const size_t pattern_sizes[] = {4, 16, 17, 1001};
    for (size_t i = 0; i < BENCH_COUNT(pattern_sizes); i++) {
        measure_fill(bench, 4 * BENCH_KIB, pattern_sizes[i]);
        measure_fill(bench, 64 * BENCH_MIB, pattern_sizes[i]);
    }
}
