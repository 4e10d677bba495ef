// The plan that the caller gets: its storage, and the figures that follow from its placement.
#pragma once

#include "plan/model.h"

/// Makes a plan whose placement is all zeros. Release it with yard_plan_destroy().
yard_status result_create(yard_plan_allocator allocator, size_t count, yard_plan **out);

/// Fills in the arenas, their total size and the cost from a placement that is in range.
yard_status result_measure(const yard_problem *problem, yard_plan *plan);

/// Fills in the overload, if the load at some moment is more than a memory, or all of them, can hold.
yard_status result_find_overload(scratch *memory, const model *source, yard_plan *plan);
