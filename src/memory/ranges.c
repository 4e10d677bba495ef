// Segregated fit: two levels of bitmaps find the next bin that is not empty in constant time.
#include "memory/ranges.h"

#include "base/checked.h"

static size_t bin_of(size_t size) {
    uint64_t units = size / RANGE_UNIT;
    unsigned shift = floor_log2(units | BIN_FINE) - BIN_FINE_BITS;
    return (size_t)MIN((uint64_t)shift * BIN_FINE + (units >> shift), BIN_COARSE * BIN_FINE - 1);
}

void bins_add(bins *set, range *item) {
    size_t bin = bin_of(item->size);
    item->bins = set;
    item->previous_free = nullptr;
    item->next_free = set->heads[bin];
    if (item->next_free != nullptr) {
        item->next_free->previous_free = item;
    }
    set->heads[bin] = item;
    set->fine[bin / BIN_FINE] |= (uint32_t)1 << bin % BIN_FINE;
    set->coarse |= (uint64_t)1 << bin / BIN_FINE;
}

void bins_remove(range *item) {
    bins *set = item->bins;
    item->bins = nullptr;
    if (item->next_free != nullptr) {
        item->next_free->previous_free = item->previous_free;
    }
    if (item->previous_free != nullptr) {
        item->previous_free->next_free = item->next_free;
        return;
    }
    size_t bin = bin_of(item->size);
    set->heads[bin] = item->next_free;
    if (item->next_free == nullptr) {
        set->fine[bin / BIN_FINE] &= ~((uint32_t)1 << bin % BIN_FINE);
        if (set->fine[bin / BIN_FINE] == 0) {
            set->coarse &= ~((uint64_t)1 << bin / BIN_FINE);
        }
    }
}

static range *first_from(const bins *set, size_t bin) {
    size_t coarse = bin / BIN_FINE;
    uint32_t fine = coarse < BIN_COARSE ? set->fine[coarse] & UINT32_MAX << bin % BIN_FINE : 0;
    if (fine == 0) {
        uint64_t larger = set->coarse & UINT64_MAX << (coarse + 1);
        if (larger == 0) {
            return nullptr;
        }
        coarse = (size_t)__builtin_ctzll(larger);
        fine = set->fine[coarse];
    }
    return set->heads[coarse * BIN_FINE + (size_t)__builtin_ctz(fine)];
}

range *bins_first(const bins *set, size_t size) {
    return first_from(set, bin_of(size));
}

range *bins_next(const range *item) {
    return item->next_free != nullptr ? item->next_free : bins_next_larger(item);
}

range *bins_next_larger(const range *item) {
    return first_from(item->bins, bin_of(item->size) + 1);
}

void range_split(range *item, size_t size, range *rest) {
    *rest =
        (range){.start = item->start + size, .size = item->size - size, .before = item, .after = item->after};
    if (rest->after != nullptr) {
        rest->after->before = rest;
    }
    item->size = size;
    item->after = rest;
}

void range_absorb_next(range *item) {
    item->size += item->after->size;
    item->after = item->after->after;
    if (item->after != nullptr) {
        item->after->before = item;
    }
}
