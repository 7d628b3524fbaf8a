#include "nn/predictor.h"

#include <string.h>

#include "ops/movement.h"
#include "ops/pointwise.h"

enum { NO_TOKEN = -1 };

/* Row 0 where there is no token, and zeros elsewhere. It has no gradient. */
static Tensor *embed_starts(Graph *g, const Predictor *p, const int32_t *inputs, int count)
{
    AUTO_FREE int32_t *rows = allocate(count, sizeof *rows);
    for (int i = 0; i < count; i++) {
        rows[i] = inputs[i] == NO_TOKEN ? 0 : NO_TOKEN;
    }
    return gather_fixed_rows(g, p->embedding, rows, count);
}

Tensor *predictor_read(Graph *g, const Predictor *p, Labels labels, const Sequences *utterances)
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
    Tensor *x = gather_rows(g, p->embedding, inputs, steps->rows);
    if (p->starts_from_row_0) {
        x = add(g, x, embed_starts(g, p, inputs, steps->rows));
    }
    if (p->embedding_dropout > 0) { /* so that a network without it takes no site */
        x = dropout(g, x, p->embedding_dropout, steps);
    }
    for (int i = 0; i < p->layer_count; i++) {
        x = dropout(g, rnn(g, &p->layers[i], x, steps), p->dropout, steps);
    }
    return scope_close(g, scope, x);
}

Predictions predictions_hold(Graph *g, const Predictor *p, int count)
{
    Predictions predictions = {.predicted = tensor_hold(g, count, p->output.weight->rows)};
    for (int i = 0; i < p->layer_count; i++) {
        int width = p->layers[i].hidden.weight->cols;
        predictions.layers[i].output = tensor_hold(g, count, width);
        if (p->layers[i].kind == CELL_LSTM) {
            predictions.layers[i].cell = tensor_hold(g, count, width);
        }
    }
    return predictions;
}

Predictions predictions_new(Graph *g, const Predictor *p, int count)
{
    Predictions predictions = predictions_hold(g, p, count);
    AUTO_FREE int32_t *everyone = allocate(count, sizeof *everyone);
    AUTO_FREE int32_t *starts = allocate(count, sizeof *starts);
    for (int i = 0; i < count; i++) {
        everyone[i] = i;
        starts[i] = p->starts_from_row_0 ? 0 : NO_TOKEN;
    }
    predictions_advance(g, p, &predictions, everyone, everyone, starts, count);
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

void predictions_advance(Graph *g, const Predictor *p, Predictions *predictions,
                         const int32_t *from, const int32_t *to, const int32_t *tokens, int count)
{
    Scope scope = scope_open(g);
    Tensor *x = gather_rows(g, p->embedding, tokens, count);
    for (int i = 0; i < p->layer_count; i++) {
        const RnnState *all = &predictions->layers[i];
        RnnState state = {gather_rows(g, all->output, from, count)};
        state.cell = all->cell ? gather_rows(g, all->cell, from, count) : NULL;
        state = rnn_step(g, &p->layers[i], x, state);
        store_rows(g, all->output, to, state.output);
        if (all->cell) {
            store_rows(g, all->cell, to, state.cell);
        }
        x = state.output;
    }
    store_rows(g, predictions->predicted, to, linear(g, &p->output, x));
    scope_close(g, scope, NULL);
}
