/* ASCII text on a canvas, in a font of plain strokes. Any other character shows as a box. */
#pragma once

#include "asr_train/canvas.h"

enum { LETTER_HEIGHT = 10 }; /* of a capital, in pixels */

typedef enum Anchor { ANCHOR_START, ANCHOR_MIDDLE, ANCHOR_END } Anchor;

typedef struct Lettering {
    Colour colour;
    Anchor anchor; /* the part of the text that lies at the given place */
    bool upwards;
    bool bold;
} Lettering;

int lettering_width(const char *text);

/* The place is half way up the capitals. */
void lettering_draw(Canvas *canvas, Point place, const char *text, Lettering style);
