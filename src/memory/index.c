// The trie from addresses to regions.
#include "memory/index.h"

#include "base/checked.h"
#include "base/status.h"

enum {
    LEVEL_BITS = 5,
    NODE_CELLS = 1 << LEVEL_BITS,
    LEAF_SHIFT = 8,
    ROOT_SHIFT = LEAF_SHIFT + 5 * LEVEL_BITS,
    ROOT_CELLS = 1 << (48 - ROOT_SHIFT), ///< Linux gives out no higher address unless asked to.
};

yard_status index_init(address_index *index) {
    lock_init(&index->guard);
    index->root = calloc(ROOT_CELLS, sizeof *index->root);
    return index->root == NULL ? out_of_host_memory() : YARD_OK;
}

void index_destroy(address_index *index) {
    for (size_t i = 0; i < index->nodes.count; i++) {
        free(index->nodes.items[i]);
    }
    VECTOR_FREE(&index->nodes);
    free(index->root);
    lock_destroy(&index->guard);
}

static index_cell *make_children(address_index *index, index_cell *parent) {
    lock_acquire(&index->guard);
    if (parent->children == NULL) {
        index_cell *node = calloc(NODE_CELLS, sizeof *node);
        if (node != NULL && VECTOR_PUSH(&index->nodes, node) == YARD_OK) {
            parent->children = node;
        } else {
            free(node);
        }
    }
    lock_release(&index->guard);
    return parent->children;
}

/// The cell of size 2^`shift` that holds `address`, or NULL.
static index_cell *cell_at(address_index *index, uint64_t address, unsigned shift, bool create) {
    index_cell *cell = &index->root[(address >> ROOT_SHIFT) % ROOT_CELLS];
    for (unsigned level = ROOT_SHIFT; level > shift;) {
        index_cell *children = cell->children;
        if (children == NULL && (!create || (children = make_children(index, cell)) == NULL)) {
            return NULL;
        }
        level -= LEVEL_BITS;
        cell = &children[(address >> level) % NODE_CELLS];
    }
    return cell;
}

static bool write_cells(address_index *index, uint64_t start, size_t size, yard_region *region, bool add) {
    unsigned shift = MIN(floor_log2(size) - (floor_log2(size) - LEAF_SHIFT) % LEVEL_BITS, ROOT_SHIFT);
    index_cell *cell = NULL;
    for (uint64_t number = start >> shift; number << shift < start + size; number++) {
        cell =
            cell == NULL || number % NODE_CELLS == 0 ? cell_at(index, number << shift, shift, add) : cell + 1;
        if (cell == NULL) {
            return false;
        }
        _Atomic(yard_region *) *entry = number << shift < start ? &cell->starting : &cell->covering;
        if (add || RELAXED(*entry) == region) {
            atomic_store_explicit(entry, add ? region : NULL, memory_order_release);
        }
    }
    return true;
}

yard_status index_add(address_index *index, uintptr_t start, size_t size, yard_region *region) {
    if (!write_cells(index, start, size, region, true)) {
        index_remove(index, start, size, region);
        return out_of_host_memory();
    }
    return YARD_OK;
}

void index_remove(address_index *index, uintptr_t start, size_t size, yard_region *region) {
    write_cells(index, start, size, region, false);
}

/// The record may be changing hands as we read it, in which case its generation moves.
static inline bool holds(yard_region *region, uintptr_t address, yard_span *out) {
    if (region == NULL) {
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

bool index_find(const address_index *index, const void *pointer, yard_span *out) {
    uintptr_t address = (uintptr_t)pointer;
    const index_cell *cell = &index->root[((uint64_t)address >> ROOT_SHIFT) % ROOT_CELLS];
    for (unsigned level = ROOT_SHIFT;;) {
        if (holds(cell->covering, address, out) || holds(cell->starting, address, out)) {
            return true;
        }
        const index_cell *children = cell->children;
        if (children == NULL) {
            return false;
        }
        level -= LEVEL_BITS;
        cell = &children[(address >> level) % NODE_CELLS];
    }
}
