// The operators, in the part of C that the CPU, OpenCL and CUDA have in common.
//
// Tensors are channels of 32 x 32 floats. Each kernel writes `count` elements, one for each thread, from two
// inputs, of which the first has `channels` channels.

#define PARAMETERS MEMORY float *out, MEMORY const float *a, MEMORY const float *b, int count, int channels

#ifdef __OPENCL_VERSION__
#define MEMORY __global
#define FUNCTION static
#define KERNEL(name)                                                                                         \
    __kernel void name(PARAMETERS) {                                                                         \
        int i = (int)get_global_id(0);                                                                       \
        if (i < count) {                                                                                     \
            out[i] = name##_at(i, a, b, channels);                                                           \
        }                                                                                                    \
    }
#elif defined(__CUDACC__) // NOLINT(readability-use-concise-preprocessor-directives): too new for nvcc.
#define MEMORY
#define FUNCTION static __device__
#define KERNEL(name)                                                                                         \
    extern "C" __global__ void name(PARAMETERS) {                                                            \
        int i = (int)(blockIdx.x * blockDim.x + threadIdx.x);                                                \
        if (i < count) {                                                                                     \
            out[i] = name##_at(i, a, b, channels);                                                           \
        }                                                                                                    \
    }
#else
#include <memyard/cpu_kernel.h>
#define MEMORY
#define FUNCTION static
#define KERNEL(name)                                                                                         \
    YARD_CPU_KERNEL(name, PARAMETERS) {                                                                      \
        YARD_CPU_EACH_THREAD(group, i) {                                                                     \
            if ((int)i < arguments->count) {                                                                 \
                arguments->out[i] = name##_at((int)i, arguments->a, arguments->b, arguments->channels);      \
            }                                                                                                \
        }                                                                                                    \
    }
#endif

enum {
    SIDE = 32,
    PLANE = SIDE * SIDE
};

/// A 3 x 3 convolution of `a` with the weights `b`, with zeros beyond the border.
FUNCTION float convolve_at(int i, MEMORY const float *a, MEMORY const float *b, int channels) {
    float sum = 0;
    for (int tap = 0; tap < channels * 9; tap++) {
        int y = i % PLANE / SIDE + tap % 9 / 3 - 1, x = i % SIDE + tap % 3 - 1;
        if (y >= 0 && y < SIDE && x >= 0 && x < SIDE) {
            sum += a[tap / 9 * PLANE + y * SIDE + x] * b[i / PLANE * channels * 9 + tap];
        }
    }
    return sum;
}

FUNCTION float relu_at(int i, MEMORY const float *a, MEMORY const float *b, int channels) {
    (void)b, (void)channels;
    return a[i] > 0 ? a[i] : 0;
}

FUNCTION float add_at(int i, MEMORY const float *a, MEMORY const float *b, int channels) {
    (void)channels;
    return a[i] + b[i];
}

/// A fully connected layer over all of `a`, with the weights `b`.
FUNCTION float classify_at(int i, MEMORY const float *a, MEMORY const float *b, int channels) {
    float sum = 0;
    for (int j = 0; j < channels * PLANE; j++) {
        sum += a[j] * b[i * channels * PLANE + j];
    }
    return sum;
}

KERNEL(convolve)
KERNEL(relu)
KERNEL(add)
KERNEL(classify)
