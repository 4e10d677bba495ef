// What the functions give back: errors, and the values of properties.
#pragma once

#include <string.h>

#include "OffloadAPI.h"
#include "memyard/status.h"

/// Returns from the calling function if `call` gives an error.
#define TRY(call)                                                                                            \
    do {                                                                                                     \
        ol_result_t tried = (call);                                                                          \
        if (tried != OL_SUCCESS) {                                                                           \
            return tried;                                                                                    \
        }                                                                                                    \
    } while (0)

/// Returns an error of constant text from the calling function. It takes no lock and no memory.
#define REFUSE(code, details)                                                                                \
    do {                                                                                                     \
        static const ol_error_struct_t refusal = {OL_ERRC_##code, details};                                  \
        return &refusal;                                                                                     \
    } while (0)

#define REQUIRE(condition, code, details)                                                                    \
    do {                                                                                                     \
        if (__builtin_expect(!(condition), 0)) {                                                             \
            REFUSE(code, details);                                                                           \
        }                                                                                                    \
    } while (0)

#define REQUIRE_POINTER(pointer, what) REQUIRE((pointer) != nullptr, INVALID_NULL_POINTER, what " is NULL")
#define REQUIRE_MEMORY(pointer) REQUIRE((pointer) != nullptr, OUT_OF_RESOURCES, "out of host memory")

/// The error for a failed call of memyard, with this thread's message.
[[gnu::cold, gnu::returns_nonnull]] ol_result_t error_from(yard_status status);

/// `error`, with `location` before its details.
[[gnu::cold]] ol_result_t error_at(ol_result_t error, const ol_code_location_t *location);

static inline ol_result_t result_of(yard_status status) {
    return status == YARD_OK ? OL_SUCCESS : error_from(status);
}

static inline ol_result_t first_of(ol_result_t earlier, ol_result_t later) {
    return earlier != OL_SUCCESS ? earlier : later;
}

/// Where the answer to a query goes: its value, or else its size.
typedef struct answer {
    void *value;
    size_t capacity;
    size_t *size;
} answer;

static inline answer answer_to(void *value, size_t capacity) {
    return (answer){.value = value, .capacity = capacity};
}

static inline answer answer_size_to(size_t *size) {
    return (answer){.size = size};
}

static inline ol_result_t answer_bytes(answer to, const void *value, size_t size) {
    if (to.size != nullptr) {
        *to.size = size;
        return OL_SUCCESS;
    }
    REQUIRE_POINTER(to.value, "the output");
    REQUIRE(to.capacity >= size, INVALID_SIZE, "the output is too small for this property");
    memcpy(to.value, value, size);
    return OL_SUCCESS;
}

#define ANSWER(to, type, ...) answer_bytes(to, &(type){__VA_ARGS__}, sizeof(type))

static inline ol_result_t answer_text(answer to, const char *text) {
    return answer_bytes(to, text, strlen(text) + 1);
}

/// Answers whether work is complete, given what a query of a queue or an event returned.
static inline ol_result_t answer_completion(answer to, yard_status status) {
    if (status != YARD_NOT_READY) {
        TRY(result_of(status));
    }
    return ANSWER(to, bool, status == YARD_OK);
}
