// Mock drivers, which show what the CPU device hides. Link memyard_mock beside the library.
//
//     yard_runtime_options options = {.backends = mock_backends, .backend_count = MOCK_BACKEND_COUNT};
//     ... yard_device_find(runtime, "discrete:0", &device) ...
//     yard_runtime_close(runtime);
//     assert_null(mock_finish());
//
// | Devices                | What they are like                                                      |
// |------------------------|-------------------------------------------------------------------------|
// | discrete:0, discrete:1 | CUDA: every table and import source. The granules are 2 MiB and 64 KiB. |
// | slabs:0                | Only the required table. Allocations come poorly aligned.               |
// | handles:0              | Plain OpenCL buffers: no pointers, with mapping, kernels and imports.   |
//
// The host faults if it touches their device memory. Work starts after a random delay, and every breach of
// backend.h's contract is recorded. Like a real driver's, their state is shared by all runtimes of a process.
#pragma once

#include "memyard/backend.h"

constexpr size_t MOCK_BACKEND_COUNT = 3;

extern const yard_backend *const mock_backends[MOCK_BACKEND_COUNT];

/// The one program that loads. It has the kernels `add(uint32_t *words, uint32_t count, uint32_t amount)` and
/// `fault(void)`, and on `discrete` the global `uint32_t table[64]`.
#define MOCK_IMAGE "mock image"

/// The backend functions that can fail.
typedef enum mock_call {
    MOCK_START, ///< Also `describe` and `device_open`.
    MOCK_ALLOCATE,
    MOCK_RESERVE,
    MOCK_PAGE_CREATE,
    MOCK_PAGE_MAP,
    MOCK_QUEUE_CREATE, ///< Also `adopt`.
    MOCK_WAIT,         ///< For a queue or an event, once it is complete.
    MOCK_AWAIT,
    MOCK_COPY,
    MOCK_CALL,
    MOCK_EVENT_RECORD,
    MOCK_FILL,
    MOCK_COPY_ROWS,
    MOCK_SCATTER,
    MOCK_MAP, ///< Also `unmap`.
    MOCK_IMPORT,
    MOCK_EXPORT,
    MOCK_PROGRAM, ///< Loading, and looking things up.
    MOCK_LAUNCH,
    MOCK_WORK, ///< A queued copy, fill or kernel, when it runs.
    MOCK_CALL_COUNT,
} mock_call;

/// Has the `ordinal`th such call from now fail, once, with "failed on cue". 0 withdraws the cue.
void mock_fail(mock_call call, size_t ordinal);

/// If set, this is asked at each call but MOCK_WORK. The message of a call that it fails is
/// MOCK_FAILED_IN_TURN.
extern bool (*mock_should_fail)();
#define MOCK_FAILED_IN_TURN "failed in its turn"

/// Whether this thread does a mock queue's work.
bool mock_owns_thread();

/// How many such calls there have been since mock_finish().
size_t mock_calls(mock_call call);

/// The longest usual delay. One piece of work in 64 may take ten times as long. The default is 200.
void mock_set_delay(unsigned microseconds);

/// How much of each kind of memory each device has before it runs dry. The default is 4 GiB.
void mock_set_capacity(size_t bytes);

/// What the device's driver has given out and not got back.
size_t mock_bytes_held(const yard_device *device, yard_memory_kind kind);

/// Counts the allocations, pages, mappings, queues, events and programs that exist.
size_t mock_objects();

/// While a native queue captures, its work is dropped, and to wait for or query it is a breach.
void mock_set_capturing(void *native, bool capturing);

/// The first breach of the contract so far, or null.
const char *mock_breach();

/// Call this once every runtime is closed. Returns the first breach or leak, or null, and restores the
/// defaults.
const char *mock_finish();
