// A backend module that is the CPU's under another name, with whatever flaw the build asks for.
#include "memyard/backend.h"

typedef enum flaw {
    NONE,
    NO_TABLE,
    NO_COPY,
    NO_DRIVER,
} flaw;

#ifndef FLAW
#define FLAW NONE
#endif
#ifndef MAJOR_AHEAD
#define MAJOR_AHEAD 0
#endif
#ifndef MINOR_AHEAD
#define MINOR_AHEAD 0
#endif
#ifndef ENTRY
#define ENTRY yard_backend_module
#else
YARD_API const yard_backend *ENTRY();
#endif

static yard_status fail_to_start(const yard_backend_host *host, yard_backend_state **out, size_t *count) {
    *out = nullptr;
    *count = 0;
    return host->fail(YARD_DEVICE_ERROR, "the driver is not installed");
}

const yard_backend *ENTRY() {
    static yard_backend table;
    const flaw chosen = FLAW;
    table = *yard_backend_cpu();
    table.name = NAME;
    table.major += MAJOR_AHEAD;
    table.minor += MINOR_AHEAD;
    table.copy = chosen == NO_COPY ? nullptr : table.copy;
    table.start = chosen == NO_DRIVER ? fail_to_start : table.start;
    return chosen == NO_TABLE ? nullptr : &table;
}
