// Places blocks in one memory, which is one arena, a row of capped arenas, or a set of bins.
#pragma once

#include "plan/pack.h"

/// `out->height` becomes the size of all arenas together. `arena_of` numbers them from 0, and may be null
/// unless `rules` splits memories.
yard_status arrange(planner *self, const yard_problem *rules, const packing *problem, goal target,
                    solution *out, uint32_t *arena_of);
