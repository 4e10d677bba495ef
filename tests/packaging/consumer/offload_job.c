// A user's program on the Offload API: moves data to the first device and back.
#include <OffloadAPI.h>
#include <stdio.h>

/// Keeps the first device and the host.
static bool note_device(ol_device_handle_t next, void *context) {
    ol_device_handle_t *found = context;
    ol_device_type_t type = OL_DEVICE_TYPE_LAST;
    found[0] = found[0] != NULL ? found[0] : next;
    found[1] = next;
    return olGetDeviceInfo(next, OL_DEVICE_INFO_TYPE, sizeof type, &type) == OL_SUCCESS &&
           type != OL_DEVICE_TYPE_HOST;
}

int main(void) {
    char sent[] = "there and back", received[sizeof sent] = "";
    ol_device_handle_t found[2] = {NULL, NULL};
    void *buffer = NULL;
    bool failed = olInit() || olIterateDevices(note_device, found) ||
                  olMemAlloc(found[0], OL_ALLOC_TYPE_DEVICE, sizeof sent, &buffer) ||
                  olMemcpy(NULL, buffer, found[0], sent, found[1], sizeof sent) ||
                  olMemcpy(NULL, received, found[1], buffer, found[0], sizeof sent) || olShutDown();
    puts(received);
    return failed;
}
