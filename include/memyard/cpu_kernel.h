// Writing kernels for the CPU device. Build them with `cc -O2 -shared -fPIC`: there is nothing to link.
//
//     YARD_CPU_KERNEL(scale, float *values, float factor, uint32_t count) {
//         YARD_CPU_EACH_THREAD(group, i) {
//             if (i < arguments->count) {
//                 arguments->values[i] *= arguments->factor;
//             }
//         }
//     }
//
// The body runs once for each group and loops over that group's threads, so the end of a loop is a barrier.
// Groups run in any order, on several threads at once.
#ifndef MEMYARD_CPU_KERNEL_H
#define MEMYARD_CPU_KERNEL_H

#include <stdalign.h>
#include <stddef.h>
#include <stdint.h>

/// What a kernel's body knows as `group`.
typedef struct yard_cpu_group yard_cpu_group;
struct yard_cpu_group {
    uint32_t id[3];    ///< This group, among `count`.
    uint32_t count[3]; ///< The launch's groups.
    uint32_t size[3];  ///< The threads of each group.
    void *shared;      ///< Scratch memory of this group alone, aligned to 64.
    size_t shared_bytes;
    void (*fault)(const yard_cpu_group *group, const char *cause);
};

/// Fails the launch: groups that have not started are dropped, and the next wait reports `cause`.
/// The kernel should return.
static inline void yard_cpu_fault(const yard_cpu_group *group, const char *cause) {
    group->fault(group, cause);
}

/// Loops over a group's threads in the first dimension. `index` counts across the whole launch.
#define YARD_CPU_EACH_THREAD(group, index)                                                                   \
    for (size_t index = (size_t)(group)->id[0] * (group)->size[0], index##_end = (index) + (group)->size[0]; \
         (index) < index##_end; (index)++)

/// Goes before a variable that yard_program_global() should find. The kernels then use that variable even if
/// the process has another of the same name.
#define YARD_CPU_GLOBAL __attribute__((visibility("protected")))

/// YARD_CPU_KERNEL(name, parameter...) starts a kernel of up to 16 parameters, which the body finds in
/// `arguments`. They are laid out as a C struct, which is also what a packed launch passes.
#define YARD_CPU_KERNEL(...) YARD_CPU_DEFINE(YARD_CPU_FIRST(__VA_ARGS__, ), __VA_ARGS__)

// The rest is how a kernel describes itself to the library.

#define YARD_CPU_KERNEL_VERSION 1

typedef struct yard_cpu_parameter {
    uint32_t size, alignment;
} yard_cpu_parameter;

/// Exported as `yard_cpu_kernel_NAME`.
typedef struct yard_cpu_kernel {
    uint32_t version;
    void (*run)(const yard_cpu_group *group, const void *arguments);
    const yard_cpu_parameter *parameters; ///< Ends with one of size 0.
} yard_cpu_kernel;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations.
// clang-format off
#define YARD_CPU_DEFINE(name, ...) YARD_CPU_DEFINE_NAMED(name, __VA_ARGS__)
#define YARD_CPU_DEFINE_NAMED(name, ...) \
    YARD_CPU_EACH(YARD_CPU_ALONE, __VA_ARGS__) \
    struct name##_arguments { YARD_CPU_EACH(YARD_CPU_MEMBER, __VA_ARGS__) char yard_end; }; \
    static const yard_cpu_parameter name##_parameters[] = {YARD_CPU_EACH(YARD_CPU_LAYOUT, __VA_ARGS__) {0, 0}}; \
    static void name##_body(const yard_cpu_group *group, const struct name##_arguments *arguments); \
    static void name##_run(const yard_cpu_group *group, const void *arguments) { \
        name##_body(group, (const struct name##_arguments *)arguments); \
    } \
    extern YARD_CPU_GLOBAL const yard_cpu_kernel yard_cpu_kernel_##name; \
    const yard_cpu_kernel yard_cpu_kernel_##name = { \
        YARD_CPU_KERNEL_VERSION, name##_run, name##_parameters}; \
    static void name##_body(__attribute__((unused)) const yard_cpu_group *group, \
                            __attribute__((unused)) const struct name##_arguments *__restrict arguments)

// A struct that holds one parameter alone has its size and alignment, whatever its name.
#define YARD_CPU_ALONE(name, n, parameter) struct name##_alone_##n { parameter; };
#define YARD_CPU_LAYOUT(name, n, parameter) {sizeof(struct name##_alone_##n), alignof(struct name##_alone_##n)},
#define YARD_CPU_MEMBER(name, n, parameter) parameter;

#define YARD_CPU_FIRST(first, ...) first
#define YARD_CPU_PICK(name, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, count, ...) YARD_CPU_EACH_##count
#define YARD_CPU_EACH(F, ...) \
    YARD_CPU_PICK(__VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, )(F, __VA_ARGS__)
#define YARD_CPU_EACH_0(F, name)
#define YARD_CPU_EACH_1(F, name, one) F(name, 1, one)
#define YARD_CPU_EACH_2(F, name, one, ...) F(name, 2, one) YARD_CPU_EACH_1(F, name, __VA_ARGS__)
#define YARD_CPU_EACH_3(F, name, one, ...) F(name, 3, one) YARD_CPU_EACH_2(F, name, __VA_ARGS__)
#define YARD_CPU_EACH_4(F, name, one, ...) F(name, 4, one) YARD_CPU_EACH_3(F, name, __VA_ARGS__)
#define YARD_CPU_EACH_5(F, name, one, ...) F(name, 5, one) YARD_CPU_EACH_4(F, name, __VA_ARGS__)
#define YARD_CPU_EACH_6(F, name, one, ...) F(name, 6, one) YARD_CPU_EACH_5(F, name, __VA_ARGS__)
#define YARD_CPU_EACH_7(F, name, one, ...) F(name, 7, one) YARD_CPU_EACH_6(F, name, __VA_ARGS__)
#define YARD_CPU_EACH_8(F, name, one, ...) F(name, 8, one) YARD_CPU_EACH_7(F, name, __VA_ARGS__)
#define YARD_CPU_EACH_9(F, name, one, ...) F(name, 9, one) YARD_CPU_EACH_8(F, name, __VA_ARGS__)
#define YARD_CPU_EACH_10(F, name, one, ...) F(name, 10, one) YARD_CPU_EACH_9(F, name, __VA_ARGS__)
#define YARD_CPU_EACH_11(F, name, one, ...) F(name, 11, one) YARD_CPU_EACH_10(F, name, __VA_ARGS__)
#define YARD_CPU_EACH_12(F, name, one, ...) F(name, 12, one) YARD_CPU_EACH_11(F, name, __VA_ARGS__)
#define YARD_CPU_EACH_13(F, name, one, ...) F(name, 13, one) YARD_CPU_EACH_12(F, name, __VA_ARGS__)
#define YARD_CPU_EACH_14(F, name, one, ...) F(name, 14, one) YARD_CPU_EACH_13(F, name, __VA_ARGS__)
#define YARD_CPU_EACH_15(F, name, one, ...) F(name, 15, one) YARD_CPU_EACH_14(F, name, __VA_ARGS__)
#define YARD_CPU_EACH_16(F, name, one, ...) F(name, 16, one) YARD_CPU_EACH_15(F, name, __VA_ARGS__)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

#endif
