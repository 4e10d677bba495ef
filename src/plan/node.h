// A node of the exact search: what is still to be placed, and how low each rectangle can go.
//
// Rectangles are placed from the bottom up. Among the plans that fit, one has the least sum of size times
// offset, and every rule here keeps that one. So a search that fails has proven that nothing fits.
#pragma once

#include "plan/packing.h"

typedef enum standing : uint8_t {
    STANDING_FREE,
    STANDING_HANGING, ///< It was refused a place, so it must come to rest on one that is still unplaced.
    STANDING_PINNED,  ///< Its floor is its place: it is fixed, or another piece of its block is placed.
} standing;

/// An unplaced rectangle.
typedef struct entry {
    uint64_t floor; ///< The lowest that its bottom can be.
    uint16_t first, end;
    uint16_t item;
    standing standing;
    bool has_risen; ///< Since the node was last settled.
} entry;

/// What all nodes share about a rectangle.
typedef struct item {
    uint64_t size;
    uint64_t highest; ///< The highest bottom that the capacity allows.
    uint64_t low;     ///< Its bottom, from the offset of its block.
    uint64_t refused; ///< While it hangs, the place that it was refused.
    uint32_t block;
    int32_t priority; ///< Equal for rectangles that are alike.
    bool is_plain;    ///< A whole block, which any multiple of the grain suits.
    bool is_linked;   ///< One of several pieces of a block that can move.
} item;

typedef struct node {
    entry *entries; ///< By falling floor.
    uint32_t count;
    range touched; ///< The sections whose levels it has changed, or the nodes below it have.
} node;

/// What all nodes share.
typedef struct board {
    const packing *problem;
    item *items;
    uint64_t *ceiling; ///< For each section, as are the next three.
    uint64_t *level;   ///< The lowest floor, as of the latest node.
    uint64_t *room;    ///< The ceiling less the sizes of all that is unplaced, as of the latest node.
    uint64_t *blame;   ///< Grows where the search fails.
    entry *spare, *pinned;
    uint16_t *slots;
    uint64_t *block_floor;
    uint32_t pinned_count;
    bool has_pins, has_links, has_hangers;
    /// A hasty search skips places where a block might rest on something that is not placed yet.
    bool is_hasty, has_skipped;
    uint64_t work;
} board;

constexpr int BLAME_UNIT = 16;

static inline range range_join(range a, range b) {
    return (range){MIN(a.first, b.first), MAX(a.end, b.end)};
}

// Each of these draws the consequences of a change, and is false if nothing fits any more.

/// Brings the levels of `stale` and of the risen entries up to date.
bool node_settle(board *game, node *state, range stale);

/// Makes `child`, whose `entries` has room, by placing entry `index` of `parent` at its floor.
bool node_place(board *game, const node *parent, uint32_t index, node *child);

/// Rules out that entry `index` lies at its floor. `stale` is what the attempt to put it there touched.
bool node_refuse(board *game, node *state, uint32_t index, range stale);
