// The one face that memyard and its peers show to the allocation benchmarks.
//
// A peer is a module, lib/memyard/peers/NAME.so, so that one which cannot load is merely left out.
#pragma once

#include <stddef.h>

/// An allocator keeps its blocks in numbered slots, in whatever form suits it.
typedef struct allocator {
    const char *name;
    /// Returns null if there is no device. `device` is for memyard alone.
    void *(*open)(void *device, size_t slot_count);
    void (*close)(void *state); ///< The slots are empty.
    bool (*take)(void *state, size_t slot, size_t size);
    void (*give)(void *state, size_t slot);
    /// The rest may be null.
    const char *(*pointer)(void *state, size_t slot);
    bool (*finds)(void *state, const char *interior, const char *base);
    size_t (*peak_held)(void *state);
} allocator;

#ifdef __cplusplus
extern "C" {
#endif
/// What a peer's module exports.
[[gnu::visibility("default")]] const allocator *bench_peer();
#ifdef __cplusplus
}
#endif
