// Waiting for another thread without sleeping.
#pragma once

#include <stdint.h>

/// Spins for up to `nanoseconds`, and returns whether `*counter` has got to `wanted`.
bool spin_until(const _Atomic uint64_t *counter, uint64_t wanted, uint64_t nanoseconds);
