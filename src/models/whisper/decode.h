/* Decoding a batch of encoded windows, a token at a time, with a cache. */
#pragma once

#include "models/whisper/whisper.h"
#include "search/greedy.h"

/* Its memory is the innermost scope's. */
typedef struct Decoder {
    const Whisper *whisper;
    Graph *g;
    EncodedWindows encoded;
    const LayerCache *cache;
    int32_t *cached; /* how many tokens of each window */
    Tensor *masks;
} Decoder;

Decoder decoder_start(const Whisper *whisper, Graph *g, const EncodedWindows *encoded);

/* Replaces each NO_LANGUAGE, one for each window, by the language that the model hears. */
void decoder_detect_languages(Decoder *decoder, int32_t *languages);

/* Fills one empty hypothesis for each window. With `timestamps`, text stands between them. */
void decoder_search(Decoder *decoder, const int32_t *languages, bool timestamps,
                    Hypothesis *hypotheses);

static inline int32_t first_timestamp(const Whisper *whisper)
{
    return whisper->prompt.no_timestamps + 1;
}
