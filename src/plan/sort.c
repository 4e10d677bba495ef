// A stable radix sort.
#include "plan/sort.h"

#include <string.h>

#include "base/checked.h"

constexpr int INSERTION_LIMIT = 40;
/// The counters and the lines being written still fit the first-level cache.
constexpr int MAX_DIGIT_BITS = 11;

static void insertion_sort(keyed *entries, size_t count) {
    for (size_t i = 1; i < count; i++) {
        keyed moving = entries[i];
        size_t slot = i;
        for (; slot > 0 && entries[slot - 1].key > moving.key; slot--) {
            entries[slot] = entries[slot - 1];
        }
        entries[slot] = moving;
    }
}

/// The bits in which keys differ, or 0 if they are in order already.
static uint64_t unsorted_bits(const keyed *entries, size_t count) {
    uint64_t differing = 0;
    bool sorted = true;
    for (size_t i = 1; i < count; i++) {
        differing |= entries[i].key ^ entries[0].key;
        sorted &= entries[i - 1].key <= entries[i].key;
    }
    return sorted ? 0 : differing;
}

static void distribute(const keyed *from, keyed *to, size_t count, unsigned shift, unsigned bits) {
    uint32_t next[1 << MAX_DIGIT_BITS];
    uint32_t mask = (1U << bits) - 1;
    memset(next, 0, sizeof *next << bits);
    for (size_t i = 0; i < count; i++) {
        next[(from[i].key >> shift) & mask]++;
    }
    for (uint32_t digit = 0, start = 0; digit <= mask; digit++) {
        uint32_t size = next[digit];
        next[digit] = start;
        start += size;
    }
    for (size_t i = 0; i < count; i++) {
        to[next[(from[i].key >> shift) & mask]++] = from[i];
    }
}

void sort_with_spare(keyed *entries, size_t count, keyed *spare) {
    if (count <= INSERTION_LIMIT) {
        insertion_sort(entries, count);
        return;
    }
    unsigned bits = MIN(floor_log2(count), MAX_DIGIT_BITS);
    keyed *from = entries;
    keyed *to = spare;
    for (uint64_t left = unsorted_bits(entries, count); left != 0;) {
        unsigned shift = (unsigned)__builtin_ctzll(left);
        distribute(from, to, count, shift, bits);
        left &= ~((((uint64_t)1 << bits) - 1) << shift);
        keyed *filled = to;
        to = from;
        from = filled;
    }
    if (from != entries) {
        memcpy(entries, from, count * sizeof *entries);
    }
}

yard_status sort_keyed(scratch *memory, keyed *entries, size_t count) {
    if (count <= INSERTION_LIMIT) {
        insertion_sort(entries, count);
        return YARD_OK;
    }
    keyed *spare;
    TAKE(memory, spare, count);
    sort_with_spare(entries, count, spare);
    scratch_drop(memory, spare);
    return YARD_OK;
}
