// Independent answers about small problems, by brute force. It shares no code with the planner.
#pragma once

#include "plan/sample.h"

constexpr uint64_t IMPOSSIBLE = UINT64_MAX;

typedef struct truth {
    uint64_t size; ///< The least of all arenas together, capacities aside. IMPOSSIBLE for a contradiction.
    uint64_t cost; ///< The least within the capacities, or IMPOSSIBLE.
} truth;

truth oracle_solve(const yard_problem *problem);

/// Whether a placement meets every constraint, capacities included. It takes time in the square of the count.
bool oracle_accepts(const yard_problem *problem, const yard_placement *placement);
