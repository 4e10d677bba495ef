// What the files of the Offload API's benchmark share.
#pragma once

#include "OffloadAPI.h"
#include "harness.h"

/// The first device that is not the host, or null if there is none; and the host.
extern ol_device_handle_t device, host;

static inline void offload_ok(ol_result_t result) {
    if (result != OL_SUCCESS) {
        bench_fail("%s", result->Details);
    }
}

static inline void *allocate(ol_alloc_type_t type, size_t size) {
    void *pointer = nullptr;
    offload_ok(olMemAlloc(device, type, size, &pointer));
    return pointer;
}

/// Reports the time of one operation, beside the peer's for the same row.
void record(bench_row *row, double seconds);

static inline void measure(bench_row *row, void (*step)(void *context, size_t round), void *context) {
    record(row, bench_time(row, (bench_side){step, context}));
}

void measure_allocations();
void measure_lookups();
void measure_host_copies();
void measure_copies();
void measure_queues();
