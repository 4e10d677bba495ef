// Counts neighbours in linear time: those that start before a rectangle ends, less those that are over by
// then.
#include "plan/crowd.h"

yard_status crowd_measure(scratch *memory, const packing *problem, crowd *out) {
    struct {
        uint32_t started, ended;
    } *before; // Each section.
    TAKE_ZEROED(memory, before, (size_t)problem->section_count + 1);
    for (uint32_t i = 0; i < problem->count; i++) {
        for (uint32_t k = 0; k < rectangles_in(&problem->blocks[i]); k++) {
            piece part = rectangle_of(problem, &problem->blocks[i], k);
            before[part.first + 1].started++;
            before[part.end].ended++;
        }
    }
    for (uint32_t section = 0; section < problem->section_count; section++) {
        before[section + 1].started += before[section].started;
        before[section + 1].ended += before[section].ended;
    }
    *out = (crowd){};
    for (uint32_t i = 0; i < problem->count; i++) {
        const block *item = &problem->blocks[i];
        uint64_t neighbours = 0;
        for (uint32_t k = 0; k < rectangles_in(item); k++) {
            piece part = rectangle_of(problem, item, k);
            neighbours += before[part.end].started - before[part.first].ended - 1;
        }
        out->pairs += neighbours;
        out->most_neighbours = (uint32_t)MIN(MAX(out->most_neighbours, neighbours), problem->count);
        out->has_holes |= !is_plain(problem, item);
    }
    out->pairs /= 2;
    scratch_drop(memory, before);
    return YARD_OK;
}
