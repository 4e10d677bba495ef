// The mock drivers' copies, fills and mappings.
#include <stdlib.h>
#include <string.h>

#include "support/mock/driver.h"

/// Stands before the bytes that `map` gives out.
typedef struct host_view {
    alignas(16) mock_range range;
    unsigned access;
} host_view;

static bool run_rows(mock_work *work) {
    const char *from = work->copied != nullptr ? work->copied : work->ranges[1].bytes;
    for (size_t row = 0; row < work->rows.rows; row++) {
        memcpy(work->ranges[0].bytes + row * work->rows.to_pitch, from + row * work->rows.from_pitch,
               work->rows.width);
    }
    return true;
}

static bool is_on_host(yard_backend_address at) {
    const mock_memory *memory = at.kind == YARD_MEMORY_ORDINARY ? mock_memory_at(at.pointer) : nullptr;
    yard_memory_kind kind = memory != nullptr ? memory->kind : at.kind;
    return kind == YARD_MEMORY_HOST || kind == YARD_MEMORY_ORDINARY;
}

static bool is_protected(yard_backend_address at) {
    const mock_memory *memory = mock_memory_of_handle(at.handle);
    return memory != nullptr && memory->is_protected;
}

static yard_status resolve_ends(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                                mock_work *work) {
    const yard_backend_rows *rows = &work->rows;
    if (rows->width == 0 || rows->rows == 0 || rows->to_pitch < rows->width ||
        rows->from_pitch < rows->width) {
        return mock_report("a copy that is empty, or has a pitch below its width");
    }
    if (is_on_host(to) && (is_on_host(from) || is_protected(from))) {
        return mock_report("a copy to the host, from the host or from protected memory");
    }
    yard_backend_device *device = mock_queue_device(queue);
    YARD_TRY(mock_resolve(device, to, (rows->rows - 1) * rows->to_pitch + rows->width, &work->ranges[0]));
    return mock_resolve(device, from, (rows->rows - 1) * rows->from_pitch + rows->width, &work->ranges[1]);
}

yard_status mock_copy(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                      size_t size) {
    YARD_TRY(mock_enter(MOCK_COPY));
    mock_work *work = mock_work_new(run_rows, 2);
    work->rows = (yard_backend_rows){size, 1, size, size};
    yard_status status = resolve_ends(queue, to, from, work);
    if (status != YARD_OK || from.kind != YARD_MEMORY_ORDINARY || mock_memory_at(from.pointer) != nullptr) {
        return mock_submit(queue, work, status);
    }
    work->copied = mock_duplicate(from.pointer, size);
    work->range_count = 1;
    return mock_submit_pageable(queue, work, work->ranges[1]);
}

static yard_status copy_rows(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                             const yard_backend_rows *rows) {
    YARD_TRY(mock_enter(MOCK_COPY_ROWS));
    if (to.kind == YARD_MEMORY_ORDINARY || from.kind == YARD_MEMORY_ORDINARY) {
        return mock_report("copy_rows of ordinary memory");
    }
    mock_work *work = mock_work_new(run_rows, 2);
    work->rows = *rows;
    return mock_submit(queue, work, resolve_ends(queue, to, from, work));
}

static yard_status fill(yard_backend_queue *queue, yard_backend_address to, size_t size, const void *pattern,
                        size_t pattern_size) {
    if (size == 0 || pattern_size == 0 || size % pattern_size != 0 || is_on_host(to)) {
        return mock_report("fill of %zu bytes of kind %d with a pattern of %zu", size, (int)to.kind,
                           pattern_size);
    }
    if (pattern_size > 8 || (pattern_size & (pattern_size - 1)) != 0) {
        return yard_fail(YARD_UNSUPPORTED, "the driver has no fill with %zu bytes", pattern_size);
    }
    YARD_TRY(mock_enter(MOCK_FILL));
    // The longest rows that divide the size, since tests fill much.
    size_t width = size & -size;
    width = width > 4096 ? 4096 : width;
    mock_work *work = mock_work_new(run_rows, 1);
    work->rows = (yard_backend_rows){width, size / width, width, 0};
    work->copied = mock_new(width);
    for (size_t i = 0; i < width; i += pattern_size) {
        memcpy(work->copied + i, pattern, pattern_size);
    }
    return mock_submit(queue, work, mock_resolve(mock_queue_device(queue), to, size, &work->ranges[0]));
}

/// The last range is the table of moves.
static bool run_scatter(mock_work *work) {
    mock_range table = work->ranges[work->range_count - 1];
    if (memcmp(table.bytes, work->copied, table.size) != 0) {
        mock_report("the moves of a scatter changed before it ran");
    }
    for (size_t i = 0; i + 2 < work->range_count; i += 2) {
        memcpy(work->ranges[i].bytes, work->ranges[i + 1].bytes, work->ranges[i].size);
    }
    return true;
}

static yard_status resolve_raw(yard_backend_queue *queue, uint64_t pointer, uint64_t size, mock_range *out) {
    yard_backend_address at = {.pointer = (void *)(uintptr_t)pointer, .kind = YARD_MEMORY_DEVICE};
    const mock_memory *memory = mock_memory_at(at.pointer);
    if (memory != nullptr && memory->kind == YARD_MEMORY_DEVICE &&
        memory->device != mock_queue_device(queue)) {
        return mock_report("scatter with another device's memory");
    }
    return mock_resolve(mock_queue_device(queue), at, (size_t)size, out);
}

static yard_status scatter(yard_backend_queue *queue, const yard_backend_move *moves, size_t count) {
    YARD_TRY(mock_enter(MOCK_SCATTER));
    mock_work *work = mock_work_new(run_scatter, 2 * count + 2);
    yard_status status =
        resolve_raw(queue, (uintptr_t)moves, count * sizeof *moves, &work->ranges[2 * count + 1]);
    for (size_t i = 0; i < 2 * count && status == YARD_OK; i++) {
        const yard_backend_move *move = &moves[i / 2];
        status = resolve_raw(queue, i % 2 == 0 ? move->to : move->from, move->size, &work->ranges[i]);
    }
    work->copied = mock_duplicate(moves, count * sizeof *moves);
    return mock_submit(queue, work, status);
}

static yard_memory_kind identify(yard_backend_device *device, const void *pointer) {
    const mock_memory *memory = mock_memory_at(pointer);
    return memory != nullptr && memory->device->variant == device->variant ? memory->kind
                                                                           : YARD_MEMORY_ORDINARY;
}

/// Gives a copy, so that a missing unmap or a wrong access loses data.
static yard_status map(yard_backend_device *device, yard_backend_address at, size_t size, unsigned access,
                       void **out) {
    YARD_TRY(mock_enter(MOCK_MAP));
    mock_range range;
    YARD_TRY(mock_resolve(device, at, size, &range));
    if (size == 0 || mock_is_in_use(range, nullptr)) {
        return mock_report("map of %zu bytes that are none, or under pending work", size);
    }
    host_view *view = mock_new(sizeof *view + size);
    *view = (host_view){range, access};
    *out = view + 1;
    if (access & YARD_READ) {
        memcpy(*out, range.bytes, size);
    }
    mock_count(MOCK_OBJECT_MAPPING, 1);
    return YARD_OK;
}

static yard_status unmap(yard_backend_device *device, yard_backend_address at, void *mapped) {
    host_view *view = (host_view *)mapped - 1;
    mock_range range;
    YARD_TRY(mock_resolve(device, at, view->range.size, &range));
    if (range.bytes != view->range.bytes) {
        return mock_report("unmap at another address than was mapped");
    }
    if (view->access & YARD_WRITE) {
        memcpy(range.bytes, mapped, range.size);
    }
    free(view);
    mock_count(MOCK_OBJECT_MAPPING, -1);
    return mock_enter(MOCK_MAP);
}

const yard_backend_transfers mock_discrete_transfers = {
    .fill = fill, .copy_rows = copy_rows, .scatter = scatter, .identify = identify};
const yard_backend_transfers mock_handle_transfers = {
    .fill = fill, .copy_rows = copy_rows, .map = map, .unmap = unmap};
