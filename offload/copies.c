// Copies and fills.
#include "library.h"
#include "memyard/copy.h"
#include "objects.h"

/// The library takes 30 ns to prepare a copy, which counts below this size.
constexpr size_t LARGEST_PLAIN_COPY = 64 << 10;

/// The span of the `size` bytes at `pointer`, for work on `device`.
///
/// The library recognises its own allocations and other libraries' pointers. Only we know the globals, and
/// what is registered. A registered range may end early, and then so does the span: the rest is ordinary
/// memory.
static yard_span span_for(ol_device_handle_t device, const void *pointer, size_t size) {
    yard_span rest;
    if (!range_set_is_empty(&library.globals) && range_set_find(&library.globals, pointer, &rest)) {
        return yard_span_slice(rest, 0, size);
    }
    if (!range_set_is_empty(&device->registered) && range_set_find(&device->registered, pointer, &rest)) {
        return yard_span_slice(rest, 0, size < rest.size ? size : rest.size);
    }
    return yard_span_at(pointer, size);
}

/// Finds the allocation or global variable that holds `pointer`.
static bool look_up(const void *pointer, yard_allocation *out) {
    yard_span global;
    yard_status status = range_set_find(&library.globals, pointer, &global)
                             ? yard_span_describe(global, out)
                             : yard_pointer_lookup(library.runtime, pointer, out);
    return status == YARD_OK;
}

static bool has_host_access(ol_device_handle_t device) {
    return (device->info->capabilities & YARD_HAS_HOST_ACCESS) != 0;
}

/// Another library's device pointer is known only to its own driver. Any other would take it for the host's.
static inline ol_result_t check_reach(ol_device_handle_t device, const void *pointer,
                                      ol_device_handle_t owner) {
    yard_allocation known;
    REQUIRE(owner->platform == device->platform || has_host_access(owner) || look_up(pointer, &known),
            INVALID_ARGUMENT,
            "the memory is in no live allocation, so only a queue of its own platform can copy it");
    return OL_SUCCESS;
}

/// Copies on `queue` or, if that is null, at once.
static ol_result_t copy(ol_device_handle_t device, yard_queue *queue, char *to, const char *from,
                        size_t size) {
    for (size_t done = 0; done < size;) {
        yard_span target = span_for(device, to + done, size - done);
        yard_span source = span_for(device, from + done, target.size);
        TRY(result_of(queue != nullptr ? yard_copy(queue, target, source, nullptr)
                                       : yard_copy_now(device->native, target, source)));
        done += source.size;
    }
    return OL_SUCCESS;
}

[[gnu::noinline]] static ol_result_t route_copy(ol_queue_handle_t queue, void *to,
                                                ol_device_handle_t to_owner, const void *from,
                                                ol_device_handle_t from_owner, size_t size) {
    HELD *held = nullptr;
    ol_device_handle_t device = has_host_access(to_owner) ? from_owner : to_owner;
    yard_queue *native = nullptr;
    if (queue != nullptr) {
        TRY(object_hold(OBJECT_QUEUE, queue, &held));
        device = held->device;
        native = held->queue;
    }
    TRY(check_reach(device, to, to_owner));
    TRY(check_reach(device, from, from_owner));
    return copy(device, native, to, from, size);
}

/// Whether a copy between host pointers has no bounds to check, no work to follow and no need of threads.
static inline bool is_plain(const void *to, const void *from, size_t size) {
    uintptr_t ahead = (uintptr_t)to - (uintptr_t)from;
    return size <= LARGEST_PLAIN_COPY && ahead >= size && -ahead >= size &&
           range_set_is_empty(&library.globals) && range_set_is_empty(&library.host->registered) &&
           !yard_pointer_is_held(library.runtime, to) && !yard_pointer_is_held(library.runtime, from);
}

ol_result_t olMemcpy(ol_queue_handle_t queue, void *to, ol_device_handle_t to_owner, const void *from,
                     ol_device_handle_t from_owner, size_t size) {
    TRY(device_check(to_owner));
    TRY(device_check(from_owner));
    REQUIRE_POINTER(to, "the destination");
    REQUIRE_POINTER(from, "the source");
    if (queue == nullptr && to_owner == library.host && from_owner == library.host &&
        is_plain(to, from, size)) {
        memcpy(to, from, size);
        return OL_SUCCESS;
    }
    return route_copy(queue, to, to_owner, from, from_owner, size);
}

static ol_result_t fill(ol_device_handle_t device, yard_queue *queue, void *to, size_t size,
                        const void *pattern, size_t pattern_size) {
    yard_span span = span_for(device, to, size);
    return result_of(
        yard_fill(queue, span.size == size ? span : yard_span_at(to, size), pattern, pattern_size, nullptr));
}

ol_result_t olMemFill(ol_queue_handle_t queue, void *to, size_t pattern_size, const void *pattern,
                      size_t size) {
    TRY(library_check());
    REQUIRE_POINTER(to, "the destination");
    REQUIRE_POINTER(pattern, "the pattern");
    REQUIRE(pattern_size > 0, INVALID_SIZE, "the pattern is empty");
    REQUIRE(size % pattern_size == 0, INVALID_SIZE, "the size is not a multiple of the pattern's");
    if (queue == nullptr) {
        // A fill names no device. Memory that we do not know is taken to be the host's or the first device's.
        yard_allocation known;
        ol_device_handle_t device = look_up(to, &known) ? device_for(known.device) : library.devices;
        yard_queue *spare = nullptr;
        TRY(spare_queues_take(&device->spares, device->native, &spare));
        return spare_queues_finish(&device->spares, spare,
                                   fill(device, spare, to, size, pattern, pattern_size));
    }
    HELD *held = nullptr;
    TRY(object_hold(OBJECT_QUEUE, queue, &held));
    return fill(held->device, held->queue, to, size, pattern, pattern_size);
}
