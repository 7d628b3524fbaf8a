#include "formats/png_file.h"

#include <png.h>

bool png_encode(const uint8_t *pixels, int width, int height, Buffer *file, Error *error)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = width,
                       .height = height,
                       .format = PNG_FORMAT_RGB,
                       .flags = PNG_IMAGE_FLAG_FAST};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    AUTO_FREE char *bytes = allocate(size, 1);
    if (!png_image_write_to_memory(&image, bytes, &size, false, pixels, 0, NULL)) {
        return FAIL(error, "cannot make a PNG: %s", image.message);
    }
    buffer_append(file, bytes, size);
    return true;
}

bool png_measure(const Buffer *file, int *width, int *height)
{
    png_image image = {.version = PNG_IMAGE_VERSION};
    bool ok = png_image_begin_read_from_memory(&image, file->data, file->length);
    *width = (int)image.width;
    *height = (int)image.height;
    png_image_free(&image);
    return ok;
}
