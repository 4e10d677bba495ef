// A progress bar on standard error, if that is a terminal and the work is not over at once.
#pragma once

typedef struct progress {
    const char *activity;
    double next_draw;
    bool enabled, visible;
} progress;

/// A monotonic clock.
double seconds_now();

progress progress_start(const char *activity);

/// Whether it is time to draw. Cheap enough for an inner loop.
bool progress_is_due(const progress *bar);

void progress_draw(progress *bar, double fraction, const char *detail);

/// Leaves the line empty.
void progress_finish(progress *bar);
