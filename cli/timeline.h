// A problem's births and deaths in the order of time.
#pragma once

#include "memyard/plan.h"

/// Some bytes of a buffer begin or cease to be held. A buffer with gaps has several such stretches.
typedef struct moment {
    int64_t time;
    uint64_t first_byte, size;
    uint32_t buffer;
    bool is_birth;
} moment;

typedef struct timeline {
    moment *moments; ///< At one time, deaths come first. Release them with free().
    size_t count;
} timeline;

/// The gaps of `problem` must be valid, as they are once it has been planned.
yard_status timeline_of(const yard_problem *problem, timeline *out);
