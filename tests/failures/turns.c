// Remembers which calls of a case have had their turn to fail.
#include "failures/turns.h"

#include <execinfo.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/random.h"

constexpr int MAX_FRAMES = 48;
constexpr size_t FIRST_CAPACITY = 1024;

typedef struct stack {
    void *frames[MAX_FRAMES];
    int depth;
} stack;

typedef struct turn {
    uint64_t key; ///< 0 in an empty entry.
    size_t attempt, occurrences, failures;
} turn;

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static turn *table;
static size_t capacity, count, max_repeats;
static stack latest;

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker marks the ends of the program's own code.
extern const char __executable_start[], etext[];

static uint64_t key_of(const stack *calls, size_t step) {
    uint64_t key = step;
    for (int i = 0; i < calls->depth; i++) {
        uintptr_t address = (uintptr_t)calls->frames[i];
        if (address < (uintptr_t)__executable_start || address >= (uintptr_t)etext) {
            key = random_next(&key) ^ address;
        }
    }
    return random_next(&key) | 1;
}

static turn *entry_for(uint64_t key) {
    size_t index = (size_t)(key >> 1) % capacity;
    while (table[index].key != 0 && table[index].key != key) {
        index = (index + 1) % capacity;
    }
    return &table[index];
}

static void grow() {
    turn *old = table;
    size_t old_capacity = capacity;
    capacity = capacity == 0 ? FIRST_CAPACITY : 2 * capacity;
    table = calloc(capacity, sizeof *table);
    if (table == nullptr) {
        abort();
    }
    for (size_t i = 0; i < old_capacity; i++) {
        if (old[i].key != 0) {
            *entry_for(old[i].key) = old[i];
        }
    }
    free(old);
}

static turn *turn_of(uint64_t key) {
    if (2 * count >= capacity) {
        grow();
    }
    turn *found = entry_for(key);
    count += found->key == 0;
    found->key = key;
    return found;
}

void turns_reset(size_t repeats) {
    free(table);
    table = nullptr;
    capacity = count = 0;
    max_repeats = repeats;
    latest.depth = 0;
}

bool turn_take(size_t step, size_t attempt, bool may_fail) {
    stack calls;
    calls.depth = backtrace(calls.frames, MAX_FRAMES);
    pthread_mutex_lock(&guard);
    turn *own = turn_of(key_of(&calls, step));
    own->occurrences = own->attempt == attempt ? own->occurrences + 1 : 1;
    own->attempt = attempt;
    bool is_due = may_fail && own->occurrences > own->failures && own->failures < max_repeats;
    if (is_due) {
        own->failures++;
        latest = calls;
    }
    pthread_mutex_unlock(&guard);
    return is_due;
}

void turns_print_latest() {
    backtrace_symbols_fd(latest.frames, latest.depth, STDERR_FILENO);
}
