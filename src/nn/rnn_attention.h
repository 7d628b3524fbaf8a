/* The attention of a recurrent decoder, one token at a time. A head scores the frames against the
 * decoder's state, by a dot product or additively (Bahdanau et al., 2015), and may take cues from
 * where it has looked before (Chorowski et al., 2015; See et al., 2017). */
#pragma once

#include "ops/recurrent.h"
#include "ops/spans.h"

typedef enum Scoring {
    SCORING_NONE, /* all frames weigh the same */
    SCORING_DOT,  /* tanh(query) . tanh(key) */
    SCORING_ADDITIVE,
} Scoring;

/* What a head keeps of its past weights, which start even. */
typedef enum Trace {
    TRACE_NONE,
    TRACE_LATEST,   /* those of the last `depth` steps */
    TRACE_COVERAGE, /* their sum */
} Trace;

/* A layer without a weight is left out. */
typedef struct RnnHead {
    Linear query;
    Linear key;
    Linear value;
    Additive additive;
    Linear filter; /* from the trace to the cues: [cues, depth * (2 * reach + 1)] */
    int reach;
    Rnn summary; /* takes the largest of each cue, and adds to the query in place of them */
} RnnHead;

typedef struct RnnAttention {
    Scoring scoring;
    Trace trace;
    int depth;
    float sharpness; /* scales the scores */
    RnnHead *heads;
    int head_count;
    Linear output; /* joins the heads; one alone needs none */
    char name[16]; /* of its picture */
} RnnAttention;

/* What one head makes of the frames, once for all steps. */
typedef struct HeadSource {
    Tensor *keys;
    Tensor *values;
} HeadSource;

/* One for each head, until the graph is reset. */
const HeadSource *rnn_attention_prepare(Graph *g, const RnnAttention *layer, Tensor *frames);

/* All zeros before the first step. */
typedef struct HeadState {
    Tensor *trace; /* [places, depth] */
    RnnState summary;
    Tensor *weights; /* [places, 1]: what the last step gave, which the next does not read */
} HeadState;

/* The context of each query, from the decoder's `state`. Moves each head's state on. */
Tensor *rnn_attention_step(Graph *g, const RnnAttention *layer, const HeadSource *sources,
                           const Outlook *outlook, Tensor *state, HeadState *heads);
