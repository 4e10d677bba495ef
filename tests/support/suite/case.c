// The list of cases, and the checks that decide how one goes on.
#include "support/suite/sweeper.h"

test_case *suite_cases;
const suite_sweeper *sweeper;

void suite_add(test_case *entry) {
    test_case **end = &suite_cases;
    while (*end != nullptr) {
        end = &(*end)->next;
    }
    *end = entry;
}

void suite_skip() {
    subject.was_skipped = true;
    skip();
    unreachable();
}

checked_call checked_begin(const char *text, const char *file, int line) {
    checked_call call = {text, file, line};
    if (sweeper != nullptr) {
        sweeper->begin(&call);
    }
    return call;
}

bool checked_repeats(checked_call *call, yard_status actual, yard_status expected, const char *words) {
    call_verdict verdict = sweeper != nullptr ? sweeper->end(call, actual) : VERDICT_CHECK;
    if (verdict == VERDICT_CHECK) {
        check_status(actual, expected, words, call->file, call->line);
    }
    return verdict == VERDICT_REPEAT;
}

bool is_sweeping() {
    return sweeper != nullptr;
}

void end_if_disturbed() {
    if (sweeper != nullptr) {
        sweeper->end_if_disturbed();
    }
}
