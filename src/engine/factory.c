// The registry of factories, each device's pair, and contexts.
#include "engine/factory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/lock.h"
#include "base/status.h"
#include "engine/block.h"

constexpr int ID_CAPACITY = 128;

constexpr char TWIN_SUFFIX[] = "/import";
constexpr char PLAIN_SUFFIX[] = "/plain";

/// A factory with the strings that it points to.
typedef struct entry {
    yard_factory factory;
    char id[ID_CAPACITY], importer[ID_CAPACITY];
} entry;

struct yard_registry {
    lock guard;
    entry entries[YARD_MAX_FACTORIES];
    size_t count;
    list contexts;
};

yard_status yard_registry_create(yard_registry **out) {
    REQUIRE(out);
    yard_registry *registry = calloc(1, sizeof *registry);
    if (registry == nullptr) {
        return out_of_host_memory();
    }
    lock_init(&registry->guard);
    list_init(&registry->contexts);
    *out = registry;
    return YARD_OK;
}

static void context_destroy(yard_context *context) {
    if (context->owns_queue) {
        yard_queue_destroy(context->queue);
    }
    free(context);
}

void yard_registry_destroy(yard_registry *registry) {
    if (registry == nullptr) {
        return;
    }
    LIST_EACH(link, &registry->contexts) {
        context_destroy(CONTAINER_OF(link, yard_context, link));
    }
    lock_destroy(&registry->guard);
    free(registry);
}

static yard_status refuse(const yard_factory *factory, yard_status status, const char *reason) {
    return yard_fail(status, "factory \"%s\": %s", factory->id, reason);
}

static yard_status check_heap(const yard_factory *factory) {
    supply source;
    size_t through = 0;
    YARD_TRY(supply_init(&source, &factory->heap));
    YARD_TRY(supply_port(&source, factory->device, ANY_SOURCE, &through));
    if (factory->export_sources & ~heap_export_sources(&factory->heap)) {
        return refuse(factory, YARD_UNSUPPORTED, "it exports a source that its heap lacks");
    }
    if (factory_is_protected(factory) && factory->heap.allocator.source != YARD_SOURCE_PROTECTED) {
        return refuse(factory, YARD_UNSUPPORTED, "protected memory needs an allocator of that source");
    }
    if (factory->heap.bins && factory->has_views) {
        return refuse(factory, YARD_INVALID_ARGUMENT, "memory that cannot be subdivided has no views");
    }
    return YARD_OK;
}

yard_status factory_check(const yard_factory *factory) {
    REQUIRE(factory->id);
    REQUIRE(factory->device);
    REQUIRE_UNRESERVED(factory);
    if ((factory->alignment & (factory->alignment - 1)) ||
        (factory->row_alignment & (factory->row_alignment - 1))) {
        return refuse(factory, YARD_INVALID_ARGUMENT, "an alignment is not a power of two");
    }
    unsigned sources = factory->import_sources | factory->export_sources;
    if (factory_is_protected(factory) && (factory->maps || (sources & ~(unsigned)YARD_SOURCE_PROTECTED))) {
        return refuse(factory, YARD_INVALID_ARGUMENT, "protected memory cannot map or have another source");
    }
    if (factory->import_sources & ~yard_device_describe(factory->device)->import_sources) {
        return refuse(factory, YARD_UNSUPPORTED, "it imports a source that its device lacks");
    }
    return factory_allocates(factory) ? check_heap(factory) : YARD_OK;
}

static const yard_factory *find(const yard_registry *registry, const char *id) {
    for (size_t i = 0; id != nullptr && i < registry->count; i++) {
        if (strcmp(registry->entries[i].id, id) == 0) {
            return &registry->entries[i].factory;
        }
    }
    return nullptr;
}

static yard_status add(yard_registry *registry, const yard_factory *factory) {
    YARD_TRY(factory_check(factory));
    if (find(registry, factory->id) != nullptr) {
        return YARD_OK;
    }
    if (registry->count == YARD_MAX_FACTORIES) {
        return yard_fail(YARD_INVALID_ARGUMENT, "a registry holds at most %d factories", YARD_MAX_FACTORIES);
    }
    entry *fresh = &registry->entries[registry->count];
    const char *importer = factory->importer == nullptr ? "" : factory->importer;
    if (snprintf(fresh->id, ID_CAPACITY, "%s", factory->id) >= ID_CAPACITY ||
        snprintf(fresh->importer, ID_CAPACITY, "%s", importer) >= ID_CAPACITY) {
        return yard_fail(YARD_INVALID_ARGUMENT, "a factory's id has at most %d bytes", ID_CAPACITY - 1);
    }
    fresh->factory = *factory;
    fresh->factory.id = fresh->id;
    fresh->factory.importer = factory->importer == nullptr ? nullptr : fresh->importer;
    registry->count++;
    return YARD_OK;
}

yard_status yard_registry_add(yard_registry *registry, const yard_factory *factory) {
    REQUIRE(registry);
    REQUIRE(factory);
    lock_acquire(&registry->guard);
    yard_status status = add(registry, factory);
    lock_release(&registry->guard);
    return status;
}

static unsigned narrowed(unsigned sources, unsigned wanted) {
    return wanted == 0 ? sources : sources & wanted;
}

static yard_factory copying_factory(yard_device *device, const yard_context_options *options) {
    yard_factory factory = {.id = options->name == nullptr ? yard_device_describe(device)->id : options->name,
                            .device = device,
                            .heap = {.device = device, .pool = options->pool},
                            .has_views = true};
    if (options->allocator != nullptr) {
        factory.heap.allocator = *options->allocator;
    }
    unsigned exports = heap_export_sources(&factory.heap);
    if (!heap_is_custom(&factory.heap)) {
        // Only the same driver understands a descriptor of its memory, and the masks cannot say so.
        exports &= ~(unsigned)YARD_SOURCE_DESCRIPTOR;
    }
    factory.export_sources = narrowed(exports, options->export_sources);
    factory.maps = !factory_is_protected(&factory);
    return factory;
}

static yard_status importing_twin(const yard_factory *copying, const yard_context_options *options,
                                  yard_factory *out) {
    const yard_device_info *info = yard_device_describe(copying->device);
    bool is_protected = factory_is_protected(copying);
    if (!is_protected && ((options->import_sources | options->export_sources) & YARD_SOURCE_PROTECTED)) {
        return refuse(copying, YARD_UNSUPPORTED, "protected memory needs an allocator of that source");
    }
    unsigned imports = info->import_sources & ~(unsigned)YARD_SOURCE_PROTECTED;
    *out = (yard_factory){
        .id = copying->importer,
        .device = copying->device,
        .import_sources = is_protected ? YARD_SOURCE_PROTECTED : narrowed(imports, options->import_sources),
        .maps = copying->maps,
        .has_views = true,
    };
    // Whoever gives a pool or an allocator expects all memory to come from it.
    if (options->pool == nullptr && options->allocator == nullptr &&
        (narrowed(imports, options->export_sources) & YARD_SOURCE_HOST)) {
        out->export_sources = YARD_SOURCE_HOST;
        return device_find_host(copying->device, &out->heap.device);
    }
    return YARD_OK;
}

/// Gives the copying factory.
static yard_status add_pair(yard_registry *registry, yard_device *device, const yard_context_options *options,
                            const yard_factory **out) {
    REQUIRE_UNRESERVED(options);
    if (options->allocator != nullptr) {
        REQUIRE(options->allocator->allocate);
    }
    yard_factory copying = copying_factory(device, options), twin;
    char twin_id[ID_CAPACITY + sizeof TWIN_SUFFIX];
    snprintf(twin_id, sizeof twin_id, "%.*s%s", ID_CAPACITY, copying.id, TWIN_SUFFIX);
    copying.importer = twin_id;
    YARD_TRY(importing_twin(&copying, options, &twin));

    *out = find(registry, copying.id);
    bool has_own_memory = options->pool != nullptr || options->allocator != nullptr;
    if (*out != nullptr &&
        ((*out)->device != device || (has_own_memory && !heaps_are_same(&(*out)->heap, &copying.heap)))) {
        return refuse(&copying, YARD_INVALID_ARGUMENT,
                      "it is registered with other memory: give this one a name");
    }
    if (*out == nullptr) {
        YARD_TRY(add(registry, &copying));
        YARD_TRY(add(registry, &twin));
        *out = find(registry, copying.id);
    }
    return YARD_OK;
}

static const yard_context_options *or_defaults(const yard_context_options *options) {
    static const yard_context_options defaults = {};
    return options == nullptr ? &defaults : options;
}

/// Ends a change to the registry, which is undone if it failed.
static yard_status finish(yard_registry *registry, size_t earlier_count, yard_status status) {
    if (status != YARD_OK) {
        registry->count = earlier_count;
    }
    lock_release(&registry->guard);
    return status;
}

yard_status yard_registry_add_device(yard_registry *registry, yard_device *device,
                                     const yard_context_options *options) {
    REQUIRE(registry);
    REQUIRE(device);
    const yard_factory *copying = nullptr;
    lock_acquire(&registry->guard);
    size_t count = registry->count;
    return finish(registry, count, add_pair(registry, device, or_defaults(options), &copying));
}

const yard_factory *yard_registry_find(yard_registry *registry, const char *id) {
    if (registry == nullptr) {
        return nullptr;
    }
    lock_acquire(&registry->guard);
    const yard_factory *factory = find(registry, id);
    lock_release(&registry->guard);
    return factory;
}

const yard_factory *yard_registry_importer(yard_registry *registry, const char *id) {
    const yard_factory *factory = yard_registry_find(registry, id);
    return factory == nullptr ? nullptr : yard_registry_find(registry, factory->importer);
}

static yard_status rank_factories(const yard_registry *registry, const char *const *ids,
                                  yard_context *context) {
    const yard_device_info *info = yard_device_describe(context->device);
    context->alignment = tensor_alignment_on(context->device);
    for (; *ids != nullptr && context->factory_count < YARD_MAX_FACTORIES; ids++) {
        const yard_factory *factory = find(registry, *ids);
        if (factory == nullptr || factory->device != context->device) {
            return yard_fail(YARD_NOT_FOUND, "%s has no factory \"%s\"", info->id, *ids);
        }
        context->factories[context->factory_count++] = factory;
        context->alignment = MAX(context->alignment, factory->alignment);
        context->is_protected |= factory_is_protected(factory);
    }
    if (context->factory_count == 0) {
        return yard_fail(YARD_INVALID_ARGUMENT, "%s: the ranking of factories is empty", info->id);
    }
    return YARD_OK;
}

static yard_status set_up(yard_registry *registry, const yard_context_options *options,
                          yard_context *context) {
    if (options->queue != nullptr && yard_queue_device(options->queue) != context->device) {
        return yard_fail(YARD_INVALID_ARGUMENT, "%s: the queue is another device's",
                         yard_device_describe(context->device)->id);
    }
    const yard_factory *copying = nullptr;
    YARD_TRY(add_pair(registry, context->device, options, &copying));
    const char *usual[] = {copying->id, copying->importer, nullptr, nullptr};
    char plain_id[ID_CAPACITY + sizeof PLAIN_SUFFIX];
    if (factory_is_protected(copying)) {
        // The host cannot write protected memory, so weights need somewhere else to go.
        snprintf(plain_id, sizeof plain_id, "%s%s", copying->id, PLAIN_SUFFIX);
        usual[2] = plain_id;
        YARD_TRY(add(
            registry,
            &(yard_factory){
                plain_id, context->device, {.device = context->device}, .maps = true, .has_views = true}));
    }
    YARD_TRY(rank_factories(registry, options->ranking == nullptr ? usual : options->ranking, context));
    context->queue = options->queue;
    if (context->queue == nullptr) {
        YARD_TRY(yard_queue_create(context->device, &context->queue));
        context->owns_queue = true;
    }
    list_append(&registry->contexts, &context->link);
    return YARD_OK;
}

yard_status yard_context_create(yard_registry *registry, yard_device *device,
                                const yard_context_options *options, yard_context **out) {
    REQUIRE(registry);
    REQUIRE(device);
    REQUIRE(out);
    yard_context *context = calloc(1, sizeof *context);
    if (context == nullptr) {
        return out_of_host_memory();
    }
    context->device = device;
    lock_acquire(&registry->guard);
    size_t count = registry->count;
    yard_status status = finish(registry, count, set_up(registry, or_defaults(options), context));
    if (status != YARD_OK) {
        context_destroy(context);
        return status;
    }
    *out = context;
    return YARD_OK;
}

yard_device *yard_context_device(const yard_context *context) {
    return context == nullptr ? nullptr : context->device;
}

yard_queue *yard_context_queue(const yard_context *context) {
    return context == nullptr ? nullptr : context->queue;
}

const yard_factory *yard_context_factory(const yard_context *context, size_t rank) {
    return context != nullptr && rank < context->factory_count ? context->factories[rank] : nullptr;
}
