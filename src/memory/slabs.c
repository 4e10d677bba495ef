// Slabs: taking them from the driver or a custom allocator, and giving them back.
#include "base/status.h"
#include "memory/pool.h"

constexpr size_t SLAB_STEP = 64 * KIB;
constexpr size_t SMALLEST_SLAB = 2 * MIB;
constexpr size_t LARGEST_SHARED_SLAB = 64 * MIB;

/// A slab for several blocks is this share of what is held, which bounds the waste.
constexpr int GROWTH_DIVISOR = 8;
constexpr int SMALL_ZONE_DIVISOR = 4; ///< Of a reservation.
constexpr int RESERVATION_FACTOR = 8; ///< Addresses over the device's memory.
/// The nth reservation on a device is at most this over n, if it is a private pool's. So 100,000 of them take
/// under half of a process's 128 TiB.
constexpr uint64_t PRIVATE_ADDRESSES = (uint64_t)4 << 40;

static yard_status take_custom(yard_pool *pool, size_t alignment, slab *made) {
    const yard_allocator *allocator = &pool->allocator;
    YARD_TRY(allocator->allocate(allocator->context, made->size, alignment, &made->handle));
    yard_external external = {.source = allocator->source, .size = made->size};
    yard_status status = YARD_OK;
    if (allocator->region_at == nullptr) {
        external.pointer = made->handle;
    } else {
        status = allocator->region_at(allocator->context, made->handle, 0, &external);
    }
    if (status == YARD_OK && external.read_only) {
        status = yard_fail(YARD_INVALID_ARGUMENT, "a pool's allocator must not give read-only memory");
    }
    if (status == YARD_OK) {
        status = external_import(pool->device, &external, &made->memory, &made->offset);
    }
    if (status != YARD_OK) {
        allocator->free(allocator->context, made->handle);
    }
    return status;
}

static yard_status take_memory(yard_pool *pool, size_t size, size_t alignment, slab *made) {
    yard_device *device = pool->device;
    made->size = size;
    made->offset = 0;
    made->memory = (yard_backend_memory){};
    pool->holdings.driver_calls++;
    YARD_TRY(pool->has_allocator ? take_custom(pool, MAX(alignment, device->info.import_alignment), made)
                                 : device_result(device, device->table->allocate(device->native, pool->kind,
                                                                                 size, &made->memory)));
    made->origin = (uintptr_t)made->memory.pointer;
    pool->holdings.held += size;
    return YARD_OK;
}

static void give_memory(yard_pool *pool, slab *victim) {
    pool->device->table->release(pool->device->native, &victim->memory);
    if (pool->has_allocator) {
        pool->allocator.free(pool->allocator.context, victim->handle);
    }
    pool->holdings.driver_calls++;
    pool->holdings.held -= victim->size;
}

static size_t room_below(const yard_pool *pool, size_t ceiling) {
    return ceiling - MIN(ceiling, pool->holdings.held);
}

/// Takes a slab of the preferred size if there is room for that, else one of just `needed` bytes.
static yard_status take_at_least(yard_pool *pool, const request *wanted, size_t needed, slab *made) {
    uint64_t largest = pool->device->info.max_allocation_size;
    size_t room = room_below(pool, wanted->claim.ceiling);
    if (needed > room) {
        return fail_at_limit(&pool->holdings);
    }
    size_t shared = MIN(MAX(pool->holdings.held / GROWTH_DIVISOR, SMALLEST_SLAB), LARGEST_SHARED_SLAB);
    size_t preferred = align_up(needed <= shared / 2 ? shared : needed, SLAB_STEP);
    if (preferred > needed && preferred <= room && (largest == 0 || preferred <= largest)) {
        yard_status status = take_memory(pool, preferred, wanted->alignment, made);
        if (status != YARD_OUT_OF_MEMORY) {
            return status;
        }
    }
    return take_memory(pool, needed, wanted->alignment, made);
}

static bool has_room_for(const slab *made, const request *wanted) {
    uintptr_t start = slab_start(made);
    return align_up(start, wanted->alignment) - start + wanted->capacity <= made->size;
}

/// Drivers mostly align well enough, and padding can cost a whole page of theirs. So we pad only on need.
static yard_status take_aligned(yard_pool *pool, const request *wanted, slab *made) {
    YARD_TRY(take_at_least(pool, wanted, wanted->capacity, made));
    if (has_room_for(made, wanted)) {
        return YARD_OK;
    }
    give_memory(pool, made);
    return take_at_least(pool, wanted, wanted->capacity + wanted->alignment, made);
}

static yard_status enter_slab(yard_pool *pool, slab *made) {
    memory *shared = pool->memory;
    region_place(&made->extent, pool->device, REGION_POOLED, &made->memory, made->offset);
    // A custom allocator may draw on another of our pools. Lookups then answer for the outer allocation.
    made->indexed = made->memory.pointer != nullptr && !index_holds(&shared->slabs, made->extent.pointer);
    if (made->indexed) {
        YARD_TRY(index_add(&shared->slabs, slab_start(made), made->size, &made->extent));
    }
    region_open(&made->extent, made->size, 0);
    list_append(&pool->slabs, &made->in_pool);
    return YARD_OK;
}

static yard_status fill_slab(yard_pool *pool, const request *wanted, slab *made, block *whole) {
    YARD_TRY(take_aligned(pool, wanted, made));
    yard_status status = enter_slab(pool, made);
    if (status != YARD_OK) {
        give_memory(pool, made);
        return status;
    }
    uintptr_t start = align_up(slab_start(made), pool->alignment);
    size_t size = slab_start(made) + made->size - start;
    whole->range = (range){.start = start, .size = size - size % pool->alignment};
    whole->work = (stamp){};
    whole->slab = made;
    made->zone = wanted->zone;
    made->first = &whole->range;
    return YARD_OK;
}

yard_status slab_add(yard_pool *pool, const request *wanted, range **out) {
    slab *made = records_take(&pool->memory->slab_records);
    block *whole = records_take(&pool->memory->blocks);
    yard_status status = made && whole ? fill_slab(pool, wanted, made, whole) : out_of_host_memory();
    if (status != YARD_OK) {
        records_give(&pool->memory->slab_records, made);
        records_give(&pool->memory->blocks, whole);
        return status;
    }
    *out = &lane_insert(pool, wanted->lane, whole)->range;
    return YARD_OK;
}

static yard_status fill_reserved(yard_pool *pool, zone which, slab *made) {
    const pages *set = &pool->pages;
    size_t border = align_up(set->size - set->size / SMALL_ZONE_DIVISOR, page_size(set));
    made->memory = (yard_backend_memory){nullptr, set->base, set->size, YARD_MEMORY_DEVICE,
                                         device_has(pool->device, YARD_HAS_HOST_ACCESS)};
    made->zone = which;
    made->offset = which == ZONE_LARGE ? 0 : border;
    made->size = which == ZONE_LARGE ? border : set->size - border;
    made->origin = (uintptr_t)set->base;
    made->first = made->last = nullptr;
    YARD_TRY(enter_slab(pool, made));
    pool->reserved[which] = made;
    return YARD_OK;
}

static void unreserve_if_unused(yard_pool *pool) {
    if (pool->reserved[ZONE_LARGE] == nullptr && pool->reserved[ZONE_SMALL] == nullptr) {
        pages_unreserve(&pool->pages);
    }
}

static size_t reservation_size(const yard_pool *pool) {
    uint64_t ample = MIN(pool->device->info.memory_size * RESERVATION_FACTOR, LARGEST_POOL);
    return (size_t)(pool->is_default ? ample
                                     : MIN(ample, PRIVATE_ADDRESSES / (pool->device->reservations + 1)));
}

yard_status pool_reserve(yard_pool *pool, zone which) {
    if (pool->reserved[which] != nullptr) {
        return YARD_OK;
    }
    if (pool->pages.base == nullptr) {
        YARD_TRY(pages_reserve(&pool->pages, reservation_size(pool), pool->limit != 0));
    }
    slab *made = records_take(&pool->memory->slab_records);
    yard_status status = made != nullptr ? fill_reserved(pool, which, made) : out_of_host_memory();
    if (status != YARD_OK) {
        records_give(&pool->memory->slab_records, made);
        unreserve_if_unused(pool);
    }
    return status;
}

/// A checker spends memory on every address that it is told of, and most of a reservation was never backed.
static void pardon_slab(yard_pool *pool, const slab *victim) {
    char *bytes = victim->memory.pointer;
    if (!zone_is_paged(pool, victim->zone)) {
        pardon(pool->memory, bytes + victim->offset, victim->size);
        return;
    }
    const pages *set = &pool->pages;
    for (size_t offset = victim->offset; offset < victim->offset + victim->size; offset += page_size(set)) {
        if (set->slots[offset >> set->page_shift].ever_mapped) {
            pardon(pool->memory, bytes + offset, page_size(set));
        }
    }
}

void slab_destroy(yard_pool *pool, slab *victim) {
    if (pool->checked && victim->memory.host_accessible) {
        pardon_slab(pool, victim);
    }
    for (range *item = victim->first, *next; item != nullptr; item = next) {
        next = item->after;
        if (item->bins != nullptr) {
            bins_remove(item);
        }
        records_give(&pool->memory->blocks, block_of_range(item));
    }
    region_close(&victim->extent, victim->extent.generation);
    if (victim->indexed) {
        index_remove(&pool->memory->slabs, slab_start(victim), victim->size, &victim->extent);
    }
    list_remove(&victim->in_pool);
    if (zone_is_paged(pool, victim->zone)) {
        pool->reserved[victim->zone] = nullptr;
        unreserve_if_unused(pool);
    } else {
        give_memory(pool, victim);
    }
    records_give(&pool->memory->slab_records, victim);
}

static bool slab_is_idle(const yard_pool *pool, const slab *candidate) {
    for (range *item = candidate->first; item != nullptr; item = item->after) {
        if (item->bins == nullptr || !stamp_is_settled(pool->timeline, block_of_range(item)->work)) {
            return false;
        }
    }
    return true;
}

static bool is_unwanted(const yard_pool *pool, const slab *candidate, size_t keep) {
    if (!pool->lends) {
        return pool->holdings.held > keep;
    }
    // Pages are better than a slab. A reservation with none goes too, so that the next can have pages that
    // suit the limit.
    return candidate->zone == ZONE_OVERFLOW || pool->pages.count == 0;
}

void pool_release_idle(yard_pool *pool, size_t keep) {
    pages_trim(&pool->pages, keep);
    LIST_EACH(link, &pool->slabs) {
        slab *candidate = CONTAINER_OF(link, slab, in_pool);
        if (is_unwanted(pool, candidate, keep) && slab_is_idle(pool, candidate)) {
            slab_destroy(pool, candidate);
        }
    }
}
