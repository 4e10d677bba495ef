// Finds a name's position in an array of names.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "lifetimes/table.h"

typedef struct name_slot {
    uint32_t position; ///< Counted from 1, so that 0 is an empty slot.
    uint32_t hash;     ///< Saves following the name of nearly every other slot.
} name_slot;

typedef struct name_index {
    const char *const *names;
    name_slot *slots;
    size_t mask;
} name_index;

/// Makes an empty index with room for `count` names. Release it by freeing `slots`.
static inline yard_status name_index_init(name_index *index, const char *const *names, size_t count) {
    size_t slot_count = 2;
    while (slot_count < count + count / 2 + 1) {
        slot_count *= 2;
    }
    *index = (name_index){names, calloc(slot_count, sizeof *index->slots), slot_count - 1};
    return index->slots != nullptr ? YARD_OK : out_of_memory();
}

/// FNV-1a, with the high half folded in because the index uses the low bits.
static inline uint32_t name_hash(const char *name) {
    uint64_t hash = 0xcbf29ce484222325U;
    for (; *name != '\0'; name++) {
        hash = (hash ^ (unsigned char)*name) * 0x100000001b3U;
    }
    return (uint32_t)(hash ^ hash >> 32);
}

/// The slot that holds `name`, or the empty one in which to set its position.
static inline name_slot *name_index_find(const name_index *index, const char *name) {
    uint32_t hash = name_hash(name);
    for (size_t at = hash;; at++) {
        name_slot *slot = &index->slots[at & index->mask];
        if (slot->position == 0) {
            slot->hash = hash;
            return slot;
        }
        if (slot->hash == hash && strcmp(index->names[slot->position - 1], name) == 0) {
            return slot;
        }
    }
}
