/* Running the decoder on a batch of encoded windows, a token at a time, and what may come next. */
#pragma once

#include "models/whisper/whisper.h"
#include "nn/beam_cache.h"
#include "search/beam.h"

/* Its memory is the innermost scope's. */
typedef struct Decoder {
    const Whisper *whisper;
    Graph *g;
    Frames encoded;
    const LayerCache *cache; /* with room for one hypothesis of each window */
    int32_t *starts;         /* of each window's rows in it */
    Tensor *masks;

    /* Of each window's prefix. Every search begins by reading the last token again. */
    int32_t *kept;
    int32_t *last_tokens;
    bool timestamps;
} Decoder;

Decoder decoder_start(const Whisper *whisper, Graph *g, const Frames *encoded);

/* Replaces each NO_LANGUAGE, one for each window, by the language that the model hears. It comes
 * before the prefixes. */
void decoder_detect_languages(Decoder *decoder, int32_t *languages);

/* Reads a prefix for each window, which any number of searches may then follow. With `timestamps`,
 * their text stands between those. `no_speech`, unless NULL, gets that token's probabilities. */
void decoder_read_prefixes(Decoder *decoder, const Tokens *prefixes, bool timestamps,
                           double *no_speech);

/* The most tokens that may follow a window's prefix. */
int decoder_limit(const Decoder *decoder, int window);

/* For a search with several hypotheses of a window. The caller frees it. */
BeamCache decoder_beam_cache(const Decoder *decoder);

/* One step of a search: fills `offers`, [count, width], with the best tokens that Whisper's rules
 * allow after each row. Without `beams` a window has one row at most, whose parent is not read.
 * As in transformers, the probabilities are then shares of what is allowed, and with `beams` of
 * all tokens. */
void decoder_offer(const Decoder *decoder, BeamCache *beams, const BeamRow *rows, int count,
                   int width, Offer *offers);

static inline int32_t first_timestamp(const Whisper *whisper)
{
    return whisper->prompt.no_timestamps + 1;
}
