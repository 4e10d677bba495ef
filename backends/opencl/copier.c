// Copies with a kernel, because cl_arm_import_memory forbids every other command on what it imports.
#include "copier.h"

#include <sys/param.h>

constexpr size_t BYTES_PER_THREAD = 16;
constexpr size_t BOUNCE_SIZE = 4 << 20;

static const char copier_source[] =
    "kernel void copy(global uchar *to, ulong to_offset, global const uchar *from, ulong from_offset,\n"
    "                 ulong size) {\n"
    "    ulong at = (ulong)get_global_id(0) * 16;\n"
    "    to += to_offset;\n"
    "    from += from_offset;\n"
    "    if (at + 16 <= size) {\n"
    "        vstore16(vload16(0, from + at), 0, to + at);\n"
    "    } else {\n"
    "        for (; at < size; at++) to[at] = from[at];\n"
    "    }\n"
    "}\n";

typedef struct place {
    cl_mem buffer;
    cl_ulong offset;
} place;

static cl_int build_copier(yard_backend_device *device) {
    const char *source = copier_source;
    cl_int error;
    cl_program program = clCreateProgramWithSource(device->context, 1, &source, nullptr, &error);
    if (error != CL_SUCCESS) {
        return error;
    }
    error = clBuildProgram(program, 1, &device->traits.id, "", nullptr, nullptr);
    if (error == CL_SUCCESS) {
        device->copier = clCreateKernel(program, "copy", &error);
    }
    clReleaseProgram(program);
    return error;
}

static cl_int copy_between(yard_backend_queue *queue, place to, place from, cl_ulong size) {
    yard_backend_device *device = queue->device;
    const struct {
        size_t size;
        const void *value;
    } arguments[] = {{sizeof to.buffer, &to.buffer},
                     {sizeof to.offset, &to.offset},
                     {sizeof from.buffer, &from.buffer},
                     {sizeof from.offset, &from.offset},
                     {sizeof size, &size}};
    size_t threads = (size_t)(size + BYTES_PER_THREAD - 1) / BYTES_PER_THREAD;

    pthread_mutex_lock(&device->copier_guard);
    cl_int error = device->copier == nullptr ? build_copier(device) : CL_SUCCESS;
    for (cl_uint i = 0; i < COUNT_OF(arguments) && error == CL_SUCCESS; i++) {
        error = clSetKernelArg(device->copier, i, arguments[i].size, arguments[i].value);
    }
    if (error == CL_SUCCESS) {
        error = clEnqueueNDRangeKernel(queue->native, device->copier, 1, nullptr, &threads, nullptr, 0,
                                       nullptr, nullptr);
    }
    pthread_mutex_unlock(&device->copier_guard);
    return error;
}

static cl_int upload(yard_backend_queue *queue, cl_mem bounce, place to, const char *from, size_t size) {
    cl_int error = clEnqueueWriteBuffer(queue->native, bounce, CL_FALSE, 0, size, from, 0, nullptr, nullptr);
    return error == CL_SUCCESS ? copy_between(queue, to, (place){bounce, 0}, size) : error;
}

static cl_int download(yard_backend_queue *queue, cl_mem bounce, char *to, place from, size_t size) {
    cl_int error = copy_between(queue, (place){bounce, 0}, from, size);
    return error == CL_SUCCESS
               ? clEnqueueReadBuffer(queue->native, bounce, CL_FALSE, 0, size, to, 0, nullptr, nullptr)
               : error;
}

/// Between `inside` and the host, through a buffer that lives until its commands are done.
static cl_int copy_through_bounce(yard_backend_queue *queue, place inside, yard_backend_address host,
                                  bool is_upload, size_t size) {
    cl_int error;
    cl_mem bounce =
        clCreateBuffer(queue->device->context, CL_MEM_READ_WRITE, MIN(size, BOUNCE_SIZE), nullptr, &error);
    for (size_t done = 0; done < size && error == CL_SUCCESS; done += BOUNCE_SIZE) {
        size_t piece = MIN(size - done, BOUNCE_SIZE);
        place there = {inside.buffer, inside.offset + done};
        char *here = (char *)host.pointer + done;
        error = is_upload ? upload(queue, bounce, there, here, piece)
                          : download(queue, bounce, here, there, piece);
    }
    if (error == CL_SUCCESS && host.kind == YARD_MEMORY_ORDINARY) {
        error = clEnqueueMarkerWithWaitList(queue->native, 0, nullptr, &queue->ending);
    }
    if (bounce != nullptr) {
        clReleaseMemObject(bounce);
    }
    return error;
}

static bool is_protected(const memory *self) {
    return self != nullptr && self->is_protected;
}

yard_status copier_copy(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                        size_t size) {
    const yard_backend_host *host = queue->device->host;
    if (is_protected(from.handle) && !is_protected(to.handle)) {
        return host->fail(YARD_UNSUPPORTED, "protected memory can be copied only to protected memory");
    }
    place target = {nullptr, to.offset}, source = {nullptr, from.offset};
    YARD_TRY(submission_buffer(queue, to.handle, &target.buffer));
    YARD_TRY(submission_buffer(queue, from.handle, &source.buffer));
    cl_int error;
    if (source.buffer == nullptr) {
        error = copy_through_bounce(queue, target, from, true, size);
    } else if (target.buffer == nullptr) {
        error = copy_through_bounce(queue, source, to, false, size);
    } else {
        error = copy_between(queue, target, source, size);
    }
    return driver_check(host, error, "queue a copy of imported memory");
}
