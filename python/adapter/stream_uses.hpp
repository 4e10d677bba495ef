// Holds freed blocks back until the streams that used them are done.
//
// The pool does this for the streams that it has queues for. This covers those that it must never touch: one
// that is capturing, and one that its owner may destroy at any time after the free.
#pragma once

#include <c10/cuda/CUDAException.h>

#include <algorithm>
#include <unordered_map>
#include <vector>

namespace memyard {

/// Frees also happen while CUDA shuts down, where a failure means that no work is left, and must not throw.
inline bool succeeded(cudaError_t error) {
    if (error != cudaSuccess) {
        (void)cudaGetLastError();
    }
    return error == cudaSuccess;
}

inline bool is_capturing(cudaStream_t stream) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    return succeeded(cudaStreamIsCapturing(stream, &status)) && status != cudaStreamCaptureStatusNone;
}

/// Not thread-safe. The streams' device must be current.
class StreamUses {
  public:
    bool empty() const {
        return streams_of.empty() && held.empty();
    }

    bool holds_any() const {
        return !held.empty();
    }

    bool holds(void *pointer) const {
        return held.contains(pointer);
    }

    void add(void *pointer, cudaStream_t stream) {
        std::vector<cudaStream_t> &streams = streams_of[pointer];
        if (!std::ranges::contains(streams, stream)) {
            streams.push_back(stream);
        }
    }

    void forget(void *pointer) {
        streams_of.erase(pointer);
    }

    /// Takes over a freed block if a stream has used it.
    bool hold(void *pointer) {
        auto entry = streams_of.extract(pointer);
        if (entry.empty()) {
            return false;
        }
        Waits &waits = held[pointer];
        waits.streams = std::move(entry.mapped());
        waits.record_events();
        return true;
    }

    /// Calls `release` for each block that its streams are done with.
    template <typename Release>
    void release_finished(Release release) {
        for (auto entry = held.begin(); entry != held.end();) {
            if (entry->second.are_over()) {
                release(entry->first);
                entry = held.erase(entry);
            } else {
                ++entry;
            }
        }
    }

    /// Waits for the device, so that release_finished() leaves nothing. No stream may be capturing.
    void finish() {
        for (auto &entry : held) {
            entry.second.record_events();
        }
        C10_CUDA_CHECK(cudaDeviceSynchronize());
    }

  private:
    struct Waits {
        std::vector<cudaStream_t> streams; ///< Those without an event yet.
        std::vector<cudaEvent_t> events;

        void record_events() {
            while (!streams.empty() && !is_capturing(streams.back())) {
                cudaEvent_t event = nullptr;
                if (succeeded(cudaEventCreateWithFlags(&event, cudaEventDisableTiming))) {
                    succeeded(cudaEventRecord(event, streams.back()));
                    events.push_back(event);
                } else {
                    succeeded(cudaStreamSynchronize(streams.back()));
                }
                streams.pop_back();
            }
        }

        bool are_over() {
            record_events();
            while (!events.empty() && succeeded(cudaEventQuery(events.back()))) {
                succeeded(cudaEventDestroy(events.back()));
                events.pop_back();
            }
            return streams.empty() && events.empty();
        }
    };

    std::unordered_map<void *, std::vector<cudaStream_t>> streams_of;
    std::unordered_map<void *, Waits> held;
};

} // namespace memyard
