// Checks other people's pointers and descriptors, so that a wrong one is an error and not a signal.
#pragma once

#include <errno.h>
#include <linux/magic.h>
#include <stdckdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "memyard/backend.h"

/// Fails unless the process has a mapping at every page of a host pointer's range.
static inline yard_status external_check_mapped(const yard_backend_host *host,
                                                const yard_external *external) {
    uintptr_t start = 0, end = 0;
    bool wraps = ckd_add(&start, (uintptr_t)external->pointer, external->offset) ||
                 ckd_add(&end, start, external->size) || end > INTPTR_MAX;
    uintptr_t page = start & ~(uintptr_t)(getpagesize() - 1);
    // This does nothing to the pages, and fails if one of them is missing.
    if (wraps || (msync((void *)page, end - page, MS_ASYNC) != 0 && errno == ENOMEM)) {
        return host->fail(YARD_OUT_OF_RANGE, "cannot import %zu bytes at %p: the mapped memory is shorter",
                          external->size, (void *)start);
    }
    return YARD_OK;
}

typedef struct descriptor_file {
    enum {
        DESCRIPTOR_OTHER,
        DESCRIPTOR_REGULAR, ///< A memfd, or a file on disk.
        DESCRIPTOR_DMA_BUFFER,
        DESCRIPTOR_DEVICE, ///< What a driver exports.
    } type;
    uint64_t size;
} descriptor_file;

static inline yard_status descriptor_inspect(const yard_backend_host *host, int descriptor,
                                             descriptor_file *out) {
    struct stat file;
    struct statfs system;
    *out = (descriptor_file){DESCRIPTOR_OTHER, 0};
    if (fstat(descriptor, &file) != 0) {
        return host->fail(YARD_INVALID_ARGUMENT, "cannot import descriptor %d: %s", descriptor,
                          strerror(errno));
    }
    if (fstatfs(descriptor, &system) == 0 && system.f_type == DMA_BUF_MAGIC) {
        out->type = DESCRIPTOR_DMA_BUFFER;
    } else if (S_ISREG(file.st_mode)) {
        out->type = DESCRIPTOR_REGULAR;
    } else if (S_ISCHR(file.st_mode)) {
        out->type = DESCRIPTOR_DEVICE;
    }
    out->size = (uint64_t)file.st_size;
    return YARD_OK;
}

/// Sets the `pointer` and `size` of `out` to a mapping that has the external memory at `*offset`.
static inline yard_status descriptor_map(const yard_backend_host *host, const yard_external *external,
                                         const descriptor_file *file, yard_backend_memory *out,
                                         size_t *offset) {
    int descriptor = external->descriptor;
    if (file->type != DESCRIPTOR_REGULAR && file->type != DESCRIPTOR_DMA_BUFFER) {
        return host->fail(YARD_INVALID_ARGUMENT,
                          "cannot import descriptor %d: it is not a memfd, file or dma-buf", descriptor);
    }
    if (external->offset > file->size || external->size > file->size - external->offset) {
        return host->fail(YARD_OUT_OF_RANGE,
                          "cannot import %zu bytes at offset %zu: descriptor %d is shorter, with %llu bytes",
                          external->size, external->offset, descriptor, (unsigned long long)file->size);
    }
    *offset = external->offset % (size_t)getpagesize();
    size_t size = *offset + (external->size == 0 ? 1 : external->size);
    void *pointer = mmap(nullptr, size, PROT_READ | (external->read_only ? 0 : PROT_WRITE), MAP_SHARED,
                         descriptor, (off_t)(external->offset - *offset));
    if (pointer == MAP_FAILED) {
        return host->fail(errno == ENOMEM ? YARD_OUT_OF_MEMORY : YARD_INVALID_ARGUMENT,
                          "cannot map descriptor %d to %s: %s", descriptor,
                          external->read_only ? "read" : "write, as read_only is not set", strerror(errno));
    }
    out->pointer = pointer;
    out->size = size;
    return YARD_OK;
}
