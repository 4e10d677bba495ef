// Compresses time into sections, rounds sizes, and finds the lower bound.
#include "plan/packing.h"

#include <string.h>

/// Replaces the times of holdings with section numbers.
static yard_status number_sections(scratch *memory, holdings held, uint32_t *section_count) {
    size_t mark = scratch_mark(memory);
    timeline events;
    YARD_TRY(timeline_open(memory, held, &events));
    uint32_t sections = 0;
    uint32_t index;
    for (bool is_birth, growing = false; timeline_next(&events, &index, &is_birth); growing = is_birth) {
        if (is_birth) {
            held.items[index].lower = sections;
        } else {
            sections += growing;
            held.items[index].upper = sections;
        }
    }
    *section_count = sections;
    scratch_rewind(memory, mark);
    return YARD_OK;
}

static bool is_whole_block(holdings held, size_t index) {
    const holding *item = &held.items[index];
    return item->low == 0 && (index == 0 || item[-1].owner != item->owner) &&
           (index + 1 == held.count || item[1].owner != item->owner);
}

static yard_status shape_blocks(scratch *memory, holdings held, packing *problem) {
    size_t piece_count = 0;
    for (size_t i = 0; i < held.count; i++) {
        piece_count += !is_whole_block(held, i);
    }
    TAKE(memory, problem->pieces, piece_count);
    size_t next = 0;
    uint32_t stored = 0;
    for (uint32_t i = 0; i < problem->count; i++) {
        block *item = &problem->blocks[i];
        item->size = item->piece_count = item->first = item->end = 0;
        item->first_piece = stored;
        for (; next < held.count && held.items[next].owner == i; next++) {
            const holding *part = &held.items[next];
            item->first = item->size == 0 ? (uint32_t)part->lower : item->first;
            item->end = (uint32_t)part->upper;
            item->size = MAX(item->size, part->high);
            if (!is_whole_block(held, next)) {
                problem->pieces[stored++] = (piece){(uint32_t)part->lower, item->end, part->low, part->high};
                item->piece_count++;
            }
        }
    }
    return YARD_OK;
}

static void isolate_empty_blocks(packing *problem) {
    for (uint32_t i = 0; i < problem->count; i++) {
        block *item = &problem->blocks[i];
        if (item->size == 0) {
            item->first = problem->section_count++;
            item->end = item->first + 1;
            item->size = 1;
        }
    }
}

/// Fills in the loads, and returns the greatest.
static uint64_t measure_loads(packing *problem) {
    memset(problem->load, 0, ((size_t)problem->section_count + 1) * sizeof *problem->load);
    for (uint32_t i = 0; i < problem->count; i++) {
        const block *item = &problem->blocks[i];
        for (uint32_t k = 0; k < rectangles_in(item); k++) {
            piece part = rectangle_of(problem, item, k);
            problem->load[part.first] += part.high - part.low;
            problem->load[part.end] -= part.high - part.low;
        }
    }
    uint64_t greatest = 0;
    for (uint32_t section = 0; section < problem->section_count; section++) {
        problem->load[section + 1] += problem->load[section];
        greatest = MAX(greatest, problem->load[section]);
    }
    return greatest;
}

static uint64_t common_divisor(uint64_t divisor, uint64_t value) {
    return divisor != 0 && remainder_of(value, divisor) == 0 ? divisor
                                                             : greatest_common_divisor(divisor, value);
}

/// A number that divides the start of every rectangle in every valid plan.
static uint64_t forced_grain(const packing *problem) {
    uint64_t grain = 0;
    for (uint32_t i = 0; i < problem->count && grain != 1; i++) {
        const block *item = &problem->blocks[i];
        grain = common_divisor(common_divisor(grain, item->alignment), item->phase);
        for (uint32_t k = 0; k < item->piece_count; k++) {
            grain = common_divisor(grain, rectangle_of(problem, item, k).low);
        }
    }
    return MAX(grain, 1);
}

static void round_sizes(packing *problem, uint64_t grain) {
    for (uint32_t i = 0; i < problem->count; i++) {
        block *item = &problem->blocks[i];
        item->size = round_up(item->size, grain);
        for (uint32_t k = item->first_piece; k < item->first_piece + item->piece_count; k++) {
            problem->pieces[k].high = round_up(problem->pieces[k].high, grain);
        }
    }
}

/// A number that divides every offset once all blocks have sunk as far as they can.
static uint64_t natural_grain(const packing *problem, uint64_t forced) {
    uint64_t grain = 0;
    for (uint32_t i = 0; i < problem->count && grain != forced; i++) {
        const block *item = &problem->blocks[i];
        grain = common_divisor(grain, item->phase);
        grain = item->alignment > forced ? common_divisor(grain, item->alignment) : grain;
        for (uint32_t k = 0; k < rectangles_in(item); k++) {
            piece part = rectangle_of(problem, item, k);
            grain = common_divisor(common_divisor(grain, part.low), part.high);
        }
    }
    return MAX(grain, 1);
}

/// The least, over the sections with the load `heaviest`, of the most padding that one of its blocks has.
static yard_status spare_padding(scratch *memory, const packing *problem, uint64_t heaviest, uint64_t *out) {
    uint32_t *heavy_before;
    TAKE(memory, heavy_before, (size_t)problem->section_count + 1);
    size_t heavy_count = 0;
    for (uint32_t section = 0; section <= problem->section_count; section++) {
        heavy_before[section] = (uint32_t)heavy_count;
        heavy_count += problem->load[section] == heaviest;
    }
    uint64_t *most; // A tree over the heavy sections. Each node's value holds for all the leaves below it.
    TAKE_ZEROED(memory, most, 2 * heavy_count);
    for (uint32_t i = 0; i < problem->count; i++) {
        const block *item = &problem->blocks[i];
        size_t left = heavy_count + heavy_before[item->first];
        for (size_t right = heavy_count + heavy_before[item->end]; left < right;
             left = (left + 1) / 2, right /= 2) {
            most[left] = left % 2 ? MAX(most[left], padding_of(item)) : most[left];
            most[right - 1] = right % 2 ? MAX(most[right - 1], padding_of(item)) : most[right - 1];
        }
    }
    *out = heaviest;
    for (size_t node = 1; node < 2 * heavy_count; node++) {
        most[node] = MAX(most[node], most[node / 2]);
        *out = node >= heavy_count ? MIN(*out, most[node]) : *out;
    }
    scratch_drop(memory, most);
    scratch_drop(memory, heavy_before);
    return YARD_OK;
}

static yard_status find_lower_bound(scratch *memory, packing *problem) {
    uint64_t heaviest = measure_loads(problem);
    uint64_t padding;
    YARD_TRY(spare_padding(memory, problem, heaviest, &padding));
    problem->lower_bound = heaviest - padding;
    for (uint32_t i = 0; i < problem->count; i++) {
        problem->lower_bound =
            MAX(problem->lower_bound, problem->blocks[i].phase + problem->blocks[i].extent);
    }
    return YARD_OK;
}

yard_status packing_build(scratch *memory, holdings held, packing *out) {
    YARD_TRY(number_sections(memory, held, &out->section_count));
    YARD_TRY(shape_blocks(memory, held, out));
    size_t empty_count = out->count;
    for (size_t i = 0; i < held.count; i++) {
        empty_count -= i == 0 || held.items[i].owner != held.items[i - 1].owner;
    }
    out->rectangle_count = (uint32_t)(held.count + empty_count);
    TAKE(memory, out->load, out->section_count + empty_count + 1);
    out->max_load = measure_loads(out);
    isolate_empty_blocks(out);
    uint64_t forced = forced_grain(out);
    round_sizes(out, forced);
    out->grain = natural_grain(out, forced);
    return find_lower_bound(memory, out);
}

void append_holdings(holdings *held, const packing *problem, const block *item, uint32_t owner,
                     uint64_t offset) {
    for (uint32_t k = 0; k < rectangles_in(item); k++) {
        piece part = rectangle_of(problem, item, k);
        held->items[held->count++] =
            (holding){part.first, part.end, offset + part.low, offset + part.high, owner, 0};
    }
}

yard_status packing_select(scratch *memory, const packing *whole, const uint32_t *members, uint32_t count,
                           packing *out) {
    size_t rectangles = 0;
    *out = (packing){.count = count};
    TAKE(memory, out->blocks, count);
    for (uint32_t i = 0; i < count; i++) {
        out->blocks[i] = whole->blocks[members[i]];
        rectangles += rectangles_in(&out->blocks[i]);
    }
    holdings held = {};
    TAKE(memory, held.items, rectangles);
    for (uint32_t i = 0; i < count; i++) {
        append_holdings(&held, whole, &out->blocks[i], i, 0);
    }
    YARD_TRY(packing_build(memory, held, out));
    scratch_drop(memory, held.items);
    return YARD_OK;
}

uint64_t packing_height(const packing *problem, const uint64_t *offsets) {
    uint64_t height = 0;
    for (uint32_t i = 0; i < problem->count; i++) {
        height = MAX(height, offsets[i] + problem->blocks[i].extent);
    }
    return height;
}

uint64_t lowest_offset(const packing *problem, const block *item, uint64_t floor) {
    if (problem->stride == 0) {
        return align_block(item, floor);
    }
    uint64_t base = floor - floor % problem->stride;
    uint64_t offset = align_block(item, floor - base);
    return offset + item->extent <= problem->arena_limit ? base + offset
                                                         : base + problem->stride + item->phase;
}
