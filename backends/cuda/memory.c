// Allocation of each kind of memory, and virtual memory.
#include <unistd.h>

#include "driver.h"

yard_status cuda_check_size(const yard_backend_device *device, yard_memory_kind kind, size_t size) {
    size_t on_host = kind == YARD_MEMORY_DEVICE ? 0 : (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize();
    size_t on_device = kind == YARD_MEMORY_HOST ? 0 : device->memory_size;
    if (size > on_host + on_device) {
        return device->host->fail(YARD_OUT_OF_MEMORY, "cannot allocate %zu bytes: there are %zu in all", size,
                                  on_host + on_device);
    }
    return YARD_OK;
}

static CUresult allocate_kind(yard_memory_kind kind, size_t size, void **out) {
    if (kind == YARD_MEMORY_HOST) {
        return cuMemHostAlloc(out, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    }
    CUdeviceptr address = 0;
    CUDA_TRY(kind == YARD_MEMORY_MANAGED ? cuMemAllocManaged(&address, size, CU_MEM_ATTACH_GLOBAL)
                                         : cuMemAlloc(&address, size));
    *out = cuda_pointer(address);
    return CUDA_SUCCESS;
}

yard_status cuda_allocate(yard_backend_device *device, yard_memory_kind kind, size_t size,
                          yard_backend_memory *out) {
    *out = (yard_backend_memory){.size = size, .kind = kind, .host_accessible = kind != YARD_MEMORY_DEVICE};
    YARD_TRY(cuda_check_size(device, kind, size));
    CUDA_ENTER(device);
    return cuda_check(device, allocate_kind(kind, size, &out->pointer), "allocate memory");
}

void cuda_release(yard_backend_device *device, const yard_backend_memory *memory) {
    CUDA_ENTER(device);
    if (memory->handle != nullptr) {
        cuda_release_shared(memory);
    } else if (memory->kind == YARD_MEMORY_HOST) {
        cuMemFreeHost(memory->pointer);
    } else {
        cuMemFree(cuda_address(memory->pointer));
    }
}

CUmemAllocationProp cuda_page_properties(const yard_backend_device *device) {
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->id},
        .allocFlags = {.gpuDirectRDMACapable = device->has_direct_access},
    };
}

static CUmemAccessDesc access_for(CUdevice id) {
    return (CUmemAccessDesc){{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = id},
                             CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

CUresult cuda_prepare_pages(yard_backend_device *device) {
    int count = 0;
    CUDA_TRY(cuDeviceGetCount(&count));
    for (int other = 0; other < count && device->peer_count < CUDA_MAX_PEERS; other++) {
        int can = 0;
        if (other != device->id && cuDeviceCanAccessPeer(&can, other, device->id) == CUDA_SUCCESS && can) {
            device->peers[device->peer_count++] = access_for(other);
        }
    }
    CUmemAllocationProp properties = cuda_page_properties(device);
    return cuMemGetAllocationGranularity(&device->granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
}

/// Enabling peer access does not cover virtual memory, so another GPU's kernels would fault on it without
/// this. A peer that the driver turns down is no reason to fail.
CUresult cuda_grant_access(const yard_backend_device *device, CUdeviceptr address, size_t size) {
    CUmemAccessDesc own = access_for(device->id);
    CUDA_TRY(cuMemSetAccess(address, size, &own, 1));
    for (size_t i = 0; i < device->peer_count; i++) {
        cuMemSetAccess(address, size, &device->peers[i], 1);
    }
    return CUDA_SUCCESS;
}

static size_t granule(yard_backend_device *device) {
    return device->granule;
}

static yard_status reserve(yard_backend_device *device, size_t size, void **address) {
    CUDA_ENTER(device);
    CUdeviceptr reserved = 0;
    CUresult result = cuMemAddressReserve(&reserved, size, device->granule, 0, 0);
    *address = cuda_pointer(reserved);
    // The size is a multiple of the granule, so it can only be invalid by being too large.
    return cuda_check(device, result == CUDA_ERROR_INVALID_VALUE ? CUDA_ERROR_OUT_OF_MEMORY : result,
                      "reserve addresses");
}

static void unreserve(yard_backend_device *device, void *address, size_t size) {
    CUDA_ENTER(device);
    cuMemAddressFree(cuda_address(address), size);
}

static yard_status create_page(yard_backend_device *device, size_t size, uint64_t *page) {
    CUDA_ENTER(device);
    CUmemAllocationProp properties = cuda_page_properties(device);
    CUmemGenericAllocationHandle handle = 0;
    CUresult result = cuMemCreate(&handle, size, &properties, 0);
    *page = handle;
    return cuda_check(device, result, "allocate a page");
}

static void destroy_page(yard_backend_device *device, uint64_t page, size_t) {
    CUDA_ENTER(device);
    cuMemRelease(page);
}

static yard_status map_pages(yard_backend_device *device, void *address, const uint64_t *pages, size_t count,
                             size_t page_size) {
    CUDA_ENTER(device);
    CUdeviceptr start = cuda_address(address);
    CUresult result = CUDA_SUCCESS;
    size_t mapped = 0;
    while (mapped < count && result == CUDA_SUCCESS) {
        result = cuMemMap(start + mapped * page_size, page_size, 0, pages[mapped], 0);
        mapped += result == CUDA_SUCCESS;
    }
    if (result == CUDA_SUCCESS) {
        result = cuda_grant_access(device, start, count * page_size);
    }
    for (size_t i = 0; result != CUDA_SUCCESS && i < mapped; i++) {
        cuMemUnmap(start + i * page_size, page_size);
    }
    return cuda_check(device, result, "map pages");
}

static void unmap_page(yard_backend_device *device, void *address, size_t page_size) {
    CUDA_ENTER(device);
    cuMemUnmap(cuda_address(address), page_size);
}

const yard_backend_pages cuda_pages = {
    .granule = granule,
    .reserve = reserve,
    .unreserve = unreserve,
    .create = create_page,
    .destroy = destroy_page,
    .map = map_pages,
    .unmap = unmap_page,
};
