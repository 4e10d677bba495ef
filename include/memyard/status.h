// Statuses, error messages and the library's version.
//
// Conventions of every header:
// - A call that can fail returns a yard_status. If it fails it changes nothing, and yard_error_message()
//   names the cause.
// - Calls are thread-safe unless their comment says otherwise.
// - In an options struct, zero means the default, and so does a NULL pointer to the struct. Fields named
//   `reserved` must be zero: later releases give them a meaning.
#ifndef MEMYARD_STATUS_H
#define MEMYARD_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define YARD_VERSION_MAJOR 0
#define YARD_VERSION_MINOR 1
#define YARD_VERSION_PATCH 0

#ifdef __cplusplus
#define YARD_API extern "C" __attribute__((visibility("default")))
#else
#define YARD_API __attribute__((visibility("default")))
#endif

typedef enum yard_status {
    YARD_OK = 0,
    YARD_INVALID_ARGUMENT,
    YARD_OUT_OF_MEMORY,
    YARD_OUT_OF_RANGE, ///< An access past the end of a span or an allocation.
    YARD_OVERFLOW,     ///< A size or an offset does not fit its type.
    YARD_NOT_FOUND,
    YARD_UNSUPPORTED, ///< The device or backend cannot do this.
    YARD_NOT_READY,   ///< Work is still pending, or a wait ran out of time.
    YARD_CANCELLED,
    YARD_INVALID_PLAN,  ///< A plan breaks one of its problem's constraints.
    YARD_INVALID_IMAGE, ///< A program does not load or build.
    YARD_DEVICE_ERROR,  ///< A driver call or queued work failed.
    YARD_SYSTEM_ERROR,  ///< A call to the operating system failed.
} yard_status;

/// The version of the library that is loaded, such as "0.1.0".
YARD_API const char *yard_version(void);

/// A few words for `status`, such as "out of memory".
YARD_API const char *yard_status_name(yard_status status);

/// The cause of this thread's latest failure. Valid until this thread fails again.
YARD_API const char *yard_error_message(void);

/// Sets this thread's message and returns `status`, so that a callback can fail as the library does.
///
/// The arguments may include yard_error_message() itself.
YARD_API yard_status yard_fail(yard_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));

#ifdef __clang_analyzer__
// Or the analyzer would follow paths on which a failure returns YARD_OK.
#define yard_fail(status, ...) (yard_fail(status, __VA_ARGS__), (status))
#endif

/// Returns from the calling function if `call` fails.
#define YARD_TRY(call)                                                                                       \
    do {                                                                                                     \
        yard_status yard_tried = (call);                                                                     \
        if (yard_tried != YARD_OK) {                                                                         \
            return yard_tried;                                                                               \
        }                                                                                                    \
    } while (0)

typedef struct yard_size_text {
    char text[16];
} yard_size_text;

/// A size as messages show it, such as "1.5 GiB".
YARD_API yard_size_text yard_size_text_of(uint64_t bytes);

#endif
