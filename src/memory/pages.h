// Backing a large range of addresses page by page, and lending idle pages to other addresses.
//
// The range is cut into slots of one page each. A slot is in use while a block touches it. A page may be
// mapped at several slots, and serves at most one of them at a time. Mappings stay when a page moves on, so a
// workload that repeats itself soon needs no driver calls.
#pragma once

#include "device/queue.h"

/// Says which pending work the new user of some memory is sure to come after.
typedef struct claim {
    const backlog *freed;    ///< The pool's.
    uint64_t own_bit;        ///< All work of this queue.
    const backlog *followed; ///< The work for which a wait has been put in that queue, or null.
    size_t ceiling;          ///< The most that the pool may hold for this user.
} claim;

static inline bool claim_covers(const claim *user, stamp work) {
    QUEUES_EACH(other, backlog_holders(user->freed, work) & ~user->own_bit) {
        if (user->followed == nullptr ||
            user->followed->times[other] < MIN(work.time, user->freed->times[other])) {
            return false;
        }
    }
    return true;
}

/// Why an attempt ran out of memory.
typedef enum obstacle {
    OBSTACLE_MEMORY, ///< The driver's or the host's.
    OBSTACLE_LIMIT,
    OBSTACLE_ADDRESSES,
} obstacle;

/// What a pool has taken from the driver.
typedef struct holdings {
    size_t held, peak_held;
    uint64_t driver_calls;
    obstacle obstacle;
} holdings;

static inline yard_status fail_at_limit(holdings *own) {
    own->obstacle = OBSTACLE_LIMIT;
    return yard_fail(YARD_OUT_OF_MEMORY, "the pool is at its limit");
}

typedef struct page {
    uint64_t handle;
    struct slot *slot;    ///< The one that it serves, or last served.
    struct slot *aliases; ///< All those where it is mapped.
    stamp inherited;      ///< The work that used it through other slots.
    uint64_t quote;       ///< The last quote that counted on it.
    list in_idle;
} page;

typedef struct slot {
    page *page;
    struct slot *next_alias;
    stamp used; ///< The work that has used these addresses.
    size_t blocks;
    bool ever_mapped;
} slot;

typedef struct pages {
    yard_device *device;
    holdings *holdings;
    const backlog *freed;
    void *reservation;
    char *base; ///< Null unless addresses are reserved.
    size_t size;
    unsigned page_shift;
    slot *slots;
    list idle; ///< Longest idle first.
    size_t count, active, peak_active;
    size_t mappings;
    uint64_t quotes;
    VECTOR(page *) chosen; ///< Scratch space for pages_attach().
    VECTOR(uint64_t) handles;
} pages;

/// The quote for addresses that the user cannot have yet, or not within its ceiling.
constexpr size_t QUOTE_REFUSED = SIZE_MAX;

static inline size_t page_size(const pages *set) {
    return (size_t)1 << set->page_shift;
}

void pages_init(pages *set, yard_device *device, holdings *account, const backlog *freed);

/// Reserves `size` addresses, or as many as can be spared. Small pages waste less, and large ones need fewer
/// driver calls.
yard_status pages_reserve(pages *set, size_t size, bool small);

/// No slot may be in use, and no work pending.
void pages_unreserve(pages *set);

/// How many slots would have to be mapped for a block at these addresses.
size_t pages_quote(pages *set, uintptr_t start, size_t size, const claim *user);

/// The page's edge within a free range at which a block would probably have the lowest quote, or else
/// `start`.
uintptr_t pages_best_start(const pages *set, uintptr_t start, size_t room, size_t size, const claim *user);

/// Backs a block whose quote was not refused.
yard_status pages_attach(pages *set, uintptr_t start, size_t size, const claim *user);

/// Notes that a block is gone, and was last used by `work`.
void pages_detach(pages *set, uintptr_t start, size_t size, stamp work);

/// Gives back idle pages whose work is complete, until at most `keep` bytes are held.
void pages_trim(pages *set, size_t keep);
