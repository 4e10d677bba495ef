// Importing and exporting memory, within a process and between two.
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conformance/program.h"

constexpr size_t SIZE = 64 * KIB;

static yard_external host_external(size_t size) {
    char *bytes = scratch(size + 2 * SIZE);
    return (yard_external){.source = YARD_SOURCE_HOST,
                           .pointer = bytes + -(uintptr_t)bytes % SIZE,
                           .size = size,
                           .release = count_release,
                           .context = scratch(sizeof(size_t))};
}

static yard_span place_exportable(size_t size) {
    require(has(YARD_HAS_DESCRIPTOR_EXPORT));
    yard_pool *pool = default_pool(YARD_MEMORY_DEVICE);
    yard_span span = {};
    ok(yard_pool_alloc(pool, nullptr, size, &(yard_alloc_options){.flags = YARD_ALLOC_EXPORTABLE}, &span));
    return span;
}

static yard_external exported(yard_span span) {
    yard_external external = {};
    ok(yard_export(span, YARD_SOURCE_DESCRIPTOR, &external));
    closed_at_end(external.descriptor);
    return external;
}

static yard_span imported(yard_external external) {
    yard_span span = {};
    ok(yard_import(subject.device, &external, &span));
    assert_int_equal(span.size, external.size);
    return span;
}

/// Writes through each span and reads through the other.
static void expect_same_memory(yard_span first, yard_span second) {
    const unsigned char *bytes = pattern(first.size, 1);
    put_bytes(first, bytes);
    expect_bytes(second, bytes);
    queue_fill(subject.queue, second, 2);
    finish(subject.queue);
    expect_filled(first, 2);
}

CASE(sources_that_the_device_lacks_are_unsupported) {
    yard_span span;
    yard_external external = host_external(SIZE);
    for (yard_source source = YARD_SOURCE_HOST; source <= YARD_SOURCE_NATIVE; source <<= 1) {
        external.source = source;
        if (!imports(source)) {
            refused(yard_import_probe(subject.device, &external), YARD_UNSUPPORTED, subject.info->id);
            refused(yard_import(subject.device, &external, &span), YARD_UNSUPPORTED, subject.info->id);
        }
    }
    external.source = YARD_SOURCE_HOST | YARD_SOURCE_NATIVE;
    assert_int_not_equal(yard_import(subject.device, &external, &span), YARD_OK);
    assert_int_equal(*(size_t *)external.context, 0);
}

CASE(host_import_shares_the_bytes_and_can_be_repeated) {
    require(imports(YARD_SOURCE_HOST));
    yard_external external = host_external(SIZE);
    const size_t *releases = external.context;
    unsigned char *bytes = external.pointer;
    ok(yard_import_probe(subject.device, &external));
    for (unsigned char round = 0; round < 2; round++) {
        yard_span span = imported(external);
        yard_span device = place(YARD_MEMORY_DEVICE, SIZE);
        memset(bytes, 10 + round, SIZE);
        ok(yard_copy(subject.queue, device, span, nullptr));
        queue_fill(subject.queue, span, 20 + round);
        finish(subject.queue);
        expect_filled(yard_span_at(bytes, SIZE), 20 + round);
        expect_filled(device, 10 + round);

        yard_allocation found;
        refused(yard_pointer_lookup(subject.runtime, bytes, &found), YARD_NOT_FOUND, nullptr);
        assert_int_equal(*releases, round);
        ok(yard_free(subject.queue, span));
        assert_int_equal(*releases, round + 1);
        refused(yard_free(subject.queue, span), YARD_INVALID_ARGUMENT, nullptr);
    }
}

CASE(kernel_writes_imported_host_memory) {
    require(imports(YARD_SOURCE_HOST));
    yard_kernel *add = kernel_named(program_from(image_of_subject()), "add");
    yard_external external = host_external(SIZE);
    yard_span span = imported(external);
    memset(external.pointer, 1, SIZE);
    launch_add(subject.queue, add, span, 0x01010101);
    finish(subject.queue);
    expect_filled(yard_span_at(external.pointer, SIZE), 2);
}

CASE(upload_by_raw_pointer_sees_what_was_written_through_the_import) {
    require(imports(YARD_SOURCE_HOST));
    yard_external external = host_external(4 * MIB);
    yard_span span = imported(external);
    yard_span device = place(YARD_MEMORY_DEVICE, 64);
    for (unsigned char round = 1; round <= 10; round++) {
        queue_fill(subject.queue, span, round);
        ok(yard_copy(subject.queue, device, yard_span_at((char *)external.pointer + span.size - 64, 64),
                     nullptr));
        expect_filled(device, round);
    }
}

CASE(import_ends_only_after_the_work_that_uses_it) {
    require(imports(YARD_SOURCE_HOST));
    yard_external external = host_external(SIZE);
    yard_span span = imported(external);
    yard_queue *other = new_queue(subject.device);
    gate *closed = gate_close(other);
    queue_fill(other, span, 3);
    gate_open_soon(closed);
    ok(yard_free(subject.queue, span));
    assert_int_equal(*(size_t *)external.context, 1);
    assert_int_equal(((unsigned char *)external.pointer)[SIZE - 1], 3);
}

CASE(closing_the_runtime_releases_its_imports) {
    require(imports(YARD_SOURCE_HOST));
    yard_external external = host_external(SIZE);
    yard_device *twin = twin_device();
    yard_span span;
    ok(yard_import(twin, &external, &span));
    twin_close();
    assert_int_equal(*(size_t *)external.context, 1);
}

CASE(bad_host_imports_are_refused_and_never_released) {
    require(imports(YARD_SOURCE_HOST));
    yard_span span;
    yard_external good = host_external(SIZE);
    yard_external bad = good;
    bad.offset = 1;
    if (subject.info->import_alignment > 1) {
        refused(yard_import_probe(subject.device, &bad), YARD_INVALID_ARGUMENT, "align");
        refused(yard_import(subject.device, &bad, &span), YARD_INVALID_ARGUMENT, "align");
    }
    bad = good;
    bad.pointer = nullptr;
    refused(yard_import(subject.device, &bad, &span), YARD_INVALID_ARGUMENT, nullptr);
    bad = good;
    bad.size = SIZE_MAX;
    assert_int_not_equal(yard_import(subject.device, &bad, &span), YARD_OK);
    assert_int_equal(*(size_t *)good.context, 0);
}

CASE(native_handle_of_a_slice_imports_as_the_same_memory) {
    require(imports(YARD_SOURCE_NATIVE));
    place(YARD_MEMORY_DEVICE, KIB);
    yard_span slice = yard_span_slice(place(YARD_MEMORY_DEVICE, SIZE), 4 * KIB, 8 * KIB);
    yard_external external;
    ok(yard_export(slice, YARD_SOURCE_NATIVE, &external));
    assert_int_equal(external.source, YARD_SOURCE_NATIVE);
    assert_int_equal(external.size, slice.size);
    yard_span alias = imported(external);
    expect_same_memory(slice, alias);
    ok(yard_free(nullptr, alias));
    expect_filled(slice, 2);
}

CASE(host_pointer_is_exported_only_where_the_host_has_access) {
    yard_span host = yard_span_slice(place(YARD_MEMORY_HOST, 100), 10, 20);
    yard_span device = place(YARD_MEMORY_DEVICE, 100);
    yard_external external;
    ok(yard_export(host, YARD_SOURCE_HOST, &external));
    assert_ptr_equal((char *)external.pointer + external.offset, host.pointer);
    assert_int_equal(external.size, 20);
    refused(yard_export(device, YARD_SOURCE_HOST, &external),
            has(YARD_HAS_HOST_ACCESS) ? YARD_OK : YARD_UNSUPPORTED, nullptr);
    refused(yard_export(device, YARD_SOURCE_DESCRIPTOR, &external), YARD_UNSUPPORTED, nullptr);
    assert_int_equal(strstr(yard_error_message(), "EXPORTABLE") != nullptr, has(YARD_HAS_DESCRIPTOR_EXPORT));
}

static yard_external file_external(yard_source source) {
    // A GPU's driver takes only descriptors that a driver made.
    require(imports(source) &&
            (subject.is_mock || is_backend("cpu") || subject.info->type == YARD_DEVICE_CPU));
    int descriptor = closed_at_end(memfd_create("shared", MFD_CLOEXEC));
    assert_int_equal(ftruncate(descriptor, 2 * SIZE), 0);
    return (yard_external){.source = source, .descriptor = descriptor, .offset = SIZE + 256, .size = 1000};
}

CASE(file_import_shares_the_bytes_and_leaves_the_descriptor_open) {
    yard_external external = file_external(YARD_SOURCE_DESCRIPTOR);
    yard_span span = imported(external);
    unsigned char *bytes = pattern(span.size, 1);
    assert_int_equal(pwrite(external.descriptor, bytes, span.size, (off_t)external.offset), span.size);
    expect_bytes(span, bytes);
    put_filled(span, 4);
    ok(yard_free(nullptr, span));
    assert_int_equal(pread(external.descriptor, bytes, span.size, (off_t)external.offset), span.size);
    expect_filled(yard_span_at(bytes, span.size), 4);
}

CASE(short_file_is_refused) {
    yard_external external = file_external(YARD_SOURCE_DESCRIPTOR);
    yard_span span;
    external.size = SIZE;
    refused(yard_import(subject.device, &external, &span), YARD_OUT_OF_RANGE, nullptr);
    refused(yard_import_probe(subject.device, &external), YARD_OUT_OF_RANGE, nullptr);
}

CASE(closed_descriptor_is_refused) {
    require(imports(YARD_SOURCE_DESCRIPTOR));
    yard_external external = {.source = YARD_SOURCE_DESCRIPTOR, .descriptor = 987, .size = 2 * MIB};
    yard_span span;
    assert_int_equal(fcntl(external.descriptor, F_GETFD), -1);
    refused(yard_import(subject.device, &external, &span), YARD_INVALID_ARGUMENT, "descriptor");
}

CASE(protected_memory_never_reaches_the_host) {
    yard_external external = file_external(YARD_SOURCE_PROTECTED);
    yard_span secret = imported(external);
    yard_allocation allocation;
    ok(yard_span_describe(secret, &allocation));
    assert_true(allocation.is_protected);
    assert_false(allocation.host_accessible);

    yard_device *peer = find_device("slabs");
    yard_mapping mapping;
    refused(yard_map(secret, YARD_READ, &mapping), YARD_UNSUPPORTED, "rotected");
    assert_int_not_equal(yard_export(secret, YARD_SOURCE_HOST, &external), YARD_OK);
    const yard_span targets[] = {place(YARD_MEMORY_ORDINARY, 1000), place(YARD_MEMORY_HOST, 1000),
                                 place(YARD_MEMORY_MANAGED, 1000), place_on(peer, YARD_MEMORY_DEVICE, 1000)};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        yard_copy_piece piece = {targets[i], secret};
        yard_copy_shape shape = {.element_size = 8};
        refused(yard_copy(subject.queue, targets[i], secret, nullptr), YARD_UNSUPPORTED, "rotected");
        refused(yard_copy_now(subject.device, targets[i], secret), YARD_UNSUPPORTED, "rotected");
        refused(yard_copy_batch(subject.queue, &piece, 1, nullptr), YARD_UNSUPPORTED, "rotected");
        refused(yard_copy_strided(subject.queue, targets[i], secret, &shape, nullptr), YARD_UNSUPPORTED,
                "rotected");
    }
}

CASE(exported_descriptor_outlives_its_allocation) {
    yard_span span = place_exportable(5000);
    yard_external external = exported(yard_span_slice(span, 1024, 3000));
    yard_span alias = imported(external);
    expect_same_memory(yard_span_slice(span, 1024, 3000), alias);
    ok(yard_free(nullptr, span));
    expect_filled(alias, 2);
    expect_filled(imported(external), 2);

    external.size = 64 * MIB;
    refused(yard_import(subject.device, &external, &alias), YARD_OUT_OF_RANGE, nullptr);
}

CASE(descriptor_exposes_no_other_allocation) {
    // Memory that held something else goes back to the driver, which may hand it out again.
    yard_span earlier = place_exportable(100);
    put_filled(earlier, 0xaa);
    ok(yard_free(nullptr, earlier));
    yard_span span = place_exportable(10);
    put_filled(place_exportable(10), 0xbb);
    put_filled(place(YARD_MEMORY_DEVICE, 10), 0xcc);
    put_filled(span, 0);

    yard_external external = exported(span);
    assert_int_equal(external.offset, 0);
    size_t largest = 0;
    for (external.size = 8; external.size <= 8 * MIB; external.size *= 2) {
        largest = yard_import_probe(subject.device, &external) == YARD_OK ? external.size : largest;
    }
    assert_in_range(largest, 8, 2 * MIB);
    external.size = largest;
    expect_filled(imported(external), 0);
}

CHILD(import_check_and_overwrite) {
    yard_span span = imported(
        (yard_external){.source = YARD_SOURCE_DESCRIPTOR, .descriptor = CHILD_DESCRIPTOR, .size = SIZE});
    expect_bytes(span, pattern(SIZE, 1));
    put_bytes(span, pattern(SIZE, 2));
}

CASE(another_process_reads_and_writes_an_export) {
    yard_span span = place_exportable(SIZE);
    put_bytes(span, pattern(SIZE, 1));
    assert_int_equal(child_run("import_check_and_overwrite", exported(span).descriptor), 0);
    expect_bytes(span, pattern(SIZE, 2));
}

/// A message of one byte, with room for one descriptor.
static struct msghdr *descriptor_message() {
    struct iovec *part = scratch(sizeof *part);
    *part = (struct iovec){scratch(1), 1};
    struct msghdr *message = scratch(sizeof *message);
    *message = (struct msghdr){.msg_iov = part,
                               .msg_iovlen = 1,
                               .msg_control = scratch(CMSG_SPACE(sizeof(int))),
                               .msg_controllen = CMSG_SPACE(sizeof(int))};
    *(struct cmsghdr *)message->msg_control = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    return message;
}

CHILD(export_and_die) {
    yard_span span = place_exportable(SIZE);
    put_bytes(span, pattern(SIZE, 3));
    struct msghdr *message = descriptor_message();
    memcpy(CMSG_DATA((struct cmsghdr *)message->msg_control), &(int){exported(span).descriptor}, sizeof(int));
    assert_int_equal(sendmsg(CHILD_DESCRIPTOR, message, 0), 1);
    (void)raise(SIGKILL);
}

CASE(importer_survives_the_exporters_death) {
    require(has(YARD_HAS_DESCRIPTOR_EXPORT));
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    closed_at_end(ends[0]);
    closed_at_end(ends[1]);
    int status = child_run("export_and_die", ends[1]);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);

    struct msghdr *message = descriptor_message();
    assert_int_equal(recvmsg(ends[0], message, 0), 1);
    yard_external external = {.source = YARD_SOURCE_DESCRIPTOR, .size = SIZE};
    memcpy(&external.descriptor, CMSG_DATA((struct cmsghdr *)message->msg_control), sizeof(int));
    yard_span span = imported(external);
    close(external.descriptor);
    expect_bytes(span, pattern(SIZE, 3));
}
