// The WithCodeLoc twin of each function. It names the caller's place in an error, and is otherwise the same.
#include "results.h"

static ol_result_t located(ol_result_t result, const ol_code_location_t *location) {
    return result == OL_SUCCESS ? OL_SUCCESS : error_at(result, location);
}

#define TWIN(name, arguments, ...)                                                                           \
    ol_result_t name##WithCodeLoc(__VA_ARGS__, ol_code_location_t *location) {                               \
        return located(name arguments, location);                                                            \
    }

ol_result_t olInitWithCodeLoc(ol_code_location_t *location) {
    return located(olInit(), location);
}

ol_result_t olShutDownWithCodeLoc(ol_code_location_t *location) {
    return located(olShutDown(), location);
}

TWIN(olIterateDevices, (visit, context), ol_device_iterate_cb_t visit, void *context)
TWIN(olGetDeviceInfo, (device, property, size, value), ol_device_handle_t device, ol_device_info_t property,
     size_t size, void *value)
TWIN(olGetDeviceInfoSize, (device, property, size), ol_device_handle_t device, ol_device_info_t property,
     size_t *size)
TWIN(olGetPlatformInfo, (platform, property, size, value), ol_platform_handle_t platform,
     ol_platform_info_t property, size_t size, void *value)
TWIN(olGetPlatformInfoSize, (platform, property, size), ol_platform_handle_t platform,
     ol_platform_info_t property, size_t *size)
TWIN(olMemAlloc, (device, type, size, out), ol_device_handle_t device, ol_alloc_type_t type, size_t size,
     void **out)
TWIN(olMemFree, (pointer), void *pointer)
TWIN(olGetMemInfo, (pointer, property, size, value), const void *pointer, ol_mem_info_t property, size_t size,
     void *value)
TWIN(olGetMemInfoSize, (pointer, property, size), const void *pointer, ol_mem_info_t property, size_t *size)
TWIN(olMemcpy, (queue, to, to_owner, from, from_owner, size), ol_queue_handle_t queue, void *to,
     ol_device_handle_t to_owner, const void *from, ol_device_handle_t from_owner, size_t size)
TWIN(olMemFill, (queue, to, pattern_size, pattern, size), ol_queue_handle_t queue, void *to,
     size_t pattern_size, const void *pattern, size_t size)
TWIN(olMemRegister, (device, pointer, size, flags, out), ol_device_handle_t device, void *pointer,
     size_t size, ol_memory_register_flags_t flags, void **out)
TWIN(olMemUnregister, (device, pointer), ol_device_handle_t device, void *pointer)
TWIN(olCreateQueue, (device, out), ol_device_handle_t device, ol_queue_handle_t *out)
TWIN(olDestroyQueue, (queue), ol_queue_handle_t queue)
TWIN(olSyncQueue, (queue), ol_queue_handle_t queue)
TWIN(olWaitEvents, (queue, events, count), ol_queue_handle_t queue, ol_event_handle_t *events, size_t count)
TWIN(olLaunchHostFunction, (queue, function, context), ol_queue_handle_t queue,
     ol_host_function_cb_t function, void *context)
TWIN(olGetQueueInfo, (queue, property, size, value), ol_queue_handle_t queue, ol_queue_info_t property,
     size_t size, void *value)
TWIN(olGetQueueInfoSize, (queue, property, size), ol_queue_handle_t queue, ol_queue_info_t property,
     size_t *size)
TWIN(olCreateEvent, (queue, out), ol_queue_handle_t queue, ol_event_handle_t *out)
TWIN(olDestroyEvent, (event), ol_event_handle_t event)
TWIN(olSyncEvent, (event), ol_event_handle_t event)
TWIN(olGetEventInfo, (event, property, size, value), ol_event_handle_t event, ol_event_info_t property,
     size_t size, void *value)
TWIN(olGetEventInfoSize, (event, property, size), ol_event_handle_t event, ol_event_info_t property,
     size_t *size)
TWIN(olCreateProgram, (device, image, size, out), ol_device_handle_t device, const void *image, size_t size,
     ol_program_handle_t *out)
TWIN(olIsValidBinary, (device, image, size, out), ol_device_handle_t device, const void *image, size_t size,
     bool *out)
TWIN(olDestroyProgram, (program), ol_program_handle_t program)
TWIN(olGetSymbol, (program, name, kind, out), ol_program_handle_t program, const char *name,
     ol_symbol_kind_t kind, ol_symbol_handle_t *out)
TWIN(olGetSymbolInfo, (symbol, property, size, value), ol_symbol_handle_t symbol, ol_symbol_info_t property,
     size_t size, void *value)
TWIN(olGetSymbolInfoSize, (symbol, property, size), ol_symbol_handle_t symbol, ol_symbol_info_t property,
     size_t *size)
TWIN(olCalculateOptimalOccupancy, (device, kernel, shared_bytes, out), ol_device_handle_t device,
     ol_symbol_handle_t kernel, size_t shared_bytes, size_t *out)
TWIN(olLaunchKernel, (queue, device, kernel, arguments, size, shape), ol_queue_handle_t queue,
     ol_device_handle_t device, ol_symbol_handle_t kernel, const void *arguments, size_t size,
     const ol_kernel_launch_size_args_t *shape)
