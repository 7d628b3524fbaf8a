/* What the parts of the Whisper family share. */
#pragma once

#include "audio/log_mel.h"
#include "models/model.h"
#include "models/whisper/network.h"
#include "models/whisper/policy.h"
#include "models/whisper/prompt.h"
#include "models/window.h"

/* What the admitted training rows hold. */
typedef struct Survey {
    bool *tokens_seen; /* complete only for the suppressed tokens */
    int32_t language;  /* the first that a row names */
    bool several_languages;

    /* Of the set that is being admitted: */
    bool named;    /* a row names a language */
    char *unnamed; /* "file:line" of a row that does not */
} Survey;

typedef struct Whisper {
    Model model;
    WhisperConfig config;
    WhisperNetwork network;
    Prompt prompt;
    Bpe *tokenizer;
    LogMel *log_mel;
    bool language_given; /* by the user, so that it overrides the rows' */
    bool packs;          /* it is being trained on packed windows */
    double label_smoothing;
    int max_tokens;
    DecodingPolicy policy;
    Survey survey;
} Whisper;

/* family.c */

/* SpecAugment, on the frames of a clip that lies between these samples. */
void whisper_mask(const Whisper *whisper, uint64_t key, size_t start, size_t end, float *features);

/* packing.c */

extern const Packer WHISPER_PACKER;
/* Whether the model has a timestamp for all of its window. */
bool whisper_can_pack(const Whisper *whisper);

/* training.c */

/* The language token for a row; NO_LANGUAGE if it has to be detected, or the model has none. */
int32_t whisper_row_language(const Whisper *whisper, const Utterance *utterance);
Verdict whisper_admit(Model *model, const Utterance *utterance, Admission *admission, Error *cause);
bool whisper_admit_set(Model *model, Error *error);
bool whisper_adapt(Model *model, Graph *g, const Corpus *training, Settings *settings,
                   Error *error);
/* Sets `tokens` to the text's, and returns their count. */
int whisper_count_tokens(const Whisper *whisper, const char *text, WordCache *cache,
                         Tokens *tokens);
/* Sets them to those that a row is to teach, or fails if they do not fit. `opens` says that they
 * follow the prefix at once. */
bool whisper_spell(const Whisper *whisper, const Utterance *row, bool opens, Tokens *tokens);
void whisper_label(const Model *model, Example *example);
void whisper_add_losses(const Model *model, Graph *g, const Example *examples, int count,
                        const Loss *losses);
/* The loss of the examples that have labels. Example i is window i, in language `languages[i]`. */
void whisper_score(const Whisper *whisper, Graph *g, const Frames *encoded, const Example *examples,
                   const int32_t *languages, Loss loss);

/* transcribe.c */

bool whisper_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                        const Loss *losses, Transcript *transcripts, Error *error);
