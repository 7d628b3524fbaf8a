#include "asr_train/canvas.h"

#include <math.h>
#include <string.h>

#include "base/files.h"
#include "formats/png_file.h"

/* Pixels, from `left` and `top` up to but without `right` and `bottom`. */
typedef struct Box {
    int left;
    int top;
    int right;
    int bottom;
} Box;

void points_free(Points *points)
{
    free(points->items);
    *points = (Points){0};
}

Colour colour_between(Colour from, Colour to, double part)
{
    Colour mixed = 0;
    for (int shift = 0; shift < 24; shift += 8) {
        double start = from >> shift & 0xff;
        mixed |= (Colour)lround(start + part * ((to >> shift & 0xff) - start)) << shift;
    }
    return mixed;
}

Canvas canvas_new(int width, int height)
{
    Canvas canvas = {width, height, allocate((size_t)width * height, 3)};
    memset(canvas.pixels, 0xff, (size_t)width * height * 3);
    return canvas;
}

void canvas_free(Canvas *canvas)
{
    free(TAKE(canvas->pixels));
}

bool canvas_save(const Canvas *canvas, const char *path, Buffer *png, Error *error)
{
    return png_encode(canvas->pixels, canvas->width, canvas->height, png, error) &&
           file_write(path, png->data, png->length, error);
}

static uint8_t *pixel_at(const Canvas *canvas, int x, int y)
{
    return canvas->pixels + 3 * ((size_t)y * canvas->width + x);
}

static void set_pixel(uint8_t *pixel, Colour colour)
{
    pixel[0] = colour >> 16;
    pixel[1] = colour >> 8;
    pixel[2] = colour;
}

void canvas_fill(Canvas *canvas, int left, int top, int width, int height, Colour colour)
{
    for (int y = MAX(top, 0); y < MIN(top + height, canvas->height); y++) {
        for (int x = MAX(left, 0); x < MIN(left + width, canvas->width); x++) {
            set_pixel(pixel_at(canvas, x, y), colour);
        }
    }
}

static int pixel_within(double place, int size)
{
    return (int)fmin(fmax(place, 0), size);
}

static Box box_around(const Canvas *canvas, const Point *points, size_t count, double reach)
{
    Point least = points[0];
    Point most = points[0];
    for (size_t i = 1; i < count; i++) {
        least = (Point){fmin(least.x, points[i].x), fmin(least.y, points[i].y)};
        most = (Point){fmax(most.x, points[i].x), fmax(most.y, points[i].y)};
    }
    return (Box){pixel_within(least.x - reach, canvas->width),
                 pixel_within(least.y - reach, canvas->height),
                 pixel_within(most.x + reach + 1, canvas->width),
                 pixel_within(most.y + reach + 1, canvas->height)};
}

static double distance_from(const Point ends[2], double x, double y)
{
    Point along = {ends[1].x - ends[0].x, ends[1].y - ends[0].y};
    Point away = {x - ends[0].x, y - ends[0].y};
    double square = along.x * along.x + along.y * along.y;
    double part = square > 0 ? (away.x * along.x + away.y * along.y) / square : 0;
    part = MIN(MAX(part, 0), 1);
    away = (Point){away.x - part * along.x, away.y - part * along.y};
    return sqrt(away.x * away.x + away.y * away.y);
}

void canvas_stroke(Canvas *canvas, const Point *points, size_t count, double pen, Colour colour)
{
    if (count == 0) {
        return;
    }
    double reach = pen / 2 + 0.5;
    Box whole = box_around(canvas, points, count, reach);
    size_t width = whole.right - whole.left;
    /* Each pixel is painted once, or the joints would be darker than the lines. */
    AUTO_FREE float *cover = allocate(width * (whole.bottom - whole.top), sizeof *cover);
    for (size_t i = 0; i < count; i++) {
        Point ends[] = {points[i], points[MIN(i + 1, count - 1)]};
        Box box = box_around(canvas, ends, 2, reach);
        for (int y = box.top; y < box.bottom; y++) {
            for (int x = box.left; x < box.right; x++) {
                float *part = &cover[(y - whole.top) * width + (x - whole.left)];
                *part = fmaxf(*part, (float)(reach - distance_from(ends, x, y)));
            }
        }
    }
    const float *part = cover;
    for (int y = whole.top; y < whole.bottom; y++) {
        for (int x = whole.left; x < whole.right; x++, part++) {
            if (*part > 0) {
                uint8_t *pixel = pixel_at(canvas, x, y);
                Colour under = pixel[0] << 16 | pixel[1] << 8 | pixel[2];
                set_pixel(pixel, colour_between(under, colour, fminf(*part, 1)));
            }
        }
    }
}
