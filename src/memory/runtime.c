// Opening and closing a runtime, which is the device layer with the memory layer on top.
#include "base/poison.h"
#include "base/status.h"
#include "memory/pool.h"
#include "memory/trace.h"

static yard_status memory_init(memory *shared, const yard_runtime_options *options) {
    records_init(&shared->blocks, sizeof(block));
    records_init(&shared->slab_records, sizeof(slab));
    records_init(&shared->shared, sizeof(shared_region));
    lock_init(&shared->guard);
    list_init(&shared->pools);
    shared->on_leak = options->on_leak;
    shared->leak_context = options->leak_context;
    yard_status status = index_init(&shared->allocations);
    YARD_TRY(index_init(&shared->slabs));
    YARD_TRY(status);
    return trace_start(&shared->traced);
}

static void discard_shared(void *record, void *context) {
    const memory *shared = context;
    shared_region *leaked = record;
    yard_region *region = &leaked->region;
    if (!region_is_live(region)) {
        return;
    }
    if (shared->on_leak != nullptr) {
        yard_allocation allocation = region_describe(region_span(region));
        shared->on_leak(shared->leak_context, &allocation);
    }
    region_close(region, region->generation);
    shared_region_release(leaked, 0);
}

/// Imports go first, and pools from the newest, because either may rest on an older pool's memory.
static void memory_destroy(memory *shared) {
    records_each(&shared->shared, discard_shared, shared);
    for (int defaults = 0; defaults < 2; defaults++) {
        for (list *link = shared->pools.previous, *older; link != &shared->pools; link = older) {
            older = link->previous;
            yard_pool *pool = CONTAINER_OF(link, yard_pool, in_memory);
            if (pool->is_default == defaults) {
                pool_discard(pool);
            }
        }
    }
    if (shared->traced) {
        trace_write();
    }
    index_destroy(&shared->slabs);
    index_destroy(&shared->allocations);
    lock_destroy(&shared->guard);
    records_destroy(&shared->shared);
    records_destroy(&shared->slab_records);
    records_destroy(&shared->blocks);
}

static void forget_user(yard_region *region, uint64_t bit) {
    if ((RELAXED(region->users) & bit) != 0) {
        region->users &= ~bit;
    }
}

static void forget_in_block(void *record, void *bit) {
    forget_user(&((block *)record)->region, *(uint64_t *)bit);
}

static void forget_in_shared(void *record, void *bit) {
    forget_user(&((shared_region *)record)->region, *(uint64_t *)bit);
}

/// Or whoever waits for a region's users would wait for the next queue to have the bit.
static void forget_queue(memory *shared, uint64_t bit) {
    records_each(&shared->blocks, forget_in_block, &bit);
    records_each(&shared->shared, forget_in_shared, &bit);
}

typedef struct whole_runtime {
    yard_runtime runtime;
    memory memory;
} whole_runtime;

yard_status yard_runtime_open(const yard_runtime_options *options, yard_runtime **out) {
    static const yard_runtime_options defaults;
    REQUIRE(out);
    options = options == nullptr ? &defaults : options;
    REQUIRE_UNRESERVED(options);
    whole_runtime *whole = calloc(1, sizeof *whole);
    if (whole == nullptr) {
        return out_of_host_memory();
    }
    whole->runtime.memory = &whole->memory;
    whole->runtime.on_queue_gone = forget_queue;
    whole->runtime.on_work_complete = poison_is_checked() ? poison_settled : nullptr;
    whole->memory.timeline = &whole->runtime.timeline;
    yard_status memory_status = memory_init(&whole->memory, options);
    yard_status status = runtime_init(&whole->runtime, options);
    if (status != YARD_OK || memory_status != YARD_OK) {
        yard_runtime_close(&whole->runtime);
        return status != YARD_OK ? status : memory_status;
    }
    *out = &whole->runtime;
    return YARD_OK;
}

void yard_runtime_close(yard_runtime *runtime) {
    if (runtime == nullptr || runtime_is_inherited(runtime)) {
        return;
    }
    stamp_wait(&runtime->timeline, stamp_now(&runtime->timeline, ALL_QUEUES));
    runtime->on_queue_gone = nullptr;
    memory_destroy(runtime->memory);
    runtime_destroy(runtime);
    free(runtime);
}
