// The mock drivers' imports and exports.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/mock/driver.h"

static yard_status import_host(const yard_external *external, mock_memory *memory) {
    memory->kind = memory->device->variant == MOCK_HANDLES ? YARD_MEMORY_DEVICE : YARD_MEMORY_HOST;
    memory->bytes = (char *)external->pointer + external->offset;
    return YARD_OK;
}

static yard_status import_descriptor(const yard_external *external, mock_memory *memory, size_t *offset) {
    struct stat file;
    if (fstat(external->descriptor, &file) != 0) {
        return yard_fail(YARD_INVALID_ARGUMENT, "descriptor %d is not open", external->descriptor);
    }
    memory->size = (size_t)file.st_size;
    if (external->offset > memory->size || external->size > memory->size - external->offset) {
        return yard_fail(YARD_OUT_OF_RANGE, "the descriptor has only %zu bytes", memory->size);
    }
    memory->bytes = mock_map_bytes(memory->size, PROT_READ | (external->read_only ? 0 : PROT_WRITE),
                                   external->descriptor);
    memory->owns_bytes = true;
    memory->is_protected = external->source == YARD_SOURCE_PROTECTED;
    *offset = external->offset;
    return YARD_OK;
}

static yard_status import_native(const yard_external *external, mock_memory *memory, size_t *offset) {
    bool is_handle = memory->device->variant == MOCK_HANDLES;
    const mock_memory *owner =
        is_handle ? mock_memory_of_handle(external->pointer) : mock_memory_at(external->pointer);
    if (owner == nullptr || owner->device != memory->device) {
        return yard_fail(YARD_INVALID_ARGUMENT, "the memory is not of this device's context");
    }
    size_t start = external->offset + (is_handle ? 0 : (size_t)((char *)external->pointer - owner->pointer));
    if (start > owner->size || external->size > owner->size - start) {
        return yard_fail(YARD_OUT_OF_RANGE, "the allocation has only %zu bytes", owner->size);
    }
    memory->kind = owner->kind;
    memory->bytes = owner->bytes + start;
    memory->pointer = is_handle ? nullptr : owner->pointer + start;
    *offset = 0;
    return YARD_OK;
}

static yard_status import_source(const yard_external *external, mock_memory *memory, size_t *offset) {
    switch (external->source) {
    case YARD_SOURCE_HOST:
        return import_host(external, memory);
    case YARD_SOURCE_NATIVE:
        return import_native(external, memory, offset);
    default:
        return import_descriptor(external, memory, offset);
    }
}

static yard_status import(yard_backend_device *device, const yard_external *external,
                          yard_backend_memory *out, size_t *offset) {
    YARD_TRY(mock_enter(MOCK_IMPORT));
    mock_memory *memory = mock_memory_new(device, YARD_MEMORY_DEVICE, external->size);
    *offset = 0;
    yard_status status = import_source(external, memory, offset);
    if (status != YARD_OK) {
        free(memory);
        return status;
    }
    *out = mock_memory_publish(memory);
    return YARD_OK;
}

static yard_status export_native(yard_backend_device *device, yard_backend_address at, yard_external *out) {
    YARD_TRY(mock_enter(MOCK_EXPORT));
    bool is_handle = device->variant == MOCK_HANDLES;
    out->pointer = is_handle ? at.handle : at.pointer;
    out->offset = is_handle ? at.offset : 0;
    return YARD_OK;
}

static yard_status allocate_exportable(yard_backend_device *device, size_t size, size_t alignment,
                                       yard_backend_memory *out) {
    YARD_TRY(mock_enter(MOCK_ALLOCATE));
    size_t rounded = (size + device->granule - 1) / device->granule * device->granule;
    YARD_TRY(mock_charge(device, YARD_MEMORY_DEVICE, (ptrdiff_t)rounded));
    mock_memory *memory = mock_memory_new(device, YARD_MEMORY_DEVICE, rounded);
    memory->descriptor = memfd_create("mock export", MFD_CLOEXEC);
    if (ftruncate(memory->descriptor, (off_t)rounded) != 0) {
        abort();
    }
    memory->bytes = mock_map_bytes(rounded, PROT_READ | PROT_WRITE, memory->descriptor);

    size_t boundary = alignment > device->granule ? alignment : device->granule;
    char *start = mock_map_bytes(rounded + boundary, PROT_NONE, -1);
    size_t lead = -(uintptr_t)start % boundary;
    munmap(start, lead);
    munmap(start + lead + rounded, boundary - lead);
    memory->pointer = start + lead;
    memory->owns_pointer = memory->owns_bytes = memory->is_counted = true;
    *out = mock_memory_publish(memory);
    return YARD_OK;
}

static yard_status export_descriptor(yard_backend_device *device, void *handle, int *descriptor) {
    YARD_TRY(mock_enter(MOCK_EXPORT));
    const mock_memory *memory = mock_memory_of_handle(handle);
    if (memory == nullptr || memory->device != device || memory->descriptor < 0) {
        return mock_report("export of memory that was not allocated for it");
    }
    *descriptor = fcntl(memory->descriptor, F_DUPFD_CLOEXEC, 0);
    return YARD_OK;
}

const yard_backend_sharing mock_sharing = {import, export_native, allocate_exportable, export_descriptor};
