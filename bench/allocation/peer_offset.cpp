// OffsetAllocator as a peer. It has no lock, no memory and no index of pointers, so it shows the floor.
#include <offsetAllocator.hpp>
#include <vector>

#include "allocator.h"

namespace {

/// Its offsets have 32 bits, so they count units of this size.
constexpr size_t unit = 256;

struct offsets {
    OffsetAllocator::Allocator ranges{1U << 30};
    std::vector<OffsetAllocator::Allocation> slots;
};

void *open_offsets(void *, size_t slot_count) {
    auto *state = new offsets;
    state->slots.resize(slot_count);
    return state;
}

void close_offsets(void *context) {
    delete static_cast<offsets *>(context);
}

bool take(void *context, size_t slot, size_t size) {
    auto *state = static_cast<offsets *>(context);
    state->slots[slot] = state->ranges.allocate(static_cast<unsigned>((size + unit - 1) / unit));
    return state->slots[slot].offset != OffsetAllocator::Allocation::NO_SPACE;
}

void give(void *context, size_t slot) {
    auto *state = static_cast<offsets *>(context);
    state->ranges.free(state->slots[slot]);
}

} // namespace

const allocator *bench_peer() {
    static const allocator peer = {"OffsetAllocator", open_offsets, close_offsets, take, give,
                                   nullptr,           nullptr,      nullptr};
    return &peer;
}
