#include "nn/transducer.h"

#include "ops/movement.h"
#include "ops/pointwise.h"

Tensor *transducer_predict(Graph *g, const Transducer *t, Labels labels,
                           const Sequences *utterances)
{
    Scope scope = scope_open(g);
    Tensor *states = predictor_read(g, &t->predictor, labels, utterances);
    return scope_close(g, scope, linear(g, &t->predictor.output, states));
}

Tensor *transducer_logits(Graph *g, const Transducer *t, Tensor *encoded, const int32_t *frames,
                          Tensor *predicted, const int32_t *rows, int count)
{
    Scope scope = scope_open(g);
    Tensor *x = gather_rows(g, encoded, frames, count);
    x = add(g, x, gather_rows(g, predicted, rows, count));
    x = activate(g, x, t->joint.activation, 0, NULL);
    return scope_close(g, scope, linear(g, &t->joint.output, x));
}
