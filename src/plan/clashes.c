// Sweeps through time with the live holdings in address order, so only neighbours need comparing.
#include "plan/clashes.h"

#include <inttypes.h>

#include "base/checked.h"

constexpr int MAX_LEVELS = 6; ///< Of 64 bits a word, enough for 2^32 members.

/// A set of small numbers. A bit on one level says that a word on the level below is not zero.
typedef struct ordered_set {
    uint64_t *words[MAX_LEVELS];
    unsigned levels;
} ordered_set;

typedef struct sweep {
    const holding *items;
    keyed *by_address;
    uint32_t *rank; ///< Each holding's place in `by_address`.
    ordered_set live;
    clash_judge judge;
    void *context;
} sweep;

static yard_status set_open(scratch *memory, size_t bound, ordered_set *set) {
    set->levels = 0;
    do {
        bound = bound / 64 + 1;
        TAKE_ZEROED(memory, set->words[set->levels], bound);
        set->levels++;
    } while (bound > 1);
    return YARD_OK;
}

static void set_add(ordered_set *set, uint32_t member) {
    for (unsigned level = 0; level < set->levels; level++, member /= 64) {
        set->words[level][member / 64] |= (uint64_t)1 << (member % 64);
    }
}

static void set_remove(ordered_set *set, uint32_t member) {
    for (unsigned level = 0; level < set->levels; level++, member /= 64) {
        set->words[level][member / 64] &= ~((uint64_t)1 << (member % 64));
        if (set->words[level][member / 64] != 0) {
            return;
        }
    }
}

static uint32_t nearest_bit(uint64_t word, bool upward) {
    return upward ? (uint32_t)__builtin_ctzll(word) : floor_log2(word);
}

/// The nearest member above or below `number`, or YARD_NO_INDEX.
static uint32_t set_neighbour(const ordered_set *set, uint32_t number, bool upward) {
    for (unsigned level = 0; level < set->levels; level++, number /= 64) {
        uint64_t below = ((uint64_t)1 << (number % 64)) - 1;
        uint64_t word = set->words[level][number / 64] & (upward ? ~below << 1 : below);
        if (word != 0) {
            number = number / 64 * 64 + nearest_bit(word, upward);
            while (level-- > 0) {
                number = number * 64 + nearest_bit(set->words[level][number], upward);
            }
            return number;
        }
    }
    return YARD_NO_INDEX;
}

static yard_status rank_by_address(scratch *memory, holdings held, sweep *state) {
    keyed *order;
    TAKE(memory, order, held.count);
    TAKE(memory, state->rank, held.count);
    for (uint32_t i = 0; i < held.count; i++) {
        order[i] = (keyed){held.items[i].low, i};
    }
    YARD_TRY(sort_keyed(memory, order, held.count));
    for (size_t i = 0; i < held.count; i++) {
        order[i].key = held.items[order[i].item].arena;
    }
    YARD_TRY(sort_keyed(memory, order, held.count));
    for (uint32_t i = 0; i < held.count; i++) {
        state->rank[order[i].item] = i;
    }
    state->by_address = order;
    return YARD_OK;
}

/// The rank of a live holding that clashes with holding `index`, or YARD_NO_INDEX.
static uint32_t find_resident(const sweep *state, uint32_t index) {
    const holding *arrival = &state->items[index];
    for (int side = 0; side < 2; side++) {
        uint32_t rank = set_neighbour(&state->live, state->rank[index], side == 1);
        if (rank != YARD_NO_INDEX) {
            const holding *other = &state->items[state->by_address[rank].item];
            if (other->arena == arrival->arena && other->low < arrival->high && arrival->low < other->high) {
                return rank;
            }
        }
    }
    return YARD_NO_INDEX;
}

/// False if the judge says to stop.
static bool admit(sweep *state, uint32_t index) {
    for (uint32_t rank = find_resident(state, index); rank != YARD_NO_INDEX;
         rank = find_resident(state, index)) {
        const holding *resident = &state->items[state->by_address[rank].item];
        ruling decision = state->judge(state->context, resident, &state->items[index]);
        if (decision != RULING_DROP_RESIDENT) {
            return decision != RULING_STOP;
        }
        set_remove(&state->live, rank);
    }
    set_add(&state->live, state->rank[index]);
    return true;
}

yard_status judge_clashes(scratch *memory, holdings held, clash_judge judge, void *context) {
    size_t mark = scratch_mark(memory);
    sweep state = {.items = held.items, .judge = judge, .context = context};
    timeline events;
    YARD_TRY(rank_by_address(memory, held, &state));
    YARD_TRY(set_open(memory, held.count, &state.live));
    YARD_TRY(timeline_open(memory, held, &events));
    uint32_t index;
    for (bool is_birth; timeline_next(&events, &index, &is_birth);) {
        if (!is_birth) {
            set_remove(&state.live, state.rank[index]);
        } else if (!admit(&state, index)) {
            break;
        }
    }
    scratch_rewind(memory, mark);
    return YARD_OK;
}

static ruling record_clash(void *context, const holding *resident, const holding *arrival) {
    *(clash *)context = (clash){true, *resident, *arrival};
    return RULING_STOP;
}

yard_status find_first_clash(scratch *memory, holdings held, clash *out) {
    out->found = false;
    return judge_clashes(memory, held, record_clash, out);
}

yard_status fail_on_clash(yard_status status, const char *subject, const yard_problem *problem,
                          const clash *first) {
    return yard_fail(status, "%s %s and %s overlap at time %" PRId64 ", from byte %" PRIu64 " to %" PRIu64,
                     subject, buffer_label(problem, first->resident.owner).text,
                     buffer_label(problem, first->arrival.owner).text, first->arrival.lower,
                     MAX(first->resident.low, first->arrival.low),
                     MIN(first->resident.high, first->arrival.high));
}
