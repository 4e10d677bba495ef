// Copies and fills.
#pragma once

#include "submission.h"

yard_status transfer_copy(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                          size_t size);
yard_status transfer_rows(yard_backend_queue *queue, yard_backend_address to, yard_backend_address from,
                          const yard_backend_rows *rows);
yard_status transfer_fill(yard_backend_queue *queue, yard_backend_address to, size_t size,
                          const void *pattern, size_t pattern_size);
