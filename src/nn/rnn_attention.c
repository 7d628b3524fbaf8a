#include "nn/rnn_attention.h"

#include "ops/pointwise.h"
#include "ops/slices.h"

static Tensor *project(Graph *g, const RnnAttention *layer, const Linear *projection, Tensor *x)
{
    Activation activation = layer->scoring == SCORING_DOT ? ACTIVATION_TANH : ACTIVATION_NONE;
    return linear_fused(g, projection, x, (Epilogue){activation});
}

const HeadSource *rnn_attention_prepare(Graph *g, const RnnAttention *layer, Tensor *frames)
{
    /* Every step adds to their gradient, which a narrower type could not bear. */
    frames = frames->dtype == DTYPE_F32 ? frames : join_cols(g, &frames, 1);
    HeadSource *sources = arena_allocate(&g->arena, layer->head_count, sizeof *sources);
    for (int i = 0; i < layer->head_count; i++) {
        const RnnHead *head = &layer->heads[i];
        sources[i].keys = head->key.weight ? project(g, layer, &head->key, frames) : NULL;
        sources[i].values = head->value.weight ? linear(g, &head->value, frames) : frames;
    }
    return sources;
}

static Tensor *even_weights(Graph *g, const Outlook *outlook, int cols)
{
    AUTO_FREE float *values = allocate((size_t)outlook->places * cols, sizeof *values);
    float *value = values;
    for (int query = 0; query < outlook->count; query++) {
        for (int i = 0; i < outlook->lengths[query] * cols; i++) {
            *value++ = 1 / (float)outlook->lengths[query];
        }
    }
    Tensor *weights = tensor_new(g, outlook->places, cols);
    tensor_write(g, weights, 0, outlook->places, values);
    return weights;
}

/* NULL for a head that keeps no trace. */
static Tensor *cues_from(Graph *g, const RnnHead *head, const Outlook *outlook, Tensor *trace)
{
    if (!head->filter.weight) {
        return trace;
    }
    Scope scope = scope_open(g);
    Tensor *windows = span_windows(g, outlook, trace, head->reach);
    return scope_close(g, scope, linear(g, &head->filter, windows));
}

static Tensor *score(Graph *g, const RnnAttention *layer, const RnnHead *head, Tensor *keys,
                     const Outlook *outlook, Tensor *state, HeadState *past)
{
    Tensor *query = project(g, layer, &head->query, state);
    if (layer->scoring == SCORING_DOT) {
        return dot_scores(g, outlook, query, keys);
    }
    Tensor *cues = cues_from(g, head, outlook, past->trace);
    if (head->summary.input.weight) {
        Tensor *peaks = activate(g, span_maxima(g, outlook, TAKE(cues)), ACTIVATION_RELU, 0, NULL);
        past->summary = rnn_step(g, &head->summary, peaks, past->summary);
        query = add(g, query, past->summary.output);
    }
    return additive_scores(g, &head->additive, outlook, query, keys, cues);
}

static Tensor *extend_trace(Graph *g, const RnnAttention *layer, Tensor *trace, Tensor *weights)
{
    if (layer->trace == TRACE_COVERAGE) {
        return add(g, trace, weights);
    }
    if (layer->depth == 1) {
        return weights;
    }
    Scope scope = scope_open(g);
    Tensor *steps[] = {slice_cols(g, trace, 1, layer->depth - 1), weights};
    return scope_close(g, scope, join_cols(g, steps, COUNT_OF(steps)));
}

static Tensor *weigh(Graph *g, const RnnAttention *layer, const RnnHead *head, Tensor *keys,
                     const Outlook *outlook, Tensor *state, HeadState *past)
{
    if (layer->scoring == SCORING_NONE) {
        return even_weights(g, outlook, 1);
    }
    if (layer->trace != TRACE_NONE && !past->trace) {
        past->trace = even_weights(g, outlook, layer->depth);
    }
    Tensor *scores = score(g, layer, head, keys, outlook, state, past);
    Tensor *weights = span_softmax(g, outlook, scores, layer->sharpness);
    if (past->trace) {
        past->trace = extend_trace(g, layer, past->trace, weights);
    }
    return weights;
}

Tensor *rnn_attention_step(Graph *g, const RnnAttention *layer, const HeadSource *sources,
                           const Outlook *outlook, Tensor *state, HeadState *heads)
{
    AUTO_FREE Tensor **contexts = allocate(layer->head_count, sizeof(Tensor *));
    for (int i = 0; i < layer->head_count; i++) {
        HeadState *head = &heads[i];
        head->weights = weigh(g, layer, &layer->heads[i], sources[i].keys, outlook, state, head);
        contexts[i] = span_sums(g, outlook, head->weights, sources[i].values);
    }
    if (!layer->output.weight) {
        return contexts[0];
    }
    return linear(g, &layer->output, join_cols(g, contexts, layer->head_count));
}
