// Many small copies: as a batch, one by one, and as the rows of an array.
#include <stdlib.h>
#include <string.h>

#include "rig.h"

constexpr size_t ARRAY_BYTES = 32 * BENCH_MIB;

constexpr int PIECES = 10000;
constexpr int PIECE_SPACING = 8192;

typedef struct batch {
    const rig *bench;
    size_t piece_size;
    bool pinned, up;
    yard_copy_piece pieces[PIECES];
    CUdeviceptr to[PIECES], from[PIECES];
    size_t sizes[PIECES];
} batch;

/// The orders on the two sides differ, so that no stride describes the batch.
static void lay_out(batch *all) {
    for (size_t i = 0; i < PIECES; i++) {
        size_t place = i * 7919 % PIECES * PIECE_SPACING;
        yard_span host = rig_host(all->bench, all->pinned, i * PIECE_SPACING + i % 64 * 64, all->piece_size);
        yard_span device = yard_span_slice(all->bench->ours, place, all->piece_size);
        all->pieces[i] = all->up ? (yard_copy_piece){device, host} : (yard_copy_piece){host, device};
        all->to[i] = all->up ? all->bench->theirs + place : (CUdeviceptr)host.pointer;
        all->from[i] = all->up ? (CUdeviceptr)host.pointer : all->bench->theirs + place;
        all->sizes[i] = all->piece_size;
    }
}

static void batch_ours(void *context, size_t) {
    const batch *all = context;
    bench_ok(yard_copy_batch(all->bench->queue, all->pieces, PIECES, nullptr));
    bench_ok(yard_queue_wait(all->bench->queue));
}

static void singly_ours(void *context, size_t) {
    const batch *all = context;
    for (size_t i = 0; i < PIECES; i++) {
        bench_ok(yard_copy(all->bench->queue, all->pieces[i].to, all->pieces[i].from, nullptr));
    }
    bench_ok(yard_queue_wait(all->bench->queue));
}

static void singly_theirs(void *context, size_t) {
    const batch *all = context;
    CUstream stream = all->bench->stream;
    for (size_t i = 0; i < PIECES; i++) {
        driver_ok(all->up ? cuMemcpyHtoDAsync(all->to[i], (void *)all->from[i], all->piece_size, stream)
                          : cuMemcpyDtoHAsync((void *)all->to[i], all->from[i], all->piece_size, stream));
    }
    driver_ok(cuStreamSynchronize(stream));
}

#if CUDA_VERSION >= 13000
#define BATCH_PEER "cuMemcpyBatchAsync"
static void batch_theirs(void *context, size_t) {
    batch *all = context;
    // For a pageable source, this is the order that leaves the driver most freedom.
    CUmemcpyAttributes order = {.srcAccessOrder = all->up && !all->pinned
                                                      ? CU_MEMCPY_SRC_ACCESS_ORDER_ANY
                                                      : CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    size_t first = 0;
    driver_ok(
        cuMemcpyBatchAsync(all->to, all->from, all->sizes, PIECES, &order, &first, 1, all->bench->stream));
    driver_ok(cuStreamSynchronize(all->bench->stream));
}
#else
#define BATCH_PEER "the driver, singly"
#define batch_theirs singly_theirs
#endif

static void verify_batch(const bench_row *row, batch *all, void (*step)(void *context, size_t round)) {
    const rig *bench = all->bench;
    size_t extent = (size_t)PIECES * PIECE_SPACING;
    rig_write_device(bench, bench->expected, extent);
    for (size_t i = 0; i < PIECES; i++) {
        bench_scribble(all->up ? all->pieces[i].from.pointer : all->pieces[i].to.pointer, all->piece_size,
                       i + 2);
    }
    step(all, 0);
    const char *device = all->up ? rig_read_device(bench, extent) : bench->expected;
    for (const yard_copy_piece *piece = all->pieces; piece < all->pieces + PIECES; piece++) {
        bench_verify(row, all->up ? device + piece->to.offset : piece->to.pointer,
                     all->up ? piece->from.pointer : device + piece->from.offset, all->piece_size);
    }
}

static void measure_batch(batch *all, bool singly) {
    bool has_bar = all->piece_size == 64;
    bench_row row = {.peer = BATCH_PEER, .must = has_bar ? 10 : 0, .operations = PIECES, .samples = 5};
    bench_side ours = {batch_ours, all}, theirs = {batch_theirs, all};
    if (singly) {
        row.peer = "the driver";
        row.samples = 21; // The margin is a few percent.
        row.must = BENCH_PAR;
        ours.step = singly_ours;
        theirs.step = singly_theirs;
    }
    if (bench_name(&row, "cuda:0 %s, %s %s of %zu B", singly ? "one by one" : "batch",
                   all->pinned ? "pinned" : "pageable", all->up ? "uploads" : "downloads", all->piece_size)) {
        lay_out(all);
        bench_compare(&row, ours, theirs);
        verify_batch(&row, all, ours.step);
    }
}

/// On the host each row is followed by a gap as wide as itself. On the device the rows are packed.
typedef struct array {
    const rig *bench;
    size_t width;
    bool up;
} array;

static char *host_rows(const array *rows, size_t round) {
    return rows->bench->pageable + bench_rotate(round, 2 * ARRAY_BYTES, HOST_BYTES);
}

static void rows_ours(void *context, size_t round) {
    const array *rows = context;
    yard_span host = yard_span_at(host_rows(rows, round), 2 * ARRAY_BYTES), device = rows->bench->ours;
    ptrdiff_t width = (ptrdiff_t)rows->width;
    yard_copy_shape shape = {.element_size = 1,
                             .rank = 2,
                             .extents = {ARRAY_BYTES / rows->width, rows->width},
                             .to_strides = {rows->up ? width : 2 * width, 1},
                             .from_strides = {rows->up ? 2 * width : width, 1}};
    bench_ok(yard_copy_strided(rows->bench->queue, rows->up ? device : host, rows->up ? host : device, &shape,
                               nullptr));
    bench_ok(yard_queue_wait(rows->bench->queue));
}

static void rows_theirs(void *context, size_t round) {
    const array *rows = context;
    CUDA_MEMCPY2D copy = {
        .srcMemoryType = rows->up ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
        .dstMemoryType = rows->up ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
        .srcHost = host_rows(rows, round),
        .dstHost = host_rows(rows, round),
        .srcDevice = rows->bench->theirs,
        .dstDevice = rows->bench->theirs,
        .srcPitch = rows->up ? 2 * rows->width : rows->width,
        .dstPitch = rows->up ? rows->width : 2 * rows->width,
        .WidthInBytes = rows->width,
        .Height = ARRAY_BYTES / rows->width,
    };
    driver_ok(cuMemcpy2DAsync(&copy, rows->bench->stream));
    driver_ok(cuStreamSynchronize(rows->bench->stream));
}

static void measure_rows(array rows) {
    bench_row row = {.peer = "cuMemcpy2DAsync", .must = rows.up ? 2 : BENCH_PAR, .bytes = ARRAY_BYTES};
    if (!bench_name(&row, "cuda:0 strided pageable %s, rows of %zu B", rows.up ? "upload" : "download",
                    rows.width)) {
        return;
    }
    bench_compare(&row, (bench_side){rows_ours, &rows}, (bench_side){rows_theirs, &rows});
    char *host = host_rows(&rows, 0);
    bench_scribble(host, 2 * ARRAY_BYTES, 2);
    rig_write_device(rows.bench, rows.bench->expected, ARRAY_BYTES);
    rows_ours(&rows, 0);
    const char *device = rig_read_device(rows.bench, ARRAY_BYTES);
    for (size_t at = 0; at < ARRAY_BYTES; at += rows.width) {
        bench_verify(&row, device + at, host + 2 * at, rows.width);
    }
}

void measure_pieces(rig *bench) {
    batch *all = bench_allocate(sizeof *all);
    all->bench = bench;
    for (int kind = 0; kind < 4; kind++) {
        all->pinned = kind >= 2;
        all->up = kind % 2 == 0;
        all->piece_size = 64;
        measure_batch(all, false);
        measure_batch(all, true);
        all->piece_size = 1001;
        measure_batch(all, false);
    }
    free(all);
    for (int up = 1; up >= 0; up--) {
        measure_rows((array){bench, 256, up});
        measure_rows((array){bench, 16 * BENCH_KIB, up});
    }
}
