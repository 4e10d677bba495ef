// Host functions that hold a queue up until the test lets it go.
#include "support/suite/gate.h"

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

constexpr int PATIENCE_SECONDS = 20;
/// No sanitizer or emulator slows a real GPU down, and its time is dear.
constexpr int GPU_PATIENCE_SECONDS = 3;
constexpr int POLL_MICROSECONDS = 50;
constexpr int POLLS_BEFORE_GIVING_WAY = 500;
constexpr int DAWDLE_MICROSECONDS = 4000;

struct gate {
    atomic_bool is_open, opens_soon, was_passed;
    time_t patience;
    gate *next;
};

static gate *gates;
static atomic_bool has_given_up;

constexpr size_t TIGHT = 0;
constexpr size_t GAVE_WAY = SIZE_MAX;
static atomic_size_t looseness; ///< One of those, or the occasion of gates_loosen().

void dawdle() {
    usleep(DAWDLE_MICROSECONDS);
}

static yard_status wait_at_gate(void *context) {
    gate *closed = context;
    time_t deadline = time(nullptr) + closed->patience;
    size_t occasion = TIGHT;
    for (int polls = 0; !closed->is_open && !closed->opens_soon && !has_given_up && occasion != GAVE_WAY;) {
        usleep(POLL_MICROSECONDS);
        size_t before = occasion;
        occasion = looseness;
        polls = occasion == before && occasion != TIGHT ? polls + 1 : 0;
        if (polls == POLLS_BEFORE_GIVING_WAY) {
            atomic_compare_exchange_strong(&looseness, &before, GAVE_WAY);
        }
        if (time(nullptr) > deadline) {
            has_given_up = true;
        }
    }
    if (closed->opens_soon) {
        dawdle();
    }
    closed->was_passed = true;
    return YARD_OK;
}

gate *gate_close(yard_queue *queue) {
    gate *closed = scratch(sizeof *closed);
    bool is_gpu = is_backend("cuda") || strstr(subject.info->vendor, "NVIDIA") != nullptr;
    closed->patience = is_gpu ? GPU_PATIENCE_SECONDS : PATIENCE_SECONDS;
    closed->next = gates;
    gates = closed;
    ok(yard_queue_call(queue, wait_at_gate, closed));
    return closed;
}

void gate_open(gate *closed) {
    if (has_given_up) {
        fail_msg("a call blocked behind a host function");
    }
    closed->is_open = true;
}

void gate_open_soon(gate *closed) {
    closed->opens_soon = true;
}

bool gate_was_passed(gate *closed) {
    return closed->was_passed;
}

void gates_open_all() {
    for (; gates != nullptr; gates = gates->next) {
        gates->is_open = true;
    }
}

/// Returns false if the gates have given way.
static bool set_looseness(size_t wanted) {
    size_t present = looseness;
    return present != GAVE_WAY && atomic_compare_exchange_strong(&looseness, &present, wanted);
}

void gates_loosen(size_t occasion) {
    set_looseness(occasion);
}

bool gates_tighten() {
    return !set_looseness(TIGHT);
}

const char *gates_finish() {
    looseness = TIGHT;
    return atomic_exchange(&has_given_up, false) ? "a call blocked behind a host function" : nullptr;
}
