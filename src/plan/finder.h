// Finds the best-ranked span of sections inside a range, or overlapping one, without a conflict graph.
//
// Spans are points (first, end) in Z-order, under a tree whose nodes summarise the spans still present.
#pragma once

#include "plan/scratch.h"

constexpr int FINDER_FAN_BITS = 3;
constexpr int FINDER_FAN = 1 << FINDER_FAN_BITS;
constexpr int FINDER_MAX_LEVELS = 11;
constexpr uint64_t WORK_PER_VISIT = 20;
constexpr int ABSENT = INT32_MAX; ///< The rank of a span that is not to be found.

/// A point matches a query if its x is at least the query's, and its y and its size are at most.
typedef struct point {
    int32_t x, y, size;
} point;

/// The children of one node: their greatest x, and their least y, size and rank.
typedef struct finder_node {
    int32_t x[FINDER_FAN], y[FINDER_FAN], size[FINDER_FAN], rank[FINDER_FAN];
} finder_node;

typedef struct finder {
    finder_node *levels[FINDER_MAX_LEVELS]; ///< From the leaves up.
    unsigned level_count;
    uint32_t count;
    uint32_t *item_at, *slot_of;
} finder;

/// A span to be found by the ranges that it lies inside, or such a range with a limit on size.
static inline point span_point(uint32_t first, uint32_t end, int32_t size) {
    return (point){(int32_t)first, (int32_t)end, size};
}

/// A span to be found by the ranges that it overlaps, and the query for such a range.
static inline point overlap_point(uint32_t first, uint32_t end) {
    return (point){(int32_t)end, (int32_t)first, 0};
}

static inline point overlap_query(uint32_t first, uint32_t end) {
    return (point){(int32_t)first + 1, (int32_t)end - 1, 0};
}

/// All items start absent. Their indices are those of `points`.
yard_status finder_build(scratch *memory, const point *points, uint32_t count, finder *out);

/// Gives every item its rank. Lower is better.
void finder_rank_all(finder *index, const int32_t *ranks);

/// Changes one item's rank. ABSENT removes it.
void finder_rank(finder *index, uint32_t item, int32_t rank);

/// The best item that matches, or YARD_NO_INDEX. Adds the nodes that it visits to `*visits`.
uint32_t finder_best(const finder *index, point query, uint64_t *visits);

/// For points of span_point(): fills `slots`, for each section up to `section_count`, so that spans inside
/// a range have their slots from that of its first section up to that of its end.
void finder_map_sections(const finder *index, uint32_t section_count, uint32_t *slots);

/// The same as finder_best(), but sooner, given that all matches have slots from `first` up to `end`.
uint32_t finder_best_among(const finder *index, point query, uint32_t first, uint32_t end, uint64_t *visits);

/// Lists the items that match, up to `room` of them, and returns how many it listed.
uint32_t finder_list(const finder *index, point query, uint32_t *items, uint32_t room);
