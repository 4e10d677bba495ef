// Events, and every kind of waiting.
#pragma once

#include "submission.h"

yard_status event_record(yard_backend_queue *queue, bool timed, yard_backend_event **out);
void event_destroy(yard_backend_event *event);
yard_status event_wait(yard_backend_event *event, bool block);
yard_status event_elapsed(yard_backend_event *start, yard_backend_event *end, double *seconds);

yard_status queue_wait(yard_backend_queue *queue, bool block);
yard_status queue_await(yard_backend_queue *queue, yard_backend_event *event);
