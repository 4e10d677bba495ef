// Copying a box on the calling thread.
#pragma once

#include "base/stream.h"
#include "transfer/shape.h"

/// `level` is a wish. TO_MEMORY needs stream_finish() afterwards.
void box_copy(char *to, const char *from, box block, destination level);
