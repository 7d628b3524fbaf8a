/* A recurrent decoder with attention. At each step the first layer's last output chooses a context
 * from the frames, and that and the last token go up through the layers. With several sources of
 * frames each gives a context, and a further attention takes those as its frames (Li et al.,
 * "Multi-stream end-to-end speech recognition", 2019). */
#pragma once

#include "nn/pictures.h"
#include "nn/rnn_attention.h"

typedef struct RnnDecoder {
    Tensor *embedding;        /* [classes, width] */
    RnnAttention *attentions; /* one for each source, and after several the one that joins them */
    int source_count;
    bool keeps_first_context; /* every step takes that of the first */
    Rnn *layers;
    int layer_count;
    bool context_residual; /* the context goes beside the last layer's output */
    Linear output;
    float dropout;
    float sampling; /* the chance that a step of training reads its own last guesses */
} RnnDecoder;

typedef struct RnnSource {
    Tensor *frames;
    const Sequences *sequences;
} RnnSource;

/* What `output` takes for each of `tokens`, which lie as `texts` says. `pictures`, which may be
 * NULL, gets each attention of a single utterance. */
Tensor *rnn_decoder_teach(Graph *g, const RnnDecoder *decoder, const RnnSource *sources,
                          const int32_t *tokens, const Sequences *texts, Pictures *pictures);

/* The decoder during a search. It lasts until the graph is reset. */
typedef struct RnnRun RnnRun;

/* The frames and the scope that this is called in must outlast the run's steps. */
RnnRun *rnn_run_begin(Graph *g, const RnnDecoder *decoder, const RnnSource *sources);

/* Row i belongs to utterances[i], and extends row parents[i] of the last step by tokens[i]. With no
 * parents, all rows start afresh. */
typedef struct RnnRows {
    int count;
    const int32_t *utterances;
    const int32_t *parents;
    const int32_t *tokens;
} RnnRows;

/* The logits of each row's next token. The state is held beyond the step's scope. */
Tensor *rnn_run_step(Graph *g, RnnRun *run, RnnRows rows);
void rnn_run_end(Graph *g, RnnRun *run);
