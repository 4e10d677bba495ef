// MEMYARD_TRACE: every pooled allocation of the process, as a lifetimes file.
//
// There is one file, so this is the one piece of state that all runtimes share.
#pragma once

#include "memyard/status.h"

/// Starts tracing if the environment asks for it, and says whether it does. Fails if the file cannot be made.
yard_status trace_start(bool *traced);

/// Gives the allocation's row, for trace_free().
size_t trace_alloc(size_t size);
void trace_free(size_t index);

/// Replaces the file with the trace so far. This also happens at exit.
void trace_write();
