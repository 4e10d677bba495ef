// Merges the constraints of each family into those of one block, and refuses contradictions.
#include "plan/model.h"

#include <inttypes.h>
#include <string.h>

#include "plan/bins.h"
#include "plan/clashes.h"

/// The x below `modulus` with x * value = 1 (mod modulus). The two are coprime, and below 2^32.
static uint64_t modular_inverse(uint64_t value, uint64_t modulus) {
    int64_t factor = 0;
    int64_t next_factor = 1;
    for (uint64_t rest = modulus; value != 0;) {
        int64_t following = factor - (int64_t)(rest / value) * next_factor;
        uint64_t remainder = rest % value;
        factor = next_factor;
        next_factor = following;
        rest = value;
        value = remainder;
    }
    return (uint64_t)(factor < 0 ? factor + (int64_t)modulus : factor);
}

/// Narrows a block's offsets to those that are `phase` modulo `alignment`, by the Chinese remainder theorem.
static yard_status narrow_offsets(block *item, uint64_t alignment, uint64_t phase) {
    if (alignment > item->alignment) { // Stepping by the larger keeps the products below within 64 bits.
        block narrower = {.alignment = item->alignment, .phase = item->phase};
        item->alignment = alignment;
        item->phase = phase;
        alignment = narrower.alignment;
        phase = narrower.phase;
    }
    if (alignment == 1) {
        return YARD_OK;
    }
    uint64_t shared = greatest_common_divisor(item->alignment, alignment);
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): an alignment is at least 1.
    uint64_t missing = (phase + alignment - item->phase % alignment) % alignment;
    uint64_t steps = alignment / shared;
    uint64_t combined;
    if (missing % shared != 0) {
        return YARD_INVALID_ARGUMENT;
    }
    if (ckd_mul(&combined, item->alignment, steps) || combined >= ADDRESS_LIMIT) {
        return YARD_OVERFLOW;
    }
    uint64_t inverse = modular_inverse(item->alignment / shared % steps, steps);
    item->phase += item->alignment * (missing / shared * inverse % steps);
    item->alignment = combined;
    return YARD_OK;
}

static yard_status merge_alignment(model *out, uint32_t buffer, uint64_t alignment) {
    const yard_problem *problem = out->work.problem;
    uint64_t shift = shift_of(&out->work, buffer);
    block *item = &out->whole.blocks[block_of(out, buffer)];
    yard_status status = narrow_offsets(item, alignment, round_up(shift, alignment) - shift);
    if (status == YARD_OK && problem->bins && item->phase != 0) {
        status = YARD_INVALID_ARGUMENT;
    }
    if (status == YARD_OK) {
        return YARD_OK;
    }
    return yard_fail(status,
                     "buffer %s cannot be aligned to %" PRIu64 " at byte %" PRIu64
                     " of %s, given the other constraints on that buffer",
                     buffer_label(problem, buffer).text, alignment, shift,
                     buffer_label(problem, root_of(&out->work, buffer)).text);
}

/// Names `buffer` and the first of its family that has a tie, or else a fixed offset.
static yard_status fail_in_family(const model *source, uint32_t buffer, bool is_tie) {
    const yard_problem *problem = source->work.problem;
    uint32_t other = 0;
    while (block_of(source, other) != block_of(source, buffer) ||
           (is_tie ? tie_of(problem, other) == YARD_NO_INDEX
                   : fixed_offset_of(problem, other) == YARD_NO_OFFSET)) {
        other++;
    }
    return yard_fail(YARD_INVALID_ARGUMENT,
                     "buffers %s and %s are aliases of one root, but their %s disagree",
                     buffer_label(problem, other).text, buffer_label(problem, buffer).text,
                     is_tie ? "memories" : "fixed offsets");
}

static yard_status merge_fixed_offset(model *out, uint32_t buffer) {
    const yard_problem *problem = out->work.problem;
    block *item = &out->whole.blocks[block_of(out, buffer)];
    uint64_t fixed = problem->fixed_offset[buffer];
    uint64_t shift = shift_of(&out->work, buffer);
    if (fixed < shift) {
        return yard_fail(YARD_INVALID_ARGUMENT,
                         "alias %s is fixed at %" PRIu64 ", which would put %s before the start of the arena",
                         buffer_label(problem, buffer).text, fixed,
                         buffer_label(problem, root_of(&out->work, buffer)).text);
    }
    if (is_fixed(item)) {
        return item->phase == fixed - shift ? YARD_OK : fail_in_family(out, buffer, false);
    }
    if (align_block(item, fixed - shift) != fixed - shift) {
        return yard_fail(YARD_INVALID_ARGUMENT,
                         "buffer %s is fixed at %" PRIu64 ", which breaks an alignment of %" PRIu64,
                         buffer_label(problem, buffer).text, fixed, item->alignment);
    }
    item->alignment = 0;
    item->phase = fixed - shift;
    return YARD_OK;
}

static yard_status merge_offset_rules(model *out) {
    const yard_problem *problem = out->work.problem;
    if (problem->min_alignment >= ADDRESS_LIMIT) {
        return yard_fail(YARD_OVERFLOW, "the least alignment must be below 2^63");
    }
    for (uint32_t i = 0; i < problem->count; i++) {
        if (root_of(&out->work, i) == i) {
            out->whole.blocks[block_of(out, i)] =
                (block){.extent = problem->size[i], .alignment = min_alignment_of(problem, i)};
        }
    }
    for (uint32_t i = 0; i < problem->count && problem->alignment != nullptr; i++) {
        YARD_TRY(merge_alignment(out, i, alignment_of(problem, i)));
    }
    for (uint32_t i = 0; i < problem->count && problem->fixed_offset != nullptr; i++) {
        if (problem->fixed_offset[i] != YARD_NO_OFFSET) {
            YARD_TRY(merge_fixed_offset(out, i));
        }
    }
    return YARD_OK;
}

static yard_status merge_ties(scratch *memory, model *out) {
    const yard_problem *problem = out->work.problem;
    TAKE(memory, out->tie, out->whole.count);
    memset(out->tie, 0xff, out->whole.count * sizeof *out->tie);
    for (uint32_t i = 0; i < problem->count; i++) {
        uint32_t *tie = &out->tie[block_of(out, i)];
        if (*tie == YARD_NO_INDEX) {
            *tie = tie_of(problem, i);
        } else if (tie_of(problem, i) != YARD_NO_INDEX && tie_of(problem, i) != *tie) {
            return fail_in_family(out, i, true);
        }
    }
    for (uint32_t i = 0; i < out->whole.count; i++) {
        out->tie[i] = out->tie[i] == YARD_NO_INDEX && is_fixed(&out->whole.blocks[i]) ? 0 : out->tie[i];
    }
    return YARD_OK;
}

static yard_status merge_weights(scratch *memory, model *out) {
    const yard_problem *problem = out->work.problem;
    uint64_t dearest = 1;
    for (uint32_t i = 0; i < problem->memory_count; i++) {
        dearest = MAX(dearest, cost_of(problem, i));
    }
    TAKE_ZEROED(memory, out->weight, out->whole.count);
    uint64_t room = UINT64_MAX / dearest;
    for (uint32_t i = 0; i < problem->count; i++) {
        if (weight_of(problem, i) > room) {
            return yard_fail(YARD_OVERFLOW, "the weights times a cost of %" PRIu64 " pass 2^64 at buffer %s",
                             dearest, buffer_label(problem, i).text);
        }
        room -= weight_of(problem, i);
        out->weight[block_of(out, i)] += weight_of(problem, i);
    }
    return YARD_OK;
}

static yard_status merge_hints(scratch *memory, model *out) {
    const uint64_t *hint = out->work.problem->hint;
    TAKE(memory, out->hint, out->whole.count);
    memset(out->hint, 0xff, out->whole.count * sizeof *out->hint);
    for (uint32_t i = 0; i < out->work.count; i++) {
        if (hint[i] != YARD_NO_OFFSET && hint[i] >= shift_of(&out->work, i)) {
            out->hint[block_of(out, i)] = hint[i] - shift_of(&out->work, i);
        }
    }
    return YARD_OK;
}

/// Bounds every address that a method can reach, so that none of them has to check its arithmetic.
static yard_status check_extents(const model *source) {
    const yard_problem *problem = source->work.problem;
    // Skipping to the next arena wastes addresses, but less than three times those of the block that skips.
    unsigned bits = problem->max_arena_size != 0 ? 61 : 63;
    uint64_t stacked = 0;
    uint64_t fixed_top = 0;
    for (uint32_t i = 0; i < problem->count; i++) {
        const block *item = &source->whole.blocks[block_of(source, i)];
        if (root_of(&source->work, i) != i) {
            continue;
        }
        if (problem->max_arena_size != 0 && item->phase + item->extent > problem->max_arena_size) {
            return yard_fail(YARD_INVALID_ARGUMENT,
                             "buffer %s needs an arena of %" PRIu64 " bytes, but the limit is %" PRIu64,
                             buffer_label(problem, i).text, item->phase + item->extent,
                             problem->max_arena_size);
        }
        fixed_top = is_fixed(item) ? MAX(fixed_top, item->phase + item->extent) : fixed_top;
        uint64_t total;
        if (ckd_add(&stacked, stacked, is_fixed(item) ? 0 : item->extent + item->alignment - 1) ||
            ckd_add(&total, stacked, fixed_top) || total >> bits != 0) {
            return yard_fail(YARD_OVERFLOW, "laid end to end, the buffers up to %s take 2^%u bytes or more",
                             buffer_label(problem, i).text, bits);
        }
    }
    return YARD_OK;
}

static yard_status check_fixed_overlaps(scratch *memory, const model *source, holdings held) {
    holdings fixed = {};
    TAKE(memory, fixed.items, held.count);
    for (size_t i = 0; i < held.count; i++) {
        holding part = held.items[i];
        uint32_t index = block_of(source, part.owner);
        if (is_fixed(&source->whole.blocks[index])) {
            part.low += source->whole.blocks[index].phase;
            part.high += source->whole.blocks[index].phase;
            part.arena = source->tie != nullptr ? source->tie[index] : 0;
            fixed.items[fixed.count++] = part;
        }
    }
    clash first;
    YARD_TRY(find_first_clash(memory, fixed, &first));
    scratch_drop(memory, fixed.items);
    return first.found ? fail_on_clash(YARD_INVALID_ARGUMENT, "fixed buffers", source->work.problem, &first)
                       : YARD_OK;
}

static yard_status number_blocks(scratch *memory, model *out) {
    out->whole.count = out->work.count;
    if (out->work.root == nullptr) {
        return YARD_OK;
    }
    TAKE(memory, out->block_of, out->work.count);
    out->whole.count = 0;
    for (uint32_t i = 0; i < out->work.count; i++) {
        out->block_of[i] = out->work.root[i] == i ? out->whole.count++ : YARD_NO_INDEX;
    }
    for (uint32_t i = 0; i < out->work.count; i++) {
        out->block_of[i] = out->block_of[out->work.root[i]];
    }
    return YARD_OK;
}

static yard_status shape_model(scratch *memory, model *out) {
    holdings held;
    YARD_TRY(holdings_of_families(memory, &out->work, &held));
    if (out->work.problem->fixed_offset != nullptr) {
        YARD_TRY(check_fixed_overlaps(memory, out, held));
    }
    for (size_t i = 0; i < held.count && out->block_of != nullptr; i++) {
        held.items[i].owner = out->block_of[held.items[i].owner];
    }
    YARD_TRY(packing_build(memory, held, &out->whole));
    scratch_drop(memory, held.items);
    return YARD_OK;
}

bool may_overload(const model *source) {
    bool is_over = false;
    for (uint32_t i = 0; i < memory_count_of(source->work.problem); i++) {
        is_over |= source->whole.max_load > capacity_of(source->work.problem, i);
    }
    return is_over;
}

/// How long it takes from a halt to the caller's plan, in quarters of the time that the model takes.
/// Measured on a million buffers.
static unsigned finishing_quarters(const model *source) {
    const yard_problem *problem = source->work.problem;
    return 3 + (problem->memory_count > 1 ? 6 : 0) + (problem->max_arena_size != 0 ? 2 : 0) +
           (may_overload(source) ? 3 : 0);
}

static yard_status bound_model(planner *self, model *out) {
    const yard_problem *problem = out->work.problem;
    if (problem->bins) {
        YARD_TRY(bins_lower_bound(self, &out->whole, &out->lower_bound));
        out->whole.lower_bound = out->lower_bound;
        return YARD_OK;
    }
    // Every further arena saves the padding of its topmost block.
    bool one_arena = problem->memory_count <= 1 && problem->max_arena_size == 0;
    out->whole.lower_bound = MAX(out->whole.lower_bound, out->whole.max_load);
    out->lower_bound = one_arena ? out->whole.lower_bound : out->whole.max_load;
    return YARD_OK;
}

yard_status model_build(planner *self, const yard_problem *problem, model *out) {
    scratch *memory = &self->memory;
    *out = (model){};
    YARD_TRY(workload_open(memory, problem, &out->work));
    YARD_TRY(number_blocks(memory, out));
    TAKE(memory, out->whole.blocks, out->whole.count);
    YARD_TRY(merge_offset_rules(out));
    YARD_TRY(check_extents(out));
    if (problem->memory_count != 0) {
        YARD_TRY(merge_ties(memory, out));
        YARD_TRY(merge_weights(memory, out));
    }
    if (problem->hint != nullptr) {
        YARD_TRY(merge_hints(memory, out));
    }
    YARD_TRY(shape_model(memory, out));
    planner_set_pace(self, out->whole.rectangle_count, finishing_quarters(out));
    return bound_model(self, out);
}
