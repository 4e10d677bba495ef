// Queues, events, programs and symbols, and the handles that name them.
//
// A handle is no address, but a slot's number with a tag that the slot's next object will not have. So a
// stale handle is always recognised. A call holds the objects that it uses, and the last holder disposes of
// one whose handle was closed meanwhile.
#pragma once

#include <stdatomic.h>

#include "memyard/kernel.h"
#include "results.h"

typedef enum object_kind {
    OBJECT_QUEUE = 1,
    OBJECT_EVENT,
    OBJECT_PROGRAM,
    OBJECT_SYMBOL,
} object_kind;

typedef struct object object;
struct object {
    ol_result_t (*dispose)(object *self);
    ol_device_handle_t device;
    union {
        struct {
            yard_queue *queue;
            atomic_bool queue_has_failed;
        };
        struct {
            yard_event *native;
            ol_queue_handle_t queue;
        } event;
        struct {
            yard_program *native;
            void *symbols; ///< A search tree.
        } program;
        struct symbol *symbol;
    };
};

/// Gives `contents` a handle. If that fails, it disposes of them.
ol_result_t object_open(object_kind kind, object contents, void **handle);

/// Finds a handle's object and keeps it alive. Declare the variable as HELD.
ol_result_t object_hold(object_kind kind, const void *handle, object **out);

/// Lets go of `*held`, which may be null.
void object_drop(object **held);

/// Holds the object until the end of the block.
#define HELD [[gnu::cleanup(object_drop)]] object

/// Makes a handle invalid. Of several threads that try at once, one succeeds.
ol_result_t object_close(object_kind kind, const void *handle);

/// Closes every open handle, and returns the first failure.
ol_result_t object_close_all();
