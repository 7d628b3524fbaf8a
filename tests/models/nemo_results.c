#include "models/nemo_results.h"

#include "models/nemo/nemo.h"

static void keep(Results *results, Graph *g, const char *kind, int row, const Tensor *x)
{
    float *values =
        results_add(results, string_format("%s.%d", kind, row), (Shape){2, {x->rows, x->cols}});
    graph_download(g, values, x->data, tensor_elements(x) * sizeof *values);
}

static Tensor *whole_joint(Graph *g, const Transducer *t, Frames frames, const Tokens *tokens)
{
    int32_t length = (int32_t)tokens->count;
    Tensor *predicted =
        transducer_predict(g, t, (Labels){tokens->items, &length}, frames.sequences);
    int cells = frames.x->rows * predicted->rows;
    AUTO_FREE int32_t *times = allocate(cells, sizeof *times);
    AUTO_FREE int32_t *steps = allocate(cells, sizeof *steps);
    for (int i = 0; i < cells; i++) {
        times[i] = i / predicted->rows;
        steps[i] = i % predicted->rows;
    }
    return transducer_logits(g, t, linear(g, &t->from_encoder, frames.x), times, predicted, steps,
                             cells);
}

void results_add_outputs(Results *results, const Model *model, Graph *g, const Example *example,
                         int row)
{
    const Nemo *nemo = (const Nemo *)model;
    Frames frames = nemo_encode(nemo, g, example, 1);
    keep(results, g, "encoded", row, frames.x);
    if (nemo->ctc.present) {
        keep(results, g, "ctc", row, ctc_head_logits(g, &nemo->ctc_head, frames));
    }
    if (nemo->rnnt.present) {
        keep(results, g, "joint", row, whole_joint(g, &nemo->transducer, frames, &example->labels));
    }
    graph_reset(g);
}
