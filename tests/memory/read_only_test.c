// Imports that may only be read.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "memory/pools.h"

constexpr size_t SIZE = 64 * KIB;

static void close_file(void *descriptor) {
    close((int)(intptr_t)descriptor);
}

static yard_external sealed_file(bool read_only) {
    // A GPU's OpenCL takes only descriptors that a driver made.
    require((subject.info->import_sources & YARD_SOURCE_DESCRIPTOR) != 0 &&
            (!is_backend("opencl") || subject.info->type == YARD_DEVICE_CPU));
    int file = memfd_create("sealed", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    at_end(close_file, (void *)(intptr_t)file);
    assert_int_equal(write(file, pattern(SIZE, 1), SIZE), SIZE);
    assert_int_equal(fcntl(file, F_ADD_SEALS, F_SEAL_FUTURE_WRITE), 0);
    return (yard_external){YARD_SOURCE_DESCRIPTOR, .descriptor = file, .read_only = read_only, .size = SIZE};
}

CASE(read_only_import_is_read_and_never_written) {
    yard_external file = sealed_file(true);
    yard_span span, copy = place(YARD_MEMORY_DEVICE, SIZE);
    ok(yard_import(subject.device, &file, &span));
    ok(yard_copy(subject.queue, copy, span, nullptr));
    expect_bytes(copy, pattern(SIZE, 1));

    yard_copy_piece piece = {span, copy};
    yard_copy_shape shape = {.element_size = 8};
    yard_mapping mapping;
    refused(yard_copy(subject.queue, span, copy, nullptr), YARD_INVALID_ARGUMENT, "read-only");
    refused(yard_copy_now(subject.device, span, copy), YARD_INVALID_ARGUMENT, "read-only");
    refused(yard_copy_batch(subject.queue, &piece, 1, nullptr), YARD_INVALID_ARGUMENT, "read-only");
    refused(yard_copy_strided(subject.queue, span, copy, &shape, nullptr), YARD_INVALID_ARGUMENT,
            "read-only");
    refused(yard_fill(subject.queue, span, "x", 1, nullptr), YARD_INVALID_ARGUMENT, "read-only");
    refused(yard_map(span, YARD_WRITE, &mapping), YARD_INVALID_ARGUMENT, "read-only");
    ok(yard_map(span, YARD_READ, &mapping));
    assert_memory_equal(mapping.pointer, pattern(SIZE, 1), SIZE);
    ok(yard_unmap(&mapping));

    yard_allocation allocation;
    ok(yard_span_describe(span, &allocation));
    assert_true(allocation.read_only);
    ok(yard_free(nullptr, span));
}

CASE(unwritable_file_is_refused_unless_it_is_said_to_be_read_only) {
    require(!subject.is_mock);
    yard_external file = sealed_file(false);
    yard_span span;
    refused(yard_import(subject.device, &file, &span), YARD_INVALID_ARGUMENT, "read_only");
}
