// Counting what the process has taken from the system.
#pragma once

#include <dirent.h>
#include <stddef.h>
#include <unistd.h>

static inline size_t count_entries(const char *path) {
    size_t count = 0;
    DIR *folder = opendir(path);
    while (folder != nullptr && readdir(folder) != nullptr) {
        count++;
    }
    return folder != nullptr && closedir(folder) == 0 ? count : 0;
}

static inline size_t count_descriptors() {
    return count_entries("/proc/self/fd");
}

static inline size_t count_threads() {
    return count_entries("/proc/self/task");
}

/// A thread stays listed for a moment after it has been joined.
static inline size_t count_threads_down_to(size_t expected) {
    for (int tries = 0; tries < 2000 && count_threads() > expected; tries++) {
        usleep(1000);
    }
    return count_threads();
}
