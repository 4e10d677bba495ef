// Turns buffers, gaps and aliases into holdings.
#include "plan/holdings.h"

#include "base/checked.h"

/// Appends `next` unless it is empty, or extends the last holding if `next` continues it.
static void append(holdings *held, holding next) {
    if (next.lower >= next.upper || next.low >= next.high) {
        return;
    }
    if (held->count > 0) {
        holding *last = &held->items[held->count - 1];
        if (last->owner == next.owner && last->upper == next.lower && last->low == next.low &&
            last->high == next.high) {
            last->upper = next.upper;
            return;
        }
    }
    held->items[held->count++] = next;
}

yard_status holdings_of_buffers(scratch *memory, const workload *work, holdings *out) {
    const yard_problem *problem = work->problem;
    size_t gap_count = problem->bins ? 0 : problem->gap_count; // A buffer keeps its bin through its gaps.
    *out = (holdings){};
    TAKE(memory, out->items, work->count + 2 * gap_count);
    size_t next_gap = 0;
    for (uint32_t i = 0; i < work->count; i++) {
        int64_t time = problem->lower[i];
        for (; next_gap < gap_count && work->gaps[next_gap].key == i; next_gap++) {
            const yard_gap *gap = &problem->gaps[work->gaps[next_gap].item];
            append(out, (holding){time, gap->lower, 0, problem->size[i], i, 0});
            append(out, (holding){gap->lower, gap->upper, gap->window_lower, gap->window_upper, i, 0});
            time = gap->upper;
        }
        append(out, (holding){time, problem->upper[i], 0, problem->size[i], i, 0});
    }
    return YARD_OK;
}

/// Room to work out the outline of one family. A slice is the time between two of its events.
typedef struct outline {
    keyed *order, *spare;
    int64_t *times;
    uint32_t *slice_at;  ///< For each holding, the slices that start at its birth and at its death.
    uint32_t *unpainted; ///< Leads to the next slice that has no value yet.
    uint64_t *low, *inverted_high;
} outline;

static yard_status outline_open(scratch *memory, size_t events, outline *out) {
    TAKE(memory, out->order, events);
    TAKE(memory, out->spare, events);
    TAKE(memory, out->times, events);
    TAKE(memory, out->slice_at, events);
    TAKE(memory, out->unpainted, events);
    TAKE(memory, out->low, events);
    TAKE(memory, out->inverted_high, events);
    return YARD_OK;
}

static uint32_t next_unpainted(uint32_t *unpainted, uint32_t slice) {
    while (unpainted[slice] != slice) {
        unpainted[slice] = unpainted[unpainted[slice]];
        slice = unpainted[slice];
    }
    return slice;
}

/// Gives each slice the least key in `order` among the holdings that cover it, or UINT64_MAX.
static void paint_least(outline *shape, size_t count, uint64_t *least) {
    sort_with_spare(shape->order, count, shape->spare);
    for (uint32_t slice = 0; slice < 2 * count; slice++) {
        shape->unpainted[slice] = slice;
        least[slice] = UINT64_MAX;
    }
    for (size_t i = 0; i < count; i++) {
        const uint32_t *span = &shape->slice_at[(size_t)2 * shape->order[i].item];
        for (uint32_t slice = next_unpainted(shape->unpainted, span[0]); slice < span[1];
             slice = next_unpainted(shape->unpainted, slice)) {
            least[slice] = shape->order[i].key;
            shape->unpainted[slice] = slice + 1;
        }
    }
}

static void cut_slices(outline *shape, const holding *family, size_t count) {
    for (uint32_t event = 0; event < 2 * count; event++) {
        const holding *member = &family[event / 2];
        shape->order[event] = (keyed){key_of_time(event % 2 ? member->upper : member->lower), event};
    }
    sort_with_spare(shape->order, 2 * count, shape->spare);
    for (uint32_t slice = 0; slice < 2 * count; slice++) {
        uint32_t event = shape->order[slice].item;
        shape->slice_at[event] = slice;
        shape->times[slice] = event % 2 ? family[event / 2].upper : family[event / 2].lower;
    }
}

/// Appends, for each moment, everything from the family's lowest live byte to its highest.
static void append_outline(holdings *out, outline *shape, const holding *family, size_t count) {
    cut_slices(shape, family, count);
    for (uint32_t i = 0; i < count; i++) {
        shape->order[i] = (keyed){family[i].low, i};
    }
    paint_least(shape, count, shape->low);
    for (uint32_t i = 0; i < count; i++) {
        shape->order[i] = (keyed){~family[i].high, i};
    }
    paint_least(shape, count, shape->inverted_high);
    for (size_t slice = 0; slice + 1 < 2 * count; slice++) {
        append(out, (holding){shape->times[slice], shape->times[slice + 1], shape->low[slice],
                              ~shape->inverted_high[slice], family->owner, 0});
    }
}

/// A family has its bin from its first moment to its last.
static void append_tenancy(holdings *out, const workload *work, const holding *family, size_t count) {
    holding whole = {family->lower, family->upper, 0, work->problem->size[family->owner], family->owner, 0};
    for (size_t i = 1; i < count; i++) {
        whole.lower = MIN(whole.lower, family[i].lower);
        whole.upper = MAX(whole.upper, family[i].upper);
    }
    append(out, whole);
}

/// Copies the holdings of buffers so that those of a family are adjacent, and owned by its root.
static yard_status group_by_root(scratch *memory, const workload *work, holdings members, holding **out) {
    keyed *order;
    TAKE(memory, *out, members.count);
    TAKE(memory, order, members.count);
    for (uint32_t i = 0; i < members.count; i++) {
        order[i] = (keyed){work->root[members.items[i].owner], i};
    }
    YARD_TRY(sort_keyed(memory, order, members.count));
    for (size_t i = 0; i < members.count; i++) {
        holding member = members.items[order[i].item];
        member.low += work->shift[member.owner];
        member.high += work->shift[member.owner];
        member.owner = work->root[member.owner];
        (*out)[i] = member;
    }
    scratch_drop(memory, order);
    return YARD_OK;
}

static size_t family_size(const holding *grouped, size_t start, size_t count) {
    size_t end = start + 1;
    while (end < count && grouped[end].owner == grouped[start].owner) {
        end++;
    }
    return end - start;
}

yard_status holdings_of_families(scratch *memory, const workload *work, holdings *out) {
    YARD_TRY(holdings_of_buffers(memory, work, out));
    if (work->root == nullptr) {
        return YARD_OK;
    }
    holdings members = *out;
    out->count = 0;
    TAKE(memory, out->items, 2 * members.count);
    size_t mark = scratch_mark(memory);
    holding *grouped;
    YARD_TRY(group_by_root(memory, work, members, &grouped));
    size_t largest = 0;
    for (size_t start = 0, size = 0; start < members.count; start += size) {
        size = family_size(grouped, start, members.count);
        largest = MAX(largest, size);
    }
    outline shape;
    YARD_TRY(outline_open(memory, 2 * largest, &shape));
    for (size_t start = 0, size = 0; start < members.count; start += size) {
        size = family_size(grouped, start, members.count);
        if (work->problem->bins) {
            append_tenancy(out, work, &grouped[start], size);
        } else {
            append_outline(out, &shape, &grouped[start], size);
        }
    }
    scratch_rewind(memory, mark);
    scratch_drop(memory, members.items);
    return YARD_OK;
}

yard_status timeline_open(scratch *memory, holdings held, timeline *out) {
    *out = (timeline){.count = held.count};
    TAKE(memory, out->births, held.count);
    TAKE(memory, out->deaths, held.count);
    for (uint32_t i = 0; i < held.count; i++) {
        out->births[i] = (keyed){key_of_time(held.items[i].lower), i};
        out->deaths[i] = (keyed){key_of_time(held.items[i].upper), i};
    }
    YARD_TRY(sort_keyed(memory, out->births, held.count));
    return sort_keyed(memory, out->deaths, held.count);
}
