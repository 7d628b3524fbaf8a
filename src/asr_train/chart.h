/* Curves and heat maps, with their axes. */
#pragma once

#include "asr_train/canvas.h"
#include "nn/pictures.h"

typedef struct Captions {
    const char *title;
    const char *across; /* that axis counts in whole numbers */
    const char *up;
} Captions;

typedef struct Curve {
    const char *name;
    const Points *points; /* finite, from left to right */
    int hue;              /* curves of one hue belong together, and the pale one is the lesser */
    bool pale;
} Curve;

/* With a legend. Curves without points are left out. */
Canvas chart_curves(Captions captions, const Curve *curves, size_t count);

/* The panels side by side, each from 0 to its own highest value. `row_names` may be NULL. */
Canvas chart_heat(Captions captions, const Picture *picture, const Strings *row_names);

/* The probability of each class along the frames, with its name at each of its peaks. The first
 * class is the blank. */
Canvas chart_posteriors(Captions captions, const Picture *picture, const Strings *class_names);
