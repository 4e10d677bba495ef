// For each function of the Offload API, a struct of pointers to its arguments. Include OffloadAPI.h.
//
// No function takes these. Tracing code does, such as LLVM's OffloadPrint.hpp.
#ifndef MEMYARD_OFFLOAD_PARAMETERS_H
#define MEMYARD_OFFLOAD_PARAMETERS_H

#include "OffloadTypes.h"

// clang-format off
#define OL_PARAMETERS(function, ...) \
    typedef struct ol_##function##_params_t { __VA_ARGS__; } ol_##function##_params_t

/// The two structs of olGet...Info() and olGet...InfoSize().
#define OL_INFO_PARAMETERS(topic, ...) \
    OL_PARAMETERS(get_##topic##_info, __VA_ARGS__; ol_##topic##_info_t *pPropName; size_t *pPropSize; \
                  void **pPropValue); \
    OL_PARAMETERS(get_##topic##_info_size, __VA_ARGS__; ol_##topic##_info_t *pPropName; size_t **pPropSizeRet)

OL_INFO_PARAMETERS(platform, ol_platform_handle_t *pPlatform);
OL_INFO_PARAMETERS(device, ol_device_handle_t *pDevice);
OL_INFO_PARAMETERS(mem, const void **pPtr);
OL_INFO_PARAMETERS(queue, ol_queue_handle_t *pQueue);
OL_INFO_PARAMETERS(event, ol_event_handle_t *pEvent);
OL_INFO_PARAMETERS(symbol, ol_symbol_handle_t *pSymbol);

OL_PARAMETERS(iterate_devices, ol_device_iterate_cb_t *pCallback; void **pUserData);

OL_PARAMETERS(mem_alloc, ol_device_handle_t *pDevice; ol_alloc_type_t *pType; size_t *pSize;
              void ***pAllocationOut);
OL_PARAMETERS(mem_free, void **pAddress);
OL_PARAMETERS(memcpy, ol_queue_handle_t *pQueue; void **pDstPtr; ol_device_handle_t *pDstDevice;
              const void **pSrcPtr; ol_device_handle_t *pSrcDevice; size_t *pSize);
OL_PARAMETERS(mem_fill, ol_queue_handle_t *pQueue; void **pPtr; size_t *pPatternSize; const void **pPatternPtr;
              size_t *pFillSize);
OL_PARAMETERS(mem_register, ol_device_handle_t *pDevice; void **pPtr; size_t *pSize;
              ol_memory_register_flags_t *pFlags; void ***pPinnedPtr);
OL_PARAMETERS(mem_unregister, ol_device_handle_t *pDevice; void **pPtr);

OL_PARAMETERS(create_queue, ol_device_handle_t *pDevice; ol_queue_handle_t **pQueue);
OL_PARAMETERS(destroy_queue, ol_queue_handle_t *pQueue);
OL_PARAMETERS(sync_queue, ol_queue_handle_t *pQueue);
OL_PARAMETERS(wait_events, ol_queue_handle_t *pQueue; ol_event_handle_t **pEvents; size_t *pNumEvents);
OL_PARAMETERS(launch_host_function, ol_queue_handle_t *pQueue; ol_host_function_cb_t *pCallback;
              void **pUserData);
OL_PARAMETERS(create_event, ol_queue_handle_t *pQueue; ol_event_handle_t **pEvent);
OL_PARAMETERS(destroy_event, ol_event_handle_t *pEvent);
OL_PARAMETERS(sync_event, ol_event_handle_t *pEvent);

OL_PARAMETERS(create_program, ol_device_handle_t *pDevice; const void **pProgData; size_t *pProgDataSize;
              ol_program_handle_t **pProgram);
OL_PARAMETERS(is_valid_binary, ol_device_handle_t *pDevice; const void **pProgData; size_t *pProgDataSize;
              bool **pValid);
OL_PARAMETERS(destroy_program, ol_program_handle_t *pProgram);
OL_PARAMETERS(get_symbol, ol_program_handle_t *pProgram; const char **pName; ol_symbol_kind_t *pKind;
              ol_symbol_handle_t **pSymbol);
OL_PARAMETERS(calculate_optimal_occupancy, ol_device_handle_t *pDevice; ol_symbol_handle_t *pKernel;
              size_t *pSharedMemory; size_t **pGroupSize);
OL_PARAMETERS(launch_kernel, ol_queue_handle_t *pQueue; ol_device_handle_t *pDevice;
              ol_symbol_handle_t *pKernel; const void **pArgumentsData; size_t *pArgumentsSize;
              const ol_kernel_launch_size_args_t **pLaunchSizeArgs);
// clang-format on

#undef OL_INFO_PARAMETERS
#undef OL_PARAMETERS

#endif
