// A first plan from the caller's hints.
#pragma once

#include "plan/packing.h"
#include "plan/planner.h"

/// Keeps each hint that is allowed and clashes with none before it, and fits the other blocks around those.
///
/// Without a single such hint, or if planning halts, those others have YARD_NO_OFFSET.
yard_status follow_hints(planner *self, const packing *problem, const uint64_t *hints, uint64_t *offsets);
