// Copies and fills, which the runtime's threads share when they are large.
#include <string.h>

#include "base/repeat.h"
#include "cpu.h"

/// What one thread takes at a time: large enough that handing it out costs nothing in comparison.
constexpr size_t SHARE_SIZE = 512 * KIB;
/// An ordinary source up to this size travels with its operation, so that the caller need not wait.
constexpr size_t CARRIED_SIZE = 4 * KIB;

/// A plain copy is one row.
typedef struct copy_task {
    char *to;
    const char *from;
    yard_backend_rows rows;
} copy_task;

/// Shares are cut from the rows laid end to end, so that wide and narrow rows divide equally well.
static void copy_share(void *context, size_t index) {
    const copy_task *copy = context;
    const yard_backend_rows *rows = &copy->rows;
    size_t start = index * SHARE_SIZE;
    size_t left = MIN(SHARE_SIZE, rows->width * rows->rows - start);
    for (size_t row = start / rows->width, column = start % rows->width; left > 0; row++, column = 0) {
        size_t size = MIN(left, rows->width - column);
        memcpy(copy->to + row * rows->to_pitch + column, copy->from + row * rows->from_pitch + column, size);
        left -= size;
    }
}

static yard_status run_copy(const yard_backend_host *host, const void *task, const void *) {
    copy_task copy = *(const copy_task *)task;
    host->parallel_for(host, divide_up(copy.rows.width * copy.rows.rows, SHARE_SIZE), copy_share, &copy);
    return YARD_OK;
}

static yard_status run_carried_copy(const yard_backend_host *, const void *task, const void *data) {
    const copy_task *copy = task;
    memcpy(copy->to, data, copy->rows.width);
    return YARD_OK;
}

yard_status cpu_copy(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                     size_t size) {
    copy_task copy = {to.pointer, from.pointer, {size, 1, size, size}};
    if (from.kind != YARD_MEMORY_ORDINARY) {
        return cpu_submit(queue, run_copy, &copy, sizeof copy, nullptr, 0);
    }
    if (size <= CARRIED_SIZE) {
        return cpu_submit(queue, run_carried_copy, &copy, sizeof copy, from.pointer, size);
    }
    cpu_queue_drain(queue);
    return run_copy(cpu_queue_host(queue), &copy, nullptr);
}

static yard_status copy_rows(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                             const yard_backend_rows *rows) {
    copy_task copy = {to.pointer, from.pointer, *rows};
    return cpu_submit(queue, run_copy, &copy, sizeof copy, nullptr, 0);
}

typedef struct fill_task {
    char *to;
    const char *pattern;
    size_t size, pattern_size;
    size_t share_size; ///< A whole number of patterns.
} fill_task;

static void fill_share(void *context, size_t index) {
    const fill_task *fill = context;
    size_t start = index * fill->share_size;
    repeat_pattern(fill->to + start, MIN(fill->share_size, fill->size - start), fill->pattern,
                   fill->pattern_size);
}

static yard_status run_fill(const yard_backend_host *host, const void *task, const void *data) {
    fill_task fill = *(const fill_task *)task;
    fill.pattern = data;
    host->parallel_for(host, divide_up(fill.size, fill.share_size), fill_share, &fill);
    return YARD_OK;
}

static yard_status fill(yard_backend_queue *queue, yard_backend_address to, size_t size, const void *pattern,
                        size_t pattern_size) {
    fill_task task = {to.pointer, nullptr, size, pattern_size,
                      divide_up(SHARE_SIZE, pattern_size) * pattern_size};
    return cpu_submit(queue, run_fill, &task, sizeof task, pattern, pattern_size);
}

typedef struct scatter_task {
    const yard_backend_move *moves;
    size_t count;
} scatter_task;

static yard_status run_scatter(const yard_backend_host *, const void *task, const void *) {
    const scatter_task *batch = task;
    for (const yard_backend_move *move = batch->moves; move < batch->moves + batch->count; move++) {
        memcpy((void *)(uintptr_t)move->to, (const void *)(uintptr_t)move->from, (size_t)move->size);
    }
    return YARD_OK;
}

static yard_status scatter(yard_backend_queue *queue, const yard_backend_move *moves, size_t count) {
    scatter_task batch = {moves, count};
    return cpu_submit(queue, run_scatter, &batch, sizeof batch, nullptr, 0);
}

const yard_backend_transfers cpu_transfers = {.fill = fill, .copy_rows = copy_rows, .scatter = scatter};
