// Importing host pointers, device pointers and descriptors, and exporting allocations as descriptors.
#include <fcntl.h>

#include "common/external.h"
#include "driver.h"

/// The handle of all shared memory. Each field is something to undo, so a failure can stop halfway.
typedef struct shared {
    bool pinned, file_mapped;
    bool has_pages, reserved, pages_mapped;
    bool exportable;
    CUmemGenericAllocationHandle pages;
} shared;

static void unmap_pages(const yard_backend_memory *memory) {
    shared *handle = memory->handle;
    if (handle->pages_mapped) {
        cuMemUnmap(cuda_address(memory->pointer), memory->size);
    }
    if (handle->reserved) {
        cuMemAddressFree(cuda_address(memory->pointer), memory->size);
    }
    handle->pages_mapped = handle->reserved = false;
}

void cuda_release_shared(const yard_backend_memory *memory) {
    shared *handle = memory->handle;
    unmap_pages(memory);
    if (handle->has_pages) {
        cuMemRelease(handle->pages);
    }
    if (handle->pinned) {
        cuda_unpin(cuda_address(memory->pointer), memory->size);
    }
    if (handle->file_mapped) {
        munmap(memory->pointer, memory->size);
    }
    free(handle);
}

static yard_status start_shared(const yard_backend_device *device, yard_backend_memory *out) {
    *out = (yard_backend_memory){.handle = calloc(1, sizeof(shared)), .kind = YARD_MEMORY_DEVICE};
    return out->handle == nullptr ? cuda_out_of_host_memory(device->host) : YARD_OK;
}

static yard_status keep_if_ok(yard_status status, const yard_backend_memory *memory) {
    if (status != YARD_OK) {
        cuda_release_shared(memory);
    }
    return status;
}

static size_t whole_granules(const yard_backend_device *device, size_t size) {
    return roundup(MAX(size, 1), device->granule);
}

static CUresult map_pages(const yard_backend_device *device, size_t size, size_t alignment,
                          yard_backend_memory *out) {
    shared *handle = out->handle;
    CUdeviceptr address = 0;
    CUDA_TRY(cuMemAddressReserve(&address, size, MAX(alignment, device->granule), 0, 0));
    handle->reserved = true;
    out->pointer = cuda_pointer(address);
    out->size = size;
    CUDA_TRY(cuMemMap(address, size, 0, handle->pages, 0));
    handle->pages_mapped = true;
    return cuda_grant_access(device, address, size);
}

/// The driver maps an allocation only as a whole, and does not say how large an imported one is. So we try
/// each size above `least`. Returns 0 if none fits.
static size_t measure_pages(const yard_backend_device *device, CUmemGenericAllocationHandle pages,
                            size_t least) {
    size_t most = whole_granules(device, device->memory_size), found = 0;
    CUdeviceptr address = 0;
    if (cuMemAddressReserve(&address, most, device->granule, 0, 0) != CUDA_SUCCESS) {
        return 0;
    }
    for (size_t size = least + device->granule; size <= most && found == 0; size += device->granule) {
        if (cuMemMap(address, size, 0, pages, 0) == CUDA_SUCCESS) {
            cuMemUnmap(address, size);
            found = size;
        }
    }
    cuMemAddressFree(address, most);
    return found;
}

static yard_status refuse_short(const yard_backend_device *device, const yard_external *external) {
    return device->host->fail(YARD_OUT_OF_RANGE,
                              "cannot import %zu bytes at offset %zu: the allocation is shorter",
                              external->size, external->offset);
}

static yard_status import_pages(const yard_backend_device *device, const yard_external *external,
                                yard_backend_memory *out) {
    shared *handle = out->handle;
    CUresult result = cuMemImportFromShareableHandle(&handle->pages, (void *)(intptr_t)external->descriptor,
                                                     CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    if (result != CUDA_SUCCESS) {
        cuda_failure(device->host, result, "import it as a CUDA allocation");
        return device->host->fail(result == CUDA_ERROR_OUT_OF_MEMORY ? YARD_OUT_OF_MEMORY
                                                                     : YARD_INVALID_ARGUMENT,
                                  "descriptor %d: %s", external->descriptor, device->host->error_message());
    }
    handle->has_pages = true;
    if (external->offset > device->memory_size || external->size > device->memory_size - external->offset) {
        return refuse_short(device, external);
    }
    size_t size = whole_granules(device, external->offset + external->size);
    result = map_pages(device, size, 0, out);
    if (handle->reserved && !handle->pages_mapped && result != CUDA_ERROR_OUT_OF_MEMORY) {
        unmap_pages(out);
        size = measure_pages(device, handle->pages, size);
        if (size == 0) {
            return refuse_short(device, external);
        }
        result = map_pages(device, size, 0, out);
    }
    return cuda_check(device, result, "map the imported memory");
}

static yard_status pin(const yard_backend_device *device, bool read_only, yard_backend_memory *out) {
    YARD_TRY(cuda_pin(device, cuda_address(out->pointer), out->size, read_only));
    ((shared *)out->handle)->pinned = true;
    out->kind = YARD_MEMORY_HOST;
    out->host_accessible = true;
    return YARD_OK;
}

static yard_status import_descriptor(const yard_backend_device *device, const yard_external *external,
                                     yard_backend_memory *out, size_t *offset) {
    descriptor_file file;
    YARD_TRY(descriptor_inspect(device->host, external->descriptor, &file));
    if (file.type == DESCRIPTOR_DEVICE) {
        *offset = external->offset;
        return import_pages(device, external, out);
    }
    if (file.type == DESCRIPTOR_DMA_BUFFER) {
        return device->host->fail(YARD_UNSUPPORTED, "descriptor %d is a dma-buf, which CUDA cannot import",
                                  external->descriptor);
    }
    YARD_TRY(descriptor_map(device->host, external, &file, out, offset));
    ((shared *)out->handle)->file_mapped = true;
    return pin(device, external->read_only, out);
}

static yard_status import_host(const yard_backend_device *device, const yard_external *external,
                               yard_backend_memory *out) {
    YARD_TRY(external_check_mapped(device->host, external));
    out->pointer = (char *)external->pointer + external->offset;
    out->size = external->size;
    return pin(device, false, out); // A later import that writes would share the registration.
}

static yard_status import_native(const yard_backend_device *device, const yard_external *external,
                                 yard_backend_memory *out) {
    CUdeviceptr base = cuda_address(external->pointer);
    cuda_range range = cuda_range_at(base);
    if (range.kind == YARD_MEMORY_ORDINARY) {
        return device->host->fail(YARD_INVALID_ARGUMENT, "%p is not a pointer that CUDA knows",
                                  external->pointer);
    }
    if (range.kind == YARD_MEMORY_DEVICE &&
        (range.ordinal != device->id || (range.context != nullptr && range.context != device->context))) {
        return device->host->fail(YARD_INVALID_ARGUMENT, "%p belongs to a foreign context, on cuda:%d",
                                  external->pointer, range.ordinal);
    }
    size_t room = range.start + range.size - base;
    CUdeviceptr start = base + external->offset;
    // The range of virtual memory is its whole reservation, of which only a part may be mapped.
    if (external->offset > room || external->size > room - external->offset ||
        (external->size > 0 && cuda_range_at(start + external->size - 1).kind == YARD_MEMORY_ORDINARY)) {
        return refuse_short(device, external);
    }
    out->pointer = cuda_pointer(start);
    out->size = external->size;
    out->kind = range.kind;
    out->host_accessible = range.kind != YARD_MEMORY_DEVICE;
    return YARD_OK;
}

static yard_status import_source(const yard_backend_device *device, const yard_external *external,
                                 yard_backend_memory *out, size_t *offset) {
    *offset = 0;
    switch (external->source) {
    case YARD_SOURCE_HOST:
        return import_host(device, external, out);
    case YARD_SOURCE_DESCRIPTOR:
        return import_descriptor(device, external, out, offset);
    case YARD_SOURCE_NATIVE:
        return import_native(device, external, out);
    default:
        return device->host->fail(YARD_UNSUPPORTED, "CUDA cannot import protected memory");
    }
}

static yard_status import(yard_backend_device *device, const yard_external *external,
                          yard_backend_memory *out, size_t *offset) {
    CUDA_ENTER(device);
    YARD_TRY(start_shared(device, out));
    return keep_if_ok(import_source(device, external, out, offset), out);
}

static yard_status export_native(yard_backend_device *, yard_backend_address at, yard_external *out) {
    out->pointer = at.pointer;
    out->offset = 0;
    return YARD_OK;
}

/// The driver recycles pages within a process, and an importer must not see what they held.
static CUresult create_zeroed(const yard_backend_device *device, size_t size, size_t alignment,
                              yard_backend_memory *out) {
    shared *handle = out->handle;
    CUmemAllocationProp properties = cuda_page_properties(device);
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    CUDA_TRY(cuMemCreate(&handle->pages, size, &properties, 0));
    handle->has_pages = handle->exportable = true;
    CUDA_TRY(map_pages(device, size, alignment, out));
    CUDA_TRY(cuMemsetD8Async(cuda_address(out->pointer), 0, size, device->own_stream));
    return cuStreamSynchronize(device->own_stream);
}

static yard_status allocate_exportable(yard_backend_device *device, size_t size, size_t alignment,
                                       yard_backend_memory *out) {
    YARD_TRY(cuda_check_size(device, YARD_MEMORY_DEVICE, size));
    CUDA_ENTER(device);
    YARD_TRY(start_shared(device, out));
    CUresult result = create_zeroed(device, whole_granules(device, size), alignment, out);
    return keep_if_ok(cuda_check(device, result, "allocate exportable memory"), out);
}

static yard_status export_descriptor(yard_backend_device *device, void *handle, int *descriptor) {
    const shared *memory = handle;
    if (memory == nullptr || !memory->exportable) {
        return device->host->fail(YARD_UNSUPPORTED, "the memory was not allocated as exportable");
    }
    CUDA_ENTER(device);
    CUresult result =
        cuMemExportToShareableHandle(descriptor, memory->pages, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    if (result == CUDA_SUCCESS) {
        fcntl(*descriptor, F_SETFD, FD_CLOEXEC);
    }
    return cuda_check(device, result, "export the memory");
}

const yard_backend_sharing cuda_sharing = {
    .import = import,
    .export_native = export_native,
    .allocate_exportable = allocate_exportable,
    .export_descriptor = export_descriptor,
};
