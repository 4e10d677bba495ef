// Tries every offset for every set of families, and then every way to share the families among arenas.
#include "plan/oracle.h"

#include <sys/param.h>

constexpr int SUBSETS = 1 << SAMPLE_BUFFERS;
constexpr int MAX_OFFSET = 200;

typedef struct bytes {
    uint64_t low, high;
} bytes;

typedef struct oracle {
    const yard_problem *problem;
    uint32_t root[SAMPLE_BUFFERS];
    uint64_t shift[SAMPLE_BUFFERS];
    bytes held[SAMPLE_BUFFERS][SAMPLE_TIMES]; ///< By each root's family.
    unsigned roots, fixed_roots;              ///< As sets.
    uint64_t offset[SAMPLE_BUFFERS];
    uint64_t arena_size[SUBSETS], memory_size[SUBSETS];
} oracle;

static bytes held_by(const yard_problem *problem, uint32_t buffer, int64_t time) {
    if (time < problem->lower[buffer] || time >= problem->upper[buffer]) {
        return (bytes){0, 0};
    }
    for (size_t i = 0; i < problem->gap_count && !problem->bins; i++) {
        const yard_gap *gap = &problem->gaps[i];
        if (gap->buffer == buffer && gap->lower <= time && time < gap->upper) {
            return (bytes){gap->window_lower, gap->window_upper};
        }
    }
    return (bytes){0, problem->size[buffer]};
}

/// A family has the whole of its bin from its first moment to its last.
static void fill_tenancy(bytes *held) {
    int first = SAMPLE_TIMES;
    int last = -1;
    for (int time = 0; time < SAMPLE_TIMES; time++) {
        first = held[time].high != 0 ? MIN(first, time) : first;
        last = held[time].high != 0 ? time : last;
    }
    for (int time = first; time <= last; time++) {
        held[time] = (bytes){0, 1};
    }
}

static void oracle_init(oracle *state, const yard_problem *problem) {
    *state = (oracle){.problem = problem};
    for (uint32_t i = 0; i < problem->count; i++) {
        uint32_t root = i;
        for (; problem->parent != nullptr && problem->parent[root] != YARD_NO_INDEX;
             root = problem->parent[root]) {
            state->shift[i] += problem->parent_offset[root];
        }
        state->root[i] = root;
        state->roots |= 1U << root;
        state->fixed_roots |=
            problem->fixed_offset != nullptr && problem->fixed_offset[i] != YARD_NO_OFFSET ? 1U << root : 0;
        for (int time = 0; time < SAMPLE_TIMES; time++) {
            bytes own = held_by(problem, i, time);
            bytes *all = &state->held[root][time];
            if (own.low < own.high) {
                all->low =
                    all->high == 0 ? own.low + state->shift[i] : MIN(all->low, own.low + state->shift[i]);
                all->high = MAX(all->high, own.high + state->shift[i]);
            }
        }
    }
    for (uint32_t root = 0; root < problem->count && problem->bins; root++) {
        fill_tenancy(state->held[root]);
    }
}

static bool allows_offset(const oracle *state, uint32_t root, uint64_t offset) {
    const yard_problem *problem = state->problem;
    bool allowed = offset % MAX(problem->min_alignment, 1) == 0 && (!problem->bins || offset == 0) &&
                   (problem->max_arena_size == 0 || offset + problem->size[root] <= problem->max_arena_size);
    for (uint32_t i = 0; i < problem->count && allowed; i++) {
        uint64_t own = offset + state->shift[i];
        allowed = state->root[i] != root ||
                  ((problem->alignment == nullptr || own % MAX(problem->alignment[i], 1) == 0) &&
                   (problem->fixed_offset == nullptr || problem->fixed_offset[i] == YARD_NO_OFFSET ||
                    problem->fixed_offset[i] == own));
    }
    return allowed;
}

static bool allows_memory(const oracle *state, uint32_t root, uint32_t memory) {
    bool is_tied = false;
    for (uint32_t i = 0; i < state->problem->count && state->problem->memory != nullptr; i++) {
        if (state->root[i] == root && state->problem->memory[i] != YARD_NO_INDEX) {
            if (state->problem->memory[i] != memory) {
                return false;
            }
            is_tied = true;
        }
    }
    return is_tied || memory == 0 || !(state->fixed_roots >> root & 1);
}

static bool collides(const oracle *state, uint32_t root, unsigned others) {
    for (; others != 0; others &= others - 1) {
        int other = __builtin_ctz(others);
        for (int time = 0; time < SAMPLE_TIMES; time++) {
            bytes a = state->held[root][time];
            bytes b = state->held[other][time];
            if (a.high != 0 && b.high != 0 && a.low + state->offset[root] < b.high + state->offset[other] &&
                b.low + state->offset[other] < a.high + state->offset[root]) {
                return true;
            }
        }
    }
    return false;
}

/// Fixed families go first, then the largest, which only makes failures come sooner.
static uint32_t next_root(const oracle *state, unsigned left) {
    left = left & state->fixed_roots ? left & state->fixed_roots : left;
    uint32_t best = 0;
    for (uint32_t root = 1; root < SAMPLE_BUFFERS; root++) {
        if ((left >> root & 1) &&
            (!(left >> best & 1) || state->problem->size[root] > state->problem->size[best])) {
            best = root;
        }
    }
    return best;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool fits(oracle *state, unsigned placed, unsigned left, uint64_t capacity) {
    if (left == 0) {
        return true;
    }
    uint32_t root = next_root(state, left);
    for (uint64_t offset = 0; offset + state->problem->size[root] <= capacity; offset++) {
        state->offset[root] = offset;
        if (!collides(state, root, placed) && allows_offset(state, root, offset) &&
            fits(state, placed | 1U << root, left & ~(1U << root), capacity)) {
            return true;
        }
    }
    return false;
}

/// No set takes less than its subsets do, or than its load.
static uint64_t least_arena(oracle *state, unsigned set) {
    uint64_t size = 0;
    uint64_t loads[SAMPLE_TIMES] = {};
    for (unsigned left = set; left != 0; left &= left - 1) {
        int root = __builtin_ctz(left);
        size = MAX(size, state->arena_size[set & ~(1U << root)]);
        for (int time = 0; time < SAMPLE_TIMES; time++) {
            loads[time] += state->held[root][time].high - state->held[root][time].low;
            size = MAX(size, loads[time]);
        }
    }
    uint64_t limit = state->problem->max_arena_size != 0 ? state->problem->max_arena_size : MAX_OFFSET;
    limit = state->problem->bins ? MIN(limit, 5) : limit;
    while (size <= limit && !fits(state, 0, set, size)) {
        size++;
    }
    return size <= limit ? size : IMPOSSIBLE;
}

static uint64_t add(uint64_t a, uint64_t b) {
    return a == IMPOSSIBLE || b == IMPOSSIBLE ? IMPOSSIBLE : a + b;
}

/// The least that a set takes in one memory. Its first arena has all the fixed families.
static uint64_t least_memory(const oracle *state, unsigned set) {
    uint64_t least = state->arena_size[set];
    bool splits = state->problem->bins || state->problem->max_arena_size != 0;
    for (unsigned first = (set - 1) & set; first != 0 && splits; first = (first - 1) & set) {
        if ((set & ~first & state->fixed_roots) == 0) {
            least = MIN(least, add(state->arena_size[first], state->memory_size[set & ~first]));
        }
    }
    return least;
}

static uint64_t capacity_of(const yard_problem *problem, uint32_t memory) {
    uint64_t capacity = problem->memory_count != 0 ? problem->memories[memory].capacity : problem->capacity;
    return capacity != 0 ? capacity : IMPOSSIBLE - 1;
}

/// `code` has a digit for each buffer, which for a root is its memory.
static truth judge_assignment(const oracle *state, uint32_t code, uint32_t memory_count) {
    const yard_problem *problem = state->problem;
    unsigned sets[SAMPLE_MEMORIES] = {};
    uint32_t memory_of[SAMPLE_BUFFERS];
    for (uint32_t i = 0; i < problem->count; i++, code /= memory_count) {
        memory_of[i] = code % memory_count;
        if (state->root[i] == i ? !allows_memory(state, i, memory_of[i]) : memory_of[i] != 0) {
            return (truth){IMPOSSIBLE, IMPOSSIBLE};
        }
        sets[memory_of[i]] |= state->roots & 1U << i;
    }
    truth result = {0, 0};
    for (uint32_t i = 0; i < problem->count && problem->memory_count != 0; i++) {
        result.cost += problem->weight[i] * problem->memories[memory_of[state->root[i]]].cost;
    }
    for (uint32_t memory = 0; memory < memory_count; memory++) {
        result.size = add(result.size, state->memory_size[sets[memory]]);
        result.cost =
            state->memory_size[sets[memory]] > capacity_of(problem, memory) ? IMPOSSIBLE : result.cost;
    }
    return result;
}

truth oracle_solve(const yard_problem *problem) {
    oracle state;
    oracle_init(&state, problem);
    for (unsigned set = 1; set < SUBSETS; set++) {
        if ((set & ~state.roots) == 0) {
            state.arena_size[set] = least_arena(&state, set);
            state.memory_size[set] = least_memory(&state, set);
        }
    }
    uint32_t memory_count = MAX((uint32_t)problem->memory_count, 1);
    uint32_t codes = 1;
    for (size_t i = 0; i < problem->count; i++) {
        codes *= memory_count;
    }
    truth best = {IMPOSSIBLE, IMPOSSIBLE};
    for (uint32_t code = 0; code < codes; code++) {
        truth one = judge_assignment(&state, code, memory_count);
        best = (truth){MIN(best.size, one.size), MIN(best.cost, one.cost)};
    }
    return best;
}

static bool accepts_buffer(const oracle *state, const yard_placement *at, uint32_t buffer) {
    const yard_problem *problem = state->problem;
    uint32_t root = state->root[buffer];
    bool splits = problem->bins || problem->max_arena_size != 0;
    bool valid = at->offset[buffer] == at->offset[root] + state->shift[buffer] &&
                 at->arena[buffer] == at->arena[root] && at->memory[buffer] < MAX(problem->memory_count, 1) &&
                 (splits || at->arena[buffer] == at->memory[buffer]) &&
                 allows_offset(state, root, at->offset[root]) &&
                 allows_memory(state, root, at->memory[buffer]);
    unsigned neighbours = 0;
    for (uint32_t other = 0; other < problem->count; other++) {
        bool shares_arena = at->arena[other] == at->arena[buffer];
        bool shares_memory = at->memory[other] == at->memory[buffer];
        valid &= shares_memory || !shares_arena;
        valid &= !(state->fixed_roots >> root & 1) || !shares_memory || at->arena[other] >= at->arena[buffer];
        neighbours |= shares_arena && state->root[other] != root ? 1U << state->root[other] : 0;
    }
    return valid && !collides(state, root, neighbours);
}

bool oracle_accepts(const yard_problem *problem, const yard_placement *placement) {
    oracle state;
    oracle_init(&state, problem);
    uint64_t arena_sizes[2 * SAMPLE_BUFFERS] = {};
    uint64_t used[SAMPLE_MEMORIES] = {};
    for (uint32_t i = 0; i < problem->count; i++) {
        state.offset[i] = placement->offset[i];
    }
    for (uint32_t i = 0; i < problem->count; i++) {
        if (!accepts_buffer(&state, placement, i)) {
            return false;
        }
        uint64_t *size = &arena_sizes[placement->arena[i]];
        used[placement->memory[i]] += MAX(*size, placement->offset[i] + problem->size[i]) - *size;
        *size = MAX(*size, placement->offset[i] + problem->size[i]);
        if (used[placement->memory[i]] > capacity_of(problem, placement->memory[i])) {
            return false;
        }
    }
    return true;
}
