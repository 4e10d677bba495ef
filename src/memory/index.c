// The trie from addresses to regions.
#include "memory/index.h"

#include "base/checked.h"
#include "base/status.h"

yard_status index_init(address_index *index) {
    lock_init(&index->guard);
    records_init(&index->nodes, sizeof(index_node));
    index->roots = calloc(INDEX_ROOTS, sizeof *index->roots);
    return index->roots == nullptr ? out_of_host_memory() : YARD_OK;
}

void index_destroy(address_index *index) {
    records_destroy(&index->nodes);
    free(index->roots);
    lock_destroy(&index->guard);
}

typedef struct edit {
    records *nodes;
    uint64_t start, last; ///< The range's first and last bytes.
    unsigned shift;       ///< Of the cells that get its entries.
    yard_region *region;
    bool adding, failed;
} edit;

// Each of these two edits the cell of number `number`, which is in `parent`, and returns how many more
// pointers are set in it.

static inline int edit_entry(const edit *change, index_node *parent, uint64_t number) {
    _Atomic(yard_region *) *entries =
        number << change->shift < change->start ? parent->starting : parent->covering;
    _Atomic(yard_region *) *entry = &entries[number % INDEX_NODE_CELLS];
    const yard_region *old = RELAXED(*entry);
    if (!change->adding && old != change->region) {
        return 0;
    }
    atomic_store_explicit(entry, change->adding ? change->region : nullptr, memory_order_release);
    return change->adding ? old == nullptr : -1;
}

// NOLINTNEXTLINE(misc-no-recursion): it goes down the few levels.
static int edit_cell(edit *change, index_node *parent, uint64_t number, unsigned shift) {
    if (shift == change->shift) {
        return edit_entry(change, parent, number);
    }
    _Atomic(index_node *) *link = &parent->children[number % INDEX_NODE_CELLS];
    index_node *old = RELAXED(*link);
    index_node *node = old == nullptr && change->adding ? records_take(change->nodes) : old;
    if (node == nullptr) {
        change->failed = change->adding;
        return 0;
    }
    shift -= INDEX_LEVEL_BITS;
    uint64_t first = MAX(number * INDEX_NODE_CELLS, change->start >> shift);
    uint64_t last = MIN(number * INDEX_NODE_CELLS + INDEX_NODE_CELLS - 1, change->last >> shift);
    int added = 0;
    for (uint64_t child = first; child <= last; child++) {
        added +=
            shift == change->shift ? edit_entry(change, node, child) : edit_cell(change, node, child, shift);
    }
    node->entries += added;
    index_node *kept = node->entries == 0 ? nullptr : node;
    if (kept != old) { // Writing the same again would take the line from every reader.
        atomic_store_explicit(link, kept, memory_order_release);
    }
    if (kept == nullptr) {
        records_give(change->nodes, node);
    }
    return (kept != nullptr) - (old != nullptr);
}

static bool edit_range(address_index *index, uint64_t start, size_t size, yard_region *region, bool adding) {
    unsigned shift =
        MIN(floor_log2(size) - (floor_log2(size) - INDEX_LEAF_SHIFT) % INDEX_LEVEL_BITS, INDEX_ROOT_SHIFT);
    edit change = {&index->nodes, start, start + size - 1, shift, region, adding, false};
    lock_acquire(&index->guard);
    for (uint64_t number = start >> INDEX_ROOT_SHIFT; number <= change.last >> INDEX_ROOT_SHIFT; number++) {
        edit_cell(&change, index_root(index, number << INDEX_ROOT_SHIFT), number, INDEX_ROOT_SHIFT);
    }
    lock_release(&index->guard);
    return !change.failed;
}

yard_status index_add(address_index *index, uintptr_t start, size_t size, yard_region *region) {
    if (!edit_range(index, start, size, region, true)) {
        index_remove(index, start, size, region);
        return out_of_host_memory();
    }
    return YARD_OK;
}

void index_remove(address_index *index, uintptr_t start, size_t size, yard_region *region) {
    edit_range(index, start, size, region, false);
}
