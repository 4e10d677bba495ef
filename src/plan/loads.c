// The tree of loads.
#include "plan/loads.h"

#include "base/checked.h"

yard_status loads_open(scratch *memory, uint32_t section_count, loads *out) {
    out->leaves = (size_t)2 << floor_log2((uint64_t)section_count + 1); // With a spare leaf at each end.
    TAKE_ZEROED(memory, out->excess, 2 * out->leaves);
    return YARD_OK;
}

/// Moves what `node` and its sibling have above their parent into the parent.
static void settle(uint64_t *excess, size_t node) {
    uint64_t greater = (uint64_t)MAX((int64_t)excess[node], (int64_t)excess[node ^ 1]);
    excess[node] -= greater;
    excess[node ^ 1] -= greater;
    excess[node / 2] += greater;
}

void loads_add(loads *tree, uint32_t first, uint32_t end, uint64_t amount) {
    size_t before = tree->leaves + first;
    for (size_t after = tree->leaves + end + 1; (before ^ after) != 1; before /= 2, after /= 2) {
        tree->excess[before ^ 1] += before % 2 == 0 ? amount : 0;
        tree->excess[after ^ 1] += after % 2 == 1 ? amount : 0;
        settle(tree->excess, before);
        settle(tree->excess, after);
    }
    for (; before > 1; before /= 2) {
        settle(tree->excess, before);
    }
}
