// Copies for memory that only kernels may touch.
#pragma once

#include "submission.h"

/// At least one end is a buffer. Only within a submission.
yard_status copier_copy(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                        size_t size);
