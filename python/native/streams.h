// Other libraries' CUDA streams. These functions need no GIL.
#pragma once

#include "memyard/queue.h"

/// Blocks until the work in a `CUstream` is complete.
yard_status stream_wait(yard_device *device, void *stream);

/// Blocks until the work in every stream of the device is complete.
yard_status streams_wait_for_all(yard_device *device);

/// Makes the later work of a CUDA queue wait for what is in the stream now.
yard_status stream_hand_over(void *stream, yard_queue *queue);

/// Copies after the stream's work, and blocks until the copy is complete.
yard_status stream_copy_now(yard_device *device, void *stream, void *to, const void *from, size_t size);

bool stream_may_be_capturing(void *stream);
