// The reading of CUDA's images, which needs no driver.
#include "cuda/image.h"
#include "support/test.h"

typedef struct small_cubin {
    Elf64_Ehdr header;
    Elf64_Shdr sections[3];
    Elf64_Phdr segment;
    char code[32];
} small_cubin;

/// Its last section stands for shared memory, which is larger than the file and takes no room in it.
static const small_cubin cubin = {
    .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB},
               .e_machine = ELF_MACHINE_CUDA,
               .e_phoff = offsetof(small_cubin, segment),
               .e_shoff = offsetof(small_cubin, sections),
               .e_phentsize = sizeof(Elf64_Phdr),
               .e_phnum = 1,
               .e_shentsize = sizeof(Elf64_Shdr),
               .e_shnum = 3},
    .sections = {{0},
                 {.sh_type = SHT_PROGBITS, .sh_offset = offsetof(small_cubin, code), .sh_size = 32},
                 {.sh_type = SHT_NOBITS, .sh_size = 1 << 20}},
    .segment = {.p_type = PT_LOAD, .p_offset = offsetof(small_cubin, code), .p_filesz = 16},
};

typedef struct small_fatbin {
    fatbin_header header;
    fatbin_entry entry;
    small_cubin image;
} small_fatbin;

static small_fatbin make_fatbin() {
    return (small_fatbin){{FATBIN_MAGIC, 1, sizeof(fatbin_header), sizeof(fatbin_entry) + sizeof cubin},
                          {2, 1, sizeof(fatbin_entry), sizeof cubin},
                          cubin};
}

/// Reads a misaligned copy with nothing after it, so that a sanitizer sees any slip.
static bool is_accepted(const void *image, size_t size) {
    char *copy = malloc(size + 1);
    bool accepted = copy != nullptr && cuda_image_fault(memcpy(copy + 1, image, size), size) == nullptr;
    free(copy);
    return accepted;
}

static void only_a_whole_cubin_or_fatbin_is_accepted(void **) {
    small_fatbin fatbin = make_fatbin();
    for (size_t size = 0; size <= sizeof cubin; size++) {
        assert_int_equal(is_accepted(&cubin, size), size == sizeof cubin);
    }
    for (size_t size = 0; size <= sizeof fatbin; size++) {
        assert_int_equal(is_accepted(&fatbin, size), size == sizeof fatbin);
    }
}

static void sizes_that_wrap_or_never_advance_are_refused(void **) {
    small_cubin wrapping = cubin;
    wrapping.sections[1].sh_size = UINT64_MAX - 8;
    assert_false(is_accepted(&wrapping, sizeof wrapping));
    small_fatbin fatbin = make_fatbin();
    fatbin.entry.size = UINT64_MAX - sizeof(fatbin_entry) + 1;
    assert_false(is_accepted(&fatbin, sizeof fatbin));
    fatbin.entry = (fatbin_entry){};
    assert_false(is_accepted(&fatbin, sizeof fatbin));
}

static void foreign_images_are_refused(void **) {
    small_cubin foreign = cubin;
    foreign.header.e_machine = EM_X86_64;
    assert_non_null(
        strstr(cuda_image_fault((const char *)&foreign, sizeof foreign), "another kind of processor"));
    const char source[] = "kernel void add() {}", runtime_wrapper[] = "\xb1\x43\x62\x46 .version";
    assert_false(is_accepted(source, sizeof source));
    assert_false(is_accepted(runtime_wrapper, sizeof runtime_wrapper));
}

static void ptx_needs_no_terminator(void **) {
    const char text[] = "// A comment.\n.version 8.0";
    assert_true(is_accepted(text, sizeof text));
    assert_true(is_accepted(text, strlen(text)));
}

static void constructors_are_found_with_their_priorities(void **) {
    const char names[] = "\0__init_array_start\0__init_array_object_\0__init_array_object__Z1a$v_9f_101\0"
                         "__fini_array_object_b_9f_7\0__init_array_object_c_9f_65535";
    image_object object = {};
    size_t at = 0;
    assert_true(cuda_image_next_object(names, sizeof names - 1, "__init_array_object_", &at, &object));
    assert_string_equal(object.name, "__init_array_object__Z1a$v_9f_101");
    assert_int_equal(object.priority, 101);
    assert_true(cuda_image_next_object(names, sizeof names - 1, "__init_array_object_", &at, &object));
    assert_int_equal(object.priority, 65535);
    assert_false(cuda_image_next_object(names, sizeof names - 1, "__init_array_object_", &at, &object));
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_whole_cubin_or_fatbin_is_accepted),
        cmocka_unit_test(sizes_that_wrap_or_never_advance_are_refused),
        cmocka_unit_test(foreign_images_are_refused),
        cmocka_unit_test(ptx_needs_no_terminator),
        cmocka_unit_test(constructors_are_found_with_their_priorities),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
