// What the files of the CPU backend share.
#pragma once

#include <sys/mman.h>

#include "base/checked.h"
#include "base/lock.h"
#include "base/os.h"
#include "base/vector.h"
#include "memyard/backend.h"

constexpr int CPU_ALIGNMENT = 64;           ///< A cache line, and the widest vector.
constexpr int CPU_MAX_GROUP_THREADS = 1024; ///< As on GPUs, so that one launch suits both.
constexpr int CPU_MAX_SHARED_BYTES = 256 * 1024;

/// Part of the file that holds the pages.
typedef struct cpu_extent {
    uint64_t offset;
    size_t size;
} cpu_extent;

struct yard_backend_device {
    const yard_backend_host *host;
    uint64_t memory_size;

    lock guard;    ///< Of what follows.
    int page_file; ///< -1 until the first page is made.
    uint64_t page_file_size, page_bytes;
    size_t extent_count;
    VECTOR(cpu_extent) unused_extents; ///< Has room for them all, so that destroying a page cannot fail.
};

// memory.c

/// Fails with the cause in `errno`.
yard_status cpu_system_failure(const char *action, size_t size);

/// Fails unless `size` is within the machine's memory.
yard_status cpu_check_size(const yard_backend_device *device, size_t size);

/// Takes addresses for `size` bytes, which is a number of whole pages, as private memory.
yard_status cpu_map_aligned(size_t size, size_t alignment, int protection, void **out);

/// Whether the process's limit on the size of files leaves room for `size` bytes. Going past it is a signal.
bool cpu_file_may_hold(uint64_t size);

yard_status cpu_allocate(yard_backend_device *device, yard_memory_kind kind, size_t size,
                         yard_backend_memory *out);
void cpu_release(yard_backend_device *device, const yard_backend_memory *memory);
extern const yard_backend_pages cpu_pages;

// share.c

void cpu_release_shared(const yard_backend_memory *memory);
extern const yard_backend_sharing cpu_sharing;

// queue.c

/// Queued work. It gets the copies that cpu_submit() made. To fail, it returns yard_fail(...).
typedef yard_status (*cpu_work)(const yard_backend_host *host, const void *task, const void *data);

/// Queues `work` with a copy of `task`, and one of `data` that is aligned to CPU_ALIGNMENT.
yard_status cpu_submit(yard_backend_queue *queue, cpu_work work, const void *task, size_t task_size,
                       const void *data, size_t data_size);

/// Waits for the work submitted so far, and leaves its failure for the next cpu_queue_wait().
void cpu_queue_drain(yard_backend_queue *queue);
const yard_backend_host *cpu_queue_host(const yard_backend_queue *queue);

yard_status cpu_queue_create(yard_backend_device *device, yard_backend_queue **out);
void cpu_queue_destroy(yard_backend_queue *queue);
yard_status cpu_queue_wait(yard_backend_queue *queue, bool block);
yard_status cpu_call(yard_backend_queue *queue, void (*function)(void *context), void *context, bool blocks);

// event.c

yard_status cpu_queue_await(yard_backend_queue *queue, yard_backend_event *event);
yard_status cpu_event_record(yard_backend_queue *queue, bool timed, yard_backend_event **out);
void cpu_event_destroy(yard_backend_event *event);
yard_status cpu_event_wait(yard_backend_event *event, bool block);
yard_status cpu_event_elapsed(yard_backend_event *start, yard_backend_event *end, double *seconds);

// transfer.c

yard_status cpu_copy(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                     size_t size);
extern const yard_backend_transfers cpu_transfers;

// program.c

extern const yard_backend_kernels cpu_kernels;

// launch.c

yard_status cpu_occupancy(yard_backend_kernel *kernel, size_t shared_bytes, yard_occupancy *out);
yard_status cpu_launch(yard_backend_queue *queue, yard_backend_kernel *kernel, const yard_launch *launch,
                       const yard_backend_argument *arguments);
