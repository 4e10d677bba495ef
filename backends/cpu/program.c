// Programs: shared objects, which the dynamic loader reads from a memfd.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <unistd.h>

#include "base/status.h"
#include "common/elf_image.h"
#include "kernel.h"

#define KERNEL_PREFIX "yard_cpu_kernel_"

struct yard_backend_program {
    void *library;
    struct link_map *mapped;
    int file;                      ///< Open for as long as the loader knows the library by its number.
    uint64_t code_start, code_end; ///< Of the executable segments, from the library's base.
};

/// Takes the machine from our own header, which spares us a list of architectures.
static bool is_for_this_machine(const elf_image *image) {
    Dl_info own;
    return dladdr(&cpu_kernels, &own) == 0 ||
           ((const Elf64_Ehdr *)own.dli_fbase)->e_machine == image->header.e_machine;
}

static yard_status read_image(const void *bytes, size_t size, elf_image *out) {
    const char *fault = elf_open(bytes, size, out);
    if (fault == nullptr && !is_for_this_machine(out)) {
        fault = "it is for another kind of processor";
    }
    if (fault == nullptr && out->header.e_type != ET_DYN) {
        fault = "it was not linked with -shared";
    }
    if (fault != nullptr) {
        return yard_fail(YARD_INVALID_IMAGE, "cannot load the image as a shared object: %s", fault);
    }
    return YARD_OK;
}

static void find_code(const elf_image *image, yard_backend_program *program) {
    program->code_start = UINT64_MAX;
    for (size_t i = 0; i < image->header.e_phnum; i++) {
        Elf64_Phdr segment = elf_segment(image, i);
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) {
            program->code_start = MIN(program->code_start, segment.p_vaddr);
            program->code_end = MAX(program->code_end, segment.p_vaddr + segment.p_memsz);
        }
    }
}

static yard_status write_file(const elf_image *image, int *file) {
    if (!cpu_file_may_hold(image->size)) {
        return yard_fail(YARD_SYSTEM_ERROR, "the image is past the limit on the size of files");
    }
    *file = memfd_create("memyard-program", MFD_CLOEXEC);
    for (size_t done = 0; done < image->size;) {
        ssize_t written = *file < 0 ? -1 : write(*file, image->bytes + done, image->size - done);
        if (written < 0) {
            return cpu_system_failure("store an image of", image->size);
        }
        done += (size_t)written;
    }
    return YARD_OK;
}

/// The loader answers a name that it knows with the library that it has, and some libraries never unload.
/// So the file moves to higher numbers until its name is new.
static yard_status open_library(yard_backend_program *program) {
    char path[32];
    for (;;) {
        snprintf(path, sizeof path, "/proc/self/fd/%d", program->file);
        void *namesake = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
        if (namesake == nullptr) {
            break;
        }
        dlclose(namesake);
        int higher = fcntl(program->file, F_DUPFD_CLOEXEC, program->file + 1);
        if (higher < 0) {
            return yard_fail(YARD_SYSTEM_ERROR, "no descriptor is left for the image: %s", strerror(errno));
        }
        close(program->file);
        program->file = higher;
    }
    program->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (program->library == nullptr || dlinfo(program->library, RTLD_DI_LINKMAP, &program->mapped) != 0) {
        return yard_fail(YARD_INVALID_IMAGE, "cannot load the image: %s", dlerror());
    }
    return YARD_OK;
}

static void unload(yard_backend_program *program) {
    if (program->library != nullptr) {
        dlclose(program->library);
    }
    if (program->file >= 0) {
        close(program->file);
    }
    free(program);
}

static yard_status load(yard_backend_device *, const void *bytes, size_t size, const yard_program_options *,
                        yard_backend_program **out) {
    elf_image image;
    YARD_TRY(read_image(bytes, size, &image));
    yard_backend_program *program = malloc(sizeof *program);
    if (program == nullptr) {
        return out_of_host_memory();
    }
    *program = (yard_backend_program){.file = -1};
    find_code(&image, program);
    yard_status status = write_file(&image, &program->file);
    if (status == YARD_OK) {
        status = open_library(program);
    }
    if (status != YARD_OK) {
        unload(program);
        return status;
    }
    *out = program;
    return YARD_OK;
}

/// Returns null for a function, and for what dlsym() finds in the libraries that the program depends on.
static void *find_variable(const yard_backend_program *program, const char *name, size_t *size) {
    void *address = dlsym(program->library, name);
    Dl_info info;
    void *owner = nullptr, *entry = nullptr;
    if (address == nullptr || dladdr1(address, &info, &owner, RTLD_DL_LINKMAP) == 0 ||
        owner != program->mapped || dladdr1(address, &info, &entry, RTLD_DL_SYMENT) == 0 ||
        entry == nullptr) {
        return nullptr;
    }
    const Elf64_Sym *symbol = entry;
    *size = (size_t)symbol->st_size;
    return ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT && info.dli_saddr == address ? address : nullptr;
}

/// A copy to a constant works on a GPU, and must not be a crash here.
static yard_status make_writable(const yard_backend_program *program, void *address, size_t size) {
    uintptr_t page = (uintptr_t)address & ~(uintptr_t)(getpagesize() - 1);
    uint64_t offset = (uintptr_t)address - program->mapped->l_addr;
    int execute = offset >= program->code_start && offset < program->code_end ? PROT_EXEC : 0;
    // NOLINTNEXTLINE(clang-analyzer-security.MmapWriteExec): some linkers put constants among the code.
    if (mprotect((void *)page, (uintptr_t)address + size - page, PROT_READ | PROT_WRITE | execute) != 0) {
        return cpu_system_failure("allow writes to a variable of", size);
    }
    return YARD_OK;
}

static yard_status global_find(yard_backend_program *program, const char *name, yard_backend_memory *out) {
    size_t size = 0;
    void *address = find_variable(program, name, &size);
    if (address == nullptr) {
        return yard_fail(YARD_NOT_FOUND, "the program has no global variable \"%s\"", name);
    }
    YARD_TRY(make_writable(program, address, size));
    *out = (yard_backend_memory){
        .pointer = address, .size = size, .kind = YARD_MEMORY_DEVICE, .host_accessible = true};
    return YARD_OK;
}

static yard_status lay_out(const yard_cpu_parameter *declared, yard_backend_kernel *kernel) {
    signature *whole = &kernel->signature;
    for (; declared->size != 0; declared++) {
        size_t offset = align_up(whole->size, declared->alignment);
        if (whole->count == CPU_MAX_PARAMETERS || declared->alignment > CPU_ALIGNMENT ||
            !range_fits(offset, declared->size, CPU_MAX_ARGUMENT_BYTES)) {
            return yard_fail(
                YARD_UNSUPPORTED,
                "kernel \"%s\" may have at most %d parameters, of %d bytes in all, aligned to %d",
                kernel->name, CPU_MAX_PARAMETERS, CPU_MAX_ARGUMENT_BYTES, CPU_ALIGNMENT);
        }
        kernel->parameters[whole->count++] = (parameter){(uint32_t)offset, declared->size};
        whole->size = offset + declared->size;
    }
    return YARD_OK;
}

static yard_status describe_kernel(const yard_backend_program *program, yard_backend_kernel *kernel) {
    size_t size = 0;
    const yard_cpu_kernel *declared = find_variable(program, kernel->symbol, &size);
    if (declared == nullptr) {
        return yard_fail(YARD_NOT_FOUND, "the program has no kernel \"%s\"", kernel->name);
    }
    if (size < sizeof *declared || declared->version != YARD_CPU_KERNEL_VERSION) {
        return yard_fail(YARD_INVALID_IMAGE, "kernel \"%s\" was built with another version of cpu_kernel.h",
                         kernel->name);
    }
    kernel->run = declared->run;
    return lay_out(declared->parameters, kernel);
}

static yard_status kernel_find(yard_backend_program *program, const char *name, yard_backend_kernel **out) {
    size_t symbol_size = sizeof KERNEL_PREFIX + strlen(name);
    yard_backend_kernel *kernel = calloc(1, sizeof *kernel + symbol_size);
    if (kernel == nullptr) {
        return out_of_host_memory();
    }
    snprintf(kernel->symbol, symbol_size, KERNEL_PREFIX "%s", name);
    kernel->name = kernel->symbol + strlen(KERNEL_PREFIX);
    kernel->signature.parameters = kernel->parameters;
    yard_status status = describe_kernel(program, kernel);
    if (status != YARD_OK) {
        free(kernel);
        return status;
    }
    *out = kernel;
    return YARD_OK;
}

static void kernel_destroy(yard_backend_kernel *kernel) {
    free(kernel);
}

const yard_backend_kernels cpu_kernels = {
    .load = load,
    .unload = unload,
    .kernel_find = kernel_find,
    .kernel_destroy = kernel_destroy,
    .global_find = global_find,
    .occupancy = cpu_occupancy,
    .launch = cpu_launch,
};
