// Reads PTX, cubins and fatbins, without the driver. The driver takes no size, so we check what it would
// read.
#pragma once

#include <ctype.h>
#include <stdlib.h>

#include "common/elf_image.h"

constexpr uint32_t FATBIN_MAGIC = 0xba55ed50U;

constexpr int ELF_MACHINE_CUDA = 190;
constexpr int MAX_OBJECT_NAME = 4096;

/// The whole of a fatbin's header.
typedef struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
} fatbin_header;

/// The start of the header of each image within.
typedef struct fatbin_entry {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
} fatbin_entry;

static inline const char *cubin_fault(const char *bytes, size_t size) {
    elf_image image;
    const char *fault = elf_open(bytes, size, &image);
    if (fault == nullptr && image.header.e_machine != ELF_MACHINE_CUDA) {
        return "it is an ELF file for another kind of processor";
    }
    return fault;
}

static inline const char *fatbin_fault(const char *bytes, size_t size) {
    const char *truncated = "it is a truncated fatbin";
    fatbin_header header;
    if (size < sizeof header) {
        return truncated;
    }
    memcpy(&header, bytes, sizeof header);
    if (header.header_size < sizeof header || header.header_size > size ||
        header.size > size - header.header_size) {
        return truncated;
    }
    size_t end = header.header_size + header.size;
    for (size_t at = header.header_size; at < end;) {
        fatbin_entry entry;
        if (end - at < sizeof entry) {
            return truncated;
        }
        memcpy(&entry, bytes + at, sizeof entry);
        if (entry.header_size < sizeof entry || entry.header_size > end - at ||
            entry.size > end - at - entry.header_size) {
            return truncated;
        }
        at += entry.header_size + entry.size;
    }
    return nullptr;
}

/// The first byte must be one that starts PTX, or the driver might take the image for a format with pointers.
static inline const char *ptx_fault(const char *bytes, size_t size) {
    size_t length = strnlen(bytes, size);
    if (length == 0 || strchr(" \t\r\n/.#", bytes[0]) == nullptr ||
        memmem(bytes, length, ".version", 8) == nullptr) {
        return "it is not PTX, a cubin or a fatbin";
    }
    return nullptr;
}

/// Returns what is wrong with the image, or null if the driver can read it safely once a NUL is added.
static inline const char *cuda_image_fault(const char *bytes, size_t size) {
    uint32_t magic = 0;
    memcpy(&magic, bytes, size < sizeof magic ? size : sizeof magic);
    if (magic == FATBIN_MAGIC) {
        return fatbin_fault(bytes, size);
    }
    return elf_has_magic(bytes, size) ? cubin_fault(bytes, size) : ptx_fault(bytes, size);
}

/// A variable that points at one constructor or destructor.
typedef struct image_object {
    char name[MAX_OBJECT_NAME];
    uint32_t priority;
} image_object;

/// Finds the next name of the form <prefix>..._<priority> from `*at`. Names are plain text in PTX, in a
/// cubin's string table and in a fatbin that is not compressed. One may turn up several times.
static inline bool cuda_image_next_object(const char *bytes, size_t size, const char *prefix, size_t *at,
                                          image_object *out) {
    for (const char *start; (start = memmem(bytes + *at, size - *at, prefix, strlen(prefix))) != nullptr;) {
        const char *end = start + strlen(prefix);
        while (end < bytes + size && (isalnum((unsigned char)*end) || *end == '_' || *end == '$')) {
            end++;
        }
        *at = (size_t)(end - bytes);
        size_t length = (size_t)(end - start);
        const char *digits = (const char *)memrchr(start, '_', length) + 1;
        if (length < sizeof out->name && digits < end && isdigit((unsigned char)*digits)) {
            memcpy(out->name, start, length);
            out->name[length] = '\0';
            out->priority = (uint32_t)strtoul(out->name + (digits - start), nullptr, 10);
            return true;
        }
    }
    return false;
}
