// Loading and launching the suite's kernels, on whichever backend is under test.
#include "conformance/program.h"

#include <stdio.h>

constexpr size_t MAX_IMAGE_SIZE = MIB;
constexpr int ADD_GROUP_SIZE = 64;

image image_read(const char *name) {
    char path[128];
    (void)snprintf(path, sizeof path, "kernel_images/%s", name);
    FILE *file = fopen(beside_program(path), "rb");
    require(file != nullptr);
    char *bytes = scratch(MAX_IMAGE_SIZE);
    memset(bytes, '!', MAX_IMAGE_SIZE); // A backend must not count on a terminator.
    size_t size = fread(bytes, 1, MAX_IMAGE_SIZE, file);
    assert_int_equal(fclose(file), 0);
    assert_in_range(size, 1, MAX_IMAGE_SIZE - 2);
    return (image){bytes, size};
}

image image_of_subject() {
    require(has(YARD_HAS_KERNELS));
    if (subject.is_mock) {
        return (image){MOCK_IMAGE, sizeof MOCK_IMAGE};
    }
    if (is_backend("cpu")) {
        return image_read("kernels.so");
    }
    require(is_backend("cuda") || is_backend("opencl"));
    return image_read(is_backend("cuda") ? "kernels.ptx" : "kernels.cl");
}

static void destroy_program(void *program) {
    yard_program_destroy(program);
}

yard_program *program_from(image source) {
    yard_program_options options = {.build_options = is_backend("opencl") && has(YARD_HAS_GLOBALS)
                                                         ? "-cl-std=CL3.0 -DWITH_GLOBALS"
                                                         : nullptr};
    yard_program *program = nullptr;
    ok(yard_program_load(subject.device, source.bytes, source.size, &options, &program));
    at_end(destroy_program, program);
    return program;
}

yard_kernel *kernel_named(yard_program *program, const char *name) {
    require(!subject.is_mock || strcmp(name, "add") == 0 || strcmp(name, "fault") == 0);
    yard_kernel *kernel = nullptr;
    ok(yard_program_kernel(program, name, &kernel));
    return kernel;
}

void launch_add(yard_queue *queue, yard_kernel *add, yard_span words, uint32_t amount) {
    uint32_t count = (uint32_t)(words.size / sizeof(uint32_t));
    yard_argument arguments[] = {YARD_SPAN_ARGUMENT(words), YARD_VALUE_ARGUMENT(count),
                                 YARD_VALUE_ARGUMENT(amount)};
    yard_launch launch = {
        .group_count = {(count + ADD_GROUP_SIZE - 1) / ADD_GROUP_SIZE},
        .group_size = {ADD_GROUP_SIZE},
        .arguments = arguments,
        .argument_count = COUNT_OF(arguments),
    };
    ok(yard_kernel_launch(queue, add, &launch));
}
