// Drives a backend's tables directly, and the tests that the CPU and CUDA backends both take.
//
// The conformance suite reaches a backend only by the routes that the core chooses. These take the others
// too.
#pragma once

#include "memyard/backend.h"
#include "support/test.h"

constexpr int RIG_BYTES = 4 << 20;

typedef struct backend_rig {
    const yard_backend *table;
    yard_backend_state *state;
    yard_device_info info;
    yard_backend_device *device;
    yard_backend_queue *queue;
    yard_backend_memory on_device, on_host; ///< RIG_BYTES each.
} backend_rig;

extern backend_rig rig;

/// Fails if the backend cannot start.
yard_status rig_open(const yard_backend *table);
void rig_close();

yard_backend_address rig_address(const void *pointer, yard_memory_kind kind);

/// Both wait.
void rig_write(void *device_pointer, const void *bytes, size_t size);
void rig_read(void *bytes, const void *device_pointer, size_t size);

/// Returns `size` seeded bytes, to be freed.
unsigned char *rig_noise(size_t size, uint64_t seed);

/// Runs the common tests, and returns how many failed.
int rig_run_common_tests();
