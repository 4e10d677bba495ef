// The tables that a backend fills in. memyard's own backends use nothing else.
//
// The core validates every argument, pools memory, stages copies and orders work across devices, so a backend
// only translates to its driver. Every function may be called from several threads at once, on one queue too.
// A function that fails returns `host->fail(...)`, and the core puts the device's id before the message.
#ifndef MEMYARD_BACKEND_H
#define MEMYARD_BACKEND_H

#include <pthread.h>

#include "memyard/copy.h"
#include "memyard/kernel.h"
#include "memyard/share.h"

/// A backend loads if its major matches the library's and its minor is not newer.
#define YARD_BACKEND_MAJOR 1
#define YARD_BACKEND_MINOR 0

/// Each backend defines these as it likes.
typedef struct yard_backend_state yard_backend_state;
typedef struct yard_backend_device yard_backend_device;
typedef struct yard_backend_queue yard_backend_queue;
typedef struct yard_backend_event yard_backend_event;
typedef struct yard_backend_program yard_backend_program;
typedef struct yard_backend_kernel yard_backend_kernel;

/// What the core offers, so that a module need not link the library. It outlives the backend's state.
typedef struct yard_backend_host yard_backend_host;
struct yard_backend_host {
    yard_status (*fail)(yard_status status, const char *format, ...) __attribute__((format(printf, 2, 3)));
    const char *(*error_message)(void);
    /// Calls `run` for each index below `count` on the runtime's threads and this one, and waits.
    void (*parallel_for)(const yard_backend_host *host, size_t count,
                         void (*run)(void *context, size_t index), void *context);
    unsigned threads;
    /// Starts a thread that leaves signals to the application's threads. False if the system refuses.
    bool (*start_thread)(pthread_t *thread, void *(*run)(void *context), void *context);
};

/// What the driver allocated or imported. At least one of `handle` and `pointer` is set.
typedef struct yard_backend_memory {
    void *handle;
    void *pointer;
    size_t size;
    yard_memory_kind kind;
    bool host_accessible; ///< The host may use `pointer` without mapping it.
} yard_backend_memory;

/// One byte of such memory. `handle` is NULL for ordinary memory, for other libraries' pointers, and within
/// a reservation of virtual memory.
typedef struct yard_backend_address {
    void *handle;
    size_t offset; ///< From the start of the handle's memory.
    void *pointer; ///< The byte itself, or NULL if the memory has no addresses.
    yard_memory_kind kind;
} yard_backend_address;

/// `rows` runs of `width` bytes, which start a pitch apart. Neither pitch is less than the width.
typedef struct yard_backend_rows {
    size_t width, rows, to_pitch, from_pitch;
} yard_backend_rows;

/// One copy of a batch, between addresses that the device can reach.
typedef struct yard_backend_move {
    uint64_t to, from, size;
} yard_backend_move;

/// Shortcuts that the core does without if they are NULL, or if they return YARD_UNSUPPORTED.
typedef struct yard_backend_transfers {
    /// Fills device or managed memory. The pattern is read before returning.
    yard_status (*fill)(yard_backend_queue *queue, yard_backend_address to, size_t size, const void *pattern,
                        size_t pattern_size);
    /// As `copy`, but neither end is ordinary memory.
    yard_status (*copy_rows)(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                             const yard_backend_rows *rows);
    /// Does `count` small copies of any alignment with one kernel. `moves` is in YARD_MEMORY_HOST, and stays
    /// unchanged until they are done. It may not return YARD_UNSUPPORTED.
    yard_status (*scatter)(yard_backend_queue *queue, const yard_backend_move *moves, size_t count);
    /// The kind of a pointer that another library may have got from the driver, else YARD_MEMORY_ORDINARY.
    /// A backend that has this accepts such a pointer in `copy` even when it is labelled ordinary.
    yard_memory_kind (*identify)(yard_backend_device *device, const void *pointer);
    /// Both block, and come as a pair.
    yard_status (*map)(yard_backend_device *device, yard_backend_address at, size_t size, unsigned access,
                       void **out);
    yard_status (*unmap)(yard_backend_device *device, yard_backend_address at, void *mapped);
} yard_backend_transfers;

/// The driver's own objects, for YARD_HAS_NATIVE_QUEUES.
typedef struct yard_backend_natives {
    void *(*context)(yard_backend_device *device);
    void *(*queue)(yard_backend_queue *queue);
    /// `queue_destroy` leaves an adopted queue's native one alone.
    yard_status (*adopt)(yard_backend_device *device, void *native, yard_backend_queue **out);
    /// Whether work is being recorded into a graph instead of run. May be NULL.
    bool (*is_capturing)(yard_backend_queue *queue);
} yard_backend_natives;

/// Device memory page by page, for YARD_HAS_VIRTUAL_MEMORY. None of these waits for queued work.
///
/// One page may be mapped at several addresses. Sizes and addresses are multiples of the granule.
typedef struct yard_backend_pages {
    size_t (*granule)(yard_backend_device *device); ///< A power of two.
    yard_status (*reserve)(yard_backend_device *device, size_t size, void **address);
    void (*unreserve)(yard_backend_device *device, void *address, size_t size);
    yard_status (*create)(yard_backend_device *device, size_t size, uint64_t *page);
    void (*destroy)(yard_backend_device *device, uint64_t page, size_t size); ///< It is mapped nowhere.
    /// Maps `count` pages side by side where nothing is mapped: all of them, or none.
    yard_status (*map)(yard_backend_device *device, void *address, const uint64_t *pages, size_t count,
                       size_t page_size);
    void (*unmap)(yard_backend_device *device, void *address, size_t page_size); ///< One page.
} yard_backend_pages;

/// Memory that crosses to or from others. It goes back through `release`, like any other.
typedef struct yard_backend_sharing {
    /// `*offset` is where the external memory starts within `out`, which may cover more.
    yard_status (*import)(yard_backend_device *device, const yard_external *external,
                          yard_backend_memory *out, size_t *offset);
    /// Sets `pointer` and `offset` to what `import` would take as YARD_SOURCE_NATIVE.
    yard_status (*export_native)(yard_backend_device *device, yard_backend_address at, yard_external *out);
    /// For YARD_HAS_DESCRIPTOR_EXPORT: zeroed device memory on pages of its own.
    yard_status (*allocate_exportable)(yard_backend_device *device, size_t size, size_t alignment,
                                       yard_backend_memory *out);
    yard_status (*export_descriptor)(yard_backend_device *device, void *handle, int *descriptor);
} yard_backend_sharing;

/// If `value` is NULL, the argument is the `size` bytes of memory at `address`.
typedef struct yard_backend_argument {
    const void *value;
    size_t size;
    yard_backend_address address;
} yard_backend_argument;

/// For YARD_HAS_KERNELS.
typedef struct yard_backend_kernels {
    /// `options` is never NULL.
    yard_status (*load)(yard_backend_device *device, const void *image, size_t size,
                        const yard_program_options *options, yard_backend_program **out);
    void (*unload)(yard_backend_program *program); ///< Its work is complete, and its kernels are destroyed.
    yard_status (*kernel_find)(yard_backend_program *program, const char *name, yard_backend_kernel **out);
    void (*kernel_destroy)(yard_backend_kernel *kernel);
    /// For YARD_HAS_GLOBALS. The memory belongs to the program, and is never passed to `release`.
    yard_status (*global_find)(yard_backend_program *program, const char *name, yard_backend_memory *out);
    yard_status (*occupancy)(yard_backend_kernel *kernel, size_t shared_bytes, yard_occupancy *out);
    /// No dimension is 0 or beyond the device's limits. `arguments` stands for `launch->arguments`.
    yard_status (*launch)(yard_backend_queue *queue, yard_backend_kernel *kernel, const yard_launch *launch,
                          const yard_backend_argument *arguments);
} yard_backend_kernels;

typedef struct yard_backend {
    uint32_t major, minor;
    const char *name; ///< The first part of its devices' ids.

    /// Starts the driver. A failure makes the backend absent, with the message as the reason.
    yard_status (*start)(const yard_backend_host *host, yard_backend_state **out, size_t *device_count);
    void (*stop)(yard_backend_state *state);
    /// Fills in a zeroed `info`, except for `id`, `backend` and `index`. It should not open the device.
    yard_status (*describe)(yard_backend_state *state, size_t index, yard_device_info *info);
    yard_status (*device_open)(yard_backend_state *state, size_t index, yard_backend_device **out);
    void (*device_close)(yard_backend_device *device); ///< All that was made on it is gone.

    /// Gives at least `size` bytes, which is not 0, at any alignment. Host and managed memory is host
    /// accessible. Running out is YARD_OUT_OF_MEMORY.
    yard_status (*allocate)(yard_backend_device *device, yard_memory_kind kind, size_t size,
                            yard_backend_memory *out);
    void (*release)(yard_backend_device *device, const yard_backend_memory *memory); ///< No work uses it.

    /// A queue runs its work in order, and starts it without being waited for.
    yard_status (*queue_create)(yard_backend_device *device, yard_backend_queue **out);
    void (*queue_destroy)(yard_backend_queue *queue); ///< It is idle. Its events may live on.
    /// Unless `block` is set, pending work gives YARD_NOT_READY without a message. Any other failure means
    /// that the work has ended, badly.
    yard_status (*queue_wait)(yard_backend_queue *queue, bool block);
    /// The event is of the same device, and may be destroyed right afterwards.
    yard_status (*queue_await)(yard_backend_queue *queue, yard_backend_event *event);

    /// Queues a copy of `size` bytes, which is not 0. Unless the device has YARD_HAS_HOST_ACCESS, at least
    /// one end is device or managed memory.
    ///
    /// An ordinary source is read before returning: the core makes sure that no pending work writes it, and
    /// that the queue can be waited for. After a copy to ordinary memory the core waits for the queue.
    yard_status (*copy)(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                        size_t size);
    /// Has `function` called on another thread in queue order, exactly once, even if earlier work failed.
    /// If `blocks` is set it may wait for any driver's events, and must hold up no other queue meanwhile.
    yard_status (*call)(yard_backend_queue *queue, void (*function)(void *context), void *context,
                        bool blocks);

    yard_status (*event_record)(yard_backend_queue *queue, bool timed, yard_backend_event **out);
    void (*event_destroy)(yard_backend_event *event); ///< It may be pending.
    /// As `queue_wait`. A failure shows here even if a `queue_wait` has reported it since the recording.
    yard_status (*event_wait)(yard_backend_event *event, bool block);
    /// Both events are timed and complete.
    yard_status (*event_elapsed)(yard_backend_event *start, yard_backend_event *end, double *seconds);

    /// Each may be NULL.
    const yard_backend_transfers *transfers;
    const yard_backend_natives *natives;
    const yard_backend_pages *pages;
    const yard_backend_sharing *sharing;
    const yard_backend_kernels *kernels;
} yard_backend;

/// What a module exports. A module is a file NAME.so, after the table's name, in a backend folder.
YARD_API const yard_backend *yard_backend_module(void);

/// The built-in backend, for others to build on.
YARD_API const yard_backend *yard_backend_cpu(void);

/// For `yard_runtime_options.backends`, in a program that links memyard_cuda_static.
YARD_API const yard_backend *yard_backend_cuda(void);

/// Likewise, with memyard_opencl_static.
YARD_API const yard_backend *yard_backend_opencl(void);

#endif
