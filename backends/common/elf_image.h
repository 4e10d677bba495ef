// Reads 64-bit little-endian ELF images, which may be cut short and may lie at any alignment.
//
// Loaders take no size and trust an image's offsets, so we check those first.
#pragma once

#include <elf.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct elf_image {
    const unsigned char *bytes;
    size_t size;
    Elf64_Ehdr header;
} elf_image;

static inline bool elf_has_magic(const void *bytes, size_t size) {
    return size >= SELFMAG && memcmp(bytes, ELFMAG, SELFMAG) == 0;
}

static inline bool elf_holds(const elf_image *image, uint64_t offset, uint64_t size) {
    return offset <= image->size && size <= image->size - offset;
}

static inline Elf64_Phdr elf_segment(const elf_image *image, size_t index) {
    Elf64_Phdr segment;
    memcpy(&segment, image->bytes + image->header.e_phoff + index * sizeof segment, sizeof segment);
    return segment;
}

static inline Elf64_Shdr elf_section(const elf_image *image, size_t index) {
    Elf64_Shdr section;
    memcpy(&section, image->bytes + image->header.e_shoff + index * sizeof section, sizeof section);
    return section;
}

static inline bool elf_holds_segments(const elf_image *image) {
    const Elf64_Ehdr *header = &image->header;
    if (header->e_phnum > 0 && (header->e_phentsize != sizeof(Elf64_Phdr) ||
                                !elf_holds(image, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)))) {
        return false;
    }
    for (size_t i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment = elf_segment(image, i);
        if (segment.p_filesz > 0 && !elf_holds(image, segment.p_offset, segment.p_filesz)) {
            return false;
        }
    }
    return true;
}

static inline bool elf_holds_sections(const elf_image *image) {
    const Elf64_Ehdr *header = &image->header;
    if (header->e_shnum > 0 && (header->e_shentsize != sizeof(Elf64_Shdr) ||
                                !elf_holds(image, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)))) {
        return false;
    }
    for (size_t i = 0; i < header->e_shnum; i++) {
        Elf64_Shdr section = elf_section(image, i);
        // Some of a vendor's own types take no room in the file, and only the vendor knows which.
        bool in_file =
            section.sh_type != SHT_NULL && section.sh_type != SHT_NOBITS && section.sh_type < SHT_LOPROC;
        if (in_file && !elf_holds(image, section.sh_offset, section.sh_size)) {
            return false;
        }
    }
    return true;
}

/// Returns what is wrong with the image, or null if all its parts lie within it.
static inline const char *elf_open(const void *bytes, size_t size, elf_image *out) {
    *out = (elf_image){.bytes = bytes, .size = size};
    if (!elf_has_magic(bytes, size)) {
        return "it is not an ELF file";
    }
    if (size < sizeof out->header) {
        return "it is truncated within its header";
    }
    memcpy(&out->header, bytes, sizeof out->header);
    if (out->header.e_ident[EI_CLASS] != ELFCLASS64 || out->header.e_ident[EI_DATA] != ELFDATA2LSB) {
        return "it is not for a 64-bit little-endian machine";
    }
    if (!elf_holds_segments(out) || !elf_holds_sections(out)) {
        return "it is truncated, or its tables are damaged";
    }
    return nullptr;
}
