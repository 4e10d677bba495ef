// One mock driver as a module, which is the only way to show it to the Offload API.
#include <string.h>

#include "support/mock.h"

const yard_backend *yard_backend_module() {
    size_t index = 0;
    while (strcmp(mock_backends[index]->name, MOCK_NAME) != 0) {
        index++;
    }
    return mock_backends[index];
}
