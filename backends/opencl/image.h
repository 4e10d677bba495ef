// What kind of program an image holds.
#pragma once

#include <stddef.h>

typedef enum image_format {
    IMAGE_SOURCE,
    IMAGE_SPIRV,
    IMAGE_BINARY,
    IMAGE_TRUNCATED, ///< Its own lengths reach past its end.
} image_format;

image_format image_format_of(const char *image, size_t size);
