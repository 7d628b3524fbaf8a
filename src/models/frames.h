/* A batch's frames on the device. */
#pragma once

#include "models/example.h"
#include "tensor/sequences.h"

typedef struct Frames {
    Tensor *x; /* [frames, width] */
    const Sequences *sequences;
} Frames;

/* The examples' features, each after `lead` rows of zeros. All have features. */
Frames frames_upload(Graph *g, const Example *const *examples, int count, int width, int lead);
