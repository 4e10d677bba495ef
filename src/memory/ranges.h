// Ranges of addresses, and free ones sorted into bins by size. It knows nothing of devices, and never
// allocates.
#pragma once

#include <stddef.h>
#include <stdint.h>

constexpr int RANGE_UNIT = 256; ///< Every size is a multiple of this.
constexpr int BIN_FINE_BITS = 5;
constexpr int BIN_FINE = 1 << BIN_FINE_BITS; ///< Bins for each doubling of the size.
constexpr int BIN_COARSE = 40;

typedef struct range {
    uintptr_t start;
    size_t size;
    struct range *before, *after; ///< Its neighbours by address. null at the edge of a slab.
    struct bins *bins;            ///< Null unless it is free.
    struct range *previous_free, *next_free;
} range;

/// All-zero is empty.
typedef struct bins {
    uint64_t coarse;
    uint32_t fine[BIN_COARSE];
    range *heads[BIN_COARSE * BIN_FINE];
} bins;

void bins_add(bins *set, range *item);
void bins_remove(range *item);

/// Starts a walk from small to large, at the first bin that may hold a range of `size`.
range *bins_first(const bins *set, size_t size);
range *bins_next(const range *item);

/// Skips the rest of the item's bin.
range *bins_next_larger(const range *item);

/// Shortens `item` to `size`, and makes `rest` the remainder. Neither is in a bin.
void range_split(range *item, size_t size, range *rest);

/// Extends `item` over the range after it, whose record is then unused. Neither is in a bin.
void range_absorb_next(range *item);
