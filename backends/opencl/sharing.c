// Imports host pointers, descriptors and buffers, and names our memory as a buffer.
#include "sharing.h"

#include <fcntl.h>
#include <stdlib.h>

#include "common/external.h"

/// CL_MEM_DEVICE_HANDLE_LIST_KHR, which headers before 2023 name otherwise.
constexpr cl_mem_properties DEVICE_LIST_PROPERTY = 0x2051;

#define QUERY(buffer, name, variable) clGetMemObjectInfo(buffer, name, sizeof(variable), &(variable), nullptr)

static yard_status check_length(yard_backend_device *device, const yard_external *external, uint64_t length) {
    if (external->offset > length || external->size > length - external->offset) {
        return device->host->fail(
            YARD_OUT_OF_RANGE, "cannot import %zu bytes at offset %zu: the memory is shorter, with %ju bytes",
            external->size, external->offset, (uintmax_t)length);
    }
    return YARD_OK;
}

static yard_status check_import(yard_backend_device *device, cl_int error, const char *what) {
    if (error == CL_SUCCESS || error == CL_OUT_OF_HOST_MEMORY || error == CL_MEM_OBJECT_ALLOCATION_FAILURE) {
        return driver_check(device->host, error, "import memory");
    }
    return device->host->fail(YARD_INVALID_ARGUMENT, "the driver refuses to import the %s: %s (%d)", what,
                              driver_error_name(error), error);
}

static yard_status import_buffer(yard_backend_device *device, const yard_external *external, memory *self,
                                 size_t *offset) {
    cl_mem buffer = external->pointer, parent = nullptr;
    cl_mem_object_type type = 0;
    cl_context context = nullptr;
    if (buffer == nullptr || QUERY(buffer, CL_MEM_TYPE, type) != CL_SUCCESS || type != CL_MEM_OBJECT_BUFFER) {
        return device->host->fail(YARD_INVALID_ARGUMENT, "%p is not an OpenCL buffer", external->pointer);
    }
    QUERY(buffer, CL_MEM_CONTEXT, context);
    if (context != device->context) {
        return device->host->fail(YARD_INVALID_ARGUMENT,
                                  "the buffer is of a foreign context: create it in that "
                                  "of yard_device_native()");
    }
    QUERY(buffer, CL_MEM_SIZE, self->size);
    YARD_TRY(check_length(device, external, self->size));
    cl_mem_flags flags = 0;
    QUERY(buffer, CL_MEM_FLAGS, flags);
    self->denied_to_host = (flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY) ? YARD_READ : 0) |
                           (flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_READ_ONLY) ? YARD_WRITE : 0);

    // Sub-buffers do not nest, so kernels get theirs from the parent.
    size_t origin = 0;
    if (QUERY(buffer, CL_MEM_ASSOCIATED_MEMOBJECT, parent) == CL_SUCCESS && parent != nullptr) {
        QUERY(buffer, CL_MEM_OFFSET, origin);
        QUERY(parent, CL_MEM_SIZE, self->size);
        buffer = parent;
    }
    YARD_TRY(driver_check(device->host, clRetainMemObject(buffer), "retain the buffer"));
    self->buffer = buffer;
    *offset = origin + external->offset;
    return YARD_OK;
}

/// Whether writes to a buffer over `cell` reach the host, and the host's reach the buffer, without a map.
static bool works_in_place(yard_backend_device *device, cl_uint *cell) {
    cl_mem buffer =
        clCreateBuffer(device->context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, sizeof *cell, cell, nullptr);
    if (buffer == nullptr) {
        return false;
    }
    const cl_uint from_device = 1, from_host = 2;
    cl_uint seen_by_device = 0;
    clEnqueueFillBuffer(device->service, buffer, &from_device, sizeof *cell, 0, sizeof *cell, 0, nullptr,
                        nullptr);
    clFinish(device->service);
    cl_uint seen_by_host = *cell;
    *cell = from_host;
    clEnqueueReadBuffer(device->service, buffer, CL_TRUE, 0, sizeof *cell, &seen_by_device, 0, nullptr,
                        nullptr);
    clReleaseMemObject(buffer);
    return seen_by_host == from_device && seen_by_device == from_host;
}

/// CL_MEM_USE_HOST_PTR lets a driver work on a copy. So try it, at the worst alignment that we accept.
static yard_status check_host_pointers_are_shared(yard_backend_device *device) {
    size_t alignment = device->traits.buffer_alignment;
    char *block = aligned_alloc(2 * alignment, 2 * alignment);
    if (block == nullptr) {
        return driver_fail(device->host, CL_OUT_OF_HOST_MEMORY, "import memory");
    }
    bool is_shared = works_in_place(device, memset(block + alignment, 0, alignment));
    free(block);
    return is_shared
               ? YARD_OK
               : device->host->fail(YARD_UNSUPPORTED, "the driver would copy host memory, not share it");
}

static bool imports_host_memory(const yard_backend_device *device) {
    return (device->traits.arm_imports_host && device->import_arm != nullptr) ||
           device->traits.is_host_processor;
}

static yard_status wrap_host_memory(yard_backend_device *device, void *start, bool read_only, memory *self) {
    cl_mem_flags access = read_only ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
    cl_int error;
    if (device->traits.arm_imports_host && device->import_arm != nullptr) {
        const cl_import_properties_arm properties[] = {CL_IMPORT_TYPE_ARM, CL_IMPORT_TYPE_HOST_ARM, 0};
        self->is_kernel_only = true;
        self->buffer = device->import_arm(device->context, access, properties, start, self->size, &error);
    } else {
        YARD_TRY(check_host_pointers_are_shared(device));
        self->buffer =
            clCreateBuffer(device->context, access | CL_MEM_USE_HOST_PTR, self->size, start, &error);
    }
    return check_import(device, error, "host memory");
}

static yard_status import_host(yard_backend_device *device, const yard_external *external, memory *self) {
    if (!imports_host_memory(device)) {
        return device->host->fail(YARD_UNSUPPORTED, "the driver cannot use host memory in place");
    }
    YARD_TRY(external_check_mapped(device->host, external));
    char *start = (char *)external->pointer + external->offset;
    self->form = FORM_HOST_IMPORT;
    self->pointer = start;
    self->size = external->size;
    return wrap_host_memory(device, start, external->read_only, self);
}

static yard_status import_file(yard_backend_device *device, const yard_external *external,
                               const descriptor_file *file, memory *self, size_t *offset) {
    yard_backend_memory mapping = {};
    YARD_TRY(descriptor_map(device->host, external, file, &mapping, offset));
    self->file_mapping = mapping.pointer;
    self->size = mapping.size;
    return wrap_host_memory(device, mapping.pointer, external->read_only, self);
}

/// `option` is a property to switch on, or 0.
static cl_int import_dma_buf(yard_backend_device *device, int descriptor, cl_import_properties_arm option,
                             memory *self) {
    const cl_import_properties_arm properties[] = {CL_IMPORT_TYPE_ARM, CL_IMPORT_TYPE_DMA_BUF_ARM, option,
                                                   CL_TRUE, 0};
    cl_mem_flags flags = CL_MEM_READ_WRITE | (self->is_protected ? CL_MEM_HOST_NO_ACCESS : 0);
    cl_int error;
    self->buffer = device->import_arm(device->context, flags, properties, &descriptor, self->size, &error);
    return error;
}

static yard_status import_through_arm(yard_backend_device *device, int descriptor, memory *self) {
    self->is_kernel_only = true;
    cl_int error = import_dma_buf(device, descriptor,
                                  self->is_protected ? CL_IMPORT_TYPE_PROTECTED_ARM
                                                     : CL_IMPORT_DMA_BUF_DATA_CONSISTENCY_WITH_HOST_ARM,
                                  self);
    // Drivers that do not know that option always keep the host's caches consistent.
    if (error == CL_INVALID_PROPERTY && !self->is_protected) {
        error = import_dma_buf(device, descriptor, 0, self);
    }
    return check_import(device, error, "descriptor");
}

static yard_status import_through_khr(yard_backend_device *device, int descriptor, cl_mem_properties type,
                                      memory *self) {
    // A successful import takes the descriptor over, and the caller keeps theirs.
    int duplicate = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (duplicate < 0) {
        return device->host->fail(YARD_SYSTEM_ERROR, "cannot duplicate descriptor %d: %s", descriptor,
                                  strerror(errno));
    }
    const cl_mem_properties properties[] = {
        type, (cl_mem_properties)duplicate, DEVICE_LIST_PROPERTY, (uintptr_t)device->traits.id, 0, 0};
    cl_int error;
    self->needs_acquiring = true;
    self->buffer = clCreateBufferWithProperties(device->context, properties, CL_MEM_READ_WRITE, self->size,
                                                nullptr, &error);
    if (error != CL_SUCCESS) {
        close(duplicate);
    }
    return check_import(device, error, "descriptor");
}

static yard_status import_through_driver(yard_backend_device *device, int descriptor, bool is_dma_buf,
                                         memory *self) {
    const device_traits *traits = &device->traits;
    bool has_khr =
        device->acquire_external != nullptr && device->release_external != nullptr && !self->is_protected;
    if (has_khr && traits->khr_imports_opaque && !is_dma_buf) {
        return import_through_khr(device, descriptor, CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR, self);
    }
    if (has_khr && traits->khr_imports_dma_buf) {
        return import_through_khr(device, descriptor, CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR, self);
    }
    if (device->import_arm != nullptr &&
        (self->is_protected ? traits->arm_imports_protected : traits->arm_imports_dma_buf)) {
        return import_through_arm(device, descriptor, self);
    }
    return device->host->fail(YARD_UNSUPPORTED, "the driver cannot import this kind of descriptor");
}

static yard_status import_descriptor(yard_backend_device *device, const yard_external *external, memory *self,
                                     size_t *offset) {
    descriptor_file file;
    YARD_TRY(descriptor_inspect(device->host, external->descriptor, &file));
    if (file.type == DESCRIPTOR_OTHER) {
        return device->host->fail(YARD_INVALID_ARGUMENT, "cannot import descriptor %d: it is not memory",
                                  external->descriptor);
    }
    // Only the driver knows the size behind its own descriptors.
    YARD_TRY(check_length(device, external, file.type == DESCRIPTOR_DEVICE ? SIZE_MAX : file.size));

    bool is_file = file.type == DESCRIPTOR_REGULAR;
    self->is_protected = external->source == YARD_SOURCE_PROTECTED;
    if (is_file && !self->is_protected && imports_host_memory(device)) {
        return import_file(device, external, &file, self, offset);
    }
    *offset = external->offset;
    self->size = external->offset + external->size;
    yard_status status =
        import_through_driver(device, external->descriptor, file.type == DESCRIPTOR_DMA_BUFFER, self);
    if (status == YARD_INVALID_ARGUMENT && is_file) {
        return device->host->fail(YARD_UNSUPPORTED, "%s; it takes a device's memory, not a file",
                                  device->host->error_message());
    }
    return status;
}

static yard_status import_from(yard_backend_device *device, const yard_external *external, memory *self,
                               size_t *offset) {
    DRIVER_SECTION(device);
    switch (external->source) {
    case YARD_SOURCE_HOST:
        return import_host(device, external, self);
    case YARD_SOURCE_NATIVE:
        return import_buffer(device, external, self, offset);
    default:
        return import_descriptor(device, external, self, offset);
    }
}

yard_status sharing_import(yard_backend_device *device, const yard_external *external,
                           yard_backend_memory *out, size_t *offset) {
    memory *self = memory_create(FORM_BUFFER, 0);
    if (self == nullptr) {
        return driver_fail(device->host, CL_OUT_OF_HOST_MEMORY, "import memory");
    }
    *offset = 0;
    yard_status status = import_from(device, external, self, offset);
    if (status != YARD_OK) {
        memory_destroy(device, self);
        return status;
    }
    *out = memory_describe(self, self->form == FORM_HOST_IMPORT ? YARD_MEMORY_HOST : YARD_MEMORY_DEVICE);
    return YARD_OK;
}

yard_status sharing_export_native(yard_backend_device *device, yard_backend_address at, yard_external *out) {
    memory *self = at.handle;
    if (self == nullptr) {
        return device->host->fail(YARD_UNSUPPORTED, "the memory has no buffer");
    }
    DRIVER_SECTION(device);
    cl_mem buffer;
    YARD_TRY(memory_buffer(device, self, &buffer));
    out->pointer = buffer;
    out->offset = at.offset;
    return YARD_OK;
}
