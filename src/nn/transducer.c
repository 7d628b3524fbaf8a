#include "nn/transducer.h"

#include <string.h>

#include "ops/movement.h"
#include "ops/pointwise.h"

enum { NO_TOKEN = -1 };

Tensor *transducer_predict(Graph *g, const Transducer *t, Labels labels,
                           const Sequences *utterances)
{
    AUTO_FREE int32_t *lengths = allocate(utterances->count, sizeof *lengths);
    for (int i = 0; i < utterances->count; i++) {
        lengths[i] = labels.lengths[i] + 1;
    }
    Scope scope = scope_open(g);
    const Sequences *steps = sequences_new(g, utterances->count, lengths, utterances->keys);
    AUTO_FREE int32_t *inputs = allocate(steps->rows, sizeof *inputs);
    for (int i = 0; i < steps->count; i++) {
        int start = steps->starts[i];
        inputs[start] = NO_TOKEN;
        memcpy(inputs + start + 1, labels.tokens + start - i, labels.lengths[i] * sizeof *inputs);
    }
    Tensor *x = gather_rows(g, t->embedding, inputs, steps->rows);
    for (int i = 0; i < t->layer_count; i++) {
        x = dropout(g, rnn(g, &t->layers[i], x, steps), t->dropout, steps);
    }
    return scope_close(g, scope, linear(g, &t->from_predictor, x));
}

Predictions predictions_new(Graph *g, const Transducer *t, int count)
{
    Predictions predictions = {.predicted = tensor_hold(g, count, t->from_predictor.weight->rows)};
    for (int i = 0; i < t->layer_count; i++) {
        int width = t->layers[i].hidden.weight->cols;
        predictions.layers[i].output = tensor_hold(g, count, width);
        predictions.layers[i].cell = tensor_hold(g, count, width);
    }
    AUTO_FREE int32_t *everyone = allocate(count, sizeof *everyone);
    AUTO_FREE int32_t *nothing = allocate(count, sizeof *nothing);
    for (int i = 0; i < count; i++) {
        everyone[i] = i;
        nothing[i] = NO_TOKEN;
    }
    predictions_advance(g, t, &predictions, everyone, nothing, count);
    return predictions;
}

void predictions_free(Graph *g, Predictions *predictions)
{
    for (int i = 0; i < MAX_PREDICTOR_LAYERS; i++) {
        tensor_release(g, predictions->layers[i].output);
        tensor_release(g, predictions->layers[i].cell);
    }
    tensor_release(g, predictions->predicted);
    *predictions = (Predictions){0};
}

void predictions_advance(Graph *g, const Transducer *t, Predictions *predictions,
                         const int32_t *who, const int32_t *tokens, int count)
{
    Scope scope = scope_open(g);
    Tensor *x = gather_rows(g, t->embedding, tokens, count);
    for (int i = 0; i < t->layer_count; i++) {
        const RnnState *all = &predictions->layers[i];
        RnnState state = {gather_rows(g, all->output, who, count)};
        state.cell = gather_rows(g, all->cell, who, count);
        state = rnn_step(g, &t->layers[i], x, state);
        store_rows(g, all->output, who, state.output);
        store_rows(g, all->cell, who, state.cell);
        x = state.output;
    }
    store_rows(g, predictions->predicted, who, linear(g, &t->from_predictor, x));
    scope_close(g, scope, NULL);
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
