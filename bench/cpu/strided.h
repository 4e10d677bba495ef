// Strided copies between ordinary arrays.
#pragma once

#include "memyard/queue.h"

/// `to` and `from` have 256 MiB each.
void measure_strided(yard_queue *queue, char *to, char *from);
