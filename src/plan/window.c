// Cuts a window out of a plan.
#include "plan/window.h"

static bool is_inside(const block *item, range sections) {
    return item->first >= sections.first && item->end <= sections.end;
}

/// Adds what a block holds within the sections, each rectangle as a block that is fixed at 0.
static void add_obstacles(window *out, holdings *held, const packing *whole, const block *item,
                          uint64_t offset, range sections) {
    for (uint32_t k = 0; k < rectangles_in(item); k++) {
        piece part = rectangle_of(whole, item, k);
        uint32_t first = MAX(part.first, sections.first);
        uint32_t end = MIN(part.end, sections.end);
        if (first < end) {
            uint32_t index = out->problem.count++;
            out->problem.blocks[index] = (block){};
            out->offsets[index] = 0;
            held->items[held->count++] =
                (holding){first, end, offset + part.low, offset + part.high, index, 0};
        }
    }
}

yard_status window_open(scratch *memory, const packing *whole, const uint64_t *offsets, range sections,
                        const uint32_t *neighbours, uint32_t neighbour_count, window *out) {
    size_t rectangles = 0;
    for (uint32_t i = 0; i < neighbour_count; i++) {
        rectangles += rectangles_in(&whole->blocks[neighbours[i]]);
    }
    holdings held = {};
    *out = (window){};
    TAKE(memory, out->problem.blocks, rectangles);
    TAKE(memory, out->offsets, rectangles);
    TAKE(memory, out->members, neighbour_count);
    TAKE(memory, held.items, rectangles);
    for (uint32_t i = 0; i < neighbour_count; i++) {
        const block *item = &whole->blocks[neighbours[i]];
        if (is_inside(item, sections)) {
            uint32_t index = out->member_count++;
            out->members[index] = neighbours[i];
            out->problem.blocks[index] = *item;
            out->offsets[index] = offsets[neighbours[i]];
            append_holdings(&held, whole, item, index, 0);
        }
    }
    out->problem.count = out->member_count;
    for (uint32_t i = 0; i < neighbour_count; i++) {
        const block *item = &whole->blocks[neighbours[i]];
        if (!is_inside(item, sections)) {
            add_obstacles(out, &held, whole, item, offsets[neighbours[i]], sections);
        }
    }
    YARD_TRY(packing_build(memory, held, &out->problem));
    scratch_drop(memory, held.items);
    return YARD_OK;
}
