// Allocating, freeing, looking up and registering memory.
#include "library.h"

static const yard_memory_kind kind_of_type[] = {
    [OL_ALLOC_TYPE_HOST] = YARD_MEMORY_HOST,
    [OL_ALLOC_TYPE_DEVICE] = YARD_MEMORY_DEVICE,
    [OL_ALLOC_TYPE_MANAGED] = YARD_MEMORY_MANAGED,
};

static const ol_alloc_type_t type_of_kind[] = {
    [YARD_MEMORY_HOST] = OL_ALLOC_TYPE_HOST,
    [YARD_MEMORY_DEVICE] = OL_ALLOC_TYPE_DEVICE,
    [YARD_MEMORY_MANAGED] = OL_ALLOC_TYPE_MANAGED,
};

/// The host device shares the CPU device's pools. A label tells its allocations apart.
static const yard_alloc_options for_host = {.label = "host device"};

static ol_device_handle_t owner_of(const yard_allocation *allocation) {
    return allocation->label != nullptr ? library.host : device_for(allocation->device);
}

ol_result_t olMemAlloc(ol_device_handle_t device, ol_alloc_type_t type, size_t size, void **out) {
    TRY(device_check(device));
    REQUIRE_POINTER(out, "the output");
    REQUIRE(size > 0, INVALID_SIZE, "the size is 0");
    REQUIRE((uint32_t)type < OL_ALLOC_TYPE_LAST, INVALID_ENUMERATION, "there is no such type of allocation");

    yard_pool *pool = device->pools[type];
    if (pool == nullptr) {
        TRY(result_of(yard_device_pool(device->native, kind_of_type[type], &pool)));
        device->pools[type] = pool;
    }
    yard_span span;
    TRY(result_of(yard_pool_alloc(pool, nullptr, size, device == library.host ? &for_host : nullptr, &span)));
    *out = span.pointer;
    return OL_SUCCESS;
}

ol_result_t olMemFree(void *pointer) {
    TRY(library_check());
    REQUIRE_POINTER(pointer, "the pointer");
    yard_allocation allocation;
    REQUIRE(yard_pointer_lookup(library.runtime, pointer, &allocation) == YARD_OK, INVALID_ARGUMENT,
            "the pointer is not from olMemAlloc(), or was freed already");
    REQUIRE(allocation.span.pointer == pointer, INVALID_ARGUMENT,
            "the pointer is not the start of its allocation");
    // Kernels get raw pointers, so any queue may be using the memory.
    return result_of(yard_free(nullptr, allocation.span));
}

static inline ol_result_t describe_memory(const void *pointer, ol_mem_info_t property, answer to) {
    TRY(library_check());
    REQUIRE_POINTER(pointer, "the pointer");
    yard_allocation allocation;
    REQUIRE(yard_pointer_lookup(library.runtime, pointer, &allocation) == YARD_OK, NOT_FOUND,
            "the pointer is in no allocation of olMemAlloc()");
    switch (property) {
    case OL_MEM_INFO_DEVICE:
        return ANSWER(to, ol_device_handle_t, owner_of(&allocation));
    case OL_MEM_INFO_BASE:
        return ANSWER(to, void *, allocation.span.pointer);
    case OL_MEM_INFO_SIZE:
        return ANSWER(to, size_t, allocation.span.size);
    case OL_MEM_INFO_TYPE:
        return ANSWER(to, ol_alloc_type_t, type_of_kind[allocation.kind]);
    default:
        REFUSE(INVALID_ENUMERATION, "allocations have no such property");
    }
}

ol_result_t olGetMemInfo(const void *pointer, ol_mem_info_t property, size_t size, void *value) {
    return describe_memory(pointer, property, answer_to(value, size));
}

ol_result_t olGetMemInfoSize(const void *pointer, ol_mem_info_t property, size_t *size) {
    return describe_memory(pointer, property, answer_size_to(size));
}

ol_result_t olMemRegister(ol_device_handle_t device, void *pointer, size_t size,
                          [[maybe_unused]] ol_memory_register_flags_t flags, void **out) {
    TRY(device_check(device));
    REQUIRE_POINTER(pointer, "the pointer");
    REQUIRE_POINTER(out, "the output");
    yard_allocation allocation;
    bool is_ours = yard_pointer_lookup(library.runtime, pointer, &allocation) == YARD_OK;
    REQUIRE(!is_ours || allocation.host_accessible, INVALID_ARGUMENT, "only host memory can be registered");
    TRY(range_set_add(&device->registered, yard_span_at(pointer, size), is_ours ? nullptr : device->native));
    *out = pointer;
    return OL_SUCCESS;
}

ol_result_t olMemUnregister(ol_device_handle_t device, void *pointer) {
    TRY(device_check(device));
    REQUIRE_POINTER(pointer, "the pointer");
    return range_set_remove(&device->registered, pointer);
}
