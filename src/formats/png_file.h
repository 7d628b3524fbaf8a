/* PNG pictures, through libpng. */
#pragma once

#include "base/strings.h"

/* Appends the file for rows of red, green and blue bytes. */
bool png_encode(const uint8_t *pixels, int width, int height, Buffer *file, Error *error);

/* From the file's header. False if the bytes are no PNG. */
bool png_measure(const Buffer *file, int *width, int *height);
