// Errors whose text is known only when they happen. Callers never free an error, so each is kept, once.
#include "results.h"

#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

/// Messages hold addresses and sizes, so a program that keeps failing would otherwise keep taking memory.
constexpr size_t MAX_KEPT_BYTES = 4 << 20;

static struct {
    pthread_mutex_t lock;
    void *tree;
    size_t bytes;
} kept = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int compare_errors(const void *left, const void *right) {
    ol_result_t a = left, b = right;
    return a->Code != b->Code ? (int)a->Code - (int)b->Code : strcmp(a->Details, b->Details);
}

static ol_result_t keep_copy(ol_error_struct_t error) {
    size_t size = sizeof error + strlen(error.Details) + 1;
    ol_error_struct_t *copy = kept.bytes + size <= MAX_KEPT_BYTES ? malloc(size) : nullptr;
    if (copy == nullptr) {
        return nullptr;
    }
    *copy = (ol_error_struct_t){error.Code, memcpy(copy + 1, error.Details, size - sizeof error)};
    if (tsearch(copy, &kept.tree, compare_errors) == nullptr) {
        free(copy);
        return nullptr;
    }
    kept.bytes += size;
    return copy;
}

/// A lasting error with these details, or `plain` itself if there is no room for one.
static ol_result_t with_details(ol_result_t plain, const char *details) {
    ol_error_struct_t wanted = {plain->Code, details};
    pthread_mutex_lock(&kept.lock);
    ol_result_t *found = tfind(&wanted, &kept.tree, compare_errors);
    ol_result_t error = found != nullptr ? *found : keep_copy(wanted);
    pthread_mutex_unlock(&kept.lock);
    return error != nullptr ? error : plain;
}

static ol_result_t plain_error(yard_status status) {
    switch (status) {
    case YARD_INVALID_ARGUMENT:
        REFUSE(INVALID_ARGUMENT, "an argument is invalid");
    case YARD_OUT_OF_MEMORY:
    case YARD_OVERFLOW:
        REFUSE(OUT_OF_RESOURCES, "the request does not fit in memory");
    case YARD_OUT_OF_RANGE:
        REFUSE(INVALID_SIZE, "the range goes past the end of its memory");
    case YARD_NOT_FOUND:
        REFUSE(NOT_FOUND, "not found");
    case YARD_UNSUPPORTED:
        REFUSE(UNSUPPORTED, "the device cannot do this");
    case YARD_INVALID_IMAGE:
        REFUSE(INVALID_BINARY, "the image does not load");
    case YARD_DEVICE_ERROR:
        REFUSE(BACKEND_FAILURE, "the device failed");
    case YARD_SYSTEM_ERROR:
        REFUSE(HOST_IO, "a call to the operating system failed");
    default:
        REFUSE(UNKNOWN, "unexpected failure");
    }
}

ol_result_t error_from(yard_status status) {
    return with_details(plain_error(status), yard_error_message());
}

ol_result_t error_at(ol_result_t error, const ol_code_location_t *location) {
    char *details = nullptr;
    if (location == nullptr || location->SourceFile == nullptr ||
        asprintf(&details, "%s:%u: %s", location->SourceFile, location->LineNumber, error->Details) < 0) {
        return error;
    }
    ol_result_t located = with_details(error, details);
    free(details);
    return located;
}
