// Any command line is refused or gives options that the planner and the JSON report can take.
#include <limits.h>
#include <math.h>
#include <string.h>

#include "fuzzer.h"
#include "options.h"

constexpr int MAX_ARGUMENTS = 200;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *line = strndup((const char *)data, size), *rest = line;
    char *arguments[MAX_ARGUMENTS + 1] = {"plan"};
    int count = 1;
    while (rest != nullptr && count < MAX_ARGUMENTS) {
        arguments[count++] = strsep(&rest, " ");
    }
    options given = {};
    if (options_parse(count, arguments, UINT_MAX, &given) == YARD_OK) {
        EXPECT(given.limits.capacity <= INT64_MAX && given.pool_limit <= INT64_MAX);
        EXPECT(isfinite(given.planning.time_limit) && given.planning.time_limit >= 0);
        EXPECT(given.planning.strategy != YARD_STRATEGY_CALLBACK);
        for (size_t i = 0; i < given.limits.memory_count; i++) {
            EXPECT(*given.limits.memories[i].name != '\0' && given.limits.memories[i].capacity <= INT64_MAX);
        }
    }
    free(line);
    return 0;
}
