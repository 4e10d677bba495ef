// Copying a box on the calling thread.
#pragma once

#include "transfer/shape.h"

/// If `streamed` is set, the copy may bypass the caches, and needs stream_finish().
void box_copy(char *to, const char *from, box block, bool streamed);
