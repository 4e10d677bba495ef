// Turns hints into fixed offsets for one pass of the skyline.
#include "plan/hints.h"

#include <string.h>

#include "plan/clashes.h"
#include "plan/passes.h"

typedef struct sifting {
    const packing *problem;
    uint64_t *offsets; ///< YARD_NO_OFFSET once a hint is dropped.
} sifting;

static ruling drop_hint(void *context, const holding *resident, const holding *arrival) {
    sifting *state = context;
    bool keeps_arrival = is_fixed(&state->problem->blocks[arrival->owner]);
    state->offsets[keeps_arrival ? resident->owner : arrival->owner] = YARD_NO_OFFSET;
    return keeps_arrival ? RULING_DROP_RESIDENT : RULING_DROP_ARRIVAL;
}

/// The highest hint that leaves room to stack every block above it without overflow.
static uint64_t highest_hint(const packing *problem) {
    uint64_t stacked = 0;
    uint64_t largest = 0;
    for (uint32_t i = 0; i < problem->count; i++) {
        const block *item = &problem->blocks[i];
        stacked += is_fixed(item) ? 0 : item->extent + item->alignment - 1;
        largest = MAX(largest, item->size);
    }
    return subtract_or_zero(subtract_or_zero(ADDRESS_LIMIT - 1, stacked), largest);
}

static yard_status sift_hints(scratch *memory, const packing *problem, const uint64_t *hints,
                              uint64_t *offsets) {
    holdings held = {};
    TAKE(memory, held.items, problem->rectangle_count);
    uint64_t highest = highest_hint(problem);
    for (uint32_t i = 0; i < problem->count; i++) {
        const block *item = &problem->blocks[i];
        bool is_allowed = !is_fixed(item) && hints[i] <= highest && align_block(item, hints[i]) == hints[i];
        offsets[i] = is_allowed ? hints[i] : YARD_NO_OFFSET;
        if (is_allowed || is_fixed(item)) {
            append_holdings(&held, problem, item, i, is_allowed ? hints[i] : item->phase);
        }
    }
    YARD_TRY(judge_clashes(memory, held, drop_hint, &(sifting){problem, offsets}));
    scratch_drop(memory, held.items);
    return YARD_OK;
}

yard_status follow_hints(planner *self, const packing *problem, const uint64_t *hints, uint64_t *offsets) {
    size_t mark = scratch_mark(&self->memory);
    YARD_TRY(sift_hints(&self->memory, problem, hints, offsets));
    packing pinned = *problem;
    TAKE(&self->memory, pinned.blocks, problem->count);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < problem->count; i++) {
        pinned.blocks[i] = problem->blocks[i];
        if (offsets[i] != YARD_NO_OFFSET) {
            pinned.blocks[i].alignment = 0;
            pinned.blocks[i].phase = offsets[i];
            kept++;
        }
    }
    if (kept != 0 && kept != problem->count && planner_may_begin(self, problem->rectangle_count)) {
        passes sky;
        YARD_TRY(passes_open(&self->memory, &pinned, &sky));
        if (passes_next(self, &sky, 0) != UINT64_MAX) {
            memcpy(offsets, sky.offsets, problem->count * sizeof *offsets);
        }
    }
    scratch_rewind(&self->memory, mark);
    return YARD_OK;
}
