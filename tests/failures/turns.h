// Remembers which calls of a case have had their turn to fail.
//
// A call is known by the library's part of its stack, and by how often that stack has occurred in the present
// attempt. Unlike a plain count of calls, that stays the same when threads or earlier failures shift the
// others.
#pragma once

#include <stddef.h>

/// Forgets all turns. From now on only the first `repeats` occurrences of a stack get one.
void turns_reset(size_t repeats);

/// Counts the caller's call, and returns true if it is to fail now. Without `may_fail` it keeps its turn.
///
/// Calls with different `step`s have turns of their own.
bool turn_take(size_t step, size_t attempt, bool may_fail);

/// Prints the stack of the latest turn, for addr2line.
void turns_print_latest();
