// Puts the built kernels into the program, so that it needs no files.
#include "images.h"

#include <string.h>

#define EMBED(name, path)                                                                                    \
    __asm__(".pushsection .rodata\n.balign 16\n" #name "_start: .incbin \"" path "\"\n" #name                \
            "_end:\n.popsection");                                                                           \
    extern const char name##_start[] __attribute__((visibility("hidden")));                                  \
    extern const char name##_end[] __attribute__((visibility("hidden")))

#define IMAGE(name) ((kernel_image){name##_start, (size_t)(name##_end - name##_start)})

EMBED(cpu, CPU_IMAGE);
EMBED(opencl, OPENCL_IMAGE);
#ifdef CUDA_IMAGE
EMBED(cuda, CUDA_IMAGE);
#endif

kernel_image image_for(const char *backend) {
#ifdef CUDA_IMAGE
    if (strcmp(backend, "cuda") == 0) {
        return IMAGE(cuda);
    }
#endif
    if (strcmp(backend, "opencl") == 0) {
        return IMAGE(opencl);
    }
    return strcmp(backend, "cpu") == 0 ? IMAGE(cpu) : (kernel_image){NULL, 0};
}
