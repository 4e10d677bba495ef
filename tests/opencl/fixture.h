// What the OpenCL tests share: an open device with a few kernels, and memory to import.
#pragma once

#include "memyard/memyard.h"
#include "support/test.h"

constexpr int WORDS = 1024;
constexpr int BYTES = WORDS * sizeof(uint32_t);

typedef struct fixture {
    yard_runtime *runtime;
    yard_device *device;
    const yard_device_info *info;
    yard_queue *queue;
    yard_program *program; ///< Loaded on first use.
} fixture;

/// Opens the device that MEMYARD_TEST_DEVICE names, else opencl:0. The backend is registered by its table.
bool fixture_open(fixture *self);
void fixture_close(fixture *self);

/// The source of fixture_kernel()'s program.
extern const char fixture_source[];

yard_kernel *fixture_kernel(fixture *self, const char *name);

/// Device memory that holds `first`, `first` + 1 and so on.
yard_span fixture_counting(fixture *self, size_t size, uint32_t first);

/// Adds `amount` to each word of `span` with a kernel.
yard_status fixture_add(fixture *self, yard_queue *queue, yard_span span, uint32_t amount);

void count_from(uint32_t *words, size_t size, uint32_t first);
void assert_counts_from(const uint32_t *words, size_t size, uint32_t first);
void assert_span_counts_from(fixture *self, yard_span span, uint32_t first);

/// A memfd that counts from 0, and the test's own mapping of it.
typedef struct shared_file {
    int descriptor;
    uint32_t *words;
    size_t size;
} shared_file;

shared_file shared_file_create(size_t size);
void shared_file_destroy(shared_file file);
