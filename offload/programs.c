// Programs, their symbols, and launching kernels.
#include <search.h>
#include <stdlib.h>

#include "library.h"
#include "objects.h"

typedef struct symbol {
    ol_symbol_kind_t kind;
    const char *name;
    void *handle;
    ol_program_handle_t program;
    yard_kernel *kernel;
    yard_span global;
    bool is_listed; ///< In `library.globals`.
} symbol_entry;

/// Guards every program's tree of symbols. A symbol is looked up once and used often, so one lock does.
static pthread_mutex_t symbols_lock = PTHREAD_MUTEX_INITIALIZER;

static int compare_symbols(const void *left, const void *right) {
    const symbol_entry *a = left, *b = right;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->name, b->name);
}

static ol_result_t symbol_dispose(object *self) {
    free(self->symbol);
    return OL_SUCCESS;
}

static void symbol_close(void *closed) {
    const symbol_entry *entry = closed;
    if (entry->is_listed) {
        range_set_remove(&library.globals, entry->global.pointer);
    }
    object_close(OBJECT_SYMBOL, entry->handle);
}

static ol_result_t program_dispose(object *self) {
    tdestroy(self->program.symbols, symbol_close);
    return result_of(yard_program_destroy(self->program.native));
}

static ol_result_t check_image_arguments(ol_device_handle_t device, const void *image, const void *out) {
    TRY(device_check(device));
    REQUIRE_POINTER(image, "the image");
    REQUIRE_POINTER(out, "the output");
    return OL_SUCCESS;
}

static ol_result_t load(ol_device_handle_t device, const void *image, size_t size, yard_program **out) {
    static const char bitcode_magic[] = {'B', 'C', '\xC0', '\xDE'};
    REQUIRE(size > 0, INVALID_BINARY, "the image is empty");
    REQUIRE(size < sizeof bitcode_magic || memcmp(image, bitcode_magic, sizeof bitcode_magic) != 0,
            INVALID_BINARY, "the image is LLVM bitcode: compile it for the device first");
    return result_of(yard_program_load(device->native, image, size, nullptr, out));
}

ol_result_t olCreateProgram(ol_device_handle_t device, const void *image, size_t size,
                            ol_program_handle_t *out) {
    TRY(check_image_arguments(device, image, out));
    object program = {.dispose = program_dispose, .device = device, .program.symbols = nullptr};
    TRY(load(device, image, size, &program.program.native));
    void *handle = nullptr;
    TRY(object_open(OBJECT_PROGRAM, program, &handle));
    *out = handle;
    return OL_SUCCESS;
}

ol_result_t olIsValidBinary(ol_device_handle_t device, const void *image, size_t size, bool *out) {
    TRY(check_image_arguments(device, image, out));
    yard_program *program = nullptr;
    ol_result_t result = load(device, image, size, &program);
    yard_program_destroy(program);
    if (result != OL_SUCCESS && result->Code != OL_ERRC_INVALID_BINARY &&
        result->Code != OL_ERRC_UNSUPPORTED) {
        return result;
    }
    *out = result == OL_SUCCESS;
    return OL_SUCCESS;
}

ol_result_t olDestroyProgram(ol_program_handle_t program) {
    return object_close(OBJECT_PROGRAM, program);
}

static ol_result_t add_symbol(object *program, symbol_entry wanted, const symbol_entry **out) {
    yard_program *native = program->program.native;
    bool is_kernel = wanted.kind == OL_SYMBOL_KIND_KERNEL;
    TRY(result_of(is_kernel ? yard_program_kernel(native, wanted.name, &wanted.kernel)
                            : yard_program_global(native, wanted.name, &wanted.global)));

    size_t name_size = strlen(wanted.name) + 1;
    symbol_entry *entry = malloc(sizeof *entry + name_size);
    REQUIRE_MEMORY(entry);
    *entry = wanted;
    entry->name = memcpy(entry + 1, wanted.name, name_size);
    object symbol = {.dispose = symbol_dispose, .device = program->device, .symbol = entry};
    TRY(object_open(OBJECT_SYMBOL, symbol, &entry->handle));
    if (tsearch(entry, &program->program.symbols, compare_symbols) == nullptr) {
        symbol_close(entry);
        entry = nullptr;
    }
    REQUIRE_MEMORY(entry);
    // An empty variable cannot be listed, and has no bytes to copy either.
    entry->is_listed = !is_kernel && range_set_add(&library.globals, entry->global, nullptr) == OL_SUCCESS;
    *out = entry;
    return OL_SUCCESS;
}

ol_result_t olGetSymbol(ol_program_handle_t program, const char *name, ol_symbol_kind_t kind,
                        ol_symbol_handle_t *out) {
    HELD *held = nullptr;
    TRY(object_hold(OBJECT_PROGRAM, program, &held));
    REQUIRE_POINTER(name, "the name");
    REQUIRE_POINTER(out, "the output");
    REQUIRE((uint32_t)kind < OL_SYMBOL_KIND_LAST, INVALID_ENUMERATION, "there is no such kind of symbol");

    symbol_entry wanted = {.kind = kind, .name = name, .program = program};
    pthread_mutex_lock(&symbols_lock);
    const symbol_entry **found = tfind(&wanted, &held->program.symbols, compare_symbols);
    const symbol_entry *entry = found != nullptr ? *found : nullptr;
    ol_result_t result = entry != nullptr ? OL_SUCCESS : add_symbol(held, wanted, &entry);
    pthread_mutex_unlock(&symbols_lock);
    TRY(result);
    *out = entry->handle;
    return OL_SUCCESS;
}

static ol_result_t describe_symbol(ol_symbol_handle_t symbol, ol_symbol_info_t property, answer to) {
    HELD *held = nullptr;
    TRY(object_hold(OBJECT_SYMBOL, symbol, &held));
    const symbol_entry *entry = held->symbol;
    REQUIRE((uint32_t)property < OL_SYMBOL_INFO_LAST, INVALID_ENUMERATION, "symbols have no such property");
    if (property == OL_SYMBOL_INFO_KIND) {
        return ANSWER(to, ol_symbol_kind_t, entry->kind);
    }
    REQUIRE(entry->kind == OL_SYMBOL_KIND_GLOBAL_VARIABLE, SYMBOL_KIND,
            "the symbol is not a global variable");
    return property == OL_SYMBOL_INFO_GLOBAL_VARIABLE_SIZE ? ANSWER(to, size_t, entry->global.size)
                                                           : ANSWER(to, void *, entry->global.pointer);
}

ol_result_t olGetSymbolInfo(ol_symbol_handle_t symbol, ol_symbol_info_t property, size_t size, void *value) {
    return describe_symbol(symbol, property, answer_to(value, size));
}

ol_result_t olGetSymbolInfoSize(ol_symbol_handle_t symbol, ol_symbol_info_t property, size_t *size) {
    return describe_symbol(symbol, property, answer_size_to(size));
}

/// Finds a kernel, and holds the program that it lives in.
static ol_result_t kernel_hold(ol_device_handle_t device, ol_symbol_handle_t kernel, object **program,
                               yard_kernel **out) {
    TRY(device_check(device));
    HELD *held = nullptr;
    TRY(object_hold(OBJECT_SYMBOL, kernel, &held));
    REQUIRE(held->symbol->kind == OL_SYMBOL_KIND_KERNEL, SYMBOL_KIND, "the symbol is not a kernel");
    REQUIRE(held->device == device, INVALID_DEVICE, "the kernel's program was created for another device");
    *out = held->symbol->kernel;
    return object_hold(OBJECT_PROGRAM, held->symbol->program, program);
}

ol_result_t olCalculateOptimalOccupancy(ol_device_handle_t device, ol_symbol_handle_t kernel,
                                        size_t shared_bytes, size_t *out) {
    HELD *program = nullptr;
    yard_kernel *native = nullptr;
    TRY(kernel_hold(device, kernel, &program, &native));
    REQUIRE_POINTER(out, "the output");
    yard_occupancy occupancy;
    TRY(result_of(yard_kernel_occupancy(native, shared_bytes, &occupancy)));
    *out = occupancy.best_group_threads;
    return OL_SUCCESS;
}

static ol_result_t launch_of(const void *arguments, size_t size, const ol_kernel_launch_size_args_t *shape,
                             yard_launch *out) {
    REQUIRE_POINTER(shape, "the launch size");
    REQUIRE(arguments != nullptr || size == 0, INVALID_ARGUMENT,
            "the arguments are NULL, but their size is not 0");
    *out = (yard_launch){
        .group_count = {shape->NumGroups.x, shape->NumGroups.y, shape->NumGroups.z},
        .group_size = {shape->GroupSize.x, shape->GroupSize.y, shape->GroupSize.z},
        .shared_bytes = shape->DynSharedMemory,
        .packed = size > 0 ? arguments : nullptr,
        .packed_size = size,
    };
    // The library reads 0 as 1, which would run a kernel that was asked to do nothing.
    for (size_t axis = 0; axis < 3 && (axis == 0 || axis < shape->Dimensions); axis++) {
        REQUIRE(out->group_count[axis] > 0 && out->group_size[axis] > 0, INVALID_SIZE,
                "a dimension of the launch is 0");
    }
    return OL_SUCCESS;
}

ol_result_t olLaunchKernel(ol_queue_handle_t queue, ol_device_handle_t device, ol_symbol_handle_t kernel,
                           const void *arguments, size_t size, const ol_kernel_launch_size_args_t *shape) {
    HELD *program = nullptr;
    yard_kernel *native = nullptr;
    TRY(kernel_hold(device, kernel, &program, &native));
    yard_launch launch;
    TRY(launch_of(arguments, size, shape, &launch));
    if (queue == nullptr) {
        yard_queue *spare = nullptr;
        TRY(spare_queues_take(&device->spares, device->native, &spare));
        return spare_queues_finish(&device->spares, spare,
                                   result_of(yard_kernel_launch(spare, native, &launch)));
    }
    HELD *held = nullptr;
    TRY(object_hold(OBJECT_QUEUE, queue, &held));
    REQUIRE(held->device == device, INVALID_DEVICE, "the queue belongs to another device");
    return result_of(yard_kernel_launch(held->queue, native, &launch));
}
