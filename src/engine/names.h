// The names of a graph's tensors and nodes, packed together so that a large graph needs few allocations.
#pragma once

#include "base/vector.h"

/// All-zero is an empty store.
typedef struct name_store {
    VECTOR(char *) chunks;
    char *next;
    size_t room;
} name_store;

/// Gives a copy of `name` that lives as long as the store. What has no name is known by its number: "#7".
yard_status names_keep(name_store *store, const char *name, size_t number, const char **out);

void names_destroy(name_store *store);
