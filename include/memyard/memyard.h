// All of memyard.
#ifndef MEMYARD_MEMYARD_H
#define MEMYARD_MEMYARD_H

#include "memyard/arena.h"
#include "memyard/copy.h"
#include "memyard/device.h"
#include "memyard/factory.h"
#include "memyard/graph.h"
#include "memyard/kernel.h"
#include "memyard/memory.h"
#include "memyard/plan.h"
#include "memyard/pool.h"
#include "memyard/queue.h"
#include "memyard/recorder.h"
#include "memyard/run.h"
#include "memyard/share.h"
#include "memyard/span.h"
#include "memyard/status.h"
#include "memyard/tensor.h"

#endif
