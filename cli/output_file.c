// Writes a file under a temporary name beside its target, and renames it once it is complete.
#include "output_file.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct output {
    const char *name; ///< As the user gave it.
    output_function fill;
    const void *context;
} output;

static yard_status cannot_write(const char *name) {
    return yard_fail(YARD_SYSTEM_ERROR, "cannot write %s: %s", name, strerror(errno));
}

static bool is_same_inode(const struct stat *first, const struct stat *second) {
    return first->st_dev == second->st_dev && first->st_ino == second->st_ino;
}

bool is_standard_output(const char *path) {
    struct stat named, standard;
    return strcmp(path, "-") == 0 || (stat(path, &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
                                      is_same_inode(&named, &standard) && !S_ISCHR(named.st_mode));
}

bool is_same_file(const char *first, const char *second) {
    struct stat one, other;
    if (stat(first, &one) == 0 && stat(second, &other) == 0) {
        return is_same_inode(&one, &other) && S_ISREG(one.st_mode);
    }
    return strcmp(first, second) == 0;
}

yard_status output_check(const char *path) {
    struct stat existing;
    if (is_standard_output(path)) {
        return YARD_OK;
    }
    if (stat(path, &existing) == 0) {
        errno = EISDIR;
        return !S_ISDIR(existing.st_mode) && access(path, W_OK) == 0 ? YARD_OK : cannot_write(path);
    }
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    return errno == ENOENT && access(dirname(copy), W_OK) == 0 ? YARD_OK : cannot_write(path);
}

yard_status output_flush(FILE *stream, const char *name) {
    return fflush(stream) == 0 && !ferror(stream) ? YARD_OK : cannot_write(name);
}

static yard_status fill_and_flush(const output *out, FILE *stream) {
    YARD_TRY(out->fill(out->context, stream));
    return output_flush(stream, out->name);
}

/// `stream` is null if it could not be opened.
static yard_status fill_and_close(const output *out, FILE *stream) {
    if (stream == nullptr) {
        return cannot_write(out->name);
    }
    yard_status status = fill_and_flush(out, stream);
    return fclose(stream) == 0 || status != YARD_OK ? status : cannot_write(out->name);
}

static yard_status replace(const output *out, const char *target, mode_t mode) {
    char folder[PATH_MAX], temporary[PATH_MAX + sizeof "/.memyard-XXXXXX"];
    snprintf(folder, sizeof folder, "%s", target);
    snprintf(temporary, sizeof temporary, "%s/.memyard-XXXXXX", dirname(folder));
    int descriptor = mkstemp(temporary);
    if (descriptor < 0) {
        return cannot_write(out->name);
    }
    fchmod(descriptor, mode); // Fails only on file systems that have no modes.
    yard_status status = fill_and_close(out, fdopen(descriptor, "w"));
    if (status == YARD_OK && rename(temporary, target) != 0) {
        status = cannot_write(out->name);
    }
    if (status != YARD_OK) {
        unlink(temporary);
    }
    return status;
}

/// Holds signals back meanwhile, so that none leaves the temporary file behind.
static yard_status replace_undisturbed(const output *out, const char *target, mode_t mode) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    yard_status status = replace(out, target, mode);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return status;
}

static mode_t mode_of_a_new_file() {
    mode_t mask = umask(0);
    umask(mask);
    return DEFFILEMODE & ~mask;
}

yard_status output_write(const char *path, output_function fill, const void *context) {
    if (is_standard_output(path)) {
        return fill_and_flush(&(output){"standard output", fill, context}, stdout);
    }
    output out = {path, fill, context};
    struct stat existing;
    if (stat(path, &existing) != 0) {
        return replace_undisturbed(&out, path, mode_of_a_new_file());
    }
    if (!S_ISREG(existing.st_mode)) {
        return fill_and_close(&out, fopen(path, "we"));
    }
    // Through any symbolic link, which should survive.
    char target[PATH_MAX];
    return realpath(path, target) != nullptr
               ? replace_undisturbed(&out, target, existing.st_mode & ACCESSPERMS)
               : cannot_write(path);
}
