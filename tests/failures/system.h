// What the library takes from the system: memory, mappings, descriptors and threads.
#pragma once

#include <stdatomic.h>

/// Asked before each call that could be refused.
extern bool (*_Atomic system_should_fail)();

/// Whether the library started this thread.
bool system_owns_thread();

/// What the library has taken and not given back.
typedef struct holdings {
    long blocks, pages, threads;
} holdings;

holdings system_holdings();
