// Tells images apart, and checks the lengths within those formats whose drivers trust them and crash.
#include "image.h"

#include <endian.h>

#include "common/elf_image.h"

constexpr uint32_t SPIRV_MAGIC = 0x07230203;
constexpr size_t SPIRV_HEADER_SIZE = 20;
constexpr uint32_t SPIRV_FUNCTION_END = 56;

// Where the fields of PoCL's header lie, in the versions of its format that are known to share them.
constexpr uint32_t POCL_OLDEST_VERSION = 9;
constexpr uint32_t POCL_NEWEST_VERSION = 12;
constexpr size_t POCL_VERSION_AT = 16;
constexpr size_t POCL_KERNEL_COUNT_AT = 20;
constexpr size_t POCL_FLAGS_AT = 24;
constexpr size_t POCL_FILE_COUNT_AT = 32;
constexpr size_t POCL_HEADER_SIZE = 77;
constexpr uint32_t POCL_HAS_VARIABLES = 1 << 1; ///< Their size then follows the header.

static const char pocl_magic[] = "poclbin";

static uint64_t little_endian_at(const char *image, size_t offset, size_t size) {
    uint64_t value = 0;
    memcpy(&value, image + offset, size);
    return le64toh(value);
}

/// Each instruction starts with its length, and a module with kernels ends with a function.
static bool is_whole_spirv(const char *image, size_t size) {
    uint64_t word = 0;
    size_t at = SPIRV_HEADER_SIZE;
    while (at + sizeof(uint32_t) <= size) {
        word = little_endian_at(image, at, sizeof(uint32_t));
        if (word >> 16 == 0) {
            return false;
        }
        at += (size_t)(word >> 16) * sizeof(uint32_t);
    }
    return at == size && (word & UINT16_MAX) == SPIRV_FUNCTION_END;
}

/// Files and then kernels follow the header. Each starts with its size, which for a file omits that field.
static bool is_whole_pocl_binary(const char *image, size_t size) {
    if (size < POCL_HEADER_SIZE) {
        return false;
    }
    uint64_t version = little_endian_at(image, POCL_VERSION_AT, sizeof(uint32_t));
    if (version < POCL_OLDEST_VERSION || version > POCL_NEWEST_VERSION) {
        return true;
    }
    uint64_t files = little_endian_at(image, POCL_FILE_COUNT_AT, sizeof(uint32_t));
    uint64_t records = files + little_endian_at(image, POCL_KERNEL_COUNT_AT, sizeof(uint32_t));
    bool has_variables = little_endian_at(image, POCL_FLAGS_AT, sizeof(uint64_t)) & POCL_HAS_VARIABLES;
    size_t at = POCL_HEADER_SIZE + (has_variables ? sizeof(uint64_t) : 0);
    for (uint64_t i = 0; i < records; i++) {
        if (at + sizeof(uint64_t) > size) {
            return false;
        }
        uint64_t length = little_endian_at(image, at, sizeof length);
        at += i < files ? sizeof length : 0;
        if (length > size - at || (i >= files && length == 0)) {
            return false;
        }
        at += (size_t)length;
    }
    return true;
}

static bool is_whole_binary(const char *image, size_t size) {
    if (elf_has_magic(image, size)) {
        elf_image elf;
        return size > EI_CLASS && (image[EI_CLASS] != ELFCLASS64 || elf_open(image, size, &elf) == nullptr);
    }
    bool is_pocl = memcmp(image, pocl_magic, size < sizeof pocl_magic ? size : sizeof pocl_magic) == 0;
    return !is_pocl || is_whole_pocl_binary(image, size);
}

static bool contains(const char *text, size_t length, const char *words) {
    return memmem(text, length, words, strlen(words)) != nullptr;
}

image_format image_format_of(const char *image, size_t size) {
    if (size >= sizeof(uint32_t) && little_endian_at(image, 0, sizeof(uint32_t)) == SPIRV_MAGIC) {
        return is_whole_spirv(image, size) ? IMAGE_SPIRV : IMAGE_TRUNCATED;
    }
    size_t length = strnlen(image, size);
    // NVIDIA's binaries are PTX, which is text too.
    bool is_ptx = contains(image, length, "\n.version ") && contains(image, length, "\n.target ");
    if (length != 0 && length + 1 >= size && !is_ptx) {
        return IMAGE_SOURCE;
    }
    return is_whole_binary(image, size) ? IMAGE_BINARY : IMAGE_TRUNCATED;
}
