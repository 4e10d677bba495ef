// A user's static program with a backend linked in. BACKEND names the function that gives its table.
#include <memyard/backend.h>
#include <stdio.h>

int main(void) {
    const yard_backend *backend = BACKEND();
    yard_runtime_options options = {.backends = &backend, .backend_count = 1};
    yard_runtime *runtime = NULL;
    yard_backend_info info;
    if (yard_runtime_open(&options, &runtime) != YARD_OK ||
        yard_backend_describe(runtime, 0, &info) != YARD_OK) {
        fprintf(stderr, "%s\n", yard_error_message());
        return 1;
    }
    printf("%s is %s\n", info.name, info.path == NULL ? "linked in" : "a module");
    yard_runtime_close(runtime);
    return 0;
}
