// The mock drivers' allocations, and the check of every address that they are given.
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/mock/driver.h"

/// What malloc promises, and less than any caller wants.
constexpr int POOR_ALIGNMENT = 16;

static list memories = {&memories, &memories};

char *mock_map_bytes(size_t size, int protection, int descriptor) {
    int flags = descriptor >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *bytes = mmap(nullptr, size, protection, flags, descriptor, 0);
    if (bytes == MAP_FAILED) {
        abort();
    }
    return bytes;
}

mock_memory *mock_memory_new(yard_backend_device *device, yard_memory_kind kind, size_t size) {
    mock_memory *memory = mock_new(sizeof *memory);
    *memory = (mock_memory){.device = device, .kind = kind, .size = size, .descriptor = -1};
    return memory;
}

yard_backend_memory mock_memory_publish(mock_memory *memory) {
    bool on_host = memory->kind != YARD_MEMORY_DEVICE;
    if (on_host) {
        memory->pointer = memory->bytes;
    } else if (memory->pointer == nullptr && memory->device->variant != MOCK_HANDLES) {
        memory->pointer = mock_map_bytes(memory->skew + memory->size, PROT_NONE, -1) + memory->skew;
        memory->owns_pointer = true;
    }
    lock_acquire(&mock_guard);
    list_append(&memories, &memory->link);
    lock_release(&mock_guard);
    mock_count(MOCK_OBJECT_MEMORY, 1);
    return (yard_backend_memory){memory, memory->pointer, memory->size, memory->kind, on_host};
}

void mock_memory_destroy(mock_memory *memory) {
    lock_acquire(&mock_guard);
    list_remove(&memory->link);
    lock_release(&mock_guard);
    mock_count(MOCK_OBJECT_MEMORY, -1);

    if (memory->is_counted) {
        mock_charge(memory->device, memory->kind, -(ptrdiff_t)memory->size);
    }
    if (memory->owns_pointer) {
        munmap(memory->pointer - memory->skew, memory->skew + memory->size);
    }
    if (memory->owns_bytes) {
        munmap(memory->bytes - memory->skew, memory->skew + memory->size);
    }
    if (memory->descriptor >= 0) {
        close(memory->descriptor);
    }
    free(memory->mapped);
    free(memory);
}

static mock_memory *find(const void *handle, const void *pointer) {
    mock_memory *found = nullptr;
    lock_acquire(&mock_guard);
    LIST_EACH(link, &memories) {
        mock_memory *memory = CONTAINER_OF(link, mock_memory, link);
        bool holds =
            memory->pointer != nullptr && (uintptr_t)pointer - (uintptr_t)memory->pointer < memory->size;
        if (memory == handle || holds) {
            found = memory;
            break;
        }
    }
    lock_release(&mock_guard);
    return found;
}

mock_memory *mock_memory_of_handle(const void *handle) {
    return find(handle, nullptr);
}

mock_memory *mock_memory_at(const void *pointer) {
    return find(nullptr, pointer);
}

yard_status mock_allocate(yard_backend_device *device, yard_memory_kind kind, size_t size,
                          yard_backend_memory *out) {
    YARD_TRY(mock_enter(MOCK_ALLOCATE));
    if (size == 0 || kind >= YARD_MEMORY_ORDINARY ||
        (kind == YARD_MEMORY_MANAGED && device->variant != MOCK_DISCRETE)) {
        return mock_report("allocate of %zu bytes of kind %d", size, (int)kind);
    }
    YARD_TRY(mock_charge(device, kind, size > PTRDIFF_MAX ? PTRDIFF_MAX : (ptrdiff_t)size));
    mock_memory *memory = mock_memory_new(device, kind, size);
    memory->skew = device->variant == MOCK_SLABS ? POOR_ALIGNMENT : 0;
    memory->bytes = mock_map_bytes(memory->skew + size, PROT_READ | PROT_WRITE, -1) + memory->skew;
    memory->owns_bytes = memory->is_counted = true;
    *out = mock_memory_publish(memory);
    return YARD_OK;
}

void mock_release(yard_backend_device *device, const yard_backend_memory *memory) {
    mock_memory *ours = mock_memory_of_handle(memory->handle);
    if (ours == nullptr || ours->device != device || ours->pointer != memory->pointer ||
        ours->size != memory->size || ours->kind != memory->kind) {
        mock_report("release of memory that %s did not give", device->id);
    } else if (mock_is_in_use((mock_range){ours->bytes, ours->size}, nullptr)) {
        mock_report("release of %zu bytes under pending work", ours->size);
    } else {
        mock_memory_destroy(ours);
    }
}

static bool is_backed(const mock_memory *memory, size_t offset, size_t size) {
    if (memory->mapped == nullptr || size == 0) {
        return true;
    }
    size_t granule = memory->device->granule;
    bool backed = true;
    lock_acquire(&mock_guard);
    for (size_t i = offset / granule; i <= (offset + size - 1) / granule; i++) {
        backed &= memory->mapped[i];
    }
    lock_release(&mock_guard);
    return backed;
}

static yard_status check_handle(const mock_memory *memory, yard_backend_address at) {
    if (memory == nullptr) {
        return mock_report("a handle that the driver does not know");
    }
    if (at.pointer != (memory->pointer == nullptr ? nullptr : memory->pointer + at.offset)) {
        return mock_report("an address whose pointer and offset disagree");
    }
    if (at.kind != memory->kind) {
        return mock_report("memory of kind %d labelled %d", (int)memory->kind, (int)at.kind);
    }
    return YARD_OK;
}

yard_status mock_resolve(yard_backend_device *device, yard_backend_address at, size_t size, mock_range *out) {
    const mock_memory *memory = find(at.handle, at.handle == nullptr ? at.pointer : nullptr);
    if (at.handle != nullptr) {
        YARD_TRY(check_handle(memory, at));
    } else if (at.kind == YARD_MEMORY_ORDINARY && (memory == nullptr || memory->kind != YARD_MEMORY_DEVICE)) {
        *out = (mock_range){at.pointer, size};
        return at.pointer == nullptr ? mock_report("a NULL address") : YARD_OK;
    }
    if (memory == nullptr || memory->device->variant != device->variant) {
        return mock_report("%s was given an address of kind %d that it cannot reach", device->id,
                           (int)at.kind);
    }
    size_t offset = at.handle != nullptr ? at.offset : (size_t)((char *)at.pointer - memory->pointer);
    if (offset > memory->size || size > memory->size - offset) {
        return mock_report("%zu bytes at offset %zu of an allocation of %zu", size, offset, memory->size);
    }
    if (!is_backed(memory, offset, size)) {
        return mock_report("%zu bytes at offset %zu of a reservation are not all mapped", size, offset);
    }
    *out = (mock_range){memory->bytes + offset, size};
    return YARD_OK;
}
