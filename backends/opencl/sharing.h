// Memory that crosses to or from others, never by a copy.
#pragma once

#include "memory.h"

yard_status sharing_import(yard_backend_device *device, const yard_external *external,
                           yard_backend_memory *out, size_t *offset);
yard_status sharing_export_native(yard_backend_device *device, yard_backend_address at, yard_external *out);
