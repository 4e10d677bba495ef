// Makes the second buffer of a plan share the first one's memory.
#include "memyard/arena.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names.
yard_span __real_yard_backing_span(const yard_backing *backing, const yard_group *group, size_t buffer);
yard_span __wrap_yard_backing_span(const yard_backing *backing, const yard_group *group, size_t buffer);

yard_span __wrap_yard_backing_span(const yard_backing *backing, const yard_group *group, size_t buffer) {
    return __real_yard_backing_span(backing, group, buffer == 1 ? 0 : buffer);
}
// NOLINTEND(bugprone-reserved-identifier)
