// Runs attempts side by side and applies their results, in a way that does not depend on the threads.
#pragma once

#include "plan/attempt.h"

constexpr int MAX_LANES = 64;

/// Runs `count` attempts, applies the best that do not overlap, and releases their memory.
///
/// An attempt that settles `target` cancels those after it, which then count as if they had never run.
yard_status round_run(planner *self, incumbent *plan, const goal *target, attempt *attempts, unsigned count);
