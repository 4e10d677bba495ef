// Telling AddressSanitizer and Valgrind which bytes of pooled memory may be touched.
//
// The sanitizer's functions are weak, so a library built without it still serves a program built with it.
#pragma once

#include <stddef.h>

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define RUNNING_ON_VALGRIND 0
#define VALGRIND_MAKE_MEM_NOACCESS(bytes, size) 0
#define VALGRIND_MAKE_MEM_DEFINED(bytes, size) 0
#endif

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the names are the sanitizer's.
[[gnu::weak]] void __asan_poison_memory_region(const volatile void *bytes, size_t size);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void *bytes, size_t size);
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

static inline bool poison_is_checked() {
    return __asan_poison_memory_region != nullptr || RUNNING_ON_VALGRIND;
}

static inline void poison(void *bytes, size_t size) {
    if (__asan_poison_memory_region != nullptr) {
        __asan_poison_memory_region(bytes, size);
    }
    (void)VALGRIND_MAKE_MEM_NOACCESS(bytes, size);
}

/// The bytes count as defined, because a device may write them unseen.
static inline void unpoison(void *bytes, size_t size) {
    if (__asan_unpoison_memory_region != nullptr) {
        __asan_unpoison_memory_region(bytes, size);
    }
    (void)VALGRIND_MAKE_MEM_DEFINED(bytes, size);
}
