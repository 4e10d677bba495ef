// The mock drivers' virtual memory. A page is a stretch of one file, so it can be mapped in several places.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/mock/driver.h"

typedef struct page {
    yard_backend_device *device;
    off_t position; ///< In the file.
    size_t size;
    size_t mapping_count;
} page;

typedef struct mapping {
    list link;
    void *address;
    page *page;
} mapping;

static int file; ///< Open while there are pages.
static off_t file_size;
static size_t page_count;
static list mappings = {&mappings, &mappings};

static size_t granule(yard_backend_device *device) {
    return device->granule;
}

static yard_status check_size(const yard_backend_device *device, size_t size) {
    if (size == 0 || size % device->granule != 0) {
        return mock_report("%zu bytes is not a whole number of granules", size);
    }
    return YARD_OK;
}

static yard_status reserve(yard_backend_device *device, size_t size, void **address) {
    YARD_TRY(mock_enter(MOCK_RESERVE));
    YARD_TRY(check_size(device, size));
    if (size > (SIZE_MAX >> 27 | 1 << 28)) {
        return yard_fail(YARD_OUT_OF_MEMORY, "the driver has no such range of addresses");
    }
    // The reservation starts at the first granule in a mapping that is one granule longer.
    char *start = mock_map_bytes(size + device->granule, PROT_NONE, -1);
    mock_memory *memory = mock_memory_new(device, YARD_MEMORY_DEVICE, size);
    memory->skew = -(uintptr_t)start % device->granule;
    munmap(start + memory->skew + size, device->granule - memory->skew);
    memory->pointer = start + memory->skew;
    memory->bytes = mock_map_bytes(memory->skew + size, PROT_NONE, -1) + memory->skew;
    memory->owns_pointer = memory->owns_bytes = true;
    memory->mapped = mock_new(size / device->granule);
    *address = mock_memory_publish(memory).pointer;
    return YARD_OK;
}

static void unreserve(yard_backend_device *device, void *address, size_t size) {
    mock_memory *memory = mock_memory_at(address);
    if (memory == nullptr || memory->mapped == nullptr || memory->pointer != address ||
        memory->size != size) {
        mock_report("unreserve of a range that was not reserved");
    } else if (memchr(memory->mapped, true, size / device->granule) != nullptr) {
        mock_report("unreserve of a range in which pages are mapped");
    } else {
        mock_memory_destroy(memory);
    }
}

static yard_status create(yard_backend_device *device, size_t size, uint64_t *out) {
    YARD_TRY(mock_enter(MOCK_PAGE_CREATE));
    YARD_TRY(check_size(device, size));
    YARD_TRY(mock_charge(device, YARD_MEMORY_DEVICE, (ptrdiff_t)size));
    page *made = mock_new(sizeof *made);
    lock_acquire(&mock_guard);
    if (page_count++ == 0) {
        file = memfd_create("mock pages", MFD_CLOEXEC);
        file_size = 0;
    }
    *made = (page){device, file_size, size, 0};
    file_size += (off_t)size;
    if (ftruncate(file, file_size) != 0) {
        abort();
    }
    lock_release(&mock_guard);
    mock_count(MOCK_OBJECT_PAGE, 1);
    *out = (uintptr_t)made;
    return YARD_OK;
}

static void destroy(yard_backend_device *device, uint64_t handle, size_t size) {
    page *gone = (page *)(uintptr_t)handle;
    if (gone->device != device || gone->size != size || gone->mapping_count != 0) {
        mock_report("destroy of a page of %zu bytes, mapped %zu times, as one of %zu", gone->size,
                    gone->mapping_count, size);
        return;
    }
    fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, gone->position, (off_t)size);
    lock_acquire(&mock_guard);
    if (--page_count == 0) {
        close(file);
    }
    lock_release(&mock_guard);
    mock_charge(device, YARD_MEMORY_DEVICE, -(ptrdiff_t)size);
    mock_count(MOCK_OBJECT_PAGE, -1);
    free(gone);
}

/// Locked.
static yard_status map_page(mock_memory *memory, size_t offset, page *backing) {
    size_t unit = memory->device->granule;
    if (offset % unit != 0 || backing->size > memory->size - offset || backing->device != memory->device ||
        memchr(memory->mapped + offset / unit, true, backing->size / unit) != nullptr) {
        return mock_report("map at offset %zu, which is misaligned, out of range or taken", offset);
    }
    if (mmap(memory->bytes + offset, backing->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
             backing->position) == MAP_FAILED) {
        abort();
    }
    memset(memory->mapped + offset / unit, true, backing->size / unit);
    mapping *made = mock_new(sizeof *made);
    *made = (mapping){.address = memory->pointer + offset, .page = backing};
    list_append(&mappings, &made->link);
    backing->mapping_count++;
    mock_count(MOCK_OBJECT_MAPPING, 1);
    return YARD_OK;
}

static yard_status map(yard_backend_device *device, void *address, const uint64_t *pages, size_t count,
                       size_t page_size) {
    YARD_TRY(mock_enter(MOCK_PAGE_MAP));
    mock_memory *memory = mock_memory_at(address);
    if (memory == nullptr || memory->mapped == nullptr || memory->device != device) {
        return mock_report("map outside any reservation");
    }
    size_t offset = (size_t)((char *)address - memory->pointer);
    yard_status status = YARD_OK;
    lock_acquire(&mock_guard);
    for (size_t i = 0; i < count && status == YARD_OK; i++) {
        page *backing = (page *)(uintptr_t)pages[i];
        status = backing->size == page_size ? map_page(memory, offset + i * page_size, backing)
                                            : mock_report("map of a page with the wrong size");
    }
    lock_release(&mock_guard);
    return status;
}

/// Locked.
static bool forget_mapping(const void *address, size_t page_size) {
    LIST_EACH(link, &mappings) {
        mapping *found = CONTAINER_OF(link, mapping, link);
        if (found->address == address && found->page->size == page_size) {
            found->page->mapping_count--;
            list_remove(link);
            free(found);
            mock_count(MOCK_OBJECT_MAPPING, -1);
            return true;
        }
    }
    return false;
}

static void unmap(yard_backend_device *device, void *address, size_t page_size) {
    mock_memory *memory = mock_memory_at(address);
    if (memory == nullptr || memory->mapped == nullptr) {
        mock_report("unmap outside any reservation");
        return;
    }
    size_t offset = (size_t)((char *)address - memory->pointer);
    bool is_in_use = mock_is_in_use((mock_range){memory->bytes + offset, page_size}, nullptr);
    lock_acquire(&mock_guard);
    if (!forget_mapping(address, page_size)) {
        mock_report("unmap at offset %zu, where no such page is mapped", offset);
    } else {
        memset(memory->mapped + offset / device->granule, false, page_size / device->granule);
    }
    lock_release(&mock_guard);
    if (is_in_use) {
        mock_report("unmap at offset %zu under pending work", offset);
    } else if (mmap(memory->bytes + offset, page_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                    0) == MAP_FAILED) {
        abort();
    }
}

const yard_backend_pages mock_pages = {granule, reserve, unreserve, create, destroy, map, unmap};
