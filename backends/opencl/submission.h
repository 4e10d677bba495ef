// The bracket around everything that is submitted to a queue.
#pragma once

#include "queue.h"

void submission_begin(yard_backend_queue *queue);

/// Says that the submission's next commands touch `used`, which may be null.
yard_status submission_use(yard_backend_queue *queue, memory *used);

/// As submission_use(), and gives the buffer for a copy, or null if the host's pointer serves.
yard_status submission_buffer(yard_backend_queue *queue, memory *used, cl_mem *out);

/// Ends a submission whose result is `status`, and sees to it that its commands start.
yard_status submission_end(yard_backend_queue *queue, yard_status status);

/// The same, and then waits for the queue's `ending` if the submission has set that.
yard_status submission_finish(yard_backend_queue *queue, yard_status status);

/// A whole submission, of one host function.
yard_status submission_call(yard_backend_queue *queue, void (*function)(void *context), void *context,
                            bool blocks);
