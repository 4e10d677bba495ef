// PyTorch's memory on one device: decides whether a request goes to the pool or to a private heap.
//
// Work on PyTorch's own streams goes straight to the pool. Heaps serve CUDA graphs, MemPools, and external
// streams, which may be destroyed while the pool still expects to ask them about freed memory.
#pragma once

#include "stream_uses.hpp"
#include "usage.hpp"

#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>

#include <atomic>
#include <map>

namespace memyard {

using c10::MempoolId_t;
using c10::CachingDeviceAllocator::SegmentInfo;
using c10::cuda::CUDAStream;
using StreamFilter = std::function<bool(cudaStream_t)>;
using BlockSizes = std::map<void *, size_t>;

class DeviceMemory {
  public:
    DeviceMemory(c10::DeviceIndex index, yard_device *device, yard_pool *pool)
        : index(index), device(device), pool(pool), usage(index, pool) {}

    const c10::DeviceIndex index;
    yard_device *const device;
    yard_pool *const pool;
    Usage usage;

    yard_status allocate(size_t size, CUDAStream stream, void **out) {
        yard_queue *queue = queue_for(stream);
        if (C10_UNLIKELY(queue == nullptr || needs_care.load(std::memory_order_acquire))) {
            YARD_TRY(allocate_with_care(size, stream, queue, out));
        } else {
            YARD_TRY(allocate_from_pool(size, queue, out));
        }
        usage.count_allocation(*out, size);
        return YARD_OK;
    }

    /// `allocation` is what the pool knows of `pointer`: the block itself, or a heap's segment.
    void free(void *pointer, const yard_allocation &allocation) {
        if (C10_UNLIKELY(is_segment(allocation) || needs_care.load(std::memory_order_acquire))) {
            free_with_care(pointer, allocation);
            return;
        }
        usage.count_free(pointer, size_of(pointer, allocation));
        free_to_pool(allocation.span);
    }

    void record_use(void *pointer, const yard_allocation &allocation, CUDAStream stream) {
        yard_queue *queue = queue_for(stream);
        Care care(*this);
        if (is_segment(allocation)) {
            if (heap_find(&heap_holding(pointer), pointer)->stream != stream.stream()) {
                uses.add(pointer, stream);
            }
        } else if (queue == nullptr || (!routes.empty() && is_capturing(stream))) {
            uses.add(pointer, stream);
        } else {
            check(yard_span_use(allocation.span, queue));
        }
    }

    /// Gives the pool all that heaps and streams no longer need. Returns false if that cannot be done now.
    bool reclaim() {
        Care care(*this);
        // Waiting for the device would ruin a capture on any thread.
        if (!routes.empty()) {
            return false;
        }
        wait_for_uses();
        for (auto entry = private_pools.begin(); entry != private_pools.end();) {
            PrivatePool &owner = entry->second;
            if (owner.users == 0) {
                heap_trim(&owner.memory, queue_for(c10::cuda::getDefaultCUDAStream(index)));
            }
            entry = owner.users == 0 && owner.memory.count == 0 ? private_pools.erase(entry) : ++entry;
        }
        return true;
    }

    void retain_pool(MempoolId_t id) {
        Care care(*this);
        private_pools[id].users++;
    }

    void release_pool(MempoolId_t id) {
        Care care(*this);
        private_pool(id).users--;
    }

    int pool_users(MempoolId_t id) {
        Care care(*this);
        return private_pool(id).users;
    }

    void begin_route(MempoolId_t id, StreamFilter filter) {
        Care care(*this);
        TORCH_CHECK(route_to(id) == routes.end(), "memyard: already allocating to this private pool");
        private_pools[id].users++;
        routes.emplace_back(id, std::move(filter));
    }

    void end_route(MempoolId_t id) {
        Care care(*this);
        auto route = route_to(id);
        TORCH_CHECK(route != routes.end(), "memyard: not allocating to this private pool");
        routes.erase(route);
    }

    BlockSizes live_blocks(MempoolId_t id) {
        Care care(*this);
        return live_blocks_of(private_pool(id).memory);
    }

    /// Makes `blocks` the live ones of a private pool, and returns those that were.
    BlockSizes replace_live_blocks(MempoolId_t id, const BlockSizes &blocks) {
        Care care(*this);
        if (uses.holds_any()) {
            wait_for_uses();
        }
        block_heap &memory = private_pool(id).memory;
        BlockSizes earlier = live_blocks_of(memory);
        for (auto [pointer, size] : earlier) {
            uses.forget(pointer);
            heap_free(&memory, pointer);
            usage.count_free(pointer, size);
        }
        for (auto [pointer, size] : blocks) {
            check(heap_alloc_at(&memory, pointer, size));
            usage.count_allocation(pointer, size);
        }
        return earlier;
    }

    /// The pool has no segments, so each of its blocks is described as one.
    void describe(std::vector<SegmentInfo> &segments) {
        Care care(*this);
        std::vector<yard_span> spans;
        auto collect = [](void *context, const yard_allocation *allocation) {
            if (!is_segment(*allocation)) {
                static_cast<std::vector<yard_span> *>(context)->push_back(allocation->span);
            }
        };
        check(yard_pool_list(pool, collect, &spans));
        for (yard_span span : spans) {
            heap_block block = {static_cast<char *>(span.pointer), heap_block_size(span.size), span.size,
                                nullptr, true};
            describe_block(block, no_pool, segments);
        }
        for (const auto &[id, owner] : private_pools) {
            for (size_t i = 0; i < owner.memory.count; i++) {
                describe_block(owner.memory.blocks[i], id, segments);
            }
        }
    }

  private:
    static constexpr MempoolId_t no_pool = {0, 0};
    static constexpr uint64_t stream_id_limit = 4096;

    struct PrivatePool {
        block_heap memory = {};
        int users = 0;
    };
    using Routes = std::vector<std::pair<MempoolId_t, StreamFilter>>;

    /// The lock for all but the fast path.
    class Care {
      public:
        explicit Care(DeviceMemory &memory) : memory(memory), lock(memory.mutex) {}
        ~Care() {
            memory.needs_care.store(!memory.routes.empty() || !memory.uses.empty(),
                                    std::memory_order_release);
        }

      private:
        DeviceMemory &memory;
        std::lock_guard<std::mutex> lock;
    };

    static bool is_segment(const yard_allocation &allocation) {
        return allocation.label != nullptr;
    }

    /// NULL for an external stream. Its id is its address, where PyTorch's own have 0 or a small odd number.
    yard_queue *queue_for(CUDAStream stream) {
        auto id = static_cast<uint64_t>(stream.id());
        if (id >= stream_id_limit || (id != 0 && id % 2 == 0) || stream.device_index() != index) {
            return nullptr;
        }
        yard_queue *queue = queues[id].load(std::memory_order_acquire);
        return C10_LIKELY(queue != nullptr) ? queue : adopt(stream, queues[id]);
    }

    C10_NOINLINE yard_queue *adopt(CUDAStream stream, std::atomic<yard_queue *> &slot) {
        std::lock_guard lock(adoption_mutex);
        yard_queue *queue = slot.load();
        // A capturing stream is served by a heap, and is adopted at its first use after the capture.
        if (queue == nullptr && (stream.id() == 0 || !is_capturing(stream))) {
            c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
            check(yard_queue_adopt(device, stream.stream(), YARD_ADOPT_CALLER_TRACKS_CAPTURE, &queue));
            slot.store(queue);
        }
        return queue;
    }

    yard_status allocate_from_pool(size_t size, yard_queue *queue, void **out) const {
        yard_alloc_options options = {};
        options.alignment = HEAP_ALIGNMENT;
        yard_span span;
        YARD_TRY(yard_pool_alloc(pool, queue, size, &options, &span));
        *out = span.pointer;
        return YARD_OK;
    }

    // PyTorch's allocator never moves a block to another stream, so scripts get away with freeing a tensor
    // that the current stream is still using. The pool does move blocks, and so must know of that stream.
    void free_to_pool(yard_span span) {
        yard_queue *current = queue_for(c10::cuda::getCurrentCUDAStream(index));
        check(current != nullptr ? yard_free(current, span) : yard_free_in_order(span));
    }

    C10_NOINLINE yard_status allocate_with_care(size_t size, cudaStream_t stream, yard_queue *queue,
                                                void **out) {
        Care care(*this);
        c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
        if (uses.holds_any() && !is_capturing(stream)) {
            release_finished();
        }
        auto route =
            std::find_if(routes.rbegin(), routes.rend(), [&](auto &entry) { return entry.second(stream); });
        if (route == routes.rend() && queue != nullptr) {
            return allocate_from_pool(size, queue, out);
        }
        MempoolId_t id = route == routes.rend() ? no_pool : route->first;
        return heap_alloc(&private_pools[id].memory, pool, stream, size, out);
    }

    C10_NOINLINE void free_with_care(void *pointer, const yard_allocation &allocation) {
        Care care(*this);
        TORCH_CHECK(!uses.holds(pointer), "memyard: ", pointer, " is already freed");
        usage.count_free(pointer, size_of(pointer, allocation));
        if (!is_segment(allocation) && !routes.empty()) {
            cudaStream_t current = c10::cuda::getCurrentCUDAStream(index);
            if (is_capturing(current)) {
                uses.add(pointer, current);
            }
        }
        if (!uses.empty()) {
            c10::cuda::CUDAGuard on_device(index);
            if (uses.hold(pointer)) {
                return;
            }
        }
        release(pointer, allocation);
    }

    size_t size_of(void *pointer, const yard_allocation &allocation) {
        if (C10_LIKELY(!is_segment(allocation))) {
            TORCH_CHECK(pointer == allocation.span.pointer, "memyard: ", pointer, " starts no allocation");
            return allocation.span.size;
        }
        const heap_block *block = heap_find(&heap_holding(pointer), pointer);
        TORCH_CHECK(block->pointer == pointer && block->requested != 0, "memyard: ", pointer,
                    " starts no allocation");
        return block->requested;
    }

    void release(void *pointer, const yard_allocation &allocation) {
        if (is_segment(allocation)) {
            heap_free(&heap_holding(pointer), pointer);
        } else {
            free_to_pool(allocation.span);
        }
    }

    void release_finished() {
        uses.release_finished([this](void *pointer) {
            yard_allocation allocation;
            check(yard_pointer_lookup(yard_device_runtime(device), pointer, &allocation));
            release(pointer, allocation);
        });
    }

    void wait_for_uses() {
        c10::cuda::CUDAGuard on_device(index);
        uses.finish();
        release_finished();
    }

    block_heap &heap_holding(void *pointer) {
        auto owner = std::find_if(private_pools.rbegin(), private_pools.rend(),
                                  [&](auto &entry) { return heap_find(&entry.second.memory, pointer); });
        TORCH_CHECK(owner != private_pools.rend(), "memyard: ", pointer, " is not PyTorch's");
        return owner->second.memory;
    }

    PrivatePool &private_pool(MempoolId_t id) {
        auto entry = private_pools.find(id);
        TORCH_CHECK(entry != private_pools.end(), "memyard: no private pool (", id.first, ", ", id.second,
                    ")");
        return entry->second;
    }

    Routes::iterator route_to(MempoolId_t id) {
        return std::ranges::find(routes, id, &Routes::value_type::first);
    }

    bool is_live(const heap_block &block) const {
        return block.requested != 0 && !uses.holds(block.pointer);
    }

    BlockSizes live_blocks_of(const block_heap &memory) const {
        BlockSizes blocks;
        for (size_t i = 0; i < memory.count; i++) {
            if (is_live(memory.blocks[i])) {
                blocks[memory.blocks[i].pointer] = memory.blocks[i].requested;
            }
        }
        return blocks;
    }

    void describe_block(const heap_block &block, MempoolId_t id, std::vector<SegmentInfo> &segments) const {
        if (block.starts_segment) {
            SegmentInfo &started = segments.emplace_back();
            started.device = index;
            started.address = reinterpret_cast<size_t>(block.pointer);
            started.stream = block.stream;
            started.owner_private_pool_id = id;
        }
        SegmentInfo &segment = segments.back();
        auto &described = segment.blocks.emplace_back();
        described.size = block.size;
        described.requested_size = block.requested;
        described.allocated = is_live(block);
        described.active = block.requested != 0;
        segment.total_size += block.size;
        segment.requested_size += block.requested;
        segment.allocated_size += described.allocated ? block.size : 0;
        segment.active_size += described.active ? block.size : 0;
        segment.is_large = segment.total_size > Usage::largest_small_block;
    }

    std::atomic<bool> needs_care = false;
    std::atomic<yard_queue *> queues[stream_id_limit] = {};
    std::mutex adoption_mutex;

    std::mutex mutex;
    std::map<MempoolId_t, PrivatePool> private_pools;
    Routes routes; ///< Captures and MemPools that are under way. The latest has the first say.
    StreamUses uses;
};

} // namespace memyard
