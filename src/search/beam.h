/* Beam search over a batch, joining an attention decoder, CTC and a language model. The decoder or
 * CTC can also search alone. An utterance's result does not depend on the others. */
#pragma once

#include "base/error.h"
#include "search/nbest.h"

/* ESPnet has five searches. They share the score, so the penalty needs no switch, and differ in:
 *
 *                     CTC sees the best     the end token               an ending is kept from
 *                     1.5 beams by                                      this many tokens on
 *   V2                decoder and LM        must be among those         ratio * frames
 *   V2_BATCH          decoder and LM        is always tried             ratio * frames
 *   V1_TRANSFORMER    decoder               must be among those         ratio * frames - 1
 *   V1_RNN            decoder               must be among those         ratio * limit - 1
 *   V1_RNN_BATCH      decoder and LM, the   is always tried, and takes  ratio * frames
 *                     blank left out        no place in the beam
 *
 * Each style gives the n-best lists of its original, run on one utterance, except that:
 * - what CTC rules out is dropped, where ESPnet carries it on at a score near -1e10, from
 *   which a later step can bring it back with a false score (V1_RNN_BATCH does at a beam of 1);
 * - all styles search again with a lower minimum if nothing ends, and take negative ratios;
 * - if nothing has ended and nothing can go on, the last hypotheses end where they are.
 * For a Transformer with a CTC weight of 1, --api v1 does not search: that is ctc_walk.
 *
 * HUGGING_FACE is transformers' search at its defaults, for a decoder alone. An ending is kept if
 * it is among a beam's worth of the best extensions, but takes no place in the beam. Its score is
 * the mean over its steps. The search stops once a beam's worth of endings have a better mean than
 * any live hypothesis has so far. */
typedef enum BeamStyle {
    BEAM_V2,             /* --api v2 for RNN models, or with --batchsize 0 */
    BEAM_V2_BATCH,       /* --api v2 for Transformers and Conformers */
    BEAM_V1_TRANSFORMER, /* --api v1 for those, which needs --batchsize 0 */
    BEAM_V1_RNN,         /* --api v1 --batchsize 0 */
    BEAM_V1_RNN_BATCH,   /* asr_recog.py's default, and --report-cer */
    BEAM_HUGGING_FACE,
} BeamStyle;

typedef struct BeamRules {
    BeamStyle style;
    int size;
    int nbest;
    double ctc_weight;      /* from 0 to 1; the decoder has the rest */
    double language_weight; /* 0 without a language model */
    double penalty;         /* added for each step, so above 0 it favours length */
    /* Times the frames; a negative one is itself minus the number of tokens. A maximum of 0 allows
     * a token for each frame, and stops once three lengths in a row end far below the best.
     * V1_RNN_BATCH stops so under any maximum. */
    double max_length_ratio;
    double min_length_ratio;
    /* Divides the final scores by the number of tokens plus 2. ESPnet does so in V1_RNN_BATCH:
     * for --report-cer always, and in asr_recog.py if the CTC weight is 0. */
    bool normalise;
} BeamRules;

/* A live hypothesis. */
typedef struct BeamRow {
    int utterance;
    /* The row of the step before that this one extends by its last token. It is -1 at a first step,
     * where no row has tokens and the caches start afresh; a search may have several of those. */
    int parent;
    const Tokens *tokens; /* without a start token; equally many in all rows */
} BeamRow;

/* A next token with its log probabilities: 0 from a model that is not asked. */
typedef struct Offer {
    int32_t token; /* -1 where the scorer allows no more */
    float decoder;
    float language;
} Offer;

typedef struct BeamStep {
    const BeamRow *rows; /* those of an utterance are together */
    int count;
    bool needs_decoder;
    bool needs_language;
    /* For the scorer to fill: each row's `width` best tokens by decoder + language_share *
     * language, best first. If the width is the whole vocabulary, any order will do. */
    int width;
    double language_share;
    Offer *offers; /* [count, width] */
    Offer *ends;   /* [count]: the end token, whether or not it is among the best */
} BeamStep;

typedef struct BeamScorer {
    void *context;
    /* Called once a step, unless CTC searches alone. */
    bool (*score)(void *context, const BeamStep *step, Error *error);
    int vocabulary;
    int32_t end_token;
    int32_t blank; /* CTC's */
} BeamScorer;

/* Fills one row of a step from the log probabilities of all tokens, for a scorer that has them on
 * the host. Those of a model that is not needed may be NULL. */
void beam_offer(const BeamScorer *scorer, const BeamStep *step, int row, const float *decoder,
                const float *language);

/* One CTC head's view of an utterance. CTC's score is the weighted sum of its heads' scores. */
typedef struct BeamHead {
    const float *scores; /* [frames, vocabulary] log probabilities on the host */
    int frames;
    double weight; /* above 0 */
} BeamHead;

typedef struct BeamUtterance {
    int frames; /* of the shortest encoder's output, or whatever else the length ratios multiply */
    const BeamHead *heads; /* at least one, if CTC has weight */
    int head_count;
} BeamUtterance;

/* Fills `count` empty lists, best first, which the caller frees even after a failure. One stays
 * empty only if the scorer forbids every ending. Scores that are not numbers are an error. */
bool beam_search(const BeamRules *rules, const BeamScorer *scorer, const BeamUtterance *utterances,
                 int count, NBest *lists, Error *error);

/* Gives the scorer the steps of the largest search that there can be, in which every beam stays
 * full up to its limit. The offers are not read, and neither are CTC's scores. */
bool beam_rehearse(const BeamRules *rules, const BeamScorer *scorer,
                   const BeamUtterance *utterances, int count, Error *error);
