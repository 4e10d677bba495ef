// Holdings: the rectangles of time and bytes that families of buffers occupy, once gaps are cut out.
#pragma once

#include "plan/problem.h"

typedef struct holding {
    int64_t lower, upper;
    uint64_t low, high; ///< Bytes, half-open and never empty.
    uint32_t owner;
    uint32_t arena; ///< Holdings in different arenas never clash.
} holding;

typedef struct holdings {
    holding *items;
    size_t count;
} holdings;

/// What each family holds, from the start of its root, which is the owner. In order of owner and then time.
yard_status holdings_of_families(scratch *memory, const workload *work, holdings *out);

/// The same for each buffer by itself.
yard_status holdings_of_buffers(scratch *memory, const workload *work, holdings *out);

/// Walks through the births and deaths of holdings. At one moment, deaths come first.
typedef struct timeline {
    keyed *births, *deaths;
    size_t count, born, dead;
} timeline;

yard_status timeline_open(scratch *memory, holdings held, timeline *out);

/// Gives the index of the next holding to be born or to die. False at the end.
static inline bool timeline_next(timeline *events, uint32_t *index, bool *is_birth) {
    if (events->dead == events->count) {
        return false;
    }
    *is_birth =
        events->born < events->count && events->births[events->born].key < events->deaths[events->dead].key;
    *index = *is_birth ? events->births[events->born++].item : events->deaths[events->dead++].item;
    return true;
}
