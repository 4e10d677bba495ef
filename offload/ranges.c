// Sets of address ranges, as search trees in which ranges that overlap compare equal.
#include "ranges.h"

#include <search.h>
#include <stdckdint.h>
#include <stdlib.h>

#include "memyard/memory.h"
#include "memyard/share.h"

typedef struct range {
    uintptr_t first, last;
    yard_span span;
    size_t uses;
    bool is_pinned;
} range;

static int compare_ranges(const void *left, const void *right) {
    const range *a = left, *b = right;
    return (a->first > b->last) - (a->last < b->first);
}

static range *range_holding(range_set *set, const void *pointer) {
    range byte = {.first = (uintptr_t)pointer, .last = (uintptr_t)pointer};
    range **found = tfind(&byte, &set->tree, compare_ranges);
    return found != nullptr ? *found : nullptr;
}

/// Memory that the device will not pin, such as a misaligned range, is still copied correctly, through
/// staging.
static void range_pin(range *added, yard_device *device) {
    yard_external memory = {
        .source = YARD_SOURCE_HOST, .pointer = added->span.pointer, .size = added->span.size};
    yard_span pinned;
    if (yard_import(device, &memory, &pinned) == YARD_OK) {
        added->span = pinned;
        added->is_pinned = true;
    }
}

static void range_destroy(void *removed) {
    range *self = removed;
    if (self->is_pinned) {
        yard_free_in_order(self->span);
    }
    free(self);
}

static ol_result_t add_locked(range_set *set, range wanted, yard_device *pin_for) {
    range **found = tfind(&wanted, &set->tree, compare_ranges);
    if (found != nullptr) {
        REQUIRE((*found)->first <= wanted.first && wanted.last <= (*found)->last, INVALID_ARGUMENT,
                "the range overlaps a registered one without lying inside it");
        (*found)->uses++;
        return OL_SUCCESS;
    }
    range *added = malloc(sizeof *added);
    REQUIRE_MEMORY(added);
    *added = wanted;
    if (tsearch(added, &set->tree, compare_ranges) == nullptr) {
        free(added);
        added = nullptr;
    }
    REQUIRE_MEMORY(added);
    if (pin_for != nullptr) {
        range_pin(added, pin_for);
    }
    set->count++;
    return OL_SUCCESS;
}

ol_result_t range_set_add(range_set *set, yard_span span, yard_device *pin_for) {
    range wanted = {.first = (uintptr_t)span.pointer, .span = span, .uses = 1};
    REQUIRE(span.size > 0, INVALID_SIZE, "the size is 0");
    REQUIRE(!ckd_add(&wanted.last, wanted.first, span.size - 1), INVALID_SIZE,
            "the range goes past the last address");
    pthread_mutex_lock(&set->lock);
    ol_result_t result = add_locked(set, wanted, pin_for);
    pthread_mutex_unlock(&set->lock);
    return result;
}

ol_result_t range_set_remove(range_set *set, const void *pointer) {
    pthread_mutex_lock(&set->lock);
    range *found = range_holding(set, pointer);
    bool is_last_use = found != nullptr && --found->uses == 0;
    if (is_last_use) {
        tdelete(found, &set->tree, compare_ranges);
        set->count--;
    }
    pthread_mutex_unlock(&set->lock);

    REQUIRE(found != nullptr, INVALID_ARGUMENT, "the pointer is in no registered range");
    if (is_last_use) {
        range_destroy(found); // It may wait for copies, which other threads' lookups should not.
    }
    return OL_SUCCESS;
}

void range_set_clear(range_set *set) {
    tdestroy(set->tree, range_destroy);
    set->tree = nullptr;
    set->count = 0;
}

bool range_set_find(range_set *set, const void *pointer, yard_span *out) {
    pthread_mutex_lock(&set->lock);
    const range *found = range_holding(set, pointer);
    bool has_region = found != nullptr && found->span.region != nullptr;
    if (has_region) {
        size_t offset = (uintptr_t)pointer - found->first;
        *out = yard_span_slice(found->span, offset, found->span.size - offset);
    }
    pthread_mutex_unlock(&set->lock);
    return has_region;
}
