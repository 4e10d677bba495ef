// A growable array. All-zero is an empty one.
#pragma once

#include <stdlib.h>

#include "memyard/status.h"

#define VECTOR(type)                                                                                         \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t count, capacity;                                                                              \
    }

/// Makes room for `wanted` items in all. Items may move.
#define VECTOR_RESERVE(vector, wanted)                                                                       \
    ((wanted) <= (vector)->capacity                                                                          \
         ? YARD_OK                                                                                           \
         : vector_grow(&(vector)->items, &(vector)->capacity, (wanted), sizeof *(vector)->items))

#define VECTOR_PUSH(vector, ...)                                                                             \
    (VECTOR_RESERVE(vector, (vector)->count + 1) == YARD_OK                                                  \
         ? ((vector)->items[(vector)->count] = (__VA_ARGS__), (vector)->count++, YARD_OK)                    \
         : YARD_OUT_OF_MEMORY)

#define VECTOR_FREE(vector)                                                                                  \
    (free((vector)->items), (vector)->items = nullptr, (vector)->count = (vector)->capacity = 0)

/// `items` is the address of a pointer to any type.
yard_status vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);
