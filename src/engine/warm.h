// Warming a run's queues, so that no run after the first has to allocate.
//
// A queue gets threads and records when it first has to wait for another, and pinned memory when a copy first
// has to be queued behind such a wait. Timing decides in which run that is.
#pragma once

#include "memyard/queue.h"

/// `copied` has the bytes that each queue copies to or from other devices and the caller.
yard_status queues_warm_up(yard_queue *const *queues, const uint64_t *copied, size_t count);
