// Pins host memory for imports.
//
// The driver refuses to register a byte twice, so imports that overlap share pieces. Its registrations belong
// to the process, whatever the runtime or device, and so does our list of them.
#include "driver.h"

typedef struct piece {
    CUdeviceptr start, end;
    size_t imports;
    CUcontext registrar; ///< Null if someone else pinned it, and will unpin it.
    CUdevice device;
    LIST_ENTRY(piece) link;
} piece;

/// `changing` is held over driver calls, which can wait for the device. `reading` never is, since copies take
/// it. A change to the list needs both.
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER, reading = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, piece) pieces;
static atomic_size_t piece_count;

cuda_range cuda_range_at(CUdeviceptr address) {
    cuda_range range = {.kind = YARD_MEMORY_ORDINARY};
    unsigned type = 0, managed = 0;
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,   CU_POINTER_ATTRIBUTE_CONTEXT};
    void *values[] = {&type, &managed, &range.start, &range.size, &range.ordinal, &range.context};
    if (cuPointerGetAttributes(sizeof names / sizeof *names, names, values, address) != CUDA_SUCCESS ||
        type == 0) {
        return (cuda_range){.kind = YARD_MEMORY_ORDINARY};
    }
    range.kind = type == CU_MEMORYTYPE_HOST ? YARD_MEMORY_HOST : YARD_MEMORY_DEVICE;
    range.kind = managed != 0 ? YARD_MEMORY_MANAGED : range.kind;
    return range;
}

/// The lowest piece that overlaps the range, or null.
static piece *first_piece(CUdeviceptr start, CUdeviceptr end) {
    piece *first = nullptr;
    for (piece *each = LIST_FIRST(&pieces); each != nullptr; each = LIST_NEXT(each, link)) {
        if (each->start < end && each->end > start && (first == nullptr || each->start < first->start)) {
            first = each;
        }
    }
    return first;
}

size_t cuda_pin_run(CUdeviceptr start, size_t size) {
    pthread_mutex_lock(&reading);
    const piece *first = first_piece(start, start + size);
    if (first != nullptr) {
        size = MIN(size, (first->start > start ? first->start : first->end) - start);
    }
    pthread_mutex_unlock(&reading);
    return size;
}

bool cuda_pin_overlaps(CUdeviceptr start, size_t size) {
    if (piece_count == 0) {
        return false;
    }
    pthread_mutex_lock(&reading);
    bool overlaps = first_piece(start, start + size) != nullptr;
    pthread_mutex_unlock(&reading);
    return overlaps;
}

/// A registration dies with its context, and the import that outlives the others may be another device's.
static CUresult register_piece(const yard_backend_device *device, piece *made, bool read_only) {
    made->device = device->id;
    CUDA_TRY(cuDevicePrimaryCtxRetain(&made->registrar, device->id));
    CUresult result = cuMemHostRegister(cuda_pointer(made->start), made->end - made->start,
                                        CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP |
                                            (read_only ? CU_MEMHOSTREGISTER_READ_ONLY : 0));
    if (result != CUDA_SUCCESS) {
        cuDevicePrimaryCtxRelease(device->id);
    }
    return result;
}

/// Adds a piece that starts at `start`, where we have none, and ends no later than `end`.
static yard_status add_piece(const yard_backend_device *device, CUdeviceptr start, CUdeviceptr end,
                             bool read_only, piece **out) {
    cuda_range known = cuda_range_at(start);
    if (known.kind == YARD_MEMORY_DEVICE) {
        return device->host->fail(YARD_INVALID_ARGUMENT, "%p is device memory, not the host's",
                                  cuda_pointer(start));
    }
    piece *made = malloc(sizeof *made);
    if (made == nullptr) {
        return cuda_out_of_host_memory(device->host);
    }
    bool theirs = known.kind != YARD_MEMORY_ORDINARY && known.start + known.size > start;
    *made = (piece){.start = start, .end = theirs ? MIN(end, known.start + known.size) : end};
    CUresult result = theirs ? CUDA_SUCCESS : register_piece(device, made, read_only);
    if (result != CUDA_SUCCESS) {
        free(made);
        return cuda_failure(device->host, result, "pin the memory");
    }
    pthread_mutex_lock(&reading);
    LIST_INSERT_HEAD(&pieces, made, link);
    piece_count++;
    pthread_mutex_unlock(&reading);
    *out = made;
    return YARD_OK;
}

static void remove_piece(piece *unused) {
    if (unused->registrar != nullptr) {
        if (cuCtxPushCurrent(unused->registrar) == CUDA_SUCCESS) {
            cuMemHostUnregister(cuda_pointer(unused->start));
            cuCtxPopCurrent(&unused->registrar);
        }
        cuDevicePrimaryCtxRelease(unused->device);
    }
    pthread_mutex_lock(&reading);
    LIST_REMOVE(unused, link);
    piece_count--;
    pthread_mutex_unlock(&reading);
    free(unused);
}

static void drop_pieces(CUdeviceptr start, CUdeviceptr end) {
    for (piece *each = LIST_FIRST(&pieces), *next = nullptr; each != nullptr && start < end; each = next) {
        next = LIST_NEXT(each, link);
        if (each->start < end && each->end > start && --each->imports == 0) {
            remove_piece(each);
        }
    }
}

yard_status cuda_pin(const yard_backend_device *device, CUdeviceptr start, size_t size, bool read_only) {
    yard_status status = YARD_OK;
    CUdeviceptr at = start, end = start + size;
    pthread_mutex_lock(&changing);
    while (at < end && status == YARD_OK) {
        piece *next = first_piece(at, end);
        if (next == nullptr || next->start > at) {
            status = add_piece(device, at, next == nullptr ? end : next->start, read_only, &next);
        }
        if (status == YARD_OK && next != nullptr) {
            next->imports++;
            at = next->end;
        }
    }
    if (status != YARD_OK) {
        drop_pieces(start, at);
    }
    pthread_mutex_unlock(&changing);
    return status;
}

void cuda_unpin(CUdeviceptr start, size_t size) {
    pthread_mutex_lock(&changing);
    drop_pieces(start, start + size);
    pthread_mutex_unlock(&changing);
}
