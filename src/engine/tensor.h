// Tensors, and what they and recorders ask of each other.
#pragma once

#include "engine/arena.h"
#include "memyard/tensor.h"

/// A root or a view. The fields after `has_ended` matter only in a root.
struct yard_tensor {
    yard_tensor *root; ///< Itself, for a root.
    char *name;
    yard_shape shape;
    size_t origin[YARD_MAX_RANK]; ///< In the root.
    bool has_ended;

    size_t references; ///< Its own handle's, its views' and its recorder's.
    size_t open_count; ///< Of itself and its views, those that have neither ended nor been destroyed.
    const yard_factory *factory;
    yard_requirements requirements;
    yard_layout layout;
    yard_tensor_state state;

    yard_recorder *recorder; ///< While it is recording.
    yard_group *group;       ///< Once it is planned.
    size_t buffer, port;
    block memory;       ///< If it is allocated.
    yard_span borrowed; ///< If it is imported.
};

/// Ends a root's recording: it is planned in `group`, or waiting again if that is null.
void tensor_leave_recorder(yard_tensor *root, yard_group *group);

/// Begins a buffer for a root, and sets the root's `buffer` and `port`.
yard_status recorder_begin_tensor(yard_recorder *recorder, yard_tensor *root);

/// Notes that a buffer has lived until now.
void recorder_mark_end(yard_recorder *recorder, size_t buffer);
