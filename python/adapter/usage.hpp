// What PyTorch's statistics and profiler are told about one device.
#pragma once

#include "heap.h"

#include <c10/core/CachingDeviceAllocator.h>

#include <mutex>

namespace memyard {

using c10::CachingDeviceAllocator::DeviceStats;

inline void check(yard_status status) {
    TORCH_CHECK(status == YARD_OK, "memyard: ", yard_error_message());
}

/// PyTorch's tensors are counted here, because the pool may serve CuPy too. Reserved bytes are the pool's.
class Usage {
  public:
    static constexpr size_t largest_small_block = 1 << 20;

    Usage(c10::DeviceIndex device, yard_pool *pool) : device(c10::kCUDA, device), pool(pool) {}

    void count_allocation(void *pointer, size_t size) {
        update(size, [](Stat &stat, size_t amount) { stat.increase(amount); });
        tell_profiler(pointer, static_cast<int64_t>(heap_block_size(size)));
    }

    void count_free(void *pointer, size_t size) {
        update(size, [](Stat &stat, size_t amount) { stat.decrease(amount); });
        tell_profiler(pointer, -static_cast<int64_t>(heap_block_size(size)));
    }

    void count_retry() {
        std::lock_guard lock(mutex);
        counts.num_alloc_retries++;
    }

    void count_failure(size_t size) {
        DeviceStats now = read();
        c10::reportOutOfMemoryToProfiler(static_cast<int64_t>(size), now.allocated_bytes[all].current,
                                         now.reserved_bytes[all].current, device);
        std::lock_guard lock(mutex);
        counts.num_ooms++;
    }

    yard_pool_statistics measure_pool() const {
        yard_pool_statistics statistics;
        check(yard_pool_measure(pool, &statistics));
        return statistics;
    }

    DeviceStats read() {
        yard_pool_statistics measured = measure_pool();
        std::lock_guard lock(mutex);
        DeviceStats result = counts;
        result.active = counts.allocation;
        result.active_bytes = counts.allocated_bytes;
        result.reserved_bytes[all].current = static_cast<int64_t>(measured.held);
        result.reserved_bytes[all].peak = static_cast<int64_t>(measured.peak_held);
        result.reserved_bytes[large] = result.reserved_bytes[all];
        result.num_device_alloc = static_cast<int64_t>(measured.driver_calls - earlier_driver_calls);
        result.max_split_size = -1;
        return result;
    }

    void reset_peaks() {
        check(yard_pool_reset_peaks(pool));
        std::lock_guard lock(mutex);
        for_each_count([](Stat &stat) { stat.reset_peak(); });
    }

    void reset_totals() {
        uint64_t driver_calls = measure_pool().driver_calls;
        std::lock_guard lock(mutex);
        for_each_count([](Stat &stat) { stat.reset_accumulated(); });
        counts.num_alloc_retries = counts.num_ooms = 0;
        earlier_driver_calls = driver_calls;
    }

  private:
    using Stat = c10::CachingAllocator::Stat;
    using StatType = c10::CachingAllocator::StatType;
    static constexpr auto all = static_cast<size_t>(StatType::AGGREGATE);
    static constexpr auto small = static_cast<size_t>(StatType::SMALL_POOL);
    static constexpr auto large = static_cast<size_t>(StatType::LARGE_POOL);

    template <typename Change>
    void update(size_t size, Change change) {
        std::lock_guard lock(mutex);
        for (size_t type : {all, size <= largest_small_block ? small : large}) {
            change(counts.allocation[type], 1);
            change(counts.allocated_bytes[type], heap_block_size(size));
            change(counts.requested_bytes[type], size);
        }
    }

    template <typename Change>
    void for_each_count(Change change) {
        for (size_t type : {all, small, large}) {
            change(counts.allocation[type]);
            change(counts.allocated_bytes[type]);
            change(counts.requested_bytes[type]);
        }
    }

    void tell_profiler(void *pointer, int64_t change) {
        if (C10_UNLIKELY(c10::memoryProfilingEnabled())) {
            DeviceStats now = read();
            c10::reportMemoryUsageToProfiler(pointer, change, now.allocated_bytes[all].current,
                                             now.reserved_bytes[all].current, device);
        }
    }

    const c10::Device device;
    yard_pool *const pool;
    std::mutex mutex;
    DeviceStats counts;
    uint64_t earlier_driver_calls = 0;
};

} // namespace memyard
