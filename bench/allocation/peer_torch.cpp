// PyTorch's caching allocator as a peer. It is built twice: with EXPANDABLE true and false.
#include <c10/core/AllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <vector>

#include "allocator.h"

namespace {

namespace caching = c10::cuda::CUDACachingAllocator;
using slots = std::vector<void *>;

void *open_cache(void *, size_t slot_count) {
    caching::init(1);
    c10::CachingAllocator::setAllocatorSettings(EXPANDABLE ? "expandable_segments:True"
                                                           : "expandable_segments:False");
    caching::resetPeakStats(0);
    return new slots(slot_count);
}

void close_cache(void *context) {
    caching::emptyCache();
    delete static_cast<slots *>(context);
}

bool take(void *context, size_t slot, size_t size) {
    try {
        (*static_cast<slots *>(context))[slot] = caching::raw_alloc(size);
        return true;
    } catch (const c10::OutOfMemoryError &) {
        return false;
    }
}

void give(void *context, size_t slot) {
    caching::raw_delete((*static_cast<slots *>(context))[slot]);
}

size_t peak_held(void *) {
    return static_cast<size_t>(caching::getDeviceStats(0).reserved_bytes[0].peak);
}

} // namespace

const allocator *bench_peer() {
    static const allocator peer = {EXPANDABLE ? "expandable segments" : "PyTorch",
                                   open_cache,
                                   close_cache,
                                   take,
                                   give,
                                   nullptr,
                                   nullptr,
                                   peak_held};
    return &peer;
}
