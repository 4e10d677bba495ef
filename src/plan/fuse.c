// Stacks and chains blocks in turn, since each kind of join makes new ones of the other kind possible.
//
// A block that is fixed or has its own alignment cannot be fused, yet it may lie between two that look as if
// they could. So it takes part as a ghost: what is joined with a ghost stays separate, and becomes one too.
#include "plan/fuse.h"

constexpr int MAX_ROUNDS = 24;
constexpr uint64_t WORK_PER_BLOCK = 60;

typedef struct fuser {
    planner *self;
    uint32_t skipped;
    block *blocks;    ///< With all that was joined to them, ghosts too.
    uint32_t *parent; ///< What a block was joined to, or itself.
    bool *is_ghost;
    uint32_t *loose; ///< The rectangles that are their own parents, in random order.
    uint32_t loose_count;
    /// The same without the joins of ghosts, and the guests of those joins in order.
    block *fused;
    uint32_t *host;
    uint64_t *shift;
    uint32_t *guests;
    uint32_t guest_count;
    keyed *order, *spare;
} fuser;

static bool skips(fuser *state) {
    return draw_below(&state->self->random, 64) < state->skipped;
}

static void join(fuser *state, uint32_t host, uint32_t guest, uint64_t shift) {
    block *whole = &state->blocks[host];
    const block *part = &state->blocks[guest];
    whole->end = part->end;
    whole->size = shift + part->size;
    whole->extent = MAX(whole->extent, shift + part->extent);
    state->parent[guest] = host;
    state->is_ghost[host] |= state->is_ghost[guest];
    if (!state->is_ghost[host]) {
        state->fused[host] = *whole;
        state->host[guest] = host;
        state->shift[guest] = shift;
        state->guests[state->guest_count++] = guest;
    }
}

static void forget_joined(fuser *state) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < state->loose_count; i++) {
        state->loose[kept] = state->loose[i];
        kept += state->parent[state->loose[i]] == state->loose[i];
    }
    state->loose_count = kept;
}

static void stack_twins(fuser *state) {
    keyed *order = state->order;
    for (uint32_t i = 0; i < state->loose_count; i++) {
        const block *item = &state->blocks[state->loose[i]];
        order[i] = (keyed){(uint64_t)item->first << 32 | item->end, state->loose[i]};
    }
    sort_with_spare(order, state->loose_count, state->spare);
    for (uint32_t i = state->loose_count; i-- > 1;) {
        state->is_ghost[order[i - 1].item] |=
            order[i].key == order[i - 1].key && state->is_ghost[order[i].item];
    }
    for (uint32_t i = 1; i < state->loose_count; i++) {
        if (order[i].key == order[i - 1].key && !skips(state)) {
            uint32_t host = state->parent[order[i - 1].item];
            join(state, host, order[i].item, state->blocks[host].size);
        }
    }
    forget_joined(state);
}

/// Sorts the ends of blocks by size and section, with deaths before births. An item's low bit marks a birth.
static void order_ends(fuser *state) {
    keyed *order = state->order;
    size_t count = (size_t)2 * state->loose_count;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index = state->loose[i / 2];
        uint32_t section = i % 2 ? state->blocks[index].first : state->blocks[index].end;
        order[i] = (keyed){(uint64_t)2 * section + i % 2, 2 * index + i % 2};
    }
    sort_with_spare(order, count, state->spare);
    for (size_t i = 0; i < count; i++) {
        order[i].key = state->blocks[order[i].item / 2].size;
    }
    sort_with_spare(order, count, state->spare);
}

static void chain_successors(fuser *state) {
    order_ends(state);
    keyed *dead = state->spare; // A stack of the blocks that might be taken over.
    size_t depth = 0;
    for (size_t i = 0; i < (size_t)2 * state->loose_count; i++) {
        keyed event = state->order[i];
        uint32_t index = event.item / 2;
        if (event.item % 2 == 0) {
            dead[depth++] = (keyed){event.key, state->parent[index]};
        } else if (depth > 0 && dead[depth - 1].key == event.key &&
                   state->blocks[dead[depth - 1].item].end == state->blocks[index].first && !skips(state)) {
            join(state, dead[--depth].item, index, 0);
        }
    }
    forget_joined(state);
}

static yard_status fuser_open(scratch *memory, const packing *original, fuser *state) {
    size_t count = original->count;
    TAKE(memory, state->blocks, count);
    TAKE(memory, state->parent, count);
    TAKE(memory, state->is_ghost, count);
    TAKE(memory, state->fused, count);
    TAKE(memory, state->host, count);
    TAKE_ZEROED(memory, state->shift, count);
    TAKE(memory, state->guests, count);
    TAKE_ZEROED(memory, state->loose, count);
    TAKE(memory, state->order, 2 * count);
    TAKE(memory, state->spare, 2 * count);
    for (uint32_t i = 0; i < count; i++) {
        state->blocks[i] = state->fused[i] = original->blocks[i];
        state->parent[i] = state->host[i] = i;
        state->is_ghost[i] = !is_plain(original, &original->blocks[i]);
        if (original->blocks[i].piece_count == 0) {
            uint32_t slot = draw_below(&state->self->random, state->loose_count + 1);
            state->loose[state->loose_count++] = state->loose[slot];
            state->loose[slot] = i;
        }
    }
    return YARD_OK;
}

yard_status fuse(planner *self, const packing *original, uint32_t skipped, fusion *out) {
    fuser state = {.self = self, .skipped = skipped};
    YARD_TRY(fuser_open(&self->memory, original, &state));
    for (uint32_t round = 0, before = UINT32_MAX; round < MAX_ROUNDS && state.loose_count < before; round++) {
        before = state.loose_count;
        self->work += WORK_PER_BLOCK * before;
        stack_twins(&state);
        chain_successors(&state);
    }
    uint32_t *roots = state.loose;
    uint32_t root_count = 0;
    TAKE(&self->memory, out->group, original->count);
    for (uint32_t i = 0; i < original->count; i++) {
        if (state.host[i] == i) {
            out->group[i] = root_count;
            roots[root_count++] = i;
        }
    }
    while (state.guest_count > 0) {
        uint32_t guest = state.guests[--state.guest_count];
        out->group[guest] = out->group[state.host[guest]];
        state.shift[guest] += state.shift[state.host[guest]];
    }
    out->shift = state.shift;
    packing grown = *original;
    grown.blocks = state.fused;
    return packing_select(&self->memory, &grown, roots, root_count, &out->problem);
}
