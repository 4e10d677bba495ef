// Private memory, and pages that can be mapped at several addresses because they are parts of one memfd.
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cpu.h"

/// A page costs nothing until it is touched, and a trace from a larger machine can be replayed without that.
constexpr int OVERCOMMIT = 8;

yard_status cpu_system_failure(const char *action, size_t size) {
    int cause = errno;
    return yard_fail(cause == ENOMEM || cause == ENOSPC ? YARD_OUT_OF_MEMORY : YARD_SYSTEM_ERROR,
                     "cannot %s %s: %s", action, yard_size_text_of(size).text, strerror(cause));
}

// The system would promise any size, and kill the process when it is touched.
yard_status cpu_check_size(const yard_backend_device *device, size_t size) {
    if (size > device->memory_size) {
        return yard_fail(YARD_OUT_OF_MEMORY, "cannot allocate %s: the machine has %s",
                         yard_size_text_of(size).text, yard_size_text_of(device->memory_size).text);
    }
    return YARD_OK;
}

bool cpu_file_may_hold(uint64_t size) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
           (limit.rlim_cur == RLIM_INFINITY || size <= limit.rlim_cur);
}

yard_status cpu_map_aligned(size_t size, size_t alignment, int protection, void **out) {
    size_t slack = alignment > (size_t)getpagesize() ? alignment : 0;
    size_t padded = size + MIN(slack, SIZE_MAX - size);
    char *start = mmap(nullptr, padded, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        errno = errno == EINVAL ? ENOMEM : errno; // That is how Valgrind says that it lacks the addresses.
        return cpu_system_failure("map", size);
    }
    size_t before = slack == 0 ? 0 : align_up((uintptr_t)start, alignment) - (uintptr_t)start;
    if (before > 0) {
        munmap(start, before);
    }
    if (slack > before) {
        munmap(start + before + size, slack - before);
    }
    *out = start + before;
    return YARD_OK;
}

yard_status cpu_allocate(yard_backend_device *device, yard_memory_kind kind, size_t size,
                         yard_backend_memory *out) {
    YARD_TRY(cpu_check_size(device, size));
    bool huge = size >= HUGE_PAGE;
    size = align_up(size, (size_t)getpagesize());
    void *pointer = nullptr;
    YARD_TRY(cpu_map_aligned(size, huge ? HUGE_PAGE : 1, PROT_READ | PROT_WRITE, &pointer));
    if (huge) {
        madvise(pointer, size, MADV_HUGEPAGE);
    }
    *out = (yard_backend_memory){.pointer = pointer, .size = size, .kind = kind, .host_accessible = true};
    return YARD_OK;
}

void cpu_release(yard_backend_device *, const yard_backend_memory *memory) {
    if (memory->handle == nullptr) {
        munmap(memory->pointer, memory->size);
    } else {
        cpu_release_shared(memory);
    }
}

static size_t granule(yard_backend_device *) {
    return HUGE_PAGE;
}

static yard_status reserve(yard_backend_device *, size_t size, void **address) {
    return cpu_map_aligned(size, HUGE_PAGE, PROT_NONE, address);
}

static void unreserve(yard_backend_device *, void *address, size_t size) {
    munmap(address, size);
}

static bool reuse_extent(yard_backend_device *device, size_t size, uint64_t *offset) {
    cpu_extent *unused = device->unused_extents.items;
    for (size_t i = device->unused_extents.count; i-- > 0;) {
        if (unused[i].size == size) {
            *offset = unused[i].offset;
            unused[i] = unused[--device->unused_extents.count];
            return true;
        }
    }
    return false;
}

static yard_status add_extent(yard_backend_device *device, size_t size, uint64_t *offset) {
    YARD_TRY(VECTOR_RESERVE(&device->unused_extents, device->extent_count + 1));
    if (device->page_file < 0) {
        device->page_file = memfd_create("memyard-pages", MFD_CLOEXEC);
    }
    if (device->page_file < 0 || ftruncate(device->page_file, (off_t)(device->page_file_size + size)) != 0) {
        return cpu_system_failure("make a page of", size);
    }
    *offset = device->page_file_size;
    device->page_file_size += size;
    device->extent_count++;
    return YARD_OK;
}

static yard_status create_page(yard_backend_device *device, size_t size, uint64_t *page) {
    lock_acquire(&device->guard);
    yard_status status = YARD_OK;
    if (!range_fits(device->page_bytes, size, OVERCOMMIT * device->memory_size)) {
        status = yard_fail(
            YARD_OUT_OF_MEMORY, "cannot allocate a page: %s are in use, and the machine has %s",
            yard_size_text_of(device->page_bytes).text, yard_size_text_of(device->memory_size).text);
    }
    if (status == YARD_OK && !reuse_extent(device, size, page)) {
        status = add_extent(device, size, page);
    }
    if (status == YARD_OK) {
        device->page_bytes += size;
    }
    lock_release(&device->guard);
    return status;
}

static void destroy_page(yard_backend_device *device, uint64_t page, size_t size) {
    fallocate(device->page_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)page, (off_t)size);
    lock_acquire(&device->guard);
    device->unused_extents.items[device->unused_extents.count++] = (cpu_extent){page, size};
    device->page_bytes -= size;
    lock_release(&device->guard);
}

/// The addresses stay ours: a hole could be taken by any other mapping.
static void unmap_pages(yard_backend_device *, void *address, size_t size) {
    // NOLINTNEXTLINE(bugprone-unused-return-value): if it fails the old mapping stays, which harms nothing.
    (void)mmap(address, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

static yard_status map_pages(yard_backend_device *device, void *address, const uint64_t *pages, size_t count,
                             size_t page_size) {
    for (size_t first = 0, end = 0; first < count; first = end) {
        do {
            end++;
        } while (end < count && pages[end] == pages[end - 1] + page_size);
        if (mmap((char *)address + first * page_size, (end - first) * page_size, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_FIXED, device->page_file, (off_t)pages[first]) == MAP_FAILED) {
            yard_status status = cpu_system_failure("map", count * page_size);
            unmap_pages(device, address, end * page_size);
            return status;
        }
    }
    // A forked child would otherwise write to its parent's memory.
    madvise(address, count * page_size, MADV_DONTFORK);
    madvise(address, count * page_size, MADV_HUGEPAGE);
    return YARD_OK;
}

const yard_backend_pages cpu_pages = {
    .granule = granule,
    .reserve = reserve,
    .unreserve = unreserve,
    .create = create_page,
    .destroy = destroy_page,
    .map = map_pages,
    .unmap = unmap_pages,
};
