// Runs the constructors and destructors that clang puts in device code.
//
// NVIDIA's linker cannot gather them into an array. So clang emits one variable for each, with its priority
// in its name, and a kernel that walks an array which the loader must build.
#include "driver.h"
#include "image.h"

typedef struct phase_names {
    const char *kernel, *prefix, *start, *end;
} phase_names;

static const phase_names constructors = {"nvptx$device$init", "__init_array_object_", "__init_array_start",
                                         "__init_array_end"};
static const phase_names destructors = {"nvptx$device$fini", "__fini_array_object_", "__fini_array_start",
                                        "__fini_array_end"};

typedef struct entry {
    CUdeviceptr variable;
    uint32_t priority;
} entry;

/// In order of priority, and then of appearance. The destructors' kernel walks its array backwards.
typedef struct entries {
    entry *items;
    size_t count;
} entries;

static CUresult insert(entries *sorted, entry added) {
    size_t place = 0;
    for (size_t i = 0; i < sorted->count; i++) {
        if (sorted->items[i].variable == added.variable) {
            return CUDA_SUCCESS;
        }
        place += sorted->items[i].priority <= added.priority;
    }
    entry *items = realloc(sorted->items, (sorted->count + 1) * sizeof *items);
    if (items == nullptr) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    memmove(items + place + 1, items + place, (sorted->count - place) * sizeof *items);
    items[place] = added;
    *sorted = (entries){items, sorted->count + 1};
    return CUDA_SUCCESS;
}

static CUresult gather(CUmodule module, const char *image, size_t size, const char *prefix, entries *out) {
    image_object object;
    for (size_t at = 0; cuda_image_next_object(image, size, prefix, &at, &object);) {
        CUdeviceptr variable = 0;
        CUresult result = cuModuleGetGlobal(&variable, nullptr, module, object.name);
        if (result != CUDA_ERROR_NOT_FOUND) {
            CUDA_TRY(result);
            CUDA_TRY(insert(out, (entry){variable, object.priority}));
        }
    }
    return CUDA_SUCCESS;
}

static CUresult set_pointer(CUmodule module, const char *name, CUdeviceptr value, CUstream stream) {
    CUdeviceptr variable = 0;
    CUDA_TRY(cuModuleGetGlobal(&variable, nullptr, module, name));
    CUDA_TRY(cuMemcpyHtoDAsync(variable, &value, sizeof value, stream));
    return cuStreamSynchronize(stream);
}

static CUresult build_table(CUmodule module, const phase_names *names, const entries *sorted, CUstream stream,
                            CUdeviceptr *table) {
    size_t size = sorted->count * sizeof *table;
    CUDA_TRY(cuMemAlloc(table, size));
    for (size_t i = 0; i < sorted->count; i++) {
        CUDA_TRY(
            cuMemcpyDtoDAsync(*table + i * sizeof *table, sorted->items[i].variable, sizeof *table, stream));
    }
    CUDA_TRY(set_pointer(module, names->start, *table, stream));
    return set_pointer(module, names->end, *table + size, stream);
}

yard_status cuda_phase_prepare(const yard_backend_device *device, CUmodule module, const char *image,
                               size_t size, bool constructs, cuda_phase *out) {
    const phase_names *names = constructs ? &constructors : &destructors;
    CUfunction kernel = nullptr;
    CUresult result = cuModuleGetFunction(&kernel, module, names->kernel);
    if (result == CUDA_ERROR_NOT_FOUND) {
        return YARD_OK;
    }
    entries sorted = {};
    if (result == CUDA_SUCCESS) {
        result = gather(module, image, size, names->prefix, &sorted);
    }
    if (result == CUDA_SUCCESS && sorted.count > 0) {
        result = build_table(module, names, &sorted, device->own_stream, &out->table);
    }
    free(sorted.items);
    YARD_TRY(cuda_check(device, result, "prepare the program's constructors and destructors"));
    if (sorted.count == 0 && !elf_has_magic(image, size) && ptx_fault(image, size) != nullptr) {
        return device->host->fail(YARD_INVALID_IMAGE,
                                  "a fatbin with constructors or destructors must not be compressed");
    }
    out->kernel = sorted.count > 0 ? kernel : nullptr;
    return YARD_OK;
}

CUresult cuda_phase_run(const yard_backend_device *device, const cuda_phase *phase) {
    if (phase->kernel == nullptr) {
        return CUDA_SUCCESS;
    }
    CUDA_TRY(cuLaunchKernel(phase->kernel, 1, 1, 1, 1, 1, 1, 0, device->own_stream, nullptr, nullptr));
    return cuStreamSynchronize(device->own_stream);
}

void cuda_phase_release(const cuda_phase *phase) {
    if (phase->table != 0) {
        cuMemFree(phase->table);
    }
}
