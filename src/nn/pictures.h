/* Weights and probabilities of one utterance, brought to the host to be looked at. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"

typedef struct Picture {
    char *name; /* of the layer, as the peer calls it; "" for a model's only attention */
    int panels; /* such as heads */
    int rows;   /* queries, or for CTC frames */
    int cols;
    float *values;       /* [panels, rows, cols] */
    bool of_second_text; /* its rows are the tokens of the example's second voice */
} Picture;

typedef ARRAY(Picture) Pictures;

/* Adds a picture of zeros, and returns its values. */
float *pictures_add(Pictures *pictures, const char *name, int panels, int rows, int cols);
/* The same under the name MODULE and the suffix, for a weight that is named MODULE.LAYER.weight. */
float *pictures_add_beside(Pictures *pictures, const char *weight, const char *suffix, int panels,
                           int rows, int cols);
void pictures_free(Pictures *pictures);
