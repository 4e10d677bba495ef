// What stands behind a handle of this backend.
#pragma once

#include "device.h"
#include "views.h"

typedef enum memory_form {
    FORM_BUFFER,      ///< A `cl_mem`, with no address.
    FORM_COARSE_SVM,  ///< An address that the host may use only while it is mapped.
    FORM_FINE_SVM,    ///< An address for both sides.
    FORM_PINNED,      ///< The host's mapping of a buffer, which lasts as long as the buffer does.
    FORM_HOST_IMPORT, ///< The caller's host memory, with a buffer over it for kernels.
} memory_form;

typedef struct memory {
    memory_form form;
    size_t size;
    void *pointer;
    void *file_mapping; ///< Ours to unmap, if the buffer lies over a mapped descriptor.

    pthread_mutex_t guard; ///< Of `buffer` for SVM, which gets one only on demand.
    cl_mem buffer;
    view_cache views;

    bool is_counted;         ///< In the device's `allocated_bytes`.
    bool is_kernel_only;     ///< No command but a kernel may touch the buffer.
    unsigned denied_to_host; ///< YARD_READ and YARD_WRITE, as the flags of an imported buffer have it.
    bool is_protected;
    bool needs_acquiring; ///< Commands may touch it only between an acquire and a release.

    /// Guarded by the device's `external_guard`.
    cl_event last_release;
    struct memory *next_acquired;
} memory;

/// Returns null if the host is out of memory. `memory_destroy` gives back whatever has been put in it.
memory *memory_create(memory_form form, size_t size);
void memory_destroy(yard_backend_device *device, memory *self);

/// The memory as the core knows it.
yard_backend_memory memory_describe(memory *self, yard_memory_kind kind);

static inline bool memory_is_svm(const memory *self) {
    return self->form == FORM_COARSE_SVM || self->form == FORM_FINE_SVM;
}

/// Whether the host may use the pointer. Null stands for ordinary memory.
static inline bool memory_is_on_host(const memory *self) {
    return self == nullptr || (self->form != FORM_BUFFER && self->form != FORM_COARSE_SVM);
}

/// Gives a buffer over all of the memory, which keeps it. Pinned memory has none that commands may use.
yard_status memory_buffer(yard_backend_device *device, memory *self, cl_mem *out);

/// Gives a buffer that starts at `offset`, for a kernel. It lasts until the caller leaves `views`.
yard_status memory_view(yard_backend_device *device, memory *self, size_t offset, size_t size, cl_mem *out);

yard_status memory_allocate(yard_backend_device *device, yard_memory_kind kind, size_t size,
                            yard_backend_memory *out);
void memory_release(yard_backend_device *device, const yard_backend_memory *released);
yard_status memory_map(yard_backend_device *device, yard_backend_address at, size_t size, unsigned access,
                       void **out);
yard_status memory_unmap(yard_backend_device *device, yard_backend_address at, void *mapped);
