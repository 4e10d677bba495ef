// Draws the progress bar.
#include "progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define CLEAR_TO_END_OF_LINE "\033[K"

constexpr double SECONDS_BETWEEN_DRAWS = 0.1;

double seconds_now() {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

progress progress_start(const char *activity) {
    const char *terminal = getenv("TERM");
    bool is_dumb = terminal != nullptr && strcmp(terminal, "dumb") == 0;
    return (progress){activity, seconds_now() + SECONDS_BETWEEN_DRAWS, isatty(STDERR_FILENO) && !is_dumb,
                      false};
}

bool progress_is_due(const progress *bar) {
    return bar->enabled && seconds_now() >= bar->next_draw;
}

static int terminal_width() {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void progress_draw(progress *bar, double fraction, const char *detail) {
    static const char full[] = "====================";
    int width = (int)strlen(full);
    char line[256];
    snprintf(line, sizeof line, "%s [%-*.*s] %3.0f%%  %s", bar->activity, width, (int)(fraction * width),
             full, fraction * 100, detail);
    // A line that wrapped could not be drawn over.
    fprintf(stderr, "\r%.*s" CLEAR_TO_END_OF_LINE, terminal_width() - 1, line);
    fflush(stderr);
    bar->visible = true;
    bar->next_draw = seconds_now() + SECONDS_BETWEEN_DRAWS;
}

void progress_finish(progress *bar) {
    if (bar->visible) {
        fputs("\r" CLEAR_TO_END_OF_LINE, stderr);
        fflush(stderr);
    }
    bar->visible = false;
}
