// What the parts of the mock drivers share.
#pragma once

#include "base/list.h"
#include "base/lock.h"
#include "support/mock.h"

typedef enum mock_variant {
    MOCK_DISCRETE,
    MOCK_SLABS,
    MOCK_HANDLES,
} mock_variant;

struct yard_backend_device {
    const char *id;
    size_t granule;
    size_t held[YARD_MEMORY_ORDINARY];
    mock_variant variant;
    bool in_host_function;
};

typedef enum mock_object {
    MOCK_OBJECT_STATE,
    MOCK_OBJECT_DEVICE,
    MOCK_OBJECT_MEMORY,
    MOCK_OBJECT_PAGE,
    MOCK_OBJECT_MAPPING,
    MOCK_OBJECT_QUEUE,
    MOCK_OBJECT_EVENT,
    MOCK_OBJECT_PROGRAM,
    MOCK_OBJECT_KERNEL,
    MOCK_OBJECT_COUNT,
} mock_object;

/// An allocation, an import or a reservation.
typedef struct mock_memory {
    list link;
    yard_backend_device *device;
    yard_memory_kind kind;
    char *pointer; ///< What the core sees, if anything. In device memory it faults.
    char *bytes;   ///< Where the contents are.
    size_t size;
    size_t skew;    ///< How far both pointers are into their mappings.
    bool *mapped;   ///< For each granule of a reservation.
    int descriptor; ///< Of exportable memory, else -1.
    bool owns_pointer, owns_bytes, is_counted, is_protected;
} mock_memory;

typedef struct mock_range {
    char *bytes;
    size_t size;
} mock_range;

/// A piece of queued work.
typedef struct mock_work mock_work;
struct mock_work {
    list link;
    bool (*run)(mock_work *work); ///< False if the work faults.
    void (*function)(void *context);
    void *context;
    bool blocks;
    yard_backend_event *signals, *awaits;
    const yard_backend_program *program;
    yard_backend_rows rows;
    char *copied; ///< What was read at submission. Freed with the work.
    size_t range_count;
    mock_range ranges[]; ///< A target, its source, the next target, and so on.
};

/// Guards everything. Functions marked "Locked" need it held.
extern lock mock_guard;

/// Zeroed memory. Never fails.
void *mock_new(size_t size);
void *mock_duplicate(const void *bytes, size_t size);
void mock_count(mock_object object, int change);
uint64_t mock_random_below(uint64_t bound);
void mock_delay();

/// Counts a call, and fails it if that is the cue.
yard_status mock_enter(mock_call call);

/// Records a breach of the contract, and returns a failure.
[[gnu::format(printf, 1, 2)]] yard_status mock_report(const char *format, ...);

/// Takes `size` from the device's capacity, or gives it back if `size` is negative.
yard_status mock_charge(yard_backend_device *device, yard_memory_kind kind, ptrdiff_t size);

/// Maps a file if `descriptor` is not negative. Never fails.
char *mock_map_bytes(size_t size, int protection, int descriptor);
mock_memory *mock_memory_new(yard_backend_device *device, yard_memory_kind kind, size_t size);
/// Gives the memory a pointer that suits its device and kind, and describes it for the core.
yard_backend_memory mock_memory_publish(mock_memory *memory);
void mock_memory_destroy(mock_memory *memory);
mock_memory *mock_memory_of_handle(const void *handle);
mock_memory *mock_memory_at(const void *pointer);

/// Finds the contents at an address, and checks that `device` may touch them.
yard_status mock_resolve(yard_backend_device *device, yard_backend_address at, size_t size, mock_range *out);

mock_work *mock_work_new(bool (*run)(mock_work *work), size_t range_count);
/// Takes over `work`, which is dropped unless `status` is YARD_OK. Returns `status`.
yard_status mock_submit(yard_backend_queue *queue, mock_work *work, yard_status status);
/// Submits work that has read ordinary memory, and may wait for the queue, as CUDA may.
yard_status mock_submit_pageable(yard_backend_queue *queue, mock_work *work, mock_range source);
yard_backend_device *mock_queue_device(const yard_backend_queue *queue);
bool mock_is_in_use(mock_range range, const yard_backend_program *program);

yard_status mock_allocate(yard_backend_device *device, yard_memory_kind kind, size_t size,
                          yard_backend_memory *out);
void mock_release(yard_backend_device *device, const yard_backend_memory *memory);
yard_status mock_queue_create(yard_backend_device *device, yard_backend_queue **out);
void mock_queue_destroy(yard_backend_queue *queue);
yard_status mock_queue_wait(yard_backend_queue *queue, bool block);
yard_status mock_queue_await(yard_backend_queue *queue, yard_backend_event *event);
yard_status mock_copy(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                      size_t size);
yard_status mock_queue_call(yard_backend_queue *queue, void (*function)(void *context), void *context,
                            bool blocks);
yard_status mock_event_record(yard_backend_queue *queue, bool timed, yard_backend_event **out);
void mock_event_destroy(yard_backend_event *event);
yard_status mock_event_wait(yard_backend_event *event, bool block);
yard_status mock_event_elapsed(yard_backend_event *start, yard_backend_event *end, double *seconds);

extern const yard_backend_transfers mock_discrete_transfers, mock_handle_transfers;
extern const yard_backend_natives mock_natives;
extern const yard_backend_pages mock_pages;
extern const yard_backend_sharing mock_sharing;
extern const yard_backend_kernels mock_kernels;
