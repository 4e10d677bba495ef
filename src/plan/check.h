// The checker. It reads the caller's problem and a placement, and shares nothing with the placing methods.
#pragma once

#include "plan/problem.h"

/// Checks the placement of `plan` against every constraint, and measures the plan.
yard_status check_plan(scratch *memory, const workload *work, yard_plan *plan);
