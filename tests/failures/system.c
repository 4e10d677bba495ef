// Stands between the library and the system, to refuse its calls and to count what it holds.
#include "failures/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

bool (*_Atomic system_should_fail)();

static atomic_long blocks, pages, threads;
static thread_local bool is_librarys_thread;

bool system_owns_thread() {
    return is_librarys_thread;
}

holdings system_holdings() {
    return (holdings){blocks, pages, threads};
}

static bool refuses(int cause) {
    bool fails = system_should_fail != nullptr && system_should_fail();
    errno = fails ? cause : errno;
    return fails;
}

static void *counted(void *block) {
    blocks += block != nullptr;
    return block;
}

static long pages_in(size_t size) {
    return (long)((size + (size_t)getpagesize() - 1) / (size_t)getpagesize());
}

typedef struct thread_start {
    void *(*run)(void *context);
    void *context;
} thread_start;

static void *run_thread(void *context) {
    thread_start start = *(thread_start *)context;
    free(context);
    is_librarys_thread = true;
    void *result = start.run(start.context);
    threads--;
    return result;
}

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker chooses these names.
#define WRAPPER(type, name, ...)                                                                             \
    [[gnu::visibility("default")]] type __wrap_##name(__VA_ARGS__);                                          \
    type __wrap_##name(__VA_ARGS__)

WRAPPER(void *, malloc, size_t size) {
    return refuses(ENOMEM) ? nullptr : counted(malloc(size));
}

WRAPPER(void *, calloc, size_t count, size_t size) {
    return refuses(ENOMEM) ? nullptr : counted(calloc(count, size));
}

WRAPPER(void *, aligned_alloc, size_t alignment, size_t size) {
    return refuses(ENOMEM) ? nullptr : counted(aligned_alloc(alignment, size));
}

WRAPPER(void *, realloc, void *old, size_t size) {
    if (refuses(ENOMEM)) {
        return nullptr;
    }
    return old == nullptr ? counted(malloc(size)) : realloc(old, size);
}

WRAPPER(char *, strdup, const char *text) {
    return refuses(ENOMEM) ? nullptr : counted(strdup(text));
}

WRAPPER(int, asprintf, char **out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = refuses(ENOMEM) ? -1 : vasprintf(out, format, arguments);
    va_end(arguments);
    blocks += length >= 0;
    return length;
}

WRAPPER(int, scandir64, const char *folder, struct dirent ***out, int (*choose)(const struct dirent *),
        int (*compare)(const struct dirent **, const struct dirent **)) {
    int count = refuses(ENOMEM) ? -1 : scandir(folder, out, choose, compare);
    blocks += count < 0 ? 0 : count + (*out != nullptr);
    return count;
}

WRAPPER(void, free, void *block) {
    blocks -= block != nullptr;
    free(block);
}

WRAPPER(void *, mmap64, void *address, size_t size, int protection, int flags, int descriptor, off_t offset) {
    void *mapped = refuses(ENOMEM) ? MAP_FAILED : mmap(address, size, protection, flags, descriptor, offset);
    pages += mapped != MAP_FAILED && (flags & MAP_FIXED) == 0 ? pages_in(size) : 0;
    return mapped;
}

WRAPPER(int, munmap, void *address, size_t size) {
    pages -= pages_in(size);
    return munmap(address, size);
}

WRAPPER(int, mprotect, void *address, size_t size, int protection) {
    return refuses(ENOMEM) ? -1 : mprotect(address, size, protection);
}

WRAPPER(int, memfd_create, const char *name, unsigned flags) {
    return refuses(ENOMEM) ? -1 : memfd_create(name, flags);
}

WRAPPER(int, ftruncate64, int descriptor, off_t size) {
    return refuses(ENOMEM) ? -1 : ftruncate(descriptor, size);
}

WRAPPER(int, fcntl64, int descriptor, int command, long argument) {
    return command == F_DUPFD_CLOEXEC && refuses(EMFILE) ? -1 : fcntl(descriptor, command, argument);
}

WRAPPER(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
        void *context) {
    thread_start *start = refuses(EAGAIN) ? nullptr : malloc(sizeof *start);
    if (start == nullptr) {
        return EAGAIN;
    }
    *start = (thread_start){run, context};
    int error = pthread_create(thread, attributes, run_thread, start);
    if (error != 0) {
        free(start);
    }
    threads += error == 0;
    return error;
}
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)
