/* What a NeMo model computes in evaluation mode. */
#pragma once

#include "models/results.h"

/* Adds encoded.ROW, and the logits ctc.ROW and joint.ROW. */
void results_add_outputs(Results *results, const Model *model, Graph *g, const Example *example,
                         int row);
