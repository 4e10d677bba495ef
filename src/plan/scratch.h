// Working memory from the caller's allocator, released in bulk so that no error path has to clean up.
#pragma once

#include "base/list.h"
#include "base/lock.h"
#include "base/status.h"
#include "memyard/plan.h"

/// For one thread. Several may share an allocator if they share `guard`.
typedef struct scratch {
    yard_plan_allocator allocator;
    lock *guard;
    list arrays;
    size_t taken;
} scratch;

/// Points `array` at `count` new items, or returns from the calling function.
#define TAKE(memory, array, count) TAKE_WITH(scratch_take, memory, array, count)
#define TAKE_ZEROED(memory, array, count) TAKE_WITH(scratch_take_zeroed, memory, array, count)
#define TAKE_WITH(take, memory, array, count)                                                                \
    do {                                                                                                     \
        (array) = take((memory), (count), sizeof *(array));                                                  \
        if ((array) == nullptr) {                                                                            \
            return out_of_host_memory();                                                                     \
        }                                                                                                    \
    } while (0)

/// An all-zero allocator is malloc.
void scratch_init(scratch *memory, yard_plan_allocator allocator, lock *guard);
void *scratch_take(scratch *memory, size_t count, size_t item_size);
void *scratch_take_zeroed(scratch *memory, size_t count, size_t item_size);

/// Releases one array early. It may be null.
void scratch_drop(scratch *memory, void *array);

static inline size_t scratch_mark(const scratch *memory) {
    return memory->taken;
}

/// Releases what was taken since `mark`, newest first. A mark of 0 releases everything.
void scratch_rewind(scratch *memory, size_t mark);
