// The Offload API of LLVM 22, as memyard provides it. Programs may be built with this header or with LLVM's.
//
// - Every function returns OL_SUCCESS or an error. All but olInit() give OL_ERRC_UNINITIALIZED before it.
// - A NULL handle gives OL_ERRC_INVALID_NULL_HANDLE and a NULL pointer OL_ERRC_INVALID_NULL_POINTER, unless
//   the comment allows one. A handle that was destroyed is refused.
// - Any thread may call any function, except during the last olShutDown().
// - olGet...Info() writes a property to the `size` bytes at `value`, and gives OL_ERRC_INVALID_SIZE if they
//   are too few. olGet...InfoSize() says how many it needs.
// - Each function has a twin, such as olMemFreeWithCodeLoc(), that takes an ol_code_location_t * as well and
//   names that place in its errors.
#ifndef MEMYARD_OFFLOAD_API_H
#define MEMYARD_OFFLOAD_API_H

#include "OffloadParameters.h"
#include "OffloadTypes.h"

#define OL_VERSION_MAJOR 0
#define OL_VERSION_MINOR 0
#define OL_VERSION_PATCH 1

#ifndef OL_APICALL
#define OL_APICALL
#endif
#ifndef OL_APIEXPORT
#define OL_APIEXPORT __attribute__((visibility("default")))
#endif

/// Declares a function and its twin.
#define OL_FUNCTION(name, ...)                                                                               \
    OL_APIEXPORT ol_result_t name(__VA_ARGS__);                                                              \
    OL_APIEXPORT ol_result_t name##WithCodeLoc(__VA_ARGS__, ol_code_location_t *location)

#ifdef __cplusplus
extern "C" {
#endif

/// Starts the library. Calls are counted: match each with an olShutDown().
OL_APIEXPORT ol_result_t olInit(void);
OL_APIEXPORT ol_result_t olInitWithCodeLoc(ol_code_location_t *location);

/// The last one waits for all work, and releases every handle and allocation that is left.
OL_APIEXPORT ol_result_t olShutDown(void);
OL_APIEXPORT ol_result_t olShutDownWithCodeLoc(ol_code_location_t *location);

// Devices and platforms. Their handles live until the last olShutDown().

/// Calls `visit` for each device until it returns false. `context` may be NULL.
///
/// The order is CUDA's, the CPU, the host, and then OpenCL's, whose drivers start only if it gets that far.
OL_FUNCTION(olIterateDevices, ol_device_iterate_cb_t visit, void *context);

OL_FUNCTION(olGetDeviceInfo, ol_device_handle_t device, ol_device_info_t property, size_t size, void *value);
OL_FUNCTION(olGetDeviceInfoSize, ol_device_handle_t device, ol_device_info_t property, size_t *size);
OL_FUNCTION(olGetPlatformInfo, ol_platform_handle_t platform, ol_platform_info_t property, size_t size,
            void *value);
OL_FUNCTION(olGetPlatformInfoSize, ol_platform_handle_t platform, ol_platform_info_t property, size_t *size);

// Memory.

/// Allocates `size` bytes, which may not be 0, aligned to 256. Any queue may use them at once.
OL_FUNCTION(olMemAlloc, ol_device_handle_t device, ol_alloc_type_t type, size_t size, void **out);

/// Frees what olMemAlloc() gave, without waiting. The memory is reused only after all work submitted so far.
OL_FUNCTION(olMemFree, void *pointer);

/// Describes the allocation that holds the byte at `pointer`, or gives OL_ERRC_NOT_FOUND.
OL_FUNCTION(olGetMemInfo, const void *pointer, ol_mem_info_t property, size_t size, void *value);
OL_FUNCTION(olGetMemInfoSize, const void *pointer, ol_mem_info_t property, size_t *size);

/// Copies `size` bytes in queue order or, if `queue` is NULL, before returning.
///
/// A copy past the end of an allocation or a global variable gives OL_ERRC_INVALID_SIZE.
OL_FUNCTION(olMemcpy, ol_queue_handle_t queue, void *to, ol_device_handle_t to_owner, const void *from,
            ol_device_handle_t from_owner, size_t size);

/// Repeats a pattern over `size` bytes, which must be a multiple of it. `queue` may be NULL, as for
/// olMemcpy().
OL_FUNCTION(olMemFill, ol_queue_handle_t queue, void *to, size_t pattern_size, const void *pattern,
            size_t size);

/// Pins host memory for fast copies to and from `device`. Unregister it before freeing it.
///
/// A range inside a registered one counts as another use of that one. Any other overlap is refused.
OL_FUNCTION(olMemRegister, ol_device_handle_t device, void *pointer, size_t size,
            ol_memory_register_flags_t flags, void **out);

/// Ends one use of the registered range that holds `pointer`. The last waits for the copies that use it.
OL_FUNCTION(olMemUnregister, ol_device_handle_t device, void *pointer);

// Queues and events.

/// Makes a queue, whose work happens in the order in which it was submitted.
OL_FUNCTION(olCreateQueue, ol_device_handle_t device, ol_queue_handle_t *out);

/// Does not wait: pending work still runs, and the queue's events stay valid.
OL_FUNCTION(olDestroyQueue, ol_queue_handle_t queue);

/// Blocks until the work submitted so far is complete, and returns its first failure.
OL_FUNCTION(olSyncQueue, ol_queue_handle_t queue);

/// Makes the queue's later work wait for `count` events, which may be from any device.
OL_FUNCTION(olWaitEvents, ol_queue_handle_t queue, ol_event_handle_t *events, size_t count);

/// Has `function` called on another thread, in queue order. It must not call this API. `context` may be NULL.
OL_FUNCTION(olLaunchHostFunction, ol_queue_handle_t queue, ol_host_function_cb_t function, void *context);

OL_FUNCTION(olGetQueueInfo, ol_queue_handle_t queue, ol_queue_info_t property, size_t size, void *value);
OL_FUNCTION(olGetQueueInfoSize, ol_queue_handle_t queue, ol_queue_info_t property, size_t *size);

/// Makes an event that completes when the work submitted to `queue` so far has.
OL_FUNCTION(olCreateEvent, ol_queue_handle_t queue, ol_event_handle_t *out);

/// The event may still be pending, and queues may be waiting for it.
OL_FUNCTION(olDestroyEvent, ol_event_handle_t event);

/// Blocks until the event is complete.
OL_FUNCTION(olSyncEvent, ol_event_handle_t event);

OL_FUNCTION(olGetEventInfo, ol_event_handle_t event, ol_event_info_t property, size_t size, void *value);
OL_FUNCTION(olGetEventInfoSize, ol_event_handle_t event, ol_event_info_t property, size_t *size);

// Programs and their symbols.

/// Loads an image and runs its constructors. The caller may release the image afterwards.
OL_FUNCTION(olCreateProgram, ol_device_handle_t device, const void *image, size_t size,
            ol_program_handle_t *out);

/// Says whether olCreateProgram() accepts the image, by loading and unloading it.
OL_FUNCTION(olIsValidBinary, ol_device_handle_t device, const void *image, size_t size, bool *out);

/// Waits for the work that uses the program, and destroys it with its symbols.
OL_FUNCTION(olDestroyProgram, ol_program_handle_t program);

/// Finds a kernel or a global variable, or gives OL_ERRC_NOT_FOUND. One name always gives the same handle.
OL_FUNCTION(olGetSymbol, ol_program_handle_t program, const char *name, ol_symbol_kind_t kind,
            ol_symbol_handle_t *out);

/// A kernel has no address or size: asking gives OL_ERRC_SYMBOL_KIND.
OL_FUNCTION(olGetSymbolInfo, ol_symbol_handle_t symbol, ol_symbol_info_t property, size_t size, void *value);
OL_FUNCTION(olGetSymbolInfoSize, ol_symbol_handle_t symbol, ol_symbol_info_t property, size_t *size);

/// Gives the group size that keeps the device fullest when each group takes `shared_bytes` of shared memory.
OL_FUNCTION(olCalculateOptimalOccupancy, ol_device_handle_t device, ol_symbol_handle_t kernel,
            size_t shared_bytes, size_t *out);

/// Runs a kernel in queue order or, if `queue` is NULL, before returning.
///
/// `arguments` holds the parameters as a C struct would, and is read at once. It may be NULL if `size` is 0.
OL_FUNCTION(olLaunchKernel, ol_queue_handle_t queue, ol_device_handle_t device, ol_symbol_handle_t kernel,
            const void *arguments, size_t size, const ol_kernel_launch_size_args_t *shape);

#ifdef __cplusplus
}
#endif

#undef OL_FUNCTION

#endif
