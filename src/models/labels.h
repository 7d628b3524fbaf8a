/* A batch's labels, as the losses take them. The lists last until the graph is reset. */
#pragma once

#include "models/frames.h"
#include "ops/alignment.h"

/* Fails, with the cause that a row is left out for, if there are fewer frames than `least`. */
bool labels_have_frames(const Tokens *labels, int least, int frames, Error *cause);

/* The examples of a batch that are labelled. Only validation has others, and there may be none. */
typedef struct Labelled {
    Frames frames;
    const Tokens **texts; /* for each sequence */
    int count;
} Labelled;

/* Example i is sequence i of the frames. */
Labelled labelled_gather(Graph *g, Frames all, const Example *examples);

/* The texts end to end, without scales. */
Labels labels_join(Graph *g, const Tokens *const *texts, int count, int32_t blank);

/* cross_entropy, against targets that spare `smoothing` for the other classes. That may be 0. */
void smoothed_cross_entropy(Graph *g, const Linear *output, Tensor *x, Targets targets,
                            double smoothing, Loss loss);
