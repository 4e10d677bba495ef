// From raw pointers to allocations.
#include "base/status.h"
#include "memory/memory.h"

yard_status yard_pointer_lookup(yard_runtime *runtime, const void *pointer, yard_allocation *out) {
    REQUIRE(runtime);
    REQUIRE(out);
    yard_span whole;
    while (index_find(&runtime->memory->allocations, pointer, &whole)) {
        yard_allocation found = region_describe(whole);
        // Otherwise it was freed meanwhile, and its record may by now describe another.
        if (whole.region->generation == whole.generation) {
            *out = found;
            return YARD_OK;
        }
    }
    return yard_fail(YARD_NOT_FOUND, "%p is not found in any live allocation", pointer);
}

bool yard_pointer_is_held(const yard_runtime *runtime, const void *pointer) {
    return runtime != nullptr && index_holds(&runtime->memory->slabs, pointer);
}

yard_status span_resolve(yard_runtime *runtime, yard_span *span) {
    if (span->region != nullptr) {
        return span_check(span, runtime);
    }
    YARD_TRY(raw_span_check(span));
    if (!index_holds(&runtime->memory->slabs, span->pointer)) {
        return YARD_OK; // Every allocation lies in a slab.
    }
    yard_span whole;
    if (index_find(&runtime->memory->allocations, span->pointer, &whole)) {
        size_t offset = (size_t)((char *)span->pointer - (char *)whole.pointer);
        *span = (yard_span){whole.region, span->pointer, offset, span->size, whole.generation};
        return span_check(span, runtime);
    }
    if (span->size > 0 && index_find(&runtime->memory->slabs, span->pointer, &whole)) {
        return yard_fail(YARD_INVALID_ARGUMENT,
                         "%s: the memory at %p has been freed, or lies past an allocation",
                         whole.region->device->info.id, span->pointer);
    }
    return YARD_OK;
}
