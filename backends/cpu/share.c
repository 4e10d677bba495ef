// Importing pointers and descriptors, and memory that is exported as a memfd of its own.
#include <errno.h>
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/status.h"
#include "common/external.h"
#include "cpu.h"

/// The handle of all shared memory.
typedef struct shared {
    enum {
        SHARED_POINTER, ///< Someone else's mapping.
        SHARED_FILE,
        SHARED_DMA_BUFFER,
        SHARED_EXPORTABLE,
    } type;
    int descriptor; ///< Ours, or -1.
} shared;

static void sync_dma_buffer(int descriptor, uint64_t edge) {
    struct dma_buf_sync sync = {edge | DMA_BUF_SYNC_RW};
    while (ioctl(descriptor, DMA_BUF_IOCTL_SYNC, &sync) != 0 && (errno == EINTR || errno == EAGAIN)) {
    }
}

/// Also takes memory that is only partly made.
void cpu_release_shared(const yard_backend_memory *memory) {
    shared *handle = memory->handle;
    if (handle->type == SHARED_DMA_BUFFER) {
        sync_dma_buffer(handle->descriptor, DMA_BUF_SYNC_END);
    }
    if (handle->type != SHARED_POINTER && memory->pointer != nullptr) {
        munmap(memory->pointer, memory->size);
    }
    if (handle->descriptor >= 0) {
        close(handle->descriptor);
    }
    free(handle);
}

static yard_status start_shared(yard_backend_memory *out) {
    shared *handle = malloc(sizeof *handle);
    if (handle == nullptr) {
        return out_of_host_memory();
    }
    *handle = (shared){SHARED_POINTER, -1};
    *out = (yard_backend_memory){.handle = handle, .kind = YARD_MEMORY_DEVICE, .host_accessible = true};
    return YARD_OK;
}

static yard_status keep_if_ok(yard_status status, const yard_backend_memory *memory) {
    if (status != YARD_OK) {
        cpu_release_shared(memory);
    }
    return status;
}

static yard_status duplicate(int descriptor, int *out) {
    *out = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (*out < 0) {
        return yard_fail(YARD_SYSTEM_ERROR, "cannot duplicate a descriptor: %s", strerror(errno));
    }
    return YARD_OK;
}

static yard_status import_pointer(const yard_backend_host *host, const yard_external *external,
                                  yard_backend_memory *out) {
    YARD_TRY(external_check_mapped(host, external));
    out->pointer = (char *)external->pointer + external->offset;
    out->size = external->size;
    out->kind = external->source == YARD_SOURCE_HOST ? YARD_MEMORY_HOST : YARD_MEMORY_DEVICE;
    return YARD_OK;
}

static yard_status import_descriptor(const yard_backend_host *host, const yard_external *external,
                                     yard_backend_memory *out, size_t *offset) {
    descriptor_file file;
    YARD_TRY(descriptor_inspect(host, external->descriptor, &file));
    YARD_TRY(descriptor_map(host, external, &file, out, offset));
    shared *handle = out->handle;
    handle->type = SHARED_FILE;
    if (file.type == DESCRIPTOR_DMA_BUFFER) {
        // The processor has the buffer from here until the import ends.
        YARD_TRY(duplicate(external->descriptor, &handle->descriptor));
        handle->type = SHARED_DMA_BUFFER;
        sync_dma_buffer(handle->descriptor, DMA_BUF_SYNC_START);
    }
    return YARD_OK;
}

static yard_status import(yard_backend_device *device, const yard_external *external,
                          yard_backend_memory *out, size_t *offset) {
    if (external->source == YARD_SOURCE_PROTECTED) {
        return yard_fail(YARD_UNSUPPORTED, "the processor cannot use protected memory");
    }
    YARD_TRY(start_shared(out));
    *offset = 0;
    return keep_if_ok(external->source == YARD_SOURCE_DESCRIPTOR
                          ? import_descriptor(device->host, external, out, offset)
                          : import_pointer(device->host, external, out),
                      out);
}

static yard_status export_native(yard_backend_device *, yard_backend_address at, yard_external *out) {
    out->pointer = at.pointer;
    out->offset = 0;
    return YARD_OK;
}

/// The size is sealed, so that an importer cannot cut the memory from under us.
static yard_status map_new_file(size_t size, size_t alignment, yard_backend_memory *out) {
    int file = memfd_create("memyard-export", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    *(shared *)out->handle = (shared){SHARED_EXPORTABLE, file};
    if (file < 0 || ftruncate(file, (off_t)size) != 0 ||
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        return cpu_system_failure("make a memfd of", size);
    }
    YARD_TRY(cpu_map_aligned(size, alignment, PROT_NONE, &out->pointer));
    out->size = size;
    if (mmap(out->pointer, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED) {
        return cpu_system_failure("map", size);
    }
    madvise(out->pointer, size, MADV_DONTFORK);
    return YARD_OK;
}

static yard_status allocate_exportable(yard_backend_device *device, size_t size, size_t alignment,
                                       yard_backend_memory *out) {
    YARD_TRY(cpu_check_size(device, size));
    size = align_up(MAX(size, 1), (size_t)getpagesize());
    if (!cpu_file_may_hold(size)) {
        return yard_fail(YARD_OUT_OF_MEMORY, "cannot export %s: that is past the limit on the size of files",
                         yard_size_text_of(size).text);
    }
    YARD_TRY(start_shared(out));
    return keep_if_ok(map_new_file(size, alignment, out), out);
}

static yard_status export_descriptor(yard_backend_device *, void *handle, int *descriptor) {
    const shared *memory = handle;
    if (memory == nullptr || memory->type != SHARED_EXPORTABLE) {
        return yard_fail(YARD_UNSUPPORTED, "the memory was not allocated as exportable");
    }
    return duplicate(memory->descriptor, descriptor);
}

const yard_backend_sharing cpu_sharing = {
    .import = import,
    .export_native = export_native,
    .allocate_exportable = allocate_exportable,
    .export_descriptor = export_descriptor,
};
