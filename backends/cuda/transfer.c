// Copies and fills, by the driver's calls or the kernels of transfer.ptx.
#include <string.h>

#include "driver.h"

// These are fixed by transfer.ptx.
constexpr int GROUP_THREADS = 256;
constexpr int LEAST_LANE_BITS = 2;
constexpr int MOST_LANE_BITS = 8;
constexpr int VECTOR_SIZE = 16;
constexpr size_t LONGEST_PATTERN = 1024;

constexpr int VECTORS_IN_LINE = 8; ///< Of the device's cache.
constexpr int FILL_GROUPS_PER_UNIT = 4;
/// Uploading this much and waiting takes 8 us, and a kernel 10.
constexpr size_t LARGEST_UPLOADED_FILL = 8192;

static const char kernels_text[] = {
#embed "transfer.ptx"
    , 0};

yard_status cuda_load_own_kernels(yard_backend_device *device) {
    YARD_TRY(cuda_load_module(device, kernels_text, &device->own_module));
    YARD_TRY(cuda_check(device, cuModuleGetFunction(&device->scatter, device->own_module, "scatter"),
                        "load a kernel"));
    return cuda_check(device, cuModuleGetFunction(&device->fill, device->own_module, "fill"),
                      "load a kernel");
}

/// The driver refuses a range that crosses the edge of a registration, as imports that overlap do.
static CUresult copy_across_pins(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    for (size_t done = 0, run = 0; done < size; done += run) {
        run = cuda_pin_run(to + done, cuda_pin_run(from + done, size - done));
        CUDA_TRY(cuMemcpyAsync(to + done, from + done, run, stream));
    }
    return CUDA_SUCCESS;
}

yard_status cuda_copy(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                      size_t size) {
    const yard_backend_device *device = queue->device;
    CUDA_ENTER_TO_QUEUE(device);
    CUdeviceptr target = cuda_address(to.pointer), source = cuda_address(from.pointer);
    CUresult result = cuMemcpyAsync(target, source, size, queue->stream);
    if (result == CUDA_ERROR_INVALID_VALUE) {
        result = copy_across_pins(target, source, size, queue->stream);
    }
    // The driver copies an ordinary source to a buffer of its own, unless the device can read it in place.
    if (result == CUDA_SUCCESS && from.kind == YARD_MEMORY_ORDINARY &&
        (device->reads_pageable_memory || cuda_pin_overlaps(source, size)) && !cuda_is_capturing(queue)) {
        return cuda_queue_wait(queue, true);
    }
    return cuda_check(device, result, "queue a copy");
}

static yard_status copy_rows(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                             const yard_backend_rows *rows) {
    if (MAX(rows->to_pitch, rows->from_pitch) > queue->device->max_pitch || rows->rows > INT32_MAX) {
        return YARD_UNSUPPORTED;
    }
    CUDA_MEMCPY2D copy = {
        .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
        .srcDevice = cuda_address(from.pointer),
        .srcPitch = rows->from_pitch,
        .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
        .dstDevice = cuda_address(to.pointer),
        .dstPitch = rows->to_pitch,
        .WidthInBytes = rows->width,
        .Height = rows->rows,
    };
    CUDA_ENTER_TO_QUEUE(queue->device);
    CUresult result = cuMemcpy2DAsync(&copy, queue->stream);
    // Within a device, the driver may refuse any pitch that it did not choose itself.
    return result == CUDA_ERROR_INVALID_VALUE ? YARD_UNSUPPORTED
                                              : cuda_check(queue->device, result, "queue a copy");
}

static yard_status launch(yard_backend_queue *queue, CUfunction kernel, size_t threads, void **arguments) {
    CUDA_ENTER_TO_QUEUE(queue->device);
    unsigned groups = (unsigned)howmany(threads, GROUP_THREADS);
    return cuda_check(
        queue->device,
        cuLaunchKernel(kernel, groups, 1, 1, GROUP_THREADS, 1, 1, 0, queue->stream, arguments, nullptr),
        "queue a copy or fill");
}

/// Gives the longest move a thread for each unit if it can, since each further round is a trip across the
/// bus.
static uint32_t choose_lane_bits(const yard_backend_move *moves, size_t count) {
    uint64_t most_units = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t low = moves[i].to | moves[i].from;
        unsigned unit_bits = 2 * (low % 4 == 0) + 2 * (low % VECTOR_SIZE == 0);
        most_units = MAX(most_units, moves[i].size >> unit_bits);
    }
    uint32_t bits = LEAST_LANE_BITS;
    while (bits < MOST_LANE_BITS && most_units > 1U << bits) {
        bits++;
    }
    return bits;
}

static yard_status scatter(yard_backend_queue *queue, const yard_backend_move *moves, size_t count) {
    if (count == 0) {
        return YARD_OK;
    }
    uint32_t lane_bits = choose_lane_bits(moves, count);
    void *arguments[] = {(void *)&moves, &count, &lane_bits};
    return launch(queue, queue->device->scatter, count << lane_bits, arguments);
}

/// The driver takes up to 64 KiB of ordinary memory into the stream itself, with no wait.
static yard_status fill_by_upload(yard_backend_queue *queue, CUdeviceptr to, size_t size, const char *pattern,
                                  size_t pattern_size) {
    char bytes[LARGEST_UPLOADED_FILL];
    memcpy(bytes, pattern, pattern_size);
    for (size_t done = pattern_size; done < size; done *= 2) {
        memcpy(bytes + done, bytes, MIN(done, size - done));
    }
    CUDA_ENTER_TO_QUEUE(queue->device);
    return cuda_check(queue->device, cuMemcpyHtoDAsync(to, bytes, size, queue->stream), "queue a fill");
}

static yard_status fill_by_kernel(yard_backend_queue *queue, CUdeviceptr to, size_t size, const char *pattern,
                                  size_t pattern_size) {
    if (pattern_size > LONGEST_PATTERN) {
        return YARD_UNSUPPORTED;
    }
    char padded[LONGEST_PATTERN] = {};
    memcpy(padded, pattern, pattern_size);
    uint32_t length = (uint32_t)pattern_size, head = (uint32_t)MIN(size, -to % VECTOR_SIZE);
    // Rounded down, or a few units would get one group more than the rest, and finish late.
    size_t step = pattern_size * VECTORS_IN_LINE;
    size_t most = (size_t)queue->device->compute_units * FILL_GROUPS_PER_UNIT * GROUP_THREADS;
    uint32_t threads = (uint32_t)MAX(MIN(size / VECTOR_SIZE, most) / step * step, step);
    void *arguments[] = {&to, &size, &head, &length, &threads, padded};
    return launch(queue, queue->device->fill, threads, arguments);
}

static CUresult fill_by_driver(yard_backend_queue *queue, CUdeviceptr to, size_t size, const void *pattern,
                               size_t pattern_size) {
    CUDA_ENTER_TO_QUEUE(queue->device);
    uint32_t value = 0;
    memcpy(&value, pattern, pattern_size);
    switch (pattern_size) {
    case 1:
        return cuMemsetD8Async(to, (unsigned char)value, size, queue->stream);
    case 2:
        return cuMemsetD16Async(to, (unsigned short)value, size / 2, queue->stream);
    default:
        return cuMemsetD32Async(to, value, size / 4, queue->stream);
    }
}

static yard_status fill(yard_backend_queue *queue, yard_backend_address to, size_t size, const void *pattern,
                        size_t pattern_size) {
    CUdeviceptr target = cuda_address(to.pointer);
    if (4 % pattern_size == 0 && target % pattern_size == 0) {
        return cuda_check(queue->device, fill_by_driver(queue, target, size, pattern, pattern_size),
                          "queue a fill");
    }
    // The bytes to upload are on the stack, so nothing may read them later.
    bool uploads = size <= LARGEST_UPLOADED_FILL && to.kind == YARD_MEMORY_DEVICE &&
                   !queue->device->reads_pageable_memory && !cuda_is_capturing(queue);
    return (uploads ? fill_by_upload : fill_by_kernel)(queue, target, size, pattern, pattern_size);
}

static yard_memory_kind identify(yard_backend_device *device, const void *pointer) {
    CUDA_ENTER_TO_QUEUE(device);
    return cuda_range_at(cuda_address(pointer)).kind;
}

const yard_backend_transfers cuda_transfers = {
    .fill = fill,
    .copy_rows = copy_rows,
    .scatter = scatter,
    .identify = identify,
};
