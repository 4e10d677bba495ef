// The mock drivers' devices and tables, and the controls that tests have over them.
#include "support/mock/driver.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/random.h"

constexpr size_t DEFAULT_CAPACITY = (size_t)(sizeof(size_t) > 4 ? (uint64_t)4 << 30 : 1 << 28);
constexpr int DEFAULT_DELAY = 200;

struct yard_backend_state {
    yard_backend_device *devices;
    size_t device_count;
};

lock mock_guard = LOCK_INITIALIZER;
bool (*mock_should_fail)();

static yard_backend_device devices[] = {
    {.variant = MOCK_DISCRETE, .id = "discrete:0", .granule = 2 << 20},
    {.variant = MOCK_DISCRETE, .id = "discrete:1", .granule = 64 << 10},
    {.variant = MOCK_SLABS, .id = "slabs:0"},
    {.variant = MOCK_HANDLES, .id = "handles:0"},
};
static yard_backend_state states[] = {{&devices[0], 2}, {&devices[2], 1}, {&devices[3], 1}};

static const char *const object_names[MOCK_OBJECT_COUNT] = {
    "started backends", "open devices", "allocations", "pages",   "mappings",
    "queues",           "events",       "programs",    "kernels",
};

static atomic_long objects[MOCK_OBJECT_COUNT];
static atomic_size_t calls[MOCK_CALL_COUNT];
static atomic_size_t cues[MOCK_CALL_COUNT]; ///< The value of `calls` that fails.
static atomic_uint delay = DEFAULT_DELAY;
static atomic_size_t capacity = DEFAULT_CAPACITY;
static atomic_size_t draws;

static lock breach_guard = LOCK_INITIALIZER;
static char breach[256];

void *mock_new(size_t size) {
    void *bytes = calloc(1, size);
    if (bytes == nullptr) {
        abort();
    }
    return bytes;
}

void *mock_duplicate(const void *bytes, size_t size) {
    return memcpy(mock_new(size), bytes, size);
}

void mock_count(mock_object object, int change) {
    atomic_fetch_add_explicit(&objects[object], change, memory_order_relaxed);
}

uint64_t mock_random_below(uint64_t bound) {
    uint64_t state = atomic_fetch_add_explicit(&draws, 1, memory_order_relaxed);
    return random_below(&state, bound);
}

void mock_delay() {
    unsigned longest = atomic_load_explicit(&delay, memory_order_relaxed);
    uint64_t draw = mock_random_below(64);
    if (longest > 0 && draw < 16) {
        usleep((useconds_t)mock_random_below(draw == 0 ? 10 * longest : longest));
    }
}

static bool is_cue(mock_call call) {
    return atomic_fetch_add_explicit(&calls[call], 1, memory_order_relaxed) + 1 ==
           atomic_load_explicit(&cues[call], memory_order_relaxed);
}

yard_status mock_enter(mock_call call) {
    bool takes_memory = call == MOCK_ALLOCATE || call == MOCK_RESERVE || call == MOCK_PAGE_CREATE;
    yard_status failure = takes_memory ? YARD_OUT_OF_MEMORY : YARD_DEVICE_ERROR;
    if (is_cue(call)) {
        return yard_fail(failure, "failed on cue");
    }
    if (call != MOCK_WORK && mock_should_fail != nullptr && mock_should_fail()) {
        return yard_fail(failure, MOCK_FAILED_IN_TURN);
    }
    return YARD_OK;
}

yard_status mock_report(const char *format, ...) {
    char text[sizeof breach];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    lock_acquire(&breach_guard);
    if (breach[0] == '\0') {
        memcpy(breach, text, sizeof breach);
    }
    lock_release(&breach_guard);
    yard_fail(YARD_DEVICE_ERROR, "breach of contract: %s", text);
    return YARD_DEVICE_ERROR;
}

yard_status mock_charge(yard_backend_device *device, yard_memory_kind kind, ptrdiff_t size) {
    lock_acquire(&mock_guard);
    bool fits = size < 0 || device->held[kind] + (size_t)size <= capacity;
    device->held[kind] += fits ? (size_t)size : 0;
    lock_release(&mock_guard);
    return fits ? YARD_OK : yard_fail(YARD_OUT_OF_MEMORY, "the driver has run dry");
}

void mock_fail(mock_call call, size_t ordinal) {
    cues[call] = ordinal == 0 ? 0 : calls[call] + ordinal;
}

size_t mock_calls(mock_call call) {
    return calls[call];
}

void mock_set_delay(unsigned microseconds) {
    delay = microseconds;
}

void mock_set_capacity(size_t bytes) {
    capacity = bytes;
}

size_t mock_bytes_held(const yard_device *device, yard_memory_kind kind) {
    size_t held = 0;
    lock_acquire(&mock_guard);
    for (size_t i = 0; i < sizeof devices / sizeof *devices; i++) {
        held += strcmp(devices[i].id, yard_device_describe(device)->id) == 0 ? devices[i].held[kind] : 0;
    }
    lock_release(&mock_guard);
    return held;
}

size_t mock_objects() {
    long total = 0;
    for (size_t object = MOCK_OBJECT_MEMORY; object < MOCK_OBJECT_COUNT; object++) {
        total += objects[object];
    }
    return (size_t)total;
}

const char *mock_breach() {
    lock_acquire(&breach_guard);
    bool is_clean = breach[0] == '\0';
    lock_release(&breach_guard);
    return is_clean ? nullptr : breach;
}

const char *mock_finish() {
    for (size_t object = 0; object < MOCK_OBJECT_COUNT; object++) {
        long left = atomic_exchange(&objects[object], 0);
        if (left != 0) {
            mock_report("%ld %s were left behind", left, object_names[object]);
        }
    }
    for (size_t call = 0; call < MOCK_CALL_COUNT; call++) {
        calls[call] = 0;
        cues[call] = 0;
    }
    delay = DEFAULT_DELAY;
    capacity = DEFAULT_CAPACITY;

    static char first[sizeof breach];
    memcpy(first, breach, sizeof first);
    breach[0] = '\0';
    return first[0] == '\0' ? nullptr : first;
}

static yard_status start(mock_variant variant, yard_backend_state **out, size_t *device_count) {
    YARD_TRY(mock_enter(MOCK_START));
    mock_count(MOCK_OBJECT_STATE, 1);
    *out = &states[variant];
    *device_count = states[variant].device_count;
    return YARD_OK;
}

static yard_status start_discrete(const yard_backend_host *, yard_backend_state **out, size_t *count) {
    return start(MOCK_DISCRETE, out, count);
}

static yard_status start_slabs(const yard_backend_host *, yard_backend_state **out, size_t *count) {
    return start(MOCK_SLABS, out, count);
}

static yard_status start_handles(const yard_backend_host *, yard_backend_state **out, size_t *count) {
    return start(MOCK_HANDLES, out, count);
}

static void stop(yard_backend_state *) {
    mock_count(MOCK_OBJECT_STATE, -1);
}

static yard_status describe(yard_backend_state *state, size_t index, yard_device_info *info) {
    static const uint32_t capabilities[] = {
        [MOCK_DISCRETE] = YARD_HAS_POINTERS | YARD_HAS_MANAGED_MEMORY | YARD_HAS_VIRTUAL_MEMORY |
                          YARD_HAS_NATIVE_QUEUES | YARD_HAS_KERNELS | YARD_HAS_GLOBALS |
                          YARD_HAS_HOST_ARGUMENTS | YARD_HAS_DESCRIPTOR_EXPORT,
        [MOCK_SLABS] = YARD_HAS_POINTERS,
        [MOCK_HANDLES] = YARD_HAS_NATIVE_QUEUES | YARD_HAS_KERNELS,
    };
    static const uint32_t sources[] = {
        [MOCK_DISCRETE] =
            YARD_SOURCE_HOST | YARD_SOURCE_DESCRIPTOR | YARD_SOURCE_PROTECTED | YARD_SOURCE_NATIVE,
        [MOCK_HANDLES] = YARD_SOURCE_HOST | YARD_SOURCE_DESCRIPTOR | YARD_SOURCE_NATIVE,
    };
    YARD_TRY(mock_enter(MOCK_START));
    const yard_backend_device *device = &state->devices[index];
    *info = (yard_device_info){
        .name = "Mock device",
        .vendor = "memyard",
        .type = YARD_DEVICE_GPU,
        .capabilities = capabilities[device->variant],
        .import_sources = sources[device->variant],
        .memory_size = capacity,
        .max_allocation_size = capacity,
        .alignment = 128,
        .import_alignment = 64,
        .compute_units = 4,
        .max_group_threads = 256,
        .max_group_size = {256, 256, 64},
        .max_group_count = {1 << 30, 65535, 65535},
        .max_shared_bytes = 48 << 10,
    };
    (void)snprintf(info->uid, sizeof info->uid, "mock-%s", device->id);
    return YARD_OK;
}

static yard_status device_open(yard_backend_state *state, size_t index, yard_backend_device **out) {
    YARD_TRY(mock_enter(MOCK_START));
    mock_count(MOCK_OBJECT_DEVICE, 1);
    *out = &state->devices[index];
    return YARD_OK;
}

static void device_close(yard_backend_device *) {
    mock_count(MOCK_OBJECT_DEVICE, -1);
}

#define REQUIRED_TABLE                                                                                       \
    .major = YARD_BACKEND_MAJOR, .minor = YARD_BACKEND_MINOR, .stop = stop, .describe = describe,            \
    .device_open = device_open, .device_close = device_close, .allocate = mock_allocate,                     \
    .release = mock_release, .queue_create = mock_queue_create, .queue_destroy = mock_queue_destroy,         \
    .queue_wait = mock_queue_wait, .queue_await = mock_queue_await, .copy = mock_copy,                       \
    .call = mock_queue_call, .event_record = mock_event_record, .event_destroy = mock_event_destroy,         \
    .event_wait = mock_event_wait, .event_elapsed = mock_event_elapsed

static const yard_backend discrete = {
    .name = "discrete",
    .start = start_discrete,
    .transfers = &mock_discrete_transfers,
    .natives = &mock_natives,
    .pages = &mock_pages,
    .sharing = &mock_sharing,
    .kernels = &mock_kernels,
    REQUIRED_TABLE,
};

static const yard_backend slabs = {.name = "slabs", .start = start_slabs, REQUIRED_TABLE};

static const yard_backend handles = {
    .name = "handles",
    .start = start_handles,
    .transfers = &mock_handle_transfers,
    .natives = &mock_natives,
    .sharing = &mock_sharing,
    .kernels = &mock_kernels,
    REQUIRED_TABLE,
};

const yard_backend *const mock_backends[MOCK_BACKEND_COUNT] = {&discrete, &slabs, &handles};
