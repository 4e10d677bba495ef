// The mock's cl_arm_import_memory (revision 5, with two later properties) and cl_khr_external_memory.
//
// A memfd stands for the dma-buf or the opaque descriptor.
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "opencl/mock_internal.h"

constexpr int DEVICE_LIST = 0x2051;
constexpr int MAX_IMPORTS = 64;

typedef struct import {
    cl_mem buffer; ///< Null in a free slot.
    void *mapping; ///< Of the descriptor, if there is one.
    size_t size;
    int references;
    bool is_arm;
    cl_command_queue holder; ///< That has it acquired.
    cl_command_queue releaser;
    cl_event release;
} import;

static import imports[MAX_IMPORTS];
static pthread_mutex_t guard = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static import *find(cl_mem buffer) {
    import *found = nullptr;
    pthread_mutex_lock(&guard);
    for (size_t i = 0; i < MAX_IMPORTS && found == nullptr; i++) {
        found = imports[i].buffer == buffer ? &imports[i] : nullptr;
    }
    pthread_mutex_unlock(&guard);
    return found;
}

/// The driver below may still hold the buffer, but runs no more commands on it.
static cl_int release_buffer(cl_mem buffer) {
    import *gone = find(buffer);
    if (gone != nullptr && --gone->references == 0) {
        if (gone->holder != nullptr) {
            breach(0, "external memory was destroyed while acquired");
        }
        if (gone->mapping != nullptr) {
            munmap(gone->mapping, gone->size);
        }
        mock.live_imports--;
        pthread_mutex_lock(&guard);
        gone->buffer = nullptr;
        pthread_mutex_unlock(&guard);
    }
    return below->clReleaseMemObject(buffer);
}

static cl_int retain_buffer(cl_mem buffer) {
    import *kept = find(buffer);
    if (kept != nullptr) {
        kept->references++;
    }
    return below->clRetainMemObject(buffer);
}

static cl_mem keep(import made) {
    pthread_mutex_lock(&guard);
    *find(nullptr) = made;
    pthread_mutex_unlock(&guard);
    mock.live_imports++;
    return made.buffer;
}

static void *map_descriptor(int descriptor, size_t size) {
    struct stat file;
    if (fstat(descriptor, &file) != 0 || (uint64_t)file.st_size < size) {
        return nullptr;
    }
    void *mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    return mapping == MAP_FAILED ? nullptr : mapping;
}

/// False for a property or a type that the device's extensions do not define.
static bool read_arm_properties(const cl_import_properties_arm *properties, bool *is_dma_buf,
                                bool *is_protected) {
    for (; properties != nullptr && properties[0] != 0; properties += 2) {
        if (properties[0] == CL_IMPORT_TYPE_ARM && properties[1] == CL_IMPORT_TYPE_DMA_BUF_ARM) {
            *is_dma_buf = true;
        } else if (properties[0] == CL_IMPORT_TYPE_PROTECTED_ARM &&
                   has_extension("cl_arm_import_memory_protected")) {
            *is_protected = properties[1] == CL_TRUE;
        } else if (properties[0] == CL_IMPORT_DMA_BUF_DATA_CONSISTENCY_WITH_HOST_ARM &&
                   mock.profile.has_consistency_option) {
            mock.consistent_imports += properties[1] == CL_TRUE;
        } else if (properties[0] != CL_IMPORT_TYPE_ARM || properties[1] != CL_IMPORT_TYPE_HOST_ARM) {
            return false;
        }
    }
    return *is_dma_buf ? has_extension("cl_arm_import_memory_dma_buf")
                       : has_extension("cl_arm_import_memory_host") && !*is_protected;
}

static cl_mem import_arm(cl_context context, cl_mem_flags flags, const cl_import_properties_arm *properties,
                         void *memory, size_t size, cl_int *error) {
    bool is_dma_buf = false, is_protected = false;
    if (!read_arm_properties(properties, &is_dma_buf, &is_protected)) {
        return no_buffer(error, CL_INVALID_PROPERTY);
    }
    if (memory == nullptr || (flags & (CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR)) != 0) {
        return no_buffer(error, breach(CL_INVALID_VALUE, "bad flags or memory for clImportMemoryARM"));
    }
    void *mapping = is_dma_buf ? map_descriptor(*(int *)memory, size) : nullptr;
    if (is_dma_buf && mapping == nullptr) {
        return no_buffer(error, CL_INVALID_OPERATION);
    }
    mock.protected_imports += is_protected;
    cl_mem buffer =
        below->clCreateBuffer(context, CL_MEM_USE_HOST_PTR, size, is_dma_buf ? mapping : memory, error);
    return keep(
        (import){.buffer = buffer, .references = 1, .mapping = mapping, .size = size, .is_arm = true});
}

/// The buffer is a copy that only an acquire fills and only a release writes back, so that a missing one
/// shows.
static cl_mem import_khr(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
                         size_t size, void *host, cl_int *error) {
    bool is_offered =
        (properties[0] == CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR &&
         has_extension("external_memory_opaque_fd")) ||
        (properties[0] == CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR && has_extension("external_memory_dma_buf"));
    bool ends_well = properties[2] == 0 || (properties[2] == DEVICE_LIST && properties[3] != 0 &&
                                            properties[4] == 0 && properties[5] == 0);
    if (!is_offered || !ends_well || host != nullptr) {
        return no_buffer(error, breach(CL_INVALID_PROPERTY, "bad properties for external memory"));
    }
    void *mapping = map_descriptor((int)properties[1], size);
    if (mapping == nullptr) {
        return no_buffer(error, CL_INVALID_PROPERTY);
    }
    close((int)properties[1]);
    cl_mem buffer = below->clCreateBuffer(context, flags, size, nullptr, error);
    return keep((import){.buffer = buffer, .references = 1, .mapping = mapping, .size = size});
}

static bool is_among(cl_event event, cl_uint count, const cl_event *events) {
    while (count > 0 && events[count - 1] != event) {
        count--;
    }
    return count > 0;
}

static cl_int acquire(cl_command_queue queue, cl_uint count, const cl_mem *buffers, cl_uint wait_count,
                      const cl_event *waits, cl_event *done) {
    import *held = count == 1 ? find(buffers[0]) : nullptr;
    if (held == nullptr || held->is_arm || held->holder != nullptr) {
        return breach(CL_INVALID_MEM_OBJECT, "an acquire of what is not released external memory");
    }
    if (held->releaser != nullptr && held->releaser != queue && !is_among(held->release, wait_count, waits)) {
        return breach(CL_INVALID_OPERATION, "an acquire that may run before another queue's release");
    }
    held->holder = queue;
    mock.acquired_imports++;
    return below->clEnqueueWriteBuffer(queue, held->buffer, CL_FALSE, 0, held->size, held->mapping,
                                       wait_count, waits, done);
}

static cl_int release(cl_command_queue queue, cl_uint count, const cl_mem *buffers, cl_uint wait_count,
                      const cl_event *waits, cl_event *done) {
    import *held = count == 1 ? find(buffers[0]) : nullptr;
    if (held == nullptr || held->holder != queue) {
        return breach(CL_INVALID_MEM_OBJECT, "a release of what the queue has not acquired");
    }
    cl_int error = below->clEnqueueReadBuffer(queue, held->buffer, CL_FALSE, 0, held->size, held->mapping,
                                              wait_count, waits, done);
    held->holder = nullptr;
    held->releaser = queue;
    held->release = done == nullptr ? nullptr : *done;
    mock.acquired_imports--;
    return error;
}

cl_int imports_check_kernel(cl_command_queue queue, cl_mem buffer) {
    cl_mem parent = nullptr;
    below->clGetMemObjectInfo(buffer, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof parent, &parent, nullptr);
    const import *used = find(parent == nullptr ? buffer : parent);
    if (used != nullptr && !used->is_arm && used->holder != queue) {
        return breach(CL_INVALID_OPERATION, "a command on external memory that is not acquired");
    }
    return CL_SUCCESS;
}

bool imports_forbid_sub_buffers(cl_mem buffer) {
    const import *used = find(buffer);
    return used != nullptr && used->is_arm;
}

cl_int imports_check_command(cl_command_queue queue, cl_mem buffer) {
    if (imports_forbid_sub_buffers(buffer)) {
        return breach(CL_INVALID_OPERATION, "a command other than a kernel on memory from clImportMemoryARM");
    }
    return imports_check_kernel(queue, buffer);
}

static void *find_extension(cl_platform_id platform, const char *name) {
    if (strcmp(name, "clImportMemoryARM") == 0) {
        return (void *)import_arm;
    }
    if (strcmp(name, "clEnqueueAcquireExternalMemObjectsKHR") == 0) {
        return (void *)acquire;
    }
    if (strcmp(name, "clEnqueueReleaseExternalMemObjectsKHR") == 0) {
        return (void *)release;
    }
    return below->clGetExtensionFunctionAddressForPlatform(platform, name);
}

void imports_install(cl_icd_dispatch *table) {
    table->clGetExtensionFunctionAddressForPlatform = find_extension;
    table->clCreateBufferWithProperties = import_khr;
    table->clRetainMemObject = retain_buffer;
    table->clReleaseMemObject = release_buffer;
}
