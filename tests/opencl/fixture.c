// Opens the device under test, and writes and checks counting patterns.
#include "opencl/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "memyard/backend.h"

const char fixture_source[] =
    "kernel void add(global uint *words, uint amount) { words[get_global_id(0)] += amount; }\n"
    "kernel void sum(global uint *to, global const uint *a, global const uint *b) {\n"
    "    size_t i = get_global_id(0);\n"
    "    to[i] = a[i] + b[i];\n"
    "}\n"
    "kernel void count_calls(global uint *always, global uint *optional) {\n"
    "    always[get_global_id(0)]++;\n"
    "    if (optional) optional[get_global_id(0)]++;\n"
    "}\n"
    "kernel void mix_types(char a, global long *out, short b, int3 c, long d, local long *scratch) {\n"
    "    scratch[0] = a + b + c.x + c.z + d;\n"
    "    out[0] = scratch[0];\n"
    "}\n"
    "typedef struct { int a, b, c; } triple;\n"
    "kernel void take_struct(global int *out, triple t) { out[0] = t.a + t.b + t.c; }\n"
    "kernel __attribute__((reqd_work_group_size(4, 2, 1))) void fixed_shape(local int *unused) {}\n";

bool fixture_open(fixture *self) {
    const yard_backend *backend = yard_backend_opencl();
    const yard_runtime_options options = {.backends = &backend, .backend_count = 1};
    const char *id = getenv("MEMYARD_TEST_DEVICE");
    *self = (fixture){};
    assert_ok(yard_runtime_open(&options, &self->runtime));
    if (yard_device_find(self->runtime, id == nullptr ? "opencl:0" : id, &self->device) != YARD_OK) {
        printf("skipped: %s\n", yard_error_message());
        yard_runtime_close(self->runtime);
        *self = (fixture){};
        return false;
    }
    self->info = yard_device_describe(self->device);
    assert_ok(yard_queue_create(self->device, &self->queue));
    return true;
}

void fixture_close(fixture *self) {
    yard_program_destroy(self->program);
    yard_runtime_close(self->runtime);
    *self = (fixture){};
}

yard_kernel *fixture_kernel(fixture *self, const char *name) {
    if (self->program == nullptr) {
        assert_ok(
            yard_program_load(self->device, fixture_source, sizeof fixture_source, nullptr, &self->program));
    }
    yard_kernel *kernel;
    assert_ok(yard_program_kernel(self->program, name, &kernel));
    return kernel;
}

yard_span fixture_counting(fixture *self, size_t size, uint32_t first) {
    uint32_t *words = malloc(size);
    count_from(words, size, first);
    yard_span span;
    assert_ok(yard_alloc(self->queue, YARD_MEMORY_DEVICE, size, &span));
    assert_ok(yard_copy(self->queue, span, yard_span_at(words, size), nullptr));
    assert_ok(yard_queue_wait(self->queue));
    free(words);
    return span;
}

yard_status fixture_add(fixture *self, yard_queue *queue, yard_span span, uint32_t amount) {
    const yard_argument arguments[] = {YARD_SPAN_ARGUMENT(span), YARD_VALUE_ARGUMENT(amount)};
    const yard_launch launch = {
        .group_count = {(uint32_t)(span.size / sizeof amount)}, .arguments = arguments, .argument_count = 2};
    return yard_kernel_launch(queue, fixture_kernel(self, "add"), &launch);
}

void count_from(uint32_t *words, size_t size, uint32_t first) {
    for (uint32_t i = 0; i < size / sizeof *words; i++) {
        words[i] = first + i;
    }
}

void assert_counts_from(const uint32_t *words, size_t size, uint32_t first) {
    for (uint32_t i = 0; i < size / sizeof *words; i++) {
        assert_int_equal(words[i], first + i);
    }
}

void assert_span_counts_from(fixture *self, yard_span span, uint32_t first) {
    uint32_t *words = calloc(1, span.size);
    assert_ok(yard_copy(self->queue, yard_span_at(words, span.size), span, nullptr));
    assert_ok(yard_queue_wait(self->queue));
    assert_counts_from(words, span.size, first);
    free(words);
}

shared_file shared_file_create(size_t size) {
    shared_file file = {memfd_create("test", MFD_CLOEXEC), nullptr, size};
    assert_int_equal(ftruncate(file.descriptor, (off_t)size), 0);
    file.words = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor, 0);
    assert_ptr_not_equal(file.words, MAP_FAILED);
    count_from(file.words, size, 0);
    return file;
}

void shared_file_destroy(shared_file file) {
    munmap(file.words, file.size);
    assert_int_equal(close(file.descriptor), 0);
}
