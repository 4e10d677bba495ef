// From any address to the region that holds it, without a lock.
//
// A trie over addresses, whose cells get 32 times smaller at each level, down to 256 bytes. A region is
// entered at the level where it covers between 1 and 32 cells. So at most two regions of a level touch one
// cell, and an update writes a few words whatever the size. An entry is only a hint: the region's record has
// the last word.
#pragma once

#include "base/checked.h"
#include "device/region.h"

constexpr int INDEX_LEVEL_BITS = 5;
constexpr int INDEX_NODE_CELLS = 1 << INDEX_LEVEL_BITS;
constexpr int INDEX_LEVELS = 6;
constexpr int INDEX_LEAF_SHIFT = 8;
constexpr int INDEX_ROOT_SHIFT = INDEX_LEAF_SHIFT + (INDEX_LEVELS - 1) * INDEX_LEVEL_BITS;
/// Linux gives out no address of over 48 bits unless asked to.
constexpr int INDEX_ROOTS = 1 << (48 - INDEX_ROOT_SHIFT - INDEX_LEVEL_BITS);

/// A lookup reads one array of each node, so they lie apart, to need less of the processor's cache.
///
/// An empty node is used again elsewhere. A reader that is still in it was not on its way to a live region.
typedef struct index_node {
    _Atomic(yard_region *) covering[INDEX_NODE_CELLS]; ///< Holds the cell's first byte.
    _Atomic(yard_region *) starting[INDEX_NODE_CELLS]; ///< Starts further in.
    _Atomic(struct index_node *) children[INDEX_NODE_CELLS];
    int entries; ///< The pointers that are set.
} index_node;

typedef struct address_index {
    index_node *roots;
    lock guard; ///< For writers.
    records nodes;
} address_index;

/// If it fails, call index_destroy() all the same.
yard_status index_init(address_index *index);
void index_destroy(address_index *index);

/// Enters a range of at least 256 bytes that overlaps no other.
yard_status index_add(address_index *index, uintptr_t start, size_t size, yard_region *region);
void index_remove(address_index *index, uintptr_t start, size_t size, yard_region *region);

/// The record may be changing hands as we read it, in which case its generation moves.
static inline bool region_holds(yard_region *region, uintptr_t address, yard_span *out) {
    if (region == nullptr) {
        return false;
    }
    uint32_t generation = region->generation;
    char *pointer = region->pointer;
    size_t size = region->size;
    if (generation % 2 == 0 || address - (uintptr_t)pointer >= MAX(size, 1) ||
        region->generation != generation) {
        return false;
    }
    *out = (yard_span){region, pointer, 0, size, generation};
    return true;
}

static inline index_node *index_root(const address_index *index, uint64_t address) {
    return &index->roots[(address >> (INDEX_ROOT_SHIFT + INDEX_LEVEL_BITS)) % INDEX_ROOTS];
}

/// Level 0 is the root.
static inline size_t index_cell(uint64_t address, int level) {
    return (address >> (INDEX_ROOT_SHIFT - level * INDEX_LEVEL_BITS)) % INDEX_NODE_CELLS;
}

/// Gives all of the live region that holds the byte at `pointer`. Inlined, its result stays in registers.
///
/// The region is most often in the deepest node, and each other one that we read may be a cache miss.
static inline bool index_find(const address_index *index, const void *pointer, yard_span *out) {
    uintptr_t address = (uintptr_t)pointer;
    const index_node *path[INDEX_LEVELS], *node = index_root(index, address);
    int level = 0;
#pragma GCC unroll 8
    for (; level < INDEX_LEVELS - 1; level++) {
        const index_node *child = node->children[index_cell(address, level)];
        if (child == nullptr) {
            break;
        }
        path[level] = node;
        node = child;
    }
    for (;; node = path[--level]) {
        size_t cell = index_cell(address, level);
        if (region_holds(node->covering[cell], address, out) ||
            region_holds(node->starting[cell], address, out)) {
            return true;
        }
        if (level == 0) {
            return false;
        }
    }
}

/// Whether index_find() would succeed. It takes one pass, and so is quicker for a pointer that is not ours.
static inline bool index_holds(const address_index *index, const void *pointer) {
    uintptr_t address = (uintptr_t)pointer;
    const index_node *node = index_root(index, address);
    yard_span whole;
#pragma GCC unroll 8
    for (int level = 0; level < INDEX_LEVELS; level++) {
        size_t cell = index_cell(address, level);
        if (region_holds(node->covering[cell], address, &whole) ||
            region_holds(node->starting[cell], address, &whole)) {
            return true;
        }
        node = node->children[cell];
        if (node == nullptr) {
            break;
        }
    }
    return false;
}
