// PyTorch's CUDA allocator interface, answered by memyard. It is compiled against the user's PyTorch.
#include "device_memory.hpp"

#include <c10/cuda/CUDACachingAllocator.h>
#include <torch/headeronly/version.h>

#include <pthread.h>

namespace memyard {
namespace {

namespace caching = c10::cuda::CUDACachingAllocator;
using c10::DeviceIndex;
using RuntimeSource = yard_status (*)(yard_runtime **out);

[[noreturn]] void refuse(const char *feature) {
    TORCH_CHECK_NOT_IMPLEMENTED(false, "memyard's allocator does not support ", feature);
}

struct Checkpoint : caching::AllocatorState {
    MempoolId_t pool;
    BlockSizes blocks;
};

void delete_block(void *pointer);

class Allocator final : public caching::CUDAAllocator {
  public:
    Allocator(RuntimeSource runtime_source, CUDAAllocator *replaced)
        : runtime_source(runtime_source), replaced(replaced), started(replaced->initialized()) {}

    std::string name() override {
        return "memyard";
    }

    void init(int /*device_count*/) override {
        started = true;
    }

    bool initialized() override {
        return started;
    }

    /// A child of fork() drops its copies of the parent's tensors, but can use neither CUDA nor the runtime.
    void after_fork() {
        is_forked = runtime != nullptr;
    }

    c10::DataPtr allocate(size_t size) override {
        CUDAStream stream = c10::cuda::getCurrentCUDAStream();
        return owning(allocate_on(stream, size), stream.device_index());
    }

    void *raw_alloc(size_t size) override {
        return allocate_on(c10::cuda::getCurrentCUDAStream(), size);
    }

    void *raw_alloc_with_stream(size_t size, cudaStream_t handle) override {
        CUDAStream current = c10::cuda::getCurrentCUDAStream();
        bool is_current = current.stream() == handle;
        return allocate_on(
            is_current ? current : c10::cuda::getStreamFromExternal(handle, current.device_index()), size);
    }

    void raw_delete(void *pointer) override {
        if (pointer != nullptr && !is_forked) {
            yard_allocation allocation = look_up(pointer);
            memory_of(allocation).free(pointer, allocation);
        }
    }

    c10::DeleterFnPtr raw_deleter() const override {
        return delete_block;
    }

    using CUDAAllocator::recordStream;
    void recordStream(const c10::DataPtr &data, CUDAStream stream) override {
        if (data.get() != nullptr && data.get_deleter() == delete_block) {
            yard_allocation allocation = look_up(data.get());
            memory_of(allocation).record_use(data.get(), allocation, stream);
        }
    }

    void *getBaseAllocation(void *pointer, size_t *size) override {
        yard_span span = look_up(pointer).span;
        if (size != nullptr) {
            *size = span.size;
        }
        return span.pointer;
    }

    void emptyCache(MempoolId_t id) override {
        for_each_used_device([&](DeviceMemory &memory) {
            bool may_wait = memory.reclaim() || !is_capturing(c10::cuda::getCurrentCUDAStream(memory.index));
            if (may_wait && id == MempoolId_t{0, 0}) {
                c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
                check(yard_pool_trim(memory.pool, 0));
            }
        });
    }

    /// cuDNN's benchmark mode sizes its workspace by this. Idle pages count, as they can be mapped anywhere.
    void cacheInfo(DeviceIndex device, size_t *largest) override {
        yard_pool_statistics pool = memory_of(device).usage.measure_pool();
        size_t reachable = pool.held + getMemoryInfo(device).first;
        if (pool.limit != 0) {
            reachable = std::min<size_t>(reachable, pool.limit);
        }
        *largest = reachable - std::min<size_t>(reachable, pool.live);
    }

    double getMemoryFraction(DeviceIndex device) override {
        DeviceMemory &memory = memory_of(device);
        uint64_t limit = memory.usage.measure_pool().limit;
        return limit == 0 ? 1.0 : static_cast<double>(limit) / size_of(memory);
    }

    void setMemoryFraction(double fraction, DeviceIndex device) override {
        TORCH_CHECK_VALUE(fraction >= 0 && fraction <= 1, "the fraction must be from 0 to 1, not ", fraction);
        DeviceMemory &memory = memory_of(device);
        size_t limit = std::max<size_t>(1, static_cast<size_t>(fraction * size_of(memory)));
        check(yard_pool_set_limit(memory.pool, fraction == 1 ? 0 : limit));
    }

    void attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) override {
        std::lock_guard lock(mutex);
        observers.push_back(std::move(observer));
    }

#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 12
    // These hear of requests that PyTorch's allocator turns down before trying. This one tries them all.
    void attachOomRejectionObserver(caching::OomRejectionObserver /*observer*/) override {}
#endif

    // Asking about a device that was never used must not make a context on it.
    DeviceStats getDeviceStats(DeviceIndex device) override {
        DeviceMemory *memory = slot(device);
        return memory != nullptr ? memory->usage.read() : DeviceStats();
    }

    void resetAccumulatedStats(DeviceIndex device) override {
        if (DeviceMemory *memory = slot(device)) {
            memory->usage.reset_totals();
        }
    }

    void resetPeakStats(DeviceIndex device) override {
        if (DeviceMemory *memory = slot(device)) {
            memory->usage.reset_peaks();
        }
    }

    caching::SnapshotInfo snapshot(MempoolId_t id, bool /*include_traces*/) override {
        caching::SnapshotInfo result = {};
        auto &segments = result.segments;
        for_each_used_device([&](DeviceMemory &memory) { memory.describe(segments); });
        if (id != MempoolId_t{0, 0}) {
            std::erase_if(segments, [&](auto &segment) { return segment.owner_private_pool_id != id; });
        }
        result.device_traces.resize(c10::cuda::device_count());
        return result;
    }

    void createOrIncrefPool(DeviceIndex device, MempoolId_t id, std::shared_ptr<CUDAAllocator> own) override {
        if (own != nullptr) {
            refuse("a MemPool with an allocator of its own");
        }
        memory_of(device).retain_pool(id);
    }

    void releasePool(DeviceIndex device, MempoolId_t id) override {
        memory_of(device).release_pool(id);
    }

    int getPoolUseCount(DeviceIndex device, MempoolId_t id) override {
        return memory_of(device).pool_users(id);
    }

    void beginAllocateToPool(DeviceIndex device, MempoolId_t id, StreamFilter filter) override {
        memory_of(device).begin_route(id, std::move(filter));
    }

    void endAllocateToPool(DeviceIndex device, MempoolId_t id) override {
        memory_of(device).end_route(id);
    }

    bool checkPoolLiveAllocations(DeviceIndex device, MempoolId_t id,
                                  const std::unordered_set<void *> &expected) override {
        BlockSizes live = memory_of(device).live_blocks(id);
        return live.size() == expected.size() &&
               std::ranges::all_of(expected, [&](void *block) { return live.contains(block); });
    }

    std::shared_ptr<caching::AllocatorState> getCheckpointState(DeviceIndex device, MempoolId_t id) override {
        auto checkpoint = std::make_shared<Checkpoint>();
        checkpoint->pool = id;
        checkpoint->blocks = memory_of(device).live_blocks(id);
        return checkpoint;
    }

    caching::CheckpointDelta setCheckpointPoolState(DeviceIndex device,
                                                    std::shared_ptr<caching::AllocatorState> state) override {
        const auto *checkpoint = dynamic_cast<const Checkpoint *>(state.get());
        TORCH_CHECK(checkpoint != nullptr, "memyard: the checkpoint is another allocator's");
        caching::CheckpointDelta delta;
        for (auto [pointer, size] :
             memory_of(device).replace_live_blocks(checkpoint->pool, checkpoint->blocks)) {
            delta.ptrs_freed.push_back(pointer);
        }
        for (auto [pointer, size] : checkpoint->blocks) {
            delta.dataptrs_allocd.push_back(owning(pointer, device));
        }
        return delta;
    }

    void copy_data(void *to, const void *from, size_t size) const override {
        C10_CUDA_CHECK(cudaMemcpy(to, from, size, cudaMemcpyDeviceToDevice));
    }

    // Mapped pages cross between devices only with the peer call.
    cudaError_t memcpyAsync(void *to, int to_device, const void *from, int from_device, size_t size,
                            cudaStream_t stream, bool /*peers_enabled*/) override {
        return to_device == from_device ? cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToDevice, stream)
                                        : cudaMemcpyPeerAsync(to, to_device, from, from_device, size, stream);
    }

    // The pool's pages are mapped for every peer already. This is for the memory of other libraries.
    void enablePeerAccess(DeviceIndex device, DeviceIndex peer) override {
        c10::cuda::CUDAGuard on_device(device);
        cudaError_t error = cudaDeviceEnablePeerAccess(peer, 0);
        if (!succeeded(error) && error != cudaErrorPeerAccessAlreadyEnabled) {
            C10_CUDA_CHECK(error);
        }
    }

    std::shared_ptr<void> getIpcDevPtr(std::string handle) override {
        return replaced->getIpcDevPtr(std::move(handle));
    }

    caching::ShareableHandle shareIpcHandle(void * /*pointer*/) override {
        refuse("sending a CUDA tensor to another process; send a CPU copy, or use torch.distributed");
    }

    void setUseOnOOM(DeviceIndex /*device*/, MempoolId_t /*id*/, bool wanted) override {
        if (wanted) {
            refuse("MemPool(use_on_oom=True)");
        }
    }

    void setNoSplit(DeviceIndex /*device*/, MempoolId_t /*id*/) override {
        refuse("MemPool(no_split=True)");
    }

    bool isEnabled() const override {
        return true;
    }

    void enable(bool wanted) override {
        if (!wanted) {
            refuse("turning caching off");
        }
    }

    bool isHistoryEnabled() override {
        return false;
    }

    void recordHistory(bool wanted, caching::CreateContextFn /*recorder*/, size_t /*most_entries*/,
                       caching::RecordContext /*when*/, bool /*clear*/,
                       const std::vector<std::string> & /*skipped*/) override {
        if (wanted) {
            refuse("recording the memory history");
        }
    }

    void attachAllocatorTraceTracker(caching::AllocatorTraceTracker /*tracker*/) override {
        refuse("trace trackers, with which NCCL registers a pool's buffers");
    }

    std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(DeviceIndex /*device*/) override {
        return {};
    }

  private:
    static c10::DataPtr owning(void *pointer, DeviceIndex device) {
        return {pointer, pointer, delete_block, c10::Device(c10::kCUDA, device)};
    }

    static double size_of(const DeviceMemory &memory) {
        return static_cast<double>(yard_device_describe(memory.device)->memory_size);
    }

    void *allocate_on(CUDAStream stream, size_t size) {
        if (size == 0) {
            return nullptr;
        }
        DeviceMemory &memory = memory_of(stream.device_index());
        void *pointer = nullptr;
        yard_status status = memory.allocate(size, stream, &pointer);
        return C10_LIKELY(status == YARD_OK) ? pointer : retry(memory, stream, size, status);
    }

    C10_NOINLINE void *retry(DeviceMemory &memory, CUDAStream stream, size_t size, yard_status status) {
        void *pointer = nullptr;
        if (status == YARD_OUT_OF_MEMORY && memory.reclaim()) {
            memory.usage.count_retry();
            status = memory.allocate(size, stream, &pointer);
        }
        if (status == YARD_OUT_OF_MEMORY || status == YARD_OVERFLOW) {
            fail_for_memory(memory, size, yard_error_message());
        }
        check(status);
        return pointer;
    }

    void fail_for_memory(DeviceMemory &memory, size_t size, const std::string &cause) {
        memory.usage.count_failure(size);
        c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
        auto [free, total] = getMemoryInfo(memory.index);
        std::unique_lock lock(mutex);
        auto attached = observers;
        lock.unlock();
        for (const auto &observer : attached) {
            observer(memory.index, size, total, free);
        }
        // Libraries that shrink their batch on failure look for the first sentence.
        TORCH_CHECK_WITH(OutOfMemoryError, false, "CUDA out of memory. ", cause, ". The device has ",
                         std::string(yard_size_text_of(free).text), " free of ",
                         std::string(yard_size_text_of(total).text), ".");
    }

    yard_allocation look_up(void *pointer) {
        yard_allocation allocation;
        yard_runtime *opened = runtime;
        TORCH_CHECK(opened != nullptr && yard_pointer_lookup(opened, pointer, &allocation) == YARD_OK,
                    "memyard: invalid device pointer ", pointer);
        return allocation;
    }

    std::atomic<DeviceMemory *> &slot(DeviceIndex device) {
        TORCH_CHECK(device >= 0 && device < C10_COMPILE_TIME_MAX_GPUS, "invalid device ", +device);
        return devices[device];
    }

    DeviceMemory &memory_of(const yard_allocation &allocation) {
        return memory_of(static_cast<DeviceIndex>(yard_device_describe(allocation.device)->index));
    }

    DeviceMemory &memory_of(DeviceIndex device) {
        DeviceMemory *memory = slot(device);
        return C10_LIKELY(memory != nullptr) ? *memory : open_device(device);
    }

    C10_NOINLINE DeviceMemory &open_device(DeviceIndex index) {
        std::lock_guard lock(mutex);
        if (slot(index) == nullptr) {
            // Libraries on the driver API expect the current context that a first cudaMalloc leaves behind.
            c10::cuda::CUDAGuard on_device(index);
            C10_CUDA_CHECK(cudaFree(nullptr));
            yard_runtime *opened = nullptr;
            yard_device *device = nullptr;
            yard_pool *pool = nullptr;
            check(runtime_source(&opened));
            check(yard_device_find(opened, ("cuda:" + std::to_string(index)).c_str(), &device));
            check(yard_device_pool(device, YARD_MEMORY_DEVICE, &pool));
            runtime = opened;
            slot(index) = new DeviceMemory(index, device, pool);
        }
        return *slot(index);
    }

    template <typename Visit>
    void for_each_used_device(Visit visit) {
        for (DeviceMemory *memory : devices) {
            if (memory != nullptr) {
                visit(*memory);
            }
        }
    }

    const RuntimeSource runtime_source;
    CUDAAllocator *const replaced;
    std::atomic<bool> started;
    bool is_forked = false;
    std::atomic<yard_runtime *> runtime = nullptr;
    std::atomic<DeviceMemory *> devices[C10_COMPILE_TIME_MAX_GPUS] = {};
    std::mutex mutex;
    std::vector<caching::OutOfMemoryObserver> observers;
};

// Never destroyed, because static objects free tensors at exit.
Allocator *installed = nullptr;

void delete_block(void *pointer) {
    installed->raw_delete(pointer);
}

bool has_allocated(caching::CUDAAllocator *allocator) {
    for (DeviceIndex device = 0; allocator->initialized() && device < c10::cuda::device_count(); device++) {
        if (allocator->getDeviceStats(device).reserved_bytes[0].current > 0) {
            return true;
        }
    }
    return false;
}

void install(RuntimeSource runtime_source) {
    caching::CUDAAllocator *current = caching::get();
    if (current == installed) {
        return;
    }
    TORCH_CHECK(!has_allocated(current), "memyard must be enabled before the first CUDA tensor is made");
    installed = new Allocator(runtime_source, current);
    pthread_atfork(nullptr, nullptr, [] { installed->after_fork(); });
    caching::allocator.store(installed);
    // torch.accelerator looks here, where newer releases enter their own allocator at a raised priority.
    c10::SetAllocator(c10::kCUDA, installed, UINT8_MAX);
}

} // namespace
} // namespace memyard

/// Does not start CUDA, so a script can still choose its devices or fork.
YARD_API yard_status yard_torch_install(memyard::RuntimeSource runtime_source) {
    try {
        memyard::install(runtime_source);
        return YARD_OK;
    } catch (const c10::Error &error) {
        return yard_fail(YARD_INVALID_ARGUMENT, "%s", error.what_without_backtrace());
    }
}
