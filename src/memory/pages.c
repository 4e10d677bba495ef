// Page lending.
#include "memory/pages.h"

#include "base/checked.h"
#include "base/status.h"

/// Mapping costs the same for a page of any size, and pages of 8 MiB waste about 1% on training jobs.
constexpr size_t LARGE_PAGE = 8 * MIB;
constexpr size_t LEAST_RESERVATION = 64 * MIB;

constexpr int SLACK_DIVISOR = 150; ///< New pages are preferred to lending up to this share above the peak.
constexpr int LARGE_PAGES_IN_DEVICE = 256;

static const yard_backend_pages *driver(const pages *set) {
    return set->device->table->pages;
}

static bool is_complete(const pages *set, stamp work) {
    return backlog_holders(set->freed, work) == 0;
}

static char *slot_address(const pages *set, const slot *at) {
    return set->base + ((size_t)(at - set->slots) << set->page_shift);
}

static slot *slot_at(const pages *set, uintptr_t address) {
    return &set->slots[(address - (uintptr_t)set->base) >> set->page_shift];
}

static slot *slot_after(const pages *set, uintptr_t start, size_t size) {
    return size == 0 ? slot_at(set, start) : slot_at(set, start + size - 1) + 1;
}

static yard_status try_reserve(pages *set, size_t size) {
    set->size = align_up(size, page_size(set));
    return driver(set)->reserve(set->device->native, set->size + page_size(set), &set->reservation);
}

static void unreserve(pages *set) {
    driver(set)->unreserve(set->device->native, set->reservation, set->size + page_size(set));
}

/// A process may be short of addresses: under `ulimit -v`, under Valgrind, or with a 39-bit kernel. We then
/// take half of what we could, and leave the rest to the program and to other pools.
static yard_status reserve(pages *set, size_t wanted) {
    size_t size = wanted;
    yard_status status = try_reserve(set, size);
    while (status == YARD_OUT_OF_MEMORY && size > LEAST_RESERVATION) {
        size /= 2;
        status = try_reserve(set, size);
    }
    if (status == YARD_OK && size < wanted && size / 2 >= LEAST_RESERVATION) {
        unreserve(set);
        status = try_reserve(set, size / 2);
    }
    if (status != YARD_OK) {
        set->holdings->obstacle = OBSTACLE_ADDRESSES;
        return device_result(set->device, status);
    }
    // The driver aligns only to its granule, and resizable blocks count on whole slots.
    set->base = (char *)align_up((uintptr_t)set->reservation, page_size(set));
    return YARD_OK;
}

void pages_init(pages *set, yard_device *device, holdings *account, const backlog *freed) {
    *set = (pages){.device = device, .holdings = account, .freed = freed};
    list_init(&set->idle);
    set->page_shift =
        device_has(device, YARD_HAS_VIRTUAL_MEMORY) ? floor_log2(driver(set)->granule(device->native)) : 0;
}

yard_status pages_reserve(pages *set, size_t size, bool small) {
    yard_device *device = set->device;
    size_t granule = driver(set)->granule(device->native);
    small = small || device->info.memory_size / LARGE_PAGE < LARGE_PAGES_IN_DEVICE;
    set->page_shift = floor_log2(small ? granule : MAX(granule, LARGE_PAGE));
    YARD_TRY(reserve(set, MAX(size, LEAST_RESERVATION)));
    device->reservations++;
    set->slots = calloc(set->size >> set->page_shift, sizeof *set->slots);
    if (set->slots == nullptr) {
        pages_unreserve(set);
        return out_of_host_memory();
    }
    return YARD_OK;
}

static bool is_idle(const page *candidate) {
    return !list_is_empty(&candidate->in_idle);
}

/// The work that a user of `candidate` at `at` must come after. That of the slot's own blocks is the
/// business of whoever picks the addresses.
static stamp work_before(const pages *set, const page *candidate, const slot *at) {
    return candidate->slot == at || candidate->slot == nullptr
               ? candidate->inherited
               : stamp_join(set->freed->line, candidate->inherited, candidate->slot->used);
}

/// Whether a slot that is not in use can have the page that is mapped there.
static bool can_resume(const pages *set, const slot *at, const claim *user) {
    return at->page != nullptr && is_idle(at->page) && claim_covers(user, work_before(set, at->page, at));
}

/// Unmapping is not ordered with any queue.
static bool can_map(const pages *set, const slot *at) {
    return at->page == nullptr || is_complete(set, at->used);
}

/// The pool may hold slabs as well.
static size_t most_pages(const pages *set, const claim *user) {
    size_t in_slabs = set->holdings->held - (set->count << set->page_shift);
    return (user->ceiling - MIN(user->ceiling, in_slabs)) >> set->page_shift;
}

size_t pages_quote(pages *set, uintptr_t start, size_t size, const claim *user) {
    uint64_t quote = ++set->quotes;
    size_t needed = 0, to_map = 0;
    for (slot *at = slot_at(set, start), *end = slot_after(set, start, size); at < end; at++) {
        if (at->blocks > 0) {
            if (!claim_covers(user, at->page->inherited)) {
                return QUOTE_REFUSED;
            }
            continue;
        }
        needed++;
        if (can_resume(set, at, user) && at->page->quote != quote) {
            at->page->quote = quote; // Two of the block's slots may have the same page, and only one gets it.
        } else if (can_map(set, at)) {
            to_map++;
        } else {
            return QUOTE_REFUSED;
        }
    }
    return set->active + needed > MAX(most_pages(set, user), set->count) ? QUOTE_REFUSED : to_map;
}

static size_t rough_quote(const pages *set, const slot *at, const claim *user) {
    if (at->blocks > 0 || can_resume(set, at, user)) {
        return 0;
    }
    return can_map(set, at) ? 1 : set->size >> set->page_shift;
}

uintptr_t pages_best_start(const pages *set, uintptr_t start, size_t room, size_t size, const claim *user) {
    const slot *first = slot_at(set, start + page_size(set) - 1), *end = slot_at(set, start + room);
    ptrdiff_t width = (ptrdiff_t)divide_up(size, page_size(set));
    uint64_t sum = 0, lowest = UINT64_MAX;
    for (const slot *at = first; at < end && lowest > 0 && width > 0; at++) {
        sum += rough_quote(set, at, user);
        if (at + 1 - first == width) {
            if (sum < lowest) {
                lowest = sum;
                start = (uintptr_t)slot_address(set, first);
            }
            sum -= rough_quote(set, first++, user);
        }
    }
    return start;
}

static void serve(pages *set, page *chosen, slot *at) {
    chosen->inherited = work_before(set, chosen, at);
    chosen->slot = at;
    at->blocks = 1;
}

static void occupy(pages *set, page *chosen) {
    list_remove(&chosen->in_idle);
    set->active++;
}

static void vacate(pages *set, page *chosen) {
    list_append(&set->idle, &chosen->in_idle);
    set->active--;
}

static void unmap(pages *set, slot *at) {
    driver(set)->unmap(set->device->native, slot_address(set, at), page_size(set));
    set->holdings->driver_calls++;
    set->mappings--;
    slot **link = &at->page->aliases;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a slot is among its page's aliases.
    while (*link != at) {
        link = &(*link)->next_alias;
    }
    *link = at->next_alias;
    if (at->page->slot == at) {
        at->page->slot = nullptr;
    }
    at->page = nullptr;
}

static yard_status page_create(pages *set, const claim *user, page **out) {
    if (set->count >= most_pages(set, user)) {
        return fail_at_limit(set->holdings);
    }
    page *created = calloc(1, sizeof *created);
    if (created == nullptr) {
        return out_of_host_memory();
    }
    set->holdings->driver_calls++;
    yard_status status = driver(set)->create(set->device->native, page_size(set), &created->handle);
    if (status != YARD_OK) {
        free(created);
        return device_result(set->device, status);
    }
    list_append(&set->idle, &created->in_idle);
    set->count++;
    set->holdings->held += page_size(set);
    *out = created;
    return YARD_OK;
}

static void page_destroy(pages *set, page *victim) {
    while (victim->aliases != nullptr) {
        unmap(set, victim->aliases);
    }
    driver(set)->destroy(set->device->native, victim->handle, page_size(set));
    set->holdings->driver_calls++;
    set->holdings->held -= page_size(set);
    set->count--;
    list_remove(&victim->in_idle);
    free(victim);
}

/// The page that has been idle longest is the least likely to be wanted back soon.
static page *oldest_idle(const pages *set, const claim *user) {
    LIST_EACH(link, &set->idle) {
        page *candidate = CONTAINER_OF(link, page, in_idle);
        if (claim_covers(user, work_before(set, candidate, nullptr))) {
            return candidate;
        }
    }
    return nullptr;
}

/// Takes `count` pages into `chosen`: lent ones, which keep what is held close to what is live, or new ones.
static yard_status choose_pages(pages *set, size_t count, const claim *user) {
    size_t peak = MAX(set->peak_active, set->active + count);
    size_t allowance = peak + peak / SLACK_DIVISOR;
    YARD_TRY(VECTOR_RESERVE(&set->chosen, count));
    YARD_TRY(VECTOR_RESERVE(&set->handles, count));
    while (set->chosen.count < count) {
        page *next = oldest_idle(set, user);
        if (next == nullptr || set->count < allowance) {
            yard_status status = page_create(set, user, &next);
            if (status != YARD_OK && (next == nullptr || status != YARD_OUT_OF_MEMORY)) {
                return status;
            }
            allowance = status == YARD_OK ? allowance : 0;
            set->holdings->obstacle = OBSTACLE_MEMORY;
        }
        occupy(set, next);
        set->handles.items[set->chosen.count] = next->handle;
        set->chosen.items[set->chosen.count++] = next;
    }
    return YARD_OK;
}

/// Maps the last `count` chosen pages at neighbouring slots.
static yard_status map_run(pages *set, slot *first, size_t count) {
    size_t from = set->chosen.count - count;
    for (size_t i = 0; i < count; i++) {
        if (first[i].page != nullptr) {
            unmap(set, &first[i]);
        }
    }
    set->holdings->driver_calls += count;
    YARD_TRY(device_result(set->device, driver(set)->map(set->device->native, slot_address(set, first),
                                                         set->handles.items + from, count, page_size(set))));
    for (size_t i = 0; i < count; i++) {
        page *chosen = set->chosen.items[from + i];
        first[i].page = chosen;
        first[i].ever_mapped = true;
        first[i].next_alias = chosen->aliases;
        chosen->aliases = &first[i];
        serve(set, chosen, &first[i]);
    }
    set->mappings += count;
    set->chosen.count = from;
    return YARD_OK;
}

static yard_status map_missing(pages *set, slot *first, slot *end) {
    while (set->chosen.count > 0) {
        while (end[-1].blocks > 0) {
            end--;
        }
        slot *run = end;
        while (run > first && run[-1].blocks == 0) {
            run--;
        }
        YARD_TRY(map_run(set, run, (size_t)(end - run)));
    }
    return YARD_OK;
}

static void leave_slot(pages *set, slot *at) {
    if (--at->blocks == 0) {
        vacate(set, at->page);
    }
}

static void abandon_attach(pages *set, slot *first, slot *end) {
    for (; first < end; first++) {
        if (first->blocks > 0) {
            leave_slot(set, first);
        }
    }
    while (set->chosen.count > 0) {
        page *chosen = set->chosen.items[--set->chosen.count];
        vacate(set, chosen);
        if (chosen->aliases == nullptr && is_complete(set, chosen->inherited)) {
            page_destroy(set, chosen);
        }
    }
}

yard_status pages_attach(pages *set, uintptr_t start, size_t size, const claim *user) {
    slot *first = slot_at(set, start), *end = slot_after(set, start, size);
    size_t missing = 0;
    bool mappable = true;
    for (slot *at = first; at < end; at++) {
        if (at->blocks > 0) {
            at->blocks++;
        } else if (can_resume(set, at, user)) {
            occupy(set, at->page);
            serve(set, at->page, at);
        } else {
            missing++;
            // Work that has ended since the quote may have let an earlier slot take this one's page.
            mappable = mappable && can_map(set, at);
        }
    }
    if (missing > 0) {
        yard_status status = mappable ? choose_pages(set, missing, user) : fail_at_limit(set->holdings);
        status = status == YARD_OK ? map_missing(set, first, end) : status;
        if (status != YARD_OK) {
            abandon_attach(set, first, end);
            return status;
        }
    }
    set->peak_active = MAX(set->peak_active, set->active);
    return YARD_OK;
}

void pages_detach(pages *set, uintptr_t start, size_t size, stamp work) {
    for (slot *at = slot_at(set, start), *end = slot_after(set, start, size); at < end; at++) {
        if (work.queues != 0) {
            at->used = stamp_join(set->freed->line, at->used, work);
        }
        leave_slot(set, at);
    }
}

void pages_trim(pages *set, size_t keep) {
    LIST_EACH(link, &set->idle) {
        page *candidate = CONTAINER_OF(link, page, in_idle);
        // What it inherited includes the work at all its other slots.
        if (set->holdings->held > keep && is_complete(set, work_before(set, candidate, nullptr))) {
            page_destroy(set, candidate);
        }
    }
    set->peak_active = MIN(set->peak_active, set->count);
}

void pages_unreserve(pages *set) {
    LIST_EACH(link, &set->idle) {
        page_destroy(set, CONTAINER_OF(link, page, in_idle));
    }
    unreserve(set);
    free(set->slots);
    VECTOR_FREE(&set->chosen);
    VECTOR_FREE(&set->handles);
    set->device->reservations--;
    pages_init(set, set->device, set->holdings, set->freed);
}
