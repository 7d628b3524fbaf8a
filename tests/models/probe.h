/* What the programs share that write a model's results, for comparison with its peer's. */
#pragma once

#include "models/results.h"

typedef struct Probe {
    const char *model;
    char *list;
    const char *out; /* a safetensors file */
    char **options;  /* of `train`, as NAME=VALUE, up to a NULL; optional */
    bool admits;     /* the model judges the rows first, as in training */
    bool unlabelled; /* there is no training pass */
    /* Optional. Adds what evaluation computes for one row. */
    void (*add_outputs)(Results *results, const Model *model, Graph *g, const Example *example,
                        int row);
} Probe;

/* The outputs, and then the results of one training pass over all rows, without augmentation.
 * Prints any error, and returns the program's status. */
int probe_run(const Probe *probe);
