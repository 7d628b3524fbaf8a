/* A picture in memory, and the smooth strokes that are drawn on it. Places are in pixels from the
 * top left, with whole numbers at the pixels' centres. What falls outside is cut off. */
#pragma once

#include "base/strings.h"

typedef uint32_t Colour; /* 0xRRGGBB */

typedef struct Point {
    double x;
    double y;
} Point;

typedef ARRAY(Point) Points;

typedef struct Canvas {
    int width;
    int height;
    uint8_t *pixels; /* [height, width, 3] */
} Canvas;

void points_free(Points *points);

/* From `from` at 0 to `to` at 1. */
Colour colour_between(Colour from, Colour to, double part);

/* All white. */
Canvas canvas_new(int width, int height);
void canvas_free(Canvas *canvas);

/* Writes a PNG file, whose bytes also fill an empty buffer. */
bool canvas_save(const Canvas *canvas, const char *path, Buffer *png, Error *error);

void canvas_fill(Canvas *canvas, int left, int top, int width, int height, Colour colour);

/* Joins the points with a round pen. A single one gives a dot. */
void canvas_stroke(Canvas *canvas, const Point *points, size_t count, double pen, Colour colour);
