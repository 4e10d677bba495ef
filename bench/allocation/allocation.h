// What the files of the allocation benchmark share.
#pragma once

#include "allocator.h"
#include "harness.h"
#include "memyard/memyard.h"

/// memyard's default pool, through a queue of its own.
extern const allocator ours;

/// Returns null, and says why, if the peer cannot be used.
const allocator *load_peer(const char *name);

void measure_speed(yard_device *device);

/// Replays each lifetimes file in `folder`.
void measure_traces(yard_device *device, const char *folder);
