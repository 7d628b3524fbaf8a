/* A batch's frames on the device. */
#pragma once

#include "models/example.h"
#include "tensor/sequences.h"

typedef struct Frames {
    Tensor *x; /* [frames, width] */
    const Sequences *sequences;
} Frames;

/* A sequence for each example, with its key: `lead` rows, and then its frames. */
const Sequences *frames_describe(Graph *g, const Example *examples, int count, int lead);
/* The examples' features, each after `lead` rows of zeros. All have features. */
Frames frames_upload(Graph *g, const Example *examples, int count, int width, int lead);

/* The sequences that are `kept`. Nothing is copied if all are. */
Frames frames_select(Graph *g, Frames all, const bool *kept);
