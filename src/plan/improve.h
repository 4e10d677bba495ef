// Anytime improvement: lowers the peaks of a plan until the budget ends or nothing more is gained.
#pragma once

#include "plan/crowd.h"
#include "plan/pack.h"
#include "plan/passes.h"

/// `sky` has made the first passes over the packing, at `pass_work` each, and `best` is a plan of it.
yard_status improve(planner *self, passes *sky, uint64_t pass_work, const crowd *density, const goal *target,
                    solution *best);
