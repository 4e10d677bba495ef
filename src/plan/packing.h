// The problem as the methods see it: rigid blocks over sections, in one address space.
//
// A section is a maximal set of holdings that live together. Nothing else about time matters.
#pragma once

#include "plan/holdings.h"
#include "plan/numbers.h"

/// Sections, half-open.
typedef struct range {
    uint32_t first, end;
} range;

/// A rectangle of a block. Sections are half-open, and bytes count from the block's offset.
typedef struct piece {
    uint32_t first, end;
    uint64_t low, high;
} piece;

/// A family of buffers. One that never holds a byte has a section of its own, so it needs no special case.
typedef struct block {
    uint32_t first, end; ///< With `size`, the box around its pieces.
    uint64_t size;       ///< Rounded up, where alignment would waste the rest anyway.
    uint64_t extent;     ///< What the arena must have beyond the block's offset.
    /// The offset is `phase` plus a multiple of `alignment`. So a fixed block has an alignment of 0.
    uint64_t alignment, phase;
    uint32_t first_piece, piece_count; ///< A block that fills its box has none stored.
} block;

typedef struct packing {
    block *blocks;
    piece *pieces;
    uint64_t *load; ///< Of each section.
    uint32_t count, section_count;
    uint32_t rectangle_count; ///< The pieces of all blocks, stored or not.
    uint64_t grain;           ///< Some best plan has only multiples of this as offsets.
    uint64_t max_load;        ///< Before sizes were rounded.
    uint64_t lower_bound;
    /// If not 0, the address space is a row of arenas `stride` apart, each of at most `arena_limit` bytes.
    uint64_t arena_limit, stride;
} packing;

/// Completes `out`, whose `blocks` have their extents, alignments and phases.
///
/// `held` is owned by block index, and in order of owner and then time.
yard_status packing_build(scratch *memory, holdings held, packing *out);

/// Makes a packing of `count` blocks of `whole`, in the order of `members`.
yard_status packing_select(scratch *memory, const packing *whole, const uint32_t *members, uint32_t count,
                           packing *out);

/// The size of the arena when blocks are at `offsets`.
uint64_t packing_height(const packing *problem, const uint64_t *offsets);

/// The lowest offset from `floor` up that a block which is not fixed may have, other blocks aside.
uint64_t lowest_offset(const packing *problem, const block *item, uint64_t floor);

static inline bool is_fixed(const block *item) {
    return item->alignment == 0;
}

/// Whether a block is one rectangle, which any multiple of the grain suits.
static inline bool is_plain(const packing *problem, const block *item) {
    return !is_fixed(item) && item->piece_count == 0 && remainder_of(problem->grain, item->alignment) == 0;
}

/// The bytes that rounding added to a block's extent. The arena need not have those of its topmost block.
static inline uint64_t padding_of(const block *item) {
    return subtract_or_zero(item->size, item->extent);
}

static inline uint32_t rectangles_in(const block *item) {
    return item->piece_count != 0 ? item->piece_count : 1;
}

static inline piece rectangle_of(const packing *problem, const block *item, uint32_t index) {
    return item->piece_count != 0 ? problem->pieces[item->first_piece + index]
                                  : (piece){item->first, item->end, 0, item->size};
}

static inline uint64_t align_block(const block *item, uint64_t floor) {
    return item->phase + round_up(subtract_or_zero(floor, item->phase), item->alignment);
}

/// Appends the rectangles of `item`, raised by `offset`, with sections for times.
void append_holdings(holdings *held, const packing *problem, const block *item, uint32_t owner,
                     uint64_t offset);
