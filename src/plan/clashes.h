// Finds holdings that share a byte at some moment, in O(n log n). It knows nothing of how they were placed.
#pragma once

#include "plan/holdings.h"

typedef enum ruling {
    RULING_STOP,
    RULING_DROP_ARRIVAL,
    RULING_DROP_RESIDENT,
} ruling;

/// Decides what happens when `arrival` is born on top of `resident`.
typedef ruling (*clash_judge)(void *context, const holding *resident, const holding *arrival);

yard_status judge_clashes(scratch *memory, holdings held, clash_judge judge, void *context);

typedef struct clash {
    bool found;
    holding resident, arrival;
} clash;

yard_status find_first_clash(scratch *memory, holdings held, clash *out);

/// Fails with a message that names the two buffers, the moment and the bytes.
yard_status fail_on_clash(yard_status status, const char *subject, const yard_problem *problem,
                          const clash *first);
