// Where all the blocks of a model are, and what is proven about that.
#pragma once

#include "plan/model.h"
#include "plan/planner.h"

typedef struct layout {
    uint64_t *offset;
    uint32_t *arena;  ///< Numbered from 0 within each memory. Null unless memories are split.
    uint32_t *memory; ///< Null unless there are several.
    uint64_t size;    ///< Of all arenas.
    uint64_t cost;
    uint64_t excess; ///< Bytes beyond the capacities.
    uint64_t lower_bound;
    bool is_cheapest, cannot_fit;
} layout;

/// Takes the columns that `source` needs.
static inline yard_status layout_open(scratch *memory, const model *source, layout *out) {
    *out = (layout){.lower_bound = source->lower_bound};
    TAKE(memory, out->offset, source->whole.count);
    if (splits_memories(source->work.problem)) {
        TAKE(memory, out->arena, source->whole.count);
    }
    if (source->work.problem->memory_count > 1) {
        TAKE(memory, out->memory, source->whole.count);
    }
    return YARD_OK;
}

/// Shares the blocks among several memories, and places them there.
yard_status distribute(planner *self, const model *source, uint64_t deadline, layout *out);

constexpr int ENUMERATION_LIMIT = 48; ///< Blocks. With more, a budget reaches only the last few.

/// Improves `best` by trying every way to share the blocks among memories and arenas, or until `deadline`.
yard_status enumerate(planner *self, const model *source, uint64_t deadline, layout *best);
