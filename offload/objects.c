// The table of handles.
#include "objects.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "library.h"

constexpr int KIND_BITS = 3; ///< The low bits of a tag. The slot's generation is above them.
constexpr uint32_t SLOTS_PER_CHUNK = 1 << 12;
constexpr uint32_t MAX_CHUNKS = 1 << 14;

typedef struct slot {
    object object;          ///< First, so that its address is the slot's.
    _Atomic uint64_t state; ///< The tag, or 0 once closed, above the count of holders. An open handle is one.
    uint32_t index;
    uint32_t generation;
    struct slot *next_free;
} table_slot;

/// Slots never move or go away, so that lookups need no lock and a handle stays stale after olShutDown().
static table_slot *chunks[MAX_CHUNKS];

static struct {
    _Atomic uint32_t count;
    table_slot *free;
    pthread_mutex_t lock;
} slots = {.lock = PTHREAD_MUTEX_INITIALIZER};

static uint32_t tag_of(uint64_t handle_or_state) {
    return (uint32_t)(handle_or_state >> 32);
}

static object_kind kind_of(uint32_t tag) {
    return tag & ((1U << KIND_BITS) - 1);
}

static void *handle_of(const table_slot *slot, uint32_t tag) {
    return (void *)((uintptr_t)tag << 32 | slot->index);
}

static table_slot *slot_at(uint32_t index) {
    return &chunks[index / SLOTS_PER_CHUNK][index % SLOTS_PER_CHUNK];
}

static table_slot *slot_append() {
    uint32_t index = slots.count, chunk = index / SLOTS_PER_CHUNK;
    if (chunk == MAX_CHUNKS) {
        return nullptr;
    }
    if (chunks[chunk] == nullptr) {
        chunks[chunk] = calloc(SLOTS_PER_CHUNK, sizeof(table_slot));
        if (chunks[chunk] == nullptr) {
            return nullptr;
        }
    }
    slot_at(index)->index = index;
    slots.count = index + 1;
    return slot_at(index);
}

static table_slot *slot_take() {
    pthread_mutex_lock(&slots.lock);
    table_slot *slot = slots.free;
    if (slot != nullptr) {
        slots.free = slot->next_free;
    } else {
        slot = slot_append();
    }
    pthread_mutex_unlock(&slots.lock);
    return slot;
}

static void slot_give_back(table_slot *slot) {
    pthread_mutex_lock(&slots.lock);
    slot->next_free = slots.free;
    slots.free = slot;
    pthread_mutex_unlock(&slots.lock);
}

static ol_result_t stale_handle(object_kind kind) {
    REQUIRE(kind != OBJECT_QUEUE, INVALID_QUEUE, "the queue was destroyed, or is no queue");
    REQUIRE(kind != OBJECT_EVENT, INVALID_EVENT, "the event was destroyed, or is no event");
    REQUIRE(kind != OBJECT_PROGRAM, INVALID_ARGUMENT, "the program was destroyed, or is no program");
    REFUSE(INVALID_ARGUMENT, "the symbol's program was destroyed, or it is no symbol");
}

/// If the handle is open, changes its slot's state to `(state & keep) + add` in one step.
static ol_result_t change_state(object_kind kind, const void *handle, uint64_t keep, uint64_t add,
                                table_slot **out) {
    TRY(library_check());
    REQUIRE(handle != nullptr, INVALID_NULL_HANDLE, "a handle is NULL");
    uint32_t tag = tag_of((uintptr_t)handle), index = (uint32_t)(uintptr_t)handle;
    if (kind_of(tag) == kind && index < slots.count) {
        table_slot *slot = slot_at(index);
        uint64_t state = slot->state;
        while (tag_of(state) == tag) {
            if (atomic_compare_exchange_weak(&slot->state, &state, (state & keep) + add)) {
                *out = slot;
                return OL_SUCCESS;
            }
        }
    }
    return stale_handle(kind);
}

static ol_result_t let_go(table_slot *slot) {
    if (atomic_fetch_sub(&slot->state, 1) != 1) {
        return OL_SUCCESS;
    }
    ol_result_t result = slot->object.dispose(&slot->object);
    slot_give_back(slot);
    return result;
}

ol_result_t object_open(object_kind kind, object contents, void **handle) {
    table_slot *slot = slot_take();
    if (slot == nullptr) {
        contents.dispose(&contents);
        REFUSE(OUT_OF_RESOURCES, "there is no room for another handle");
    }
    slot->object = contents;
    uint32_t tag = ++slot->generation << KIND_BITS | kind;
    atomic_store_explicit(&slot->state, (uint64_t)tag << 32 | 1, memory_order_release);
    *handle = handle_of(slot, tag);
    return OL_SUCCESS;
}

ol_result_t object_hold(object_kind kind, const void *handle, object **out) {
    table_slot *slot = nullptr;
    TRY(change_state(kind, handle, UINT64_MAX, 1, &slot));
    *out = &slot->object;
    return OL_SUCCESS;
}

void object_drop(object **held) {
    if (*held != nullptr) {
        let_go((table_slot *)*held);
    }
}

ol_result_t object_close(object_kind kind, const void *handle) {
    table_slot *slot = nullptr;
    TRY(change_state(kind, handle, UINT32_MAX, 0, &slot));
    return let_go(slot);
}

ol_result_t object_close_all() {
    ol_result_t first_failure = OL_SUCCESS;
    for (uint32_t index = 0; index < slots.count; index++) {
        const table_slot *slot = slot_at(index);
        uint32_t tag = tag_of(slot->state);
        if (tag != 0 && kind_of(tag) != OBJECT_SYMBOL) { // A program closes its own symbols.
            first_failure = first_of(first_failure, object_close(kind_of(tag), handle_of(slot, tag)));
        }
    }
    return first_failure;
}
