// How test_failures takes over the running of cases and the checking of their calls.
#pragma once

#include "support/suite.h"

typedef enum call_verdict {
    VERDICT_CHECK, ///< Its result must be what the case expects.
    VERDICT_REPEAT,
    VERDICT_GO_ON,
} call_verdict;

typedef struct suite_sweeper {
    /// Runs the case as often as it takes.
    void (*run)(const char *device, const test_case *entry);
    /// Follows `run`, also when the case failed or was skipped.
    void (*stop)();
    void (*report)();
    void (*begin)(checked_call *call);
    call_verdict (*end)(checked_call *call, yard_status status);
    void (*end_if_disturbed)();
} suite_sweeper;

/// Null in every other program.
extern const suite_sweeper *sweeper;
