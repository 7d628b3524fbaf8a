/* What a model computes, under the names and in the layouts that its peer's own results have. */
#pragma once

#include "models/model.h"

/* All zeros is empty. */
typedef struct Results {
    ARRAY(StoredTensor) tensors;
    ARRAY(float *) values;
} Results;

/* Takes the name, and returns the place for the values. */
float *results_add(Results *results, const char *name, Shape shape);
/* From one training pass: loss, loss.HEAD, gradient.NAME and statistic.NAME. */
void results_add_pass(Results *results, const Model *model, Graph *g, const Example *examples,
                      int count);
/* As a safetensors file. */
bool results_write(Results *results, const char *path, Error *error);
void results_free(Results *results);
