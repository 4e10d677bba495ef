// Recording allocations, and writing them as a lifetimes file.
#include "memory/trace.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/vector.h"

typedef struct row {
    uint64_t lower, upper; ///< `upper` is 0 while it is live.
    size_t size;
} row;

static struct {
    lock guard;
    pid_t process; ///< 0 until tracing starts.
    char path[PATH_MAX];
    VECTOR(row) rows;
    uint64_t clock;
    bool incomplete;
} trace = {.guard = LOCK_INITIALIZER};

static bool write_rows(FILE *file) {
    fputs("id,lower,upper,size\n", file);
    for (size_t i = 0; i < trace.rows.count; i++) {
        const row *item = &trace.rows.items[i];
        fprintf(file, "%zu,%" PRIu64 ",%" PRIu64 ",%zu\n", i, item->lower,
                item->upper == 0 ? trace.clock : item->upper, item->size);
    }
    bool written = ferror(file) == 0;
    return fclose(file) == 0 && written;
}

/// The file is whole, or it is left as it was.
static bool replace_file() {
    char temporary[PATH_MAX + 32];
    snprintf(temporary, sizeof temporary, "%s.%d.partial", trace.path, (int)trace.process);
    FILE *file = fopen(temporary, "wxe");
    if (file == nullptr) {
        return false;
    }
    if (write_rows(file) && rename(temporary, trace.path) == 0) {
        return true;
    }
    int cause = errno;
    unlink(temporary);
    errno = cause;
    return false;
}

/// Makes the path absolute, and turns `%p` into the process's id.
static void set_path(const char *pattern) {
    char folder[PATH_MAX / 2] = "";
    if (pattern[0] != '/' && getcwd(folder, sizeof folder) == nullptr) {
        strcpy(folder, "."); // NOLINT(clang-analyzer-security.insecureAPI.strcpy): it fits.
    }
    const char *mark = strstr(pattern, "%p");
    const char *separator = pattern[0] == '/' ? "" : "/";
    if (mark == nullptr) {
        snprintf(trace.path, sizeof trace.path, "%s%s%s", folder, separator, pattern);
    } else {
        snprintf(trace.path, sizeof trace.path, "%s%s%.*s%d%s", folder, separator, (int)(mark - pattern),
                 pattern, (int)trace.process, mark + 2);
    }
}

static yard_status start(const char *pattern) {
    trace.process = getpid();
    trace.rows.count = 0;
    trace.clock = 0;
    set_path(pattern);
    // Renaming over a device, a pipe or a link would destroy it.
    struct stat existing;
    if (lstat(trace.path, &existing) == 0 && !S_ISREG(existing.st_mode)) {
        trace.process = 0;
        return yard_fail(YARD_INVALID_ARGUMENT, "MEMYARD_TRACE: %s is not a plain file", trace.path);
    }
    if (!replace_file()) {
        trace.process = 0;
        return yard_fail(YARD_SYSTEM_ERROR, "MEMYARD_TRACE: cannot write %s: %m", trace.path);
    }
    return YARD_OK;
}

static void hold() {
    lock_acquire(&trace.guard);
}

static void let_go() {
    lock_release(&trace.guard);
}

static void guard_forks() {
    pthread_atfork(hold, let_go, let_go);
}

yard_status trace_start(bool *traced) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *pattern = secure_getenv("MEMYARD_TRACE");
    *traced = pattern != nullptr && *pattern != '\0';
    if (!*traced) {
        return YARD_OK;
    }
    pthread_once(&once, guard_forks);
    lock_acquire(&trace.guard);
    yard_status status = trace.process == getpid() ? YARD_OK : start(pattern);
    lock_release(&trace.guard);
    return status;
}

size_t trace_alloc(size_t size) {
    lock_acquire(&trace.guard);
    size_t index = trace.rows.count;
    if (!trace.incomplete) {
        yard_status status = VECTOR_PUSH(&trace.rows, (row){trace.clock++, 0, size});
        trace.incomplete = status != YARD_OK;
    }
    lock_release(&trace.guard);
    return index;
}

void trace_free(size_t index) {
    lock_acquire(&trace.guard);
    if (!trace.incomplete) {
        trace.rows.items[index].upper = trace.clock++;
    }
    lock_release(&trace.guard);
}

void trace_write() {
    // A child of fork() has its parent's rows.
    if (trace.process != getpid()) {
        return;
    }
    lock_acquire(&trace.guard);
    // No file at all is better than one that passes for the whole trace.
    if (trace.incomplete || !replace_file()) {
        unlink(trace.path);
    }
    lock_release(&trace.guard);
}

[[gnu::destructor]] static void finish() {
    trace_write();
    if (trace.process == getpid()) {
        lock_acquire(&trace.guard);
        VECTOR_FREE(&trace.rows);
        trace.incomplete = true;
        trace.process = 0;
        lock_release(&trace.guard);
    }
}
