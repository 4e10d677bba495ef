// The CPU backend: its reading of shared objects, and kernels written against memyard/cpu_kernel.h.
#include <elf.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cpu_image.h"
#include "rig.h"

alignas(Elf64_Ehdr) static const unsigned char image_bytes[] = {
#embed IMAGE_PATH
};

static yard_status load(const void *image, size_t size, yard_backend_program **out) {
    return rig.table->kernels->load(rig.device, image, size, &(yard_program_options){0}, out);
}

static int load_program(void **state) {
    return load(image_bytes, sizeof image_bytes, (yard_backend_program **)state) != YARD_OK;
}

static int unload_program(void **state) {
    rig.table->kernels->unload(*state);
    return 0;
}

/// Dimensions that are left out are 1.
static yard_status start(yard_backend_kernel *kernel, yard_launch launch,
                         const yard_backend_argument *arguments) {
    for (int axis = 0; axis < 3; axis++) {
        launch.group_count[axis] += launch.group_count[axis] == 0;
        launch.group_size[axis] += launch.group_size[axis] == 0;
    }
    return rig.table->kernels->launch(rig.queue, kernel, &launch, arguments);
}

static yard_status run(yard_backend_program *program, const char *name, yard_launch launch,
                       const yard_backend_argument *arguments) {
    yard_backend_kernel *kernel = nullptr;
    YARD_TRY(rig.table->kernels->kernel_find(program, name, &kernel));
    yard_status status = start(kernel, launch, arguments);
    status = status == YARD_OK ? rig.table->queue_wait(rig.queue, true) : status;
    rig.table->kernels->kernel_destroy(kernel);
    return status;
}

static void *global(yard_backend_program *program, const char *name, size_t size) {
    yard_backend_memory memory;
    assert_ok(rig.table->kernels->global_find(program, name, &memory));
    assert_int_equal(memory.size, size);
    return memory.pointer;
}

static void every_truncation_of_an_image_is_refused(void **) {
    yard_backend_program *program = nullptr;
    for (size_t size = 1; size < sizeof image_bytes;
         size += size < 1000 || sizeof image_bytes - size < 100 ? 1 : 97) {
        char *cut = memcpy(malloc(size), image_bytes, size);
        assert_fails(load(cut, size, &program), YARD_INVALID_IMAGE,
                     size < SELFMAG ? "not an ELF" : "truncated");
        free(cut);
    }
}

static void an_image_for_another_machine_is_refused(void **) {
    yard_backend_program *program = nullptr;
    Elf64_Ehdr *header = memcpy(malloc(sizeof image_bytes), image_bytes, sizeof image_bytes);
    header->e_type = ET_REL;
    assert_fails(load(header, sizeof image_bytes, &program), YARD_INVALID_IMAGE, "-shared");
    header->e_machine = EM_SPARCV9;
    assert_fails(load(header, sizeof image_bytes, &program), YARD_INVALID_IMAGE, "another kind of processor");
    header->e_ident[EI_CLASS] = ELFCLASS32;
    assert_fails(load(header, sizeof image_bytes, &program), YARD_INVALID_IMAGE, "64-bit");
    free(header);
}

static void each_load_has_its_own_variables_though_the_last_never_unloads(void **) {
    for (int i = 0; i < 3; i++) {
        yard_backend_program *program = nullptr;
        assert_ok(load(image_bytes, sizeof image_bytes, &program));
        assert_ok(run(program, "count", (yard_launch){0}, nullptr));
        assert_int_equal(*(uint32_t *)global(program, "launches", 4), 77);
        rig.table->kernels->unload(program);
    }
}

static void only_the_programs_own_variables_are_globals(void **state) {
    yard_backend_memory memory;
    assert_fails(rig.table->kernels->global_find(*state, "absent", &memory), YARD_NOT_FOUND, "\"absent\"");
    assert_fails(rig.table->kernels->global_find(*state, "stdout", &memory), YARD_NOT_FOUND, "\"stdout\"");
    assert_fails(run(*state, "launches", (yard_launch){0}, nullptr), YARD_NOT_FOUND,
                 "no kernel \"launches\"");
}

static void a_constant_can_be_copied_to(void **state) {
    char *motto = global(*state, "motto", 12);
    assert_string_equal(motto, "hello");
    rig_write(motto, "goodbye", 8);
    assert_string_equal(motto, "goodbye");
    assert_ok(run(*state, "count", (yard_launch){0}, nullptr));
}

static void listed_and_packed_arguments_agree(void **state) {
    int64_t out[4] = {};
    const int64_t expected[4] = {7, -2, 3, 1000};
    struct {
        uint8_t tag;
        pair both;
        int64_t *out;
        short last;
    } packed = {7, {-2, 3}, out, 1000};
    assert_ok(run(*state, "mixed", (yard_launch){.packed = &packed, .packed_size = sizeof packed}, nullptr));
    assert_memory_equal(out, expected, sizeof out);

    memset(out, 0, sizeof out);
    yard_backend_argument listed[] = {{.value = &packed.tag, .size = 1},
                                      {.value = &packed.both, .size = 8},
                                      {.size = sizeof out, .address = rig_address(out, YARD_MEMORY_HOST)},
                                      {.value = &packed.last, .size = 2}};
    assert_ok(run(*state, "mixed", (yard_launch){.argument_count = 4}, listed));
    assert_memory_equal(out, expected, sizeof out);

    assert_fails(run(*state, "mixed", (yard_launch){.argument_count = 3}, listed), YARD_INVALID_ARGUMENT,
                 "takes 4 arguments, not 3");
    listed[3].size = 4;
    assert_fails(run(*state, "mixed", (yard_launch){.argument_count = 4}, listed), YARD_INVALID_ARGUMENT,
                 "must have 2 bytes");
    assert_fails(run(*state, "mixed", (yard_launch){.packed = &packed, .packed_size = 25}, nullptr),
                 YARD_INVALID_ARGUMENT, "takes 26 bytes");
}

static void every_thread_of_a_grid_runs_once_with_shared_memory(void **state) {
    uint32_t visits[7 * 3 * 5 * 11 + 1] = {0}, *pointer = visits;
    yard_launch launch = {.group_count = {7, 5, 11}, .group_size = {3}, .packed = &pointer, .packed_size = 8};
    launch.shared_bytes = 4;
    assert_ok(run(*state, "visit", launch, nullptr));
    launch.shared_bytes = rig.info.max_shared_bytes;
    assert_ok(run(*state, "visit", launch, nullptr));
    for (size_t i = 0; i < sizeof visits / sizeof *visits; i++) {
        assert_int_equal(visits[i], i < 7 * 3 * 5 * 11 ? 2 : 0);
    }
}

static void a_fault_ends_the_launch_and_is_reported_once(void **state) {
    assert_fails(run(*state, "complain", (yard_launch){.group_count = {INT32_MAX, UINT16_MAX}}, nullptr),
                 YARD_DEVICE_ERROR, "kernel \"complain\" faulted: index 9 is past the end");
    assert_ok(rig.table->queue_wait(rig.queue, true));
}

static void an_event_shows_a_fault_that_a_later_wait_has_reported(void **state) {
    yard_backend_kernel *kernel = nullptr;
    yard_backend_event *before_wait = nullptr, *after_wait = nullptr;
    assert_ok(rig.table->kernels->kernel_find(*state, "complain", &kernel));
    assert_ok(start(kernel, (yard_launch){.group_count = {INT32_MAX}}, nullptr));
    assert_ok(rig.table->event_record(rig.queue, false, &before_wait));
    assert_fails(rig.table->queue_wait(rig.queue, true), YARD_DEVICE_ERROR, "faulted");
    assert_ok(rig.table->event_record(rig.queue, false, &after_wait));
    assert_fails(rig.table->event_wait(before_wait, true), YARD_DEVICE_ERROR, "faulted");
    assert_ok(rig.table->event_wait(after_wait, true));
    rig.table->event_destroy(after_wait);
    rig.table->event_destroy(before_wait);
    rig.table->kernels->kernel_destroy(kernel);
}

static void a_forked_child_cannot_write_its_parents_pages(void **) {
#ifdef TEST_IS_EMULATED
    skip(); // qemu-user ignores MADV_DONTFORK.
#endif
    const yard_backend_pages *table = rig.table->pages;
    size_t size = table->granule(rig.device);
    uint64_t page = 0;
    void *address = nullptr;
    assert_ok(table->reserve(rig.device, size, &address));
    assert_ok(table->create(rig.device, size, &page));
    assert_ok(table->map(rig.device, address, &page, 1, size));
    *(char *)address = 1;
    pid_t child = fork();
    if (child == 0) {
        _exit(getcwd(address, size) == nullptr); // The system's write fails where ours would crash.
    }
    waitpid(child, nullptr, 0);
    assert_int_equal(*(char *)address, 1);
    table->unmap(rig.device, address, size);
    table->destroy(rig.device, page, size);
    table->unreserve(rig.device, address, size);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_truncation_of_an_image_is_refused),
        cmocka_unit_test(an_image_for_another_machine_is_refused),
        cmocka_unit_test(each_load_has_its_own_variables_though_the_last_never_unloads),
        cmocka_unit_test(only_the_programs_own_variables_are_globals),
        cmocka_unit_test(a_constant_can_be_copied_to),
        cmocka_unit_test(listed_and_packed_arguments_agree),
        cmocka_unit_test(every_thread_of_a_grid_runs_once_with_shared_memory),
        cmocka_unit_test(a_fault_ends_the_launch_and_is_reported_once),
        cmocka_unit_test(an_event_shows_a_fault_that_a_later_wait_has_reported),
        cmocka_unit_test(a_forked_child_cannot_write_its_parents_pages),
    };
    assert_ok(rig_open(yard_backend_cpu()));
    int failures = rig_run_common_tests() + cmocka_run_group_tests(tests, load_program, unload_program);
    rig_close();
    return failures;
}
