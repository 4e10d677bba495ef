// Any bytes are refused as a device image, or all that a loader would read of them lies within them.
#include "cuda/image.h"
#include "fuzzer.h"
#include "opencl/image.h"

static void read_as_elf(const uint8_t *data, size_t size) {
    elf_image image;
    if (elf_open(data, size, &image) != nullptr) {
        return;
    }
    for (size_t i = 0; i < image.header.e_phnum; i++) {
        Elf64_Phdr segment = elf_segment(&image, i);
        EXPECT(segment.p_filesz == 0 ||
               (segment.p_offset < size && segment.p_filesz <= size - segment.p_offset));
    }
}

static void read_as_cuda(const char *bytes, size_t size) {
    static const char prefix[] = "__init_array_object_";
    if (cuda_image_fault(bytes, size) != nullptr) {
        return;
    }
    image_object object;
    for (size_t at = 0; cuda_image_next_object(bytes, size, prefix, &at, &object);) {
        EXPECT(at <= size && strncmp(object.name, prefix, strlen(prefix)) == 0);
    }
}

static void read_as_opencl(const char *bytes, size_t size) {
    image_format format = image_format_of(bytes, size);
    // The compiler would stop at a NUL, and a SPIR-V reader takes whole words.
    EXPECT(format != IMAGE_SOURCE || memchr(bytes, '\0', size - 1) == nullptr);
    EXPECT(format != IMAGE_SPIRV || size % sizeof(uint32_t) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_as_elf(data, size);
    read_as_cuda((const char *)data, size);
    read_as_opencl((const char *)data, size);
    return 0;
}
