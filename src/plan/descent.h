// One depth-first run of the exact search.
#pragma once

#include "plan/node.h"
#include "plan/search.h"

/// A node on the path. Either it tries rectangles one by one, or it is a set of independent parts.
typedef struct frame {
    node state;
    range sections;
    uint32_t focus, choice; ///< The section being filled, and the entry being tried there.
    bool is_split;
} frame;

/// Where a rectangle was in the last part that was solved with it. Those with one stamp do not overlap.
typedef struct memento {
    uint64_t floor;
    uint64_t stamp; ///< 0 for none.
} memento;

typedef struct descent {
    board game;
    frame *frames;
    entry *entries;   ///< Of all frames, as a stack. The root's are first.
    range *spans;     ///< For each rectangle, the sections of its whole block.
    uint32_t *tally;  ///< For each section.
    uint64_t *places; ///< For each rectangle.
    memento *mementos;
    uint64_t stamps;
    /// How sections and rectangles are chosen in this run.
    unsigned slack_shift;
    uint32_t slack_bias;
    int32_t flush_bonus;
} descent;

/// Runs from the root's entries. On a fit, `places` has every rectangle's bottom.
outcome descend(planner *self, descent *run, uint64_t node_limit, uint64_t work_limit);
