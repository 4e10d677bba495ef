// From any address to the region that holds it, without a lock.
//
// A trie over addresses, whose cells get 32 times smaller at each level, down to 256 bytes. A region is
// entered at the level where it covers between 1 and 32 cells. So at most two regions of a level touch one
// cell, and an update writes a few words whatever the size. An entry is only a hint: the region's record has
// the last word.
#pragma once

#include "device/region.h"

enum {
    INDEX_LEVEL_BITS = 5,
    INDEX_NODE_CELLS = 1 << INDEX_LEVEL_BITS,
};

typedef struct index_cell {
    _Atomic(yard_region *) covering; ///< Holds the cell's first byte.
    _Atomic(yard_region *) starting; ///< Starts further in.
    _Atomic(struct index_node *) children;
} index_cell;

/// An empty node is used again elsewhere. A reader that is still in it was not on its way to a live region.
typedef struct index_node {
    index_cell cells[INDEX_NODE_CELLS];
    int entries; ///< The pointers in its cells that are set.
} index_node;

typedef struct address_index {
    index_cell *root;
    lock guard; ///< For writers.
    records nodes;
} address_index;

/// If it fails, call index_destroy() all the same.
yard_status index_init(address_index *index);
void index_destroy(address_index *index);

/// Enters a range of at least 256 bytes that overlaps no other.
yard_status index_add(address_index *index, uintptr_t start, size_t size, yard_region *region);
void index_remove(address_index *index, uintptr_t start, size_t size, yard_region *region);

/// Gives all of the live region that holds the byte at `pointer`.
bool index_find(const address_index *index, const void *pointer, yard_span *out);
