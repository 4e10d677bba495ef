// Puts the built kernels into the program, so that it needs no files.
#include "images.h"

#include <string.h>

static const unsigned char cpu[] = {
#embed CPU_IMAGE
};

static const unsigned char opencl[] = {
#embed "kernels.c"
};

#ifdef CUDA_IMAGE
static const unsigned char cuda[] = {
#embed CUDA_IMAGE
};
#endif

kernel_image image_for(const char *backend) {
#ifdef CUDA_IMAGE
    if (strcmp(backend, "cuda") == 0) {
        return (kernel_image){cuda, sizeof cuda};
    }
#endif
    if (strcmp(backend, "opencl") == 0) {
        return (kernel_image){opencl, sizeof opencl};
    }
    return strcmp(backend, "cpu") == 0 ? (kernel_image){cpu, sizeof cpu} : (kernel_image){};
}
