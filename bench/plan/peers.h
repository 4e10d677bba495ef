// The planner's peers, which run as other processes, and their recorded results.
#pragma once

#include "memyard/plan.h"

/// All zero if the peer is absent.
typedef struct result {
    uint64_t arena_size;
    double cpu_seconds;
} result;

/// Runs $MEMYARD_MINIMALLOC, google/minimalloc's command, at the problem's capacity.
result run_minimalloc(const yard_problem *problem);

/// Runs omnimalloc's default allocator in $MEMYARD_OMNIMALLOC, a Python that has it. Only its C++ is timed.
result run_omnimalloc(const yard_problem *problem);

/// The smallest arena that `folder`/peers.csv lists for `file`, or 0.
uint64_t best_recorded_size(const char *folder, const char *file);
