// Factories, which say what a backend's tensors are like, and the contexts that its operators run with.
//
//     YARD_TRY(yard_registry_create(&registry));
//     YARD_TRY(yard_context_create(registry, device, NULL, &context)); // Registers the device's factories.
//     const yard_factory *own = yard_context_factory(context, 0);              // Such as "opencl:0".
//     const yard_factory *importer = yard_registry_importer(registry, own->id); // "opencl:0/import".
#ifndef MEMYARD_FACTORY_H
#define MEMYARD_FACTORY_H

#include "memyard/arena.h"

#define YARD_MAX_FACTORIES 64 ///< In one registry.

typedef struct yard_registry yard_registry;

/// A backend as an engine sees it: a device, a queue, and its factories in order of preference.
typedef struct yard_context yard_context;

/// One kind of tensor. It is protected if its allocator's source or its import source is
/// YARD_SOURCE_PROTECTED, and then has no other source and does not map.
typedef struct yard_factory {
    const char *id;
    yard_device *device; ///< Whose operators use the tensors.
    /// Where they are allocated. `device` imports another device's heap. Without a device here, the factory
    /// only imports.
    yard_heap heap;
    unsigned import_sources, export_sources; ///< Masks of yard_source.
    bool maps;                               ///< The host may see the bytes, by a mapping or a copy.
    bool has_views;                          ///< A tensor may be a window on another.
    size_t alignment;     ///< Of a tensor's memory: a power of two, or 0 for its elements'.
    size_t row_padding;   ///< Elements needed before and after each innermost row.
    size_t row_alignment; ///< Padded rows start a multiple of this many bytes apart.
    const char *importer; ///< The id of its importing twin, or NULL.
    uint64_t reserved[4];
} yard_factory;

typedef struct yard_context_options {
    /// The id of the device's copying factory. Its twin is NAME/import. The default is the device's id.
    const char *name;
    yard_pool *pool;                 ///< Replaces the device's default pool.
    const yard_allocator *allocator; ///< Replaces any pool. Copied.
    /// Narrow the masks of the device's pair, unless it is registered already. The default is all that the
    /// device has, except YARD_SOURCE_PROTECTED, which comes with an allocator of that source.
    unsigned import_sources, export_sources;
    /// The ids of registered factories, best first and ending with NULL, instead of the device's pair.
    const char *const *ranking;
    /// All work goes to this queue, which stays the caller's. By default concurrent runs get one each.
    yard_queue *queue;
    uint64_t reserved[4];
} yard_context_options;

YARD_API yard_status yard_registry_create(yard_registry **out);

/// Frees the registry with its factories and contexts. Destroy their tensors and graphs first.
/// NULL is ignored.
YARD_API void yard_registry_destroy(yard_registry *registry);

/// Registers a copy of `factory`, unless its id is taken: the first wins.
///
/// Returns YARD_UNSUPPORTED if it declares a source that its device or its heap lacks.
YARD_API yard_status yard_registry_add(yard_registry *registry, const yard_factory *factory);

/// Registers a device's pair: a copying factory in the device's memory, and an importing twin. Where the
/// device can use host memory, the twin allocates that, so that other devices can share its tensors.
///
/// A pair that is there already stays. Asking for it with another pool or allocator is YARD_INVALID_ARGUMENT.
YARD_API yard_status yard_registry_add_device(yard_registry *registry, yard_device *device,
                                              const yard_context_options *options);

/// Each gives a factory that lives as long as the registry, or NULL if there is none.
YARD_API const yard_factory *yard_registry_find(yard_registry *registry, const char *id);
YARD_API const yard_factory *yard_registry_importer(yard_registry *registry, const char *id);

/// Makes a context, which lives as long as the registry, after registering the device's pair.
///
/// Nodes on two contexts of one device run on two queues.
YARD_API yard_status yard_context_create(yard_registry *registry, yard_device *device,
                                         const yard_context_options *options, yard_context **out);

YARD_API yard_device *yard_context_device(const yard_context *context);
YARD_API yard_queue *yard_context_queue(const yard_context *context);

/// The best factory has rank 0. Returns NULL past the last.
YARD_API const yard_factory *yard_context_factory(const yard_context *context, size_t rank);

#endif
