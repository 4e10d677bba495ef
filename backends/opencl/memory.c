// Allocates SVM, buffers and pinned memory, and gives the host and kernels access to parts of them.
#include "memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

memory *memory_create(memory_form form, size_t size) {
    memory *self = calloc(1, sizeof *self);
    if (self != nullptr) {
        self->form = form;
        self->size = size;
        pthread_mutex_init(&self->guard, nullptr);
        view_cache_init(&self->views);
    }
    return self;
}

void memory_destroy(yard_backend_device *device, memory *self) {
    DRIVER_SECTION(device);
    view_cache_destroy(&self->views);
    if (self->last_release != nullptr) {
        clReleaseEvent(self->last_release);
    }
    if (self->form == FORM_PINNED && self->pointer != nullptr) {
        clEnqueueUnmapMemObject(device->service, self->buffer, self->pointer, 0, nullptr, nullptr);
        clFinish(device->service);
    }
    if (self->buffer != nullptr) {
        clReleaseMemObject(self->buffer);
    }
    if (memory_is_svm(self) && self->pointer != nullptr) {
        device->release_count++;
        clSVMFree(device->context, self->pointer);
    }
    if (self->file_mapping != nullptr) {
        munmap(self->file_mapping, self->size);
    }
    if (self->is_counted) {
        device->allocated_bytes -= self->size;
    }
    pthread_mutex_destroy(&self->guard);
    free(self);
}

yard_backend_memory memory_describe(memory *self, yard_memory_kind kind) {
    return (yard_backend_memory){self, self->pointer, self->size, kind, memory_is_on_host(self)};
}

static cl_int allocate_svm(yard_backend_device *device, memory *self) {
    cl_svm_mem_flags grain = self->form == FORM_FINE_SVM ? CL_MEM_SVM_FINE_GRAIN_BUFFER : 0;
    self->pointer = clSVMAlloc(device->context, CL_MEM_READ_WRITE | grain, self->size, 0);
    return self->pointer == nullptr ? CL_MEM_OBJECT_ALLOCATION_FAILURE : CL_SUCCESS;
}

static cl_int allocate_buffer(yard_backend_device *device, memory *self) {
    cl_int error;
    self->buffer = clCreateBuffer(device->context, CL_MEM_READ_WRITE, self->size, nullptr, &error);
    if (error == CL_SUCCESS) {
        // Drivers put off allocating until first use, when the pool could no longer trim and try again.
        cl_event done;
        error = clEnqueueMigrateMemObjects(device->service, 1, &self->buffer,
                                           CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr, &done);
        error = driver_finish(error, &done);
    }
    return error;
}

/// Drivers that use DMA know such a mapping when it is the host's end of a copy, and skip their own staging.
static cl_int allocate_pinned(yard_backend_device *device, memory *self) {
    cl_int error;
    self->buffer = clCreateBuffer(device->context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, self->size,
                                  nullptr, &error);
    if (error == CL_SUCCESS) {
        self->pointer = clEnqueueMapBuffer(device->service, self->buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                                           0, self->size, 0, nullptr, nullptr, &error);
    }
    return error;
}

static yard_status back(yard_backend_device *device, memory *self) {
    DRIVER_SECTION(device);
    cl_int error;
    if (memory_is_svm(self)) {
        error = allocate_svm(device, self);
    } else {
        error = self->form == FORM_PINNED ? allocate_pinned(device, self) : allocate_buffer(device, self);
    }
    if (error == CL_OUT_OF_RESOURCES || error == CL_MAP_FAILURE) {
        error = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    }
    return driver_check(device->host, error, "allocate memory");
}

/// Some drivers promise more than the device has, and fail or crash only when it is touched.
static yard_status count_against_device(yard_backend_device *device, memory *self) {
    self->is_counted = true;
    uint64_t before = atomic_fetch_add(&device->allocated_bytes, self->size);
    if (before + self->size > device->traits.memory_size) {
        return device->host->fail(
            YARD_OUT_OF_MEMORY, "cannot allocate %zu bytes: %" PRIu64 " of the device's %" PRIu64 " are held",
            self->size, before, (uint64_t)device->traits.memory_size);
    }
    return YARD_OK;
}

static memory_form form_for(const device_traits *traits, yard_memory_kind kind) {
    if (kind == YARD_MEMORY_DEVICE) {
        return traits->has_svm ? FORM_COARSE_SVM : FORM_BUFFER;
    }
    return traits->has_fine_svm ? FORM_FINE_SVM : FORM_PINNED;
}

yard_status memory_allocate(yard_backend_device *device, yard_memory_kind kind, size_t size,
                            yard_backend_memory *out) {
    const device_traits *traits = &device->traits;
    if (kind == YARD_MEMORY_MANAGED && !traits->has_fine_svm) {
        return device->host->fail(YARD_UNSUPPORTED, "managed memory needs fine-grained SVM");
    }
    if (size > traits->max_allocation_size) {
        return device->host->fail(YARD_OUT_OF_MEMORY,
                                  "cannot allocate %zu bytes: the driver gives at most %" PRIu64 " at once",
                                  size, (uint64_t)traits->max_allocation_size);
    }
    memory *self = memory_create(form_for(traits, kind), size);
    if (self == nullptr) {
        return driver_fail(device->host, CL_OUT_OF_HOST_MEMORY, "allocate memory");
    }
    yard_status status = kind == YARD_MEMORY_DEVICE ? count_against_device(device, self) : YARD_OK;
    if (status == YARD_OK) {
        status = back(device, self);
    }
    if (status != YARD_OK) {
        memory_destroy(device, self);
        return status;
    }
    *out = memory_describe(self, kind);
    return YARD_OK;
}

void memory_release(yard_backend_device *device, const yard_backend_memory *released) {
    memory_destroy(device, released->handle);
}

static yard_status refuse_pinned(yard_backend_device *device) {
    return device->host->fail(YARD_UNSUPPORTED,
                              "without fine-grained SVM, only copies can use pinned memory");
}

yard_status memory_buffer(yard_backend_device *device, memory *self, cl_mem *out) {
    if (self->form == FORM_PINNED) {
        return refuse_pinned(device);
    }
    cl_int error = CL_SUCCESS;
    pthread_mutex_lock(&self->guard);
    if (self->buffer == nullptr) {
        // Over SVM, and only there, this flag is guaranteed to share the storage.
        self->buffer = clCreateBuffer(device->context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, self->size,
                                      self->pointer, &error);
    }
    *out = self->buffer;
    pthread_mutex_unlock(&self->guard);
    return driver_check(device->host, error, "create a buffer over SVM");
}

yard_status memory_view(yard_backend_device *device, memory *self, size_t offset, size_t size, cl_mem *out) {
    if (self->form == FORM_PINNED) {
        return refuse_pinned(device);
    }
    if (offset == 0 && (size == self->size || self->is_kernel_only)) {
        *out = self->buffer;
        return YARD_OK;
    }
    size_t alignment = device->traits.buffer_alignment;
    if (offset % alignment != 0) {
        return device->host->fail(YARD_INVALID_ARGUMENT,
                                  "the span must be aligned to %zu bytes in its buffer, and is %zu past that",
                                  alignment, offset % alignment);
    }
    cl_int error = view_cache_get(&self->views, self->buffer, (cl_buffer_region){offset, size}, out);
    if (error == CL_INVALID_OPERATION && self->is_kernel_only) {
        return device->host->fail(YARD_UNSUPPORTED,
                                  "the span starts %zu bytes into an import, which this driver cannot divide",
                                  offset);
    }
    return driver_check(device->host, error, "create a sub-buffer");
}

/// OpenCL leaves a buffer undefined if a command touches it while any part is mapped, and a slab's other
/// parts are in use. So the driver maps only where that moves no bytes. Elsewhere the core copies, which is
/// no slower.
static bool maps_in_place(const device_traits *traits, const memory *self) {
    bool is_plain = self != nullptr && !self->is_kernel_only && !self->needs_acquiring;
    return is_plain && (traits->is_host_processor || (traits->has_unified_memory && memory_is_svm(self)));
}

static yard_status refuse_map(yard_backend_device *device) {
    return device->host->fail(YARD_UNSUPPORTED, "the driver cannot map this memory in place");
}

yard_status memory_map(yard_backend_device *device, yard_backend_address at, size_t size, unsigned access,
                       void **out) {
    memory *self = at.handle;
    if (!maps_in_place(&device->traits, self) || (access & self->denied_to_host) != 0) {
        return refuse_map(device);
    }
    cl_map_flags flags = access & YARD_WRITE ? CL_MAP_WRITE_INVALIDATE_REGION : CL_MAP_READ;
    if (access == (YARD_READ | YARD_WRITE)) {
        flags = CL_MAP_READ | CL_MAP_WRITE;
    }
    DRIVER_SECTION(device);
    cl_int error;
    if (memory_is_svm(self)) {
        error = clEnqueueSVMMap(device->service, CL_TRUE, flags, at.pointer, size, 0, nullptr, nullptr);
        *out = at.pointer;
    } else {
        *out = clEnqueueMapBuffer(device->service, self->buffer, CL_TRUE, flags, at.offset, size, 0, nullptr,
                                  nullptr, &error);
    }
    // It overlaps another mapping for writing.
    if (error == CL_INVALID_OPERATION) {
        return refuse_map(device);
    }
    return driver_check(device->host, error, "map memory");
}

yard_status memory_unmap(yard_backend_device *device, yard_backend_address at, void *mapped) {
    memory *self = at.handle;
    DRIVER_SECTION(device);
    cl_event done;
    cl_int error = memory_is_svm(self)
                       ? clEnqueueSVMUnmap(device->service, mapped, 0, nullptr, &done)
                       : clEnqueueUnmapMemObject(device->service, self->buffer, mapped, 0, nullptr, &done);
    return driver_check(device->host, driver_finish(error, &done), "unmap memory");
}
